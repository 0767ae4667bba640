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
use lastwrite_format::aof::{Entry, Manifest};

use super::annotate::annotates;
use super::flush::write_aof_now;
use super::folder::{self, AofFolder, Occasion, Published};
use super::fsync::sync_aof_now;
use super::increment::Increment;
use super::log::Phase;
use crate::env::Env;
use crate::event::Event;
use crate::incident::Incident;
use crate::job::{DiskError, Plan, Prefix, Step};
use crate::node::Node;
use crate::persistence::{Blocks, Taken};

const QUICK_RETRIES: u32 = 2;
const QUICK_RETRY: Duration = Duration::from_millis(100);
/// Each failed attempt leaves an increment behind, so retries slow down as far as this.
const SLOWEST_RETRY_MINUTES: u64 = 60;
/// A failed first rewrite leaves nothing behind, and no write is logged until one succeeds.
const SLOWEST_FIRST_RETRY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Rewrites {
    /// `BGREWRITEAOF` came while another snapshot was being written.
    pub(crate) scheduled: bool,
    pub(crate) count: u64,
    pub(crate) failures_in_a_row: u32,
    pub(crate) last_duration: Option<Duration>,
    retry_at: Uptime,
}

impl Rewrites {
    /// Someone asks by hand and has presumably fixed the disk, or the AOF is turned on.
    pub(crate) fn retry_at_once(&mut self) {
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

pub(crate) fn is_due(node: &mut Node) -> bool {
    let Node { aof, env, rewrites, .. } = node;
    if rewrites.scheduled || aof.awaits_first_base() {
        return env.reached(rewrites.retry_at);
    }
    let threshold = env.config.auto_aof_rewrite_percentage;
    if threshold == 0 || !aof.is_established() || aof.size <= env.config.auto_aof_rewrite_min_size {
        return false;
    }
    let growth = (aof.size.saturating_mul(100) / aof.base_size.max(1)).saturating_sub(100);
    let due = growth >= threshold && env.reached(rewrites.retry_at);
    if due {
        env.notice(format_args!("Starting automatic rewriting of AOF on {growth}% growth"));
    }
    due
}

pub(crate) fn start(node: &mut Node, taken: Taken) {
    node.rewrites.scheduled = false;
    node.rewrites.count += 1;
    let blocks = Blocks::aof_base(node);
    let next = move |node: &mut Node| write_base(node, taken, blocks);
    let plan = Plan::of([Step::Reach(CrashPoint::RewriteStarted)]);
    // A gap between two increments would make a recorded offset untrue, and hide from checksums.
    node.aof.debts.before_switch |= node.aof.is_established() && annotates(&node.env.config);
    match node.aof.phase {
        Phase::On(_) if node.aof.debts.before_switch => {
            node.env.run(plan, |node, _| sync_aof_now(node, |node| switch_increment(node, next)))
        }
        Phase::On(_) => {
            node.env.run(plan, |node, _| write_aof_now(node, |node| switch_increment(node, next)))
        }
        Phase::Awaiting => prime(node, plan, next),
        _ => node.env.run(plan, |node, _| next(node)),
    }
}

fn switch_increment(node: &mut Node, then: impl FnOnce(&mut Node) + 'static) {
    // The snapshot holds these writes too, so in the new increment they would apply twice.
    if node.aof.buffered() > 0 && !node.env.profile.has(Quirk::RewriteRepeatsWrites) {
        return fail(node, "the current increment cannot be written");
    }
    if node.aof.debts.before_switch {
        return fail(node, "the current increment cannot be fsynced");
    }
    let mut manifest = node.aof_folder.manifest.clone();
    let entry = manifest.next_increment(&node.env.config.appendfilename);
    let path = AofFolder::path(&node.env, &entry);
    let increment = Increment::new(&mut node.env, path, Prefix::default());
    node.env.notice(format_args!("Creating AOF incr file {} on background rewrite", entry.name));
    manifest.increments.push(entry);
    let plan = Plan::of([Step::Create(increment.file, increment.path.clone())]);
    let plan = plan.or_undo(Step::Remove(increment.path.clone()));
    folder::publish(
        node,
        plan,
        manifest,
        Occasion::NewIncrement,
        |node, published| match published {
            Published::Durably => {
                switch_to(node, increment);
                node.env.reach(CrashPoint::RewriteIncrOpened);
                then(node);
            }
            Published::Unsynced(error) => {
                switch_to(node, increment);
                fail_owing_folder(node, &error);
            }
            Published::Not(error) => fail(node, error),
        },
    );
}

fn switch_to(node: &mut Node, increment: Increment) {
    if node.aof.buffered() > 0 {
        node.emit(&Event::FaultStruck(Quirk::RewriteRepeatsWrites));
    }
    node.aof.switch_to(increment, &mut node.env);
}

fn prime(node: &mut Node, plan: Plan, then: impl FnOnce(&mut Node) + 'static) {
    let listed = (node.env.bugs.has(Bug::IncrWithoutBase))
        .then(|| node.aof_folder.manifest.next_increment(&node.env.config.appendfilename));
    let path = match &listed {
        Some(entry) => AofFolder::path(&node.env, entry),
        None => node.env.temp_path(&node.env.aof_dir(), "incr"),
    };
    let increment = Increment::new(&mut node.env, path.clone(), Prefix::default());
    let mut plan =
        plan.then([Step::CreateDir(node.env.aof_dir()), Step::Create(increment.file, path)]);
    if let Some(entry) = listed {
        plan = folder::list_too_early(plan, entry, node);
    }
    let plan = plan.then([Step::Reach(CrashPoint::RewriteIncrOpened)]);
    node.env.run(plan, |node, result| match result {
        Ok(_) => {
            node.aof.prime(increment, node.mark());
            then(node);
        }
        Err(error) => fail(node, error),
    });
}

fn write_base(node: &mut Node, taken: Taken, blocks: Box<Blocks>) {
    let env = &mut node.env;
    let process_id = env.process_id;
    env.notice(format_args!("Background append only file rewriting started by pid {process_id}"));
    let base = node
        .aof_folder
        .manifest
        .next_base(&env.config.appendfilename, env.config.aof_use_rdb_preamble);
    let (plan, temp) = plan_base(blocks, &base, env);
    let job = env.spawn(plan, move |node, result| match result {
        Ok(output) => install(node, taken, base, output.written()),
        Err(error) => fail(node, error),
    });
    node.snapshots.writing(job, temp);
}

/// The steps that write a base, which no manifest lists yet, and the temporary file that they use.
pub(super) fn plan_base(blocks: Box<Blocks>, base: &Entry, env: &mut Env) -> (Plan, PathBuf) {
    let (file, temp) = (env.new_file(), env.temp_path(&env.aof_dir(), "aof"));
    let plan = Plan::of(folder::create(env)).or_undo(Step::Remove(temp.clone())).then([
        Step::Create(file, temp.clone()),
        Step::AppendSnapshot {
            to: file,
            blocks,
            sync_as_it_goes: env.config.aof_rewrite_incremental_fsync,
            midway: CrashPoint::RewriteWriting,
        },
        Step::Reach(CrashPoint::RewriteBaseWritten),
        Step::Sync(file),
        Step::Close(file),
        Step::Reach(CrashPoint::RewriteBaseFsynced),
        Step::Rename(temp.clone(), AofFolder::path(env, base)),
        Step::Reach(CrashPoint::RewriteBaseRenamed),
    ]);
    (plan, temp)
}

/// Publishes the manifest that has the new base, and after it only the increment in use.
fn install(node: &mut Node, taken: Taken, base: Entry, base_len: u64) {
    let mut old = node.aof_folder.manifest.clone();
    let mut plan = Plan::default();
    let increment = match &node.aof.phase {
        Phase::On(_) => old.increments.pop(),
        Phase::Priming(increment) => {
            let entry = old.next_increment(&node.env.config.appendfilename);
            plan = Plan::of([Step::Rename(
                increment.path.clone(),
                AofFolder::path(&node.env, &entry),
            )]);
            Some(entry)
        }
        _ => None,
    };
    let history = old.history.into_iter().chain(old.base).chain(old.increments).collect();
    let manifest =
        Manifest { base: Some(base), increments: increment.into_iter().collect(), history };
    folder::publish(
        node,
        plan,
        manifest,
        Occasion::NewBase,
        move |node, published| match published {
            Published::Durably => {
                adopt(node, base_len);
                node.aof.close_old_increments(&mut node.env);
                node.emit(&Event::SnapshotStored { id: taken.id });
                finish(node);
            }
            Published::Unsynced(error) => {
                // A first base that a power cut could still take away establishes nothing.
                if node.aof.is_established() {
                    adopt(node, base_len);
                }
                fail_owing_folder(node, &error);
            }
            Published::Not(error) => fail(node, error),
        },
    );
}

fn adopt(node: &mut Node, base_len: u64) {
    let aof = &mut node.aof;
    aof.size = base_len + aof.increment().map_or(0, |increment| increment.written.len);
    aof.base_size = aof.size;
    match (mem::take(&mut aof.phase), node.aof_folder.manifest.increments.last()) {
        (Phase::Priming(mut increment), Some(entry)) => {
            increment.path = AofFolder::path(&node.env, entry);
            aof.phase = Phase::On(increment);
            // If this increment has lost pages too, its next fsync finds that again.
            aof.beyond_repair = None;
            node.emit(&Event::AofEstablished);
        }
        (phase, _) => aof.phase = phase,
    }
}

fn finish(node: &mut Node) {
    node.rewrites.failures_in_a_row = 0;
    node.rewrites.retry_at_once();
    node.env.reach(CrashPoint::RewriteManifestFsynced);
    let keeps_history = node.env.config.aof_disable_auto_gc;
    let plan = match keeps_history {
        true => Plan::default(),
        false => folder::clear_history(&node.aof_folder.manifest, &mut node.env),
    };
    let job = node.env.spawn(
        plan.then([Step::Reach(CrashPoint::RewriteFinished)]),
        move |node, result| {
            match result {
                Ok(_) if keeps_history => {}
                Ok(_) => node.aof_folder.manifest.history.clear(),
                Err(error) => node
                    .env
                    .warn(format_args!("The old AOF files stay until the next rewrite: {error}")),
            }
            node.rewrites.last_duration = Some(node.snapshots.end(node.env.now));
            node.env.notice("Background AOF rewrite finished successfully");
        },
    );
    node.snapshots.cleaning_up(job);
}

fn fail_owing_folder(node: &mut Node, error: &DiskError) {
    if node.aof.is_established() {
        (node.aof.debts.folder, node.aof.debts.urgent) = (true, true);
    }
    fail(node, error);
}

fn fail(node: &mut Node, why: impl Display) {
    node.env.warn(format_args!("Background AOF rewrite terminated with error: {why}"));
    node.note(Incident::RewriteFailed);
    node.aof.drop_priming(&mut node.env);
    node.rewrites.last_duration = Some(node.snapshots.end(node.env.now));
    node.rewrites.failures_in_a_row += 1;
    let mut delay = node.rewrites.retry_delay();
    if node.aof.awaits_first_base() && !node.env.profile.has(Quirk::FirstAofBacksOff) {
        delay = delay.min(SLOWEST_FIRST_RETRY);
    }
    node.rewrites.retry_at = node.env.now.uptime + delay;
}
