//! What each node was, and what happened to it, as a run goes by.

use std::collections::BTreeMap;
use std::time::Duration;

use lastwrite_ledger::SimEvent;
use lastwrite_node::{Event, LoadSource, Resync};
use lastwrite_scenario::{Action, NodeId, Party, Scenario};
use lastwrite_sentinel::Event as SentinelEvent;

/// Its times count from the first boot.
#[derive(Default)]
pub(super) struct Lanes(pub(super) BTreeMap<NodeId, Lane>);

#[derive(Default)]
pub(super) struct Lane {
    /// Each lasts until the next.
    pub(super) roles: Vec<(Duration, &'static str)>,
    pub(super) faults: Vec<Fault>,
    pub(super) marks: Vec<Mark>,
}

pub(super) struct Fault {
    pub(super) from: Duration,
    pub(super) until: Duration,
    pub(super) text: String,
    /// A pause has none.
    pub(super) cause: Option<Action>,
}

pub(super) struct Mark {
    pub(super) at: Duration,
    /// The name of a symbol in the template.
    pub(super) symbol: &'static str,
    pub(super) text: String,
}

impl Lanes {
    pub(super) fn observe(&mut self, scenario: &Scenario, at: Duration, event: SimEvent<'_>) {
        let (node, symbol, what) = match event {
            SimEvent::Step(action) => return self.step(scenario, at, action),
            SimEvent::Exit(node, _) => return self.take_role(node, at, "down"),
            SimEvent::Node(node, Event::RoleChanged { master }, _) => {
                return self.take_role(
                    node,
                    at,
                    if master.is_some() { "replica" } else { "master" },
                );
            }
            SimEvent::Node(node, Event::SnapshotStored { .. }, _) => {
                (node, "save", "stores a snapshot")
            }
            SimEvent::Node(node, Event::Loaded { source: LoadSource::Master, .. }, _) => {
                (node, "full", "loads a full resync")
            }
            SimEvent::Node(
                node,
                Event::ResyncGranted { resync: Resync::Partial { .. }, .. },
                _,
            ) => (node, "partial", "grants a partial resync"),
            SimEvent::Sentinel(node, SentinelEvent::Leading { .. }) => {
                (node, "leader", "leads a failover")
            }
            _ => return,
        };
        let text = format!("{} {what}", scenario.node(node).name);
        self.lane(node).marks.push(Mark { at, symbol, text });
    }

    fn step(&mut self, scenario: &Scenario, at: Duration, action: &Action) {
        let text = action.describe(scenario);
        let mut impair = |node, span: Option<Duration>, cause| {
            let until = span.map_or(Duration::MAX, |span| at + span);
            self.lane(node).faults.push(Fault { from: at, until, text: text.clone(), cause });
        };
        for fault in action.lasting_faults(scenario) {
            let struck = match (action, &fault) {
                (Action::Isolate(node) | Action::Impair(node, _), _) => [Some(*node), None],
                _ => fault.link().map_or([None; 2], |ends| ends.map(Party::node)),
            };
            struck.into_iter().flatten().for_each(|node| impair(node, None, Some(fault.clone())));
        }
        match *action {
            Action::Pause(node) => impair(node, None, None),
            Action::DiskFault { node, span, .. } => impair(node, span, Some(action.clone())),
            Action::Resume(node) => self.lift(node, at, |it| it.is_none()),
            Action::Heal(..) | Action::HealAll | Action::Relieve(..) => {
                for node in scenario.node_ids() {
                    self.lift(node, at, |fault| fault.is_some_and(|fault| action.lifts(fault)));
                }
            }
            Action::Kill(node) | Action::PowerOff { node, .. } => {
                self.take_role(node, at, "down");
                self.lift(node, at, |it| it.is_none());
                self.lane(node).marks.push(Mark { at, symbol: "blow", text });
            }
            Action::Clock { node, .. }
            | Action::KillChild(node)
            | Action::Corrupt { node, .. }
            | Action::WipeDisk(node) => {
                self.lane(node).marks.push(Mark { at, symbol: "blow", text });
            }
            Action::Start { node, .. } if scenario.is_sentinel(node) => {
                self.take_role(node, at, "sentinel")
            }
            _ => {}
        }
    }

    pub(super) fn take_role(&mut self, node: NodeId, at: Duration, role: &'static str) {
        let roles = &mut self.lane(node).roles;
        if roles.last().is_none_or(|(_, last)| *last != role) {
            roles.push((at, role));
        }
    }

    fn lift(&mut self, node: NodeId, at: Duration, is_lifted: impl Fn(Option<&Action>) -> bool) {
        let faults =
            self.lane(node).faults.iter_mut().filter(|fault| is_lifted(fault.cause.as_ref()));
        faults.for_each(|fault| fault.until = fault.until.min(at));
    }

    fn lane(&mut self, node: NodeId) -> &mut Lane {
        self.0.entry(node).or_default()
    }
}
