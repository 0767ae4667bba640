//! `INFO`, and the tables of `SENTINEL MASTERS`, `REPLICAS` and `SENTINELS`.

use std::fmt::{Display, Write};

use lastwrite_base::REDIS_VERSION;
use lastwrite_config::SentinelId;
use lastwrite_resp::Reply;

use super::{Answer, Call, keyword};
use crate::group::{Failover, Group, Mandate, Peer, Progress};
use crate::instance::Instance;
use crate::sentinel::Sentinel;
use crate::time::Moment;

struct Fields {
    now: Moment,
    list: Vec<(&'static str, String)>,
}

impl Fields {
    /// What masters, replicas and Sentinels have in common. `flags` follow the common ones.
    fn of(instance: &Instance, group: &Group, flags: &[(&str, bool)], now: Moment) -> Self {
        let (mut fields, link) = (Self { now, list: Vec::new() }, &instance.link);
        let condemned_at = group.condemned_at.filter(|_| instance.kind() == "master");
        let common = [
            ("s_down", instance.is_down),
            ("o_down", condemned_at.is_some()),
            (instance.kind(), true),
            ("disconnected", !link.is_connected()),
        ];
        let flags: Vec<_> = common.iter().chain(flags).filter(|it| it.1).map(|it| it.0).collect();
        fields.add("name", &instance.name);
        fields.add("ip", &instance.address.host);
        fields.add("port", instance.address.port);
        fields.add("runid", instance.run_id.as_deref().unwrap_or_default());
        fields.add("flags", flags.join(","));
        fields.add("link-pending-commands", link.unanswered());
        fields.add("link-refcount", 1);
        if let Some(failover) = group.failover.as_ref().filter(|_| instance.kind() == "master") {
            fields.add("failover-state", failover.phase_name());
        }
        fields.add_age("last-ping-sent", link.waiting_since);
        fields.add_age("last-ok-ping-reply", Some(link.answered_well_at));
        fields.add_age("last-ping-reply", Some(link.answered_at));
        for (name, since) in [("s-down-time", instance.down_since()), ("o-down-time", condemned_at)]
        {
            since.into_iter().for_each(|since| fields.add_age(name, Some(since)));
        }
        fields.add("down-after-milliseconds", group.options.down_after.as_millis());
        if instance.kind() != "sentinel" {
            fields.add_age("info-refresh", instance.reported_at);
            fields.add("role-reported", instance.role.name());
            fields.add_age("role-reported-time", Some(instance.role_since));
        }
        fields
    }

