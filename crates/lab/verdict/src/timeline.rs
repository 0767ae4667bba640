//! The steps as they fired, merged with what the nodes made of them.

use std::time::Duration;

use lastwrite_history::{Answer, Effect, History, show_reply};
use lastwrite_scenario::{Action, FiredStep, Scenario, Trigger};

use crate::outcome::TimelineEntry;
use crate::words::{list, seconds};

const LONGEST_REPLY: usize = 60;
/// A reply that takes longer is given with its time.
const PROMPT: Duration = Duration::from_millis(100);

pub(crate) fn timeline(
    scenario: &Scenario,
    history: &History,
    of_nodes: &[TimelineEntry],
) -> Vec<TimelineEntry> {
    let is_command = |effect: &Effect| matches!(effect, Effect::Command(_));
    let mut commands: Vec<_> =
        history.operations().iter().filter(|sent| is_command(&sent.effect)).collect();
    let (mut timed, mut at_points) = (Vec::new(), Vec::new());
    for &FiredStep { index, at, ref actions, ref words, is_undo, .. } in history.steps() {
        let (mut text, trigger) = (words.clone(), Some(scenario.steps[index].trigger));
        let trigger = trigger.filter(|_| !is_undo);
        match trigger {
            Some(Trigger::When(node, point)) => {
                text += &format!(" as {} reaches {point}", scenario.node(node).name);
            }
            Some(Trigger::Once(condition, Duration::ZERO)) => {
                let names = Vec::from_iter(condition.nodes().map(|it| &scenario.node(it).name));
                let are = if names.len() == 1 { "is" } else { "are" };
                text = format!("{} {are} {}, so {text}", list(names), condition.state);
            }
            _ => {}
        }
        let mut answers = Vec::new();
        for action in actions {
            let Action::Send { node, command, .. } = action else { continue };
            let effect = Effect::Command(command.clone());
            let sent = commands.iter().position(|sent| {
                history.node_of(sent) == *node && sent.effect == effect && at <= sent.sent.at
            });
            answers.push(tell_answer(sent.and_then(|it| commands.remove(it).answer.as_ref()), at));
        }
        answers.dedup();
        text += &answers.concat();
        let steps = match trigger {
            Some(Trigger::When(..) | Trigger::Once(..) | Trigger::After(Duration::ZERO)) => {
                &mut at_points
            }
            Some(Trigger::At(_) | Trigger::After(_)) | None => &mut timed,
        };
        steps.push(TimelineEntry { at, text });
    }
    // In any one instant, a step at a crash point follows from what the nodes did.
    let mut timeline = [timed, of_nodes.to_vec(), at_points].concat();
    timeline.sort_by_key(|entry| entry.at);
    timeline
}

fn tell_answer(answer: Option<&Answer>, fired: Duration) -> String {
    let Some(Answer { stamp, reply }) = answer else { return ", and does not answer".to_owned() };
    let mut reply = show_reply(reply);
    if let Some((end, _)) = reply.char_indices().nth(LONGEST_REPLY) {
        reply.replace_range(end.., "...");
    }
    let when = if stamp.at > fired + PROMPT {
        format!(" at {}", seconds(stamp.at))
    } else {
        String::new()
    };
    format!(", and answers{when} with {reply}")
}
