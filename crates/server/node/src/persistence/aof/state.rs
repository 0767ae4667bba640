//! What has been logged, how much of it the kernel has, and how much of that is on disk.

use std::mem;

use bytes::BytesMut;
use lastwrite_base::{Bug, Quirk, UnixSeconds, Uptime};
use lastwrite_config::Fsync;
use lastwrite_store::DbIndex;

use super::annotate::Annotations;
use super::increment::Increment;
use crate::context::{Context, Fields};
use crate::event::Event;
use crate::job::{JobId, Step};
use crate::position::{AofOffset, LogOffsets, StreamOffset};

#[derive(Default)]
pub(crate) struct Aof {
    pub(super) phase: Phase,
    /// Logged, but not yet given to the kernel.
    pub(super) buffer: BytesMut,
    pub(super) annotations: Annotations,
    pub(super) selected: Option<DbIndex>,
    pub(super) stamped: UnixSeconds,
    pub(super) end: AofOffset,
    pub(super) written: LogOffsets,
    pub(super) synced: LogOffsets,

    pub(super) pending: PendingFsyncs,
    pub(super) running_sync: Option<JobId>,
    pub(super) last_write: Uptime,
    pub(super) last_sync: UnixSeconds,
    pub(super) postponed_since: Option<UnixSeconds>,
    pub(super) write_failure: Option<WriteFailure>,
    pub(super) sync_failure: Option<String>,
    /// How far the last fsync set out to go.
    pub(super) sync_tried: AofOffset,
    /// Why the files cannot be trusted, until a new base has been made from memory.
    pub(in crate::persistence) beyond_repair: Option<String>,

    /// The length of all the files, and what it was after the last rewrite.
    pub(in crate::persistence) size: u64,
    pub(super) base_size: u64,
    pub(in crate::persistence) delayed_syncs: u64,
}

#[derive(Default)]
pub(super) enum Phase {
    #[default]
    Off,
    /// Off, whatever the configuration says, until a full resync has replaced the data.
    Suspended,
    /// Turned on, but the rewrite that makes the first base has not begun. It will hold every
    /// write made until then.
    Awaiting,
    /// That rewrite is running. No manifest lists the increment, which is useless without it.
    Priming(Increment),
    On(Increment),
}

/// What the next fsync must cover besides the current increment, which counts for nothing unless
/// all that comes before it survives too.
#[derive(Default)]
pub(super) struct PendingFsyncs {
    pub(super) increments: Vec<Increment>,
    pub(super) folder: bool,
    /// The current increment must be fsynced before another follows it. A process that left it may
    /// have cut a torn tail off, which a power cut would bring back.
    pub(super) before_switch: bool,
    /// The fsync begins at once, whatever the policy.
    pub(super) urgent: bool,
}

pub struct AofStatus {
    pub logged: AofOffset,
    pub written: AofOffset,
    pub synced: AofOffset,
    pub error: Option<String>,
}

pub(super) struct WriteFailure {
    pub(super) reason: String,
    pub(super) retry_at: Uptime,
}

impl Aof {
    pub(crate) fn is_logging(&self) -> bool {
        matches!(self.phase, Phase::Priming(_) | Phase::On(_))
    }

    pub(crate) fn is_established(&self) -> bool {
        matches!(self.phase, Phase::On(_))
    }

    pub(crate) fn awaits_first_base(&self) -> bool {
        matches!(self.phase, Phase::Awaiting | Phase::Priming(_))
    }

    pub(crate) fn end(&self) -> AofOffset {
        self.end
    }

    pub(crate) fn status(&self) -> AofStatus {
        let error = self.error().map(str::to_owned);
        AofStatus { logged: self.end, written: self.written.aof, synced: self.synced.aof, error }
    }

    pub(crate) fn buffered(&self) -> usize {
        self.buffer.len()
    }

    pub(super) fn is_syncing(&self) -> bool {
        self.running_sync.is_some()
    }

    /// Why writes are refused, if they are.
    pub(in crate::persistence) fn error(&self) -> Option<&str> {
        self.write_failure
            .as_ref()
            .map(|failure| failure.reason.as_str())
            .or(self.sync_failure.as_deref())
            .or(self.beyond_repair.as_deref())
    }

