//! The tables of `SENTINEL MASTERS`, `REPLICAS` and `SENTINELS`, and a group's line in `INFO`.

use std::fmt::Display;

use lastwrite_base::Endpoint;
use lastwrite_config::SentinelId;
use lastwrite_resp::Reply;

use super::failover::{Failover, Reconf};
use super::{Group, Peer};
use crate::instance::{Instance, Kind};
use crate::time::Moment;

pub(crate) struct Fields {
    now: Moment,
    list: Vec<(&'static str, String)>,
}

impl Fields {
    /// Masters, replicas and Sentinels have these in common. `flags` follow the common ones.
    fn of(instance: &Instance, group: &Group, flags: &[(&str, bool)], now: Moment) -> Self {
        let (mut fields, link) = (Self { now, list: Vec::new() }, &instance.link);
        let (report, pings) = (instance.report(), link.pings());
        let odown = group.odown_since.filter(|_| instance.kind == Kind::MASTER);
        let common = [
            ("s_down", instance.is_sdown()),
            ("o_down", odown.is_some()),
            (instance.kind.name(), true),
            ("disconnected", !link.is_connected()),
        ];
        let flags: Vec<_> = common.iter().chain(flags).filter(|it| it.1).map(|it| it.0).collect();
        fields.add("name", &instance.name);
        fields.add("ip", &instance.address.host);
        fields.add("port", instance.address.port);
        let sentinel_id = (instance.kind == Kind::Sentinel).then_some(&*instance.name);
        fields.add("runid", sentinel_id.or(report.run_id.as_deref()).unwrap_or_default());
        fields.add("flags", flags.join(","));
        fields.add("link-pending-commands", link.pending());
        fields.add("link-refcount", 1);
        if let Some(failover) = group.failover.as_ref().filter(|_| instance.kind == Kind::MASTER) {
            fields.add("failover-state", failover.phase_name());
        }
        fields.add_age("last-ping-sent", pings.waiting_since);
        fields.add_age("last-ok-ping-reply", Some(pings.replied_ok_at));
        fields.add_age("last-ping-reply", Some(pings.replied_at));
        for (name, since) in [("s-down-time", instance.sdown_since()), ("o-down-time", odown)] {
            since.into_iter().for_each(|since| fields.add_age(name, Some(since)));
        }
        fields.add("down-after-milliseconds", group.options.down_after.as_millis());
        if instance.kind != Kind::Sentinel {
            fields.add_age("info-refresh", report.received_at);
            fields.add("role-reported", report.role.name());
            fields.add_age("role-reported-time", Some(report.role_since));
        }
        fields
    }

    pub(crate) fn of_master(group: &Group, now: Moment) -> Self {
        let failover = group.failover.as_ref();
        let flags = [
            ("failover_in_progress", failover.is_some()),
            ("force_failover", failover.is_some_and(Failover::is_forced)),
        ];
        let mut fields = Self::of(&group.master, group, &flags, now);
        fields.add("config-epoch", group.config_epoch);
        fields.add("num-slaves", group.replicas.len());
        fields.add("num-other-sentinels", group.peers.len());
        fields.add("quorum", group.options.quorum);
        fields.add("failover-timeout", group.options.failover_timeout.as_millis());
        fields.add("parallel-syncs", group.options.parallel_syncs);
        fields
    }

    fn of_replica(replica: &Instance, group: &Group, now: Moment) -> Self {
        let failover = group.failover.as_ref();
        let reconf = failover.and_then(|failover| failover.reconf_of(&replica.address));
        let flags = [
            ("promoted", failover.and_then(Failover::selected) == Some(&replica.address)),
            ("reconf_sent", matches!(reconf, Some(Reconf::Sent(_)))),
            ("reconf_inprog", reconf == Some(Reconf::InProgress)),
            ("reconf_done", reconf == Some(Reconf::Done)),
        ];
        let (mut fields, report) = (Self::of(replica, group, &flags, now), replica.report());
        let info = &report.replica;
        fields.add("master-link-down-time", report.link_down_seconds().saturating_mul(1000));
        fields.add("master-link-status", if info.is_link_up { "ok" } else { "err" });
        fields.add("master-host", info.master.as_ref().map_or("?", |master| &master.host));
        fields.add("master-port", info.master.as_ref().map_or(0, |master| master.port));
        fields.add("slave-priority", info.priority);
        fields.add("slave-repl-offset", info.offset);
        fields.add("replica-announced", u8::from(info.is_announced));
        fields
    }

    fn of_peer(peer: &Peer, group: &Group, now: Moment) -> Self {
        let flags = [("master_down", peer.sees_master_down)];
        let mut fields = Self::of(&peer.instance, group, &flags, now);
        fields.add_age("last-hello-message", Some(peer.hello_heard_at));
        fields.add("voted-leader", peer.leader.as_ref().map_or("?", SentinelId::as_str));
        fields.add("voted-leader-epoch", peer.leader_epoch);
        fields
    }

    fn add(&mut self, name: &'static str, value: impl Display) {
        self.list.push((name, value.to_string()));
    }

    fn add_age(&mut self, name: &'static str, since: Option<Moment>) {
        self.add(name, since.map_or(0, |since| self.now.since(since).as_millis()));
    }

    pub(crate) fn write(&self, reply: &mut Reply<'_>) {
        reply.map(self.list.len());
        for (name, value) in &self.list {
            reply.bulk(name);
            reply.bulk(value);
        }
    }
}

impl Group {
    pub(crate) fn describe_replicas(&self, now: Moment) -> Vec<Fields> {
        let announced = self.replicas.values().filter(|it| it.report().replica.is_announced);
        announced.map(|replica| Fields::of_replica(replica, self, now)).collect()
    }

    pub(crate) fn describe_peers(&self, now: Moment) -> Vec<Fields> {
        self.peers.values().map(|peer| Fields::of_peer(peer, self, now)).collect()
    }

    pub(crate) fn info_line(&self) -> String {
        let status = match (self.odown_since, self.master.is_sdown()) {
            (Some(_), _) => "odown",
            (None, true) => "sdown",
            (None, false) => "ok",
        };
        let (name, Endpoint { host, port }) = (&self.master.name, &self.master.address);
        let counts = format!("slaves={},sentinels={}", self.replicas.len(), self.peers.len() + 1);
        format!("name={name},status={status},address={host}:{port},{counts}")
    }
}
