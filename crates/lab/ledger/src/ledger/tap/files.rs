//! Which writes each of a server's files holds, and when a restart would find them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use lastwrite_base::Quirk;
use lastwrite_foreign::{FileId, Pid};
use lastwrite_format::aof::Manifest;
use lastwrite_node::{AofOffset, Event, Purpose, SnapshotId};
use lastwrite_wire::Commands;

use super::Watch;
use super::order::Cursor;
use super::units::Units;
use crate::ledger::{FaultKind, InodeId, MarkId, State};

/// A file's name tells what a server makes it for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Kind {
    Save,
    Base,
    /// A snapshot from the master.
    Received,
    Log,
    Manifest,
    #[default]
    Other,
}

#[derive(Default)]
pub(super) struct StoredFile {
    pub(super) kind: Kind,
    /// Loading the file up to each length brings the data to that mark.
    pub(super) ends: Vec<(u64, MarkId)>,
    /// Each goes from the end of a `MULTI` to the end of its `EXEC`.
    pub(super) transactions: Vec<Range<u64>>,
    /// One of Redis's own faults has spoiled whatever follows this length.
    pub(super) spoiled: Option<(u64, Quirk)>,
    /// A boot has logged behind commands that it had not loaded, which the next boot revives.
    pub(super) has_stale_start: bool,
    /// The master's data, while the replica has yet to load it.
    pub(super) received: Option<State>,
    /// Only a manifest's bytes are kept.
    text: Vec<u8>,
}

#[derive(Default)]
pub(super) struct OpenFiles {
    logs: BTreeMap<FileId, OpenLog>,
    /// Where the process stood when it forked each child.
    forks: BTreeMap<Pid, MarkId>,
    /// These snapshots have their names, which may not be durable yet.
    storing: Vec<Storing>,
    base: Option<FileId>,
    /// It has read or written one. Redis 6 does not look at a manifest that a later release has left.
    pub(super) uses_manifest: bool,
    snapshots_stored: u64,
    /// When it last gave a save of its own its name.
    saved_at: Duration,
    /// When an fsync of a log last ended.
    pub(super) fsynced_at: Option<Duration>,
}

#[derive(Default)]
struct OpenLog {
    commands: Commands,
    units: Units,
    cursor: Cursor,
    /// The log before it had got no further than this, though the base has all up to `cursor`.
    behind: Option<Cursor>,
    /// A restart would read it.
    is_listed: bool,
    /// A write fell short after these bytes. The server will most likely cut them off again.
    unconfirmed: Vec<u8>,
    /// The last write to it did not go through.
    has_failed: bool,
    written: AofOffset,
    /// What the fsync that is under way covers.
    syncing: Option<AofOffset>,
}

struct Storing {
    path: PathBuf,
    file: FileId,
    purpose: Purpose,
    mark: MarkId,
}

impl OpenFiles {
    pub(super) fn has_log(&self) -> bool {
        !self.logs.is_empty()
    }

    /// After a load, the open logs go on from the new data.
    pub(super) fn rewind(&mut self) {
        self.logs.values_mut().for_each(|log| log.cursor = Cursor::default());
    }
}

fn offset(MarkId(number): MarkId) -> AofOffset {
    AofOffset(number as u64)
}

