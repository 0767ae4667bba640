//! The rare states: those in which bugs hide, and that a search should be seen to reach.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use lastwrite_base::CrashPoint;
use lastwrite_commands::{Flags, resolve};
use lastwrite_ledger::{FinishedRun, Observer, SimEvent};
use lastwrite_node::{CoveragePoint, Event, LoadSource, Origin, Refusal, Resync};
use lastwrite_resp::{Frame, OwnedArgs};
use lastwrite_scenario::{Action, NodeId, Scenario};
use lastwrite_sentinel::Event as SentinelEvent;

type Test = fn(SimEvent<'_>) -> bool;

/// Those that ordinary events show.
const SEEN: [(&str, Test); 9] = [
    ("full-resync-past-fork", |event| matches!(refusal(event), Some(Refusal::PastFork { .. }))),
    ("full-resync-unknown-id", |event| matches!(refusal(event), Some(Refusal::UnknownId))),
    ("full-resync-backlog-short", |it| {
        matches!(refusal(it), Some(Refusal::BacklogTooShort { .. }))
    }),
    ("torn-tail", |event| {
        matches!(
            node_event(event),
            Some(Event::Loaded { source: LoadSource::Aof { cut_bytes: 1.. }, .. })
        )
    }),
    ("eviction", |it| {
        matches!(node_event(it), Some(Event::Applied { origin: Origin::Eviction, .. }))
    }),
    ("sentinel-elected", |it| {
        matches!(it, SimEvent::Sentinel(_, SentinelEvent::Leading { by_vote: true, .. }))
    }),
    ("sentinel-not-elected", |it| {
        matches!(it, SimEvent::Sentinel(_, SentinelEvent::NotElected { .. }))
    }),
    ("sentinel-no-fit-replica", |it| {
        matches!(it, SimEvent::Sentinel(_, SentinelEvent::Chose { replica: None, .. }))
    }),
    ("sentinel-tilt", |event| matches!(event, SimEvent::Sentinel(_, SentinelEvent::Tilted))),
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
    /// Each of these has changed data by itself, outside a transaction or a script.
    pub(super) write_commands: BTreeSet<&'static str>,
    /// The server has said that it does not know these.
    pub(super) unknown_commands: BTreeSet<&'static str>,
}

/// A real binary shows only some of them.
pub(super) fn all(is_of_binary: bool) -> impl Iterator<Item = String> {
    let points = CoveragePoint::ALL.iter().copied().map(State::Point);
    let crashes = CrashPoint::ALL.iter().copied().map(State::CrashAt);
    let all = points.chain(SEEN.map(|(name, _)| State::Seen(name))).chain(crashes);
    let is_inner = |state: &State| matches!(state, State::Point(_) | State::Seen("eviction"));
    all.filter(move |state| !is_of_binary || !is_inner(state)).map(State::name)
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
    pub(super) fn states(&self) -> impl Iterator<Item = String> {
        self.reached.iter().copied().map(State::name)
    }
}

impl Observer for Coverage {
    fn observe(&mut self, _: &Scenario, at: Duration, event: SimEvent<'_>) {
        match event {
            SimEvent::TimeZero => self.has_begun = true,
            _ if !self.has_begun => {}
            SimEvent::CrashPoint(node, point) => _ = self.last_points.insert(node, (at, point)),
            SimEvent::Step(Action::Kill(node) | Action::PowerOff { node, .. }) => {
                let held = self.last_points.remove(node).filter(|(since, _)| *since == at);
                self.reached.extend(held.map(|(_, point)| State::CrashAt(point)));
            }
            SimEvent::Node(_, Event::Covered(it), _) => _ = self.reached.insert(State::Point(*it)),
            _ => {
                let seen = SEEN.iter().filter(|(_, test)| test(event));
                self.reached.extend(seen.map(|(name, _)| State::Seen(name)));
            }
        }
    }

    fn finish(&mut self, run: &FinishedRun<'_>) {
        for operation in run.history.operations() {
            if let Some([words]) = operation.effect.recorded().map(|write| &write.commands[..])
                && let Ok(command) =
                    resolve(OwnedArgs::from_iter(&words[..words.len().min(2)]).args())
                && command.flags.contains(Flags::WRITE)
                && !self.write_commands.contains(command.name)
            {
                let is_unknown = |why: &str| why.starts_with("ERR unknown command");
                if matches!(operation.reply(), Some(Frame::Error(why)) if is_unknown(why)) {
                    self.unknown_commands.insert(command.name);
                } else if run.has_changed_data(operation) {
                    self.write_commands.insert(command.name);
                }
            }
        }
    }
}

fn node_event(event: SimEvent<'_>) -> Option<&Event<'_>> {
    if let SimEvent::Node(_, event, _) = event { Some(event) } else { None }
}

fn refusal(event: SimEvent<'_>) -> Option<Refusal> {
    match node_event(event)? {
        Event::ResyncGranted { resync: Resync::Full(refusal), .. } => Some(*refusal),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_manual_names_every_rare_state() {
        let manual = std::fs::read_to_string("../../../docs/explore.md").unwrap();
        for state in super::all(false).filter(|state| !state.starts_with("crash-at-")) {
            assert!(manual.contains(&format!("`{state}`")), "{state}");
        }
    }
}
