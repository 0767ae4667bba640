//! Finds the state that a node has loaded, and checks that it is one that the node may load.

use std::time::Duration;

use lastwrite_config::DisklessLoad;
use lastwrite_node::{LoadSource, Position};
use lastwrite_scenario::{Damage, NodeId};
use lastwrite_store::Keyspace;
use lastwrite_verdict::words::count;
use lastwrite_verdict::{Excuse, Promise};

use super::fingerprint::Fingerprint;
use super::storage::{File, MarkId, PowerCut};
use super::{FaultKind, Ledger, LoadKind, Restart, State, Taint};

impl Ledger {
    pub(super) fn on_load(
        &mut self,
        node: NodeId,
        at: Duration,
        source: LoadSource,
        position: Option<Position>,
        data: &Keyspace,
    ) {
        let record = &mut self.nodes[node.0];
        record.key_hashes.reset(data);
        record.offers.update(at, data);
        let fingerprint = record.key_hashes.fingerprint();
        let (load, mut state) = match source {
            LoadSource::Master => match record.master() {
                // A snapshot that its master's disk has damaged is the damage's fault.
                master
                    if position.is_none()
                        && master.is_none_or(|it| {
                            self.nodes[it.0].storage.files.rdb.corruption.is_none()
                        }) =>
                {
                    (LoadKind::FailedResync, State { fingerprint, ..State::default() })
                }
                Some(master) if self.nodes[master.0].is_opaque => {
                    let place = position.and_then(|position| self.streams.at(position));
                    let state = place.map(|place| place.state).unwrap_or_default();
                    (LoadKind::Resync(Some(master)), State { fingerprint, ..state })
                }
                master => (LoadKind::Resync(master), self.synced(node, at)),
            },
            LoadSource::Debug => (LoadKind::Reload, self.reloaded(node, at, fingerprint)),
            LoadSource::Nothing { .. } | LoadSource::Rdb | LoadSource::Aof { .. } => {
                let (config, files) = (&record.boot_config().config, record.storage.files);
                // Whatever it makes of an RDB, a node that has an AOF must boot from that.
                let adopts = source == LoadSource::Rdb
                    && config.aof_adopt_rdb
                    && (files.aof.durable.is_none()
                        || files.aof.corruption.is_some()
                        || files.aof.may_be_renamed);
                let appendonly = config.appendonly && !adopts;
                let restart = Restart { source, appendonly, files };
                self.check_set_aside(node, at, restart);
                (LoadKind::Boot(restart), self.recovered(node, at, restart, fingerprint))
            }
        };
        if let Some(position) = position {
            state.taint = state.taint.max(self.follow(node, at, state, position).taint);
        }
        let record = &mut self.nodes[node.0];
        // A replica goes on with its master's snapshot even if it could not fsync the name.
        let since = record.incarnations.last().map_or(at, |incarnation| incarnation.began);
        let disk_worked = !self.faults.touched(node, since..=at, |kind| kind == FaultKind::Disk);
        record.begin_incarnation(at, load, state);
        let mark = record.mark();
        let stores_snapshots = record.config().repl_diskless_load == DisklessLoad::Disabled;
        match load {
            LoadKind::Boot(Restart { appendonly: true, .. }) => record.storage.load_aof(at, mark),
            // Any other RDB that a boot finds may still be under a name that was never fsynced.
            LoadKind::Boot(Restart { source: LoadSource::Rdb, .. })
                if record.incarnations.len() == 1 =>
            {
                record.storage.store_rdb(at, mark);
            }
            LoadKind::Resync(_) if stores_snapshots && disk_worked => {
                record.storage.store_rdb(at, mark)
            }
            _ => {}
        }
    }

    /// A full resync must bring the very data of a snapshot that the master took.
    fn synced(&mut self, node: NodeId, at: Duration) -> State {
        let record = &self.nodes[node.0];
        let (fingerprint, master) = (record.key_hashes.fingerprint(), record.master());
        let sync_snapshots = self
            .sync_snapshots
            .iter()
            .rev()
            .filter(|offer| master.is_none_or(|id| id == offer.node));
        let mut sync_snapshots = sync_snapshots.peekable();
        let latest = sync_snapshots.peek().map(|offer| offer.state).unwrap_or_default();
        let mut states = sync_snapshots.map(|offer| offer.state);
        if let Some(state) = states.find(|state| state.fingerprint.matches(fingerprint)) {
            self.uphold(Promise::SameData);
            return state;
        }
        // A master that syncs from disk sends its RDB file as it finds it.
        let rdb = master.map(|master| self.nodes[master.0].storage.files.rdb);
        if rdb.is_some_and(|rdb| rdb.corruption.is_some()) {
            self.excuse(Promise::SameData, Excuse::DamagedFile);
            return State { fingerprint, taint: Some(Taint::Damage), ..latest };
        }
        let keys = count(record.key_hashes.key_count(), "key");
        let what = format!("was sent data ({keys}) that its master held at none of its snapshots");
        self.violate(Promise::SameData, node, at, &what);
        State { fingerprint, taint: Some(Taint::Reported), ..latest }
    }

