//! Logs, traces and charts observe a simulated run. An observer changes nothing in it.

use std::time::Duration;

use lastwrite_base::{CrashPoint, UnixMillis};
use lastwrite_history::{History, Log, Operation};
use lastwrite_node::Event;
use lastwrite_scenario::{Action, NodeId, Scenario};
use lastwrite_verdict::Outcome;

use crate::Ledger;

pub trait Observer {
    /// `at` counts from the first boot.
    fn observe(&mut self, scenario: &Scenario, at: Duration, event: SimEvent<'_>);

    /// This is called once, unless the run never got to time zero.
    fn finish(&mut self, _: &FinishedRun<'_>) {}
}

#[derive(Clone, Copy)]
pub enum SimEvent<'a> {
    TimeZero,
    Step(&'a Action),
    Log(NodeId, &'a str),
    CrashPoint(NodeId, CrashPoint),
    /// A process has ended by itself, as the words say.
    Exit(NodeId, &'a str),
    /// The time is that of the node's wall clock.
    Node(NodeId, &'a Event<'a>, UnixMillis),
    Sentinel(NodeId, &'a lastwrite_sentinel::Event<'a>),
}

/// Its times count from time zero.
pub struct FinishedRun<'a> {
    pub scenario: &'a Scenario,
    pub history: &'a History,
    pub ledger: &'a Ledger,
    pub outcome: &'a Outcome,
}

impl FinishedRun<'_> {
    pub fn has_changed_data(&self, operation: &Operation) -> bool {
        operation.is_acknowledged_write()
            && self.ledger.surely_applied(self.history, operation).is_some()
    }
}

impl SimEvent<'_> {
    /// Returns the source and the text of its line in the log, if it has one.
    pub fn line(self, scenario: &Scenario) -> Option<(&str, String)> {
        let name = |node| scenario.node(node).name.as_str();
        match self {
            Self::Step(action) => Some(("step", action.describe(scenario))),
            Self::Log(node, text) => Some((name(node), text.to_owned())),
            Self::CrashPoint(node, point) => Some((name(node), format!("[reaches {point}]"))),
            Self::Exit(node, words) => Some((name(node), format!("[{words}]"))),
            Self::TimeZero | Self::Node(..) | Self::Sentinel(..) => None,
        }
    }
}

impl Observer for Log {
    fn observe(&mut self, scenario: &Scenario, at: Duration, event: SimEvent<'_>) {
        if let SimEvent::TimeZero = event {
            self.zero = at;
        } else if let Some((source, text)) = event.line(scenario) {
            self.lines.push((at, source.to_owned(), text));
        }
    }
}
