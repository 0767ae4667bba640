//! Between a leader and another member: `LOSSLESS JOIN` before the sync, and what is stored after it.

use lastwrite_base::{Bug, Endpoint};
use lastwrite_commands::Error;
use lastwrite_config::{Epoch, Member, Membership};

use super::Following;
use super::record::Record;
use crate::action::ClientId;
use crate::clients::{Client, Clients};
use crate::context::Context;
use crate::coverage::CoveragePoint;
use crate::position::StreamOffset;
use crate::replication::Replication;
use crate::replication::role::{Master, Role};

const NOT_LEADING: &str = "FENCED This member does not lead";

// The leader's side
impl Replication {
    /// Gives the answer: the epoch, and the offset from which the member's log is of that epoch.
    pub(crate) fn admit_member(
        &mut self,
        id: ClientId,
        (name, is_voter): (Member, bool),
        members: &Membership,
        clients: &mut Clients,
        cx: &mut Context,
    ) -> Result<String, Error> {
        let (ours, own) = (&cx.config.lossless_members, cx.config.lossless_self.as_ref());
        if members != ours || !members.all().contains(&name) || own == Some(&name) {
            return Err(turn_away(format!("{name} of {members} is no other member of {ours}"), cx));
        }
        let term = self.term().ok_or_else(|| Error::custom(NOT_LEADING))?;
        // It may have forgotten a promise that shuts us out, and whatever it had stored for us.
        if !is_voter && !term.is_by_hand {
            clients.hold_reply(id, Some(self.log.offset()));
        }
        let goal = if is_voter { term.marker } else { self.log.offset() };
        clients[id].announced.member = Some(name);
        Ok(format!("LEADING {} {goal}", self.epoch_of_role()))
    }

    pub(in crate::replication) fn check_may_sync(
        &self,
        client: &Client,
        cx: &mut Context,
    ) -> Result<(), Error> {
        if !self.is_member() || client.announced.member.is_some() {
            return Ok(());
        }
        let name = Member(Endpoint { host: client.announced_host(), port: client.announced.port });
        if cx.config.lossless_members.all().contains(&name) {
            return Err(turn_away(format!("{name} is a member, but does not speak lossless"), cx));
        }
        if let Role::Fenced = self.role { Err(Error::custom(NOT_LEADING)) } else { Ok(()) }
    }

    /// Stepping down closes a member's connection, so this is about the present epoch.
    pub(crate) fn on_stored(&mut self, client: &Client, offset: StreamOffset) {
        if let Role::Master(Master { term: Some(term), .. }) = &mut self.role
            && let Some(name) = &client.announced.member
            && offset <= self.log.offset()
        {
            let stored = term.stored.entry(name.clone()).or_default();
            *stored = offset.max(*stored);
        }
    }
}

fn turn_away(why: String, cx: &mut Context) -> Error {
    cx.warn(format_args!("Refusing a replica: {why}"));
    Error::custom(format!("NOTMEMBER {why}"))
}

// The other member's side
impl Replication {
    /// The words of `LOSSLESS JOIN`, if this is a member.
    pub(in crate::replication) fn join_request(&self, cx: &Context) -> Option<[String; 5]> {
        let is_voter = u8::from(self.lossless.as_ref()?.record.is_voter).to_string();
        let (own, members) = (cx.config.lossless_self.as_ref()?, &cx.config.lossless_members);
        Some(["LOSSLESS".into(), "JOIN".into(), own.to_string(), is_voter, members.to_string()])
    }

    /// The error says why the sync must not go on.
    pub(in crate::replication) fn on_join_answer(
        &mut self,
        answer: &str,
        cx: &mut Context,
    ) -> Result<(), String> {
        let Some((epoch, goal)) = parse_answer(answer) else {
            return Err(match answer.starts_with("-ERR") {
                true => format!("Master does not speak lossless: {answer}"),
                false => format!("Master does not admit this member: {answer}"),
            });
        };
        let record @ Record { promised_epoch: promised, .. } = self.member().record;
        if epoch < promised && !cx.bugs.has(Bug::NoFencing) {
            cx.cover(CoveragePoint::StaleLeaderRefused);
            return Err(format!("Master leads epoch {epoch}, and our fence is at {promised}"));
        }
        if let Some(upstream) = self.role.upstream_mut() {
            upstream.following = Some(Following { epoch, goal, reported: None });
        }
        self.member().may_lead &= epoch < promised;
        if epoch > promised {
            self.store_record(Record { promised_epoch: epoch, ..record }, None, cx);
        }
        Ok(())
    }

    /// How much of our leader's stream we have stored, once that counts.
    pub(super) fn stored(&self) -> Option<StreamOffset> {
        self.lossless.as_ref()?.durable.filter(|_| self.is_in_epoch() && self.following().is_some())
    }

    /// Like `stored`, for telling the leader.
    pub(in crate::replication) fn report_stored(&mut self) -> Option<StreamOffset> {
        let stored = self.stored()?;
        self.role.upstream_mut()?.following.as_mut()?.reported = Some(stored);
        Some(stored)
    }
}

fn parse_answer(answer: &str) -> Option<(Epoch, StreamOffset)> {
    let (epoch, goal) = answer.strip_prefix("+LEADING ")?.split_once(' ')?;
    Epoch::parse(epoch.as_bytes()).zip(StreamOffset::parse(goal.as_bytes()))
}
