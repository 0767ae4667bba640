//! The `steps` array. A step has one trigger, one action, and that action's options.

use std::ops::Range;
use std::time::Duration;

use lastwrite_base::CrashPoint;
use lastwrite_config::Config;
use lastwrite_disk::DiskFault;

use super::error::{Problem, quoted};
use super::nodes;
use super::quantity::{clock_step_ms, no_later_than, time, time_range};
use super::raw::{self, Links, Located, Reply, Text};
use crate::step::Timing;
use crate::{
    Action, Damage, Direction, Expected, NodeId, NodeSpec, Step, Trigger, Unsynced, limits,
};

type RawStep = Located<raw::Step>;
/// A key of a step, and where it is if the step has it.
type Key = (&'static str, Option<Range<usize>>);
/// The key of an action, and what it means if the step has it.
type Candidate = (Key, Option<Result<Action, Problem>>);

pub(super) fn resolve(
    raw: &[RawStep],
    nodes: &[NodeSpec],
    duration: Duration,
) -> Result<(Vec<Step>, Vec<Timing>), Problem> {
    let (mut steps, mut timings) = (Vec::<Step>::new(), Vec::new());
    for step in raw {
        let actions = actions(step, nodes);
        check_keys(step, &actions)?;
        let previous = steps.last().map(|step| step.trigger);
        let timing = timing(step, previous, nodes)?;
        // Until the seed draws, each step is as late as it may be.
        let trigger = timing.trigger(previous, |range| *range.end());
        if let (Trigger::At(time) | Trigger::After(time), Some(text)) =
            (trigger, step.at.as_ref().or(step.after.as_ref()))
        {
            no_later_than(duration, time, text)?;
        }
        steps.push(Step { trigger, action: only_action(step, actions)? });
        timings.push(timing);
    }
    carry_configs_forward(raw, &mut steps, nodes)?;
    Ok((steps, timings))
}

fn key<T>(name: &'static str, value: &Option<Located<T>>) -> Key {
    (name, value.as_ref().map(Located::span))
}

/// Each option, with the actions that take it.
fn option_keys(step: &raw::Step) -> [(Key, &'static [&'static str]); 11] {
    [
        (key("tear", &step.tear), &["power-off"]),
        (key("config", &step.config), &["start"]),
        (key("server", &step.server), &["start"]),
        (key("by", &step.by), &["clock"]),
        (key("one-way", &step.one_way), &["cut"]),
        (key("for", &step.span), &["stall-fsync", "fail-fsync", "fill-disk"]),
        (key("file", &step.file), &["corrupt"]),
        (key("how", &step.how), &["corrupt"]),
        (key("send", &step.send), &["on"]),
        (key("reply", &step.reply), &["on"]),
        (key("error", &step.error), &["on"]),
    ]
}

