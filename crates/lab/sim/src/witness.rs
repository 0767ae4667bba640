//! Looking on while a run goes by. A witness changes nothing in it.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use lastwrite_base::{CrashPoint, UnixMillis};
use lastwrite_history::History;
use lastwrite_ledger::Ledger;
use lastwrite_node::Event;
use lastwrite_scenario::{Action, NodeId, Scenario};
use lastwrite_verdict::Outcome;

pub trait Witness {
    /// `at` counts from the first boot.
    fn see(&mut self, scenario: &Scenario, at: Duration, sight: Sight<'_>);

    /// Called once, unless the run never got to time zero.
    fn conclude(&mut self, _: &Evidence<'_>) {}
}

pub type SharedWitness = Rc<RefCell<dyn Witness>>;

#[derive(Clone, Copy)]
pub enum Sight<'a> {
    TimeZero,
    Step(&'a Action),
    Log(NodeId, &'a str),
    CrashPoint(NodeId, CrashPoint),
    /// A process has ended by itself, as the words say.
    Exit(NodeId, &'a str),
    /// With the node's wall clock.
    Node(NodeId, &'a Event<'a>, UnixMillis),
    Sentinel(NodeId, &'a lastwrite_sentinel::Event<'a>),
}

/// What is known at the end. Its times count from time zero.
pub struct Evidence<'a> {
    pub scenario: &'a Scenario,
    pub history: &'a History,
    pub ledger: &'a Ledger,
    pub outcome: &'a Outcome,
}

impl Sight<'_> {
    /// The source and the text of its line in the log, if it has one.
    pub(crate) fn line(self, scenario: &Scenario) -> Option<(&str, String)> {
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
