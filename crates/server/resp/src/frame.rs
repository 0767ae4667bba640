//! Replies as a client reads them.

use crate::parse_i64;

/// Deeper than any reply of Redis, and shallow enough for any stack.
const MAX_DEPTH: usize = 64;

/// One RESP2 or RESP3 reply.
#[derive(Clone, Debug, PartialEq)]
pub enum Frame {
    Simple(String),
    /// The whole text, code included.
    Error(String),
    Integer(i64),
    Bulk(Vec<u8>),
    /// RESP3's null, and RESP2's null string and null array.
    Null,
    Array(Vec<Frame>),
    Map(Vec<(Frame, Frame)>),
    Set(Vec<Frame>),
    Push(Vec<Frame>),
    Double(f64),
    Boolean(bool),
    BigNumber(String),
    /// The text, without the tag that names its format.
    Verbatim(String),
}

/// Input that no further bytes could turn into a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    #[error("a reply starts with the unknown type '{}'", .0.escape_ascii())]
    UnknownType(u8),
    #[error("a reply of type '{}' is malformed", .0.escape_ascii())]
    Malformed(u8),
    #[error("a reply is nested more than {MAX_DEPTH} deep")]
    TooDeep,
}

impl Frame {
    /// Parses the reply that `input` starts with and gives its length, or `None` if it is cut short.
    pub fn parse(input: &[u8]) -> Result<Option<(Frame, usize)>, FrameError> {
        let mut reader = Reader { rest: input };
        match reader.frame(0) {
            Ok(frame) => Ok(Some((frame, input.len() - reader.rest.len()))),
            Err(Stop::Incomplete) => Ok(None),
            Err(Stop::Invalid(error)) => Err(error),
        }
    }
}

enum Stop {
    Incomplete,
    Invalid(FrameError),
}

fn malformed(marker: u8) -> Stop {
    Stop::Invalid(FrameError::Malformed(marker))
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

struct Reader<'a> {
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    fn frame(&mut self, depth: usize) -> Result<Frame, Stop> {
        if depth > MAX_DEPTH {
            return Err(Stop::Invalid(FrameError::TooDeep));
        }
        let marker = *self.rest.split_off_first().ok_or(Stop::Incomplete)?;
        if !b"+-:$*_%~>,#(=!".contains(&marker) {
            return Err(Stop::Invalid(FrameError::UnknownType(marker)));
        }
        let line = self.line(marker)?;
        let len = || parse_i64(line).and_then(|len| len.try_into().ok()).ok_or(malformed(marker));
        Ok(match (marker, line) {
            (b'+', _) => Frame::Simple(text(line)),
            (b'-', _) => Frame::Error(text(line)),
            (b':', _) => Frame::Integer(parse_i64(line).ok_or(malformed(marker))?),
            (b'_', b"") | (b'$' | b'*', b"-1") => Frame::Null,
            (b'#', b"t" | b"f") => Frame::Boolean(line == b"t"),
            (b',', _) => Frame::Double(text(line).parse().map_err(|_| malformed(marker))?),
            (b'(', _) => Frame::BigNumber(text(line)),
            (b'$', _) => Frame::Bulk(self.blob(marker, len()?)?.to_vec()),
            (b'!', _) => Frame::Error(text(self.blob(marker, len()?)?)),
            (b'=', _) => match self.blob(marker, len()?)? {
                [_, _, _, b':', body @ ..] => Frame::Verbatim(text(body)),
                _ => return Err(malformed(marker)),
            },
            (b'*', _) => Frame::Array(self.frames(len()?, depth + 1)?),
            (b'~', _) => Frame::Set(self.frames(len()?, depth + 1)?),
            (b'>', _) => Frame::Push(self.frames(len()?, depth + 1)?),
            (b'%', _) => Frame::Map(self.pairs(len()?, depth + 1)?),
            _ => return Err(malformed(marker)),
        })
    }

    fn frames(&mut self, count: usize, depth: usize) -> Result<Vec<Frame>, Stop> {
        (0..count).map(|_| self.frame(depth)).collect()
    }

    fn pairs(&mut self, count: usize, depth: usize) -> Result<Vec<(Frame, Frame)>, Stop> {
        (0..count).map(|_| Ok((self.frame(depth)?, self.frame(depth)?))).collect()
    }

    fn line(&mut self, marker: u8) -> Result<&'a [u8], Stop> {
        let len = memchr::memchr(b'\r', self.rest).ok_or(Stop::Incomplete)?;
        self.blob(marker, len)
    }

    /// The next `len` bytes, which a CRLF must follow.
    fn blob(&mut self, marker: u8, len: usize) -> Result<&'a [u8], Stop> {
        let blob = self.rest.split_off(..len).ok_or(Stop::Incomplete)?;
        match self.rest.split_off(..2).ok_or(Stop::Incomplete)? {
            b"\r\n" => Ok(blob),
            _ => Err(malformed(marker)),
        }
    }
}
