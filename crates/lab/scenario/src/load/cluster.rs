//! The `[cluster]` table, and what a Cluster rules out.

use lastwrite_config::Config;

use super::error::Problem;
use super::quantity::time;
use super::{nodes, passwords, raw};
use crate::{Action, ClusterSpec, NodeId, NodeSpec, Program, Scenario, WorkloadKind, limits};

const NODE_TIMEOUT: &str = "cluster-node-timeout";

pub(super) fn resolve(
    raw: &raw::Scenario,
    defaults: &Config,
) -> Result<Option<(ClusterSpec, Vec<NodeSpec>)>, Problem> {
    let Some(table) = &raw.cluster else { return Ok(None) };
    let has_hostnames = raw.network.as_ref().is_some_and(|it| it.hostnames == Some(true));
    let others = [
        (!raw.nodes.0.is_empty(), "[nodes]", "it names its nodes a1, a2, b1 and so on"),
        (raw.sentinel.is_some(), "[sentinel]", "it fails over by itself"),
        (raw.apps.is_some(), "[apps]", "the applications do not follow its redirects"),
        (raw.dataset.is_some(), "`dataset`", "that is not shared out among shards"),
        (has_hostnames, "`hostnames`", "its nodes know each other by address"),
    ];
    if let Some((_, what, why)) = others.into_iter().find(|(is_there, ..)| *is_there) {
        let problem = table.problem(format!("[cluster] does not go with {what}"));
        return Err(problem.help(format!("leave {what} out: {why}")));
    }
    let (shards, replicas) = (table.shards.unwrap_or(3), table.replicas.unwrap_or(1));
    if shards * (1 + replicas) > limits::NODES {
        return Err(table.problem(format!("more than the limit of {} nodes", limits::NODES)));
    }
    let mut config = defaults.clone();
    raw.config.iter().try_for_each(|directives| nodes::configure(&mut config, directives))?;
    if let Some(text) = &table.node_timeout {
        let ms = time(text, limits::SPAN)?.as_millis().to_string();
        config.set_line(NODE_TIMEOUT, &ms).map_err(|error| text.problem(error))?;
    }
    let node_timeout = config.cluster_node_timeout().min(*limits::SPAN.end());
    let spec = ClusterSpec { shards, replicas, node_timeout };
    let node = |(index, name): (usize, String)| {
        let master = Some(NodeId(index - index % (1 + replicas))).filter(|it| it.0 != index);
        NodeSpec { name, config: config.clone(), master, program: Program::Own, rdb: None }
    };
    let mut nodes = Vec::from_iter(spec.node_names().enumerate().map(node));
    passwords::supply_stand_in(&mut nodes);
    Ok(Some((spec, nodes)))
}

pub(super) fn check(raw: &raw::Scenario, scenario: &Scenario) -> Result<(), Problem> {
    for (raw, step) in raw.steps.iter().flatten().zip(&scenario.steps) {
        let (cause, help) = match (&step.plans[0].actions[0], scenario.cluster) {
            (Action::Reshard { .. }, None) => ("only a Cluster has slots", "add [cluster]"),
            (Action::Reshard { from, to, .. }, Some(it))
                if it.shard_of(*from) == it.shard_of(*to) =>
            {
                ("both nodes are in one shard", "name two masters, such as [\"a1\", \"b1\"]")
            }
            (Action::Promote(_) | Action::Follow { .. }, Some(_)) => (
                "a Cluster gives its nodes their roles",
                "write on = \"a2\", send = \"CLUSTER FAILOVER\"",
            ),
            _ => continue,
        };
        return Err(raw.problem(cause).help(help));
    }
    let clients = raw.clients.iter().filter(|_| raw.cluster.is_some());
    for (name, client) in clients.flat_map(|clients| &clients.0) {
        if let Some(to) = &client.to {
            return Err(to
                .problem("a client of a Cluster finds each key's node")
                .help("remove `to`"));
        }
        if client.workload.is_some_and(|it| it != WorkloadKind::Unique) || client.commands.is_some()
        {
            let problem = name.problem("a client of a Cluster has only the workload \"unique\"");
            return Err(problem.help("remove `workload` and `commands`"));
        }
    }
    Ok(())
}

pub(super) fn check_programs(raw: &raw::Scenario, scenario: &Scenario) -> Result<(), Problem> {
    let Some(table) = &raw.cluster else { return Ok(()) };
    for program in scenario.programs() {
        let cause = match program.binary() {
            None => {
                "[cluster] needs a real Redis or Valkey, since our node has no cluster mode".into()
            }
            Some(it) if it.release.is_redis_before(7, 0) => {
                format!("[cluster] needs Redis 7 or later, or Valkey, and not {}", it.release)
            }
            Some(_) => continue,
        };
        return Err(table.problem(cause).help("add --server-bin with the path of such a server"));
    }
    Ok(())
}
