//! The `[clients.*]` tables.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::error::{Problem, quoted};
use super::nodes;
use super::quantity::{moment, size, time_or};
use super::raw::{self, Located, Request, Text};
use crate::traffic::{BadLine, Listing, Reader};
use crate::{
    ClientSpec, Confirm, Failover, NodeSpec, Scenario, Target, Traffic, WorkloadKind, limits,
};

pub(super) fn resolve(
    raw: &raw::Scenario,
    nodes: &[NodeSpec],
    duration: Duration,
    folder: &Path,
) -> Result<Vec<ClientSpec>, Problem> {
    let Some(entries) = &raw.clients else { return Ok(Vec::new()) };
    nodes::check_names(entries, "client", limits::CLIENTS)?;
    let (mut writes, mut bytes) = (0, 0);
    let mut clients = Vec::new();
    for (name, raw) in &entries.0 {
        let client = client(name, raw, nodes, duration, folder)?;
        let own_writes = ((client.until - client.from) * client.rate).as_secs();
        let recorded = client.traffic.as_ref().map(|it| (it.writes.len() as u64, it.len));
        let (own_writes, own_bytes) =
            recorded.unwrap_or((own_writes, own_writes * client.value_size as u64));
        (writes, bytes) = (writes + own_writes, bytes + own_bytes);
        check_total(name, writes, limits::TOTAL_WRITES, "writes")?;
        check_total(name, bytes, limits::TOTAL_VALUE_BYTES, "bytes of values")?;
        clients.push(client);
    }
    Ok(clients)
}

fn check_total(client: &Text, total: u64, limit: u64, unit: &str) -> Result<(), Problem> {
    if total > limit {
        let cause = format!("the clients would send {total} {unit}, over the limit of {limit}");
        return Err(client.problem(cause).help("lower `rate`, `value-size` or `duration`"));
    }
    Ok(())
}

fn client(
    name: &Text,
    raw: &raw::Client,
    nodes: &[NodeSpec],
    duration: Duration,
    folder: &Path,
) -> Result<ClientSpec, Problem> {
    let moment_or = |text: &Option<Text>, default| {
        text.as_ref().map_or(Ok(default), |text| moment(text, duration))
    };
    let (from, until) = (moment_or(&raw.from, Duration::ZERO)?, moment_or(&raw.until, duration)?);
    if from >= until {
        let place = raw.from.as_ref().or(raw.until.as_ref()).unwrap_or(name);
        return Err(place.problem(format!("the client starts at {from:?} but stops at {until:?}")));
    }
    let value_size = match &raw.value_size {
        Some(amount) => size(amount, limits::VALUE_BYTES)? as usize,
        None => 16,
    };
    let implied =
        if raw.commands.is_some() { WorkloadKind::Commands } else { WorkloadKind::Unique };
    let (target, workload) = (target(&raw.to, nodes)?, raw.workload.unwrap_or(implied));
    if let Some(retry) = raw.retry.as_ref().filter(|retry| ***retry)
        && !matches!(
            workload,
            WorkloadKind::Unique | WorkloadKind::Counter | WorkloadKind::Transfer
        )
    {
        let problem = retry.problem(format!("the workload {workload} cannot show a duplicate"));
        return Err(problem.help("use \"unique\", \"counter\" or \"transfer\""));
    }
    if let Some(failover) = raw.failover.as_ref().filter(|it| ***it == Failover::OnEvent)
        && target != Target::Sentinel
    {
        let problem = failover.problem("only a client of the Sentinels gets their events");
        return Err(problem.help("add [sentinel], and leave out `to`"));
    }
    Ok(ClientSpec {
        name: name.to_string(),
        target,
        workload,
        rate: raw.rate.unwrap_or(100),
        value_size,
        from,
        until,
        timeout: time_or(&raw.timeout, Duration::from_secs(1), limits::SPAN)?,
        confirm: raw.confirm.as_ref().map(confirm).transpose()?,
        retry: raw.retry.as_deref() == Some(&true),
        failover: raw.failover.as_deref().copied().unwrap_or(Failover::OnError),
        traffic: traffic(name, raw, folder)?.or(listed(name, raw, workload, nodes)?).map(Arc::new),
    })
}

