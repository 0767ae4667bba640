//! The types of value other than strings.

mod hash;
mod list;
mod set;
mod sorted_set;
pub mod stream;

pub use hash::Hash;
pub use list::{End, List};
pub use set::{Member, Set};
pub use sorted_set::{Members, SortedSet};
pub use stream::Stream;
