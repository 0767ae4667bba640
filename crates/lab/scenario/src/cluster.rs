//! A Redis Cluster: its shards, and the slot that each key belongs to.

use std::ops::Range;
use std::time::Duration;

use crc_fast::CrcAlgorithm;

use crate::model::NodeId;

/// The nodes of a shard follow one another in the scenario's list, the first master first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClusterSpec {
    pub shards: usize,
    /// Each shard has so many.
    pub replicas: usize,
    pub node_timeout: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot(pub u16);

impl ClusterSpec {
    /// The nodes gossip at a port that lies this far beyond the one for clients.
    pub const BUS_PORT_OFFSET: u16 = 10_000;

    /// Gives the shard in which the node begins.
    pub fn shard_of(self, node: NodeId) -> usize {
        node.0 / (1 + self.replicas)
    }

    /// Gives the slots with which the shard begins.
    pub fn slots_of(self, shard: usize) -> Range<u16> {
        let start = |shard: usize| (shard * Slot::COUNT).div_ceil(self.shards) as u16;
        start(shard)..start(shard + 1)
    }

    /// Names the nodes a1, a2, b1 and so on.
    pub fn node_names(self) -> impl Iterator<Item = String> {
        let numbered = move |letter| (1..=1 + self.replicas).map(move |n| format!("{letter}{n}"));
        ('a'..='z').take(self.shards).flat_map(numbered)
    }
}

impl Slot {
    pub const COUNT: usize = 1 << 14;

    /// If the key has a hash tag, as in "{tag}:rest", only that counts.
    pub fn of(key: &str) -> Self {
        let tag = key.split_once('{').and_then(|(_, rest)| Some(rest.split_once('}')?.0));
        let hashed = tag.filter(|tag| !tag.is_empty()).unwrap_or(key);
        let checksum = crc_fast::checksum(CrcAlgorithm::Crc16Xmodem, hashed.as_bytes());
        Self((checksum % Self::COUNT as u64) as u16)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_has_the_slot_that_redis_gives_it() {
        assert_eq!([Slot::of("foo"), Slot::of("123456789")], [Slot(12182), Slot(0x31c3)]);
        assert_eq!(Slot::of("{foo}:retry"), Slot::of("foo"));
    }

    #[test]
    fn the_shards_share_out_every_slot() {
        for shards in 3..=16 {
            let spec = ClusterSpec { shards, replicas: 0, node_timeout: Duration::ZERO };
            let slots = (0..shards).flat_map(|it| spec.slots_of(it));
            assert!(slots.eq(0..1 << 14));
        }
    }
}
