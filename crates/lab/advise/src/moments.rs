//! Finds the worst moment for a fault, without trying any.
//!
//! One run without a fault shows when each write became durable. A crash loses most just before one
//! of those times. Its own run has the same seed, and so is the same up to there.

use std::cmp::Reverse;
use std::time::Duration;

use lastwrite_ledger::{FinishedRun, Observer, SimEvent};
use lastwrite_scenario::builder::Document;
use lastwrite_scenario::{NodeId, Scenario};
use toml::Table;

use crate::Failure;
use crate::script::{table, time};
use crate::setup::{EARLIEST_FAULT, SECOND, Setup, WRITEBACK};

const TICK: Duration = Duration::from_millis(1);
/// After SIGTERM, a master may wait this long for its replicas, while a save goes on.
pub(crate) const STOPPING: Duration = Duration::from_millis(1200);
/// The failure itself must fit into a scenario's hour too.
const LONGEST_RUN: Duration = Duration::from_mins(59);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Moment {
    pub(crate) at: Duration,
    /// A step has started a rewrite of the AOF.
    pub(crate) is_in_rewrite: bool,
    /// A later moment would lose more, but no run can last so long.
    pub(crate) is_too_early: bool,
}

/// Watches the run without a fault.
#[derive(Clone, Default)]
pub(crate) struct Scout {
    /// The last moment before each advance of the disk, and how long its oldest write had waited.
    peaks: Vec<(Duration, Duration)>,
}

impl Moment {
    const ANY: Self = Self::at(EARLIEST_FAULT);

    const fn at(at: Duration) -> Self {
        Self { at, is_in_rewrite: false, is_too_early: false }
    }
}

impl Setup {
    /// Gives `None` if one moment is as bad as another.
    pub(crate) fn scouting(&self, failure: Failure) -> Option<Document> {
        self.period().filter(|_| failure.tests_storage(&self.master))?;
        let rewriting = self.rewrite_time() * self.master.appendonly.into();
        let end = self.steady_until(failure) + rewriting;
        let moment = Moment { is_in_rewrite: self.master.appendonly, ..Moment::ANY };
        Some(self.without_fault(failure, end, self.prelude(failure, moment)))
    }

    pub(crate) fn any_moment(&self, failure: Failure) -> Moment {
        match failure == Failure::PowerCutInSnapshot && self.master.appendonly {
            true => {
                let at = self.steady_until(failure) + (self.work().save / 2).min(SECOND) + TICK;
                Moment { is_in_rewrite: true, ..Moment::at(at) }
            }
            false => Moment::ANY,
        }
    }

    /// Gives the typical moment, and then those that may be the worst.
    pub(crate) fn moments(&self, failure: Failure, scout: &Scout) -> Vec<Moment> {
        let (steady_until, fsync) = (self.steady_until(failure), self.deployment.fsync);
        let mut peaks = Vec::from_iter(scout.peaks.iter().map(|peak| self.until_writeback(*peak)));
        peaks.retain(|(at, _)| *at >= EARLIEST_FAULT + SECOND);
        peaks.sort_by_key(|(at, waited)| Reverse((*waited, *at)));
        let (steady, later): (Vec<_>, Vec<_>) =
            peaks.into_iter().partition(|it| it.0 <= steady_until);
        let (at, waited) = steady.first().copied().unwrap_or((EARLIEST_FAULT, Duration::ZERO));
        let before = |span| Moment::at(at.saturating_sub(span).max(EARLIEST_FAULT));
        if !self.master.appendonly {
            // A snapshot has its name before that is durable, and a kill keeps names.
            let lead = fsync + TICK * 2 + STOPPING * (failure == Failure::Restart).into();
            let is_too_early = self.period().is_some_and(|it| it + self.work().save > steady_until);
            let spread = match failure {
                Failure::PowerCutInSnapshot => self.work().save,
                _ => waited.saturating_sub(self.work().save),
            };
            let moments = [before(lead + spread / 2), before(lead)];
            return moments.map(|it| Moment { is_too_early, ..it }).into();
        }
        let in_rewrite = |at: Duration| Moment {
            is_in_rewrite: true,
            ..Moment::at(at.max(steady_until + TICK))
        };
        let (rewrite_at, rewrite_waited) = later.first().copied().unwrap_or_default();
        if failure == Failure::PowerCutInSnapshot {
            // With slow fsyncs, the disk may have had the writes of the first before the ledger knew.
            let second = later.get(1).filter(|_| fsync > SECOND / 20).map(|it| it.0);
            let moments = [rewrite_at.saturating_sub(rewrite_waited / 2), rewrite_at];
            return moments.into_iter().chain(second).map(in_rewrite).collect();
        }
        // A stall does most harm if it also holds up the rewrite, whose last fsyncs come earlier.
        let lead = (fsync * 6 + SECOND / 8) * (failure == Failure::StalledDisk).into();
        // A rewrite is rare, so it counts only for the worst loss.
        let is_worse = rewrite_waited > waited.mul_f64(1.02) + TICK * 10;
        let rare = is_worse.then(|| in_rewrite(rewrite_at.saturating_sub(lead)));
        [before(waited / 2), Moment::at(at)].into_iter().chain(rare).collect()
    }

