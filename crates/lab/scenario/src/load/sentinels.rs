//! The `[sentinel]` table.

use std::time::Duration;

use lastwrite_config::{Config, GroupOptions};

use super::error::{Problem, quoted};
use super::quantity::time_or;
use super::raw;
use crate::{NodeSpec, Program, SentinelSpec, limits};

/// Adds the Sentinels to the nodes.
pub(super) fn resolve(
    scenario: &raw::Scenario,
    nodes: &mut Vec<NodeSpec>,
) -> Result<Option<SentinelSpec>, Problem> {
    let Some(raw) = &scenario.sentinel else { return Ok(None) };
    let (count, usual) = (raw.count.unwrap_or(3), GroupOptions::default());
    for name in (1..=count).map(|number| format!("s{number}")) {
        if let Some((taken, _)) = scenario.nodes.0.iter().find(|(node, _)| **node == name) {
            let problem = taken.problem(format!("{} is the name of a Sentinel", quoted(taken)));
            return Err(problem.help("Sentinels are named s1, s2 and so on; rename the node"));
        }
        let (config, program) = (Config::for_sentinel(), Program::Own);
        nodes.push(NodeSpec { name, config, master: None, program, rdb: None });
    }
    let options = GroupOptions {
        quorum: raw.quorum.unwrap_or(count / 2 + 1),
        down_after: time_or(&raw.down_after, usual.down_after, limits::SPAN)?,
        failover_timeout: time_or(&raw.failover_timeout, usual.failover_timeout, limits::SPAN)?,
        parallel_syncs: raw.parallel_syncs.unwrap_or(usual.parallel_syncs),
        reboot_down_after: time_or(&raw.reboot_down_after, Duration::ZERO, limits::OFFSET)?,
        ..usual
    };
    Ok(Some(SentinelSpec { options }))
}
