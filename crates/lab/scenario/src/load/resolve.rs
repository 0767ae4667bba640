//! Turns a scenario of the right shape into the model, filling in the defaults.

use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;

use lastwrite_base::{Bug, Profile};

use super::error::Problem;
use super::groups::Cast;
use super::quantity::{count_range, size, time, time_or, time_range};
use super::raw::{self, Text};
use super::{
    apps, clients, cluster, dataset, lifecycle, lossless, nodes, profile, programs, scope,
    sentinels, steps,
};
use crate::{
    Apps, DiskSpec, Expect, ExpectedMaster, Filesystem, NetworkSpec, NodeSpec, Overrides, Scenario,
    limits,
};

pub(super) fn scenario(
    raw: &raw::Scenario,
    name: &str,
    folder: &Path,
    Overrides { binaries, is_for_processes, .. }: &Overrides,
) -> Result<Scenario, Problem> {
    // The settings can imply the server, whose defaults they are then laid over.
    let as_redis = for_server(raw, name, folder, Profile::Redis72)?;
    let mut scenario = match profile::choose(raw.server.as_ref(), binaries, &as_redis)? {
        Profile::Redis72 => as_redis.clone(),
        server => for_server(raw, name, folder, server)?,
    };
    programs::assign(raw, binaries, &mut scenario)?;
    programs::check(raw, &as_redis, &scenario)?;
    cluster::check(raw, &scenario)?;
    if !is_for_processes {
        cluster::check_programs(raw, &scenario)?;
    }
    clients::check_commands(raw, &scenario)?;
    dataset::resolve(raw, &mut scenario)?;
    scope::check_one_group(raw, &scenario)?;
    scenario.preload = scope::preload(raw, &scenario)?;
    Ok(scenario)
}

fn for_server(
    raw: &raw::Scenario,
    name: &str,
    folder: &Path,
    server: Profile,
) -> Result<Scenario, Problem> {
    let duration = time(&raw.duration, limits::SPAN)?;
    let defaults = profile::defaults(server);
    let (cluster, mut nodes) = match cluster::resolve(raw, &defaults)? {
        Some((spec, nodes)) => (Some(spec), nodes),
        None => (None, nodes::resolve(raw, folder, &defaults)?),
    };
    lossless::check(raw, &nodes)?;
    let sentinel = sentinels::resolve(raw, &mut nodes)?;
    let raw_steps = raw.steps.as_deref().unwrap_or_default();
    let apps = apps::resolve(raw.apps.as_ref().unwrap_or(&Default::default()), &nodes, duration)?;
    let clients = clients::resolve(raw, &nodes, duration, folder)?;
    let cast = Cast::new(raw, &nodes, &clients)?;
    let (steps, timings) = steps::resolve(raw_steps, &cast, duration)?;
    let groups = cast.into_groups();
    let mut scenario = Scenario {
        name: name.to_owned(),
        about: raw.about.clone().unwrap_or_default(),
        seed: raw.seed.unwrap_or(1),
        duration,
        tick: tick(&raw.tick)?,
        boot_gap: Duration::ZERO,
        settle: time_or(&raw.settle, Duration::from_secs(30), limits::OFFSET)?,
        network: network(raw.network.as_ref().unwrap_or(&raw::Network::default()))?,
        disk: disk(raw.disk.as_ref().unwrap_or(&raw::Disk::default()))?,
        clients,
        groups,
        steps,
        timings,
        server,
        bugs: raw.bugs.iter().flatten().map(bug).collect::<Result<_, _>>()?,
        expect: expect(raw.expect.as_ref().unwrap_or(&raw::Expect::default()), &nodes, &apps)?,
        apps,
        nodes,
        sentinel,
        cluster,
        preload: None,
        dataset: None,
        hostnames: raw.network.as_ref().is_some_and(|network| network.hostnames == Some(true)),
    };
    for extreme in [RangeInclusive::start, RangeInclusive::end] {
        scenario.time_steps(|_, range| *extreme(range));
        lifecycle::check(&scenario).map_err(|(index, cause)| raw_steps[index].problem(cause))?;
    }
    Ok(scenario)
}

fn bug(name: &Text) -> Result<Bug, Problem> {
    let valid = Bug::ALL.iter().map(|bug| bug.name());
    Bug::from_name(name).ok_or_else(|| Problem::unknown(name.span(), "bug", name, valid))
}

fn tick(text: &Option<Text>) -> Result<Duration, Problem> {
    let Some(text) = text else { return Ok(Duration::from_millis(1)) };
    let tick = time(text, limits::TICK)?;
    if !tick.subsec_nanos().is_multiple_of(1_000_000) {
        return Err(text.problem("the tick must be a whole number of milliseconds"));
    }
    Ok(tick)
}

fn network(raw: &raw::Network) -> Result<NetworkSpec, Problem> {
    let latency = match &raw.latency {
        Some(text) => time_range(text, limits::LATENCY)?,
        None => Duration::from_millis(1)..=Duration::from_millis(3),
    };
    let bytes_per_second = match &raw.bandwidth {
        Some(amount) => size(amount, limits::BANDWIDTH)?,
        None => 100 << 20,
    };
    Ok(NetworkSpec { latency, bytes_per_second })
}

fn disk(raw: &raw::Disk) -> Result<DiskSpec, Problem> {
    let fsync = match &raw.fsync {
        Some(text) => time_range(text, limits::FSYNC)?,
        None => Duration::from_millis(2)..=Duration::from_millis(2),
    };
    let writeback = match &raw.writeback {
        Some(text) => time_range(text, limits::SPAN)?,
        None => DiskSpec::LINUX_WRITEBACK,
    };
    Ok(DiskSpec { fsync, writeback, filesystem: raw.filesystem.unwrap_or(Filesystem::Ext4) })
}

fn expect(raw: &raw::Expect, nodes: &[NodeSpec], apps: &Apps) -> Result<Expect, Problem> {
    let count = |amount: &Option<_>| amount.as_ref().map(count_range).transpose();
    let refused = raw.refused.iter().flatten();
    Ok(Expect {
        lost: count(&raw.lost)?,
        confirmed_lost: count(&raw.confirmed_lost)?,
        rejected: count(&raw.rejected)?,
        duplicated: count(&raw.duplicated)?,
        outage_ms: count(&raw.outage_ms)?,
        full_syncs: count(&raw.full_syncs)?,
        partial_syncs: count(&raw.partial_syncs)?,
        causes: raw.causes.as_ref().map(|causes| causes.iter().copied().collect()),
        violations: raw.violations.iter().flatten().copied().collect(),
        apps: apps::expectations(&raw.apps, apps)?,
        master: raw.master.as_ref().map(|name| master(name, nodes)).transpose()?,
        refused: refused.map(|name| nodes::find(nodes, name)).collect::<Result<_, _>>()?,
    })
}

fn master(name: &Text, nodes: &[NodeSpec]) -> Result<ExpectedMaster, Problem> {
    match (name.as_str(), nodes::find_data_node(nodes, name)) {
        ("none", Ok(_)) => Err(name.problem("`none` is also the name of a node").help("rename it")),
        ("none", Err(_)) => Ok(ExpectedMaster::None),
        (_, node) => node.map(ExpectedMaster::Node),
    }
}
