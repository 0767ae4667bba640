//! Numbers that must not be mixed up with one another.

/// A wall-clock time, in milliseconds since the Unix epoch. Deadlines are always absolute.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UnixMillis(pub i64);

/// The number of a database, as given to `SELECT`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DbIndex(pub u32);
