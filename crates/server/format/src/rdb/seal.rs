//! A new end for an RDB that was cut between two records.

use super::version::HEADER_LEN;
use super::{Version, opcode};
use crate::checksum::Checksum;

/// Takes the RDB from its start to the cut.
#[derive(Default)]
pub struct Seal {
    header: Vec<u8>,
    checksum: Checksum,
}

impl Seal {
    pub fn add(&mut self, bytes: &[u8]) {
        self.header.extend(bytes.iter().take(HEADER_LEN - self.header.len()));
        self.checksum.add(bytes);
    }

    /// The bytes that end the file.
    pub fn finish(mut self) -> Vec<u8> {
        let mut ending = vec![opcode::END];
        self.checksum.add(&ending);
        let version =
            self.header.try_into().ok().and_then(|header| Version::of_header(header).ok());
        if version >= Some(Version::FIRST_WITH_CHECKSUM) {
            ending.extend(self.checksum.value().to_le_bytes());
        }
        ending
    }
}
