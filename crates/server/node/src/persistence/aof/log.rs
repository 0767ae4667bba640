//! What has been logged, how much of it the kernel has, and how much of that is on disk.

use std::io::Write;
use std::mem;

use bytes::{BufMut, BytesMut};
use lastwrite_base::{Bug, UnixSeconds, Uptime};
use lastwrite_commands::Effects;
use lastwrite_store::DbIndex;

use super::annotate::Annotations;
use super::increment::Increment;
use crate::commit;
use crate::env::Env;
use crate::job::{JobId, Step};
use crate::position::{AofOffset, Mark, StreamOffset};
use crate::status::AofStatus;

#[derive(Default)]
pub(crate) struct AofLog {
    pub(super) phase: Phase,
    /// Logged, but not yet given to the kernel.
    pub(super) buffer: BytesMut,
    pub(super) annotations: Annotations,
    selected: Option<DbIndex>,
    stamped: UnixSeconds,
    end: AofOffset,
    pub(super) written: Mark,
    pub(super) synced: Mark,

    pub(super) debts: Debts,
    pub(super) running_sync: Option<JobId>,
    pub(super) last_write: Uptime,
    pub(super) last_sync: UnixSeconds,
    pub(super) postponed_since: Option<UnixSeconds>,
    pub(super) write_failure: Option<WriteFailure>,
    pub(super) sync_failure: Option<String>,
    /// How far the last fsync set out to go.
    pub(super) sync_tried: AofOffset,
    /// Why the files cannot be trusted, until a new base has been made from memory.
    pub(super) beyond_repair: Option<String>,

    /// The length of all the files, and what it was after the last rewrite.
    pub(crate) size: u64,
    pub(crate) base_size: u64,
    pub(crate) delayed_syncs: u64,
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
pub(super) struct Debts {
    pub(super) increments: Vec<Increment>,
    pub(super) folder: bool,
    /// The current increment must be fsynced before another follows it. A process that left it may
    /// have cut a torn tail off, which a power cut would bring back.
    pub(super) before_switch: bool,
    /// Pay at once, whatever the policy.
    pub(super) urgent: bool,
}

pub(super) struct WriteFailure {
    pub(super) reason: String,
    pub(super) retry_at: Uptime,
}

impl AofLog {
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

    pub(crate) fn is_syncing(&self) -> bool {
        self.running_sync.is_some()
    }

    /// Why writes are refused, if they are.
    pub(crate) fn error(&self) -> Option<&str> {
        self.write_failure
            .as_ref()
            .map(|failure| failure.reason.as_str())
            .or(self.sync_failure.as_deref())
            .or(self.beyond_repair.as_deref())
    }

    pub(crate) fn is_durable(&self, offset: AofOffset, env: &Env) -> bool {
        let reached = if env.bugs.has(Bug::WaitaofEarly) { self.written } else { self.synced };
        self.is_established() && reached.aof >= offset
    }

    /// How much of the replication stream, which ends at `end`, would survive a power cut.
    pub(crate) fn durable_stream(&self, end: StreamOffset) -> Option<StreamOffset> {
        // Pings move the stream on without entering the AOF.
        self.is_established()
            .then(|| if self.synced.aof == self.end { end } else { self.synced.stream })
    }

    /// The offset that a boot would find recorded, if nothing is on its way to the disk.
    pub(crate) fn durable_place(&self) -> Option<StreamOffset> {
        let place = self.annotations.recorded.map(|place| StreamOffset(place.offset));
        place.filter(|_| self.is_established() && self.synced.aof == self.end)
    }

    /// Returns where the effects end, if they were logged.
    pub(crate) fn log(&mut self, effects: &Effects, env: &Env) -> Option<AofOffset> {
        if !self.is_logging() {
            return None;
        }
        let before = self.buffer.len();
        if env.config.aof_timestamp_enabled && env.now.second() > self.stamped {
            self.stamped = env.now.second();
            write!((&mut self.buffer).writer(), "#TS:{}\r\n", self.stamped.0)
                .expect("a buffer grows");
        }
        commit::frame(effects.lasting_commands(), &mut self.selected, |bytes| {
            self.buffer.extend_from_slice(bytes)
        });
        self.count_logged(self.buffer.len() - before);
        Some(self.end)
    }

    pub(super) fn count_logged(&mut self, bytes: usize) {
        self.end.0 += bytes as u64;
    }

    /// Ends a suspension. The configuration then decides whether the AOF starts anew.
    pub(crate) fn resume(&mut self) {
        if let Phase::Suspended = self.phase {
            self.phase = Phase::Off;
        }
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
        self.debts.increments.iter_mut().chain(current)
    }

    /// Lets go of the increments before the current one.
    pub(super) fn close_old_increments(&mut self, env: &mut Env) {
        env.tidy(self.debts.increments.drain(..).map(|old| Step::Close(old.file)));
    }

    /// Goes on in a new increment, and owes the old one an fsync.
    pub(super) fn switch_to(&mut self, next: Increment, env: &mut Env) {
        match mem::replace(&mut self.phase, Phase::On(next)) {
            Phase::On(old) if env.bugs.has(Bug::OldIncrNotFsynced) => {
                env.tidy([Step::Close(old.file)]);
            }
            Phase::On(old) => {
                self.debts.increments.push(old);
                self.debts.urgent = true;
            }
            _ => {}
        }
        (self.selected, self.annotations) = (None, Annotations::default());
    }

    /// Starts to log after a snapshot taken at `mark`, which will make all before it durable.
    pub(super) fn prime(&mut self, increment: Increment, mark: Mark) {
        self.phase = Phase::Priming(increment);
        (self.written, self.synced, self.selected) = (mark, mark, None);
    }

    /// The first rewrite has failed or was cancelled, so the next one starts afresh.
    pub(crate) fn drop_priming(&mut self, env: &mut Env) {
        if let Phase::Priming(increment) = &self.phase {
            env.tidy([Step::Remove(increment.path.clone())]);
            self.close(Phase::Awaiting, env);
        }
    }

    /// Lets go of the files, and of whatever has not reached them.
    pub(super) fn close(&mut self, phase: Phase, env: &mut Env) {
        env.tidy(self.open_increments().map(|increment| Step::Close(increment.file)));
        if let Some(job) = self.running_sync {
            env.cancel(job);
        }
        let beyond_repair = self.beyond_repair.take().filter(|_| matches!(phase, Phase::Awaiting));
        let (end, delayed_syncs) = (self.end, self.delayed_syncs);
        *self = Self { phase, end, delayed_syncs, beyond_repair, ..Self::default() };
    }
}
