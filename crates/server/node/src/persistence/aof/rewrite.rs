//! Rewriting the AOF.
//!
//! At the snapshot, writes move to a new increment, which the manifest lists after the old files.
//! The new base is written in the background, and one more manifest then replaces the old files
//! with it. At every moment, the manifest on disk names files that hold every write.

use std::fmt::Display;
use std::mem;
use std::path::PathBuf;
use std::time::Duration;

use lastwrite_base::{Bug, CrashPoint, Quirk, Uptime};
use lastwrite_config::Fsync;
use lastwrite_format::aof::{Entry, Manifest};

use super::folder::{self, AfterPublish, AofFolder, Published, create_folder};
use super::increment::Increment;
use super::state::Phase;
use super::write::Then;
use crate::context::{Context, NO_FORK};
use crate::coverage::CoveragePoint;
use crate::event::{Event, Purpose};
use crate::files::{Blocks, annotates};
use crate::job::{DiskError, JobResult, Plan, Step};
use crate::persistence::encode::aof_base_blocks;
use crate::persistence::snapshots::{Due, Stage};
use crate::persistence::{Persisted, Persistence, PersistenceJob, Source};

const QUICK_RETRIES: u32 = 2;
const QUICK_RETRY: Duration = Duration::from_millis(100);
/// Each failed attempt leaves an increment behind, so retries slow down as far as this.
const SLOWEST_RETRY_MINUTES: u64 = 60;
/// A failed first rewrite leaves nothing behind, and no write is logged until one succeeds.
const SLOWEST_FIRST_RETRY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(in crate::persistence) struct Rewrites {
    /// `BGREWRITEAOF` came while another snapshot was being written.
    pub(crate) scheduled: bool,
    pub(crate) count: u64,
    pub(crate) failures_in_a_row: u32,
    pub(crate) last_duration: Option<Duration>,
    retry_at: Uptime,
}

/// The jobs of a rewrite, in their order. A new manifest follows `Start` and `WriteBase`.
pub(in crate::persistence) enum RewriteJob {
    Start,
    /// This takes the place of `Start` while there is no AOF yet.
    Prime(Increment),
    /// It writes this temporary file.
    WriteBase(PathBuf),
    RemoveHistory {
        removes: bool,
    },
}

impl Rewrites {
    /// Someone asks by hand and has presumably fixed the disk, or the AOF is turned on.
    pub(super) fn retry_at_once(&mut self) {
        self.retry_at = Uptime::default();
    }

    fn retry_delay(&self) -> Duration {
        match self.failures_in_a_row.checked_sub(QUICK_RETRIES + 1) {
            None => QUICK_RETRY,
            Some(doublings) => {
                Duration::from_mins(2u64.saturating_pow(doublings).min(SLOWEST_RETRY_MINUTES))
            }
        }
    }
}

impl Persistence {
    /// `BGREWRITEAOF`, when it cannot begin at once.
    pub(crate) fn schedule_rewrite(&mut self) {
        self.rewrites.scheduled = true;
        self.rewrites.retry_at_once();
    }

    pub(in crate::persistence) fn rewrite_due(&self, cx: &mut Context) -> Option<Due> {
        let Self { aof, rewrites, .. } = self;
        let threshold = cx.config.auto_aof_rewrite_percentage;
        let due = if aof.awaits_first_base() {
            Due::FirstBase
        } else if rewrites.scheduled {
            Due::Scheduled(Purpose::Rewrite)
        } else if threshold > 0
            && aof.is_established()
            && aof.size > cx.config.auto_aof_rewrite_min_size
        {
            let percent = (aof.size.saturating_mul(100) / aof.base_size.max(1)).saturating_sub(100);
            (percent >= threshold).then_some(Due::Growth { percent })?
        } else {
            return None;
        };
        cx.reached(rewrites.retry_at).then_some(due)
    }

