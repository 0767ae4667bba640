//! The types of value other than strings.

mod hash;
mod set;

pub use hash::Hash;
pub use set::{Member, Set};
