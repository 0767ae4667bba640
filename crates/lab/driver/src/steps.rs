//! Fires the steps.
//!
//! Steps that fall due together form a batch, in which each begins when the one before it has
//! finished: a command has its reply, a shutdown has ended the process. No batch waits for another,
//! so a command that blocks delays no later fault.

mod perform;
mod schedule;
mod states;

use std::any::Any;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use lastwrite_history::{FailedStep, StepError};
use lastwrite_scenario::{Action, Condition, NodeId, Plan, Step, Trigger};
use tokio::sync::Notify;

use self::perform::Performer;
use self::schedule::{Anchor, Batches, Firing, Phase, schedule};
use crate::all;
use crate::context::RunContext;
use crate::probe::Probe;

/// It keeps a node at a crash point.
type Hold = Option<(NodeId, Box<dyn Any>)>;

/// Returns the steps that went wrong, in file order.
pub(crate) async fn run(context: &RunContext<'_>) -> Vec<FailedStep> {
    let steps = &context.scenario.steps;
    let firings = |index: usize| {
        (0..steps[index].repeat.times).map(move |count| Firing { phase: Phase::Do, index, count })
    };
    let unfired = |firing: Firing| (firing, unfired(context, &steps[firing.index]));
    let runner = Runner {
        context,
        performer: Performer::new(context),
        problems: RefCell::new((0..steps.len()).flat_map(firings).map(unfired).collect()),
        begun: RefCell::default(),
        finished: RefCell::default(),
        progressed: Notify::new(),
    };
    let anchors = schedule(steps).into_iter().map(|(anchor, batches)| runner.run(anchor, batches));
    // A step at the very end still gets its reply, however short `settle` is.
    context.before(context.end_of_settling() + Duration::from_secs(1), all(anchors)).await;

    let applied = runner.performer.applied.take();
    // Of a step's problems, that of its first firing stays.
    let problems = runner.problems.take().into_iter().rev();
    let mut problems =
        Vec::from_iter(problems.map(|(firing, error)| (firing.index, firing.count, error)));
    problems.sort_by_key(|(index, count, _)| (*index, *count));
    problems.dedup_by_key(|(index, ..)| *index);
    let failed = problems.into_iter().map(|(index, _, error)| {
        let took_effect = firings(index).all(|firing| applied.contains(&firing));
        FailedStep { index, action: steps[index].describe(context.scenario), error, took_effect }
    });
    failed.collect()
}

fn unfired(context: &RunContext<'_>, step: &Step) -> StepError {
    match step.trigger {
        Trigger::When(node, point) => {
            StepError::NeverReached { node: context.name(node).to_owned(), point }
        }
        Trigger::Once(..) => StepError::Blocked,
        Trigger::At(_) | Trigger::After(_) => StepError::NotDue(context.scenario.duration),
    }
}

struct Runner<'a> {
    context: &'a RunContext<'a>,
    performer: Performer<'a>,
    /// What to say about each firing if the run ended now.
    problems: RefCell<BTreeMap<Firing, StepError>>,
    /// When each began, and with which plan.
    begun: RefCell<BTreeMap<Firing, (Duration, &'a Plan)>>,
    finished: RefCell<BTreeSet<Firing>>,
    progressed: Notify,
}

impl<'a> Runner<'a> {
    async fn run(&self, anchor: Anchor, batches: Batches) {
        let (context, end) = (self.context, self.context.scenario.duration);
        let Some(mut hold) = context.before(end, self.reach(anchor)).await else { return };
        let origin =
            if anchor == Anchor::TimeZero { Duration::ZERO } else { context.now().min(end) };
        let in_time = batches.into_iter().filter_map(|(delay, mut batch)| {
            // A fault may end after the clients have stopped, but none begins then.
            if origin + delay > end {
                for late in batch.extract_if(.., |firing| firing.phase == Phase::Do) {
                    self.finish(late, Some(StepError::NotDue(end)));
                }
            }
            let is_due = !batch.is_empty() && origin + delay <= context.end_of_settling();
            is_due.then_some((origin + delay, batch))
        });
        all(in_time.map(|(due, batch)| self.run_batch(due, batch, hold.take()))).await;
    }

