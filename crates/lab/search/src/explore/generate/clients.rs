//! The clients and the applications.

use std::collections::BTreeMap;
use std::time::Duration;

use lastwrite_scenario::builder::{Client, Time};
use lastwrite_scenario::{Failover, WorkloadKind};
use toml::Table;

use super::commands;
use super::deployment::{Deployment, Name};
use super::rng::Rng;
use crate::explore::Subject;

const WRITERS: [&str; 3] = ["u", "v", "w"];
const SENDERS: [&str; 4] = ["p", "q", "x", "y"];
/// A client of these can tell whether a write that it has sent twice took effect twice.
const RETRIED: [WorkloadKind; 3] =
    [WorkloadKind::Unique, WorkloadKind::Counter, WorkloadKind::Transfer];

/// Each has settings under which it writes little, and fails or expires within a run.
const APPS: [(&str, &str); 8] = [
    ("lock", "lease = '400ms'\nhold = '150ms'\nrenew = true"),
    ("producer", "rate = 50"),
    ("chat", "history = 10"),
    ("big-key", "fields = 3000\nremoval = 'unlink'"),
    ("list-queue", "backup = true\nconsumers = 2\ncrash-every = 7"),
    ("stream-queue", "consumers = 2\ncrash-every = 7\nmax-len = 20"),
    ("delay-queue", "delay = '200ms'"),
    ("active-users", "users = 1000\nrate = 100"),
];
const APPS_OF_MODULES: [(&str, &str); 2] =
    [("cache", "records = 50\nrate = 40"), ("time-series", "")];

pub(super) fn draw(
    rng: &mut Rng,
    subject: &Subject,
    deployment: &Deployment,
    duration: Duration,
) -> BTreeMap<Name, Client<'static>> {
    // From outside a binary, it is not known how many of these are writes that can be lost.
    let has_senders = !subject.is_held_to_node && rng.chance(50);
    let senders = if has_senders { commands::draw(rng, subject, duration) } else { Vec::new() };
    let count = rng.pick(if has_senders { &[0, 0, 1] } else { &[1, 1, 2, 2, 3] });
    let writers =
        Vec::from_iter(WRITERS[..count].iter().map(|name| (*name, writer(rng, deployment))));
    let clients = writers.into_iter().chain(SENDERS.into_iter().zip(senders));
    clients.map(|(name, client)| (name, with_habits(rng, client, deployment, duration))).collect()
}

/// Now and then an application, since its writes are counted in another way than a client's.
pub(super) fn apps(rng: &mut Rng, subject: &Subject) -> BTreeMap<Name, Table> {
    let of_modules: &[_] = if subject.release().is_none() { &APPS_OF_MODULES } else { &[] };
    let chosen = rng.maybe(10, &[&APPS, of_modules].concat());
    chosen
        .map(|(name, it)| (name, it.parse().expect("the settings are TOML")))
        .into_iter()
        .collect()
}

fn writer(rng: &mut Rng, deployment: &Deployment) -> Client<'static> {
    let limits_replicas = deployment.scenario.config.contains_key("client-output-buffer-limit");
    let (rate, value_size) = match rng.below(20) {
        0 => (1, 60_000),
        // A limit is tested by a value that is larger.
        5..12 if limits_replicas => (1, 60_000),
        1 | 2 => (100, 1000),
        3 | 4 => (300, 100),
        // Only so much fills the buffers of a link that stalls, and leaves a replica behind.
        12 if deployment.nodes.len() > 1 && rng.chance(40) => (8, 60_000),
        _ => (rng.pick(&[10, 30, 60, 100]), 16),
    };
    let workload = rng.pick(&[&RETRIED[..], &[WorkloadKind::Ttl, WorkloadKind::Mixed]].concat());
    let has_sentinels = !deployment.sentinels.is_empty();
    let to = rng.maybe(15, deployment.nodes);
    Client {
        workload: Some(workload),
        rate,
        value_size: Some(value_size),
        retry: rng.maybe(15, &[true]).filter(|_| RETRIED.contains(&workload)),
        failover: rng.maybe(30, &[Failover::OnEvent]).filter(|_| has_sentinels && to.is_none()),
        to,
        ..Client::default()
    }
}

fn with_habits(
    rng: &mut Rng,
    client: Client<'static>,
    deployment: &Deployment,
    duration: Duration,
) -> Client<'static> {
    let confirm = rng.chance(25).then(|| {
        let replicas = rng.below(deployment.nodes.len());
        match deployment.has_aof && rng.chance(65) {
            true if replicas > 0 && rng.chance(15) => format!("WAITAOF 0 {replicas} 3000"),
            true => format!("WAITAOF 1 {} 3000", if rng.chance(30) { replicas } else { 0 }),
            false => format!("WAIT {} {}", replicas.max(1), rng.pick(&[50, 700, 3000])),
        }
    });
    // An idle stretch shows what only a new write would have set going.
    let until = rng.chance(30).then(|| Time(rng.millis(100..=duration.as_millis() as u64)));
    // On a replica, a read finds keys that are due, and waits for what the master sends.
    // At the first master, a client stays through a change of its role.
    let nodes = rng.pick(&[deployment.nodes, &deployment.nodes[..1]]);
    let stray = client.commands.as_ref().and_then(|_| rng.maybe(30, nodes));
    Client { confirm, until, to: client.to.or(stray), ..client }
}
