//! The classes of keyspace notifications.

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Topic: u16 {
        const GENERIC = 1 << 0;
        const STRING = 1 << 1;
        const LIST = 1 << 2;
        const SET = 1 << 3;
        const HASH = 1 << 4;
        const ZSET = 1 << 5;
        const EXPIRED = 1 << 6;
        const EVICTED = 1 << 7;
        const STREAM = 1 << 8;
        const MODULE = 1 << 9;
        const KEY_MISS = 1 << 10;
        const NEW = 1 << 11;
    }
}

impl Topic {
    /// In the order of the flags.
    const LETTERS: &str = "g$lshzxetdmn";

    /// The classes that a value of `notify-keyspace-events` names.
    pub fn from_letters(letters: &str) -> Self {
        let of = |letter| match Self::LETTERS.find(letter) {
            Some(bit) => Self::from_bits_retain(1 << bit),
            None if letter == 'A' => Self::all() - Self::KEY_MISS - Self::NEW,
            None => Self::empty(),
        };
        letters.chars().map(of).collect()
    }
}
