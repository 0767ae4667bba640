//! A snapshot, as the blocks of the file that it becomes.

use std::time::Duration;

use lastwrite_config::KeyDelay;
use lastwrite_format::{aof, rdb};

/// Blocks start small, so that a crash can land inside the snapshot of even a few keys.
const FIRST_BLOCK_LEN: usize = 4 << 10;
const LARGEST_BLOCK_LEN: usize = 1 << 20;
/// A block ends early once its keys call for this pause, lest a replica time out during it.
const LONG_DELAY: Duration = Duration::from_millis(10);

pub struct Blocks {
    encoder: Encoder,
    next_len: usize,
    largest_len: usize,
    key_delay: KeyDelay,
    /// How much of the delay has been handed out.
    delayed: Duration,
}

pub(crate) enum Encoder {
    Rdb(Box<rdb::Encoder>),
    Commands(Box<aof::PlainEncoder>),
}

impl Blocks {
    pub(crate) fn new(encoder: Encoder, key_delay: KeyDelay, limit: usize) -> Box<Self> {
        let (next_len, largest_len) = (FIRST_BLOCK_LEN.min(limit), LARGEST_BLOCK_LEN.min(limit));
        Box::new(Self { encoder, next_len, largest_len, key_delay, delayed: Duration::ZERO })
    }

    /// The pause that `rdb-key-save-delay` asks for, for the keys since the last call.
    pub fn take_delay(&mut self) -> Duration {
        let delay = self.owed_delay();
        self.delayed += delay;
        delay
    }

    fn owed_delay(&self) -> Duration {
        let keys = match &self.encoder {
            Encoder::Rdb(encoder) => encoder.keys(),
            Encoder::Commands(encoder) => encoder.keys(),
        };
        self.key_delay.for_keys(keys) - self.delayed
    }

    /// Appends the next block. Returns whether it was the last.
    pub fn fill(&mut self, out: &mut Vec<u8>) -> bool {
        let (len, start) = (self.next_len, out.len());
        self.next_len = (len * 2).min(self.largest_len);
        // The last string of a block takes it a little past its length.
        out.reserve(len + len / 8);
        let piece =
            if self.key_delay == KeyDelay::default() { len } else { len.min(FIRST_BLOCK_LEN) };
        loop {
            let was_last = match &mut self.encoder {
                Encoder::Rdb(encoder) => encoder.fill(out, piece),
                Encoder::Commands(encoder) => encoder.fill(out, piece),
            };
            if was_last || out.len() - start >= len || self.owed_delay() >= LONG_DELAY {
                return was_last;
            }
        }
    }
}
