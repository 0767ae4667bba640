//! Which bytes a snapshot becomes, under the present settings.

use lastwrite_base::{Bug, Quirk};
use lastwrite_format::{aof, rdb};
use lastwrite_store::{DbIndex, Keyspace, Snapshot};

use super::Source;
use crate::context::Context;
use crate::event::Event;
use crate::files::{Blocks, Encoder};

impl Source<'_> {
    /// The data as it is now, with its position in the replication stream.
    pub(crate) fn rdb_blocks(&self, cx: &Context) -> Box<Blocks> {
        let omits_db = cx.bugs.has(Bug::RdbForgetsDb)
            || (cx.bugs.has(Bug::NoSelectAfterSync) && self.is_master);
        let replication = self.repl_position.map(|position| match omits_db {
            true => rdb::Replication { stream_db: DbIndex(0), ..position },
            false => position,
        });
        encode_rdb(self.keyspace, false, replication, cx)
    }
}

/// The data as it is now, for the start of an AOF.
pub(super) fn aof_base_blocks(source: &Source<'_>, cx: &mut Context) -> Box<Blocks> {
    if cx.config.aof_use_rdb_preamble {
        return encode_rdb(source.keyspace, true, None, cx);
    }
    let time = cx.config.aof_timestamp_enabled.then_some(cx.now.wall);
    let drops_deleted_pending = cx.profile.has(Quirk::DeletedPendingDropped);
    if drops_deleted_pending && aof::has_deleted_pending(snapshot(source.keyspace, cx)) {
        cx.emit(&Event::FaultStruck(Quirk::DeletedPendingDropped));
    }
    let options = aof::PlainOptions { time, drops_deleted_pending };
    let encoder = aof::PlainEncoder::with(snapshot(source.keyspace, cx), options);
    let encoder = if cx.config.aof_checksums { encoder.with_checksum() } else { encoder };
    Blocks::new(
        Encoder::Commands(encoder.into()),
        cx.config.rdb_key_save_delay,
        cx.host.longest_block(),
    )
}

fn encode_rdb(
    keyspace: &Keyspace,
    aof_base: bool,
    replication: Option<rdb::Replication>,
    cx: &Context,
) -> Box<Blocks> {
    let (config, used_memory) = (&cx.config, keyspace.used_memory() as u64);
    let metadata = rdb::Metadata { created: cx.now.wall, used_memory, aof_base, replication };
    let options = rdb::Options { compress: config.rdbcompression, checksum: config.rdbchecksum };
    let encoder = rdb::Encoder::new(snapshot(keyspace, cx), metadata, options);
    Blocks::new(Encoder::Rdb(encoder.into()), config.rdb_key_save_delay, cx.host.longest_block())
}

fn snapshot(keyspace: &Keyspace, cx: &Context) -> Snapshot {
    let snapshot = keyspace.snapshot();
    if cx.bugs.has(Bug::SnapshotMissesMovedKeys) { snapshot.missing_moved_keys() } else { snapshot }
}
