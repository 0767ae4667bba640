//! What the simulator says of a figure, and how far a real run may be from that.
//!
//! The tolerance is not a percentage. Real steps are never quite on time, so the simulator is asked
//! what that would change: a figure that does not depend on timing must be met exactly.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use lastwrite_base::Quirk;
use lastwrite_scenario::{Scenario, Seed, SentinelSpec, Trigger};
use serde::Serialize;

use super::departures::other_layouts;
use super::figures::{CONFIRMED_LOST, Figures, LOST, ONLY_IF_EXPECTED, is_expected};
use super::range::Range;

/// How far from its time a real step or client may act.
pub const SLIP: Duration = Duration::from_millis(20);
/// A few seeds do not reach the ends of a distribution, so a range grows by this part of its width.
const MARGIN_DIVISOR: u64 = 4;
/// It takes this many times the seeds to rule out what happens in one run of twenty.
const RARE_EVENT_FACTOR: u64 = 5;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Prediction {
    pub figure: String,
    /// Over the seeds, with the steps as written.
    pub range: Range,
    pub tolerated: Range,
    /// What another memory layout could give, if that is more than is tolerated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by_layout: Option<Range>,
    /// No simulated run lost such a write, so no real run may.
    #[serde(skip)]
    pub(crate) is_promise: bool,
    /// The scenario has an expectation about it.
    #[serde(skip)]
    pub is_expected: bool,
}

/// Simulates each of `seeds` seeds, from the scenario's own, on time and then with its steps slipped.
pub fn predict<E>(
    scenario: &Scenario,
    seeds: u64,
    simulate: impl Fn(&Scenario) -> Result<Figures, E>,
) -> Result<Vec<Prediction>, E> {
    let (mut on_time, mut slipped, mut relaid) = (Vec::new(), Vec::new(), Vec::new());
    for seed in 0..seeds {
        let mut scenario = scenario.with_seed(scenario.seed.wrapping_add(seed));
        on_time.push(simulate(&scenario)?);
        for scenario in other_layouts(&scenario) {
            relaid.push(simulate(&scenario)?);
        }
        if slip(&mut scenario) {
            slipped.push(simulate(&scenario)?);
        }
    }
    let mut further = Vec::new();
    if may_fail_over_twice(scenario) {
        for seed in seeds..seeds * RARE_EVENT_FACTOR {
            further.push(simulate(&scenario.with_seed(scenario.seed.wrapping_add(seed)))?);
        }
    }
    let fullest = on_time.iter().max_by_key(|figures| figures.counts.len());
    let predictions = fullest.into_iter().flat_map(|figures| &figures.counts).map(|(figure, _)| {
        let range = Range::of(on_time.iter().flat_map(|run| run.bounds(figure)));
        let wider = Range::of(on_time.iter().chain(&slipped).flat_map(|run| run.bounds(figure)));
        let tolerated = tolerate(figure, wider);
        // No margin is added to these, since they are the extremes already.
        let counts = relaid.iter().flat_map(|run| run.bounds(figure));
        let ends = [tolerated.min, tolerated.max].into_iter().flatten().map(Some);
        let by_layout = Range::of(counts.chain(ends).chain(wider.unknown.then_some(None)));
        let by_layout = (by_layout != tolerated).then_some(by_layout);
        let is_promise = [LOST, CONFIRMED_LOST].contains(&figure.as_str())
            && wider.max == Some(0)
            && further.iter().all(|run| run.get(figure).is_none_or(|lost| lost == 0));
        let is_expected = is_expected(scenario, figure);
        Prediction { figure: figure.clone(), range, tolerated, by_layout, is_promise, is_expected }
    });
    Ok(predictions
        .filter(|it| it.is_expected || !ONLY_IF_EXPECTED.contains(&it.figure.as_str()))
        .collect())
}

/// Redis's Sentinel sometimes does, if it can find a master down within the second before it dials it.
fn may_fail_over_twice(scenario: &Scenario) -> bool {
    let is_hasty = |spec: &SentinelSpec| spec.options.down_after <= Duration::from_secs(1);
    scenario.server.has(Quirk::SecondFailover) && scenario.sentinel.as_ref().is_some_and(is_hasty)
}

fn tolerate(figure: &str, range: Range) -> Range {
    let Some((min, max)) = range.min.zip(range.max) else { return range };
    let slip = if figure.ends_with("-ms") { SLIP.as_millis() as u64 } else { 0 };
    let margin = (max - min) / MARGIN_DIVISOR + slip;
    // That something always happens is part of the prediction.
    let least = if slip == 0 { min.min(1) } else { 0 };
    let (min, max) = (min.saturating_sub(margin).max(least), max.saturating_add(margin));
    Range { min: Some(min), max: Some(max), ..range }
}

/// Moves the steps by up to [`SLIP`] either way, keeping their order, and those at time zero ahead
/// of the clients. Says whether there were any. Real servers' timers are in any phase to the steps.
fn slip(scenario: &mut Scenario) -> bool {
    let mut rng = Seed(scenario.seed).stream("slip");
    let times = scenario.steps.iter().filter_map(|step| match step.trigger {
        Trigger::At(time) if !time.is_zero() => Some(time),
        _ => None,
    });
    let times: BTreeSet<_> = times.collect();
    let mut moved = BTreeMap::new();
    let mut earliest = scenario.tick;
    for time in times {
        let drawn = Duration::from_millis(rng.u64(..=2 * SLIP.as_millis() as u64));
        let slipped = (time + drawn).saturating_sub(SLIP).max(earliest).min(scenario.duration);
        moved.insert(time, slipped);
        earliest = slipped + scenario.tick;
    }
    for step in &mut scenario.steps {
        if let Trigger::At(time) = &mut step.trigger {
            *time = moved.get(time).copied().unwrap_or(*time);
        }
    }
    scenario.boot_gap = Duration::from_millis(rng.u64(..1000));
    !moved.is_empty()
}
