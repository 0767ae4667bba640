//! The `[nodes.*]` tables, and the redis.conf directives laid over each node.

use std::iter;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use lastwrite_config::Config;

use super::error::{Problem, quoted};
use super::raw::{self, DirectiveValue, Directives, Entries, Text};
use super::{passwords, read_at_most};
use crate::{NodeId, NodeSpec, Program, limits};

/// Words that mean something else where a node's name may stand.
pub(super) const RESERVED: [&str; 3] = ["all", "master", "sentinel"];

pub(super) fn resolve(
    raw: &raw::Scenario,
    folder: &Path,
    defaults: &Config,
) -> Result<Vec<NodeSpec>, Problem> {
    let entries = &raw.nodes.0;
    if entries.is_empty() {
        return Err(raw.nodes.problem("the scenario has no node").help("add [nodes.a]"));
    }
    check_names(&raw.nodes, "node", limits::NODES)?;
    let mut nodes = Vec::new();
    for (name, node) in entries {
        if RESERVED.contains(&name.as_str()) {
            let problem = name.problem(format!("{} cannot name a node", quoted(name)));
            return Err(problem.help("steps and clients give this word a meaning of its own"));
        }
        nodes.push(NodeSpec {
            name: name.to_string(),
            config: config(defaults.clone(), node, raw.config.as_ref(), folder)?,
            master: None,
            program: Program::Own,
            rdb: node.rdb.as_ref().map(|path| rdb(path, folder)).transpose()?,
        });
    }
    for (index, (_, node)) in entries.iter().enumerate() {
        if let Some(master) = &node.replicaof {
            nodes[index].master = Some(find(&nodes, master)?);
            check_no_cycle(&nodes, NodeId(index)).map_err(|cause| master.problem(cause))?;
        }
    }
    passwords::supply_stand_in(&mut nodes);
    Ok(nodes)
}

/// Names become host names and parts of keys, and are printed as they are.
pub(super) fn check_names<T>(entries: &Entries<T>, kind: &str, most: usize) -> Result<(), Problem> {
    if let Some((name, _)) = entries.0.get(most) {
        return Err(name.problem(format!("more than the limit of {most} {kind}s")));
    }
    let is_valid = |name: &str| {
        name.len() <= limits::NAME_LENGTH
            && name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
    };
    let Some((name, _)) = entries.0.iter().find(|(name, _)| !is_valid(name)) else { return Ok(()) };
    Err(name.problem(format!("{} cannot name a {kind}", quoted(name))).help(format!(
        "use a letter, then letters, digits, - and _, up to {} in all",
        limits::NAME_LENGTH
    )))
}

pub(super) fn find(nodes: &[NodeSpec], name: &Text) -> Result<NodeId, Problem> {
    find_at(nodes, name, name.span())
}

/// Refuses a Sentinel, for a key where one makes no sense.
pub(super) fn find_data_node(nodes: &[NodeSpec], name: &Text) -> Result<NodeId, Problem> {
    unless_sentinel(nodes, find(nodes, name)?, name)
}

pub(super) fn unless_sentinel(
    nodes: &[NodeSpec],
    id: NodeId,
    at: &Text,
) -> Result<NodeId, Problem> {
    let node = &nodes[id.0];
    if node.is_sentinel() {
        return Err(at.problem(format!(
            "{} is a Sentinel, and this needs a master or a replica",
            node.name
        )));
    }
    Ok(id)
}

pub(super) fn find_at(
    nodes: &[NodeSpec],
    name: &str,
    span: Range<usize>,
) -> Result<NodeId, Problem> {
    let names = || nodes.iter().map(|node| node.name.as_str());
    let index = names().position(|known| known == name);
    index.map(NodeId).ok_or_else(|| Problem::unknown(span, "node", name, names()))
}

/// Only `latest` has just been given a master, so any cycle runs through it.
fn check_no_cycle(nodes: &[NodeSpec], latest: NodeId) -> Result<(), String> {
    let mut chain = vec![nodes[latest.0].name.as_str()];
    let mut node = latest;
    while let Some(master) = nodes[node.0].master {
        chain.push(&nodes[master.0].name);
        if master == latest {
            return Err(format!("replication runs in a circle: {}", chain.join(" follows ")));
        }
        node = master;
    }
    Ok(())
}

fn config(
    mut config: Config,
    node: &raw::Node,
    shared: Option<&Directives>,
    folder: &Path,
) -> Result<Config, Problem> {
    if let Some(name) = &node.config_file {
        let path = folder.join(name.as_str());
        let text = read(name, &path, limits::FILE_BYTES)?;
        let beside = path.parent().unwrap_or(folder);
        let include = |included: &Path| read_at_most(&beside.join(included), limits::FILE_BYTES);
        config.load_leniently(&text, &path, include).map_err(|error| name.problem(error))?;
        // The file names an address in the real world; the scenario says who follows whom.
        config.replicaof = None;
    }
    for directives in shared.into_iter().chain(&node.config) {
        configure(&mut config, directives)?;
    }
    config.imply_lossless();
    Ok(config)
}

pub(super) fn configure(config: &mut Config, directives: &Directives) -> Result<(), Problem> {
    for (name, value) in &directives.0 {
        let mut values = lines(value);
        match name.to_ascii_lowercase().as_str() {
            "replicaof" | "slaveof" => {
                let problem = name.problem(format!("{} does not belong in `config`", quoted(name)));
                return Err(problem.help("write replicaof = \"a\" under [nodes.b]"));
            }
            // `save` lines add up within a file, but here each table overrides the one before.
            "save" => values.insert(0, String::new()),
            _ => {}
        }
        for line in values {
            if let Err(error) = config.set_line(name, &line) {
                let is_known = !config.get(iter::once(name.as_bytes())).is_empty();
                let wrong_value = value.problem(format!("{}: {error}", quoted(name)));
                return Err(if is_known { wrong_value } else { name.problem(error) });
            }
        }
    }
    Ok(())
}

/// The value of each redis.conf line that a directive stands for.
fn lines(value: &DirectiveValue) -> Vec<String> {
    match value {
        DirectiveValue::Text(text) => vec![text.clone()],
        DirectiveValue::Number(number) => vec![number.to_string()],
        DirectiveValue::Switch(on) => vec![if *on { "yes" } else { "no" }.to_owned()],
        DirectiveValue::Repeated(values) => values.iter().flat_map(lines).collect(),
    }
}

fn rdb(name: &Text, folder: &Path) -> Result<Arc<[u8]>, Problem> {
    Ok(read(name, &folder.join(name.as_str()), limits::RDB_BYTES)?.into())
}

pub(super) fn read(name: &Text, path: &Path, limit: u64) -> Result<Vec<u8>, Problem> {
    read_at_most(path, limit)
        .map_err(|cause| name.problem(format!("cannot read {}: {cause}", path.display())))
}
