//! What every part of the node shares: its settings, the time, and the queue of its actions.

mod cron;
mod info;
mod latency;
mod stats;
mod timers;

use std::collections::{BTreeSet, VecDeque};
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::Duration;

use lastwrite_base::{Bug, Bugs, CrashPoint, Exit, Level, LogLine, Now, Profile, Quirk, Uptime};
use lastwrite_commands::Settings;
use lastwrite_config::{Config, LogLevel};
use lastwrite_store::{Keyspace, Lfu};

pub(crate) use self::cron::{Beat, SECOND};
use self::cron::{Cron, Stopwatch};
pub(crate) use self::info::Fields;
pub(crate) use self::stats::{CommandStats, Stats};
use crate::action::Action;
use crate::coverage::CoveragePoint;
use crate::event::{Event, Observer};
use crate::job::{FileId, Job, JobId, JobResult, PendingJobs, Plan, Step};

pub(crate) const NO_FORK: &str = "fork: Cannot allocate memory";

/// What a process starts with.
pub struct Boot {
    pub config: Config,
    /// Seeds the hash tables, the replication ids and every other random choice.
    pub entropy: [u8; 32],
    pub process_id: u32,
    pub observer: Option<Box<dyn Observer>>,
    /// Only the simulator plants any.
    pub bugs: Bugs,
    pub profile: Profile,
    pub host: Host,
}

/// What differs between a real machine and the simulator.
#[derive(Clone, Copy, Default)]
pub struct Host {
    /// A snapshot is made and sent in blocks of at most this size, where a few bytes stand for many.
    pub block_limit: Option<usize>,
    /// The node stands in for Redis 7.2 beside other releases, so it must not understand them.
    pub refuses_later_releases: bool,
    /// The size of Lua's heap depends on addresses, so a run that must repeat cannot show it.
    pub hides_lua_heap: bool,
    /// Its clock moves in steps of this size, so a timer may ring that late.
    pub clock_step: Duration,
    /// Whether systemd is told of the process.
    pub is_supervised: bool,
    /// Asks the operating system, for `INFO`.
    pub usage: Option<fn() -> Option<ProcessUsage>>,
    /// Makes the allocator give its free pages back at once.
    pub release_memory: Option<fn()>,
    /// Makes the process take and give back small pages from now on.
    pub forgo_huge_pages: Option<fn()>,
}

impl Host {
    pub(crate) fn longest_block(&self) -> usize {
        self.block_limit.unwrap_or(usize::MAX)
    }

    pub(crate) fn measure(&self) -> Option<ProcessUsage> {
        self.usage?()
    }
}

pub struct ProcessUsage {
    pub resident_bytes: u64,
    pub machine_bytes: u64,
    pub user_time: Duration,
    pub system_time: Duration,
}

pub(crate) struct Context {
    pub(crate) config: Config,
    pub(crate) bugs: Bugs,
    pub(crate) profile: Profile,
    pub(crate) host: Host,
    /// Redis could not fork now, so no snapshot can begin in the background.
    pub(crate) do_forks_fail: bool,
    pub(crate) now: Now,
    /// When the runtime last looked for input.
    last_listened: Now,
    pub(crate) stopwatch: Stopwatch,
    pub(crate) cron: Cron,
    pub(crate) rng: fastrand::Rng,
    pub(crate) process_id: u32,
    pub(crate) stats: Stats,
    observer: Option<Box<dyn Observer>>,
    actions: VecDeque<Action>,
    foreground: VecDeque<JobId>,
    background: BTreeSet<JobId>,
    /// The background jobs whose failure is only logged.
    clean_ups: BTreeSet<JobId>,
    points_after_output: VecDeque<CrashPoint>,
    exiting: bool,
    serial: u64,
    wake: Option<Uptime>,
    last_turn: Uptime,
    /// When the first foreground job since then began.
    blocked_since: Option<Uptime>,
    /// When the turn that is under way first stood still to flush the AOF.
    flushing_since: Option<Uptime>,
}

impl Context {
    pub(crate) fn new(boot: Boot, now: Now, stopwatch: Box<dyn Fn() -> Uptime>) -> Self {
        let seed = boot.entropy[16..]
            .iter()
            .fold(0, |seed: u64, &byte| seed.rotate_left(8) ^ u64::from(byte));
        let mut rng = fastrand::Rng::with_seed(seed);
        Self {
            config: boot.config,
            bugs: boot.bugs,
            profile: boot.profile,
            host: boot.host,
            do_forks_fail: false,
            now,
            last_listened: now,
            stopwatch: Stopwatch::new(stopwatch),
            cron: Cron::new(&mut rng),
            rng,
            stats: Stats::new(),
            process_id: boot.process_id,
            observer: boot.observer,
            actions: VecDeque::new(),
            foreground: VecDeque::new(),
            background: BTreeSet::new(),
            clean_ups: BTreeSet::new(),
            points_after_output: VecDeque::new(),
            exiting: false,
            serial: 0,
            wake: None,
            last_turn: now.uptime,
            blocked_since: None,
            flushing_since: None,
        }
    }

    /// The settings that data commands go by.
    pub(crate) fn settings(&self) -> Settings {
        let config = &self.config;
        let lfu = Lfu { log_factor: config.lfu_log_factor, decay_minutes: config.lfu_decay_time };
        Settings {
            max_bulk_len: usize::try_from(config.proto_max_bulk_len).unwrap_or(usize::MAX),
            compress: config.rdbcompression,
            lfu: config.maxmemory_policy.counts_uses().then_some(lfu),
            lazy_del: config.lazyfree_lazy_user_del,
            bugs: self.bugs,
            profile: self.profile,
            refuses_later_releases: self.host.refuses_later_releases,
            ..Settings::default()
        }
    }

