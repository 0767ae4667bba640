//! The sections `Server`, `Clients` and `Memory`.

use lastwrite_base::REDIS_VERSION;

use super::Fields;
use crate::clients::{Peer, Status};
use crate::memory;
use crate::node::Node;

pub(super) fn server(node: &Node, fields: &mut Fields) {
    let (config, now) = (&node.env.config, node.env.now);
    let uptime = now.uptime.since(node.stats.started).as_secs();
    fields.add("redis_version", REDIS_VERSION);
    fields.add("lastwrite_version", env!("CARGO_PKG_VERSION"));
    fields.add("redis_git_sha1", "00000000");
    fields.add("redis_git_dirty", 0);
    fields.add("redis_mode", "standalone");
    fields.add("os", std::env::consts::OS);
    fields.add("arch_bits", usize::BITS);
    fields.add("process_id", node.env.process_id);
    fields.add("process_supervised", "no");
    fields.add("run_id", node.stats.run_id);
    fields.add("tcp_port", config.port);
    fields.add("server_time_usec", i128::from(now.wall.0) * 1000);
    fields.add("uptime_in_seconds", uptime);
    fields.add("uptime_in_days", uptime / (24 * 60 * 60));
    fields.add("hz", config.hz);
    fields.add("configured_hz", config.hz);
    fields.add("config_file", config.file.clone().unwrap_or_default().display());
    fields.add("io_threads_active", 0);
}

pub(super) fn clients(node: &Node, fields: &mut Fields) {
    let clients = || node.clients.iter();
    fields.add(
        "connected_clients",
        clients().filter(|client| client.peer_kind != Peer::Replica).count(),
    );
    fields.add("cluster_connections", 0);
    fields.add("maxclients", node.env.config.maxclients);
    fields.add(
        "blocked_clients",
        clients().filter(|client| client.status == Status::Blocked).count(),
    );
    fields.add("tracking_clients", 0);
    fields.add(
        "clients_in_timeout_table",
        node.waiters.with_deadline() + node.data.blocking.with_deadline(),
    );
    fields.add("total_blocking_keys", node.data.blocking.key_count());
}

pub(super) fn memory(node: &Node, fields: &mut Fields) {
    let dataset = node.data.keyspace.used_memory() as u64;
    let stream = node.history.backlog().map_or(0, |backlog| backlog.len());
    let backlog = memory::counted_backlog(node);
    let not_counted = stream - backlog + node.aof.buffered() as u64;
    let used = memory::counted(node) + not_counted;
    fields.add("used_memory", used);
    fields.add("used_memory_human", human(used));
    fields.add("used_memory_overhead", used - dataset);
    fields.add("used_memory_dataset", dataset);
    fields.add("number_of_cached_scripts", node.scripts.count());
    fields.add("maxmemory", node.env.config.maxmemory);
    fields.add("maxmemory_human", human(node.env.config.maxmemory));
    fields.add("maxmemory_policy", node.env.config.maxmemory_policy.name());
    fields.add("mem_not_counted_for_evict", not_counted);
    fields.add("mem_replication_backlog", backlog);
    fields.add("mem_total_replication_buffers", stream);
    fields.add("mem_clients_slaves", stream - backlog);
    fields.add("mem_clients_normal", node.clients.memory(&node.env));
    fields.add("mem_aof_buffer", node.aof.buffered());
}

fn human(bytes: u64) -> String {
    let units = [(40, 'T'), (30, 'G'), (20, 'M'), (10, 'K')];
    match units.into_iter().find(|(bits, _)| bytes >> bits > 0) {
        Some((bits, unit)) => format!("{:.2}{unit}", bytes as f64 / (1u64 << bits) as f64),
        None => format!("{bytes}B"),
    }
}
