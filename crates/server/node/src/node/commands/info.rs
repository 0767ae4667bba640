//! `INFO`: choosing the sections, and the fields that belong to no one part of the node.

use lastwrite_base::{Quirk, REDIS_VERSION, Uptime};
use lastwrite_commands::Counters;
use lastwrite_resp::Args;
use lastwrite_store::Keyspace;

use super::{Handled, keyword};
use crate::action::ClientId;
use crate::clients::{Clients, Kind};
use crate::context::{CommandStats, Context, Fields, ProcessUsage, Stats};
use crate::node::{Node, deletion};
use crate::position::ReplicationId;
use crate::replication::Availability;

/// They are in Redis's order.
const SECTIONS: [&str; 13] = [
    "Server",
    "Clients",
    "Memory",
    "Persistence",
    "Stats",
    "Replication",
    "CPU",
    "Modules",
    "Commandstats",
    "Errorstats",
    "Latencystats",
    "Cluster",
    "Keyspace",
];

pub(super) fn execute(node: &mut Node, id: ClientId, args: Args<'_>) -> Handled {
    let asked: Vec<_> = args.skip(1).iter().map(keyword).collect();
    let has = |name: &str| asked.iter().any(|word| word.eq_ignore_ascii_case(name));
    let (all, defaults) = (has("all") || has("everything"), asked.is_empty() || has("default"));
    if node.cx.profile.has(Quirk::RedisMemoryLayout) {
        node.data.resize_redis_tables(deletion::used_memory(node), &node.cx);
    }
    let is_wanted = |name: &&str| {
        all || has(name) || (defaults && !["Commandstats", "Latencystats"].contains(name))
    };
    let sections: Vec<_> =
        SECTIONS.into_iter().filter(is_wanted).map(|it| section(node, it)).collect();
    node.clients.reply(id).verbatim(&sections.join("\r\n"));
    Ok(())
}

fn section(node: &Node, name: &str) -> String {
    let Node { clients, data, persistence, replication, cx, .. } = node;
    let mut fields = Fields(format!("# {name}\r\n"));
    match name {
        "Server" => server(node.run_id, node.started, &mut fields, cx),
        "Clients" => clients.info(&mut fields, cx),
        "Memory" => memory(node, &mut fields),
        "Persistence" => {
            fields.flag("loading", node.is_loading());
            fields.flag("async_loading", node.availability() == Availability::LoadingAside);
            persistence.info(&mut fields, cx);
        }
        "Stats" => stats(data.counters(), clients, &mut fields, cx),
        "Replication" => replication.info(node.is_booting, clients, &mut fields, cx),
        "CPU" => processor(&mut fields, cx),
        "Commandstats" => commands(&cx.stats, &mut fields),
        "Errorstats" => errors(&cx.stats, &mut fields),
        "Latencystats" => latencies(&cx.stats, &mut fields),
        "Cluster" => fields.add("cluster_enabled", 0),
        "Keyspace" => keyspace(data.keyspace(), &mut fields, cx),
        _ => {}
    }
    fields.0
}

fn server(run_id: ReplicationId, started: Uptime, fields: &mut Fields, cx: &Context) {
    let (config, now) = (&cx.config, cx.now);
    let uptime = now.uptime.since(started).as_secs();
    fields.add("redis_version", REDIS_VERSION);
    fields.add("lastwrite_version", env!("CARGO_PKG_VERSION"));
    fields.add("redis_git_sha1", "00000000");
    fields.add("redis_git_dirty", 0);
    fields.add("redis_mode", "standalone");
    fields.add("os", std::env::consts::OS);
    fields.add("arch_bits", usize::BITS);
    fields.add("process_id", cx.process_id);
    fields.add("process_supervised", if cx.host.is_supervised { "systemd" } else { "no" });
    fields.add("run_id", run_id);
    fields.add("tcp_port", config.port);
    fields.add("server_time_usec", i128::from(now.wall.0) * 1000);
    fields.add("uptime_in_seconds", uptime);
    fields.add("uptime_in_days", uptime / (24 * 60 * 60));
    fields.add("hz", config.hz);
    fields.add("configured_hz", config.hz);
    fields.add("config_file", config.file.clone().unwrap_or_default().display());
    fields.add("io_threads_active", 0);
}