    /// `DEBUG RELOAD` and `DEBUG LOADAOF` must change nothing, unless the file is older or damaged.
    fn reloaded(&mut self, node: NodeId, at: Duration, fingerprint: Fingerprint) -> State {
        let record = &self.nodes[node.0];
        let before = record.state();
        if before.fingerprint.matches(fingerprint) {
            self.uphold(Promise::Boot);
            return before;
        }
        let mark = record.find(fingerprint, None);
        let (found, files) = (mark.map_or(before, |it| record.state_at(it)), record.storage.files);
        let is_corrupt = files.aof.corruption.or(files.rdb.corruption).is_some();
        let taint = if is_corrupt { Taint::Damage } else { Taint::Local };
        let is_unknown = record.seeded || record.taint_since(MarkId(0)).is_some();
        let mut offered = self.sync_snapshots.iter().map(|offer| offer.state.fingerprint);
        if mark.is_some() || is_corrupt || is_unknown || offered.any(|it| it.matches(fingerprint)) {
            self.excuse(Promise::Boot, taint.excuse());
        } else {
            let what =
                format!("reloaded data{} that it had never held", record.key_count_in_brackets());
            self.violate(Promise::Boot, node, at, &what);
        }
        State { fingerprint, lineage: found.lineage, taint: found.taint.max(Some(taint)) }
    }

    /// A boot must bring back a state that the node was in, no earlier than what it had stored.
    fn recovered(
        &mut self,
        node: NodeId,
        at: Duration,
        restart: Restart,
        fingerprint: Fingerprint,
    ) -> State {
        let record = &self.nodes[node.0];
        let (file, floor) = restart.expected();
        // A replica can die between storing its master's snapshot and loading it.
        if let (LoadSource::Rdb, Some((_, Some(master)))) = (restart.source, restart.files.resync) {
            let mut offered = self.sync_snapshots.iter().rev().filter(|offer| offer.node == master);
            if let Some(offer) =
                offered.find(|offer| offer.state.fingerprint.may_match(fingerprint))
            {
                return State { fingerprint, ..offer.state };
            }
        }
        // What a real binary has stored cannot be recognised, and is taken to be all there.
        let is_unseen = |mark: &MarkId| record.state_at(*mark).fingerprint.is_unseen();
        // Later commands that were never stored, such as a flush, may have led to the same data.
        let is_torn = restart.appendonly && restart.files.power_cut > Some(PowerCut::Clean);
        let is_gone =
            matches!(restart.source, LoadSource::Nothing { .. }) && file.corruption.is_some();
        let fits = |it: &MarkId| !is_torn && record.state_at(*it).fingerprint.matches(fingerprint);
        let saved = record.storage.unannounced_save(&record.config().rdb_path());
        let saved = saved.filter(|it| restart.source == LoadSource::Rdb && Some(*it) > floor);
        let stored = floor.filter(|_| !is_gone).unwrap_or(MarkId(0));
        let stored = saved.into_iter().chain([stored]).find(fits);
        let found = stored.or_else(|| record.find(fingerprint, floor).max(floor.filter(is_unseen)));
        if let Some(mark) = found.filter(|mark| Some(*mark) >= floor) {
            let is_empty = matches!(restart.source, LoadSource::Nothing { .. }) && floor.is_none();
            let state = if is_empty { State::default() } else { record.state_at(mark) };
            if state.fingerprint.covers_all() || state.fingerprint.is_unseen() {
                self.uphold(Promise::Boot);
                return State { fingerprint, ..state };
            }
            self.excuse(Promise::Boot, Excuse::TooLarge);
            // Damage inside a large collection leaves its outline as it was.
            let is_damaged = file.corruption.is_some_and(|it| !it.only_shortened);
            let taint = state.taint.max(is_damaged.then_some(Taint::Damage));
            return State { fingerprint, taint, ..state };
        }
        if restart.source == LoadSource::Rdb {
            // Or it is from an earlier resync, whose name a disk fault kept from being fsynced.
            let mut offered = self.sync_snapshots.iter().rev().filter(|offer| offer.node != node);
            let offer = offered.find(|offer| offer.state.fingerprint.matches(fingerprint));
            match offer {
                Some(offer) if found.is_none() || !record.links.is_empty() => return offer.state,
                _ if record.seeded
                    && (floor.is_none() || file.may_be_renamed)
                    && found.is_none() =>
                {
                    return State { fingerprint, lineage: record.seed, taint: None };
                }
                _ => {}
            }
        }
        self.judge_bad_boot(node, at, restart, found, fingerprint)
    }

    /// A real binary has read its files up to this mark, if they held anything.
    pub(super) fn booted_at(
        &mut self,
        node: NodeId,
        at: Duration,
        restart: Restart,
        reached: Option<MarkId>,
    ) -> State {
        let (record, mark) = (&self.nodes[node.0], reached.unwrap_or(MarkId(0)));
        let stored = restart.expected().1.filter(|floor| mark < *floor);
        let newest = stored.and_then(|floor| self.tree.last_write(record.state_at(floor).lineage));
        match newest.is_none_or(|write| self.held(node, reached, write)) {
            true => {
                let state = record.state_at(mark).unseen();
                self.uphold(Promise::Boot);
                state
            }
            false => {
                self.judge_bad_boot(node, at, restart, Some(mark), Fingerprint::UNSEEN).unseen()
            }
        }
    }

