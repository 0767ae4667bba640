//! The `steps` array. A step has one trigger, one action, and that action's options.

use std::ops::Range;
use std::time::Duration;

use lastwrite_base::CrashPoint;
use lastwrite_config::Config;

use super::error::{Problem, quoted};
use super::nodes;
use super::quantity::{clock_step_ms, no_later_than, time, time_range};
use super::raw::{self, Links, Located, Reply, Text};
use crate::step::Timing;
use crate::{
    Action, Damage, Direction, DiskFault, Expected, NodeId, NodeSpec, Step, Trigger, Unsynced,
    limits,
};

type RawStep = Located<raw::Step>;
/// A key of a step, and where it is if the step has it.
type Key = (&'static str, Option<Range<usize>>);

pub(super) fn resolve(
    raw: &[RawStep],
    nodes: &[NodeSpec],
    duration: Duration,
) -> Result<(Vec<Step>, Vec<Timing>), Problem> {
    let (mut steps, mut timings) = (Vec::<Step>::new(), Vec::new());
    for step in raw {
        check_keys(step)?;
        let previous = steps.last().map(|step| step.trigger);
        let timing = timing(step, previous, nodes)?;
        // Until the seed draws, each step is as late as it may be.
        let trigger = timing.trigger(previous, |range| *range.end());
        if let (Trigger::At(time) | Trigger::After(time), Some(text)) =
            (trigger, step.at.as_ref().or(step.after.as_ref()))
        {
            no_later_than(duration, time, text)?;
        }
        steps.push(Step { trigger, action: action(step, nodes)? });
        timings.push(timing);
    }
    carry_configs_forward(raw, &mut steps, nodes)?;
    Ok((steps, timings))
}

fn key<T>(name: &'static str, value: &Option<Located<T>>) -> Key {
    (name, value.as_ref().map(Located::span))
}

fn action_keys(step: &raw::Step) -> [Key; 19] {
    [
        key("kill", &step.kill),
        key("power-off", &step.power_off),
        key("shutdown", &step.shutdown),
        key("start", &step.start),
        key("pause", &step.pause),
        key("resume", &step.resume),
        key("clock", &step.clock),
        key("cut", &step.cut),
        key("sever", &step.sever),
        key("isolate", &step.isolate),
        key("heal", &step.heal),
        key("stall-fsync", &step.stall_fsync),
        key("fail-fsync", &step.fail_fsync),
        key("fill-disk", &step.fill_disk),
        key("corrupt", &step.corrupt),
        key("wipe-disk", &step.wipe_disk),
        key("promote", &step.promote),
        key("follow", &step.follow),
        key("on", &step.on),
    ]
}

/// Each option, with the actions that take it.
fn option_keys(step: &raw::Step) -> [(Key, &'static [&'static str]); 10] {
    [
        (key("tear", &step.tear), &["power-off"]),
        (key("config", &step.config), &["start"]),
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

fn check_keys(step: &RawStep) -> Result<(), Problem> {
    at_most_one(&[key("at", &step.at), key("when", &step.when), key("after", &step.after)])?;
    at_most_one(&[key("reply", &step.reply), key("error", &step.error)])?;
    let action = at_most_one(&action_keys(step))?;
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

fn action(step: &RawStep, nodes: &[NodeSpec]) -> Result<Action, Problem> {
    let node = |name: &Text| nodes::find(nodes, name);
    let data_node = |name: &Text| nodes::find_data_node(nodes, name);
    let pair =
        |names: &Located<[Text; 2]>| distinct(node(&names[0])?, node(&names[1])?, names.span());
    let is_set = |switch: &Option<Located<bool>>| switch.as_deref() == Some(&true);
    let disk_fault = |name, fault| {
        let span = step.span.as_ref().map(|span| time(span, limits::SPAN)).transpose()?;
        Ok::<_, Problem>(Action::DiskFault { node: node(name)?, fault, span })
    };
    use raw::Step as Has;
    Ok(match &**step {
        Has { kill: Some(name), .. } => Action::Kill(node(name)?),
        Has { power_off: Some(name), tear, .. } => {
            let unsynced = if is_set(tear) { Unsynced::Torn } else { Unsynced::Dropped };
            Action::PowerOff { node: node(name)?, unsynced }
        }
        Has { shutdown: Some(name), .. } => Action::Shutdown(node(name)?),
        Has { start: Some(name), config: Some(_), .. } => {
            Action::Start { node: data_node(name)?, config: None }
        }
        Has { start: Some(name), .. } => Action::Start { node: node(name)?, config: None },
        Has { pause: Some(name), .. } => Action::Pause(node(name)?),
        Has { resume: Some(name), .. } => Action::Resume(node(name)?),
        Has { clock: Some(name), by: Some(by), .. } => {
            Action::Clock { node: node(name)?, by_ms: clock_step_ms(by)? }
        }
        Has { cut: Some(names), one_way, .. } => {
            let direction = if is_set(one_way) { Direction::OneWay } else { Direction::Both };
            pair(names).map(|(from, to)| Action::Cut { from, to, direction })?
        }
        Has { sever: Some(names), .. } => pair(names).map(|(a, b)| Action::Sever(a, b))?,
        Has { isolate: Some(name), .. } => Action::Isolate(node(name)?),
        Has { heal: Some(links), .. } => heal(links, nodes)?,
        Has { stall_fsync: Some(name), .. } => disk_fault(name, DiskFault::StallFsync)?,
        Has { fail_fsync: Some(name), .. } => disk_fault(name, DiskFault::FailFsync)?,
        Has { fill_disk: Some(name), .. } => disk_fault(name, DiskFault::Full)?,
        Has { corrupt: Some(name), file: Some(file), how, .. } => {
            let how = how.as_deref().copied().unwrap_or(Damage::FlipValue);
            Action::Corrupt { node: data_node(name)?, file: **file, how }
        }
        Has { wipe_disk: Some(name), .. } => Action::WipeDisk(node(name)?),
        Has { promote: Some(name), .. } => Action::Promote(data_node(name)?),
        Has { follow: Some(names), .. } => {
            let (replica, master) =
                distinct(data_node(&names[0])?, data_node(&names[1])?, names.span())?;
            Action::Follow { replica, master }
        }
        Has { on: Some(name), send: Some(text), .. } => {
            Action::Send { node: node(name)?, command: command(text)?, expected: expected(step) }
        }
        _ => return Err(incomplete(step)),
    })
}

fn incomplete(step: &RawStep) -> Problem {
    match &**step {
        raw::Step { clock: Some(_), .. } => step.problem("`clock` needs `by`, such as \"-30s\""),
        raw::Step { corrupt: Some(_), .. } => {
            step.problem("`corrupt` needs `file`: \"aof\", \"rdb\" or \"manifest\"")
        }
        raw::Step { on: Some(_), .. } => step.problem("`on` needs `send`, such as \"GET k\""),
        _ => {
            let actions = action_keys(step).map(|(name, _)| name).join(", ");
            step.problem("the step does nothing").help(format!("add one of {actions}"))
        }
    }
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
        if let (Some(directives), Action::Start { node, config }) = (&raw.config, &mut step.action)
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