    /// The kernel writes an AOF back without telling anyone, so no scout sees that.
    fn until_writeback(&self, (at, waited): (Duration, Duration)) -> (Duration, Duration) {
        let longest = WRITEBACK - self.deployment.latency * 2 - TICK * 5;
        let excess = waited.saturating_sub(longest) * self.master.appendonly.into();
        (at - excess, waited - excess)
    }

    /// The steps that come before the fault.
    pub(crate) fn prelude(&self, failure: Failure, moment: Moment) -> Vec<Table> {
        let (config, master) = (&self.master, &*self.deployment.node_names()[0]);
        let send = |at, command: &str| table!("at" => time(at), "on" => master, "send" => command);
        let (mut steps, has_no_dataset) = (Vec::new(), self.simulated_bytes() == 0);
        if !config.save.is_empty() && failure.tests_storage(config) {
            // With an AOF no boot would read a snapshot, and one would put off the rewrite. Without,
            // a period begins with a save, which lacks the writes that come during it.
            let command = if config.appendonly { "CONFIG SET save ''" } else { "BGSAVE" };
            steps.push(send(Duration::ZERO, command));
        }
        if moment.is_in_rewrite {
            let at = self.steady_until(failure);
            if has_no_dataset {
                let keys = (at.as_secs_f64() * self.scale(failure).rate as f64).max(1.0);
                let delay = self.unseen_work().save.min(WRITEBACK).div_f64(keys).as_micros();
                steps.push(send(at, &format!("CONFIG SET rdb-key-save-delay {delay}")));
            }
            steps.push(send(at, "BGREWRITEAOF"));
        }
        steps
    }

    /// Short periods differ by much of their length, so a second one is watched too.
    fn steady_until(&self, failure: Failure) -> Duration {
        let period = self.period().unwrap_or_default();
        let periods = if period < SECOND * 30 { 2 } else { 1 };
        let latest = LONGEST_RUN.saturating_sub(self.script(failure).lasts).max(EARLIEST_FAULT);
        let first_save = self.work().save * (!self.master.appendonly).into();
        (EARLIEST_FAULT + first_save + period * periods + SECOND).min(latest)
    }

    /// The kernel's writeback ends the longest wait, however long the rewrite goes on.
    fn rewrite_time(&self) -> Duration {
        let whole = self.work().save + self.unseen_work().save;
        match self.master.no_appendfsync_on_rewrite {
            true => whole.mul_f64(1.2).min(WRITEBACK) + SECOND * 2,
            false => SECOND * 2 + self.deployment.fsync * 4,
        }
    }
}

impl Observer for Scout {
    fn observe(&mut self, _: &Scenario, _: Duration, _: SimEvent<'_>) {}

    fn finish(&mut self, run: &FinishedRun<'_>) {
        let (master, end) = (NodeId(0), run.scenario.duration);
        let replies = run.ledger.acknowledged_offsets(run.history, master);
        let stored = |at| run.ledger.fsynced_offset(master, at);
        let mut moments = Vec::new();
        bisect(&stored, Duration::ZERO, end, &mut moments);
        let peak = |at: Duration| {
            let oldest = replies.get(replies.partition_point(|it| Some(it.1) <= stored(at)));
            (at, oldest.map_or(Duration::ZERO, |(since, _)| at.saturating_sub(*since)))
        };
        self.peaks = moments.into_iter().chain([end]).map(|at| peak(at - TICK.min(at))).collect();
    }
}

/// Finds the last tick before each rise of `level`, which never falls.
fn bisect(
    level: &impl Fn(Duration) -> Option<u64>,
    from: Duration,
    to: Duration,
    found: &mut Vec<Duration>,
) {
    if level(from) == level(to) {
        return;
    }
    let middle = from + TICK * ((to - from).as_millis() / 2) as u32;
    if middle == from {
        return found.push(from);
    }
    bisect(level, from, middle, found);
    bisect(level, middle, to, found);
}