fn check_keys(step: &RawStep, actions: &[Candidate]) -> Result<(), Problem> {
    at_most_one(&[key("at", &step.at), key("when", &step.when), key("after", &step.after)])?;
    at_most_one(&[key("reply", &step.reply), key("error", &step.error)])?;
    let action = at_most_one(&actions.iter().map(|(key, _)| key.clone()).collect::<Vec<_>>())?;
    for ((option, span), actions) in option_keys(step) {
        if let Some(span) = span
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

fn timing(
    step: &RawStep,
    previous: Option<Trigger>,
    nodes: &[NodeSpec],
) -> Result<Timing, Problem> {
    match (&step.at, &step.when, &step.after) {
        (Some(at), ..) => Ok(Timing::At(time_range(at, limits::OFFSET)?)),
        (_, Some(when), _) => crash_point(when, nodes),
        (.., Some(after)) if previous.is_none() => {
            Err(after.problem("`after` counts from the step before, and this is the first"))
        }
        (.., Some(after)) => Ok(Timing::After(time_range(after, limits::OFFSET)?)),
        _ => Err(step.problem("the step needs `at`, `when` or `after`")),
    }
}

fn crash_point(when: &Text, nodes: &[NodeSpec]) -> Result<Timing, Problem> {
    let Some((node, point)) = when.split_once(':') else {
        let cause = format!("{} does not name a node and a crash point", quoted(when));
        return Err(when.problem(cause).help("write both, as in \"a: save.renamed\""));
    };
    let node = nodes::find_at(nodes, node.trim(), when.span())?;
    let node = nodes::unless_sentinel(nodes, node, when)?;
    let point = CrashPoint::from_name(point.trim()).ok_or_else(|| {
        let valid = CrashPoint::ALL.iter().map(|point| point.name());
        Problem::unknown(when.span(), "crash point", point.trim(), valid)
    })?;
    Ok(Timing::When(node, point))
}

/// One row for each key that names an action.
fn actions(step: &RawStep, nodes: &[NodeSpec]) -> Vec<Candidate> {
    let node = |name: &Text| nodes::find(nodes, name);
    let data_node = |name: &Text| nodes::find_data_node(nodes, name);
    let pair =
        |names: &Located<[Text; 2]>| distinct(node(&names[0])?, node(&names[1])?, names.span());
    let is_set = |switch: &Option<Located<bool>>| switch.as_deref() == Some(&true);
    let disk_fault = |name: &Text, fault| {
        let span = step.span.as_ref().map(|span| time(span, limits::SPAN)).transpose()?;
        Ok(Action::DiskFault { node: node(name)?, fault, span })
    };
    vec![
        row("kill", &step.kill, |name| node(name).map(Action::Kill)),
        row("power-off", &step.power_off, |name| {
            let unsynced = if is_set(&step.tear) { Unsynced::Torn } else { Unsynced::Dropped };
            Ok(Action::PowerOff { node: node(name)?, unsynced })
        }),
        row("shutdown", &step.shutdown, |name| node(name).map(Action::Shutdown)),
        row("start", &step.start, |name| {
            let node = if step.config.is_some() { data_node(name)? } else { node(name)? };
            Ok(Action::Start { node, config: None, program: None })
        }),
        row("pause", &step.pause, |name| node(name).map(Action::Pause)),
        row("resume", &step.resume, |name| node(name).map(Action::Resume)),
        row("clock", &step.clock, |name| {
            let by = step
                .by
                .as_ref()
                .ok_or_else(|| step.problem("`clock` needs `by`, such as \"-30s\""))?;
            Ok(Action::Clock { node: node(name)?, by_ms: clock_step_ms(by)? })
        }),
        row("cut", &step.cut, |names| {
            let direction = if is_set(&step.one_way) { Direction::OneWay } else { Direction::Both };
            pair(names).map(|(from, to)| Action::Cut { from, to, direction })
        }),
        row("sever", &step.sever, |names| pair(names).map(|(a, b)| Action::Sever(a, b))),
        row("isolate", &step.isolate, |name| node(name).map(Action::Isolate)),
        row("heal", &step.heal, |links| heal(links, nodes)),
        row("stall-fsync", &step.stall_fsync, |name| disk_fault(name, DiskFault::StallFsync)),
        row("fail-fsync", &step.fail_fsync, |name| disk_fault(name, DiskFault::FailFsync)),
        row("fill-disk", &step.fill_disk, |name| disk_fault(name, DiskFault::Full)),
        row("corrupt", &step.corrupt, |name| {
            let missing =
                || step.problem("`corrupt` needs `file`: \"aof\", \"rdb\" or \"manifest\"");
            let file = *step.file.as_deref().ok_or_else(missing)?;
            let how = step.how.as_deref().copied().unwrap_or(Damage::FlipValue);
            Ok(Action::Corrupt { node: data_node(name)?, file, how })
        }),
        row("wipe-disk", &step.wipe_disk, |name| node(name).map(Action::WipeDisk)),
        row("promote", &step.promote, |name| data_node(name).map(Action::Promote)),
        row("follow", &step.follow, |names| {
            let nodes = distinct(data_node(&names[0])?, data_node(&names[1])?, names.span());
            nodes.map(|(replica, master)| Action::Follow { replica, master })
        }),
        row("on", &step.on, |name| {
            let missing = || step.problem("`on` needs `send`, such as \"GET k\"");
            let text = step.send.as_ref().ok_or_else(missing)?;
            Ok(Action::Send {
                node: node(name)?,
                command: command(text)?,
                expected: expected(step),
            })
        }),
    ]
}

fn row<T>(
    name: &'static str,
    value: &Option<Located<T>>,
    parse: impl FnOnce(&Located<T>) -> Result<Action, Problem>,
) -> Candidate {
    (key(name, value), value.as_ref().map(parse))
}

fn only_action(step: &RawStep, actions: Vec<Candidate>) -> Result<Action, Problem> {
    let names: Vec<_> = actions.iter().map(|((name, _), _)| *name).collect();
    actions.into_iter().find_map(|(_, action)| action).unwrap_or_else(|| {
        Err(step.problem("the step does nothing").help(format!("add one of {}", names.join(", "))))
    })
}

fn distinct(a: NodeId, b: NodeId, span: Range<usize>) -> Result<(NodeId, NodeId), Problem> {
    if a == b {
        return Err(Problem::new(span, "the step needs two different nodes"));
    }
    Ok((a, b))
}

fn heal(links: &Located<Links>, nodes: &[NodeSpec]) -> Result<Action, Problem> {
    let node = |name| nodes::find_at(nodes, name, links.span());
    match &**links {
        Links::All(word) if word == "all" => Ok(Action::HealAll),
        Links::All(_) => Err(links.problem("`heal` takes \"all\", or two nodes as [\"a\", \"b\"]")),
        Links::Between([a, b]) => {
            distinct(node(a)?, node(b)?, links.span()).map(|(a, b)| Action::Heal(a, b))
        }
    }
}

fn command(text: &Text) -> Result<Vec<Vec<u8>>, Problem> {
    let words = lastwrite_resp::split_args(text.as_bytes()).map_err(|cause| text.problem(cause))?;
    if words.is_empty() {
        return Err(text.problem("`send` is empty"));
    }
    Ok(words)
}

fn expected(step: &raw::Step) -> Option<Expected> {
    let error = step.error.as_ref().map(|prefix| Expected::Error(prefix.to_string()));
    error.or(step.reply.as_deref().map(expected_reply))
}

fn expected_reply(reply: &Reply) -> Expected {
    match reply {
        Reply::Integer(number) => Expected::Integer(*number),
        Reply::Text(text) if text == "(nil)" => Expected::Nil,
        Reply::Text(text) => Expected::Text(text.clone()),
        Reply::Array(items) => Expected::Array(items.iter().map(expected_reply).collect()),
    }
}

/// The `config` of a `start` edits the node's settings, so each builds on the ones before it: in
/// order of time where the steps have times, and otherwise in file order.
fn carry_configs_forward(
    raw: &[RawStep],
    steps: &mut [Step],
    nodes: &[NodeSpec],
) -> Result<(), Problem> {
    let mut configs: Vec<Config> = nodes.iter().map(|node| node.config.clone()).collect();
    let mut latest = Duration::ZERO;
    let mut ordered = Vec::new();
    for (raw, step) in raw.iter().zip(steps) {
        if let Trigger::At(time) = step.trigger {
            latest = time;
        }
        ordered.push((latest, raw, step));
    }
    ordered.sort_by_key(|(time, ..)| *time);
    for (_, raw, step) in ordered {
        if let (Some(directives), Action::Start { node, config, .. }) =
            (&raw.config, &mut step.action)
        {
            nodes::configure(&mut configs[node.0], directives)?;
            let next = &mut configs[node.0];
            if next.lossless && !nodes[node.0].config.lossless {
                return Err(raw.problem("lossless cannot be turned on by a step"));
            }
            if let Some((_, why)) = next.lossless_conflict() {
                return Err(raw.problem(why));
            }
            next.imply_lossless();
            *config = Some(Box::new(configs[node.0].clone()));
        }
    }
    Ok(())
}
