//! The places that workloads write to, and the commands that reach each.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub db: u32,
    pub name: String,
    pub part: Part,
}

/// The part of a key that a write sets, and that the final read fetches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    /// The whole of a string.
    String,
    /// The first element of a list.
    Head,
    /// The last entry of a stream.
    LastEntry,
    /// A field of a hash.
    Field(u32),
    /// Whether a set has this member: the value 1 if so.
    Member(u32),
    /// The score of a sorted set's member.
    Score(u32),
}

impl Key {
    pub fn string(db: u32, name: String) -> Self {
        Self { db, name, part: Part::String }
    }

    /// Makes the key of a string, and escapes a name that is not UTF-8.
    pub fn named(db: u32, name: &[u8]) -> Self {
        Self::string(db, lastwrite_scenario::key_name(name))
    }

    /// Whether both are parts of one key.
    pub fn is_beside(&self, other: &Self) -> bool {
        self.db == other.db && self.name == other.name
    }

    pub(crate) fn set(&self, value: &[u8], mut command: impl FnMut(&[&[u8]])) {
        let name = self.name.as_bytes();
        match self.part {
            Part::String => command(&[b"SET", name, value]),
            Part::Head => {
                command(&[b"MULTI"]);
                command(&[b"LPUSH", name, value]);
                command(&[b"LTRIM", name, b"0", b"7"]);
                command(&[b"EXEC"]);
            }
            Part::LastEntry => command(&[b"XADD", name, b"MAXLEN", b"8", b"*", b"value", value]),
            Part::Field(n) => command(&[b"HSET", name, n.to_string().as_bytes(), value]),
            Part::Member(n) => command(&[b"SADD", name, n.to_string().as_bytes()]),
            Part::Score(n) => command(&[b"ZADD", name, value, n.to_string().as_bytes()]),
        }
    }

    pub(crate) fn delete(&self, mut command: impl FnMut(&[&[u8]])) {
        let name = self.name.as_bytes();
        match self.part {
            Part::String | Part::Head | Part::LastEntry => command(&[b"DEL", name]),
            Part::Field(n) => command(&[b"HDEL", name, n.to_string().as_bytes()]),
            Part::Member(n) => command(&[b"SREM", name, n.to_string().as_bytes()]),
            Part::Score(n) => command(&[b"ZREM", name, n.to_string().as_bytes()]),
        }
    }

    pub(crate) fn fetch(&self, mut command: impl FnMut(&[&[u8]])) {
        let name = self.name.as_bytes();
        match self.part {
            Part::String => command(&[b"GET", name]),
            Part::Head => command(&[b"LINDEX", name, b"0"]),
            Part::LastEntry => command(&[b"XREVRANGE", name, b"+", b"-", b"COUNT", b"1"]),
            Part::Field(n) => command(&[b"HGET", name, n.to_string().as_bytes()]),
            Part::Member(n) => command(&[b"SISMEMBER", name, n.to_string().as_bytes()]),
            Part::Score(n) => command(&[b"ZSCORE", name, n.to_string().as_bytes()]),
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.db {
            0 => f.write_str(&self.name),
            db => write!(f, "{} in database {db}", self.name),
        }
    }
}
