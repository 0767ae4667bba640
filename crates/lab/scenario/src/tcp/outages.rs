//! How long the cuts and power cuts of a run go on hindering connections after they are over.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::time::Duration;

use super::longest_wait;
use crate::action::{Action, LinkState};
use crate::model::{NodeId, Scenario};
use crate::step::FiredStep;

/// The spans in which a path was open again, but TCP may not have tried it yet.
pub struct Outages(Vec<([NodeId; 2], RangeInclusive<Duration>)>);

/// The path between two nodes.
#[derive(Default)]
struct Path {
    is_cut: bool,
    is_silent: bool,
    /// When the oldest packet that may still wait was dropped.
    since: Duration,
    retried_by: Duration,
}

impl Outages {
    pub fn of(scenario: &Scenario, fired: &[FiredStep]) -> Self {
        let round_trip = (*scenario.network.latency.end() + scenario.tick) * 2;
        let pairs = scenario.node_ids().flat_map(|b| (0..b.0).map(move |a| [NodeId(a), b]));
        let mut paths: BTreeMap<_, _> = pairs.map(|ends| (ends, Path::default())).collect();
        let (mut unpowered, mut waits) = (BTreeSet::new(), Vec::new());
        let actions = fired.iter().flat_map(|step| step.actions.iter().map(|it| (step.at, it)));
        for (at, action) in actions {
            match *action {
                Action::PowerOff { node, .. } => drop(unpowered.insert(node)),
                Action::Start { node, .. } => drop(unpowered.remove(&node)),
                _ => {}
            }
            for (ends, path) in &mut paths {
                let change = action.link_change(ends[0], ends[1]);
                path.is_cut = change.map_or(path.is_cut, |state| state == LinkState::Silent);
                let is_silent = path.is_cut || ends.iter().any(|end| unpowered.contains(end));
                match (std::mem::replace(&mut path.is_silent, is_silent), is_silent) {
                    // A path that was open too briefly for a retransmission keeps its long timeout.
                    (false, true) if at >= path.retried_by => path.since = at,
                    (true, false) => {
                        path.retried_by = at + longest_wait(at - path.since, round_trip);
                        waits.push((*ends, at..=path.retried_by));
                    }
                    _ => {}
                }
            }
        }
        Self(waits)
    }

    /// By when every connection on an open path has sent again.
    pub fn over_at(&self) -> Duration {
        self.over_among(|_| true)
    }

    /// The same, for the paths between the chosen nodes.
    pub fn over_among(&self, is_chosen: impl Fn(NodeId) -> bool) -> Duration {
        let waits = self.0.iter().filter(|([a, b], _)| is_chosen(*a) && is_chosen(*b));
        waits.map(|(_, wait)| *wait.end()).max().unwrap_or_default()
    }

    /// Whether a connection between the two may have been waiting at any time in the span.
    pub fn delayed(&self, a: NodeId, b: NodeId, span: RangeInclusive<Duration>) -> bool {
        self.0.iter().any(|(ends, wait)| {
            *ends == [a.min(b), a.max(b)]
                && wait.start() <= span.end()
                && span.start() <= wait.end()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Overrides, Source};

    fn over_at_secs(steps: &str) -> u64 {
        let text = format!(
            "format = 1\nduration = '60s'\nsteps = [{steps}]\nnodes.a = {{}}\nnodes.b.replicaof = 'a'"
        );
        let scenario = Source::text("test", &text).load(&Overrides::default()).unwrap();
        let timetable = scenario.steps.iter().flat_map(|step| step.timetable().unwrap());
        let fired = timetable.map(|(at, action)| {
            let (index, finished, words, is_undo) = Default::default();
            FiredStep { index, at, finished, actions: vec![action.clone()], words, is_undo }
        });
        Outages::of(&scenario, &fired.collect::<Vec<_>>()).over_at().as_secs()
    }

    #[test]
    fn only_a_silence_is_allowed_for_and_by_its_length() {
        let heal = "{ at = '9s', heal = 'all' }";
        assert_eq!(over_at_secs(&format!("{{ at = '1s', sever = ['a', 'b'] }}, {heal}")), 0);
        assert_eq!(over_at_secs(&format!("{{ at = '1s', cut = ['b', 'a'] }}, {heal}")), 18);
        assert_eq!(over_at_secs("{ at = '1s', power-off = 'a' }, { at = '3s', start = 'a' }"), 6);
        assert_eq!(over_at_secs("{ at = '1s', kill = 'a' }, { at = '3s', start = 'a' }"), 0);
    }

    #[test]
    fn a_link_that_flaps_counts_as_one_silence() {
        let flaps = "{ at = '1s', isolate = 'a' }, { at = '9s', heal = ['a', 'b'] },
            { at = '10s', isolate = 'a' }, { at = '15s', heal = 'all' }";
        assert_eq!(over_at_secs(flaps), 30);
    }
}
