//! Which firings of the steps fall due together.

use std::collections::BTreeMap;
use std::time::Duration;

use lastwrite_base::CrashPoint;
use lastwrite_scenario::{NodeId, Step, Trigger};

/// What a step's delay counts from.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Anchor {
    TimeZero,
    CrashPoint(NodeId, CrashPoint),
    /// The condition of the step with this index.
    Condition(usize),
}

/// The order is that within a batch, in which what is over ends before anything begins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Firing {
    pub(super) phase: Phase,
    pub(super) index: usize,
    /// How often the step has fired before.
    pub(super) count: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    Undo,
    Do,
}

/// The key is their delay.
pub(super) type Batches = BTreeMap<Duration, Vec<Firing>>;

impl Firing {
    pub(super) fn last_of(steps: &[Step], index: usize) -> Self {
        Self { phase: Phase::Do, index, count: steps[index].repeat.times - 1 }
    }
}

pub(super) fn schedule(steps: &[Step]) -> BTreeMap<Anchor, Batches> {
    let mut schedule = BTreeMap::<Anchor, Batches>::new();
    let (mut anchor, mut delay) = (Anchor::TimeZero, Duration::ZERO);
    for (index, step) in steps.iter().enumerate() {
        (anchor, delay) = match step.trigger {
            Trigger::At(time) => (Anchor::TimeZero, time),
            Trigger::When(node, point) => (Anchor::CrashPoint(node, point), Duration::ZERO),
            Trigger::Once(_, span) => (Anchor::Condition(index), span),
            Trigger::After(span) => (anchor, delay + span),
        };
        let batches = schedule.entry(anchor).or_default();
        for (offset, count) in step.repeat.offsets().zip(0..) {
            let undo = step.lasts.filter(|_| !step.plans[0].undo.is_empty());
            let phases = [(Phase::Do, Some(Duration::ZERO)), (Phase::Undo, undo)];
            for (phase, later) in phases.into_iter().filter_map(|(it, later)| Some((it, later?))) {
                let batch = batches.entry(delay + offset + later).or_default();
                let firing = Firing { phase, index, count };
                batch.insert(batch.partition_point(|other| *other < firing), firing);
            }
        }
        delay += step.repeat.last_offset();
    }
    schedule
}
