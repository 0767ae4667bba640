//! The spellings of an entry's id.

use std::ops::RangeInclusive;

use lastwrite_store::stream::StreamId;

use crate::Error;

const MAX_LEN: usize = 127;

/// The id that `XADD` is asked to use.
#[derive(Clone, Copy)]
pub(super) enum NewId {
    /// `*`
    Next,
    /// `ms-*`
    NextIn(u64),
    Exactly(StreamId),
}

impl NewId {
    pub(super) fn parse(text: &[u8]) -> Result<Self, Error> {
        match text {
            b"*" => Ok(Self::Next),
            [ms @ .., b'-', b'*'] => number(ms).map(Self::NextIn).ok_or_else(invalid),
            _ => exact(text).map(Self::Exactly),
        }
    }
}

/// `ms-seq`, or `ms` for `ms-0`.
pub(super) fn exact(text: &[u8]) -> Result<StreamId, Error> {
    parse(text, 0)
}

/// Like `exact`, but `-` and `+` are the lowest and the highest id.
pub(super) fn loose(text: &[u8]) -> Result<StreamId, Error> {
    parse_with_extremes(text, 0)
}

/// The first id of a range. After `(`, the range starts above the id given.
pub(super) fn start(text: &[u8]) -> Result<StreamId, Error> {
    let Some(excluded) = text.strip_prefix(b"(") else { return loose(text) };
    exact(excluded)?.next().ok_or_else(|| Error::custom("ERR invalid start ID for the interval"))
}

pub(super) fn interval(first: &[u8], last: &[u8]) -> Result<RangeInclusive<StreamId>, Error> {
    let first = start(first)?;
    let last = match last.strip_prefix(b"(") {
        None => Some(parse_with_extremes(last, u64::MAX)?),
        Some(excluded) => parse(excluded, u64::MAX)?.previous(),
    };
    Ok(first..=last.ok_or_else(|| Error::custom("ERR invalid end ID for the interval"))?)
}

fn parse_with_extremes(text: &[u8], missing_seq: u64) -> Result<StreamId, Error> {
    match text {
        b"-" => Ok(StreamId::ZERO),
        b"+" => Ok(StreamId::MAX),
        _ => parse(text, missing_seq),
    }
}

fn parse(text: &[u8], missing_seq: u64) -> Result<StreamId, Error> {
    let mut parts = text.splitn(2, |&byte| byte == b'-').map(number);
    match (parts.next().flatten(), parts.next().unwrap_or(Some(missing_seq))) {
        (Some(ms), Some(seq)) if text.len() <= MAX_LEN => Ok(StreamId { ms, seq }),
        _ => Err(invalid()),
    }
}

/// Unlike other integers, these may start with spaces, a plus or zeros.
fn number(text: &[u8]) -> Option<u64> {
    str::from_utf8(text.trim_ascii_start()).ok()?.parse().ok()
}

fn invalid() -> Error {
    Error::custom("ERR Invalid stream ID specified as stream command argument")
}
