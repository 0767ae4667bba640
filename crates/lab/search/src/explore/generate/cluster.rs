//! A random Cluster, and what happens to it.

use std::time::Duration;

use lastwrite_scenario::builder::{Document, Time};
use lastwrite_scenario::{ClusterSpec, Slot};
use toml::{Table, Value, toml};

use super::rng::Rng;
use super::{SEED_MASK, SETTLE, TICK};

pub(super) fn draw(rng: &mut Rng, seed: u64) -> Document {
    let node_timeout = rng.pick(&[1, 1, 2].map(Duration::from_secs));
    let spec = ClusterSpec { shards: 3, replicas: rng.pick(&[1, 1, 1, 1, 2]), node_timeout };
    let (steps, end) = steps(rng, spec);
    let duration = end + rng.millis(200..=3000);
    let time = |span| Time(span).to_string();
    let (shards, replicas, timeout) =
        (spec.shards as i64, spec.replicas as i64, time(node_timeout));
    Document(toml! { format = 1 })
        .with("server", "redis-7.2")
        .with("seed", (seed & SEED_MASK) as i64)
        .with("duration", time(duration))
        .with("tick", time(TICK))
        .with("settle", time(SETTLE))
        .with("cluster", toml! { shards = shards replicas = replicas node-timeout = timeout })
        .with("config", config(rng))
        .with("clients", clients(rng))
        .with("steps", steps)
}

fn config(rng: &mut Rng) -> Table {
    let choices: [(u32, &str, &[&str]); 8] = [
        (100, "repl-diskless-sync-delay", &["0"]),
        (50, "appendonly", &["yes"]),
        (40, "appendfsync", &["always", "no"]),
        (50, "save", &["", "1 1"]),
        (30, "cluster-require-full-coverage", &["no"]),
        (15, "min-replicas-to-write", &["1"]),
        (20, "repl-diskless-sync", &["no"]),
        (20, "repl-backlog-size", &["16kb"]),
    ];
    let chosen = choices.into_iter().filter_map(|(percent, directive, values)| {
        Some((directive.to_owned(), rng.maybe(percent, values)?.into()))
    });
    chosen.collect()
}

fn clients(rng: &mut Rng) -> Table {
    let names = &["u", "v"][..1 + rng.below(2)];
    let client = |name: &&str| {
        let (rate, retry) = (rng.pick(&[50, 100, 300]), rng.chance(30));
        let mut client = toml! { rate = rate retry = retry };
        client.extend(rng.maybe(15, &["WAIT 1 200"]).map(|it| ("confirm".to_owned(), it.into())));
        (name.to_string(), client.into())
    };
    names.iter().map(client).collect()
}

/// Also gives the time at which the last fault ends.
fn steps(rng: &mut Rng, spec: ClusterSpec) -> (Vec<Value>, Duration) {
    let names = Vec::from_iter(spec.node_names());
    let names = Vec::from_iter(names.iter().map(String::as_str));
    // A node takes its next fault only when the last is over.
    let mut free_at = vec![Duration::ZERO; names.len()];
    let (mut steps, mut at, mut end) = (Vec::new(), Duration::ZERO, Duration::ZERO);
    for _ in 0..1 + rng.below(5) {
        let pause = rng.pick(&[100, 800, 4000]);
        at += rng.millis(10..=pause);
        let shard = rng.below(spec.shards) * (1 + spec.replicas);
        let index = shard + if rng.chance(70) { 0 } else { rng.below(1 + spec.replicas) };
        let (node, other) = (names[index], names[(shard + 1 + spec.replicas) % names.len()]);
        let (peer, longest) = (
            names[(index + 1 + rng.below(names.len() - 1)) % names.len()],
            rng.pick(&[300, 3000, 8000]),
        );
        let (lasts, slots) =
            (rng.millis(10..=longest), rng.pick(&[5, 60, Slot::COUNT as i64 / 64]));
        let (tear, command) = (
            rng.chance(30),
            rng.pick(&[
                "CLUSTER FAILOVER",
                "CLUSTER FAILOVER FORCE",
                "CLUSTER FAILOVER TAKEOVER",
                "BGSAVE",
                "BGREWRITEAOF",
            ]),
        );
        let (mut step, is_lasting) = match rng.below(12) {
            _ if at <= free_at[index] => continue,
            0 | 1 => (toml! { kill = node }, true),
            2 => (toml! { power-off = node tear = tear }, true),
            3 => (toml! { shutdown = node }, true),
            4 => (toml! { pause = node }, true),
            5 => (toml! { isolate = node }, true),
            6 => (toml! { cut = [node, peer] }, true),
            7 => (toml! { sever = [node, peer] }, true),
            8 => (toml! { on = node send = command }, false),
            _ => (toml! { reshard = [node, other] slots = slots }, false),
        };
        step.insert("at".to_owned(), Time(at).to_string().into());
        if is_lasting {
            step.insert("for".to_owned(), Time(lasts).to_string().into());
            free_at[index] = at + lasts;
        }
        end = end.max(at).max(free_at[index]);
        steps.push(step.into());
    }
    (steps, end)
}
