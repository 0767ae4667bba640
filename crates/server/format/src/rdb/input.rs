//! Reads the parts of an RDB from bytes that arrive in pieces.

use super::{Cause, prefix};
use crate::checksum::Checksum;
use crate::coroutine::Mailbox;
use crate::lzf;

/// Memory grows only with the bytes that have come, never with a length that they claim.
pub(crate) struct Input {
    piece: Vec<u8>,
    position: usize,
    /// Further pieces come from here. An empty one means that there are no more.
    mailbox: Option<Mailbox<Vec<u8>>>,
    /// This many bytes came before `piece`.
    passed: u64,
    /// This covers those bytes, if anyone will ask for it.
    checksum: Option<Checksum>,
}

impl Input {
    /// Starts with the piece that waits in the mailbox.
    pub(super) fn in_pieces(mailbox: Mailbox<Vec<u8>>, keeps_checksum: bool) -> Self {
        let mut piece = Vec::new();
        mailbox.swap(&mut piece);
        let mailbox = (!piece.is_empty()).then_some(mailbox);
        Self { mailbox, checksum: keeps_checksum.then(Checksum::new), ..Self::whole(piece) }
    }

    pub(super) fn whole(bytes: Vec<u8>) -> Self {
        Self { piece: bytes, position: 0, mailbox: None, passed: 0, checksum: None }
    }

    /// Counts the bytes that have been read.
    pub(super) fn offset(&self) -> u64 {
        self.passed + self.position as u64
    }

    /// Returns the checksum of the bytes that have been read.
    pub(super) fn checksum(&self) -> Option<u64> {
        let mut checksum = self.checksum.clone()?;
        checksum.add(&self.piece[..self.position]);
        Some(checksum.value())
    }

    /// Moves on from a piece that has been read to its end.
    async fn next_piece(&mut self) -> Result<(), Cause> {
        if let Some(checksum) = &mut self.checksum {
            checksum.add(&self.piece);
        }
        (self.passed, self.position) = (self.offset(), 0);
        self.piece.clear();
        if let Some(mailbox) = &self.mailbox {
            mailbox.exchange(&mut self.piece).await;
        }
        if self.piece.is_empty() { Err(Cause::Truncated { end: self.passed }) } else { Ok(()) }
    }

    #[inline]
    pub(crate) async fn byte(&mut self) -> Result<u8, Cause> {
        if self.position == self.piece.len() {
            self.next_piece().await?;
        }
        self.position += 1;
        Ok(self.piece[self.position - 1])
    }

    /// Reads bytes with no length before them.
    #[inline]
    pub(crate) async fn array<const N: usize>(&mut self) -> Result<[u8; N], Cause> {
        if let Some(&array) = self.piece[self.position..].first_chunk() {
            self.position += N;
            return Ok(array);
        }
        let mut array = [0; N];
        for byte in &mut array {
            *byte = self.byte().await?;
        }
        Ok(array)
    }

    /// Appends the next `len` bytes.
    #[inline]
    pub(crate) async fn raw(&mut self, mut len: u64, out: &mut Vec<u8>) -> Result<(), Cause> {
        loop {
            let rest = &self.piece[self.position..];
            let taken = len.min(rest.len() as u64) as usize;
            out.extend_from_slice(&rest[..taken]);
            self.position += taken;
            len -= taken as u64;
            if len == 0 {
                return Ok(());
            }
            self.next_piece().await?;
        }
    }

    /// Reads a number in the form of a length. If it counts something, never reserve room by it.
    pub(crate) async fn number(&mut self) -> Result<u64, Cause> {
        let first = self.byte().await?;
        self.number_from(first).await
    }

    #[inline]
    async fn number_from(&mut self, first: u8) -> Result<u64, Cause> {
        Ok(match first {
            ..prefix::LEN_14 => first.into(),
            prefix::LEN_14..prefix::LEN_32 => {
                u16::from_be_bytes([first - prefix::LEN_14, self.byte().await?]).into()
            }
            prefix::LEN_32 => u32::from_be_bytes(self.array().await?).into(),
            prefix::LEN_64 => u64::from_be_bytes(self.array().await?),
            _ => return Err(Cause::BadLength(first)),
        })
    }

    /// Reads without copying a small string that lies in this piece, whole and as it is.
    #[inline]
    pub(super) fn plain_string(&mut self) -> Option<&[u8]> {
        let (len, rest) = match &self.piece[self.position..] {
            [len @ ..prefix::LEN_14, rest @ ..] => (usize::from(*len), rest),
            [high @ prefix::LEN_14..prefix::LEN_32, low, rest @ ..] => {
                (u16::from_be_bytes([high - prefix::LEN_14, *low]).into(), rest)
            }
            _ => return None,
        };
        let (string, rest) = rest.split_at_checked(len)?;
        self.position = self.piece.len() - rest.len();
        Some(string)
    }

    pub(crate) async fn string(&mut self) -> Result<Vec<u8>, Cause> {
        let mut string = Vec::new();
        self.string_into(&mut string).await.map(|()| string)
    }

    /// Works like `string`, but replaces the contents of a buffer that the caller uses again.
    #[inline]
    pub(crate) async fn string_into(&mut self, out: &mut Vec<u8>) -> Result<(), Cause> {
        out.clear();
        if let Some(string) = self.plain_string() {
            out.extend_from_slice(string);
            return Ok(());
        }
        let integer: i32 = match self.byte().await? {
            prefix::INT_8 => i8::from_le_bytes(self.array().await?).into(),
            prefix::INT_16 => i16::from_le_bytes(self.array().await?).into(),
            prefix::INT_32 => i32::from_le_bytes(self.array().await?),
            prefix::LZF => {
                let (stream_len, len) = (self.number().await?, self.number().await?);
                self.raw(stream_len, out).await?;
                let string = len.try_into().ok().and_then(|len| lzf::decompress(out, len));
                *out = string.ok_or(Cause::BadCompression)?;
                return Ok(());
            }
            first => {
                let len = self.number_from(first).await?;
                return self.raw(len, out).await;
            }
        };
        out.extend_from_slice(itoa::Buffer::new().format(integer).as_bytes());
        Ok(())
    }
}
