//! The rare states: those in which bugs hide, and that a search should be seen to reach.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use lastwrite_base::CrashPoint;
use lastwrite_node::{CoveragePoint, Event, LoadSource, Origin, Refusal, Resync};
use lastwrite_scenario::{Action, NodeId, Scenario};
use lastwrite_sentinel::Event as SentinelEvent;
use lastwrite_sim::{Sight, Witness};

type Test = fn(Sight<'_>) -> bool;

/// Those that ordinary events show.
const SEEN: [(&str, Test); 9] = [
    ("full-resync-past-fork", |sight| matches!(refusal(sight), Some(Refusal::PastFork { .. }))),
    ("full-resync-unknown-id", |sight| matches!(refusal(sight), Some(Refusal::UnknownId))),
    ("full-resync-backlog-short", |it| {
        matches!(refusal(it), Some(Refusal::BacklogTooShort { .. }))
    }),
    ("torn-tail", |sight| {
        matches!(
            event(sight),
            Some(Event::Loaded { source: LoadSource::Aof { cut_bytes: 1.. }, .. })
        )
    }),
    ("eviction", |it| matches!(event(it), Some(Event::Applied { origin: Origin::Eviction, .. }))),
    ("sentinel-elected", |it| {
        matches!(it, Sight::Sentinel(_, SentinelEvent::Leading { by_vote: true, .. }))
    }),
    ("sentinel-not-elected", |it| {
        matches!(it, Sight::Sentinel(_, SentinelEvent::NotElected { .. }))
    }),
    ("sentinel-no-fit-replica", |it| {
        matches!(it, Sight::Sentinel(_, SentinelEvent::Chose { replica: None, .. }))
    }),
    ("sentinel-tilt", |sight| matches!(sight, Sight::Sentinel(_, SentinelEvent::Tilted))),
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum State {
    Seen(&'static str),
    Point(CoveragePoint),
    CrashAt(CrashPoint),
}

/// What one run has reached since time zero.
#[derive(Default)]
pub(super) struct Coverage {
    has_begun: bool,
    reached: BTreeSet<State>,
    last_points: BTreeMap<NodeId, (Duration, CrashPoint)>,
}

pub(super) fn all() -> impl Iterator<Item = String> {
    let points = CoveragePoint::ALL.iter().copied().map(State::Point);
    let crashes = CrashPoint::ALL.iter().copied().map(State::CrashAt);
    points.chain(SEEN.map(|(name, _)| State::Seen(name))).chain(crashes).map(State::name)
}

impl State {
    fn name(self) -> String {
        match self {
            Self::Seen(name) => name.to_owned(),
            Self::Point(point) => point.name().to_owned(),
            Self::CrashAt(point) => format!("crash-at-{point}"),
        }
    }
}

impl Coverage {
    pub(super) fn names(self) -> Vec<String> {
        self.reached.into_iter().map(State::name).collect()
    }
}

impl Witness for Coverage {
    fn see(&mut self, _: &Scenario, at: Duration, sight: Sight<'_>) {
        match sight {
            Sight::TimeZero => self.has_begun = true,
            _ if !self.has_begun => {}
            Sight::CrashPoint(node, point) => _ = self.last_points.insert(node, (at, point)),
            Sight::Step(Action::Kill(node) | Action::PowerOff { node, .. }) => {
                let held = self.last_points.remove(node).filter(|(since, _)| *since == at);
                self.reached.extend(held.map(|(_, point)| State::CrashAt(point)));
            }
            Sight::Node(_, Event::Covered(it), _) => _ = self.reached.insert(State::Point(*it)),
            _ => {
                let seen = SEEN.iter().filter(|(_, test)| test(sight));
                self.reached.extend(seen.map(|(name, _)| State::Seen(name)));
            }
        }
    }
}

fn event(sight: Sight<'_>) -> Option<&Event<'_>> {
    if let Sight::Node(_, event, _) = sight { Some(event) } else { None }
}

fn refusal(sight: Sight<'_>) -> Option<Refusal> {
    match event(sight)? {
        Event::ResyncGranted { resync: Resync::Full(refusal), .. } => Some(*refusal),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_manual_names_every_rare_state() {
        let manual = std::fs::read_to_string("../../../docs/explore.md").unwrap();
        for state in super::all().filter(|state| !state.starts_with("crash-at-")) {
            assert!(manual.contains(&format!("`{state}`")), "{state}");
        }
    }
}