    pub(crate) fn start_rewrite(&mut self, source: &Source<'_>, cx: &mut Context) {
        self.rewrites.scheduled = false;
        self.rewrites.count += 1;
        self.snapshots.enter(Stage::Taken(Some(aof_base_blocks(source, cx))));
        // A gap between two increments would make a recorded offset untrue, and hide from checksums.
        self.aof.pending.before_switch |= self.aof.is_established() && annotates(&cx.config);
        // Redis writes its buffer first, and does not try again before it switches.
        let is_reached_later =
            self.aof.is_established() && cx.profile.has(Quirk::RewriteRepeatsWrites);
        let plan = Plan::of((!is_reached_later).then_some(Step::Reach(CrashPoint::RewriteStarted)));
        let (plan, job) = match self.aof.phase {
            Phase::Awaiting => self.plan_priming(plan, cx),
            _ => (plan, RewriteJob::Start),
        };
        self.jobs.add(cx.run(plan), PersistenceJob::Rewrite(job));
    }

    pub(in crate::persistence) fn on_rewrite_job(
        &mut self,
        job: RewriteJob,
        result: JobResult,
        source: &Source<'_>,
        cx: &mut Context,
    ) -> Option<Persisted> {
        match (job, result) {
            (RewriteJob::Start, _) if !self.aof.is_established() => self.write_base(cx),
            (RewriteJob::Start, _) if self.aof.pending.before_switch => {
                return self.sync_then(Then::SwitchIncrement, source, cx);
            }
            (RewriteJob::Start, _) => {
                let fsyncs =
                    cx.config.appendfsync == Fsync::Always && self.aof.synced.aof < self.aof.end;
                return self.write_then(fsyncs, Then::SwitchIncrement, source, cx);
            }
            (RewriteJob::Prime(increment), Ok(_)) => {
                self.aof.prime(increment, self.end(source));
                self.write_base(cx);
            }
            (RewriteJob::WriteBase(temp), Ok(output)) => self.list_base(temp, output.written(), cx),
            (RewriteJob::Prime(_) | RewriteJob::WriteBase(_), Err(error)) => {
                self.fail_rewrite(error, cx)
            }
            (RewriteJob::RemoveHistory { removes }, result) => {
                match result {
                    Ok(_) if removes => self.folder.manifest.history.clear(),
                    Ok(_) => {}
                    Err(error) => cx.warn(format_args!(
                        "The old AOF files stay until the next rewrite: {error}"
                    )),
                }
                self.rewrites.last_duration = Some(self.snapshots.end(cx));
                cx.notice("Background AOF rewrite finished successfully");
            }
        }
        None
    }

    fn plan_priming(&self, plan: Plan, cx: &mut Context) -> (Plan, RewriteJob) {
        let listed = cx.bugs.has(Bug::IncrWithoutBase).then(|| self.folder.next_increment(cx));
        let path = match &listed {
            Some(entry) => AofFolder::path(cx, entry),
            None => cx.temp_path(&cx.aof_dir(), "incr"),
        };
        let increment = Increment::for_rewrite(cx, path.clone());
        let mut plan =
            plan.then([Step::CreateDir(cx.aof_dir()), Step::Create(increment.file, path)]);
        if let Some(entry) = listed {
            plan = folder::list_too_early(plan, entry, self.folder.manifest.clone(), cx);
        }
        (plan.then([Step::Reach(CrashPoint::RewriteIncrOpened)]), RewriteJob::Prime(increment))
    }

    pub(super) fn switch_increment(&mut self, cx: &mut Context) {
        // The snapshot holds these writes too, so in the new increment they would apply twice.
        if self.aof.buffered() > 0 && !cx.profile.has(Quirk::RewriteRepeatsWrites) {
            return self.fail_rewrite("the current increment cannot be written", cx);
        }
        if self.aof.pending.before_switch {
            return self.fail_rewrite("the current increment cannot be fsynced", cx);
        }
        let (mut manifest, entry) = (self.folder.manifest.clone(), self.folder.next_increment(cx));
        let path = AofFolder::path(cx, &entry);
        let increment = Increment::for_rewrite(cx, path.clone());
        cx.notice(format_args!("Creating AOF incr file {} on background rewrite", entry.name));
        manifest.increments.push(entry);
        let started = Step::Reach(CrashPoint::RewriteStarted);
        let plan = Plan::of(cx.profile.has(Quirk::RewriteRepeatsWrites).then_some(started))
            .then([Step::Create(increment.file, path.clone())])
            .or_undo(Step::Remove(path));
        self.publish(plan, manifest, AfterPublish::Switch(increment), cx);
    }

