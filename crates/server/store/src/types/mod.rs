//! The types of value other than strings.

mod filter;
mod hash;
mod list;
mod series;
mod set;
mod sorted_set;
pub mod stream;

pub use filter::{Bloom, CountingBloom, Cuckoo, CuckooOptions, Filter, Layer, NoRoom, Shape};
pub use hash::Hash;
pub use list::{End, List};
pub use series::{DuplicatePolicy, Rejection, Sample, Series, SeriesOptions};
pub use set::{Member, Set};
pub use sorted_set::{Members, SortedSet};
pub use stream::Stream;
