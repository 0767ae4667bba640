//! LZF, the compression of strings in an RDB.
//!
//! A stream is a series of items, told apart by the top three bits of their first byte:
//!
//! ```text
//! 000LLLLL                     L + 1 literal bytes follow
//! LLLddddd dddddddd            repeat L + 2 bytes from d + 1 bytes back
//! 111ddddd LLLLLLLL dddddddd   repeat L + 9 bytes from d + 1 bytes back
//! ```

const MAX_LITERALS: usize = 32;
const MIN_MATCH: usize = 3;
/// The length field that says a further byte of length follows.
const LONG_MATCH: usize = 7;
const MAX_MATCH: usize = 2 + LONG_MATCH + 255;
const MAX_DISTANCE: usize = 1 << 13;
/// The longest match takes three bytes, and no item yields more for its size.
const MAX_EXPANSION: usize = MAX_MATCH / 3;

/// Input is compressed in blocks that share nothing, so that a position fits 16 bits.
const BLOCK_LEN: usize = 1 << 16;
const MAX_TABLE_LEN: usize = 1 << 13;
/// The search skips one more byte for each this many it has passed since the last match.
const MAX_MISSES: usize = 64;

#[derive(Default)]
pub(crate) struct Compressor {
    /// Each hash of three bytes was last seen at this position.
    table: Vec<u16>,
}

impl Compressor {
    /// Appends to a stream. Bytes that do not repeat are skipped quickly, and grow by a 32nd.
    pub(crate) fn compress(&mut self, input: &[u8], out: &mut Vec<u8>) {
        input.chunks(BLOCK_LEN).for_each(|block| self.compress_block(block, out));
    }

    fn compress_block(&mut self, block: &[u8], out: &mut Vec<u8>) {
        // Most strings are short, and clearing a full table would cost more than compressing them.
        self.table.clear();
        self.table.resize((2 * block.len()).next_power_of_two().min(MAX_TABLE_LEN), 0);
        let shift = u32::BITS - self.table.len().ilog2();

        let (mut written, mut position) = (0, 1);
        while let Some(&[a, b, c]) = block.get(position..position + MIN_MATCH) {
            let hash = u32::from_le_bytes([a, b, c, 0]).wrapping_mul(0x9E37_79B1) >> shift;
            let seen = &mut self.table[hash as usize];
            let earlier = usize::from(std::mem::replace(seen, position as u16));
            let distance = position - earlier;
            if distance > MAX_DISTANCE || block[earlier..earlier + MIN_MATCH] != [a, b, c] {
                position += 1 + (position - written) / MAX_MISSES;
                continue;
            }
            let pairs = block[earlier..].iter().zip(&block[position..]).take(MAX_MATCH);
            let len = pairs.take_while(|(old, new)| old == new).count();
            write_literals(&block[written..position], out);
            write_match(len, distance, out);
            position += len;
            written = position;
        }
        write_literals(&block[written..], out);
    }
}

fn write_literals(bytes: &[u8], out: &mut Vec<u8>) {
    for run in bytes.chunks(MAX_LITERALS) {
        out.push(run.len() as u8 - 1);
        out.extend_from_slice(run);
    }
}

fn write_match(len: usize, distance: usize, out: &mut Vec<u8>) {
    let [high, low] = (distance as u16 - 1).to_be_bytes();
    match len - 2 {
        short @ ..LONG_MATCH => out.extend_from_slice(&[(short as u8) << 5 | high, low]),
        long => out.extend_from_slice(&[0xE0 | high, (long - LONG_MATCH) as u8, low]),
    }
}

/// The `len` bytes that a stream stands for, or `None` if it stands for anything else.
pub(crate) fn decompress(mut stream: &[u8], len: usize) -> Option<Vec<u8>> {
    if len > stream.len().saturating_mul(MAX_EXPANSION) {
        return None;
    }
    let mut out = Vec::with_capacity(len);
    while let Some(control) = stream.split_off_first().map(|&byte| usize::from(byte)) {
        if control < MAX_LITERALS {
            out.extend_from_slice(stream.split_off(..=control)?);
        } else {
            let mut match_len = 2 + (control >> 5);
            if control >> 5 == LONG_MATCH {
                match_len += usize::from(*stream.split_off_first()?);
            }
            let distance = 1 + ((control & 0x1F) << 8 | usize::from(*stream.split_off_first()?));
            let start = out.len().checked_sub(distance)?;
            repeat(&mut out, start, match_len);
        }
        if out.len() > len {
            return None;
        }
    }
    (out.len() == len).then_some(out)
}

/// Appends `len` bytes from `start` on, which may run into the bytes being appended.
fn repeat(out: &mut Vec<u8>, start: usize, mut len: usize) {
    while len > 0 {
        let step = len.min(out.len() - start);
        out.extend_from_within(start..start + step);
        len -= step;
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn compressed(input: &[u8]) -> Vec<u8> {
        let mut stream = Vec::new();
        Compressor::default().compress(input, &mut stream);
        stream
    }

    /// Runs of a few patterns, so that matches of every length and distance occur.
    fn repetitive() -> impl Strategy<Value = Vec<u8>> {
        let run = (vec(0..4u8, 1..12), 1..700usize).prop_map(|(unit, times)| unit.repeat(times));
        vec(prop_oneof![run, vec(any::<u8>(), 0..100)], 0..60).prop_map(|runs| runs.concat())
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn what_is_compressed_comes_back(input in repetitive()) {
            let stream = compressed(&input);
            prop_assert_eq!(decompress(&stream, input.len() + 1), None);
            prop_assert_eq!(decompress(&stream, input.len()), Some(input));
        }

        #[test]
        fn any_stream_has_at_most_one_length(stream in vec(prop_oneof![0..3u8, any::<u8>()], 0..9)) {
            let lengths = (0..800).filter(|&len| decompress(&stream, len).is_some());
            prop_assert!(lengths.count() <= 1);
        }
    }

    #[test]
    fn a_match_reaches_exactly_as_far_back_as_the_format_allows() {
        let stream_len = |distance: usize| {
            let input = [b"abcdefgh", &vec![0; distance - 8][..], b"abcdefgh"].concat();
            let stream = compressed(&input);
            assert_eq!(decompress(&stream, input.len()), Some(input));
            stream.len()
        };
        assert!(stream_len(MAX_DISTANCE) + 5 < stream_len(MAX_DISTANCE + 1));
    }

    #[test]
    fn a_length_that_the_stream_could_not_produce_is_not_allocated() {
        assert_eq!(decompress(b"\x00a\xE0\xFF\x00", usize::MAX / 2), None);
        assert_eq!(decompress(b"\x00a\xE0\xFF\x00", 265), Some(vec![b'a'; 265]));
    }

    #[test]
    fn a_match_cannot_start_before_the_output() {
        assert_eq!(decompress(b"\x00a\x20\x01", 4), None);
    }
}
