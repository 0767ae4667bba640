//! Numbers that must not be mixed up with one another.

/// The number of a database, as given to `SELECT`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DbIndex(pub u32);
