//! The recent part of the replication stream. Replicas read from it in place, so one copy serves
//! the backlog and all of their unsent output.

use std::collections::VecDeque;

use crate::position::StreamOffset;

pub(super) const BLOCK_LEN: usize = 16 * 1024;

pub(crate) struct Backlog {
    /// All but the last are full.
    blocks: VecDeque<Vec<u8>>,
    /// The first block begins here.
    held_from: StreamOffset,
    start: StreamOffset,
    end: StreamOffset,
    /// The length of the last write that was larger than a block. Only a planted bug reads it.
    pub(super) last_oversized: u64,
}

impl Backlog {
    pub(super) fn starting_at(offset: StreamOffset) -> Self {
        Self {
            blocks: VecDeque::new(),
            held_from: offset,
            start: offset,
            end: offset,
            last_oversized: 0,
        }
    }

    pub(crate) fn start(&self) -> StreamOffset {
        self.start
    }

    pub(super) fn end(&self) -> StreamOffset {
        self.end
    }

    pub(crate) fn len(&self) -> u64 {
        self.end.since(self.start)
    }

    pub(super) fn append(&mut self, mut bytes: &[u8]) {
        self.end = self.end + bytes.len();
        if bytes.len() > BLOCK_LEN {
            self.last_oversized = bytes.len() as u64;
        }
        while !bytes.is_empty() {
            match self.blocks.back_mut().filter(|block| block.len() < BLOCK_LEN) {
                Some(block) => {
                    let (head, rest) = bytes.split_at(bytes.len().min(BLOCK_LEN - block.len()));
                    block.extend_from_slice(head);
                    bytes = rest;
                }
                None => self.blocks.push_back(Vec::with_capacity(BLOCK_LEN)),
            }
        }
    }

    /// Some of the bytes from `offset` on, and none only at the end.
    pub(super) fn read(&self, offset: StreamOffset) -> &[u8] {
        assert!((self.start..=self.end).contains(&offset), "a cursor is outside the backlog");
        let index = offset.since(self.held_from) as usize;
        self.blocks.get(index / BLOCK_LEN).map_or(&[], |block| &block[index % BLOCK_LEN..])
    }

    /// Drops bytes `step` at a time, but keeps the last `size` and all from `needed` on.
    pub(super) fn trim(&mut self, size: u64, step: u64, needed: StreamOffset) {
        let keep_from = needed.min(StreamOffset(self.end.0.saturating_sub(size)));
        self.start = self.start + (keep_from.since(self.start) / step * step) as usize;
        while self.held_from + BLOCK_LEN <= self.start {
            self.blocks.pop_front();
            self.held_from = self.held_from + BLOCK_LEN;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::tests::seeded;

    fn read_to_end(backlog: &Backlog, from: StreamOffset) -> Vec<u8> {
        let mut bytes = Vec::new();
        while let part @ [_, ..] = backlog.read(from + bytes.len()) {
            bytes.extend_from_slice(part);
        }
        bytes
    }

    fn write_len() -> impl Strategy<Value = usize> {
        prop_oneof![0..100usize, Just(BLOCK_LEN), 0..3 * BLOCK_LEN]
    }

    proptest! {
        #![proptest_config(seeded(100))]

        #[test]
        fn holds_the_tail_of_a_plain_byte_vector(
            origin in 0..100_000u64,
            step in prop_oneof![Just(BLOCK_LEN as u64), 1..30_000u64],
            size in 1..4 * BLOCK_LEN as u64,
            rounds in vec((write_len(), write_len(), any::<u64>()), 1..30),
        ) {
            let origin = StreamOffset(origin);
            let (mut backlog, mut stream, mut cursor) = (Backlog::starting_at(origin), Vec::new(), origin);
            for (written, read, seed) in rounds {
                let mut bytes = vec![0; written];
                fastrand::Rng::with_seed(seed).fill(&mut bytes);
                backlog.append(&bytes);
                stream.extend(bytes);
                let end = origin + stream.len();
                cursor = (cursor + read).min(end);
                backlog.trim(size, step, cursor);

                let promised = size.max(end.since(cursor)).min(stream.len() as u64);
                prop_assert_eq!(backlog.end(), end);
                prop_assert!((promised..promised + step).contains(&backlog.len()));
                for from in [backlog.start(), cursor, end] {
                    prop_assert_eq!(read_to_end(&backlog, from), &stream[from.since(origin) as usize..]);
                }
            }
        }
    }
}
