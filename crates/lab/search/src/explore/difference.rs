//! Where our node as Redis 7.2 and a real binary differ in what survives a scenario.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use lastwrite_scenario::{Cause, Scenario, Seed, Trigger};
use lastwrite_verdict::Outcome;
use lastwrite_verdict::words::list;

use crate::JobError;
use crate::pool::CancelToken;

/// A difference counts if the two ranges stay apart over this many seeds.
const SEEDS: u64 = 12;
/// The two may take this many ticks, fsyncs and messages more or less for the same work.
const STEPS_OF_SLACK: u32 = 3;
/// Each pause between two steps grows by up to two ticks of Redis, so a race is at most one wide.
const LONGEST_DELAY_MS: u64 = 200;
/// All steps, and each first boot, are put off by up to this, which is the period of Redis's slowest timers.
const LONGEST_SHIFT_MS: u64 = 1000;
pub(super) const RACE: &str = "a race";

pub(super) struct Difference {
    /// It is the same for all scenarios that differ in the same way.
    pub(super) mechanism: String,
    pub(super) detail: String,
}

/// What one server has made of the seeds so far.
#[derive(Default)]
struct Spread {
    /// The least and the most that was lost, if any run could be checked.
    lost: Option<(u64, u64)>,
    has_unchecked: bool,
    causes: BTreeSet<Cause>,
}

impl Spread {
    fn of(outcome: &Outcome) -> Self {
        let mut spread = Self::default();
        spread.add(outcome);
        spread
    }

    fn add(&mut self, outcome: &Outcome) {
        let lost = outcome.writes.lost.or((outcome.writes.acknowledged == 0).then_some(0));
        let Some(least) = lost else { return self.has_unchecked = true };
        let most = least + outcome.writes.undecided;
        self.lost = Some(self.lost.map_or((least, most), |it| (it.0.min(least), it.1.max(most))));
        self.causes.extend(outcome.causes.keys());
    }

    fn meets(&self, other: &Self, slack: u64) -> bool {
        let are_near = |(ours, theirs): ((u64, u64), (u64, u64))| {
            ours.0 <= theirs.1 + slack && theirs.0 <= ours.1 + slack
        };
        (self.has_unchecked && other.has_unchecked)
            || self.lost.zip(other.lost).is_some_and(are_near)
    }

    fn count(&self) -> String {
        self.lost
            .map_or("cannot be read".to_owned(), |(least, most)| format!("loses {least} to {most}"))
    }

    fn manner(&self) -> String {
        if self.lost.is_some() { list(&self.causes) } else { "unread".to_owned() }
    }
}

/// `first` is the outcome of `real` with its own seed.
pub(super) fn find(
    own: &Scenario,
    real: &Scenario,
    first: &Outcome,
    token: &CancelToken,
) -> Result<Option<Difference>, JobError> {
    // How many keys fit depends on each allocation, which `compare` judges instead.
    if real.may_have(|config| config.maxmemory > 0) {
        return Ok(None);
    }
    let Some((ours, theirs)) = spreads_apart(own, real, first, token)? else {
        return Ok(None);
    };
    let side = if ours.lost > theirs.lost { "our node" } else { "the binary" };
    let (our_causes, their_causes) = (ours.manner(), theirs.manner());
    let (server, our_count, their_count) = (&first.server, ours.count(), theirs.count());
    let detail = format!(
        "over {SEEDS} seeds, our node {our_count} ({our_causes}), but {server} {their_count} ({their_causes})"
    );
    let mechanism = match is_race(own, real, token)? {
        true => RACE.to_owned(),
        false => format!("{side} loses more: {our_causes} against {their_causes}"),
    };
    Ok(Some(Difference { mechanism, detail }))
}

/// Gives what each has lost, unless those ranges meet.
fn spreads_apart(
    own: &Scenario,
    real: &Scenario,
    first: &Outcome,
    token: &CancelToken,
) -> Result<Option<(Spread, Spread)>, JobError> {
    let (mut ours, mut theirs) = (Spread::default(), Spread::default());
    for seed in seeds(real) {
        let run = |it: &Scenario| lastwrite_sim::run_with(&it.with_seed(seed), token.options());
        let (our, their) = (run(own)?, if seed == real.seed { first.clone() } else { run(real)? });
        ours.add(&our);
        theirs.add(&their);
        if !have_same_steps(&our, &their) || ours.meets(&theirs, slack(real)) {
            return Ok(None);
        }
    }
    Ok(Some((ours, theirs)))
}

