//! The commands by which operators and other Sentinels make this one act.

use lastwrite_base::Endpoint;
use lastwrite_config::{Epoch, GroupRecord, SentinelId, plain_word};
use lastwrite_resp::{Reply, glob_matches, parse_i64};

use super::{AfterSave, Answer, Call, Outcome, keyword};
use crate::context::Context;
use crate::group::{Group, Refusal, Trigger};
use crate::hello::{self, CHANNEL};
use crate::sentinel::Sentinel;

const NOT_AN_INTEGER: &str = "ERR value is not an integer or out of range";

/// Sentinels also send hellos to one another directly, so that news travels while every node is down.
pub(super) fn publish(call: &mut Call<'_>) -> Answer {
    if call.args[0] != *CHANNEL.as_bytes() {
        return Err("ERR Only HELLO messages are accepted by Sentinel instances.".to_owned());
    }
    call.sentinel.on_hello(&call.args[1]);
    call.answer(|reply| reply.integer(1))
}

/// With an id in place of `*`, it is also a request for this Sentinel's vote.
pub(super) fn is_master_down(call: &mut Call<'_>) -> Answer {
    let Sentinel { groups, cx, .. } = call.sentinel;
    let (_, epoch) =
        parse_i64(&call.args[1]).zip(Epoch::parse(&call.args[2])).ok_or(NOT_AN_INTEGER)?;
    let address = hello::endpoint(&call.args[0], &call.args[1]);
    let group = groups.values_mut().find(|group| Some(&group.master().address) == address.as_ref());
    let is_sdown = group.as_ref().is_some_and(|group| group.master().is_sdown());
    let is_down = is_sdown && cx.tilted_at().is_none();
    let reply = &mut Reply::new(call.out, call.client.protocol);
    let Some((group, candidate)) = group.zip(SentinelId::parse(&call.args[3])) else {
        write_vote(is_down, None, cx, reply);
        return Ok(Outcome::Answered);
    };
    group.vote(epoch, candidate, cx);
    if cx.state_file.is_stale() {
        let group = group.master().name.clone();
        return Ok(Outcome::AfterSave(AfterSave::Vote { group, is_down }));
    }
    write_vote(is_down, Some(group), cx, reply);
    Ok(Outcome::Answered)
}

pub(super) fn write_vote(is_down: bool, of: Option<&Group>, cx: &Context, reply: &mut Reply) {
    let (epoch, leader) = of.map(|group| group.last_vote(cx)).unwrap_or_default();
    reply.array(3);
    reply.integer(is_down.into());
    reply.bulk(leader.map_or("*", SentinelId::as_str));
    reply.integer(epoch.0 as i64);
}

pub(super) fn failover(call: &mut Call<'_>) -> Answer {
    let option = call.args.get(1).map(keyword);
    let (group, cx) = call.group()?;
    let trigger = match option.as_deref() {
        None => Trigger::Forced,
        Some("coordinated") => Trigger::Coordinated,
        Some(_) => return Err("ERR syntax error".to_owned()),
    };
    group.force_failover(trigger, cx).map_err(|refusal| match refusal {
        Refusal::NoGoodMaster => "NOGOODMASTER A coordinated failover needs a master that answers",
        Refusal::InProgress => "INPROG Failover already in progress",
        Refusal::NoGoodReplica => "NOGOODSLAVE No suitable replica to promote",
    })?;
    call.ok()
}

pub(super) fn monitor(call: &mut Call<'_>) -> Answer {
    let (Sentinel { groups, cx, .. }, args) = (&mut *call.sentinel, call.args);
    let quorum = parse_i64(&args[3]).ok_or("ERR Invalid quorum")?;
    let port = parse_i64(&args[2]).ok_or("ERR Invalid port")?;
    let mut record = GroupRecord::default();
    let quorum = usize::try_from(quorum).ok().filter(|quorum| *quorum > 0);
    record.options.quorum = quorum.ok_or("ERR Quorum must be 1 or greater.")?;
    let host = plain_word(&args[1]).filter(|host| cx.options.admits(host));
    let host = host.ok_or("ERR Invalid IP address or hostname specified")?;
    let port = port.try_into().map_err(|_| "ERR Invalid port number.")?;
    let name = plain_word(&args[0]).ok_or("ERR A master's name has no spaces or commas.")?;
    if groups.contains_key(&name) {
        return Err("ERR Duplicate master name.".to_owned());
    }
    groups.insert(name.clone(), Group::new(name, Endpoint { host, port }, record, cx));
    Ok(Outcome::AfterSave(AfterSave::Ok))
}

pub(super) fn remove(call: &mut Call<'_>) -> Answer {
    let (group, cx) = call.group()?;
    group.disconnect(cx);
    cx.warn("-monitor", group.master());
    let name = group.master().name.clone();
    call.sentinel.groups.remove(&name);
    Ok(Outcome::AfterSave(AfterSave::Ok))
}

pub(super) fn reset(call: &mut Call<'_>) -> Answer {
    let Sentinel { groups, cx, .. } = call.sentinel;
    let mut count = 0;
    for (name, group) in groups {
        if glob_matches(&call.args[0], name.as_bytes(), false) {
            group.reset(cx);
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
