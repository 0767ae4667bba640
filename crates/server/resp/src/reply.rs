//! Encoding: replies in either protocol version, and commands.

use std::fmt::Display;
use std::io::Write;

use crate::{DoubleText, Frame};

/// The protocol version that a connection chose with `HELLO`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Resp2,
    Resp3,
}

/// Appends replies to a connection's output. An aggregate is its header, then its elements.
pub struct Reply<'a> {
    out: &'a mut Vec<u8>,
    protocol: Protocol,
}

impl<'a> Reply<'a> {
    #[inline]
    pub fn new(out: &'a mut Vec<u8>, protocol: Protocol) -> Self {
        Self { out, protocol }
    }

    /// A shorter-lived writer to the same output.
    #[inline]
    pub fn reborrow(&mut self) -> Reply<'_> {
        Reply::new(self.out, self.protocol)
    }

    #[inline]
    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    #[inline]
    pub fn ok(&mut self) {
        self.out.extend_from_slice(b"+OK\r\n");
    }

    pub fn simple(&mut self, text: &str) {
        self.line(b'+', text);
    }

    /// An error, given with its code: `ERR syntax error`.
    pub fn error(&mut self, text: impl Display) {
        self.line(b'-', text);
    }

    #[inline]
    pub fn integer(&mut self, value: i64) {
        self.number(b':', value);
    }

    pub fn boolean(&mut self, value: bool) {
        match self.protocol {
            Protocol::Resp2 => self.integer(value.into()),
            Protocol::Resp3 => self.line(b'#', if value { 't' } else { 'f' }),
        }
    }

    #[inline]
    pub fn bulk(&mut self, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref();
        self.bulk_with(bytes.len(), |out| out.extend_from_slice(bytes));
    }

    #[inline]
    pub fn bulk_or_null(&mut self, bytes: Option<impl AsRef<[u8]>>) {
        match bytes {
            Some(bytes) => self.bulk(bytes),
            None => self.null(),
        }
    }

    /// A bulk string of `len` bytes, which `write` appends.
    #[inline]
    pub fn bulk_with(&mut self, len: usize, write: impl FnOnce(&mut Vec<u8>)) {
        self.length(b'$', len);
        self.out.reserve(len + 2);
        let start = self.out.len();
        write(self.out);
        debug_assert_eq!(self.out.len() - start, len);
        self.out.extend_from_slice(b"\r\n");
    }

    #[inline]
    pub fn null(&mut self) {
        match self.protocol {
            Protocol::Resp2 => self.out.extend_from_slice(b"$-1\r\n"),
            Protocol::Resp3 => self.out.extend_from_slice(b"_\r\n"),
        }
    }

    pub fn null_array(&mut self) {
        match self.protocol {
            Protocol::Resp2 => self.out.extend_from_slice(b"*-1\r\n"),
            Protocol::Resp3 => self.null(),
        }
    }

    #[inline]
    pub fn array(&mut self, len: usize) {
        self.length(b'*', len);
    }

    pub fn map(&mut self, pairs: usize) {
        match self.protocol {
            Protocol::Resp2 => self.array(pairs * 2),
            Protocol::Resp3 => self.length(b'%', pairs),
        }
    }

    /// An array that answers no request.
    pub fn push(&mut self, len: usize) {
        match self.protocol {
            Protocol::Resp2 => self.array(len),
            Protocol::Resp3 => self.length(b'>', len),
        }
    }

    pub fn set(&mut self, len: usize) {
        match self.protocol {
            Protocol::Resp2 => self.array(len),
            Protocol::Resp3 => self.length(b'~', len),
        }
    }

    pub fn double(&mut self, value: f64) {
        self.spelt_double(DoubleText::new(value));
    }

    /// A double whose digits the caller has chosen.
    pub fn spelt_double(&mut self, text: impl AsRef<[u8]>) {
        match self.protocol {
            Protocol::Resp2 => self.bulk(text),
            Protocol::Resp3 => {
                self.out.push(b',');
                self.out.extend_from_slice(text.as_ref());
                self.out.extend_from_slice(b"\r\n");
            }
        }
    }

    /// Text meant to be shown as it is, such as `INFO`.
    pub fn verbatim(&mut self, text: &str) {
        match self.protocol {
            Protocol::Resp2 => self.bulk(text),
            Protocol::Resp3 => {
                self.length(b'=', "txt:".len() + text.len());
                self.out.extend(["txt:", text, "\r\n"].iter().flat_map(|part| part.bytes()));
            }
        }
    }

    /// A whole reply, in the nearest form that the protocol has.
    pub fn frame(&mut self, frame: &Frame) {
        let is_resp3 = self.protocol == Protocol::Resp3;
        match frame {
            Frame::Simple(text) => self.simple(text),
            Frame::Error(text) => self.error(text),
            Frame::Integer(integer) => self.integer(*integer),
            Frame::Bulk(bytes) => self.bulk(bytes),
            Frame::Null => self.null(),
            Frame::Double(number) => self.double(*number),
            Frame::Verbatim(text) => self.verbatim(text),
            Frame::Boolean(truth) if is_resp3 => self.line(b'#', if *truth { 't' } else { 'f' }),
            Frame::Boolean(truth) => self.integer((*truth).into()),
            Frame::BigNumber(digits) if is_resp3 => self.line(b'(', digits),
            Frame::BigNumber(digits) => self.bulk(digits),
            Frame::Array(items) => self.aggregate(Self::array, items),
            Frame::Set(items) => self.aggregate(Self::set, items),
            Frame::Push(items) => self.aggregate(Self::push, items),
            Frame::Map(pairs) => {
                self.map(pairs.len());
                pairs
                    .iter()
                    .flat_map(|(key, value)| [key, value])
                    .for_each(|part| self.frame(part));
            }
        }
    }

    fn aggregate(&mut self, header: fn(&mut Self, usize), items: &[Frame]) {
        header(self, items.len());
        items.iter().for_each(|item| self.frame(item));
    }

    /// Line breaks in `text` become spaces, or quoting a user's bytes could forge a second reply.
    fn line(&mut self, marker: u8, text: impl Display) {
        self.out.push(marker);
        let start = self.out.len();
        write!(self.out, "{text}").expect("a Vec accepts every write");
        for byte in &mut self.out[start..] {
            if matches!(byte, b'\r' | b'\n') {
                *byte = b' ';
            }
        }
        self.out.extend_from_slice(b"\r\n");
    }

    #[inline]
    fn length(&mut self, marker: u8, len: usize) {
        let digit = |value: usize| b'0' + value as u8;
        // Writes of a fixed size need no call to `memcpy`, and nearly all lengths are short.
        match len {
            0..10 => self.out.extend_from_slice(&[marker, digit(len), b'\r', b'\n']),
            10..100 => {
                self.out.extend_from_slice(&[
                    marker,
                    digit(len / 10),
                    digit(len % 10),
                    b'\r',
                    b'\n',
                ]);
            }
            _ => self.number(marker, len),
        }
    }

    #[inline]
    fn number(&mut self, marker: u8, value: impl itoa::Integer) {
        self.out.push(marker);
        self.out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
        self.out.extend_from_slice(b"\r\n");
    }
}

/// Appends a command, as clients, the AOF and the replication stream carry it.
pub fn encode_command(out: &mut Vec<u8>, args: &[&[u8]]) {
    let mut command = Reply::new(out, Protocol::Resp2);
    command.array(args.len());
    for arg in args {
        command.bulk(arg);
    }
}
