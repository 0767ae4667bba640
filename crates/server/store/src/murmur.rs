//! MurmurHash64A, for values whose bytes must be the same on every node.

const MULTIPLIER: u64 = 0xc6a4_a793_5bd1_e995;
/// The seed of Redis's HyperLogLog.
const SEED: u64 = 0xadc8_3b19;

pub(crate) fn murmur(bytes: &[u8]) -> u64 {
    let fold = |word: u64| word ^ (word >> 47);
    let (words, rest) = bytes.as_chunks();
    let mut hash = SEED ^ (bytes.len() as u64).wrapping_mul(MULTIPLIER);
    for word in words {
        let word = fold(u64::from_le_bytes(*word).wrapping_mul(MULTIPLIER));
        hash = (hash ^ word.wrapping_mul(MULTIPLIER)).wrapping_mul(MULTIPLIER);
    }
    if !rest.is_empty() {
        let word = rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        hash = (hash ^ word).wrapping_mul(MULTIPLIER);
    }
    fold(fold(hash).wrapping_mul(MULTIPLIER))
}
