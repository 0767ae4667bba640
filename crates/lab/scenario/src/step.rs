//! The steps of a scenario: when each fires, and which actions it then stands for.

use std::ops::RangeInclusive;
use std::time::Duration;

use lastwrite_base::CrashPoint;

use crate::action::{Action, Name};
use crate::model::{NodeId, Scenario};
use crate::names::NodeState;

#[derive(Clone)]
pub struct Step {
    pub trigger: Trigger,
    pub repeat: Repeat,
    /// Its plan's `undo` follows this long after each firing.
    pub lasts: Option<Duration>,
    /// There is one, unless the step names "master". Then there is one for each node that can be.
    pub plans: Vec<Plan>,
}

/// A step that has not fired by the end is a failed expectation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// The time is no later than the scenario's duration.
    At(Duration),
    /// The first time after time zero that the node reaches the point.
    When(NodeId, CrashPoint),
    /// This long after the condition has come true.
    Once(Condition, Duration),
    /// This long after the last firing of the step before it in the file, which is never an `At`.
    After(Duration),
}

/// All of some nodes are in one state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Condition {
    /// It has a bit for each node.
    pub(crate) nodes: u32,
    pub state: NodeState,
    /// It is looked for only from when the step before has fired, and not from time zero.
    pub follows_a_step: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Repeat {
    pub every: Duration,
    /// This is never zero.
    pub times: u32,
}

/// What a step does when it fires. Its actions take effect together.
#[derive(Clone)]
pub struct Plan {
    /// The plan applies only while this node is the master.
    pub master: Option<NodeId>,
    /// There is at least one. They differ only in whom they strike, and nodes come before clients.
    pub actions: Vec<Action>,
    pub undo: Vec<Action>,
    pub(crate) names: [Name; 2],
}

#[derive(Clone)]
pub struct FiredStep {
    /// An index into the scenario's steps.
    pub index: usize,
    pub at: Duration,
    /// When its commands were answered, or its processes had started or ended.
    pub finished: Option<Duration>,
    pub actions: Vec<Action>,
    /// What happened, such as "east loses power".
    pub words: String,
    /// It is the end of the step's `for`.
    pub is_undo: bool,
}

pub(crate) type TimeRange = RangeInclusive<Duration>;

/// A trigger before the seed has drawn its time.
#[derive(Clone)]
pub(crate) enum Timing {
    At(TimeRange),
    When(NodeId, CrashPoint),
    Once(Condition, TimeRange),
    After(TimeRange),
}

impl Step {
    pub fn new(trigger: Trigger, action: Action) -> Self {
        let (actions, undo, names) = (vec![action], Vec::new(), Default::default());
        let plans = vec![Plan { master: None, actions, undo, names }];
        Self { trigger, repeat: Repeat::ONCE, lasts: None, plans }
    }

    pub fn names_master(&self) -> bool {
        self.plans[0].master.is_some()
    }

    /// Lists all that it may do, whoever is master.
    pub fn actions(&self) -> impl Iterator<Item = &Action> {
        self.plans.iter().flat_map(|plan| plan.actions.iter().chain(&plan.undo))
    }

    pub fn actions_mut(&mut self) -> impl Iterator<Item = &mut Action> {
        self.plans.iter_mut().flat_map(|plan| plan.actions.iter_mut().chain(&mut plan.undo))
    }

    /// Lists each action with its time, unless the run decides when or whom the step strikes.
    pub fn timetable(&self) -> Option<Vec<(Duration, &Action)>> {
        let (Trigger::At(first), false) = (self.trigger, self.names_master()) else { return None };
        let (plan, lasts) = (&self.plans[0], self.lasts.unwrap_or_default());
        let firings = self.repeat.offsets().map(|offset| first + offset).flat_map(|time| {
            let undo = plan.undo.iter().map(move |action| (time + lasts, action));
            plan.actions.iter().map(move |action| (time, action)).chain(undo)
        });
        Some(firings.collect())
    }

    /// What it does in plain words, such as "the master loses power".
    pub fn describe(&self, scenario: &Scenario) -> String {
        let Plan { actions, names, .. } = &self.plans[0];
        let unbound = |name| match name {
            Name::Master => Name::Given("the master".to_owned()),
            other => other,
        };
        actions[0].describe_as(scenario, &names.clone().map(unbound))
    }
}

impl Plan {
    /// `action` is one of the plan's, and stands for all of them.
    pub fn describe(&self, action: &Action, scenario: &Scenario) -> String {
        action.describe_as(scenario, &self.names)
    }
}

impl Condition {
    pub fn nodes(self) -> impl Iterator<Item = NodeId> {
        (0..u32::BITS as usize).filter(move |index| self.nodes >> index & 1 == 1).map(NodeId)
    }
}

impl Repeat {
    pub const ONCE: Self = Self { every: Duration::ZERO, times: 1 };

    /// Gives the time of each firing, counted from the first.
    pub fn offsets(self) -> impl Iterator<Item = Duration> {
        (0..self.times).map(move |count| self.every * count)
    }

    pub fn last_offset(self) -> Duration {
        self.every * (self.times - 1)
    }
}

impl Timing {
    pub(crate) fn trigger(
        &self,
        previous: Option<(Trigger, Repeat)>,
        pick: impl Fn(&TimeRange) -> Duration,
    ) -> Trigger {
        match (self, previous) {
            (Self::At(range), _) => Trigger::At(pick(range)),
            (Self::When(node, point), _) => Trigger::When(*node, *point),
            (Self::Once(condition, range), _) => Trigger::Once(*condition, pick(range)),
            (Self::After(range), Some((Trigger::At(time), repeat))) => {
                Trigger::At(time + repeat.last_offset() + pick(range))
            }
            (Self::After(range), _) => Trigger::After(pick(range)),
        }
    }
}
