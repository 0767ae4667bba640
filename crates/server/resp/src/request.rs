//! Requests, as arrays of bulk strings or as inline text, parsed as their bytes arrive.

use std::ops::Range;

use crate::quoting::split_into;
use crate::{Args, OwnedArgs, parse_i64, plain};

const MAX_LINE_LEN: usize = 64 * 1024;
const MAX_ARGS: i64 = i32::MAX as i64;
const MAX_LENGTH_DIGITS: usize = 19;
const MAX_ARGS_BEFORE_AUTH: usize = 10;
const MAX_BULK_LEN_BEFORE_AUTH: usize = 16 * 1024;
/// The room for arguments that a parser keeps between requests.
const RETAINED_SPANS: usize = 1024;

/// What one connection may send.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub max_bulk_len: usize,
    /// False while the connection still owes a password, which leaves it only small requests.
    pub authenticated: bool,
}

impl Limits {
    /// For trusted input: a master's stream, or the node's own files.
    pub const NONE: Self = Self { max_bulk_len: usize::MAX, authenticated: true };
}

/// One complete request.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// Empty for a blank line or an empty array.
    pub args: Args<'a>,
    /// The bytes of input that it took.
    pub len: usize,
}

/// Input that no further bytes could turn into a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProtocolError {
    #[error("Protocol error: too big inline request")]
    InlineTooLong,
    #[error("Protocol error: unbalanced quotes in request")]
    UnbalancedQuotes,
    #[error("Protocol error: too big mbulk count string")]
    CountLineTooLong,
    #[error("Protocol error: invalid multibulk length")]
    InvalidCount,
    #[error("Protocol error: unauthenticated multibulk length")]
    CountBeforeAuth,
    #[error("Protocol error: too big bulk count string")]
    LengthLineTooLong,
    #[error("Protocol error: invalid bulk length")]
    InvalidLength,
    #[error("Protocol error: unauthenticated bulk length")]
    LengthBeforeAuth,
    #[error("Protocol error: expected '{}', got '{}'", char::from(*.expected), shown(*.got))]
    Unexpected { expected: u8, got: u8 },
    #[error("Protocol error: a line does not end in CRLF")]
    MissingCrlf,
}

/// A byte from outside, in a form that is safe in a reply and in a terminal.
fn shown(byte: u8) -> String {
    match byte {
        b'\r' | b'\n' => " ".to_owned(),
        b' '..=b'~' => char::from(byte).to_string(),
        _ => byte.escape_ascii().to_string(),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// As Redis reads a client: the two bytes that should end a line are skipped unseen.
    Lenient,
    Strict,
}

/// How far into the pending request the parser is.
#[derive(Default)]
struct Progress {
    /// The start of the first part not yet understood.
    position: usize,
    /// No line that starts at `position` ends before this.
    searched: usize,
    /// The number of arguments, once the array's header is read.
    count: Option<usize>,
    /// The length of the next argument, once its header is read.
    bulk_len: Option<usize>,
}

/// A resumable parser for one stream of requests.
///
/// Each call's `input` starts at the first byte of the pending request. After `Ok(None)`, call
/// again with the same bytes and more; after a request, drop its `len` bytes first.
#[derive(Default)]
pub struct RequestParser {
    progress: Progress,
    spans: Vec<Range<usize>>,
    inline: OwnedArgs,
}

impl RequestParser {
    /// Parses a request from a connection.
    #[inline]
    pub fn parse<'a>(
        &'a mut self,
        input: &'a [u8],
        limits: &Limits,
    ) -> Result<Option<Request<'a>>, ProtocolError> {
        match input.first() {
            None => Ok(None),
            Some(b'*') => self.multibulk(input, limits, Mode::Lenient),
            Some(_) => self.inline(input),
        }
    }

    /// Parses a command from a file: a non-empty array, with every line ending verified.
    pub fn parse_strict<'a>(
        &'a mut self,
        input: &'a [u8],
    ) -> Result<Option<Request<'a>>, ProtocolError> {
        self.multibulk(input, &Limits::NONE, Mode::Strict)
    }

    fn inline<'a>(&'a mut self, input: &[u8]) -> Result<Option<Request<'a>>, ProtocolError> {
        let Some(end) = self.progress.find(b'\n', input, ProtocolError::InlineTooLong)? else {
            return Ok(None);
        };
        self.progress = Progress::default();
        self.inline.clear();
        let line = input[..end].strip_suffix(b"\r").unwrap_or(&input[..end]);
        split_into(line, &mut self.inline).map_err(|_| ProtocolError::UnbalancedQuotes)?;
        Ok(Some(Request { args: self.inline.args(), len: end + 1 }))
    }

    fn multibulk<'a>(
        &'a mut self,
        input: &'a [u8],
        limits: &Limits,
        mode: Mode,
    ) -> Result<Option<Request<'a>>, ProtocolError> {
        if self.progress.count.is_none() {
            self.spans.clear();
            self.spans.shrink_to(RETAINED_SPANS);
            if limits.authenticated
                && let Some(len) = plain::read(input, |span| self.spans.push(span))
                && len <= limits.max_bulk_len
            {
                self.progress = Progress::default();
                return Ok(Some(Request { args: Args::new(input, &self.spans), len }));
            }
            self.spans.clear();
            self.progress.count = self.progress.read_count(input, limits, mode)?;
        }
        let Some(count) = self.progress.count else { return Ok(None) };
        while self.spans.len() < count {
            let Some(span) = self.progress.read_bulk(input, limits, mode)? else { return Ok(None) };
            self.spans.push(span);
        }
        let len = std::mem::take(&mut self.progress).position;
        Ok(Some(Request { args: Args::new(input, &self.spans), len }))
    }
}

