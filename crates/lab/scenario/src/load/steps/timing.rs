//! When a step fires, and how often.

use std::time::Duration;

use lastwrite_base::CrashPoint;

use super::RawStep;
use crate::load::error::{Problem, quoted};
use crate::load::groups::Cast;
use crate::load::nodes;
use crate::load::quantity::{time, time_range};
use crate::load::raw::Text;
use crate::step::Timing;
use crate::{Condition, Named, NodeState, Repeat, Trigger, limits};

pub(super) fn timing(step: &RawStep, is_first: bool, cast: &Cast<'_>) -> Result<Timing, Problem> {
    let delay = step.after.as_ref().map(|after| time_range(after, limits::OFFSET));
    match (&step.at, &step.when, &step.once, &step.after) {
        (Some(at), ..) => Ok(Timing::At(time_range(at, limits::OFFSET)?)),
        (_, Some(when), ..) => crash_point(when, cast),
        (_, _, Some(once), _) => {
            let delay = delay.transpose()?.unwrap_or(Duration::ZERO..=Duration::ZERO);
            Ok(Timing::Once(condition(once, !is_first, cast)?, delay))
        }
        (.., Some(after)) if is_first => {
            Err(after.problem("`after` counts from the step before, and this is the first"))
        }
        _ => {
            let missing = || step.problem("the step needs `at`, `when`, `once` or `after`");
            delay.ok_or_else(missing)?.map(Timing::After)
        }
    }
}

pub(super) fn repeat(
    step: &RawStep,
    trigger: Trigger,
    lasts: Option<Duration>,
    duration: Duration,
) -> Result<Repeat, Problem> {
    let (text, times) = match (&step.every, &step.times) {
        (None, None) => return Ok(Repeat::ONCE),
        (None, Some(times)) => return Err(times.problem("`times` needs `every`, such as \"10s\"")),
        (Some(every), times) => (every, times),
    };
    let every = time(text, limits::SPAN)?;
    let first = if let Trigger::At(time) = trigger { time } else { Duration::ZERO };
    let most = (duration - first).as_nanos() / every.as_nanos() + 1;
    let Some(times) = times else {
        let problem = text.problem("the step would repeat without end");
        return Err(problem.help(format!("add `times`: up to {most} fit into the duration")));
    };
    if u128::from(**times) > most {
        let cause = format!("only {most} of these fit into the duration of {duration:?}");
        return Err(times.problem(cause).help("lower `times`, or raise `duration`"));
    }
    if lasts > Some(every) {
        let problem = text.problem("the step would fire again before its `for` is over");
        return Err(problem.help("`every` counts from one beginning to the next: raise it"));
    }
    Ok(Repeat { every, times: **times })
}

/// Splits "a: word". `example` shows what to write.
fn node_and_word<'a>(text: &'a Text, what: &str, example: &str) -> Result<[&'a str; 2], Problem> {
    match text.split_once(':').map(|(node, word)| [node.trim(), word.trim()]) {
        Some(["master", word]) => {
            let problem =
                text.problem("a step cannot wait for \"master\", who may change meanwhile");
            Err(problem.help(format!("name the node, as in \"a: {word}\"")))
        }
        Some(both) => Ok(both),
        None => {
            let cause = format!("{} does not name a node and a {what}", quoted(text));
            Err(text.problem(cause).help(format!("write both, as in \"{example}\"")))
        }
    }
}

fn crash_point(when: &Text, cast: &Cast<'_>) -> Result<Timing, Problem> {
    let [node, point] = node_and_word(when, "crash point", "a: save.renamed")?;
    let node = nodes::find_at(cast.nodes, node, when.span())?;
    let node = nodes::unless_sentinel(cast.nodes, node, when)?;
    Ok(Timing::When(node, named::<CrashPoint>(when, "crash point", point)?))
}

fn condition(once: &Text, follows_a_step: bool, cast: &Cast<'_>) -> Result<Condition, Problem> {
    let [name, state] = node_and_word(once, "state", "c: synced")?;
    let (subject, state) = (cast.find(name, once.span(), None)?, named(once, "state", state)?);
    let has_role = !matches!(state, NodeState::Up | NodeState::Down);
    let nodes = subject.members.iter().filter_map(|member| member.node());
    let nodes = nodes.filter(|node| !(has_role && cast.nodes[node.0].is_sentinel()));
    match nodes.map(|node| 1 << node.0).sum() {
        0 => Err(once.problem(format!("{} has no node that can be {state}", quoted(name)))),
        nodes => Ok(Condition { nodes, state, follows_a_step }),
    }
}

fn named<T: Named>(place: &Text, kind: &str, word: &str) -> Result<T, Problem> {
    let valid = T::ALL.iter().map(|it| it.name());
    let found = T::ALL.iter().find(|it| it.name() == word);
    found.copied().ok_or_else(|| Problem::unknown(place.span(), kind, word, valid))
}