    /// The data is older than what was stored, or was never held.
    fn judge_bad_boot(
        &mut self,
        node: NodeId,
        at: Duration,
        restart: Restart,
        found: Option<MarkId>,
        fingerprint: Fingerprint,
    ) -> State {
        let (record, (file, floor)) = (&self.nodes[node.0], restart.expected());
        let taint = record.taint_since(floor.unwrap_or(MarkId(0)));
        let excuse = match restart.files.power_cut {
            _ if file.corruption.is_some() => Some(Taint::Damage),
            Some(PowerCut::Gap) if restart.appendonly && found.is_none() => Some(Taint::Gap),
            _ if file.may_be_renamed => Some(Taint::Local),
            _ => taint,
        };
        let state = match found {
            Some(mark) => record.state_at(mark),
            None => {
                let stored = floor.map(|mark| record.state_at(mark)).unwrap_or_default();
                State { fingerprint, taint: excuse.max(taint).or(Some(Taint::Reported)), ..stored }
            }
        };
        // The server's own fault explains what is lost, but does not excuse it.
        let is_own_fault = taint.is_none()
            && (file.corruption.is_some_and(|it| it.fault.is_some())
                || self.is_checksummed(restart));
        if let Some(excuse) = excuse.filter(|_| !is_own_fault) {
            let is_renamed = excuse == Taint::Local && file.may_be_renamed;
            self.excuse(
                Promise::Boot,
                if is_renamed { Excuse::RenamedFile } else { excuse.excuse() },
            );
        } else {
            let keys = record.key_count_in_brackets();
            let what = match found {
                Some(_) => format!("booted with older data{keys} than it had stored"),
                None => format!("booted with data{keys} that it had never held"),
            };
            self.violate(Promise::Boot, node, at, &what);
        }
        state
    }

    /// Whether the AOF has only such damage as its checksums must catch.
    fn is_checksummed(&self, restart: Restart) -> bool {
        // A replica's base may be the snapshot that its master has sent.
        let mut configs = self.nodes.iter().flat_map(|it| &it.configs);
        matches!(restart.source, LoadSource::Aof { .. })
            && restart.files.aof.corruption.is_some_and(|it| it.only_flipped)
            && !restart.files.may_be_unsealed
            && configs.all(|it| it.config.aof_checksums && it.config.rdbchecksum)
    }

    pub(super) fn on_refusal(&mut self, node: NodeId, at: Duration, reason: &str) {
        self.nodes[node.0].refused = true;
        let record = &self.nodes[node.0];
        let (config, files) = (&record.boot_config().config, record.storage.files);
        let file = if config.appendonly { files.aof } else { files.rdb };
        let reads_rdb = !config.appendonly || config.aof_adopt_rdb;
        let is_damaged = file.corruption.is_some()
            || (reads_rdb && files.rdb.corruption.is_some())
            // The manifest is read even with the AOF off.
            || files.aof.corruption.is_some_and(|it| it.how == Some(Damage::Garbage));
        // A full disk can leave half a command, and the setting forbids cutting it off.
        let since =
            if config.aof_load_truncated { record.boot_config().at } else { Duration::ZERO };
        let is_torn = config.appendonly && files.power_cut >= Some(PowerCut::Tear);
        // Without checksums, a tail that ends in zeros may be refused, as by Redis.
        let must_cut = files.power_cut == Some(PowerCut::Tear)
            && config.aof_load_truncated
            && config.aof_checksums;
        let excuses = [
            (is_damaged, Excuse::DamagedFile),
            (record.seeded && files.rdb.durable.is_none() && reads_rdb, Excuse::UnknownRdb),
            (is_torn && !must_cut && !record.has_early_tear, Excuse::TornFile),
            (self.faults.touched(node, since..=at, |kind| kind == FaultKind::Disk), Excuse::Fault),
            (
                record.has_changed_program
                    || record.configs.iter().any(|it| it.config.databases > config.databases),
                Excuse::Settings,
            ),
        ];
        if let Some(excuse) = Excuse::first_of(excuses) {
            return self.excuse(Promise::Boot, excuse);
        }
        let what = match is_torn {
            true if must_cut => {
                format!("refused to boot from an AOF with only a torn tail: {reason}")
            }
            true => format!(
                "refused to boot from an increment that it had not fsynced before it began the next: {reason}"
            ),
            false => format!("refused to boot from files that nothing had harmed: {reason}"),
        };
        self.violate(Promise::Boot, node, at, &what);
    }
}

impl Restart {
    /// The file that the configuration says to load, and how far it must reach.
    pub(crate) fn expected(&self) -> (File, Option<MarkId>) {
        let files = self.files;
        match (self.appendonly, files.power_cut) {
            (false, _) => (files.rdb, files.rdb.durable),
            (true, Some(_)) => (files.aof, files.aof.durable),
            (true, None) => (files.aof, files.written),
        }
    }
}
