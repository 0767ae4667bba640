//! Writes the parts of an RDB, each in its shortest form.

use lastwrite_store::Str;

use super::compression::CompressionHeuristic;
use super::prefix;
use crate::lzf::Compressor;
use crate::sink::Sink;

/// Shorter strings are not worth compressing.
const MIN_COMPRESSED_LEN: usize = 21;
/// Compression must save this much to pay for its prefix and its second length.
const MIN_SAVING: usize = 4;

/// A step can end at any string. A long run of anything else must call `pause` itself.
pub(crate) struct Output {
    pub(super) sink: Sink,
    compressor: Option<Compressor>,
    heuristic: CompressionHeuristic,
    stream: Vec<u8>,
}

impl Output {
    pub(super) fn new(sink: Sink, compress: bool) -> Self {
        Self {
            sink,
            compressor: compress.then(Compressor::default),
            heuristic: CompressionHeuristic::new(),
            stream: Vec::new(),
        }
    }

    pub(crate) async fn pause(&mut self) {
        self.sink.pause().await;
    }

    /// Writes bytes with no length before them.
    #[inline]
    pub(crate) fn raw(&mut self, bytes: &[u8]) {
        self.sink.put(bytes);
    }

    #[inline]
    pub(crate) fn count(&mut self, count: usize) {
        self.number(count as u64);
    }

    /// Writes a number in the form of a length.
    #[inline]
    pub(crate) fn number(&mut self, number: u64) {
        if number < prefix::LEN_14.into() {
            self.raw(&[number as u8]);
        } else if number < 1 << 14 {
            self.raw(&[prefix::LEN_14 | (number >> 8) as u8, number as u8]);
        } else if let Ok(number) = u32::try_from(number) {
            self.raw(&[prefix::LEN_32]);
            self.raw(&number.to_be_bytes());
        } else {
            self.raw(&[prefix::LEN_64]);
            self.raw(&number.to_be_bytes());
        }
    }

    #[inline]
    pub(crate) async fn bytes(&mut self, bytes: &[u8]) {
        self.string(Str::Bytes(bytes)).await;
    }

    #[inline]
    pub(crate) async fn string(&mut self, string: Str<'_>) {
        self.sink.pause().await;
        if let Some(value) = string.to_integer().and_then(|value| value.try_into().ok()) {
            return self.integer(value);
        }
        let len = string.len();
        if len >= MIN_COMPRESSED_LEN && self.compress(string) {
            self.raw(&[prefix::LZF]);
            self.count(self.stream.len());
            self.count(len);
            self.sink.put_string(Str::Bytes(&self.stream)).await;
        } else {
            self.count(len);
            self.sink.put_string(string).await;
        }
    }

    fn integer(&mut self, value: i32) {
        let [a, b, c, d] = value.to_le_bytes();
        if i8::try_from(value).is_ok() {
            self.raw(&[prefix::INT_8, a]);
        } else if i16::try_from(value).is_ok() {
            self.raw(&[prefix::INT_16, a, b]);
        } else {
            self.raw(&[prefix::INT_32, a, b, c, d]);
        }
    }

    /// Compresses into `stream`, giving up at the first piece that leaves nothing saved.
    fn compress(&mut self, string: Str) -> bool {
        let Some(compressor) = &mut self.compressor else { return false };
        self.heuristic.try_with(string.len(), || {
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
        })
    }
}
