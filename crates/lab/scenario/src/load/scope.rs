//! The audit reads one master, so all the data of a scenario must belong to one group of nodes.

use super::error::{Problem, quoted};
use super::raw;
use crate::preload::Preload;
use crate::{Action, NodeId, Scenario, Target};

/// Refuses writes and data on a second master that nothing ever joins to the first.
pub(super) fn check_one_group(raw: &raw::Scenario, scenario: &Scenario) -> Result<(), Problem> {
    let joined = joined_to_first_master(scenario);
    let uses_apps = scenario.apps.names().next().is_some();
    let targets = scenario.clients.iter().map(|client| client.target);
    let targets = targets.chain(uses_apps.then_some(scenario.apps.target));
    let written = targets.filter_map(|target| match target {
        Target::Node(node) => Some(node),
        Target::Master | Target::Sentinel => None,
    });
    let seeded = scenario.data_nodes().filter(|node| scenario.node(*node).rdb.is_some());
    let Some(stray) = written.chain(seeded).find(|node| !joined[node.0]) else { return Ok(()) };
    let (second, first) = (root(scenario, stray), scenario.first_master());
    let (name, first) = (&raw.nodes.0[second.0].0, &scenario.node(first).name);
    let cause = format!("{} is a second master with data of its own, beside {first}", **name);
    Err(name.problem(cause).help("the audit reads one master: give each its own scenario"))
}

/// The first master's `rdb`. Without one, that of the first node that has any.
pub(super) fn preload(
    raw: &raw::Scenario,
    scenario: &Scenario,
) -> Result<Option<Preload>, Problem> {
    let mut nodes = [scenario.first_master()].into_iter().chain(scenario.data_nodes());
    let Some((node, rdb)) = nodes.find_map(|id| Some((id, scenario.node(id).rdb.as_ref()?))) else {
        return Ok(None);
    };
    for other in scenario.data_nodes().filter(|id| scenario.node(*id).master.is_none()) {
        if scenario.node(other).rdb.as_ref().is_some_and(|it| it != rdb)
            && let (name, raw::Node { rdb: Some(path), .. }) = &raw.nodes.0[other.0]
        {
            let first = &scenario.node(node).name;
            let cause = format!("{} is a second master with another `rdb` than {first}", **name);
            return Err(path.problem(cause).help("the audit follows the keys of one file"));
        }
    }
    let databases = scenario.node(node).config.databases;
    let preload = Preload::read(node, rdb, databases);
    // A stored key could stand in for a lost write to the same name.
    let clients = scenario.clients.iter().map(|client| client.name.as_str());
    let writers: Vec<_> = clients.chain(scenario.apps.names().map(|name| name as &str)).collect();
    for stored in preload.keys.iter().flat_map(|keys| keys.iter()) {
        let prefix = stored.name.split_once(':').map(|(prefix, _)| prefix);
        if let Some(writer) = prefix.filter(|prefix| writers.contains(prefix))
            && let Some(path) = &raw.nodes.0[node.0].1.rdb
        {
            let key = quoted(&stored.name);
            let cause = format!("the file has the key {key}, and {writer} writes such keys too");
            return Err(path.problem(cause).help("a writer's keys start with its name: rename it"));
        }
    }
    Ok(Some(preload))
}

fn root(scenario: &Scenario, node: NodeId) -> NodeId {
    std::iter::successors(Some(node), |node| scenario.node(*node).master).last().unwrap_or(node)
}

/// For each node, whether replication or a change of roles can connect it to the first master.
fn joined_to_first_master(scenario: &Scenario) -> Vec<bool> {
    let first = scenario.first_master();
    let by_steps = scenario.actions().filter_map(|action| match *action {
        Action::Follow { replica, master } => Some((replica, master)),
        Action::Promote(node) => Some((node, first)),
        Action::Send { node, .. } if action.sets_role() => Some((node, first)),
        _ => None,
    });
    let from_start = scenario.data_nodes().filter_map(|id| Some((id, scenario.node(id).master?)));
    let links: Vec<_> = by_steps.chain(from_start).collect();
    let mut joined = vec![false; scenario.nodes.len()];
    joined[first.0] = true;
    while let Some((a, b)) = links.iter().find(|(a, b)| joined[a.0] != joined[b.0]) {
        (joined[a.0], joined[b.0]) = (true, true);
    }
    joined
}
