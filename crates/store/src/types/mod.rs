//! The types of value other than strings.

mod hash;
mod set;
pub mod stream;

pub use hash::Hash;
pub use set::{Member, Set};
pub use stream::Stream;
