//! The steps as they fired, merged with what the nodes made of them.

use std::time::Duration;

use lastwrite_history::{Answer, Effect, History, show_reply};
use lastwrite_scenario::{Action, FiredStep, Scenario, Trigger};

use crate::outcome::TimelineEntry;
use crate::words::seconds;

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
    for &FiredStep { index, at, .. } in history.steps() {
        let step = &scenario.steps[index];
        let mut text = step.action.describe(scenario);
        if let Trigger::When(node, point) = step.trigger {
            text += &format!(" as {} reaches {point}", scenario.node(node).name);
        }
        if let Action::Send { node, command, .. } = &step.action {
            let effect = Effect::Command(command.clone());
            let sent = commands.iter().position(|sent| {
                history.node_of(sent) == *node && sent.effect == effect && at <= sent.sent.at
            });
            text += &tell_answer(sent.and_then(|sent| commands.remove(sent).answer.as_ref()), at);
        }
        let steps = match step.trigger {
            Trigger::When(..) | Trigger::After(Duration::ZERO) => &mut at_points,
            Trigger::At(_) | Trigger::After(_) => &mut timed,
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
