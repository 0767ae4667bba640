//! What `INFO replication` and `ROLE` say.

use lastwrite_resp::Reply;

use super::{Replication, Upstream};
use crate::clients::Clients;
use crate::context::{Context, Fields};

impl Replication {
    pub(crate) fn info(
        &self,
        is_booting: bool,
        clients: &Clients,
        fields: &mut Fields,
        cx: &Context,
    ) {
        fields.add("role", if self.is_master() { "master" } else { "slave" });
        if let Some(upstream) = self.upstream() {
            self.link_info(upstream, clients, fields, cx);
        }
        self.replicas_info(clients, fields, cx);
        self.log_info(fields, cx);
        self.lossless_info(is_booting, fields, cx);
    }

    pub(crate) fn write_role(&self, reply: &mut Reply<'_>) {
        let offset = self.log.offset().0 as i64;
        if let Some(upstream) = self.upstream() {
            reply.array(5);
            reply.bulk("slave");
            reply.bulk(&upstream.master().host);
            reply.integer(upstream.master().port.into());
            reply.bulk(upstream.state_name());
            reply.integer(if upstream.is_up() { offset } else { -1 });
            return;
        }
        let online = || self.replicas.iter().filter(|replica| replica.is_online());
        reply.array(3);
        reply.bulk("master");
        reply.integer(offset);
        reply.array(online().count());
        for replica in online() {
            reply.array(3);
            reply.bulk(&replica.host);
            reply.bulk(replica.port.to_string());
            reply.bulk(replica.received.unwrap_or_default().to_string());
        }
    }

    fn link_info(&self, upstream: &Upstream, clients: &Clients, fields: &mut Fields, cx: &Context) {
        let (config, now) = (&cx.config, cx.now);
        let connection = upstream.client().and_then(|id| clients.get(id));
        let silence = connection.map(|client| now.since(client.last_heard).as_secs());
        fields.add("master_host", &upstream.master().host);
        fields.add("master_port", upstream.master().port);
        fields.add("master_link_status", if upstream.is_up() { "up" } else { "down" });
        fields.maybe("master_last_io_seconds_ago", silence.filter(|_| upstream.is_up()));
        fields.flag("master_sync_in_progress", upstream.is_syncing());
        fields.add("slave_read_repl_offset", self.log.offset());
        fields.add("slave_repl_offset", self.log.offset());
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
        if let Some(error) = upstream.error_at(self.log.offset()) {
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

    fn replicas_info(&self, clients: &Clients, fields: &mut Fields, cx: &Context) {
        let connected = || self.replicas.iter().filter(|replica| clients.get(replica.id).is_some());
        fields.add("connected_slaves", connected().count());
        if let Some(good) = self.replicas.count_good(cx) {
            fields.add("min_slaves_good_slaves", good);
        }
        for (index, replica) in connected().enumerate() {
            let (state, offset) = (replica.state_name(), replica.received.unwrap_or_default());
            let lag = if replica.is_online() { replica.lag_seconds(cx.now) } else { 0 };
            fields.add(
                format_args!("slave{index}"),
                format_args!(
                    "ip={},port={},state={state},offset={offset},lag={lag}",
                    replica.host, replica.port
                ),
            );
        }
    }

    fn log_info(&self, fields: &mut Fields, cx: &Context) {
        let (fork, backlog) = (self.log.fork_point(), self.log.backlog());
        let failover = if self.is_master() { "waiting-for-sync" } else { "failover-in-progress" };
        fields.add("master_failover_state", self.failover().map_or("no-failover", |_| failover));
        fields.add("master_replid", self.log.id());
        fields.add("master_replid2", fork.map_or("0".repeat(40), |fork| fork.id.to_string()));
        fields.add("master_repl_offset", self.log.offset());
        // These two count bytes from 1.
        fields.maybe("second_repl_offset", fork.map(|fork| fork.offset.0 + 1));
        fields.flag("repl_backlog_active", backlog.is_some());
        fields.add("repl_backlog_size", cx.config.repl_backlog_size);
        fields.add(
            "repl_backlog_first_byte_offset",
            backlog.map_or(0, |backlog| backlog.start().0 + 1),
        );
        fields.add("repl_backlog_histlen", backlog.map_or(0, |backlog| backlog.len()));
    }
}