    async fn reach(&self, anchor: Anchor) -> Hold {
        let steps = &self.context.scenario.steps;
        match anchor {
            Anchor::TimeZero => {}
            Anchor::CrashPoint(node, point) => {
                return Some((node, self.context.world.stop_at(node, point).await));
            }
            Anchor::Condition(index) => {
                let Trigger::Once(condition, _) = steps[index].trigger else { unreachable!() };
                if condition.follows_a_step {
                    let previous = Firing::last_of(steps, index - 1);
                    self.until(|| self.finished.borrow().contains(&previous)).await;
                }
                self.watch(condition, Firing { phase: Phase::Do, index, count: 0 }).await;
            }
        }
        None
    }

    async fn watch(&self, condition: Condition, firing: Firing) {
        let (context, state) = (self.context, condition.state);
        let mut probe = Probe::new(context);
        'looks: loop {
            for node in condition.nodes() {
                if let Err(found) = states::check(context, &mut probe, node, state).await {
                    let node = context.name(node).to_owned();
                    self.report(firing, Some(StepError::NeverTrue { node, state, found }));
                    context.sleep(context.poll_interval()).await;
                    continue 'looks;
                }
            }
            return;
        }
    }

    async fn run_batch(&self, due: Duration, batch: Vec<Firing>, mut hold: Hold) {
        let context = self.context;
        context.sleep_until(due).await;
        for &firing in batch.iter().filter(|firing| firing.phase == Phase::Do) {
            self.report(firing, Some(StepError::Blocked));
        }
        let mut booting = BTreeSet::new();
        for firing in batch {
            let plan = match self.plan(firing).await {
                Ok(plan) => plan,
                Err(problem) => {
                    self.finish(firing, problem);
                    continue;
                }
            };
            let actions = if firing.phase == Phase::Undo { &plan.undo } else { &plan.actions };
            self.report(firing, unfinished(&actions[0]));
            for needed in actions.iter().filter_map(needs_to_run) {
                hold.take_if(|(node, _)| *node == needed);
                if booting.remove(&needed) {
                    Probe::new(context).loaded(needed).await;
                }
            }
            booting.extend(actions.iter().filter_map(|action| match *action {
                Action::Start { node, .. } => Some(node),
                _ => None,
            }));
            self.begun.borrow_mut().insert(firing, (context.now(), plan));
            self.progressed.notify_waiters();
            self.finish(firing, self.performer.perform(firing, plan).await.err());
        }
    }

    /// The end of a `for` strikes whom its beginning struck. If that never came, it has no error.
    async fn plan(&self, firing: Firing) -> Result<&'a Plan, Option<StepError>> {
        let (context, step) = (self.context, &self.context.scenario.steps[firing.index]);
        if firing.phase == Phase::Undo {
            let cause = Firing { phase: Phase::Do, ..firing };
            let begun = || self.begun.borrow().get(&cause).copied();
            self.until(|| begun().is_some() || self.finished.borrow().contains(&cause)).await;
            let (began, plan) = begun().ok_or(None)?;
            context.sleep_until(began + step.lasts.unwrap_or_default()).await;
            return Ok(plan);
        }
        if !step.names_master() {
            return Ok(&step.plans[0]);
        }
        let master = states::master(context).await.ok_or(StepError::NoMaster)?;
        let plan = step.plans.iter().find(|plan| plan.master == Some(master));
        plan.ok_or_else(|| Some(StepError::MasterIsOther(context.name(master).to_owned())))
    }

    async fn until(&self, holds: impl Fn() -> bool) {
        while !holds() {
            self.progressed.notified().await;
        }
    }

    fn finish(&self, firing: Firing, problem: Option<StepError>) {
        self.report(firing, problem);
        self.finished.borrow_mut().insert(firing);
        self.progressed.notify_waiters();
    }

    fn report(&self, firing: Firing, problem: Option<StepError>) {
        let mut problems = self.problems.borrow_mut();
        problems.remove(&firing);
        problems.extend(problem.map(|problem| (firing, problem)));
    }
}

/// What is wrong if the run ends while the action is under way.
fn unfinished(action: &Action) -> Option<StepError> {
    match action {
        // As in Redis, a node that cannot save refuses to shut down.
        Action::Send { expected: None, .. } | Action::Shutdown(_) => None,
        Action::Start { .. } => Some(StepError::StillShuttingDown),
        Action::Reshard { .. } => Some(StepError::StillResharding),
        _ => Some(StepError::Unanswered),
    }
}

/// The node that must be past its crash point and its boot for the action to finish.
fn needs_to_run(action: &Action) -> Option<NodeId> {
    match *action {
        Action::Shutdown(node)
        | Action::Start { node, .. }
        | Action::Promote(node)
        | Action::Follow { replica: node, .. }
        | Action::Send { node, .. } => Some(node),
        _ => None,
    }
}
