//! Where our node as Redis 7.2 and a real binary differ in what survives a scenario.

use std::collections::BTreeSet;
use std::time::Duration;

use lastwrite_scenario::{Cause, Scenario};
use lastwrite_verdict::Outcome;
use lastwrite_verdict::words::list;

use crate::JobError;
use crate::pool::CancelToken;

/// A difference counts if the two ranges stay apart over this many seeds.
const SEEDS: u64 = 12;
/// The two may take this many ticks, fsyncs and messages more or less for the same work.
const STEPS_OF_SLACK: u32 = 3;
const FASTEST_HZ: &str = "500";
const TICK_MECHANISM: &str = "a race with the server's tick";
const LEAST_SETTLE: Duration = Duration::from_millis(300);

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
    fn add(&mut self, outcome: &Outcome) {
        let Some(least) = outcome.writes.lost else { return self.has_unchecked = true };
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
    // Without time to settle, whether the master can be read depends on the ticks of its boot.
    if real.may_have(|config| config.maxmemory > 0) || real.settle < LEAST_SETTLE {
        return Ok(None);
    }
    let Some((ours, theirs)) = spreads_apart(own, real, Some(first), token)? else {
        return Ok(None);
    };
    let side = if ours.lost > theirs.lost { "our node" } else { "the binary" };
    let (our_causes, their_causes) = (ours.manner(), theirs.manner());
    let (server, our_count, their_count) = (&first.server, ours.count(), theirs.count());
    let detail = format!(
        "over {SEEDS} seeds, our node {our_count} ({our_causes}), but {server} {their_count} ({their_causes})"
    );
    Ok(Some(match spreads_apart(&with_fast_ticks(own), &with_fast_ticks(real), None, token)? {
        Some(_) => Difference {
            mechanism: format!("{side} loses more: {our_causes} against {their_causes}"),
            detail,
        },
        None => Difference {
            mechanism: TICK_MECHANISM.to_owned(),
            detail: format!("{detail}; with hz {FASTEST_HZ} they agree, so it is {TICK_MECHANISM}"),
        },
    }))
}

/// Gives what each has lost, unless those ranges meet.
fn spreads_apart(
    own: &Scenario,
    real: &Scenario,
    first: Option<&Outcome>,
    token: &CancelToken,
) -> Result<Option<(Spread, Spread)>, JobError> {
    let (mut ours, mut theirs) = (Spread::default(), Spread::default());
    for seed in (0..SEEDS).map(|index| real.seed.wrapping_add(index)) {
        let run = |it: &Scenario| lastwrite_sim::run_with(&it.with_seed(seed), token.options());
        let known = first.filter(|_| seed == real.seed).cloned();
        let outcomes = [run(own)?, known.map_or_else(|| run(real), Ok)?];
        // A run that lacks one of its faults is not the scenario that the other one is.
        let unfired =
            outcomes.each_ref().map(|it| Vec::from_iter(it.unfired_steps().map(|it| it.index)));
        ours.add(&outcomes[0]);
        theirs.add(&outcomes[1]);
        if unfired[0] != unfired[1] || ours.meets(&theirs, slack(real)) {
            return Ok(None);
        }
    }
    Ok(Some((ours, theirs)))
}

/// Redis does much only at its next tick, such as to notice that a child has ended.
fn with_fast_ticks(scenario: &Scenario) -> Scenario {
    let mut scenario = scenario.clone();
    for node in &mut scenario.nodes {
        node.config.set_line("hz", FASTEST_HZ).expect("it is a number");
    }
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