fn listed(
    client: &Text,
    raw: &raw::Client,
    workload: WorkloadKind,
    nodes: &[NodeSpec],
) -> Result<Option<Traffic>, Problem> {
    let requests = match (&raw.commands, workload == WorkloadKind::Commands, &raw.value_size) {
        (None, false, _) => return Ok(None),
        (None, true, _) => return Err(client.problem("the workload commands needs `commands`")),
        (Some(_), false, _) => {
            let problem = client.problem(format!("the workload {workload} sends no `commands`"));
            return Err(problem.help("remove `workload`"));
        }
        (_, true, Some(size)) => return Err(size.problem("the values are those of its `commands`")),
        (Some(requests), true, None) => requests,
    };
    let databases = nodes.iter().filter(|it| !it.is_sentinel()).map(|it| it.config.databases).min();
    let mut listing = Listing::new(databases.unwrap_or_default());
    let add = |request: &Located<Request>| {
        let added = match &**request {
            Request::Command(line) => listing.add_command(line),
            Request::Transaction(lines) => listing.add_transaction(lines),
        };
        added.map_err(|cause| request.problem(format!("it cannot be sent: {cause}")))
    };
    requests.iter().try_for_each(add)?;
    Ok(Some(listing.finish()))
}

fn traffic(client: &Text, raw: &raw::Client, folder: &Path) -> Result<Option<Traffic>, Problem> {
    let name = match (&raw.file, raw.workload == Some(WorkloadKind::Replay), &raw.value_size) {
        (None, false, _) => return Ok(None),
        (None, true, _) => return Err(client.problem("the workload replay needs a `file`")),
        (Some(name), false, _) => {
            return Err(name
                .problem("only a replay reads a file")
                .help("add workload = \"replay\""));
        }
        (_, true, Some(size)) => {
            return Err(size.problem("a replay's values are those of its file"));
        }
        (Some(name), true, None) => name,
    };
    let path = folder.join(name.as_str());
    let text = nodes::read(name, &path, limits::TRAFFIC_BYTES)?;
    let traffic = Reader::read(&text).map_err(|BadLine { number, cause }| {
        name.problem(format!("line {number} of {} cannot be replayed: {cause}", path.display()))
    })?;
    if traffic.writes.is_empty() {
        return Err(name.problem(format!("{} has no write", path.display())));
    }
    Ok(Some(Traffic { times: traffic.times.filter(|_| raw.rate.is_none()), ..traffic }))
}

/// Only a binary may know a command that our node lacks.
pub(super) fn check_commands(raw: &raw::Scenario, scenario: &Scenario) -> Result<(), Problem> {
    let files = raw.clients.iter().flat_map(|entries| &entries.0).map(|(_, it)| it.file.as_ref());
    for (name, client) in files.zip(&scenario.clients).filter(|_| !scenario.has_binaries()) {
        if let Some((name, number)) =
            name.zip(client.traffic.as_ref().and_then(|it| it.foreign_line))
        {
            let problem = name.problem(format!(
                "line {number} of {} has a command that our node lacks",
                quoted(name)
            ));
            return Err(problem.help("check its spelling, or run the scenario with --server-bin"));
        }
    }
    Ok(())
}

pub(super) fn target(to: &Option<Text>, nodes: &[NodeSpec]) -> Result<Target, Problem> {
    let has_sentinels = nodes.iter().any(NodeSpec::is_sentinel);
    let Some(to) = to else {
        return Ok(if has_sentinels { Target::Sentinel } else { Target::Master });
    };
    match (nodes::find(nodes, to), to.as_str()) {
        (Ok(_), _) => nodes::find_data_node(nodes, to).map(Target::Node),
        (_, "master") => Ok(Target::Master),
        (_, "sentinel") if has_sentinels => Ok(Target::Sentinel),
        (_, "sentinel") => Err(to.problem("the scenario has no Sentinels").help("add [sentinel]")),
        (_, name) => {
            let valid = nodes.iter().map(|node| node.name.as_str()).chain(["master", "sentinel"]);
            Err(Problem::unknown(to.span(), "node", name, valid))
        }
    }
}

pub(super) fn confirm(text: &Text) -> Result<Confirm, Problem> {
    let mut words = text.split_whitespace();
    let command = words.next().unwrap_or_default().to_ascii_uppercase();
    let numbers: Option<Vec<u32>> = words.map(|word| word.parse().ok()).collect();
    match (command.as_str(), numbers.as_deref()) {
        ("WAIT", Some(&[replicas, timeout_ms])) => Ok(Confirm::Wait { replicas, timeout_ms }),
        ("WAITAOF", Some(&[local @ (0 | 1), replicas, timeout_ms])) => {
            Ok(Confirm::WaitAof { local, replicas, timeout_ms })
        }
        _ => Err(text
            .problem(format!("{} cannot confirm a write", quoted(text)))
            .help("write \"WAIT replicas milliseconds\" or \"WAITAOF 0|1 replicas milliseconds\"")),
    }
}
