//! Enters what a node says that it has done.

use std::time::Duration;

use lastwrite_base::{Quirk, UnixMillis};
use lastwrite_node::{AofOffset, CoveragePoint, Event, Origin, Position, Purpose};
use lastwrite_scenario::{EPOCH, NodeId};
use lastwrite_store::Keyspace;
use lastwrite_verdict::ServerFault;

use super::requests::Request;
use super::{Applied, Ledger, Sample, State, Taint, WriteId};

impl Ledger {
    /// `data` is the node's keyspace, for the events that come with it.
    pub fn observe(
        &mut self,
        node: NodeId,
        at: Duration,
        event: &Event<'_>,
        data: Option<&Keyspace>,
    ) {
        let wall = UnixMillis(EPOCH.0 + at.as_millis() as i64);
        let at = self.since_zero(at);
        let record = &mut self.nodes[node.0];
        if let Some(data) = data {
            let has_evicted = matches!(event, Event::Applied { origin: Origin::Eviction, .. });
            record.note_memory(at, data.used_memory() as u64, has_evicted);
            record.upkeep.count_deadlines(data);
        }
        record.follow_history(at, event);
        record.follow_snapshots(at, event);
        let keyspace = || data.expect("the node sends its data with this event");
        match *event {
            Event::Loaded { source, position } => {
                self.on_load(node, at, source, position, keyspace())
            }
            Event::Applied { origin, keys, expired, position, logged } => {
                let changed = record.key_hashes.update(keyspace(), keys);
                let is_command = matches!(origin, Origin::Client { .. } | Origin::Master);
                let is_same = record.state().fingerprint.matches(record.key_hashes.fingerprint());
                // As in Redis, a key that expires is no change that a save point counts.
                if is_command && expired == 0 && !is_same {
                    record.due_snapshots.on_change();
                }
                record.offers.update(at, keyspace());
                record.upkeep.note_written(at, wall, keyspace(), keys.unwrap_or_default());
                // It has no place among the master's writes, of which the replica may lack some yet.
                let evicts_alone = origin == Origin::Eviction && record.is_replica();
                self.may_evict_unseen |= evicts_alone;
                if expired > 0 && record.is_replica() {
                    self.replica_expiries.push((node, at));
                }
                match (self.on_applied(node, at, origin, position, logged), origin) {
                    _ if evicts_alone => {}
                    (Some(write), Origin::Eviction) => {
                        self.touches.on_eviction(at, write, &changed)
                    }
                    (Some(write), _) => self.touches.on_write(write, &changed),
                    (None, _) => {}
                }
            }
            Event::AofEstablished => {
                record.storage.establish(at);
                self.check_unlisted_kept(node, at);
            }
            Event::AofStopped => record.storage.stop_logging(at),
            Event::AofWritten { end, file, file_len } => {
                let inode = record.storage.disk.inode(file);
                record.storage.on_written(at, end, inode, file_len);
            }
            Event::AofSynced { end } => {
                record.storage.on_synced(at, end);
                // The fsync that failed may have been an earlier process's, so the node cannot tell.
                if record.storage.misled_at.is_some()
                    && self.server.has(Quirk::FailedFsyncForgotten)
                {
                    self.on_server_fault(node, at, Quirk::FailedFsyncForgotten);
                }
            }
            Event::SnapshotTaken { id, purpose } => {
                record.storage.on_snapshot(id, purpose, record.mark());
                if purpose == Purpose::Save {
                    record.storage.on_save_begun(record.mark(), &record.config().rdb_path());
                }
                if let Some(data) = data {
                    record.complete_fingerprint(data);
                }
                if purpose != Purpose::Rewrite {
                    self.sync_snapshots.push(Sample { node, state: record.state() });
                }
            }
            Event::SnapshotStored { id } => record.storage.on_stored(at, id),
            Event::RoleChanged { master } => {
                let master = master.map(|(host, _)| self.find(host));
                self.nodes[node.0].change_role(at, master);
            }
            Event::HistoryForked { from, id } => self.streams.fork(from, id),
            Event::ResyncGranted { replica, resync } => self.on_grant(node, at, replica, resync),
            Event::LinkUp => record.link_up(at),
            Event::LinkDown => record.link_down(at),
            Event::RoleReported { position: Some(position) } => {
                record.upkeep.note_deadlines(at, wall, keyspace());
                let fingerprint = self.look_over(node, at, keyspace());
                self.on_report(node, at, position, fingerprint);
            }
            Event::Discarding => record.storage.files.resync = Some((at, record.master())),
            Event::Covered(CoveragePoint::RollbackRefused) => {
                record.refuses_resync = record.config().replica_refuse_rollback;
            }
            Event::Covered(CoveragePoint::MemberCaughtUp) => record.is_wiped = false,
            Event::Covered(CoveragePoint::ReplicaOverflow) => record.overflows.push(at),
            Event::ScriptOutlasts => record.script_slices.push(at),
            Event::FaultStruck(fault) => {
                record.storage.on_fault(fault, record.mark());
                self.on_server_fault(node, at, fault);
            }
            Event::SnapshotEnded { .. }
            | Event::RoleReported { position: None }
            | Event::Covered(_) => {}
        }
        let relies_on_name = matches!(event, Event::AofEstablished | Event::SnapshotStored { .. });
        let record = &mut self.nodes[node.0];
        record.upkeep.note_unwritten(at, record.storage.has_unwritten());
        record.review_snapshots(at);
        if relies_on_name && self.server.has(Quirk::NewNamesNotFsynced) {
            record.storage.doubt_name(record.boot_config().config.aof_manifest_path());
        }
        self.note_event(node, at, event, data);
    }