fn memory(node: &Node, fields: &mut Fields) {
    let dataset = node.data.keyspace().used_memory() as u64;
    let stream = node.replication.log().backlog().map_or(0, |backlog| backlog.len());
    let backlog = stream.min(node.cx.config.repl_backlog_size);
    let not_counted = stream - backlog + node.persistence.aof().buffered() as u64;
    let used = deletion::used_memory(node) + not_counted;
    fields.add("used_memory", used);
    fields.add("used_memory_human", human(used));
    let peak = used.max(node.cx.stats.peak_memory);
    fields.add("used_memory_peak", peak);
    fields.add("used_memory_peak_human", human(peak));
    if let Some(ProcessUsage { resident_bytes, machine_bytes, .. }) = node.cx.host.measure() {
        fields.add("used_memory_rss", resident_bytes);
        fields.add("used_memory_rss_human", human(resident_bytes));
        fields.add("total_system_memory", machine_bytes);
        fields.add("mem_fragmentation_bytes", i128::from(resident_bytes) - i128::from(used));
        let ratio = resident_bytes as f64 / used.max(1) as f64;
        fields.add("mem_fragmentation_ratio", format_args!("{ratio:.2}"));
    }
    if !node.cx.host.hides_lua_heap {
        fields.add("used_memory_lua", node.scripts.memory());
        fields.add("used_memory_vm_eval", node.scripts.memory());
    }
    fields.add("used_memory_overhead", used - dataset);
    fields.add("used_memory_dataset", dataset);
    fields.add("number_of_cached_scripts", node.scripts.count());
    fields.add("number_of_libraries", node.data.keyspace().libraries().count());
    fields.add("maxmemory", node.cx.config.maxmemory);
    fields.add("maxmemory_human", human(node.cx.config.maxmemory));
    fields.add("maxmemory_policy", node.cx.config.maxmemory_policy.name());
    fields.add("mem_not_counted_for_evict", not_counted);
    fields.add("mem_replication_backlog", backlog);
    fields.add("mem_total_replication_buffers", stream);
    fields.add("mem_clients_slaves", stream - backlog);
    fields.add("mem_clients_normal", node.clients.memory(&node.cx));
    fields.add("mem_aof_buffer", node.persistence.aof().buffered());
    fields.flag("active_defrag_running", node.data.is_compacting());
}

fn processor(fields: &mut Fields, cx: &Context) {
    if let Some(ProcessUsage { user_time, system_time, .. }) = cx.host.measure() {
        fields.add("used_cpu_sys", format_args!("{:.6}", system_time.as_secs_f64()));
        fields.add("used_cpu_user", format_args!("{:.6}", user_time.as_secs_f64()));
    }
}

fn human(bytes: u64) -> String {
    let units = [(40, 'T'), (30, 'G'), (20, 'M'), (10, 'K')];
    match units.into_iter().find(|(bits, _)| bytes >> bits > 0) {
        Some((bits, unit)) => format!("{:.2}{unit}", bytes as f64 / (1u64 << bits) as f64),
        None => format!("{bytes}B"),
    }
}

fn stats(counters: &Counters, clients: &Clients, fields: &mut Fields, cx: &Context) {
    let stats = &cx.stats;
    fields.add("total_connections_received", stats.connections);
    fields
        .add("total_commands_processed", stats.commands.iter().map(|each| each.calls).sum::<u64>());
    fields.add("instantaneous_ops_per_sec", stats.commands_per_second(cx.now));
    fields.add("total_net_input_bytes", stats.input.bytes);
    fields.add("total_net_output_bytes", stats.output.bytes);
    fields.add("total_net_repl_input_bytes", stats.input.replication_bytes);
    fields.add("total_net_repl_output_bytes", stats.output.replication_bytes);
    fields.add("total_reads_processed", stats.input.transfers);
    fields.add("total_writes_processed", stats.output.transfers);
    fields.add("rejected_connections", stats.rejected_connections);
    fields.add("sync_full", stats.full_syncs);
    fields.add("sync_partial_ok", stats.partial_syncs);
    fields.add("sync_partial_err", stats.refused_partial_syncs);
    fields.add("expired_keys", counters.expired);
    fields.add("expired_subkeys", counters.expired_fields);
    fields.add("evicted_keys", stats.evicted_keys);
    fields.add("evicted_clients", stats.evicted_clients);
    fields.add("keyspace_hits", counters.hits);
    fields.add("keyspace_misses", counters.misses);
    fields.add("pubsub_channels", clients.listeners(Kind::Channel).len());
    fields.add("pubsub_patterns", clients.listeners(Kind::Pattern).len());
    fields.add("pubsubshard_channels", clients.listeners(Kind::ShardChannel).len());
    fields.add("total_error_replies", stats.errors.values().sum::<u64>());
}

fn commands(all: &Stats, fields: &mut Fields) {
    for command in lastwrite_commands::all() {
        let stats @ CommandStats { calls, rejected, failed, time, .. } =
            &all.commands[command.index()];
        if *stats != CommandStats::default() {
            let (micros, each) =
                (time.as_micros(), time.as_secs_f64() * 1e6 / (*calls).max(1) as f64);
            fields.add(
                format_args!("cmdstat_{}", command.name),
                format_args!(
                    "calls={calls},usec={micros},usec_per_call={each:.2},\
                     rejected_calls={rejected},failed_calls={failed}"
                ),
            );
        }
    }
}

fn latencies(all: &Stats, fields: &mut Fields) {
    for command in lastwrite_commands::all() {
        let field = |percent| {
            let time = all.commands[command.index()].latencies.percentile(percent)?;
            Some(format!("p{percent}={:.3}", time.as_secs_f64() * 1e6))
        };
        if let Some(found) = [50.0, 99.0, 99.9].map(field).into_iter().collect::<Option<Vec<_>>>() {
            fields.add(format_args!("latency_percentiles_usec_{}", command.name), found.join(","));
        }
    }
}

fn errors(stats: &Stats, fields: &mut Fields) {
    for (code, count) in &stats.errors {
        fields.add(format_args!("errorstat_{code}"), format_args!("count={count}"));
    }
}

fn keyspace(keyspace: &Keyspace, fields: &mut Fields, cx: &Context) {
    for (index, db) in keyspace.occupied() {
        let (keys, expires) = (db.len(), db.deadline_count());
        fields.add(
            format_args!("db{}", index.0),
            format_args!("keys={keys},expires={expires},avg_ttl={}", db.typical_ttl(cx.now.wall)),
        );
    }
}
