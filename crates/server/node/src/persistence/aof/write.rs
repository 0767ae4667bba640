//! A unit's way into the AOF: appended to the buffer, written to the kernel, fsynced.
//!
//! `always` writes and fsyncs before any reply leaves. `no` only writes. `everysec` fsyncs in the
//! background when the clock's second changes, and while that runs it postpones writing for up to
//! two seconds, though replies go on.

use std::io::Write;
use std::time::Duration;

use bytes::{BufMut, Bytes, BytesMut};
use lastwrite_base::{Bug, Exit, Quirk};
use lastwrite_commands::Effects;
use lastwrite_config::Fsync;

use super::fsync::FsyncMode;
use super::increment::Increment;
use super::state::WriteFailure;
use crate::context::{Context, SECOND};
use crate::coverage::CoveragePoint;
use crate::event::Event;
use crate::files::{annotates, frame_unit};
use crate::job::{DiskError, JobResult, Plan, Step};
use crate::persistence::{Persisted, Persistence, PersistenceJob, Source};
use crate::position::{AofOffset, LogOffsets};

const LONGEST_POSTPONEMENT: Duration = Duration::from_secs(2);
const WRITE_RETRY: Duration = Duration::from_millis(100);
/// In Redis it is as long as the short write was. One zero stops a load just as well.
const HOLE: &[u8] = &[0];

/// One write of the buffer, which ends at `end`.
pub(in crate::persistence) struct AofWrite {
    bytes: Bytes,
    end: LogOffsets,
    fsyncs: bool,
    leaves_hole: bool,
    then: Then,
}

/// What follows a write or an fsync that the node stands still for, even one that fails.
#[derive(Clone, Copy, Debug)]
pub(in crate::persistence) enum Then {
    Nothing,
    Report,
    EndBoot,
    SwitchIncrement,
    StartAnew,
    TurnOff,
    Suspend,
}

impl Persistence {
    /// Adds a unit to the buffer. Returns where it ends, if it was logged.
    #[inline]
    pub(crate) fn append(&mut self, effects: &Effects, cx: &Context) -> Option<AofOffset> {
        let aof = &mut self.aof;
        if !aof.is_logging() {
            return None;
        }
        let before = aof.buffer.len();
        if cx.config.aof_timestamp_enabled && cx.now.second() > aof.stamped {
            aof.stamped = cx.now.second();
            write!((&mut aof.buffer).writer(), "#TS:{}\r\n", aof.stamped.0)
                .expect("a buffer grows");
        }
        let write = |bytes: &[u8]| aof.buffer.extend_from_slice(bytes);
        frame_unit(effects.lasting_commands(), &mut aof.selected, write);
        aof.end.0 += (aof.buffer.len() - before) as u64;
        Some(aof.end)
    }

    /// Starts the write or the fsync that the policy calls for now. After a write the turn starts
    /// over, and so comes back here for the fsync.
    pub(crate) fn flush_aof(&mut self, source: &Source<'_>, cx: &mut Context) {
        if !self.aof.is_logging() {
            return;
        }
        let has_news = !self.aof.buffer.is_empty() || self.aof.owes_position(source, &cx.config);
        if has_news && self.may_write(cx) {
            cx.begin_flush();
            self.write_then(false, Then::Nothing, source, cx);
            return;
        }
        let (aof, policy) = (&self.aof, cx.config.appendfsync);
        let excused = cx.config.no_appendfsync_on_rewrite && self.snapshot_purpose().is_some();
        let retries = !cx.profile.has(Quirk::FailedFsyncForgotten);
        let covered = if retries { aof.synced.aof } else { aof.synced.aof.max(aof.sync_tried) };
        let wanted = covered < aof.written.aof && !excused;
        if wanted && policy == Fsync::Always {
            return self.fsync(FsyncMode::OrExit, cx);
        }
        let overlooked = cx.bugs.has(Bug::IdleTailNotFsynced) && aof.last_write < cx.now.uptime;
        let each_second = (wanted && policy == Fsync::Everysec && !overlooked)
            || (retries && aof.sync_failure.is_some());
        let is_due = !aof.is_syncing()
            && (aof.pending.urgent || (each_second && cx.elapsed(aof.last_sync.start(), SECOND)));
        if is_due && aof.write_failure.is_some() && cx.profile.has(Quirk::FullDiskStopsFsyncs) {
            cx.emit(&Event::FaultStruck(Quirk::FullDiskStopsFsyncs));
        } else if is_due {
            self.fsync(FsyncMode::Background, cx);
        }
    }

