//! The versions of the format. Redis and Valkey parted after 11, and reuse each other's numbers.

use super::{Cause, MAGIC, VALKEY_MAGIC};

pub(super) const HEADER_LEN: usize = 9;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub(super) u16);

impl Version {
    pub(super) const FIRST_WITH_CHECKSUM: Self = Self(5);
    pub const REDIS_7_2: Self = Self(11);
    const REDIS_7_4: Self = Self(12);
    const REDIS_8_8: Self = Self(14);
    pub(crate) const VALKEY_9: Self = Self(80);
    /// No version that is read has a higher number.
    pub const HIGHEST: Self = Self::VALKEY_9;

    /// The oldest that can hold the data, so that as many servers as possible can read it.
    pub(super) fn to_write(has_field_deadlines: bool) -> Self {
        if has_field_deadlines { Self::REDIS_7_4 } else { Self::REDIS_7_2 }
    }

    pub(super) fn of_header(header: [u8; HEADER_LEN]) -> Result<Self, Cause> {
        let digits = header.strip_prefix(MAGIC).or(header.strip_prefix(VALKEY_MAGIC));
        let digits = digits.filter(|it| it.iter().all(u8::is_ascii_digit)).ok_or(Cause::NotRdb)?;
        let number = digits.iter().fold(0, |sum, digit| sum * 10 + u16::from(digit - b'0'));
        let known = Self::known(number).filter(|it| it.is_valkeys() != header.starts_with(MAGIC));
        known.filter(|_| number > 0).ok_or(Cause::Version(number))
    }

    pub(super) fn known(number: u16) -> Option<Self> {
        Some(Self(number)).filter(|it| *it <= Self::REDIS_8_8 || it.is_valkeys())
    }

    pub(crate) fn is_valkeys(self) -> bool {
        self == Self::VALKEY_9
    }

    /// Whether the byte is the type of a value.
    pub(crate) fn has_kind(self, kind: u8) -> bool {
        let last = match self.0 {
            ..=11 => 21,
            12 => 25,
            13 => 26,
            14 => 28,
            _ => 22,
        };
        kind <= last && kind != 8
    }
}
