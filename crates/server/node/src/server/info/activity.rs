//! The sections `Stats`, `Commandstats`, `Errorstats` and `Keyspace`.

use super::Fields;
use crate::node::Node;
use crate::pubsub::Kind;
use crate::stats::CommandStats;

pub(super) fn stats(node: &Node, fields: &mut Fields) {
    let (stats, counters) = (&node.stats, &node.data.counters);
    fields.add("total_connections_received", stats.connections);
    fields
        .add("total_commands_processed", stats.commands.iter().map(|each| each.calls).sum::<u64>());
    fields.add("instantaneous_ops_per_sec", stats.commands_per_second(node.env.now));
    fields.add("total_net_input_bytes", stats.bytes_in);
    fields.add("total_net_output_bytes", stats.bytes_out);
    fields.add("rejected_connections", stats.rejected_connections);
    fields.add("sync_full", stats.full_syncs);
    fields.add("sync_partial_ok", stats.partial_syncs);
    fields.add("sync_partial_err", stats.refused_partial_syncs);
    fields.add("expired_keys", counters.expired);
    fields.add("evicted_keys", stats.evicted_keys);
    fields.add("evicted_clients", node.clients.evicted);
    fields.add("keyspace_hits", counters.hits);
    fields.add("keyspace_misses", counters.misses);
    fields.add("pubsub_channels", node.subscribers[Kind::Channel].len());
    fields.add("pubsub_patterns", node.subscribers[Kind::Pattern].len());
    fields.add("pubsubshard_channels", node.subscribers[Kind::ShardChannel].len());
    fields.add("total_error_replies", stats.errors.values().sum::<u64>());
}

pub(super) fn commands(node: &Node, fields: &mut Fields) {
    for command in lastwrite_commands::all() {
        let stats @ CommandStats { calls, rejected, failed, time } =
            node.stats.commands[command.index()];
        if stats != CommandStats::default() {
            let (micros, each) = (time.as_micros(), time.as_secs_f64() * 1e6 / calls.max(1) as f64);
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

pub(super) fn errors(node: &Node, fields: &mut Fields) {
    for (code, count) in &node.stats.errors {
        fields.add(format_args!("errorstat_{code}"), format_args!("count={count}"));
    }
}

pub(super) fn keyspace(node: &Node, fields: &mut Fields) {
    for (index, db) in node.data.keyspace.occupied() {
        let (keys, expires) = (db.len(), db.deadline_count());
        fields.add(
            format_args!("db{}", index.0),
            format_args!("keys={keys},expires={expires},avg_ttl=0"),
        );
    }
}