    fn of_master(group: &Group, now: Moment) -> Self {
        let failover = group.failover.as_ref();
        let flags = [
            ("failover_in_progress", failover.is_some()),
            ("force_failover", failover.is_some_and(|it| it.mandate != Mandate::Election)),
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
        let progress = failover.and_then(|failover| failover.progress_of(&replica.address));
        let flags = [
            ("promoted", failover.and_then(Failover::replica) == Some(&replica.address)),
            ("reconf_sent", matches!(progress, Some(Progress::Told(_)))),
            ("reconf_inprog", progress == Some(Progress::Syncing)),
            ("reconf_done", progress == Some(Progress::Done)),
        ];
        let (mut fields, standing) = (Self::of(replica, group, &flags, now), &replica.standing);
        fields
            .add("master-link-down-time", replica.report.link_down_seconds().saturating_mul(1000));
        fields.add("master-link-status", if standing.is_link_up { "ok" } else { "err" });
        fields.add("master-host", standing.master.as_ref().map_or("?", |master| &master.host));
        fields.add("master-port", standing.master.as_ref().map_or(0, |master| master.port));
        fields.add("slave-priority", standing.priority);
        fields.add("slave-repl-offset", standing.offset);
        fields.add("replica-announced", u8::from(standing.is_announced));
        fields
    }

    fn of_peer(peer: &Peer, group: &Group, now: Moment) -> Self {
        let flags = [("master_down", peer.sees_master_down)];
        let mut fields = Self::of(&peer.instance, group, &flags, now);
        fields.add_age("last-hello-message", Some(peer.heard_at));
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

    fn write(&self, reply: &mut Reply<'_>) {
        reply.map(self.list.len());
        for (name, value) in &self.list {
            reply.bulk(name);
            reply.bulk(value);
        }
    }
}

fn write_all(tables: impl Iterator<Item = Fields>, reply: &mut Reply<'_>) {
    let tables: Vec<_> = tables.collect();
    reply.array(tables.len());
    tables.iter().for_each(|fields| fields.write(reply));
}

fn about_group(call: &mut Call<'_>, write: impl FnOnce(&Group, Moment, &mut Reply<'_>)) -> Answer {
    let name = call.group_name()?;
    call.answer_from(|sentinel, reply| write(&sentinel.groups[&name], sentinel.context.now, reply))
}

pub(super) fn masters(call: &mut Call<'_>) -> Answer {
    call.answer_from(|Sentinel { groups, context, .. }, reply| {
        write_all(groups.values().map(|group| Fields::of_master(group, context.now)), reply);
    })
}

pub(super) fn master(call: &mut Call<'_>) -> Answer {
    about_group(call, |group, now, reply| Fields::of_master(group, now).write(reply))
}

pub(super) fn replicas(call: &mut Call<'_>) -> Answer {
    about_group(call, |group, now, reply| {
        let announced = group.replicas.values().filter(|replica| replica.standing.is_announced);
        write_all(announced.map(|replica| Fields::of_replica(replica, group, now)), reply);
    })
}

pub(super) fn sentinels(call: &mut Call<'_>) -> Answer {
    about_group(call, |group, now, reply| {
        write_all(group.peers.values().map(|peer| Fields::of_peer(peer, group, now)), reply);
    })
}

pub(super) fn info(call: &mut Call<'_>) -> Answer {
    let asked: Vec<_> = call.args.iter().map(keyword).collect();
    let wants = |title: &str| {
        let names = [&title.to_ascii_lowercase(), "all", "default", "everything"];
        asked.is_empty() || asked.iter().any(|name| names.contains(&name.as_str()))
    };
    let sentinel = &*call.sentinel;
    let sections = [
        ("Server", server_section(sentinel)),
        // The caller is not among them while it is being served.
        ("Clients", format!("connected_clients:{}\r\n", sentinel.clients.iter().count() + 1)),
        ("Sentinel", sentinel_section(sentinel)),
    ];
    let sections = sections.iter().filter(|(title, _)| wants(title));
    let texts: Vec<_> = sections.map(|(title, text)| format!("# {title}\r\n{text}")).collect();
    call.answer(|reply| reply.verbatim(&texts.join("\r\n")))
}

fn server_section(Sentinel { context, process_id, run_id, uptime, .. }: &Sentinel) -> String {
    format!(
        "redis_version:{REDIS_VERSION}\r\nredis_mode:sentinel\r\nprocess_id:{process_id}\r\n\
         run_id:{run_id}\r\ntcp_port:{}\r\nuptime_in_seconds:{}\r\nconfig_file:{}\r\n",
        context.config.port,
        uptime.0.as_secs(),
        context.config.file.clone().unwrap_or_default().display(),
    )
}

fn sentinel_section(Sentinel { groups, context, .. }: &Sentinel) -> String {
    let mut text = format!(
        "sentinel_masters:{}\r\nsentinel_tilt:{}\r\nsentinel_tilt_since_seconds:{}\r\n\
         sentinel_running_scripts:0\r\nsentinel_scripts_queue_length:0\r\n\
         sentinel_simulate_failure_flags:0\r\n",
        groups.len(),
        u8::from(context.tilted_at.is_some()),
        context.tilted_at.map_or(-1, |at| context.now.since(at).as_secs() as i64),
    );
    for (index, (name, group)) in groups.iter().enumerate() {
        let status = match (group.condemned_at, group.master.is_down) {
            (Some(_), _) => "odown",
            (None, true) => "sdown",
            (None, false) => "ok",
        };
        let (master, replicas) = (&group.master.address, group.replicas.len());
        let _ = write!(
            text,
            "master{index}:name={name},status={status},address={}:{},slaves={replicas},\
             sentinels={}\r\n",
            master.host,
            master.port,
            group.peers.len() + 1,
        );
    }
    text
}