    pub(super) fn on_increment_listed(
        &mut self,
        increment: Increment,
        published: Published,
        cx: &mut Context,
    ) {
        if let Published::Not(error) = published {
            return self.fail_rewrite(error, cx);
        }
        if self.aof.buffered() > 0 {
            cx.emit(&Event::FaultStruck(Quirk::RewriteRepeatsWrites));
        }
        self.aof.switch_to(increment, cx);
        if let Published::Unsynced(error) = published {
            return self.fail_owing_folder(&error, cx);
        }
        cx.reach(CrashPoint::RewriteIncrOpened);
        self.write_base(cx);
    }

    fn write_base(&mut self, cx: &mut Context) {
        if cx.do_forks_fail {
            return self.fail_rewrite(NO_FORK, cx);
        }
        let process_id = cx.process_id;
        cx.notice(format_args!(
            "Background append only file rewriting started by pid {process_id}"
        ));
        let (mut plan, temp) = plan_base(self.snapshots.take_blocks(), cx);
        plan.steps.splice(..0, cx.fork());
        let written = PersistenceJob::Rewrite(RewriteJob::WriteBase(temp.clone()));
        let job = self.jobs.add(cx.spawn(plan), written);
        self.snapshots.enter(Stage::Writing { job, temp });
    }

    /// Publishes the manifest that has the new base, and after it only the increment in use.
    fn list_base(&mut self, temp: PathBuf, base_len: u64, cx: &mut Context) {
        let (mut old, base) = (self.folder.manifest.clone(), self.folder.next_base(cx));
        let mut plan = Plan::of(name_base(temp.clone(), &base, cx)).or_undo(Step::Remove(temp));
        let increment = match &self.aof.phase {
            Phase::On(_) => old.increments.pop(),
            Phase::Priming(increment) => {
                let entry = self.folder.next_increment(cx);
                plan.steps.push(Step::Rename(increment.path.clone(), AofFolder::path(cx, &entry)));
                Some(entry)
            }
            _ => None,
        };
        let history = old.history.into_iter().chain(old.base).chain(old.increments).collect();
        let manifest =
            Manifest { base: Some(base), increments: increment.into_iter().collect(), history };
        let then = AfterPublish::Install(base_len, self.folder.manifest.clone());
        self.publish(plan, manifest, then, cx);
    }

    pub(super) fn on_base_listed(
        &mut self,
        base_len: u64,
        old: Manifest,
        published: Published,
        cx: &mut Context,
    ) {
        match published {
            Published::Durably => {
                self.adopt_base(base_len, cx);
                self.aof.close_old_increments(cx);
                cx.emit(&Event::SnapshotStored { id: self.snapshots.current_id() });
                self.remove_history(cx);
            }
            Published::Unsynced(error)
                if self.aof.is_established() && cx.profile.has(Quirk::RewriteDeletesBase) =>
            {
                // Redis goes back to the old manifest in memory, though the new one is on disk.
                let base = mem::replace(&mut self.folder.manifest, old).base;
                cx.clean_up(base.map(|base| Step::Remove(AofFolder::path(cx, &base))));
                cx.emit(&Event::FaultStruck(Quirk::RewriteDeletesBase));
                self.fail_rewrite(error, cx);
            }
            Published::Unsynced(error) => {
                // A first base that a power cut could still take away establishes nothing.
                if self.aof.is_established() {
                    self.adopt_base(base_len, cx);
                }
                self.fail_owing_folder(&error, cx);
            }
            Published::Not(error) => self.fail_rewrite(error, cx),
        }
    }