    /// Gives the unit's place in the tree, if a client or `maxmemory` made it here.
    fn on_applied(
        &mut self,
        node: NodeId,
        at: Duration,
        origin: Origin,
        position: Option<Position>,
        logged: Option<AofOffset>,
    ) -> Option<WriteId> {
        let (before, after) =
            (self.nodes[node.0].state(), self.nodes[node.0].key_hashes.fingerprint());
        let is_idle = before.fingerprint.covers_all()
            && after.covers_all()
            && before.fingerprint.matches(after);
        if matches!(origin, Origin::Client { .. }) && !is_idle && self.nodes[node.0].is_replica() {
            self.replica_writes.push((node, at));
        }
        let (record, mut state) = (&self.nodes[node.0], State { fingerprint: after, ..before });
        if origin == Origin::Debug || (origin != Origin::Master && record.is_replica()) {
            state.taint.get_or_insert(Taint::Local);
        }
        let write = matches!(origin, Origin::Client { .. } | Origin::Eviction)
            .then(|| self.tree.add_write(state.lineage));
        let write = write.map(|(write, lineage)| {
            state.lineage = lineage;
            write
        });
        if let (Origin::Client { peer, request: number }, Some(write)) = (origin, write) {
            let (incarnation, had_aof) = (record.incarnation(), record.storage.is_logging());
            let request = Request { node, peer, number, at };
            // A unit that leaves the data as it was, such as a `PUBLISH`, need be in no AOF. And a
            // replica's own write drops out of its lineage once its data is its master's again.
            let is_sure = !is_idle && !record.is_replica();
            self.requests.insert(
                request,
                Applied { write, incarnation, had_aof, is_sure, is_idle, rival: None },
            );
        }
        match position {
            Some(position) if origin == Origin::Master => {
                state = self.follow(node, at, state, position);
            }
            Some(position) => self.lead(node, at, state, write, position),
            None => {}
        }
        self.nodes[node.0].advance(at, state, logged);
        write
    }

    pub(super) fn on_server_fault(&mut self, node: NodeId, at: Duration, quirk: Quirk) {
        let (fault, node) = (quirk.name(), self.name(node).to_owned());
        if !self.server_faults.iter().any(|known| (known.fault, &known.node) == (fault, &node)) {
            let at_ms = at.as_millis() as u64;
            self.server_faults.push(ServerFault { fault, node, at_ms, what: quirk.meaning() });
        }
    }
}
