//! Between a leader and another member: `LOSSLESS JOIN` before the sync, and what is stored after it.

use lastwrite_base::{Bug, Endpoint};
use lastwrite_commands::Error;
use lastwrite_config::{Epoch, Member, Membership};

use super::record::{self, Record};
use super::{Duty, gate, member};
use crate::clients::ClientId;
use crate::incident::Incident;
use crate::node::Node;
use crate::position::StreamOffset;

const NOT_LEADING: &str = "FENCED This member does not lead";

// The leader's side

/// Gives the answer: the epoch, and the offset from which the member's log is of that epoch.
pub(crate) fn admit(
    node: &mut Node,
    id: ClientId,
    (name, counts): (Member, bool),
    members: &Membership,
) -> Result<String, Error> {
    let config = &node.env.config;
    let is_other = members.all().contains(&name) && config.lossless_self.as_ref() != Some(&name);
    if *members != config.lossless_members || !is_other {
        let ours = &config.lossless_members;
        return Err(turn_away(node, format!("{name} of {members} is no other member of {ours}")));
    }
    let lossless = member(node);
    let term = lossless.term().ok_or_else(|| Error::custom(NOT_LEADING))?;
    let (epoch, mut goal) = (lossless.record.fence, term.marker);
    if !counts {
        // It may have forgotten a fence against us, and whatever it had stored for us.
        if !term.is_by_hand {
            gate::hold(node, id, true);
        }
        goal = node.history.offset();
    }
    node.clients[id].announced.member = Some(name);
    Ok(format!("LEADING {epoch} {goal}"))
}

pub(crate) fn check_may_sync(node: &mut Node, id: ClientId) -> Result<(), Error> {
    let client = &node.clients[id];
    if node.lossless.is_none() || client.announced.member.is_some() {
        return Ok(());
    }
    let name = Member(Endpoint { host: client.announced_host(), port: client.announced.port });
    if node.env.config.lossless_members.all().contains(&name) {
        return Err(turn_away(node, format!("{name} is a member, but does not speak lossless")));
    }
    if node.is_master() && !node.leads() { Err(Error::custom(NOT_LEADING)) } else { Ok(()) }
}

fn turn_away(node: &mut Node, why: String) -> Error {
    node.env.warn(format_args!("Refusing a replica: {why}"));
    Error::custom(format!("NOTMEMBER {why}"))
}

/// Stepping down closes a member's connection, so this is about the present epoch.
pub(crate) fn on_stored(node: &mut Node, id: ClientId, offset: StreamOffset) {
    if let Some(term) = node.lossless.as_mut().and_then(|it| it.term_mut())
        && let Some(name) = &node.clients[id].announced.member
        && offset <= node.history.offset()
    {
        let stored = term.stored.entry(name.clone()).or_default();
        *stored = offset.max(*stored);
    }
}

// The other member's side

/// The words of `LOSSLESS JOIN`, if this is a member.
pub(crate) fn request(node: &Node) -> Option<[String; 5]> {
    let (counts, config) = (node.lossless.as_ref()?.record.counts, &node.env.config);
    let (own, members) = (config.lossless_self.as_ref()?, &config.lossless_members);
    let counts = u8::from(counts).to_string();
    Some(["LOSSLESS".into(), "JOIN".into(), own.to_string(), counts, members.to_string()])
}

/// Takes the answer to that. The error says why the sync must not go on.
pub(crate) fn follow(node: &mut Node, answer: &str) -> Result<(), String> {
    let Some((epoch, goal)) = parse_answer(answer) else {
        return Err(match answer.starts_with("-ERR") {
            true => format!("Master does not speak lossless: {answer}"),
            false => format!("Master does not admit this member: {answer}"),
        });
    };
    let record = member(node).record;
    if epoch < record.fence && !node.env.bugs.has(Bug::NoFencing) {
        node.note(Incident::StaleLeaderRefused);
        return Err(format!("Master leads epoch {epoch}, and our fence is at {}", record.fence));
    }
    member(node).duty = Duty::Following { epoch, goal, reported: None };
    member(node).may_lead &= epoch < record.fence;
    if epoch > record.fence {
        record::store(node, Record { fence: epoch, ..record });
    }
    Ok(())
}

fn parse_answer(answer: &str) -> Option<(Epoch, StreamOffset)> {
    let (epoch, goal) = answer.strip_prefix("+LEADING ")?.split_once(' ')?;
    Epoch::parse(epoch.as_bytes()).zip(StreamOffset::parse(goal.as_bytes()))
}

/// How much of our leader's stream we have stored, once that counts.
pub(super) fn stored(node: &Node) -> Option<StreamOffset> {
    let lossless = node.lossless.as_ref().filter(|it| it.is_in_epoch())?;
    let is_following = matches!(lossless.duty, Duty::Following { .. })
        && node.upstream.as_ref().is_some_and(|link| link.is_up());
    lossless.durable.filter(|_| is_following)
}

/// Like `stored`, for telling the leader.
pub(crate) fn report(node: &mut Node) -> Option<StreamOffset> {
    let stored = stored(node)?;
    if let Duty::Following { reported, .. } = &mut member(node).duty {
        *reported = Some(stored);
    }
    Some(stored)
}
