//! What a scenario needs before its nodes can be the members of a `lossless` group.

use lastwrite_config::FEWEST_MEMBERS;

use super::error::Problem;
use super::raw;
use crate::{NodeId, NodeSpec};

/// `nodes` are without the Sentinels.
pub(super) fn check(raw: &raw::Scenario, nodes: &[NodeSpec]) -> Result<(), Problem> {
    if !nodes.iter().any(|node| node.config.lossless) {
        return Ok(());
    }
    let master = nodes.iter().position(|node| node.master.is_none()).map(NodeId);
    for (index, ((name, _), node)) in raw.nodes.0.iter().zip(nodes).enumerate() {
        if !node.config.lossless {
            let problem = name.problem(format!("{} does not speak lossless", node.name));
            return Err(problem.help("every node is a member, so set lossless under [config]"));
        }
        if let Some((_, why)) = node.config.lossless_conflict() {
            return Err(name.problem(why));
        }
        if master != Some(NodeId(index)) && node.master != master {
            return Err(name.problem("under lossless, every replica follows the one master"));
        }
    }
    if nodes.len() < FEWEST_MEMBERS {
        return Err(raw.nodes.problem(format!("lossless needs {FEWEST_MEMBERS} nodes or more")));
    }
    if let Some(moved) = raw.steps.iter().flatten().find_map(|step| step.new_address.as_ref()) {
        return Err(moved.problem("the members of a lossless group keep their addresses"));
    }
    if raw.sentinel.is_none() {
        let problem = raw.nodes.problem("lossless needs Sentinels, to elect a leader");
        return Err(problem.help("add [sentinel]"));
    }
    Ok(())
}
