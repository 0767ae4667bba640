//! A snapshot, as the blocks of the file that it becomes.

use std::time::Duration;

use lastwrite_base::{Bug, Quirk};
use lastwrite_config::KeyDelay;
use lastwrite_format::{aof, rdb};
use lastwrite_store::{DbIndex, Snapshot};

use crate::event::Event;
use crate::node::Node;

/// Blocks start small, so that a crash can land inside the snapshot of even a few keys.
const FIRST_BLOCK_LEN: usize = 4 << 10;
const LARGEST_BLOCK_LEN: usize = 1 << 20;

pub struct Blocks {
    encoder: Encoder,
    next_len: usize,
    key_delay: KeyDelay,
    /// How much of the delay has been handed out.
    delayed: Duration,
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
        Self::of(node, rdb_encoder(node, rdb::Metadata { replication, ..metadata(node) }))
    }

    /// The data as it is now, for the start of an AOF.
    pub(crate) fn aof_base(node: &mut Node) -> Box<Self> {
        let encoder = if node.env.config.aof_use_rdb_preamble {
            rdb_encoder(node, rdb::Metadata { aof_base: true, ..metadata(node) })
        } else {
            let time = node.env.config.aof_timestamp_enabled.then_some(node.env.now.wall);
            let drops_deleted_pending = node.env.profile.has(Quirk::DeletedPendingDropped);
            if drops_deleted_pending && aof::has_deleted_pending(snapshot(node)) {
                node.emit(&Event::FaultStruck(Quirk::DeletedPendingDropped));
            }
            let options = aof::PlainOptions { time, drops_deleted_pending };
            let encoder = aof::PlainEncoder::with(snapshot(node), options);
            let is_summed = node.env.config.aof_checksums;
            Encoder::Commands(Box::new(if is_summed { encoder.with_checksum() } else { encoder }))
        };
        Self::of(node, encoder)
    }

    fn of(node: &Node, encoder: Encoder) -> Box<Self> {
        let key_delay = node.env.config.rdb_key_save_delay;
        Box::new(Self { encoder, next_len: FIRST_BLOCK_LEN, key_delay, delayed: Duration::ZERO })
    }

    /// The pause that `rdb-key-save-delay` asks for, for the keys since the last call.
    pub fn take_delay(&mut self) -> Duration {
        let total = self.key_delay.for_keys(match &self.encoder {
            Encoder::Rdb(encoder) => encoder.keys(),
            Encoder::Commands(encoder) => encoder.keys(),
        });
        total - std::mem::replace(&mut self.delayed, total)
    }

    /// Appends the next block. Returns whether it was the last.
    pub fn fill(&mut self, out: &mut Vec<u8>) -> bool {
        let len = self.next_len;
        // The pause after a large block could be long enough for a replica to time out.
        if self.key_delay == KeyDelay::default() {
            self.next_len = (len * 2).min(LARGEST_BLOCK_LEN);
        }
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