    pub(crate) fn act(&mut self, action: Action) {
        self.actions.push_back(action);
    }

    pub(crate) fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    pub(crate) fn exit(&mut self, exit: Exit) {
        if let Exit::RefusedToBoot(why) | Exit::Fatal(why) = &exit {
            self.warn(why);
        }
        self.exiting = true;
        self.act(Action::Exit(exit));
    }

    /// Whether the node must stand still: no command runs and no byte leaves.
    pub(crate) fn is_blocked(&self) -> bool {
        self.exiting || !self.foreground.is_empty()
    }

    // Jobs. A part that needs a job's result keeps the id in its `PendingJobs`.

    /// The node stands still until this job has ended.
    pub(crate) fn run(&mut self, plan: Plan) -> JobId {
        let job = self.job(plan);
        let id = job.id;
        self.foreground.push_back(id);
        self.blocked_since.get_or_insert(self.now.uptime);
        self.act(Action::Run(job));
        id
    }

    pub(crate) fn spawn(&mut self, plan: Plan) -> JobId {
        let job = self.job(plan);
        let id = job.id;
        self.background.insert(id);
        self.act(Action::Spawn(job));
        id
    }

    /// Starts work whose failure loses nothing.
    pub(crate) fn clean_up(&mut self, steps: impl IntoIterator<Item = Step>) {
        let plan = Plan::of(steps);
        if !plan.steps.is_empty() {
            let id = self.spawn(plan);
            self.clean_ups.insert(id);
        }
    }

    pub(crate) fn reach(&mut self, point: CrashPoint) {
        self.run(Plan::of([Step::Reach(point)]));
    }

    pub(crate) fn reach_after_output(&mut self, point: CrashPoint) {
        self.points_after_output.push_back(point);
    }

    pub(crate) fn next_point_after_output(&mut self) -> Option<CrashPoint> {
        self.points_after_output.pop_front()
    }

    /// The job's result is never looked at, even if it has finished already.
    pub(crate) fn cancel<J>(&mut self, id: JobId, jobs: &mut PendingJobs<J>) {
        jobs.take(id);
        if self.background.remove(&id) {
            self.act(Action::Cancel(id));
        }
    }

    pub(crate) fn on_job_done(&mut self, id: JobId, result: &JobResult) {
        if self.foreground.pop_front_if(|first| *first == id).is_none() {
            self.background.remove(&id);
        }
        if let (true, Err(error)) = (self.clean_ups.remove(&id), result) {
            self.warn(format_args!("Cleaning up: {error}"));
        }
    }

    fn job(&mut self, plan: Plan) -> Job {
        Job { id: JobId(self.next_serial()), steps: plan.steps, undo: plan.undo }
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    // Files

    pub(crate) fn new_file(&mut self) -> FileId {
        FileId(self.next_serial())
    }

    /// A name of its own for each job, so that a cancelled one cleans up only after itself.
    pub(crate) fn temp_path(&mut self, folder: &Path, extension: &str) -> PathBuf {
        let serial = self.next_serial();
        folder.join(format!("temp-{}-{serial}.{extension}", self.process_id))
    }

    /// The step that makes a rename in the folder durable.
    pub(crate) fn sync_rename(&self, folder: PathBuf) -> Option<Step> {
        (!self.bugs.has(Bug::NoDirectoryFsync)).then_some(Step::SyncDir(folder))
    }

    /// The step that makes new names in the folder durable. Redis leaves that to the file system.
    pub(crate) fn sync_new_names(&self, folder: PathBuf) -> Option<Step> {
        let is_left = self.profile.has(Quirk::NewNamesNotFsynced) && !self.config.lossless;
        (!is_left).then_some(Step::SyncDir(folder))
    }

    /// The step with which a snapshot in the background begins. Redis's child starts a millisecond
    /// after its fork.
    pub(crate) fn fork(&self) -> Option<Step> {
        const WORK_OF_A_MILLISECOND: usize = 200_000;
        self.profile.has(Quirk::WaitsForTick).then_some(Step::Work(WORK_OF_A_MILLISECOND))
    }

    pub(crate) fn aof_dir(&self) -> PathBuf {
        self.config.dir.join(&self.config.appenddirname)
    }

    // Reporting

    pub(crate) fn is_observed(&self) -> bool {
        self.observer.as_ref().is_some_and(|observer| observer.is_watching())
    }

    pub(crate) fn emit(&mut self, event: &Event<'_>) {
        self.observer.iter_mut().for_each(|observer| observer.observe(event, None));
    }

    pub(crate) fn emit_with(&mut self, data: &Keyspace, event: &Event<'_>) {
        self.observer.iter_mut().for_each(|observer| observer.observe(event, Some(data)));
    }

    pub(crate) fn cover(&mut self, point: CoveragePoint) {
        self.emit(&Event::Covered(point));
    }

    pub(crate) fn verbose(&mut self, text: impl Display) {
        self.log(Level::Verbose, LogLevel::Verbose, text);
    }

    pub(crate) fn notice(&mut self, text: impl Display) {
        self.log(Level::Notice, LogLevel::Notice, text);
    }

    pub(crate) fn warn(&mut self, text: impl Display) {
        self.log(Level::Warning, LogLevel::Warning, text);
    }

    fn log(&mut self, level: Level, shown_at: LogLevel, text: impl Display) {
        if self.config.loglevel <= shown_at {
            let (at, as_replica) = (self.now.wall, self.config.replicaof.is_some());
            self.act(Action::Log(LogLine { at, level, as_replica, text: text.to_string() }));
        }
    }
}
