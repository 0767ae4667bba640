//! The audit checks itself: it read a master, and every loss has a cause.

use lastwrite_scenario::{Cause, NodeId, ViolationKind};
use lastwrite_verdict::words::{count, seconds};
use lastwrite_verdict::{Check, Excuse, Loss};

use super::CheckedRun;

/// The verdict is only as good as the choice of the node that was read.
pub(super) fn wrong_master(run: &CheckedRun) -> Vec<Check> {
    let Some(read) = run.read else { return vec![Check::Excused(Excuse::NoFinalRead)] };
    let check = |&node: &NodeId| {
        if !run.ledger.nodes[node.0].is_replica() {
            return Check::Held;
        }
        let detail =
            format!("{} was read as the surviving master, but is a replica", run.name(node));
        Check::violated(ViolationKind::Unexplained, node, read.at, detail)
    };
    read.masters.iter().map(check).collect()
}

pub(super) fn losses(run: &CheckedRun) -> Vec<Check> {
    let causeless = run.losses.iter().filter(|loss| loss.cause == Cause::Unexplained);
    let violation = |loss @ Loss { node: name, first_key, why, .. }: &Loss| {
        let (node, at) = run.place_of(loss);
        let (writes, from) = (count(loss.count, "write"), seconds(at));
        let detail =
            format!("{name} acknowledged {writes} from {from} on, first to {first_key}: {why}");
        Check::violated(ViolationKind::Unexplained, node, at, detail)
    };
    let checks: Vec<_> = causeless.map(violation).collect();
    // A loss that only the verdict sees has no cause either, and is reported once.
    if checks.is_empty() { run.disagreements.clone() } else { checks }
}
