//! The section `Replication`.

use super::Fields;
use crate::lossless::Lossless;
use crate::node::Node;
use crate::replication::Upstream;
use crate::replication::failover::Failover;

pub(super) fn section(node: &Node, fields: &mut Fields) {
    fields.add("role", if node.is_master() { "master" } else { "slave" });
    if let Some(upstream) = &node.upstream {
        link(node, upstream, fields);
    }
    replicas(node, fields);
    history(node, fields);
    if let Some(lossless) = &node.lossless {
        membership(node, lossless, fields);
    }
}

fn link(node: &Node, upstream: &Upstream, fields: &mut Fields) {
    let (config, now) = (&node.env.config, node.env.now);
    let connection = upstream.client().and_then(|id| node.clients.get(id));
    let silence = connection.map(|client| now.since(client.last_heard).as_secs());
    fields.add("master_host", &upstream.master.host);
    fields.add("master_port", upstream.master.port);
    fields.add("master_link_status", if upstream.is_up() { "up" } else { "down" });
    fields.maybe("master_last_io_seconds_ago", silence.filter(|_| upstream.is_up()));
    fields.flag("master_sync_in_progress", upstream.is_syncing());
    fields.add("slave_read_repl_offset", node.history.offset());
    fields.add("slave_repl_offset", node.history.offset());
    if upstream.is_syncing() {
        let (read, total) = upstream.transfer_progress();
        fields.maybe("master_sync_total_bytes", total);
        fields.add("master_sync_read_bytes", read);
        fields.maybe("master_sync_left_bytes", total.map(|total| total - read));
        fields.maybe("master_sync_last_io_seconds_ago", silence);
    }
    if !upstream.is_up() {
        fields.maybe(
            "master_link_down_since_seconds",
            upstream.lost_at.map(|at| now.since(at).as_secs()),
        );
    }
    if let Some(error) = upstream.error_at(node.history.offset()) {
        fields.add("master_command_error", error);
    }
    if upstream.refuses_rollback {
        fields.flag("master_rollback_refused", true);
        fields.add("master_rollback_override", upstream.override_command());
    }
    fields.add("slave_priority", config.replica_priority);
    fields.flag("slave_read_only", config.replica_read_only);
    fields.flag("replica_announced", config.replica_announced);
}

fn replicas(node: &Node, fields: &mut Fields) {
    let connected =
        || node.replicas.iter().filter(|replica| node.clients.get(replica.id).is_some());
    fields.add("connected_slaves", connected().count());
    if let Some(good) = node.replicas.count_good(&node.env) {
        fields.add("min_slaves_good_slaves", good);
    }
    for (index, replica) in connected().enumerate() {
        let (state, offset) = (replica.state_name(), replica.received.unwrap_or_default());
        let lag = if replica.is_online() { replica.lag_seconds(node.env.now) } else { 0 };
        fields.add(
            format_args!("slave{index}"),
            format_args!(
                "ip={},port={},state={state},offset={offset},lag={lag}",
                replica.host, replica.port
            ),
        );
    }
}

fn history(node: &Node, fields: &mut Fields) {
    let history = &node.history;
    let (fork, backlog) = (history.fork_point(), history.backlog());
    fields.add(
        "master_failover_state",
        node.failover.as_ref().map_or("no-failover", Failover::state_name),
    );
    fields.add("master_replid", history.id());
    fields.add("master_replid2", fork.map_or("0".repeat(40), |fork| fork.id.to_string()));
    fields.add("master_repl_offset", history.offset());
    // These two count bytes from 1.
    fields.maybe("second_repl_offset", fork.map(|fork| fork.offset.0 + 1));
    fields.flag("repl_backlog_active", backlog.is_some());
    fields.add("repl_backlog_size", node.env.config.repl_backlog_size);
    fields
        .add("repl_backlog_first_byte_offset", backlog.map_or(0, |backlog| backlog.start().0 + 1));
    fields.add("repl_backlog_histlen", backlog.map_or(0, |backlog| backlog.len()));
}

fn membership(node: &Node, lossless: &Lossless, fields: &mut Fields) {
    let config = &node.env.config;
    fields.add("lossless_state", lossless.state_name());
    config.lossless_self.iter().for_each(|own| fields.add("lossless_self", own));
    fields.add("lossless_members", &config.lossless_members);
    fields.add("lossless_fence", lossless.record.fence);
    fields.add("lossless_epoch", lossless.record.epoch);
    fields.add("lossless_offset", lossless.durable.unwrap_or_default());
    fields.flag("lossless_counts", lossless.record.counts);
    if let Some(term) = lossless.term() {
        fields.maybe("lossless_committed_offset", term.committed.map(|offset| offset.0));
        fields.add("lossless_cut_off_ms", term.cut_off_for(node.env.now).as_millis());
        fields.flag("lossless_promoted_by_hand", term.is_by_hand);
    }
}
