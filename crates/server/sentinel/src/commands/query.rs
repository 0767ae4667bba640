//! The short questions that clients ask.

use super::{Answer, Call};

pub(super) fn id(call: &mut Call<'_>) -> Answer {
    call.answer_from(|sentinel, reply| reply.bulk(sentinel.context.id.as_str()))
}

pub(super) fn role(call: &mut Call<'_>) -> Answer {
    call.answer_from(|sentinel, reply| {
        reply.array(2);
        reply.bulk("sentinel");
        reply.array(sentinel.groups.len());
        sentinel.groups.keys().for_each(|name| reply.bulk(name));
    })
}

pub(super) fn master_address(call: &mut Call<'_>) -> Answer {
    let Ok(name) = call.group_name() else { return call.answer(|reply| reply.null_array()) };
    call.answer_from(|sentinel, reply| {
        let master = sentinel.groups[&name].current_master();
        reply.array(2);
        reply.bulk(&master.host);
        reply.bulk(master.port.to_string());
    })
}

pub(super) fn check_quorum(call: &mut Call<'_>) -> Answer {
    let group = &call.sentinel.groups[&call.group_name()?];
    let usable = 1 + group.peers.values().filter(|peer| !peer.instance.is_down).count();
    let needs = [
        (group.options.quorum, "the specified quorum for this master"),
        (group.majority(), "the majority and authorize a failover"),
    ];
    let unmet = needs.iter().filter(|(needed, _)| usable < *needed);
    let unmet: Vec<_> =
        unmet.map(|(_, what)| format!("Not enough available Sentinels to reach {what}")).collect();
    if !unmet.is_empty() {
        return Err(format!("NOQUORUM {usable} usable Sentinels. {}", unmet.join(". ")));
    }
    let text =
        format!("OK {usable} usable Sentinels. Quorum and failover authorization can be reached");
    call.answer(|reply| reply.simple(&text))
}

/// The last `INFO` of each node, with its age in milliseconds.
pub(super) fn info_cache(call: &mut Call<'_>) -> Answer {
    let names = call.args;
    let is_wanted = |name: &str| names.is_empty() || names.iter().any(|it| it == name.as_bytes());
    call.answer_from(|sentinel, reply| {
        let groups = sentinel.groups.iter().filter(|(name, _)| is_wanted(name));
        reply.array(2 * groups.clone().count());
        for (name, group) in groups {
            reply.bulk(name);
            reply.array(1 + group.replicas.len());
            for node in [&group.master].into_iter().chain(group.replicas.values()) {
                let age = node.reported_at.map(|at| sentinel.context.now.since(at).as_millis());
                reply.array(2);
                reply.integer(age.unwrap_or(0) as i64);
                reply.bulk_or_null(age.map(|_| &node.report.0));
            }
        }
    })
}
