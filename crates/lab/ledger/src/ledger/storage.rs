//! How far along a node's trail its AOF and its RDB reach.
//!
//! The node says what it wrote to which increment. The disk says which inode that is, how much of
//! it is durable, and which manifest a power cut would leave. A stored snapshot is the node's
//! promise instead: the ledger takes it at its word, and holds the next boot to it.

use std::collections::{BTreeMap, VecDeque};
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use lastwrite_base::Quirk;
use lastwrite_node::{AofOffset, Purpose, SnapshotId};
use lastwrite_scenario::{Damage, NodeId, Unsynced};

/// A shorter wait for an fsync is within every policy's promise.
const NOTABLE_WAIT: Duration = Duration::from_secs(1);

/// A disk's own account of what would survive a power cut.
pub trait DiskView {
    /// Returns the file that the name leads to now.
    fn inode(&self, path: &Path) -> Option<InodeId>;
    /// Returns the file that the name would lead to after a power cut.
    fn durable_inode(&self, path: &Path) -> Option<InodeId>;
    /// Returns `None` if no name leads to the file any more.
    fn len_of(&self, inode: InodeId) -> Option<FileLen>;
    /// Returns whether a failed fsync has dropped pages of any file, which the disk still lacks.
    fn has_dropped_pages(&self) -> bool;
    /// Returns the length of all files together.
    fn bytes_used(&self) -> u64;
    /// Returns how many zeros the file ends in.
    fn trailing_zeros(&self, inode: InodeId) -> usize;
}

/// Follows a file through renames. No other file of its disk ever has the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InodeId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileLen {
    pub written: u64,
    pub durable: u64,
}

/// A point of one node's trail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct MarkId(pub(super) usize);

