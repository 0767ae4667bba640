//! What a server has loaded at its start: the writes in the files that it read, as it left them.

use std::path::Path;

use lastwrite_base::Quirk;
use lastwrite_foreign::FileId;
use lastwrite_node::{Event, LoadSource, Position};
use lastwrite_verdict::Promise;

use super::files::Kind;
use super::{Sighting, Watch};
use crate::ledger::{InodeId, LoadKind, MarkId, Restart, State, Taint};

#[derive(Default)]
pub(super) struct Boot {
    /// It is reading this file, or has last read it, which had that length then.
    last_read: Option<(FileId, u64)>,
    is_reading: bool,
    has_read_rdb: bool,
    /// The error of the first command in its AOF that it has skipped.
    skipped: Option<String>,
}

impl Boot {
    pub(super) fn close(&mut self, file: FileId) {
        self.is_reading &= self.last_read.is_some_and(|(read, _)| read != file);
    }
}

impl Watch<'_> {
    fn len_of(&self, FileId(inode): FileId) -> u64 {
        self.record().storage.disk.len_of(InodeId(inode)).map_or(0, |len| len.written)
    }

    pub(super) fn on_reading(&mut self, file: FileId, path: &Path) {
        let (kind, len) = (self.kind_of(path), self.len_of(file));
        self.process.open.uses_manifest |= kind == Kind::Manifest;
        if kind == Kind::Manifest && self.process.boot.is_some() {
            self.look_for_early_tear();
        }
        let is_aof = matches!(kind, Kind::Base | Kind::Log)
            || path.ends_with(&self.record().config().appendfilename);
        if let Some(boot) = &mut self.process.boot
            && (is_aof || kind == Kind::Save)
        {
            (boot.last_read, boot.is_reading, boot.has_read_rdb) =
                (Some((file, len)), true, !is_aof);
        }
    }

    /// Lists them in the order in which they are loaded, each with its length now.
    fn loaded_files(&self, boot: &Boot) -> Vec<(FileId, u64)> {
        let files = match boot.has_read_rdb {
            true => Vec::from_iter(self.file_at(&self.rdb_path())),
            false if self.record().boot_config().config.appendonly => self.aof_files(),
            false => Vec::new(),
        };
        files.into_iter().map(|file| (file, self.len_of(file))).collect()
    }

    /// A server answers clients now and then while it loads.
    pub(super) fn end_boot_unless_reading(&mut self) {
        let Some(boot) = self.process.boot.take_if(|boot| !boot.is_reading) else { return };
        let has_manifest = self.file_at(&self.record().config().aof_manifest_path()).is_some();
        self.record_mut().storage.files.aof.may_be_renamed |=
            has_manifest && !self.process.open.uses_manifest;
        let (node, at, record) = (self.node, self.at, self.record());
        let config = record.boot_config().config.clone();
        let read = self.loaded_files(&boot);
        let source = match boot.last_read {
            _ if boot.has_read_rdb => LoadSource::Rdb,
            Some((file, len @ 1..)) => {
                LoadSource::Aof { cut_bytes: len.saturating_sub(self.len_of(file)) }
            }
            _ => LoadSource::Nothing { passed_over_rdb: self.file_at(&self.rdb_path()).is_some() },
        };
        let mut files = record.storage.files;
        // Redis 6 does not fsync an RDB's name, so a boot can find more than was stored for sure.
        let rdb = self.file_at(&self.rdb_path()).and_then(|id| self.files.get(&id));
        files.rdb.durable = files.rdb.durable.max(rdb.and_then(|it| Some(it.ends.first()?.1)));
        let restart = Restart { source, appendonly: config.appendonly, files };
        let mut state = self.loaded_state(&read, restart);
        if let Some(error) = &boot.skipped {
            state.taint = self.judge_skipped_command(state.taint, error);
        }
        self.begin_incarnation(LoadKind::Boot(restart), state);
        let mark = self.record().mark();
        self.relabel(&read, mark);
        let record = &mut self.ledger.nodes[node.0];
        if config.appendonly {
            record.storage.load_aof(at, mark);
        } else if source == LoadSource::Rdb && record.incarnations.len() == 1 {
            record.storage.store_rdb(at, mark);
        }
        self.look_for_open_transaction(&read);
        self.remember_base(read.first().map(|(file, _)| *file));
        self.note_load(source, None);
        let master = config.replicaof.as_ref().map(|it| (it.host.as_str(), it.port));
        self.emit(&Event::RoleChanged { master });
        self.update_logging();
    }

    /// A command in its AOF has failed, and the load goes on without it.
    pub(super) fn on_replay_refused(&mut self, error: &str) {
        if let Some(boot) = &mut self.process.boot {
            boot.skipped.get_or_insert_with(|| error.to_owned());
        } else if let Some(taint) = self.judge_skipped_command(self.record().state().taint, error) {
            self.taint(taint);
        }
    }

    fn judge_skipped_command(&mut self, taint: Option<Taint>, error: &str) -> Option<Taint> {
        if taint.is_none() && self.record().storage.files.aof.corruption.is_none() {
            let what = format!("skipped a write in its AOF that failed ({error}), and went on");
            self.ledger.violate(Promise::Boot, self.node, self.at, &what);
        }
        taint.max(Some(Taint::Reported))
    }

    /// Mostly the server has saved just before, and then holds what it held.
    pub(super) fn on_reload(&mut self, is_aof: bool) {
        let files =
            if is_aof { self.aof_files() } else { Vec::from_iter(self.file_at(&self.rdb_path())) };
        let mark = files.iter().rev().find_map(|id| Some(self.files.get(id)?.ends.last()?.1));
        let (before, found) = (self.record().state(), mark.map(|it| self.record().state_at(it)));
        if let Some(found) = found.filter(|found| found.lineage != before.lineage) {
            let taint = found.taint.max(Some(Taint::Local));
            self.begin_incarnation(LoadKind::Reload, State { taint, ..found });
        }
        self.note_load(LoadSource::Debug, None);
    }

    /// A server takes a torn end only in its last increment, though it does not fsync one before it
    /// begins the next.
    fn look_for_early_tear(&mut self) {
        let files = self.aof_files();
        let is_torn = |id: &FileId| {
            let (len, ends) = (self.len_of(*id), self.files.get(id).map_or(&[][..], |it| &it.ends));
            ends.last().is_some_and(|(end, _)| len < *end)
                && ends.iter().all(|(end, _)| len != *end)
        };
        let is_early = files.iter().rev().skip(1).any(|id| self.len_of(*id) > 0 && is_torn(id));
        self.record_mut().has_early_tear = is_early;
    }

    fn loaded_state(&mut self, read: &[(FileId, u64)], restart: Restart) -> State {
        let (mut reached, mut has_gap) = (None::<MarkId>, false);
        let (mut is_cut_short, mut is_garbled, mut inherited) = (false, false, None);
        for &(id, len) in read {
            let Some(file) = self.files.get(&id) else {
                // No process has made it, so the scenario has put it there.
                inherited = Some(State { lineage: self.record().seed, ..State::UNSEEN });
                continue;
            };
            // A server takes any two bytes for a line's end, and so loads a value that ends in a tear's zeros.
            let zeros = self.record().storage.disk.trailing_zeros(InodeId(id.0));
            let is_torn = file.kind == Kind::Log && zeros > "\r\n".len();
            let whole = file.ends.partition_point(|(end, _)| *end + u64::from(is_torn) <= len);
            is_garbled |= is_torn || file.has_stale_start;
            has_gap |= is_cut_short && whole > 0;
            if !is_cut_short {
                reached = file.ends[..whole].last().map(|(_, mark)| *mark).or(reached);
            }
            // Behind its snapshot, a rewrite of Redis 6 puts later writes, which are not followed.
            has_gap |= file.kind == Kind::Base && whole == 1 && file.ends.len() > 1;
            is_cut_short |= whole < file.ends.len();
            inherited = file.received.or(inherited);
        }
        let mut state = match inherited.filter(|_| reached.is_none()) {
            Some(state) => state,
            None => self.ledger.booted_at(self.node, self.at, restart, reached),
        };
        let corruption = restart.expected().0.corruption.filter(|it| it.fault.is_none());
        let is_damaged = corruption.is_some_and(|it| !it.only_shortened) && !read.is_empty();
        let damage = (is_damaged || is_garbled || self.has_read_spoiled_writes(read))
            .then_some(Taint::Damage);
        state.taint = state.taint.max(has_gap.then_some(Taint::Gap)).max(damage);
        state
    }

    /// What a server makes of such writes cannot be followed, but is not the data that it held.
    fn has_read_spoiled_writes(&mut self, read: &[(FileId, u64)]) -> bool {
        let fault = read.iter().find_map(|(id, len)| {
            let file = self.files.get(id)?;
            let (from, fault) = file.spoiled?;
            file.ends.iter().any(|(end, _)| from < *end && end <= len).then_some(fault)
        });
        let Some(fault) = fault else { return false };
        let what = format!("booted from an AOF that its fault {} had spoiled", fault.name());
        self.ledger.violate(Promise::Boot, self.node, self.at, &what);
        true
    }

    /// Whatever is logged behind a `MULTI` without its `EXEC` looks like more of that transaction.
    fn look_for_open_transaction(&mut self, read: &[(FileId, u64)]) {
        let Some(&(id, len)) = read.last() else { return };
        let file = self.files.entry(id).or_default();
        let is_open = file.transactions.iter().any(|it| it.contains(&len));
        file.transactions.retain(|it| it.end <= len);
        file.spoiled.take_if(|(from, _)| len < *from);
        if is_open {
            file.spoiled.get_or_insert((len, Quirk::TornTransactionKept));
            self.emit(&Event::FaultStruck(Quirk::TornTransactionKept));
        }
    }

    /// From now on the files end at the state that has been made of them.
    fn relabel(&mut self, read: &[(FileId, u64)], mark: MarkId) {
        for (id, len) in read {
            self.files.entry(*id).or_default().ends.retain(|(end, _)| end <= len);
        }
        if let Some((id, len)) = read.last() {
            let file = self.files.entry(*id).or_default();
            file.received = None;
            file.ends.push((*len, mark));
        }
    }

    pub(super) fn begin_incarnation(&mut self, load: LoadKind, state: State) {
        let (at, record) = (self.at, &mut self.ledger.nodes[self.node.0]);
        record.begin_incarnation(at, load, state);
        self.process.order.restart_from(record.mark());
        self.process.open.rewind();
    }

    pub(super) fn note_load(&mut self, source: LoadSource, position: Option<Position>) {
        let event = Event::Loaded { source, position };
        self.ledger.note_event(self.node, self.at, &event, None);
        (self.tell)(Sighting::Node(&event));
    }
}