    pub(crate) fn is_durable(&self, offset: AofOffset, cx: &Context) -> bool {
        self.assert_ordered();
        let reached = if cx.bugs.has(Bug::WaitaofEarly) { self.written } else { self.synced };
        self.is_established() && reached.aof >= offset
    }

    /// How much of the replication stream, which ends at `end`, would survive a power cut.
    pub(crate) fn durable_stream(&self, end: StreamOffset) -> Option<StreamOffset> {
        self.assert_ordered();
        // Pings move the stream on without entering the AOF.
        self.is_established()
            .then(|| if self.synced.aof == self.end { end } else { self.synced.stream })
    }

    /// The offset that a boot would find recorded, if nothing is on its way to the disk.
    pub(crate) fn durable_position(&self) -> Option<StreamOffset> {
        let recorded = self.annotations.recorded.map(|it| StreamOffset(it.offset));
        recorded.filter(|_| self.is_established() && self.synced.aof == self.end)
    }

    /// Holds wherever these offsets move, and wherever a client or a replica is told of them.
    pub(super) fn assert_ordered(&self) {
        let (synced, written, end) = (self.synced.aof, self.written.aof, self.end);
        assert!(synced <= written && written <= end, "AOF: {synced:?} <= {written:?} <= {end:?}");
    }

    pub(in crate::persistence) fn info(&self, is_scheduled: bool, fields: &mut Fields) {
        fields.add("aof_current_size", self.size);
        fields.add("aof_base_size", self.base_size);
        fields.flag("aof_pending_rewrite", is_scheduled);
        fields.add("aof_buffer_length", self.buffered());
        fields.flag("aof_pending_bio_fsync", self.is_syncing());
        fields.add("aof_delayed_fsync", self.delayed_syncs);
    }

    /// A boot has opened the last increment, and the files hold all the data.
    pub(in crate::persistence) fn establish(&mut self, increment: Increment, cx: &mut Context) {
        (self.phase, self.base_size) = (Phase::On(increment), self.size);
        self.last_sync = cx.now.second();
        cx.emit(&Event::AofEstablished);
    }

    /// A process that was killed may have left any of the files in the page cache alone.
    pub(in crate::persistence) fn inherit(&mut self, increments: Vec<Increment>, cx: &Context) {
        let wrote_again = !cx.profile.has(Quirk::FailedFsyncForgotten);
        let urgent = wrote_again && cx.config.appendfsync == Fsync::Everysec;
        let folder = cx.sync_new_names(cx.aof_dir()).is_some();
        self.pending = PendingFsyncs { increments, folder, before_switch: wrote_again, urgent };
    }

    pub(super) fn increment(&mut self) -> Option<&mut Increment> {
        match &mut self.phase {
            Phase::Priming(increment) | Phase::On(increment) => Some(increment),
            _ => None,
        }
    }

    /// Every increment that the next fsync covers, oldest first.
    pub(super) fn open_increments(&mut self) -> impl Iterator<Item = &mut Increment> {
        let current = match &mut self.phase {
            Phase::Priming(increment) | Phase::On(increment) => Some(increment),
            _ => None,
        };
        self.pending.increments.iter_mut().chain(current)
    }

    /// Lets go of the increments before the current one.
    pub(super) fn close_old_increments(&mut self, cx: &mut Context) {
        cx.clean_up(self.pending.increments.drain(..).map(|old| Step::Close(old.file)));
    }

    /// Goes on in a new increment, and owes the old one an fsync.
    pub(super) fn switch_to(&mut self, next: Increment, cx: &mut Context) {
        match mem::replace(&mut self.phase, Phase::On(next)) {
            Phase::On(old) if cx.bugs.has(Bug::OldIncrNotFsynced) => {
                cx.clean_up([Step::Close(old.file)]);
            }
            Phase::On(old) => {
                self.pending.increments.push(old);
                self.pending.urgent = true;
            }
            _ => {}
        }
        (self.selected, self.annotations) = (None, Annotations::default());
    }

    /// Starts to log after a snapshot taken at `end`, which will make all before it durable.
    pub(super) fn prime(&mut self, increment: Increment, end: LogOffsets) {
        self.phase = Phase::Priming(increment);
        (self.written, self.synced, self.selected) = (end, end, None);
    }
}