    /// Records what entered the stream after the flush, before any of it leaves.
    pub(crate) fn record_position(&mut self, source: &Source<'_>, cx: &mut Context) {
        if self.aof.owes_position(source, &cx.config) {
            self.flush_aof(source, cx);
        }
    }

    /// Holds when replies are about to leave.
    pub(crate) fn assert_flushed(&self, cx: &Context) {
        let aof = &self.aof;
        let may_wait = aof.postponed_since.is_some() || aof.write_failure.is_some();
        assert!(
            aof.buffer.is_empty() || may_wait || cx.bugs.has(Bug::ReplyBeforeFsync),
            "a reply would leave before its write to the AOF"
        );
    }

    /// Gives the kernel all that is logged, whatever the policy.
    pub(crate) fn write_aof(&mut self, source: &Source<'_>, cx: &mut Context) -> Option<Persisted> {
        self.write_then(false, Then::Report, source, cx)
    }

    /// Writes and fsyncs all that is logged, as far as the disk allows.
    pub(crate) fn sync_aof(&mut self, source: &Source<'_>, cx: &mut Context) -> Option<Persisted> {
        self.sync_then(Then::Report, source, cx)
    }

    fn may_write(&mut self, cx: &mut Context) -> bool {
        let aof = &mut self.aof;
        if let Some(failure) = &aof.write_failure {
            return cx.reached(failure.retry_at);
        }
        if cx.config.appendfsync != Fsync::Everysec || !aof.is_syncing() {
            return true;
        }
        let since = *aof.postponed_since.get_or_insert(cx.now.second());
        if !cx.elapsed(since.start(), LONGEST_POSTPONEMENT) {
            return false;
        }
        aof.delayed_syncs += 1;
        aof.last_sync = cx.now.second();
        cx.notice(
            "Asynchronous AOF fsync is taking too long (disk is busy?). Writing the AOF buffer \
         without waiting for fsync to complete, this may slow down Redis.",
        );
        cx.cover(CoveragePoint::FsyncOverdue);
        true
    }

    pub(super) fn sync_then(
        &mut self,
        then: Then,
        source: &Source<'_>,
        cx: &mut Context,
    ) -> Option<Persisted> {
        if !self.aof.is_established() {
            return self.go_on(then, cx);
        }
        cx.notice("Calling fsync() on the AOF file.");
        self.write_then(true, then, source, cx)
    }

    /// If the write fails, its bytes return to the buffer.
    pub(super) fn write_then(
        &mut self,
        fsyncs: bool,
        then: Then,
        source: &Source<'_>,
        cx: &mut Context,
    ) -> Option<Persisted> {
        if self.aof.is_logging() {
            self.aof.seal(source, &cx.config);
        }
        let (end, aof) = (self.end(source), &mut self.aof);
        let (has_bytes, is_retry) = (!aof.buffer.is_empty(), aof.write_failure.is_some());
        let Some(increment) = aof.increment().filter(|_| has_bytes) else {
            return self.after_write(fsyncs, then, cx);
        };
        let (file, len) = (increment.file, increment.written.len);
        let leaves_hole = increment.is_past_end
            && cx.profile.has(Quirk::ShortWriteLeavesHole)
            && !annotates(&cx.config);
        let bytes = aof.buffer.split().freeze();
        // Half a command must not stay in the file, even if taking it back failed the last time.
        let plan = Plan::of(is_retry.then_some(Step::Truncate(file, len)))
            .then(leaves_hole.then(|| Step::Append(file, Bytes::from_static(HOLE))))
            .then([Step::Append(file, bytes.clone())])
            .or_undo(Step::Truncate(file, len));
        aof.postponed_since = None;
        let write = AofWrite { bytes, end, fsyncs, leaves_hole, then };
        self.jobs.add(cx.run(plan), PersistenceJob::AofWrite(write));
        None
    }