#[derive(Clone, Copy, Default)]
pub(crate) struct Files {
    pub(crate) rdb: File,
    pub(crate) aof: File,
    /// The last unit given to an AOF that a restart would find.
    pub(crate) logged: Option<MarkId>,
    /// The last unit that the kernel was given; `aof.durable` may be behind it.
    pub(crate) written: Option<MarkId>,
    /// A power cut since the AOF was last loaded or replaced.
    pub(crate) power_cut: Option<PowerCut>,
    /// A process has ended during a write, or a tear has cut one, so commands may lack their checksum.
    pub(crate) may_be_unsealed: bool,
    /// Since `rdb` was stored, a full resync may have put a master's snapshot in its place.
    pub(crate) resync: Option<(Duration, Option<NodeId>)>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct File {
    pub(crate) durable: Option<MarkId>,
    pub(crate) corruption: Option<Corruption>,
    /// The configuration may have renamed or deleted it.
    pub(crate) may_be_renamed: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Corruption {
    /// The latest; `None` if the whole disk was wiped.
    pub(crate) how: Option<Damage>,
    /// The server's own fault that did it, unless a step did.
    pub(crate) fault: Option<Quirk>,
    /// Where the node was at the time.
    mark: MarkId,
    /// Only the end is missing, so what a boot makes of it is sound.
    pub(super) only_shortened: bool,
    /// A step has flipped a byte, and nothing else has harmed the file.
    pub(super) only_flipped: bool,
    /// Otherwise it may have struck a file that the boot had read already.
    pub(super) predates_boot: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum PowerCut {
    Clean,
    /// It tore the unsynced tail of one increment.
    Tear,
    /// It showed the hole that a failed fsync had left.
    Hole,
    /// It tore two, so the first may end before the second begins.
    Gap,
}

/// Bytes that the kernel has and the disk may not.
struct UnsyncedWrite {
    mark: MarkId,
    end: AofOffset,
    /// A file that was wiped or deleted under the process has none, nor has one that is history.
    inode: Option<InodeId>,
    file_len: u64,
    fsync_owed: FsyncOwed,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum FsyncOwed {
    /// No manifest lists the file yet.
    Unlisted,
    /// The process has had them to fsync since this time.
    Since(Duration),
    /// Nobody has: the process ended, turned its AOF off, or has done its part.
    Lapsed,
}

pub(crate) struct Storage {
    pub(super) disk: Rc<dyn DiskView>,
    pub(crate) files: Files,
    /// What the disk held when the present process started.
    pub(super) bytes_at_start: u64,
    pub(super) has_opened_aof: bool,
    /// When a save last succeeded.
    pub(crate) saved_at: Duration,
    /// When the node first took an fsync to cover pages that the disk had dropped.
    pub(crate) misled_at: Option<Duration>,
    logging: bool,
    /// When it last stopped logging, or never began.
    pub(crate) unlogged_since: Duration,
    /// A step has cut an increment short under the process, whose offsets in it are now wrong.
    pub(super) is_cut_in_use: bool,
    buffered: VecDeque<(AofOffset, MarkId)>,
    /// The end of the last write since the AOF was turned on.
    written_end: Option<AofOffset>,
    dirty: VecDeque<UnsyncedWrite>,
    /// The node has written to these since the last power cut, if only a record of its offset.
    increments: Vec<InodeId>,
    /// A process has ended while a power cut would have brought back this older manifest, or none.
    /// That one may not list the increment in use.
    stale_manifest: Option<(PathBuf, Option<InodeId>)>,
    /// A manifest with a base of this mark has got its name.
    listed_base: Option<MarkId>,
    /// The process says that it has fsynced this far.
    claimed: AofOffset,
    pub(super) snapshots: BTreeMap<SnapshotId, (Purpose, MarkId)>,
    /// The last save that began, and the file that it was to replace.
    begun_save: Option<(MarkId, Option<InodeId>)>,
    /// Each advance of the AOF's durable end.
    durable_since: Vec<(Duration, MarkId)>,
    /// Each RDB that became durable.
    stored_since: Vec<(Duration, MarkId)>,
    long_waits: Vec<Range<Duration>>,
    /// At each time, what follows the first mark up to the second was fsynced. An earlier increment,
    /// which the process had inherited, was not.
    pub(super) behind_inherited: Vec<(Duration, MarkId, MarkId)>,
}

impl File {
    pub(super) fn corrupt(&mut self, how: Option<Damage>, mark: MarkId) {
        let was_sound = self.corruption.is_none_or(|corruption| corruption.only_shortened);
        let only_shortened =
            was_sound && matches!(how, None | Some(Damage::Truncate | Damage::Remove));
        let only_flipped = self.corruption.is_none() && how == Some(Damage::FlipValue);
        self.corruption = Some(Corruption {
            how,
            fault: None,
            mark,
            only_shortened,
            only_flipped,
            predates_boot: false,
        });
    }
}

impl Storage {
    pub(super) fn new(disk: Rc<dyn DiskView>) -> Self {
        Self {
            disk,
            files: Files::default(),
            bytes_at_start: 0,
            has_opened_aof: false,
            saved_at: Duration::ZERO,
            misled_at: None,
            logging: false,
            unlogged_since: Duration::ZERO,
            is_cut_in_use: false,
            buffered: VecDeque::new(),
            written_end: None,
            dirty: VecDeque::new(),
            increments: Vec::new(),
            stale_manifest: None,
            listed_base: None,
            claimed: AofOffset::default(),
            snapshots: BTreeMap::new(),
            begun_save: None,
            durable_since: Vec::new(),
            stored_since: Vec::new(),
            long_waits: Vec::new(),
            behind_inherited: Vec::new(),
        }
    }

    pub(crate) fn is_logging(&self) -> bool {
        self.logging
    }

    /// A unit such as a `PUBLISH` adds no bytes, and so calls for no write.
    pub(super) fn has_unwritten(&self) -> bool {
        let ends = self.written_end.zip(self.buffered.back());
        self.logging && ends.is_some_and(|(written, (logged, _))| written < *logged)
    }

    /// How far the AOF was durable by a time, among the marks up to `limit`.
    pub(crate) fn durable_by(&self, at: Duration, limit: MarkId) -> Option<MarkId> {
        let reached = |(since, mark): &(Duration, MarkId)| *since <= at && *mark <= limit;
        self.durable_since[..self.durable_since.partition_point(reached)].last().map(|last| last.1)
    }

    /// The furthest that the AOF or an RDB had been made durable by a time.
    pub(crate) fn stored_by(&self, at: Duration) -> Option<MarkId> {
        let last = |advances: &[(Duration, MarkId)]| {
            advances[..advances.partition_point(|(since, _)| *since <= at)].last().map(|it| it.1)
        };
        last(&self.durable_since).max(last(&self.stored_since))
    }

    /// The times for which written bytes waited over a second to become durable.
    pub(crate) fn long_waits(&self, now: Duration) -> impl Iterator<Item = Range<Duration>> {
        self.long_waits.iter().cloned().chain(self.long_wait(now))
    }

    pub(crate) fn has_stored_rdb_in(&self, span: RangeInclusive<Duration>) -> bool {
        self.stored_since.iter().any(|(at, _)| span.contains(at))
    }

    fn long_wait(&self, now: Duration) -> Option<Range<Duration>> {
        let oldest = self.dirty.iter().find_map(|dirty| match dirty.fsync_owed {
            FsyncOwed::Since(since) => Some(since),
            FsyncOwed::Unlisted | FsyncOwed::Lapsed => None,
        });
        oldest.filter(|since| *since + NOTABLE_WAIT < now).map(|since| since..now)
    }

    pub(super) fn on_logged(&mut self, end: AofOffset, mark: MarkId) {
        self.buffered.push_back((end, mark));
        if self.logging {
            self.files.logged = Some(mark);
        }
    }

    pub(super) fn on_written(
        &mut self,
        at: Duration,
        end: AofOffset,
        inode: Option<InodeId>,
        file_len: u64,
    ) {
        self.increments.extend(inode.filter(|inode| self.increments.last() != Some(inode)));
        self.written_end = Some(end);
        let count = self.buffered.partition_point(|(logged, _)| *logged <= end);
        let last = self.buffered.drain(..count).next_back().map(|(_, mark)| mark);
        let Some(mark) = last.or_else(|| self.inherited()) else { return };
        if self.logging {
            self.files.written = self.files.written.max(Some(mark));
        }
        let fsync_owed = if self.logging { FsyncOwed::Since(at) } else { FsyncOwed::Unlisted };
        self.dirty.push_back(UnsyncedWrite { mark, end, inode, file_len, fsync_owed });
    }

    /// What a boot has loaded, while nothing tells when that is durable. A record of the replication
    /// offset tells it as a command would.
    fn inherited(&self) -> Option<MarkId> {
        let followed = self.dirty.back().map(|dirty| dirty.mark).max(self.files.aof.durable);
        self.files.written.filter(|mark| self.logging && Some(*mark) > followed)
    }

    pub(super) fn on_synced(&mut self, at: Duration, end: AofOffset) {
        self.claimed = end;
        self.ask_disk(at);
        let is_claimed =
            |dirty: &UnsyncedWrite| dirty.fsync_owed == FsyncOwed::Lapsed || dirty.end <= end;
        if self.dirty.front().is_some_and(is_claimed) && self.disk.has_dropped_pages() {
            self.misled_at.get_or_insert(at);
        }
    }

    /// One of Redis's own faults has struck, and may have spoiled the AOF until its next rewrite.
    pub(super) fn on_fault(&mut self, fault: Quirk, mark: MarkId) {
        if fault == Quirk::UnlistedIncrementReused {
            // The damage that took the manifest shows again, when a boot finds the old writes.
            return self.files.aof.corrupt(Some(Damage::FlipValue), mark);
        }
        let spoils = matches!(
            fault,
            Quirk::TornTransactionKept | Quirk::RewriteRepeatsWrites | Quirk::DeletedPendingDropped
        );
        let is_damaged = |corruption: Corruption| corruption.fault.is_none();
        if spoils && !self.files.aof.corruption.is_some_and(is_damaged) {
            // Like a flipped value, this changes what the file means and leaves it readable.
            let how = Some(Damage::FlipValue);
            self.files.aof.corruption = Some(Corruption {
                how,
                fault: Some(fault),
                mark,
                only_shortened: false,
                only_flipped: false,
                predates_boot: false,
            });
        }
    }

    /// The node's claim counts only for a file that a step has deleted or cut short under it, since
    /// the node cannot know of that.
    pub(super) fn ask_disk(&mut self, at: Duration) {
        self.stale_manifest.take_if(|(path, stale)| {
            let durable = self.disk.durable_inode(path);
            durable != *stale || durable == self.disk.inode(path)
        });
        if self.stale_manifest.is_some() {
            return;
        }
        let len_of =
            |dirty: &UnsyncedWrite| self.disk.len_of(dirty.inode?).filter(|_| !self.is_cut_in_use);
        let is_durable = |dirty: &&UnsyncedWrite| match (dirty.fsync_owed, len_of(dirty)) {
            (FsyncOwed::Unlisted, _) => false,
            (_, Some(len)) => dirty.file_len <= len.durable,
            // Offsets begin anew with each process, whose first fsync covers what it inherits.
            (FsyncOwed::Lapsed, None) => self.claimed > AofOffset::default(),
            (FsyncOwed::Since(_), None) => dirty.end <= self.claimed,
        };
        if let Some(mark) = self.dirty.iter().take_while(is_durable).last().map(|last| last.mark) {
            self.make_durable(at, mark);
        }
        // A process fsyncs its own increment, and leaves an earlier one that it inherits to the kernel.
        let is_fsynced = |dirty: &UnsyncedWrite| {
            let len = dirty.inode.and_then(|inode| self.disk.len_of(inode));
            matches!(dirty.fsync_owed, FsyncOwed::Since(_))
                && len.is_some_and(|len| dirty.file_len <= len.durable)
        };
        let inherits = self.dirty.front().is_some_and(|it| it.fsync_owed == FsyncOwed::Lapsed);
        if inherits && let Some(own) = self.dirty.iter().rfind(|dirty| is_fsynced(dirty)) {
            let lapsed = self.dirty.iter().take_while(|it| it.fsync_owed == FsyncOwed::Lapsed);
            self.behind_inherited.extend(lapsed.last().map(|last| (at, last.mark, own.mark)));
            self.long_waits.extend(self.long_wait(at));
            let fsynced = self.dirty.iter_mut().filter(|dirty| is_fsynced(dirty));
            fsynced.for_each(|dirty| dirty.fsync_owed = FsyncOwed::Lapsed);
        }
    }

    fn make_durable(&mut self, at: Duration, mark: MarkId) {
        let count = self.dirty.partition_point(|dirty| dirty.mark <= mark);
        if count > 0 {
            self.long_waits.extend(self.long_wait(at));
        }
        self.dirty.drain(..count);
        let files = &mut self.files;
        if files.aof.durable < Some(mark) {
            files.aof.durable = Some(mark);
            self.durable_since.push((at, mark));
        }
        files.written = files.written.max(Some(mark));
        files.logged = files.logged.max(Some(mark));
    }

    pub(super) fn on_snapshot(&mut self, id: SnapshotId, purpose: Purpose, mark: MarkId) {
        self.snapshots.insert(id, (purpose, mark));
    }

    pub(super) fn on_save_begun(&mut self, mark: MarkId, rdb: &Path) {
        self.begun_save = Some((mark, self.disk.inode(rdb)));
    }

    /// A process can end after its save has replaced the RDB, and before it says so.
    pub(super) fn unannounced_save(&self, rdb: &Path) -> Option<MarkId> {
        let (mark, replaced) = self.begun_save?;
        (self.disk.inode(rdb) != replaced).then_some(mark)
    }

    pub(super) fn on_base_listed(&mut self) {
        let mut rewrites = self.snapshots.values().filter(|it| it.0 == Purpose::Rewrite);
        self.listed_base = rewrites.next_back().map(|(_, mark)| *mark);
    }

    pub(super) fn on_stored(&mut self, at: Duration, id: SnapshotId) {
        match self.snapshots.remove(&id) {
            Some((Purpose::Save, mark)) => {
                self.store_rdb(at, mark);
                self.saved_at = at;
            }
            Some((Purpose::Rewrite, mark)) => {
                // Later corruption may have hit the increment that goes with this base.
                self.files.aof.corruption.take_if(|corruption| corruption.mark < mark);
                (self.files.power_cut, self.stale_manifest) = (None, None);
                self.make_durable(at, mark);
                self.ask_disk(at);
            }
            Some((Purpose::DisklessSync, _)) | None => {}
        }
    }

    pub(super) fn store_rdb(&mut self, at: Duration, mark: MarkId) {
        self.stored_since.push((at, mark));
        self.files.resync = None;
        self.files.rdb = File { durable: Some(mark), corruption: None, ..self.files.rdb };
    }

    /// A boot has made this mark of the AOF, or has started a new one.
    pub(super) fn load_aof(&mut self, at: Duration, mark: MarkId) {
        let is_corrupt = self.files.aof.corruption.is_some();
        self.files.aof.corruption.take_if(|it| it.only_shortened && it.predates_boot);
        if self.files.power_cut.take().is_some() {
            self.make_durable(at, mark);
        } else if is_corrupt || self.files.aof.may_be_renamed {
            self.dirty.clear();
            (self.files.aof.durable, self.stale_manifest) = (None, None);
        }
        (self.files.logged, self.files.written) = (Some(mark), Some(mark));
    }

    pub(super) fn establish(&mut self, at: Duration) {
        self.logging = true;
        for dirty in self.dirty.iter_mut().filter(|dirty| dirty.fsync_owed == FsyncOwed::Unlisted) {
            dirty.fsync_owed = FsyncOwed::Since(at);
            self.files.written = self.files.written.max(Some(dirty.mark));
        }
        let newest = self.buffered.back().map(|(_, mark)| *mark);
        self.files.logged = self.files.logged.max(self.files.written).max(newest);
        self.ask_disk(at);
    }

    pub(super) fn stop_logging(&mut self, at: Duration) {
        self.unlogged_since = at;
        self.ask_disk(at);
        self.long_waits.extend(self.long_wait(at));
        (self.logging, self.claimed) = (false, AofOffset::default());
        self.buffered.clear();
        self.written_end = None;
        self.dirty.retain(|dirty| dirty.fsync_owed != FsyncOwed::Unlisted);
        self.dirty.iter_mut().for_each(|dirty| dirty.fsync_owed = FsyncOwed::Lapsed);
    }

    pub(super) fn begin_process(&mut self) {
        (self.is_cut_in_use, self.has_opened_aof) = (false, false);
        self.bytes_at_start = self.disk.bytes_used();
        let damage = [&mut self.files.aof, &mut self.files.rdb].map(|it| it.corruption.as_mut());
        damage.into_iter().flatten().for_each(|it| it.predates_boot = true);
    }

    pub(super) fn end_process(&mut self, at: Duration, manifest: PathBuf) {
        self.files.may_be_unsealed |= !self.buffered.is_empty();
        self.stop_logging(at);
        // No later process fsyncs the increments that a new base has replaced.
        let base = self.listed_base.take();
        self.dirty.iter_mut().filter(|it| Some(it.mark) <= base).for_each(|it| it.inode = None);
        self.snapshots.clear();
        self.doubt_name(manifest);
    }

    /// Nothing more becomes durable while a power cut would bring back an older manifest.
    pub(super) fn doubt_name(&mut self, manifest: PathBuf) {
        let durable = self.disk.durable_inode(&manifest);
        if durable != self.disk.inode(&manifest) {
            self.stale_manifest = Some((manifest, durable));
        }
    }

    pub(super) fn lose_power(&mut self, at: Duration, unsynced: Unsynced) {
        self.ask_disk(at);
        let is_unsynced = |inode| self.disk.len_of(inode).is_some_and(|it| it.durable < it.written);
        let has_tail = self.increments.drain(..).any(is_unsynced);
        // Dropped pages are missing from between others, as if a tear had taken them.
        let has_hole = self.disk.has_dropped_pages();
        let tears = has_hole || (unsynced == Unsynced::Torn && has_tail);
        let cut = match self.dirty.front().zip(self.dirty.back()) {
            _ if !tears => PowerCut::Clean,
            Some((first, last)) if first.inode != last.inode => PowerCut::Gap,
            _ if has_hole => PowerCut::Hole,
            _ => PowerCut::Tear,
        };
        self.files.may_be_unsealed |= tears;
        self.files.power_cut = self.files.power_cut.max(Some(cut));
        self.stale_manifest = None;
        self.dirty.clear();
    }
}
