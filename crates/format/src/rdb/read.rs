//! Reads lengths and strings from bytes that may stop anywhere.

use std::borrow::Cow;

use super::{Cause, prefix};
use crate::lzf;

/// Why reading went no further.
pub(super) enum Stop {
    /// The input must be at least this long.
    Needs(usize),
    Fault(Cause),
}

impl From<Cause> for Stop {
    fn from(cause: Cause) -> Self {
        Self::Fault(cause)
    }
}

/// A string as it lies in the file. Finding its end is cheap; only `decode` does any work.
#[derive(Clone, Copy)]
pub(super) enum Encoded<'a> {
    Plain(&'a [u8]),
    Integer(i32),
    Compressed { stream: &'a [u8], len: usize },
}

impl<'a> Encoded<'a> {
    #[inline]
    pub(super) fn decode(self) -> Result<Cow<'a, [u8]>, Cause> {
        match self {
            Self::Plain(bytes) => Ok(bytes.into()),
            Self::Integer(value) => {
                Ok(itoa::Buffer::new().format(value).as_bytes().to_vec().into())
            }
            Self::Compressed { stream, len } => {
                lzf::decompress(stream, len).map(Cow::Owned).ok_or(Cause::BadCompression)
            }
        }
    }
}

pub(super) struct Cursor<'a> {
    input: &'a [u8],
    position: usize,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(input: &'a [u8]) -> Self {
        Self { input, position: 0 }
    }

    pub(super) fn position(&self) -> usize {
        self.position
    }

    #[inline]
    fn bytes(&mut self, len: usize) -> Result<&'a [u8], Stop> {
        let end = self.position.saturating_add(len);
        let bytes = self.input.get(self.position..end).ok_or(Stop::Needs(end))?;
        self.position = end;
        Ok(bytes)
    }

    #[inline]
    pub(super) fn array<const N: usize>(&mut self) -> Result<[u8; N], Stop> {
        Ok(self.bytes(N)?.try_into().expect("the slice has N bytes"))
    }

    #[inline]
    pub(super) fn byte(&mut self) -> Result<u8, Stop> {
        self.array().map(|[byte]| byte)
    }

    pub(super) fn length(&mut self) -> Result<usize, Stop> {
        let first = self.byte()?;
        self.length_from(first)
    }

    #[inline]
    fn length_from(&mut self, first: u8) -> Result<usize, Stop> {
        let len: u64 = match first {
            ..prefix::LEN_14 => first.into(),
            prefix::LEN_14..prefix::LEN_32 => {
                u16::from_be_bytes([first - prefix::LEN_14, self.byte()?]).into()
            }
            prefix::LEN_32 => u32::from_be_bytes(self.array()?).into(),
            prefix::LEN_64 => u64::from_be_bytes(self.array()?),
            _ => return Err(Cause::BadLength(first).into()),
        };
        Ok(len.try_into().unwrap_or(usize::MAX))
    }

    #[inline]
    pub(super) fn string(&mut self) -> Result<Encoded<'a>, Stop> {
        Ok(match self.byte()? {
            prefix::INT_8 => Encoded::Integer(i8::from_le_bytes(self.array()?).into()),
            prefix::INT_16 => Encoded::Integer(i16::from_le_bytes(self.array()?).into()),
            prefix::INT_32 => Encoded::Integer(i32::from_le_bytes(self.array()?)),
            prefix::LZF => {
                let (stream_len, len) = (self.length()?, self.length()?);
                Encoded::Compressed { stream: self.bytes(stream_len)?, len }
            }
            first => {
                let len = self.length_from(first)?;
                Encoded::Plain(self.bytes(len)?)
            }
        })
    }
}
