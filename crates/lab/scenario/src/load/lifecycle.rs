//! Finds steps that cannot be carried out, such as starting a node that runs.
//!
//! It follows a node only while its state is certain. Whatever depends on the run (a crash
//! point, a refusal to boot, an exit on a disk error) is left for the run to judge.

use lastwrite_disk::DiskFault;

use crate::{Action, NodeId, Scenario, Step, Trigger};

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Running,
    Paused,
    Down,
}

/// On failure, gives the index of the step and what is wrong with it.
pub(super) fn check(scenario: &Scenario) -> Result<(), (usize, String)> {
    let timetables = scenario.steps.iter().enumerate().flat_map(|(index, step)| {
        step.timetable().into_iter().flatten().map(move |(time, action)| (time, index, action))
    });
    let mut timed = Vec::from_iter(timetables);
    // The end of a `for` comes before whatever else is due then.
    timed.sort_by_key(|&(time, index, action)| {
        (time, !scenario.steps[index].plans[0].undo.iter().any(|it| std::ptr::eq(it, action)))
    });

    for node in scenario.node_ids().filter(|&node| is_predictable(scenario, node)) {
        let mut state = State::Running;
        for &(time, index, action) in timed.iter().filter(|step| subject(step.2) == Some(node)) {
            state = next(state, action).map_err(|conflict| {
                let (name, step) = (&scenario.node(node).name, action.describe(scenario));
                (index, format!("\"{step}\" cannot happen: at {time:?} {name} {conflict}"))
            })?;
        }
    }
    Ok(())
}

fn next(state: State, action: &Action) -> Result<State, &'static str> {
    match (action, state) {
        // Power can fail under a dead process too, and takes its page cache.
        (Action::PowerOff { .. }, _) => Ok(State::Down),
        (Action::Start { .. }, State::Down) => Ok(State::Running),
        (Action::Start { .. }, _) => Err("is already running"),
        (_, State::Down) => Err("is down"),
        (Action::Kill(_), _) | (Action::Shutdown(_), State::Running) => Ok(State::Down),
        (Action::Pause(_), State::Running) => Ok(State::Paused),
        (Action::Pause(_) | Action::Shutdown(_), State::Paused) => Err("is paused"),
        (Action::Resume(_), State::Paused) => Ok(State::Running),
        (Action::Resume(_), State::Running) => Err("is not paused"),
        (_, state) => Ok(state),
    }
}

/// The node whose process the action needs or changes.
fn subject(action: &Action) -> Option<NodeId> {
    match *action {
        Action::Kill(node)
        | Action::PowerOff { node, .. }
        | Action::Shutdown(node)
        | Action::Start { node, .. }
        | Action::Pause(node)
        | Action::Resume(node)
        | Action::KillChild(node)
        | Action::Send { node, .. } => Some(node),
        _ => None,
    }
}

fn is_predictable(scenario: &Scenario, id: NodeId) -> bool {
    let leaves_doubt = |step: &Step, action: &Action| match action {
        Action::DiskFault { node, fault, .. } => match fault {
            DiskFault::StallFsync => false,
            DiskFault::FailFsync | DiskFault::Full => *node == id,
        },
        Action::Send { node, command, .. } => {
            *node == id && command[0].eq_ignore_ascii_case(b"shutdown")
        }
        _ => {
            subject(action) == Some(id)
                && (step.names_master() || !matches!(step.trigger, Trigger::At(_)))
        }
    };
    !scenario.expect.refused.contains(&id)
        && !scenario
            .steps
            .iter()
            .any(|step| step.actions().any(|action| leaves_doubt(step, action)))
}
