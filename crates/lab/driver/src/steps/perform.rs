//! Carries out the actions of one firing.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io;

use futures_util::future::join_all;
use lastwrite_history::{StepError, show_reply};
use lastwrite_resp::Frame;
use lastwrite_scenario::{Action, Expected, FiredStep, NodeId, Plan};

use super::schedule::{Firing, Phase};
use crate::console::Console;
use crate::context::RunContext;
use crate::world::NodeStatus;
use crate::{cluster, reply};

pub(super) struct Performer<'a> {
    context: &'a RunContext<'a>,
    console: Console<'a>,
    shutting_down: RefCell<BTreeSet<NodeId>>,
    /// The faults that last until they are lifted, each with the firing that brought it.
    in_force: RefCell<Vec<(Firing, Action)>>,
    /// The nodes that a firing found stopped.
    passed_over: RefCell<BTreeSet<(Firing, NodeId)>>,
    /// The world has taken at least one action of each.
    pub(super) applied: RefCell<BTreeSet<Firing>>,
}

impl<'a> Performer<'a> {
    pub(super) fn new(context: &'a RunContext<'a>) -> Self {
        let (shutting_down, in_force, passed_over, applied) = Default::default();
        Self {
            context,
            console: Console::new(context),
            shutting_down,
            in_force,
            passed_over,
            applied,
        }
    }

    pub(super) async fn perform(&self, firing: Firing, plan: &Plan) -> Result<(), StepError> {
        let (context, is_undo) = (self.context, firing.phase == Phase::Undo);
        let (mut actions, cause) = (Vec::new(), Firing { phase: Phase::Do, ..firing });
        let is_bound_to_its_effect = plan.master.is_some() || !plan.undo.is_empty();
        for action in if is_undo { &plan.undo } else { &plan.actions } {
            match *action {
                // It would do nothing, and its end would lift the fault of another step.
                Action::Kill(node) | Action::Shutdown(node) | Action::Pause(node)
                    if is_bound_to_its_effect && self.is_stopped_already(node, action) =>
                {
                    self.passed_over.borrow_mut().insert((firing, node));
                }
                Action::PowerOff { node, .. }
                    if plan.master.is_some() && self.is_stopped_already(node, action) =>
                {
                    self.passed_over.borrow_mut().insert((firing, node));
                }
                Action::Start { node, .. } | Action::Resume(node)
                    if is_undo && self.passed_over.borrow().contains(&(cause, node)) => {}
                // Another step may have started it before the `for` was over.
                Action::Start { node, .. } if !self.make_way_for_start(node).await => {
                    is_undo.then_some(()).ok_or(StepError::AlreadyRunning)?;
                }
                _ => actions.push(action.clone()),
            }
        }
        let Some(first) = actions.first() else {
            return is_undo.then_some(()).ok_or(StepError::AlreadyStopped);
        };
        let mut words = plan.describe(first, context.scenario);
        let restored = self.track_faults(firing, &actions);
        if !restored.is_empty() {
            words += ", but for the fault of another step";
        }
        actions.extend(restored);
        let (index, at) = (firing.index, context.now());
        let fired =
            FiredStep { index, at, finished: None, actions: actions.clone(), words, is_undo };
        let fired = context.history.borrow_mut().step_fired(fired);
        let results = join_all(actions.iter().map(|action| self.take(firing, action))).await;
        let remarks: String = results.into_iter().collect::<Result<_, _>>()?;
        context.history.borrow_mut().step_finished(fired, context.now(), &remarks);
        Ok(())
    }

    fn is_stopped_already(&self, node: NodeId, action: &Action) -> bool {
        let status = self.context.world.status(node);
        !status.has_process()
            || (matches!(status, NodeStatus::Paused) && matches!(action, Action::Pause(_)))
    }

    /// The end of a `for` lifts only its own fault. So this gives the faults of other steps that
    /// its actions would lift too, and that must follow them.
    fn track_faults(&self, firing: Firing, actions: &[Action]) -> Vec<Action> {
        let mut in_force = self.in_force.borrow_mut();
        let is_lifted = |fault: &Action| actions.iter().any(|action| action.lifts(fault));
        if firing.phase == Phase::Undo {
            in_force.retain(|(cause, _)| *cause != Firing { phase: Phase::Do, ..firing });
            return in_force.iter().map(|it| &it.1).filter(|it| is_lifted(it)).cloned().collect();
        }
        in_force.retain(|(_, fault)| !is_lifted(fault));
        let faults = actions.iter().flat_map(|it| it.lasting_faults(self.context.scenario));
        in_force.extend(faults.map(|fault| (firing, fault)));
        Vec::new()
    }

    /// Gives what the timeline is to add about it.
    async fn take(&self, firing: Firing, action: &Action) -> Result<String, StepError> {
        let (context, world) = (self.context, self.context.world);
        context.note(action);
        world.apply(action).await.map_err(StepError::World)?;
        self.applied.borrow_mut().insert(firing);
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
                let checked = check(expected.clone(), reply);
                if matches!(checked, Err(StepError::NotUnderstood(_))) {
                    self.applied.borrow_mut().remove(&firing);
                }
                checked?;
            }
            Action::Reshard { from, to, slots } => {
                let remark = cluster::reshard(context, [from, to], slots).await;
                // It has not moved anything then.
                return remark.inspect_err(|_| _ = self.applied.borrow_mut().remove(&firing));
            }
            _ => {}
        }
        Ok(String::new())
    }

    /// As a service manager does, it lets a shutdown run its course. Says whether the node is down.
    async fn make_way_for_start(&self, node: NodeId) -> bool {
        if self.shutting_down.borrow_mut().remove(&node) {
            self.context.world.stopped(node).await;
        }
        let is_down = !self.context.world.status(node).has_process();
        if is_down {
            self.console.disconnect(node);
        }
        is_down
    }
}

fn check(expected: Option<Expected>, reply: io::Result<Frame>) -> Result<(), StepError> {
    match (expected, reply) {
        (None, Ok(Frame::Error(why))) if reply::is_mistake(&why) => {
            Err(StepError::NotUnderstood(show_reply(&Frame::Error(why))))
        }
        (None, _) => Ok(()),
        (Some(expected), Ok(got)) if reply::matches(&expected, &got) => Ok(()),
        (Some(expected), Ok(got)) => Err(StepError::WrongReply { expected, got: show_reply(&got) }),
        (Some(expected), Err(why)) => Err(StepError::MissingReply { expected, why: why.into() }),
    }
}
