//! The `steps` array. A step has one trigger, one action, and that action's options.

mod actions;
mod configs;
mod timing;

use std::ops::Range;
use std::time::Duration;

use self::actions::{Candidate, Draft};
use super::error::Problem;
use super::groups::Cast;
use super::quantity::{no_later_than, time};
use super::raw::{self, Located};
use crate::action::Name;
use crate::step::Timing;
use crate::{NodeId, Plan, Step, Trigger, limits};

type RawStep = Located<raw::Step>;
/// A key of a step, and where it is if the step has it.
type Key = (&'static str, Option<Range<usize>>);

/// With `for`, these end in a `start`, and take its options.
const STOPS: [&str; 3] = ["kill", "power-off", "shutdown"];
const LASTING: [&str; 13] = [
    "kill",
    "power-off",
    "shutdown",
    "pause",
    "fail-fork",
    "cut",
    "sever",
    "isolate",
    "slow-link",
    "stall-fsync",
    "fail-fsync",
    "fill-disk",
    "slow-disk",
];

pub(super) fn resolve(
    raw: &[RawStep],
    cast: &Cast<'_>,
    duration: Duration,
) -> Result<(Vec<Step>, Vec<Timing>), Problem> {
    let (mut steps, mut timings, mut actions) = (Vec::<Step>::new(), Vec::new(), 0);
    for step in raw {
        check_keys(step, &actions::candidates(step, cast, NodeId(0)))?;
        let previous = steps.last().map(|step| (step.trigger, step.repeat));
        let timing = timing::timing(step, previous.is_none(), cast)?;
        // Until the seed draws, each step is as late as it may be.
        let trigger = timing.trigger(previous, |range| *range.end());
        if let (Trigger::At(time) | Trigger::After(time) | Trigger::Once(_, time), Some(text)) =
            (trigger, step.at.as_ref().or(step.after.as_ref()))
        {
            no_later_than(duration, time, text)?;
        }
        let lasts = step.span.as_ref().map(|span| time(span, limits::SPAN)).transpose()?;
        let repeat = timing::repeat(step, trigger, lasts, duration)?;
        let plans = plans(step, cast, lasts)?;
        actions += (plans[0].actions.len() + plans[0].undo.len()) * repeat.times as usize;
        if actions > limits::ACTIONS {
            let cause = format!("the steps would strike over {} times", limits::ACTIONS);
            return Err(step.problem(cause).help("lower `times`, or use smaller groups"));
        }
        steps.push(Step { trigger, repeat, lasts, plans });
        timings.push(timing);
    }
    configs::carry_forward(raw, &mut steps, cast.nodes)?;
    Ok((steps, timings))
}

/// A step that names "master" is read once for each node, as if that were the master.
fn plans(step: &RawStep, cast: &Cast<'_>, lasts: Option<Duration>) -> Result<Vec<Plan>, Problem> {
    let address = actions::new_address(step)?;
    let plan = |master| {
        let Draft { actions, names } = only_action(step, actions::candidates(step, cast, master))?;
        let undo = lasts.iter().flat_map(|_| &actions);
        let undo = undo.flat_map(|action| action.undo(cast.nodes.len(), address)).collect();
        let master = names.iter().any(|name| matches!(name, Name::Master)).then_some(master);
        Ok(Plan { master, actions, undo, names })
    };
    match plan(NodeId(0)) {
        Ok(fixed @ Plan { master: None, .. }) => Ok(vec![fixed]),
        // A link from "master" to a node makes no sense while that node is the master.
        first => match Vec::from_iter(cast.data_nodes().flat_map(plan)) {
            none if none.is_empty() => first.map(|_| none),
            plans => Ok(plans),
        },
    }
}

fn key<T>(name: &'static str, value: &Option<Located<T>>) -> Key {
    (name, value.as_ref().map(Located::span))
}

/// Each option, with the actions that take it.
fn option_keys(step: &raw::Step) -> [(Key, &'static [&'static str]); 17] {
    [
        (key("for", &step.span), &LASTING),
        (key("tear", &step.tear), &["power-off"]),
        (key("config", &step.config), &["start"]),
        (key("server", &step.server), &["start"]),
        (key("new-address", &step.new_address), &["start"]),
        (key("resolves", &step.resolves), &["start"]),
        (key("by", &step.by), &["clock"]),
        (key("one-way", &step.one_way), &["cut"]),
        (key("latency", &step.latency), &["slow-link"]),
        (key("bandwidth", &step.bandwidth), &["slow-link"]),
        (key("fsync", &step.fsync), &["slow-disk"]),
        (key("file", &step.file), &["corrupt"]),
        (key("how", &step.how), &["corrupt"]),
        (key("slots", &step.slots), &["reshard"]),
        (key("send", &step.send), &["on"]),
        (key("reply", &step.reply), &["on"]),
        (key("error", &step.error), &["on"]),
    ]
}

fn check_keys(step: &RawStep, actions: &[Candidate]) -> Result<(), Problem> {
    for last in [key("after", &step.after), key("once", &step.once)] {
        at_most_one(&[key("at", &step.at), key("when", &step.when), last])?;
    }
    at_most_one(&[key("reply", &step.reply), key("error", &step.error)])?;
    let action = at_most_one(&actions.iter().map(|(key, _)| key.clone()).collect::<Vec<_>>())?;
    let restarts = step.span.is_some() && action.is_some_and(|action| STOPS.contains(&action));
    for ((option, span), actions) in option_keys(step) {
        // Settings build on each other in the order of their steps, so they need one of their own.
        let is_of_restart = restarts && actions == ["start"] && option != "config";
        if let Some(span) = span
            && !is_of_restart
            && !action.is_some_and(|action| actions.contains(&action))
        {
            let actions = actions.join("` or `");
            return Err(Problem::new(span, format!("`{option}` goes only with `{actions}`")));
        }
    }
    Ok(())
}

fn at_most_one(keys: &[Key]) -> Result<Option<&'static str>, Problem> {
    let mut present = keys.iter().filter_map(|(name, span)| Some((*name, span.clone()?)));
    match (present.next(), present.next()) {
        (Some((first, a)), Some((second, b))) => {
            let later = if a.start > b.start { a } else { b };
            Err(Problem::new(later, format!("one step cannot have both `{first}` and `{second}`")))
        }
        (only, _) => Ok(only.map(|(name, _)| name)),
    }
}

fn only_action(step: &RawStep, actions: Vec<Candidate>) -> Result<Draft, Problem> {
    let names: Vec<_> = actions.iter().map(|((name, _), _)| *name).collect();
    actions.into_iter().find_map(|(_, action)| action).unwrap_or_else(|| {
        Err(step.problem("the step does nothing").help(format!("add one of {}", names.join(", "))))
    })
}
