//! What the chart of a simulated run shows.

use std::ops::Range;
use std::time::Duration;

use lastwrite_ledger::{FinishedRun, Observer, SimEvent};
use lastwrite_scenario::{Party, Scenario, Step};
use minijinja::{Value, context};

use super::drawing::Drawing;
use super::lanes::Lanes;

/// When a node acknowledged each write, with its offset.
type Replies = [(Duration, u64)];

/// Watches a run, to draw it at the end.
#[derive(Default)]
pub struct Chart {
    zero: Duration,
    lanes: Lanes,
    pub(super) drawing: Option<Value>,
}

impl Observer for Chart {
    fn observe(&mut self, scenario: &Scenario, at: Duration, event: SimEvent<'_>) {
        if let SimEvent::TimeZero = event {
            self.zero = at;
            scenario.sentinels().for_each(|node| self.lanes.take_role(node, at, "sentinel"));
        }
        self.lanes.observe(scenario, at, event);
    }

    fn finish(&mut self, run: &FinishedRun<'_>) {
        let FinishedRun { scenario, outcome, .. } = *run;
        let end = Duration::from_millis(outcome.simulated_ms);
        let lanes =
            self.lanes.0.iter().map(|(node, lane)| (scenario.node(*node).name.as_str(), lane));
        let losses = outcome.losses.iter().map(|it| {
            (Duration::from_millis(it.from_ms)..Duration::from_millis(it.to_ms), it.count)
        });
        let clients =
            outcome.outage.iter().flat_map(|outage| &outage.clients).map(|(name, downtime)| {
                let spec = scenario.clients.iter().find(|client| client.name == *name);
                let active = spec.map_or(Duration::ZERO..scenario.duration, |it| it.from..it.until);
                (name.as_str(), active, downtime.periods.clone())
            });
        let drawing = Drawing {
            zero: self.zero,
            end,
            groups: groups(scenario),
            steps: steps(run),
            lanes: lanes.collect(),
            clients: clients.collect(),
            losses: losses.collect(),
            unit: "writes",
            copies: copies(run, end),
        };
        self.drawing = Some(drawing.draw());
    }
}

fn groups(scenario: &Scenario) -> Vec<Value> {
    let group = |(name, members): &(String, Vec<Party>)| {
        context! { name, members => Vec::from_iter(members.iter().map(|it| scenario.name_of(*it))) }
    };
    scenario.groups.iter().map(group).collect()
}

fn steps(run: &FinishedRun<'_>) -> Vec<(String, Vec<Range<Duration>>)> {
    let row = |(index, step): (usize, &Step)| {
        let fired = run.history.steps().iter().filter(|it| it.index == index && !it.is_undo);
        let spans = fired.map(|it| it.at..it.at + step.lasts.unwrap_or_default());
        (step.describe(run.scenario), spans.collect())
    };
    run.scenario.steps.iter().enumerate().map(row).collect()
}

/// One for each master and replica, each with what clients were told.
fn copies<'a>(run: &FinishedRun<'a>, end: Duration) -> Vec<(&'a str, [Vec<Option<u64>>; 3])> {
    let FinishedRun { scenario, history, ledger, .. } = *run;
    let times = Drawing::times(end);
    let sample = |offset: &dyn Fn(Duration) -> Option<u64>| -> Vec<_> {
        times.iter().map(|at| offset(*at)).collect()
    };
    let replies = scenario.data_nodes().map(|it| (it, ledger.acknowledged_offsets(history, it)));
    let replies = Vec::from_iter(replies);
    let shard = |node| scenario.cluster.map(|cluster| cluster.shard_of(node));
    let copies = scenario.data_nodes().map(|node| {
        let near = replies.iter().filter(|(other, _)| shard(*other) == shard(node));
        let near = Vec::from_iter(near.map(|(_, replies)| &replies[..]));
        // Each master has a stretch of its own, or a split brain would draw a smear.
        let stretches = near.iter().flat_map(|own| sample(&|at| acknowledged(own, &near, at)));
        let held = sample(&|at| ledger.held_offset(node, at));
        (
            scenario.node(node).name.as_str(),
            [stretches.collect(), held, sample(&|at| ledger.fsynced_offset(node, at))],
        )
    });
    copies.collect()
}

/// The offset that a master has last acknowledged, until another has taken its place.
fn acknowledged(own: &Replies, all: &[&Replies], at: Duration) -> Option<u64> {
    const BRIEF_PAUSE: Duration = Duration::from_secs(1);
    let count = |replies: &Replies| replies.partition_point(|it| it.0 <= at);
    let (before, after) = own.split_at(count(own));
    let &(last, offset) = before.last()?;
    let is_latest = all.iter().all(|it| it[..count(it)].last().is_none_or(|it| it.0 <= last));
    (is_latest || after.first().is_some_and(|next| next.0 - last <= BRIEF_PAUSE)).then_some(offset)
}
