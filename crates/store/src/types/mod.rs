//! The types of value other than strings.

mod hash;
mod list;
mod set;
pub mod stream;
mod sorted_set;

pub use hash::Hash;
pub use list::{End, List};
pub use set::{Member, Set};
pub use stream::Stream;
pub use sorted_set::{Members, SortedSet};