    fn adopt_base(&mut self, base_len: u64, cx: &mut Context) {
        let aof = &mut self.aof;
        aof.size = base_len + aof.increment().map_or(0, |increment| increment.written.len);
        aof.base_size = aof.size;
        match (mem::take(&mut aof.phase), self.folder.manifest.increments.last()) {
            (Phase::Priming(mut increment), Some(entry)) => {
                increment.path = AofFolder::path(cx, entry);
                aof.phase = Phase::On(increment);
                // If this increment has lost pages too, its next fsync finds that again.
                aof.beyond_repair = None;
                cx.emit(&Event::AofEstablished);
            }
            (phase, _) => aof.phase = phase,
        }
    }

    fn remove_history(&mut self, cx: &mut Context) {
        self.rewrites.failures_in_a_row = 0;
        self.rewrites.retry_at_once();
        cx.reach(CrashPoint::RewriteManifestFsynced);
        let removes = !cx.config.aof_disable_auto_gc;
        let plan = if removes {
            folder::clear_history(&self.folder.manifest, cx)
        } else {
            Plan::default()
        };
        let finished = [Step::Reach(CrashPoint::RewriteFinished)];
        let job = if removes && cx.profile.has(Quirk::HistoryRemovedInForeground) {
            let plan = plan.then(cx.sync_rename(cx.aof_dir())).then(finished);
            cx.run(plan)
        } else {
            cx.spawn(plan.then(finished))
        };
        self.jobs.add(job, PersistenceJob::Rewrite(RewriteJob::RemoveHistory { removes }));
        self.snapshots.enter(Stage::CleaningUp { job });
    }

    fn fail_owing_folder(&mut self, error: &DiskError, cx: &mut Context) {
        if self.aof.is_established() {
            (self.aof.pending.folder, self.aof.pending.urgent) = (true, true);
        }
        self.fail_rewrite(error, cx);
    }

    fn fail_rewrite(&mut self, why: impl Display, cx: &mut Context) {
        self.count_failed_rewrite(why, cx);
        self.drop_priming(cx);
        self.rewrites.last_duration = Some(self.snapshots.end(cx));
    }

    pub(in crate::persistence) fn count_failed_rewrite(
        &mut self,
        why: impl Display,
        cx: &mut Context,
    ) {
        cx.warn(format_args!("Background AOF rewrite terminated with error: {why}"));
        cx.cover(CoveragePoint::RewriteFailed);
        self.rewrites.failures_in_a_row += 1;
        let mut delay = self.rewrites.retry_delay();
        if self.aof.awaits_first_base() && !cx.profile.has(Quirk::FirstAofBacksOff) {
            delay = delay.min(SLOWEST_FIRST_RETRY);
        }
        self.rewrites.retry_at = cx.now.uptime + delay;
    }
}

/// The steps that write a base, which no manifest lists yet, and the temporary file that they use.
pub(in crate::persistence) fn plan_base(blocks: Box<Blocks>, cx: &mut Context) -> (Plan, PathBuf) {
    let (file, temp) = (cx.new_file(), cx.temp_path(&cx.aof_dir(), "aof"));
    let plan = create_folder(cx).or_undo(Step::Remove(temp.clone())).then([
        Step::Create(file, temp.clone()),
        Step::AppendSnapshot {
            to: file,
            blocks,
            sync_as_it_goes: cx.config.aof_rewrite_incremental_fsync,
            midway: CrashPoint::RewriteWriting,
        },
        Step::Reach(CrashPoint::RewriteBaseWritten),
        Step::Sync(file),
        Step::Close(file),
        Step::Reach(CrashPoint::RewriteBaseFsynced),
    ]);
    (plan, temp)
}

pub(in crate::persistence) fn name_base(temp: PathBuf, base: &Entry, cx: &Context) -> [Step; 2] {
    [Step::Rename(temp, AofFolder::path(cx, base)), Step::Reach(CrashPoint::RewriteBaseRenamed)]
}
