//! The commands by which clients ask what a Sentinel knows.

use super::{Answer, Call};
use crate::group::Fields;
use crate::sentinel::Sentinel;

pub(super) fn id(call: &mut Call<'_>) -> Answer {
    call.answer_from(|sentinel, reply| reply.bulk(sentinel.cx.id.as_str()))
}

pub(super) fn role(call: &mut Call<'_>) -> Answer {
    call.answer_from(|sentinel, reply| {
        reply.array(2);
        reply.bulk("sentinel");
        reply.array(sentinel.groups.len());
        sentinel.groups.keys().for_each(|name| reply.bulk(name));
    })
}

pub(super) fn masters(call: &mut Call<'_>) -> Answer {
    let Sentinel { groups, cx, .. } = &call.sentinel;
    let tables = groups.values().map(|group| Fields::of_master(group, cx.now)).collect();
    answer_tables(tables, call)
}

pub(super) fn master(call: &mut Call<'_>) -> Answer {
    let fields = call.group().map(|(group, cx)| Fields::of_master(group, cx.now))?;
    call.answer(|reply| fields.write(reply))
}

pub(super) fn replicas(call: &mut Call<'_>) -> Answer {
    let (group, cx) = call.group()?;
    answer_tables(group.describe_replicas(cx.now), call)
}

pub(super) fn sentinels(call: &mut Call<'_>) -> Answer {
    let (group, cx) = call.group()?;
    answer_tables(group.describe_peers(cx.now), call)
}

fn answer_tables(tables: Vec<Fields>, call: &mut Call<'_>) -> Answer {
    call.answer(|reply| {
        reply.array(tables.len());
        tables.iter().for_each(|fields| fields.write(reply));
    })
}

pub(super) fn master_address(call: &mut Call<'_>) -> Answer {
    let Ok((group, _)) = call.group() else { return call.answer(|reply| reply.null_array()) };
    let master = group.current_master().clone();
    call.answer(|reply| {
        reply.array(2);
        reply.bulk(&master.host);
        reply.bulk(master.port.to_string());
    })
}

pub(super) fn check_quorum(call: &mut Call<'_>) -> Answer {
    let (group, _) = call.group()?;
    let usable = group.usable_sentinels();
    let needs = [
        (group.options().quorum, "the specified quorum for this master"),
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

/// Gives the last `INFO` of each node, with its age in milliseconds.
pub(super) fn info_cache(call: &mut Call<'_>) -> Answer {
    let names = call.args;
    let is_wanted = |name: &str| names.is_empty() || names.iter().any(|it| it == name.as_bytes());
    call.answer_from(|sentinel, reply| {
        let groups = sentinel.groups.iter().filter(|(name, _)| is_wanted(name));
        reply.array(2 * groups.clone().count());
        for (name, group) in groups {
            reply.bulk(name);
            reply.array(group.nodes().count());
            for report in group.nodes().map(|node| node.report()) {
                let age = report.received_at.map(|at| sentinel.cx.now.since(at).as_millis());
                reply.array(2);
                reply.integer(age.unwrap_or(0) as i64);
                reply.bulk_or_null(age.map(|_| report.info.as_str()));
            }
        }
    })
}
