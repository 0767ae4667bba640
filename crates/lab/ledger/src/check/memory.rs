//! A master that is far over `maxmemory` evicts, or refuses to grow.

use lastwrite_history::{Effect, Operation};
use lastwrite_scenario::ViolationKind;
use lastwrite_verdict::Check;
use lastwrite_verdict::words::seconds;

use super::{CheckedRun, until_violated};

pub(super) fn limit(run: &CheckedRun) -> Vec<Check> {
    let is_limited = run.scenario.may_have(|config| config.maxmemory > 0);
    let adds_data = |write: &&Operation| {
        matches!(write.effect, Effect::Set { .. } | Effect::SetExpiring { .. })
    };
    let writes = run.acknowledged_writes().filter(|_| is_limited).filter(adds_data);
    until_violated(writes.filter_map(|write| limit_for(run, write)))
}

fn limit_for(run: &CheckedRun, write: &Operation) -> Option<Check> {
    let (node, sent, at) = (run.history.node_of(write), write.sent.at, write.answered()?.at);
    let record = &run.ledger.nodes[node.0];
    let limit = record.config().maxmemory;
    let is_in_force = run.settings.always(node, sent..=at, |it| it.maxmemory == limit);
    if limit == 0 || !is_in_force || record.is_opaque || record.follows_in(sent..=at) {
        return None;
    }
    if !record.overfull.iter().any(|span| span.start < sent && at <= span.end) {
        return Some(Check::Held);
    }
    let (when, name, key) = (seconds(at), run.name(node), write.effect.key()?);
    let detail = format!("at {when}, {name} took {key} far over maxmemory, and evicted nothing");
    Some(Check::violated(ViolationKind::Confirmation, node, at, detail))
}
