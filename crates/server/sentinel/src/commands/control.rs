//! The commands by which operators and other Sentinels make this one act.

use lastwrite_base::{Endpoint, Level};
use lastwrite_config::{Epoch, GroupRecord, SentinelId, plain_word};
use lastwrite_resp::{Reply, glob_matches, parse_i64};

use super::{AfterSave, Answer, Call, Outcome, keyword};
use crate::group::{Ballot, Group, Mandate};
use crate::hello::{self, CHANNEL};
use crate::sentinel::Sentinel;

const NOT_AN_INTEGER: &str = "ERR value is not an integer or out of range";

/// Sentinels also greet one another directly, so that news travels while every node is down.
pub(super) fn publish(call: &mut Call<'_>) -> Answer {
    if call.args[0] != *CHANNEL.as_bytes() {
        return Err("ERR Only HELLO messages are accepted by Sentinel instances.".to_owned());
    }
    call.sentinel.on_hello(&call.args[1]);
    call.answer(|reply| reply.integer(1))
}

/// With an id in place of `*`, it is also a request for this Sentinel's vote.
pub(super) fn is_master_down(call: &mut Call<'_>) -> Answer {
    let Sentinel { groups, context, .. } = call.sentinel;
    let (_, epoch) =
        parse_i64(&call.args[1]).zip(Epoch::parse(&call.args[2])).ok_or(NOT_AN_INTEGER)?;
    let address = hello::endpoint(&call.args[0], &call.args[1]);
    let group = groups.values_mut().find(|group| Some(&group.master.address) == address.as_ref());
    let is_down = group.as_ref().is_some_and(|it| it.master.is_down) && context.tilted_at.is_none();
    let Some((group, candidate)) = group.zip(SentinelId::parse(&call.args[3])) else {
        return call.answer(|reply| write_opinion(is_down, None, reply));
    };
    group.vote(epoch, candidate, context);
    let group = group.master.name.clone();
    if context.must_save {
        return Ok(Outcome::AfterSave(AfterSave::Vote { group, is_down }));
    }
    call.answer_from(|it, reply| write_opinion(is_down, Some(&it.groups[&group].ballot), reply))
}

pub(super) fn write_opinion(is_down: bool, ballot: Option<&Ballot>, reply: &mut Reply<'_>) {
    reply.array(3);
    reply.integer(is_down.into());
    reply.bulk(ballot.and_then(Ballot::vote).map_or("*", SentinelId::as_str));
    reply.integer(ballot.map_or(0, |ballot| ballot.epoch.0 as i64));
}

pub(super) fn failover(call: &mut Call<'_>) -> Answer {
    let name = call.group_name()?;
    let mandate = match call.args.get(1).map(keyword).as_deref() {
        None => Mandate::Operator,
        Some("coordinated") => Mandate::Coordinated,
        Some(_) => return Err("ERR syntax error".to_owned()),
    };
    let Sentinel { groups, context, .. } = call.sentinel;
    let group = groups.get_mut(&name).expect("the name was checked");
    if mandate == Mandate::Coordinated && (group.master.is_down || !group.master.link.has_room()) {
        return Err("NOGOODMASTER A coordinated failover needs a master that answers".to_owned());
    }
    if group.failover.is_some() {
        return Err("INPROG Failover already in progress".to_owned());
    }
    if !group.has_fit_replica(context) {
        return Err("NOGOODSLAVE No suitable replica to promote".to_owned());
    }
    context.log(Level::Notice, format_args!("Executing user requested FAILOVER of '{name}'"));
    group.begin_failover(mandate, context);
    call.ok()
}

pub(super) fn monitor(call: &mut Call<'_>) -> Answer {
    let (Sentinel { groups, context, .. }, args) = (&mut *call.sentinel, call.args);
    let quorum = parse_i64(&args[3]).ok_or("ERR Invalid quorum")?;
    let port = parse_i64(&args[2]).ok_or("ERR Invalid port")?;
    let mut record = GroupRecord::default();
    let quorum = usize::try_from(quorum).ok().filter(|quorum| *quorum > 0);
    record.options.quorum = quorum.ok_or("ERR Quorum must be 1 or greater.")?;
    let host = plain_word(&args[1]).filter(|host| context.options.admits(host));
    let host = host.ok_or("ERR Invalid IP address or hostname specified")?;
    let port = port.try_into().map_err(|_| "ERR Invalid port number.")?;
    let name = plain_word(&args[0]).ok_or("ERR A master's name has no spaces or commas.")?;
    if groups.contains_key(&name) {
        return Err("ERR Duplicate master name.".to_owned());
    }
    groups.insert(name.clone(), Group::new(name, Endpoint { host, port }, record, context));
    Ok(Outcome::AfterSave(AfterSave::Ok))
}

pub(super) fn remove(call: &mut Call<'_>) -> Answer {
    let name = call.group_name()?;
    let Sentinel { groups, context, .. } = call.sentinel;
    let mut group = groups.remove(&name).expect("the name was checked");
    group.hang_up(context);
    context.warn("-monitor", &group.master);
    Ok(Outcome::AfterSave(AfterSave::Ok))
}

pub(super) fn reset(call: &mut Call<'_>) -> Answer {
    let Sentinel { groups, context, .. } = call.sentinel;
    let mut count = 0;
    for (name, group) in groups {
        if glob_matches(&call.args[0], name.as_bytes(), false) {
            group.reset(context);
            count += 1;
        }
    }
    call.answer(|reply| reply.integer(count))
}

pub(super) fn shutdown(call: &mut Call<'_>) -> Answer {
    let is_option = |arg| ["nosave", "save", "now", "force"].contains(&keyword(arg).as_str());
    if !call.args.iter().all(is_option) {
        return Err("ERR syntax error".to_owned());
    }
    call.sentinel.terminate();
    Ok(Outcome::Answered)
}
