//! What a server has loaded at its start: the writes in the files that it read, as it left them.

use std::path::Path;

use lastwrite_foreign::FileId;
use lastwrite_node::{Event, LoadSource, Position};

use super::files::Kind;
use super::{Sighting, Watch};
use crate::ledger::{InodeId, LoadKind, MarkId, Restart, State, Taint};

#[derive(Default)]
pub(super) struct Boot {
    /// These are in the order in which they were opened, each with its length then.
    read: Vec<(FileId, u64)>,
    reading: Option<FileId>,
    has_read_rdb: bool,
    cut_bytes: u64,
}

impl Boot {
    pub(super) fn close(&mut self, file: FileId) {
        self.reading.take_if(|it| *it == file);
    }
}

impl Watch<'_> {
    fn len_of(&self, FileId(inode): FileId) -> u64 {
        self.record().storage.disk.len_of(InodeId(inode)).map_or(0, |len| len.written)
    }

    pub(super) fn on_opened_to_read(&mut self, file: FileId, path: &Path) {
        let (kind, len) = (self.kind_of(path), self.len_of(file));
        let is_aof = matches!(kind, Kind::Base | Kind::Log)
            || path.ends_with(&self.record().config().appendfilename);
        if let Some(boot) = &mut self.process.boot
            && (is_aof || kind == Kind::Save)
        {
            (boot.reading, boot.has_read_rdb) = (Some(file), !is_aof);
            boot.read.retain(|(known, _)| *known != file);
            boot.read.push((file, len));
        }
    }

    pub(super) fn note_cut(&mut self, file: FileId, len: u64) {
        if let Some(boot) = &mut self.process.boot
            && let Some((_, old_len)) = boot.read.iter_mut().find(|(known, _)| *known == file)
        {
            boot.cut_bytes += std::mem::replace(old_len, len).saturating_sub(len);
        }
    }

    /// A server answers clients now and then while it loads.
    pub(super) fn end_boot_unless_reading(&mut self) {
        let Some(boot) = self.process.boot.take_if(|boot| boot.reading.is_none()) else { return };
        let (node, at, record) = (self.node, self.at, self.record());
        let config = record.boot_config().config.clone();
        let source = match (boot.read.iter().all(|(_, len)| *len == 0), boot.has_read_rdb) {
            (_, true) => LoadSource::Rdb,
            (true, _) if boot.cut_bytes == 0 => {
                let passed_over_rdb = record.storage.disk.inode(&self.rdb_path()).is_some();
                LoadSource::Nothing { passed_over_rdb }
            }
            _ => LoadSource::Aof { cut_bytes: boot.cut_bytes },
        };
        let restart = Restart { source, appendonly: config.appendonly, files: record.storage.files };
        let state = self.loaded_state(&boot, restart);
        self.begin_incarnation(LoadKind::Boot(restart), state);
        let mark = self.record().mark();
        self.relabel(&boot, mark);
        let record = &mut self.ledger.nodes[node.0];
        if config.appendonly {
            record.storage.load_aof(at, mark);
        } else if source == LoadSource::Rdb && record.incarnations.len() == 1 {
            record.storage.store_rdb(at, mark);
        }
        self.remember_base(boot.read.first().map(|(file, _)| *file));
        self.note_load(source, None);
        let master = config.replicaof.as_ref().map(|it| (it.host.as_str(), it.port));
        self.emit(&Event::RoleChanged { master });
        self.update_logging();
    }

    fn loaded_state(&mut self, boot: &Boot, restart: Restart) -> State {
        let (mut reached, mut has_gap) = (None::<MarkId>, false);
        let (mut is_cut_short, mut inherited) = (false, None);
        for &(id, len) in &boot.read {
            let Some(file) = self.files.get(&id) else {
                // No process has made it, so the scenario has put it there.
                inherited = Some(State { lineage: self.record().seed, ..State::UNSEEN });
                continue;
            };
            let whole = file.ends.partition_point(|(end, _)| *end <= len);
            has_gap |= is_cut_short && whole > 0;
            if !is_cut_short {
                reached = file.ends[..whole].last().map(|(_, mark)| *mark).or(reached);
            }
            is_cut_short |= whole < file.ends.len();
            inherited = file.received.or(inherited);
        }
        let mut state = match inherited.filter(|_| reached.is_none()) {
            Some(state) => state,
            None => self.ledger.booted_at(self.node, self.at, restart, reached),
        };
        let is_damaged = restart.expected().0.corruption.is_some_and(|it| !it.only_shortened);
        let damage = (is_damaged && !boot.read.is_empty()).then_some(Taint::Damage);
        state.taint = state.taint.max(has_gap.then_some(Taint::Gap)).max(damage);
        state
    }

    /// From now on the files end at the state that has been made of them.
    fn relabel(&mut self, boot: &Boot, mark: MarkId) {
        for (id, len) in &boot.read {
            self.files.entry(*id).or_default().ends.retain(|(end, _)| end <= len);
        }
        if let Some((id, len)) = boot.read.last() {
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
