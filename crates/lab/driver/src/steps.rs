//! Fires the steps.
//!
//! Steps that fall due together form a batch, in which each begins when the one before it has
//! finished: a command has its reply, a shutdown has ended the process. No batch waits for another,
//! so a command that blocks delays no later fault.

use std::any::Any;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::Duration;

use lastwrite_base::CrashPoint;
use lastwrite_history::{FailedStep, StepError, show_reply};
use lastwrite_resp::Frame;
use lastwrite_scenario::{Action, Expected, NodeId, Step, Trigger};

use crate::console::Console;
use crate::context::RunContext;
use crate::probe::Probe;
use crate::{all, reply};

/// What a step's delay counts from: a crash point, or else time zero.
type Anchor = Option<(NodeId, CrashPoint)>;
/// Indexes of steps, by their delay.
type Batches = BTreeMap<Duration, Vec<usize>>;

/// Returns the steps that went wrong, in file order.
pub(crate) async fn run(context: &RunContext<'_>) -> Vec<FailedStep> {
    let steps = &context.scenario.steps;
    let runner = Runner {
        context,
        problems: RefCell::new(steps.iter().map(|step| Some(unfired(context, step))).collect()),
        console: Console::new(context),
        shutting_down: RefCell::default(),
        applied: RefCell::default(),
    };
    let anchors = schedule(steps).into_iter().map(|(anchor, batches)| runner.run(anchor, batches));
    // A step at the very end still gets its reply, however short `settle` is.
    context.before(context.end_of_settling() + Duration::from_secs(1), all(anchors)).await;

    let problems = steps.iter().zip(runner.problems.into_inner()).enumerate();
    let applied = runner.applied.into_inner();
    let failed = problems.filter_map(|(index, (step, problem))| {
        let (error, action) = (problem?, step.action.describe(context.scenario));
        Some(FailedStep { index, action, error, took_effect: applied.contains(&index) })
    });
    failed.collect()
}

fn schedule(steps: &[Step]) -> BTreeMap<Anchor, Batches> {
    let mut schedule = BTreeMap::<Anchor, Batches>::new();
    let (mut anchor, mut delay) = (None, Duration::ZERO);
    for (index, step) in steps.iter().enumerate() {
        (anchor, delay) = match step.trigger {
            Trigger::At(time) => (None, time),
            Trigger::When(node, point) => (Some((node, point)), Duration::ZERO),
            Trigger::After(span) => (anchor, delay + span),
        };
        schedule.entry(anchor).or_default().entry(delay).or_default().push(index);
    }
    schedule
}

fn unfired(context: &RunContext<'_>, step: &Step) -> StepError {
    match step.trigger {
        Trigger::When(node, point) => {
            StepError::NeverReached { node: context.name(node).to_owned(), point }
        }
        _ => StepError::NotDue(context.scenario.duration),
    }
}

struct Runner<'a> {
    context: &'a RunContext<'a>,
    /// What to say about each step if the run ended now.
    problems: RefCell<Vec<Option<StepError>>>,
    console: Console<'a>,
    shutting_down: RefCell<BTreeSet<NodeId>>,
    applied: RefCell<BTreeSet<usize>>,
}

impl Runner<'_> {
    async fn run(&self, anchor: Anchor, batches: Batches) {
        let (context, end) = (self.context, self.context.scenario.duration);
        let (mut origin, mut hold) = (Duration::ZERO, None);
        if let Some((node, point)) = anchor {
            let Some(held) = context.before(end, context.world.stop_at(node, point)).await else {
                return;
            };
            (origin, hold) = (context.now().min(end), Some((node, held)));
        }
        let in_time = batches.into_iter().filter(|(delay, _)| origin + *delay <= end);
        all(in_time.map(|(delay, batch)| self.run_batch(origin + delay, batch, hold.take()))).await;
    }

    async fn run_batch(
        &self,
        due: Duration,
        batch: Vec<usize>,
        mut hold: Option<(NodeId, Box<dyn Any>)>,
    ) {
        let context = self.context;
        context.sleep_until(due).await;
        for &index in &batch {
            self.report(index, Some(StepError::Blocked));
        }
        let mut booting = BTreeSet::new();
        for index in batch {
            let action = &context.scenario.steps[index].action;
            self.report(index, unfinished(action));
            if let Some(needed) = needs_to_run(action) {
                hold.take_if(|(node, _)| *node == needed);
                if booting.remove(&needed) {
                    Probe::new(context).loaded(needed).await;
                }
            }
            if let Action::Start { node, .. } = *action {
                booting.insert(node);
            }
            let result = self.fire(index, action).await;
            self.report(index, result.err());
        }
    }

    fn report(&self, index: usize, problem: Option<StepError>) {
        self.problems.borrow_mut()[index] = problem;
    }

    async fn fire(&self, index: usize, action: &Action) -> Result<(), StepError> {
        let (context, world) = (self.context, self.context.world);
        if let Action::Start { node, .. } = *action {
            self.make_way_for_start(node).await?;
        }
        context.history.borrow_mut().step_fired(index, context.now());
        context.note(action);
        world.apply(action).await.map_err(StepError::World)?;
        self.applied.borrow_mut().insert(index);
        match *action {
            Action::Start { node, .. } => context.start(node).await,
            Action::Shutdown(node) => {
                self.shutting_down.borrow_mut().insert(node);
                world.stopped(node).await;
            }
            Action::Promote(node) => self.console.replica_of(node, ["NO", "ONE"]).await?,
            Action::Follow { replica, master } => {
                let master = world.endpoint(master);
                self.console.replica_of(replica, [&master.host, &master.port.to_string()]).await?;
            }
            Action::Send { node, ref command, ref expected } => {
                let reply = self.console.send(node, command).await;
                let is_no_one = command.get(1).is_some_and(|word| word.eq_ignore_ascii_case(b"no"));
                if action.sets_role() && is_no_one && matches!(reply, Ok(Frame::Simple(_))) {
                    context.note_promotion_by_command(node);
                }
                check(expected.clone(), reply)?;
            }
            _ => {}
        }
        context.history.borrow_mut().step_finished(index, context.now());
        Ok(())
    }

    /// As a service manager does, it lets a shutdown run its course.
    async fn make_way_for_start(&self, node: NodeId) -> Result<(), StepError> {
        if self.shutting_down.borrow_mut().remove(&node) {
            self.context.world.stopped(node).await;
        }
        if self.context.world.status(node).has_process() {
            return Err(StepError::AlreadyRunning);
        }
        self.console.disconnect(node);
        Ok(())
    }
}

/// What is wrong if the run ends while the action is under way.
fn unfinished(action: &Action) -> Option<StepError> {
    match action {
        // As in Redis, a node that cannot save refuses to shut down.
        Action::Send { expected: None, .. } | Action::Shutdown(_) => None,
        Action::Start { .. } => Some(StepError::StillShuttingDown),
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

fn check(expected: Option<Expected>, reply: io::Result<Frame>) -> Result<(), StepError> {
    match (expected, reply) {
        (None, _) => Ok(()),
        (Some(expected), Ok(got)) if reply::matches(&expected, &got) => Ok(()),
        (Some(expected), Ok(got)) => Err(StepError::WrongReply { expected, got: show_reply(&got) }),
        (Some(expected), Err(why)) => Err(StepError::MissingReply { expected, why: why.into() }),
    }
}
