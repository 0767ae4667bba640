//! Writes lengths and strings, each in its shortest form.

use lastwrite_store::Str;

use super::prefix;
use crate::lzf::Compressor;
use crate::walk::Written;

/// Shorter strings are not worth compressing.
const MIN_COMPRESSED_LEN: usize = 21;
/// What compression must save to pay for its prefix and its second length.
const MIN_SAVING: usize = 4;

#[inline]
pub(super) fn length(len: usize, out: &mut Vec<u8>) {
    if len < usize::from(prefix::LEN_14) {
        out.push(len as u8);
    } else if len < 1 << 14 {
        out.extend_from_slice(&[prefix::LEN_14 | (len >> 8) as u8, len as u8]);
    } else if let Ok(len) = u32::try_from(len) {
        out.push(prefix::LEN_32);
        out.extend_from_slice(&len.to_be_bytes());
    } else {
        out.push(prefix::LEN_64);
        out.extend_from_slice(&(len as u64).to_be_bytes());
    }
}

fn integer(value: i32, out: &mut Vec<u8>) {
    let [a, b, c, d] = value.to_le_bytes();
    if i8::try_from(value).is_ok() {
        out.extend_from_slice(&[prefix::INT_8, a]);
    } else if i16::try_from(value).is_ok() {
        out.extend_from_slice(&[prefix::INT_16, a, b]);
    } else {
        out.extend_from_slice(&[prefix::INT_32, a, b, c, d]);
    }
}

pub(super) struct StringWriter {
    compressor: Option<Compressor>,
    stream: Vec<u8>,
}

impl StringWriter {
    pub(super) fn new(compress: bool) -> Self {
        Self { compressor: compress.then(Compressor::default), stream: Vec::new() }
    }

    #[inline]
    pub(super) fn write(&mut self, string: Str, out: &mut Vec<u8>) {
        if self.begin(string, out) == Written::Head {
            string.for_each_piece(|piece| out.extend_from_slice(piece));
        }
    }

    /// Writes all of a string that has a shorter form, and only the length of any other.
    #[inline]
    pub(super) fn begin(&mut self, string: Str, out: &mut Vec<u8>) -> Written {
        if let Some(value) = string.to_integer().and_then(|value| value.try_into().ok()) {
            integer(value, out);
            return Written::All;
        }
        let len = string.len();
        if len >= MIN_COMPRESSED_LEN && self.compress(string) {
            out.push(prefix::LZF);
            length(self.stream.len(), out);
            length(len, out);
            out.extend_from_slice(&self.stream);
            return Written::All;
        }
        length(len, out);
        Written::Head
    }

    /// Compresses into `stream`, giving up at the first piece that leaves nothing saved.
    fn compress(&mut self, string: Str) -> bool {
        let Some(compressor) = &mut self.compressor else { return false };
        self.stream.clear();
        let (mut read, mut pays) = (0, true);
        string.for_each_piece(|piece| {
            if pays {
                compressor.compress(piece, &mut self.stream);
                read += piece.len();
                pays = self.stream.len() + MIN_SAVING <= read;
            }
        });
        pays
    }
}
