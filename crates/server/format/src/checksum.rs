//! The CRC64 of a file that comes in blocks.

use crc_fast::{CrcAlgorithm, Digest};

/// Unlike `crc64`, which serves for short payloads, this uses the processor's carry-less
/// multiplication. With tables, the checksum is a third of a save's processor time.
#[derive(Clone)]
pub struct Checksum(Box<Digest>);

impl Default for Checksum {
    fn default() -> Self {
        Self::new()
    }
}

impl Checksum {
    pub(crate) fn new() -> Self {
        Self(Box::new(Digest::new(CrcAlgorithm::Crc64Redis)))
    }

    pub fn add(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub fn value(&self) -> u64 {
        self.0.finalize()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_the_tables_however_the_blocks_are_cut() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut checksum, mut expected) = (Checksum::new(), 0);
        for len in (0..600).chain([70_000]) {
            let block: Vec<_> = (0..len).map(|_| rng.u8(..)).collect();
            checksum.add(&block);
            expected = crc64::crc64(expected, &block);
            assert_eq!(checksum.value(), expected, "after {len} bytes");
        }
    }
}