    pub(in crate::persistence) fn on_aof_written(
        &mut self,
        write: AofWrite,
        result: JobResult,
        cx: &mut Context,
    ) -> Option<Persisted> {
        if let Some(increment) =
            self.aof.increment().filter(|_| write.leaves_hole && result.is_ok())
        {
            increment.written.extend(HOLE);
            increment.is_past_end = false;
            cx.emit(&Event::FaultStruck(Quirk::ShortWriteLeavesHole));
        }
        match result {
            Ok(_) => self.count_written(&write.bytes, write.end, cx),
            Err(error) => self.on_write_failed(write.bytes, &error, cx),
        }
        self.after_write(write.fsyncs, write.then, cx)
    }

    fn count_written(&mut self, bytes: &[u8], end: LogOffsets, cx: &mut Context) {
        let aof = &mut self.aof;
        assert_eq!(aof.written.aof.0 + bytes.len() as u64, end.aof.0, "the AOF has a gap");
        (aof.written, aof.last_write) = (end, cx.now.uptime);
        aof.assert_ordered();
        aof.size += bytes.len() as u64;
        aof.annotations.sealed_len = 0;
        if aof.write_failure.take().is_some() {
            cx.notice("AOF write error looks solved, Redis can write again.");
        }
        if let Some(increment) = aof.increment() {
            increment.written.extend(bytes);
            let (file, file_len) = (&*increment.path, increment.written.len);
            cx.emit(&Event::AofWritten { end: end.aof, file, file_len });
        }
    }

    fn on_write_failed(&mut self, bytes: Bytes, error: &DiskError, cx: &mut Context) {
        let aof = &mut self.aof;
        if cx.config.appendfsync == Fsync::Always {
            return cx.exit(Exit::Fatal(format!(
            "Can't recover from AOF write error when the AOF fsync policy is 'always': {error}. \
             Exiting..."
        )));
        }
        if aof.write_failure.is_none() {
            cx.warn(format_args!("Error writing to the AOF file: {error}"));
        }
        aof.increment().into_iter().for_each(Increment::on_write_failed);
        let mut unwritten = BytesMut::from(bytes);
        unwritten.extend_from_slice(&aof.buffer);
        aof.buffer = unwritten;
        aof.write_failure =
            Some(WriteFailure { reason: error.reason(), retry_at: cx.now.uptime + WRITE_RETRY });
        cx.cover(CoveragePoint::WriteFailed);
    }

    fn after_write(&mut self, fsyncs: bool, then: Then, cx: &mut Context) -> Option<Persisted> {
        if !fsyncs {
            return self.go_on(then, cx);
        }
        self.fsync(FsyncMode::Then(then), cx);
        None
    }

    pub(super) fn go_on(&mut self, then: Then, cx: &mut Context) -> Option<Persisted> {
        let done = Persisted::Done { succeeded: self.aof.buffer.is_empty() };
        match then {
            Then::Nothing => {}
            Then::Report => return Some(done),
            Then::EndBoot => return Some(Persisted::Opened),
            Then::SwitchIncrement => self.switch_increment(cx),
            Then::StartAnew => self.start_anew(cx),
            Then::TurnOff => self.end_logging(false, cx),
            Then::Suspend => {
                self.end_logging(true, cx);
                return Some(done);
            }
        }
        None
    }
}