/// A seed moves no step, so a fault that comes within milliseconds of another event does so on every
/// seed. Such a difference goes away in most runs once the steps move, alike on both sides.
fn is_race(own: &Scenario, real: &Scenario, token: &CancelToken) -> Result<bool, JobError> {
    let (mut compared, mut apart) = (0, 0);
    for seed in seeds(real) {
        let run = |it: &Scenario| lastwrite_sim::run_with(&delayed(it, seed), token.options());
        let (our, their) = (run(own)?, run(real)?);
        if have_same_steps(&our, &their) {
            compared += 1;
            apart += u64::from(!Spread::of(&our).meets(&Spread::of(&their), slack(real)));
        }
    }
    Ok(2 * apart < compared)
}

fn seeds(scenario: &Scenario) -> impl Iterator<Item = u64> {
    (0..SEEDS).map(|index| scenario.seed.wrapping_add(index))
}

/// A run that lacks one of its faults is not the scenario that the other one is.
fn have_same_steps(one: &Outcome, other: &Outcome) -> bool {
    one.unfired_steps().map(|it| it.index).eq(other.unfired_steps().map(|it| it.index))
}

/// The steps keep their order, and those of one moment stay together.
fn delayed(scenario: &Scenario, seed: u64) -> Scenario {
    let (mut scenario, mut rng) = (scenario.with_seed(seed), Seed(seed).stream("delays"));
    let mut draw = |longest| Duration::from_millis(rng.u64(..=longest));
    let (mut total, mut moved) = (draw(LONGEST_SHIFT_MS), BTreeMap::new());
    for step in &scenario.steps {
        if let Trigger::At(time) = step.trigger {
            moved.insert(time, time);
        }
    }
    for time in moved.values_mut() {
        total += draw(LONGEST_DELAY_MS);
        *time += total;
    }
    for step in &mut scenario.steps {
        match &mut step.trigger {
            Trigger::At(time) => *time = moved[time],
            Trigger::After(delay) | Trigger::Once(_, delay) => *delay += draw(LONGEST_DELAY_MS),
            Trigger::When(..) => {}
        }
    }
    scenario.boot_gap = draw(LONGEST_SHIFT_MS);
    scenario.duration += total + draw(LONGEST_DELAY_MS);
    scenario
}

/// Counts the writes that fall into the time by which the two may be out of step.
fn slack(scenario: &Scenario) -> u64 {
    const APP_RATE: u64 = 100;
    let step = *scenario.disk.fsync.end() + *scenario.network.latency.end() + scenario.tick;
    let rate = scenario.clients.iter().map(|client| u64::from(client.rate)).sum::<u64>()
        + APP_RATE * scenario.apps.names().count() as u64;
    let span = (step * STEPS_OF_SLACK).max(Duration::from_millis(20));
    (rate * span.as_millis() as u64).div_ceil(1000)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::explore::{Subject, generate};

    #[test]
    fn delayed_steps_keep_their_order_and_stay_within_the_run() {
        let times = |scenario: &Scenario| {
            let at = |step: &lastwrite_scenario::Step| match step.trigger {
                Trigger::At(time) => Some(time),
                _ => None,
            };
            Vec::from_iter(scenario.steps.iter().filter_map(at))
        };
        for seed in 0..50 {
            let drawn = generate(seed, &Subject::default()).load().unwrap();
            let later = delayed(&drawn, seed);
            let (before, after) = (times(&drawn), times(&later));
            for (old, new) in before.windows(2).zip(after.windows(2)) {
                assert!(old[0] < old[1] || new[0] == new[1], "seed {seed}");
                assert!(new[1] - new[0] >= old[1] - old[0], "seed {seed}");
            }
            assert!(
                later.duration > drawn.duration && after.iter().all(|it| *it <= later.duration)
            );
        }
    }
}
