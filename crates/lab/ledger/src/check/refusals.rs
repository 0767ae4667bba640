//! A master says that it lacks replicas only if it does.

use std::time::Duration;

use lastwrite_history::Operation;
use lastwrite_resp::Frame;
use lastwrite_scenario::{NodeId, ViolationKind};
use lastwrite_verdict::words::{count, seconds};
use lastwrite_verdict::{Check, Excuse};

use super::durability::was_blocked;
use super::links::may_time_out;
use super::{CheckedRun, commands};

/// A replica acknowledges each second, and Redis looks at that once a second.
const CALM: Duration = Duration::from_secs(3);
/// So many steps must fit into a second, or an acknowledgement may rightly be late.
const STEPS_IN_A_SECOND: u32 = 8;

/// One check is enough, and the next refusal would have the same excuse.
pub(super) fn for_lack_of_replicas(run: &CheckedRun) -> Vec<Check> {
    let is_refused = |it: &&Operation| match it.reply() {
        Some(Frame::Error(error)) => error.starts_with("NOREPLICAS"),
        _ => false,
    };
    let applies = !run.scenario.has_binaries() && run.scenario.dataset.is_none();
    let mut refusals = run.history.operations().iter().filter(|_| applies).filter(is_refused);
    let commanded_at = Vec::from_iter(commands(run.history).map(|(command, _)| command.sent.at));
    Vec::from_iter(refusals.find_map(|write| needless(run, write, &commanded_at)))
}

fn needless(run: &CheckedRun, write: &Operation, commanded_at: &[Duration]) -> Option<Check> {
    let (master, at) = (run.history.node_of(write), write.answered()?.at);
    let since = write.sent.at.saturating_sub(CALM);
    let is_calm = |node: NodeId| !run.ledger.faults.touched(node, since..=at, |_| true);
    let is_in_touch = |replica: &NodeId| {
        let mut links = run.ledger.nodes[replica.0].links.iter();
        links.any(|it| it.master == Some(master) && it.span.start <= since && at < it.span.end)
            && is_calm(*replica)
            && !run.outages.delayed(*replica, master, since..=at)
    };
    let replicas = run.scenario.data_nodes().filter(is_in_touch).count();
    let has_stayed = run.ledger.nodes[master.0].keeps_its_data(since..at)
        && !run.ledger.nodes[master.0].follows_in(since..=at);
    let is_enough = run.settings.always(master, since..=at, |config| {
        let members = if config.lossless { config.lossless_members.majority() } else { 1 };
        replicas >= config.min_replicas_to_write && replicas + 1 >= members
    });
    // A replica learns only later that its master has hung up.
    let mut hang_ups = run.ledger.nodes[master.0].overflows.iter().chain(commanded_at);
    let has_hung_up = hang_ups.any(|it| (since..=at).contains(it));
    if !is_enough || !has_stayed || !is_calm(master) || has_hung_up {
        return None;
    }
    let (nodes, second) = (|| run.scenario.data_nodes(), Duration::from_secs(1));
    let is_slow = nodes().any(|it| run.ledger.nodes[it.0].longest_tick() * 2 > second)
        || may_time_out(run)
        || run.slowest_step() * STEPS_IN_A_SECOND > second;
    let is_held_up = run.may_be_paused_by(at) || nodes().any(|it| was_blocked(run, it, since, at));
    let excuse = Excuse::first_of([
        (is_slow, Excuse::Settings),
        (nodes().any(|it| run.moves_clock(it)), Excuse::Fault),
        (is_held_up, Excuse::UserCommand),
    ]);
    Some(excuse.map(Check::Excused).unwrap_or_else(|| {
        let (when, name) = (seconds(at), run.name(master));
        let replicas = count(replicas as u64, "replica");
        let detail = format!("at {when}, {name} answered NOREPLICAS, with {replicas} in touch");
        Check::violated(ViolationKind::Progress, master, at, detail)
    }))
}
