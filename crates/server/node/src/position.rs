//! Positions in the replication stream and in the AOF.

use std::fmt;
use std::ops::Add;

/// Names one history of writes. Two nodes at the same id and offset hold the same data.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ReplicationId([u8; 40]);

impl ReplicationId {
    /// Reads the 40 characters that Redis uses on the wire and in files.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let id: [u8; 40] = text.try_into().ok()?;
        id.iter().all(u8::is_ascii_alphanumeric).then(|| Self(id.map(|c| c.to_ascii_lowercase())))
    }

    pub(crate) fn random(rng: &mut fastrand::Rng) -> Self {
        Self(std::array::from_fn(|_| rng.digit(16) as u8))
    }

    pub(crate) fn bytes(self) -> [u8; 40] {
        self.0
    }
}

impl fmt::Display for ReplicationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.escape_ascii().fmt(f)
    }
}

impl fmt::Debug for ReplicationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// How many bytes of the replication stream lie before a position: `master_repl_offset`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamOffset(pub u64);

impl StreamOffset {
    /// Reads an offset that a peer sent. It is at most `i64::MAX`, which leaves room to count on.
    pub(crate) fn parse(text: &[u8]) -> Option<Self> {
        u64::try_from(lastwrite_resp::parse_i64(text)?).ok().map(Self)
    }

    /// The bytes from `earlier` up to here.
    pub(crate) fn since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }
}

impl Add<usize> for StreamOffset {
    type Output = Self;

    fn add(self, bytes: usize) -> Self {
        Self(self.0 + bytes as u64)
    }
}

impl fmt::Display for StreamOffset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A position in a history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    pub id: ReplicationId,
    pub offset: StreamOffset,
}

/// How many bytes this process had logged to its AOF before a position, across all increments.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AofOffset(pub u64);

/// One moment, as an offset in each of the two logs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct LogOffsets {
    pub(crate) aof: AofOffset,
    pub(crate) stream: StreamOffset,
}
