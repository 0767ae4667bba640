//! Finds the worst moment for a fault, without trying any.
//!
//! One run without a fault shows when each write became durable. A crash loses most just before one
//! of those times. Its own run has the same seed, and so is the same up to there.

use std::time::Duration;

use lastwrite_ledger::{FinishedRun, Observer, SimEvent};
use lastwrite_scenario::builder::Document;
use lastwrite_scenario::{NodeId, Scenario};
use toml::Table;

use crate::Failure;
use crate::script::{table, time};
use crate::setup::{EARLIEST_FAULT, SECOND, Setup, WRITEBACK};

const TICK: Duration = Duration::from_millis(1);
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
    pub(crate) const ANY: Self = Self::at(EARLIEST_FAULT);

    const fn at(at: Duration) -> Self {
        Self { at, is_in_rewrite: false, is_too_early: false }
    }
}

impl Setup {
    /// Gives `None` if one moment is as bad as another.
    pub(crate) fn scouting(&self, failure: Failure) -> Option<Document> {
        self.period().filter(|_| failure.tests_storage(&self.master, &self.deployment))?;
        let rewriting = self.rewrite_time() * self.master.appendonly.into();
        let end = self.steady_until(failure) + rewriting;
        let moment = Moment { is_in_rewrite: self.master.appendonly, ..Moment::ANY };
        Some(self.without_fault(failure, end, self.prelude(failure, moment)))
    }

    /// Gives the typical moment and the worst.
    pub(crate) fn moments(&self, failure: Failure, scout: &Scout) -> [Moment; 2] {
        let (config, steady_until) = (&self.master, self.steady_until(failure));
        let longest = |peaks: &[(Duration, Duration)]| {
            let peaks = peaks.iter().filter(|(at, _)| *at >= EARLIEST_FAULT + SECOND);
            peaks.max_by_key(|(_, waited)| *waited).copied()
        };
        let (steady, later) =
            scout.peaks.split_at(scout.peaks.partition_point(|it| it.0 <= steady_until));
        let (at, waited) = longest(steady).unwrap_or((EARLIEST_FAULT, Duration::ZERO));
        let before = |span| Moment::at(at.saturating_sub(span).max(EARLIEST_FAULT));
        if !config.appendonly {
            // A snapshot has its name before that is durable, and a kill keeps names.
            let margin = self.deployment.fsync + TICK * 2;
            let is_too_early = self.period().is_some_and(|it| it + self.work().save > steady_until);
            let typical = match failure {
                Failure::PowerCutInSnapshot => self.work().save,
                _ => waited.saturating_sub(self.work().save),
            };
            let lead = margin + self.lead(failure);
            return [before(lead + typical / 2), before(lead)]
                .map(|it| Moment { is_too_early, ..it });
        }
        let (rewrite_at, rewrite_waited) =
            longest(later).unwrap_or((steady_until + TICK, Duration::ZERO));
        let in_rewrite = |at| Moment { is_in_rewrite: true, ..Moment::at(at) };
        if failure == Failure::PowerCutInSnapshot {
            let earlier = rewrite_at.saturating_sub(rewrite_waited / 2).max(steady_until + TICK);
            return [earlier, rewrite_at].map(in_rewrite);
        }
        // A rewrite is rare, so it counts only for the worst loss.
        let is_worse = rewrite_waited > waited.mul_f64(1.02) + TICK * 10;
        [before(waited / 2), if is_worse { in_rewrite(rewrite_at) } else { Moment::at(at) }]
    }

    /// The steps that come before the fault.
    pub(crate) fn prelude(&self, failure: Failure, moment: Moment) -> Vec<Table> {
        let (config, master) = (&self.master, &*self.deployment.node_names()[0]);
        let send = |at, command: &str| table!("at" => time(at), "on" => master, "send" => command);
        let (mut steps, has_no_dataset) = (Vec::new(), self.simulated_bytes() == 0);
        if !config.save.is_empty() && failure.tests_storage(config, &self.deployment) {
            match config.appendonly {
                // No boot would read a snapshot, and one would put off the rewrite.
                true => steps.push(send(Duration::ZERO, "CONFIG SET save ''")),
                // A period begins with a save, which lacks the writes that come during it.
                false => steps.push(send(Duration::ZERO, "BGSAVE")),
            }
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
        let periods = if self.master.appendonly || period < SECOND * 30 { 2 } else { 1 };
        let latest = LONGEST_RUN.saturating_sub(self.script(failure).lasts).max(EARLIEST_FAULT);
        let first_save = self.work().save * (!self.master.appendonly).into();
        (EARLIEST_FAULT + first_save + period * periods + SECOND).min(latest)
    }

    /// The kernel's writeback ends the longest wait, however long the rewrite goes on.
    fn rewrite_time(&self) -> Duration {
        let whole = self.work().save + self.unseen_work().save;
        let skips_fsyncs = self.master.no_appendfsync_on_rewrite;
        match self.period().filter(|period| *period >= WRITEBACK) {
            Some(period) => whole.min(period),
            None if skips_fsyncs => whole.mul_f64(1.2).min(WRITEBACK) + SECOND * 2,
            None => whole.min(SECOND * 2) + self.deployment.fsync,
        }
    }

    /// How long after its first step the failure stops the master, at most.
    fn lead(&self, failure: Failure) -> Duration {
        match failure {
            Failure::Restart => SECOND / 5,
            _ => Duration::ZERO,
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
