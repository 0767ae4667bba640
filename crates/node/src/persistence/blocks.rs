//! A snapshot, as the blocks of the file that it becomes.

use lastwrite_bugs::Bug;
use lastwrite_format::{aof, rdb};
use lastwrite_store::{DbIndex, Snapshot};

use crate::node::Node;

/// Blocks start small, so that a crash can land inside the snapshot of even a few keys.
const FIRST_BLOCK_LEN: usize = 4 << 10;
const LARGEST_BLOCK_LEN: usize = 1 << 20;

pub struct Blocks {
    encoder: Encoder,
    next_len: usize,
}

enum Encoder {
    Rdb(Box<rdb::Encoder>),
    Commands(Box<aof::PlainEncoder>),
}

impl Blocks {
    /// The data as it is now, with its place in the replication history.
    pub(crate) fn rdb(node: &Node) -> Box<Self> {
        let bugs = node.env.bugs;
        let omits_db =
            bugs.has(Bug::RdbForgetsDb) || (bugs.has(Bug::NoSelectAfterSync) && node.is_master());
        let replication = node.history.place().map(|place| match omits_db {
            true => rdb::Replication { stream_db: DbIndex(0), ..place },
            false => place,
        });
        Self::of(rdb_encoder(node, rdb::Metadata { replication, ..metadata(node) }))
    }

    /// The data as it is now, for the start of an AOF.
    pub(crate) fn aof_base(node: &Node) -> Box<Self> {
        Self::of(if node.env.config.aof_use_rdb_preamble {
            rdb_encoder(node, rdb::Metadata { aof_base: true, ..metadata(node) })
        } else {
            let encoder = aof::PlainEncoder::new(snapshot(node));
            let is_summed = node.env.config.aof_checksums;
            Encoder::Commands(Box::new(if is_summed { encoder.with_checksum() } else { encoder }))
        })
    }

    fn of(encoder: Encoder) -> Box<Self> {
        Box::new(Self { encoder, next_len: FIRST_BLOCK_LEN })
    }

    /// Appends the next block. Returns whether it was the last.
    pub fn fill(&mut self, out: &mut Vec<u8>) -> bool {
        let len = self.next_len;
        self.next_len = (len * 2).min(LARGEST_BLOCK_LEN);
        // The last string of a block takes it a little past its length.
        out.reserve(len + len / 8);
        match &mut self.encoder {
            Encoder::Rdb(encoder) => encoder.fill(out, len),
            Encoder::Commands(encoder) => encoder.fill(out, len),
        }
    }
}

fn snapshot(node: &Node) -> Snapshot {
    let snapshot = node.data.keyspace.snapshot();
    match node.env.bugs.has(Bug::SnapshotMissesMovedKeys) {
        true => snapshot.missing_moved_keys(),
        false => snapshot,
    }
}

fn metadata(node: &Node) -> rdb::Metadata {
    rdb::Metadata {
        created: node.env.now.wall,
        used_memory: node.data.keyspace.used_memory() as u64,
        aof_base: false,
        replication: None,
    }
}

fn rdb_encoder(node: &Node, metadata: rdb::Metadata) -> Encoder {
    let config = &node.env.config;
    let options = rdb::Options { compress: config.rdbcompression, checksum: config.rdbchecksum };
    Encoder::Rdb(Box::new(rdb::Encoder::new(snapshot(node), metadata, options)))
}