impl Watch<'_> {
    pub(super) fn kind_of(&self, path: &Path) -> Kind {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        match name.strip_prefix("temp-").and_then(|rest| rest.strip_suffix(".rdb")) {
            _ if path == self.rdb_path() => Kind::Save,
            Some(numbers) if numbers.contains('.') => Kind::Received,
            Some(_) => Kind::Save,
            None if name.ends_with(".manifest") => Kind::Manifest,
            None if name.starts_with("temp-rewriteaof") || name.contains(".base.") => Kind::Base,
            None if name.contains(".incr") || path == self.single_aof_path() => Kind::Log,
            None => Kind::Other,
        }
    }

    pub(super) fn rdb_path(&self) -> PathBuf {
        self.record().config().rdb_path()
    }

    /// Before Redis 7, the AOF is one file.
    fn single_aof_path(&self) -> PathBuf {
        let config = self.record().config();
        config.dir.join(&config.appendfilename)
    }

    pub(super) fn file_at(&self, path: &Path) -> Option<FileId> {
        self.record().storage.disk.inode(path).map(|InodeId(number)| FileId(number))
    }

    /// Lists the files that a boot would load, in that order.
    pub(super) fn aof_files(&self) -> Vec<FileId> {
        let path = self.record().config().aof_manifest_path();
        let text = self
            .file_at(&path)
            .filter(|_| self.process.open.uses_manifest)
            .and_then(|id| Some(&self.files.get(&id)?.text));
        let Some(manifest) = text.and_then(|text| Manifest::parse(text).ok()) else {
            return Vec::from_iter(self.file_at(&self.single_aof_path()));
        };
        let entries = manifest.base.iter().chain(&manifest.increments);
        entries.filter_map(|entry| self.file_at(&path.with_file_name(&entry.name))).collect()
    }

    pub(super) fn on_fork(&mut self, child: Pid) {
        self.apply_executed();
        self.process.open.forks.insert(child, self.record().mark());
    }

    pub(super) fn on_opened_to_write(&mut self, process: Pid, id: FileId, path: &Path) {
        let (kind, is_booting) = (self.kind_of(path), self.process.boot.is_some());
        let forked_at = self.process.open.forks.get(&process).copied();
        if forked_at.is_none() && matches!(kind, Kind::Save | Kind::Base | Kind::Log) {
            self.apply_executed();
        }
        let (mark, is_new) =
            (forked_at.unwrap_or(self.record().mark()), !self.files.contains_key(&id));
        let file =
            self.files.entry(id).or_insert_with(|| StoredFile { kind, ..Default::default() });
        match kind {
            Kind::Save | Kind::Base if is_new => file.ends = vec![(0, mark)],
            Kind::Log => {
                let has_loaded = is_booting || !path.to_string_lossy().contains(".incr");
                file.has_stale_start |= !has_loaded && !file.ends.is_empty();
                // Redis 6 opens its old AOF when a rewrite begins, but will not write there.
                let is_listed = is_booting;
                let (cursor, logs) = (self.process.order.end(), &mut self.process.open.logs);
                let failing = logs.values().rfind(|log| log.is_listed && log.has_failed);
                let behind = failing.map(|log| log.cursor.clone());
                logs.insert(id, OpenLog { cursor, behind, is_listed, ..OpenLog::default() });
                self.update_logging();
            }
            _ => {}
        }
    }

    pub(super) fn on_appended(&mut self, id: FileId, bytes: &[u8], len: u64, is_all: bool) {
        if let Some(mut log) = self.process.open.logs.remove(&id) {
            log.unconfirmed.extend_from_slice(bytes);
            log.has_failed = !is_all;
            let whole = is_all.then(|| std::mem::take(&mut log.unconfirmed));
            // The log stays open meanwhile, for the writes that it brings to light.
            self.process.open.logs.insert(id, OpenLog::default());
            whole.into_iter().for_each(|bytes| self.on_log_written(id, &mut log, &bytes, len));
            self.process.open.logs.insert(id, log);
        } else if let Some(file) = self.files.get_mut(&id) {
            if file.kind == Kind::Manifest {
                file.text.extend_from_slice(bytes);
            }
            let kind = file.kind;
            if len == bytes.len() as u64 && len > 0 {
                self.pass_first_write(kind);
            }
        }
    }

    fn on_log_written(&mut self, id: FileId, log: &mut OpenLog, bytes: &[u8], len: u64) {
        let OpenLog { commands, units, cursor, behind, .. } = log;
        let (mut file, mut last) = (self.files.remove(&id).unwrap_or_default(), None);
        let mut end = len - bytes.len() as u64 - commands.unparsed_len() as u64;
        commands.feed(bytes, |args, bytes| {
            let (start, was_in_transaction) = (end, units.is_in_transaction());
            end += bytes.len() as u64;
            let unit = units.add(args);
            match (was_in_transaction, units.is_in_transaction()) {
                (false, true) => file.transactions.push(end..u64::MAX),
                (true, false) => {
                    file.transactions.last_mut().into_iter().for_each(|it| it.end = end)
                }
                _ => {}
            }
            let Some(unit) = unit.filter(|unit| unit.is_write()) else { return };
            let is_repeated = |from: &Cursor| self.process.order.has_between(from, cursor, &unit);
            if behind.as_ref().is_some_and(is_repeated) {
                file.spoiled.get_or_insert((start, Quirk::RewriteRepeatsWrites));
                self.emit(&Event::FaultStruck(Quirk::RewriteRepeatsWrites));
            } else {
                self.on_logged(cursor, &unit);
            }
            last = self.process.order.mark(cursor);
            file.ends.extend(last.map(|mark| (end, mark)));
        });
        // All that was waiting goes out in the first write.
        *behind = None;
        self.files.insert(id, file);
        if let Some(mark) = last {
            log.written = offset(mark);
            let (at, inode) = (self.at, Some(InodeId(id.0)));
            self.record_mut().storage.on_written(at, log.written, inode, len);
        }
    }

    pub(super) fn on_truncated(&mut self, id: FileId, len: u64) {
        if let Some(log) = self.process.open.logs.get_mut(&id) {
            log.unconfirmed.clear();
        }
        if let Some(file) = self.files.get_mut(&id) {
            file.text.truncate(len as usize);
            file.has_stale_start &= len > 0;
            // What a boot cuts off is missing from its data, which the end of the boot works out.
            if self.process.boot.is_none() {
                file.ends.retain(|(end, _)| *end <= len);
            }
        }
    }

    pub(super) fn before_fsync(&mut self, id: FileId) {
        match self.process.open.logs.get_mut(&id) {
            Some(log) => log.syncing = Some(log.written),
            None => self.pass_before_fsync(id),
        }
    }

    pub(super) fn on_fsynced(&mut self, id: FileId) {
        self.note_stored_snapshots();
        match self.process.open.logs.get_mut(&id).map(|log| log.syncing.take()) {
            Some(covered) => {
                self.process.open.fsynced_at = Some(self.at);
                self.emit(&Event::AofSynced { end: covered.unwrap_or_default() });
            }
            None => self.pass_after_fsync(id),
        }
    }

    pub(super) fn on_renamed(&mut self, process: Pid, id: FileId, to: &Path) {
        let (kind, path) = (self.files.get(&id).map_or(Kind::Other, |it| it.kind), to.to_owned());
        let first_mark = self.files.get(&id).and_then(|it| Some(it.ends.first()?.1));
        match (kind, first_mark) {
            (Kind::Manifest, _) => self.on_manifest_replaced(id, to),
            (Kind::Received, None) => {
                let incoming = self.process.replica.incoming.as_ref();
                let (state, master) = incoming.map(|it| (it.state, it.master)).unzip();
                self.files.entry(id).or_default().received = state;
                self.record_mut().storage.files.resync = Some((self.at, master.flatten()));
            }
            (Kind::Save, Some(mark)) => {
                self.process.open.saved_at = self.at;
                self.process.open.storing.push(Storing {
                    path,
                    file: id,
                    purpose: Purpose::Save,
                    mark,
                });
            }
            (Kind::Base, Some(mark)) if to == self.single_aof_path() => {
                self.process.open.storing.push(Storing {
                    path,
                    file: id,
                    purpose: Purpose::Rewrite,
                    mark,
                });
                self.on_single_aof_replaced(id, to);
            }
            _ => {}
        }
        self.pass_rename(process, kind, to);
    }

    fn on_manifest_replaced(&mut self, id: FileId, path: &Path) {
        self.process.open.uses_manifest = true;
        let listed = self.aof_files();
        let (open, storage) = (&mut self.process.open, &mut self.ledger.nodes[self.node.0].storage);
        open.logs.iter_mut().for_each(|(id, log)| log.is_listed = listed.contains(id));
        let base = listed.first().copied();
        let file = base.and_then(|base| self.files.get(&base)).filter(|it| it.kind != Kind::Log);
        let mark = file.and_then(|file| Some(file.ends.first()?.1));
        let is_new = std::mem::replace(&mut open.base, base) != base;
        if let Some(mark) = mark.filter(|_| is_new && self.process.boot.is_none()) {
            open.storing.push(Storing {
                path: path.to_owned(),
                file: id,
                purpose: Purpose::Rewrite,
                mark,
            });
        }
        storage.doubt_name(path.to_owned());
        self.update_logging();
    }

    /// Redis 6 has added to its child's file all that was written since the fork, and logs there.
    fn on_single_aof_replaced(&mut self, id: FileId, path: &Path) {
        self.apply_executed();
        let (at, record) = (self.at, &mut self.ledger.nodes[self.node.0]);
        let (inode, mark, storage) = (InodeId(id.0), record.mark(), &mut record.storage);
        let len = storage.disk.len_of(inode).map_or(0, |len| len.written);
        self.files.entry(id).or_default().ends.push((len, mark));
        storage.doubt_name(path.to_owned());
        let (cursor, written) = (self.process.order.end(), offset(mark));
        self.process
            .open
            .logs
            .insert(id, OpenLog { cursor, written, is_listed: true, ..OpenLog::default() });
        storage.on_logged(written, mark);
        storage.on_written(at, written, Some(inode), len);
        self.update_logging();
    }

    pub(super) fn on_closed(&mut self, id: FileId, is_writable: bool) {
        if !is_writable {
            self.process.boot.iter_mut().for_each(|boot| boot.close(id));
        } else if self.process.open.logs.remove(&id).is_some() {
            self.update_logging();
        }
    }

    pub(super) fn update_logging(&mut self) {
        let (logs, was_logging) = (&self.process.open.logs, self.record().storage.is_logging());
        let is_logging = logs.values().any(|log| log.is_listed);
        if is_logging && !was_logging && self.process.boot.is_none() {
            self.emit(&Event::AofEstablished);
        } else if logs.is_empty() || (was_logging && !is_logging) {
            self.emit(&Event::AofStopped);
        }
    }

    /// A server puts its AOF's writes off while an fsync hangs, and cannot make them on a full disk.
    pub(super) fn is_aof_up_to_date(&self) -> bool {
        let is_impaired =
            self.ledger.faults.touched(self.node, self.at..=self.at, |it| it == FaultKind::Disk);
        let logs = &self.process.open.logs;
        !is_impaired && logs.values().all(|log| log.syncing.is_none() && !log.has_failed)
    }

    /// Later files have greater numbers, and a later manifest lists the same base or a newer one.
    pub(super) fn note_stored_snapshots(&mut self) {
        let disk = self.record().storage.disk.clone();
        let is_durable = |it: &mut Storing| {
            disk.durable_inode(&it.path).is_some_and(|inode| inode.0 >= it.file.0)
        };
        let stored: Vec<_> = self.process.open.storing.extract_if(.., is_durable).collect();
        for Storing { purpose, mark, .. } in stored {
            self.process.open.snapshots_stored += 1;
            let id = SnapshotId(self.process.open.snapshots_stored);
            self.record_mut().storage.on_snapshot(id, purpose, mark);
            self.emit(&Event::SnapshotStored { id });
            // Neither a late writeback nor the master's snapshot undoes a save that has failed.
            self.record_mut().storage.saved_at = self.process.open.saved_at;
        }
    }

    /// The master's snapshot has been loaded, so its file holds a state of this node now.
    pub(super) fn adopt_received_file(&mut self) {
        let (mark, path) = (self.record().mark(), self.rdb_path());
        let Some(id) = self.file_at(&path) else { return };
        if let Some(file) = self.files.get_mut(&id)
            && file.received.take().is_some()
        {
            file.ends = vec![(0, mark)];
            self.process.open.storing.push(Storing {
                path,
                file: id,
                purpose: Purpose::Save,
                mark,
            });
            self.note_stored_snapshots();
        }
    }

    pub(super) fn remember_base(&mut self, base: Option<FileId>) {
        self.process.open.base = base;
    }
}