impl Progress {
    #[inline]
    fn read_count(
        &mut self,
        input: &[u8],
        limits: &Limits,
        mode: Mode,
    ) -> Result<Option<usize>, ProtocolError> {
        let line = self.read_header(b'*', input, mode, ProtocolError::CountLineTooLong)?;
        let Some(line) = line else { return Ok(None) };
        let count = match parse_i64(line) {
            Some(count @ 1..=MAX_ARGS) => count as usize,
            Some(..=0) if mode == Mode::Lenient => 0,
            _ => return Err(ProtocolError::InvalidCount),
        };
        if !limits.authenticated && count > MAX_ARGS_BEFORE_AUTH {
            return Err(ProtocolError::CountBeforeAuth);
        }
        Ok(Some(count))
    }

    #[inline]
    fn read_bulk(
        &mut self,
        input: &[u8],
        limits: &Limits,
        mode: Mode,
    ) -> Result<Option<Range<usize>>, ProtocolError> {
        if self.bulk_len.is_none() {
            self.bulk_len = self.read_bulk_len(input, limits, mode)?;
        }
        let Some(len) = self.bulk_len else { return Ok(None) };
        let span = self.position..self.position.saturating_add(len);
        if !self.pass_line_ending(input, span.end, mode)? {
            return Ok(None);
        }
        self.bulk_len = None;
        Ok(Some(span))
    }

    #[inline]
    fn read_bulk_len(
        &mut self,
        input: &[u8],
        limits: &Limits,
        mode: Mode,
    ) -> Result<Option<usize>, ProtocolError> {
        let line = self.read_header(b'$', input, mode, ProtocolError::LengthLineTooLong)?;
        let Some(line) = line else { return Ok(None) };
        let len = parse_i64(line)
            .and_then(|len| usize::try_from(len).ok())
            .filter(|&len| len <= limits.max_bulk_len)
            .ok_or(ProtocolError::InvalidLength)?;
        if !limits.authenticated && len > MAX_BULK_LEN_BEFORE_AUTH {
            return Err(ProtocolError::LengthBeforeAuth);
        }
        Ok(Some(len))
    }

    /// Passes a line that starts with `expected`, and gives the rest of it.
    #[inline]
    fn read_header<'a>(
        &mut self,
        expected: u8,
        input: &'a [u8],
        mode: Mode,
        too_long: ProtocolError,
    ) -> Result<Option<&'a [u8]>, ProtocolError> {
        let start = self.position;
        let Some(&got) = input.get(start) else { return Ok(None) };
        if got != expected {
            return Err(ProtocolError::Unexpected { expected, got });
        }
        if mode == Mode::Strict {
            // A file that ends here was torn only if more bytes could have made this a length.
            let rest = &input[start + 1..];
            let len =
                rest.iter().take(MAX_LENGTH_DIGITS + 1).take_while(|&&it| it != b'\r').count();
            if len > 0 && parse_i64(&rest[..len]).is_none_or(i64::is_negative) {
                return Ok(Some(&rest[..len]));
            }
        }
        let Some(end) = self.find(b'\r', input, too_long)? else { return Ok(None) };
        Ok(self.pass_line_ending(input, end, mode)?.then(|| &input[start + 1..end]))
    }

    /// Moves past the CRLF at `at`, if it has arrived.
    #[inline]
    fn pass_line_ending(
        &mut self,
        input: &[u8],
        at: usize,
        mode: Mode,
    ) -> Result<bool, ProtocolError> {
        let Some(ending) = input.get(at..).and_then(<[u8]>::first_chunk::<2>) else {
            return Ok(false);
        };
        if mode == Mode::Strict && ending != b"\r\n" {
            return Err(ProtocolError::MissingCrlf);
        }
        self.position = at + 2;
        self.searched = self.position;
        Ok(true)
    }

    /// Finds the byte that ends the current line.
    #[inline]
    fn find(
        &mut self,
        terminator: u8,
        input: &[u8],
        too_long: ProtocolError,
    ) -> Result<Option<usize>, ProtocolError> {
        // Most lines are a few bytes long, where a plain loop beats `memchr`.
        let unsearched = &input[self.searched..];
        let found = unsearched.iter().position(|&byte| byte == terminator);
        self.searched += found.unwrap_or(unsearched.len());
        if self.searched - self.position > MAX_LINE_LEN {
            return Err(too_long);
        }
        Ok(found.map(|_| self.searched))
    }
}
