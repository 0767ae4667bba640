//! `lossless`: no write is acknowledged before a majority has fsynced it, and no failover loses
//! one. `docs/safeguards.md` has the argument.

mod election;
mod joining;
mod record;
mod term;

use lastwrite_config::Epoch;

use self::record::Record;
pub(super) use self::record::RecordJob;
pub(super) use self::term::Term;
use super::Replication;
use super::role::Role;
use crate::clients::Clients;
use crate::context::{Context, Fields};
use crate::persistence::Aof;
use crate::position::StreamOffset;

/// What a member keeps in every role.
#[derive(Default)]
pub(super) struct Lossless {
    record: Record,
    /// Where a restart would find the log. It stands still during a full resync.
    durable: Option<StreamOffset>,
    /// This very process made the last promise, and nobody has led its epoch. So none is led twice.
    may_lead: bool,
}

/// A member's tie to the leader that has admitted it.
#[derive(Clone, Copy)]
pub(super) struct Following {
    epoch: Epoch,
    /// The log joins the epoch once it is durable up to here.
    goal: StreamOffset,
    reported: Option<StreamOffset>,
}

impl Replication {
    #[inline]
    pub(crate) fn is_member(&self) -> bool {
        self.lossless.is_some()
    }

    /// Whether it is a member whose AOF must end with a recorded offset.
    pub(crate) fn has_member_log(&self) -> bool {
        self.lossless.as_ref().is_some_and(|it| it.record.log_epoch > Epoch::default())
    }

    /// A boot has loaded an AOF that records this offset, or none.
    pub(crate) fn on_aof_loaded(&mut self, offset: Option<StreamOffset>, cx: &mut Context) {
        match &mut self.lossless {
            Some(lossless) => lossless.durable = offset,
            None if offset.is_some() => self.retire_record(cx),
            None => {}
        }
    }

    pub(crate) fn on_booted(&mut self, cx: &mut Context) {
        if self.has_member_log() && self.member().durable.is_none() {
            cx.warn("The AOF has lost its place, so this member counts only once it has caught up");
            let promised_epoch = self.member().record.promised_epoch;
            self.store_record(Record { promised_epoch, ..Record::default() }, None, cx);
        }
    }

    /// Acts on what has become durable, here and on the other members.
    pub(crate) fn tick_lossless(&mut self, aof: &Aof, clients: &mut Clients, cx: &mut Context) {
        if !self.is_member() {
            return;
        }
        if let Some(durable) = aof.durable_position() {
            self.member().durable = Some(durable);
            let goal = self.term().map(|term| term.marker).or(self.following().map(|it| it.goal));
            if goal.is_some_and(|goal| durable >= goal) && !self.is_in_epoch() {
                return self.enter_epoch(cx);
            }
        }
        if self.following().is_some_and(|following| self.stored() > following.reported) {
            self.acknowledge(aof, clients);
        }
        self.count_committed(clients, cx);
    }

    fn enter_epoch(&mut self, cx: &mut Context) {
        let (log_epoch, record) = (self.epoch_of_role(), self.member().record);
        let caught_up = (!record.is_voter).then_some(log_epoch);
        self.store_record(Record { log_epoch, is_voter: true, ..record }, caught_up, cx);
    }

    pub(super) fn lossless_info(&self, is_booting: bool, fields: &mut Fields, cx: &Context) {
        let Some(Lossless { record, durable, .. }) = &self.lossless else { return };
        let state = match &self.role {
            _ if is_booting => "booting",
            Role::Master(_) => "leading",
            Role::Replica(upstream) if upstream.following.is_some() => "following",
            Role::Replica(_) | Role::Fenced => "fenced",
        };
        fields.add("lossless_state", state);
        cx.config.lossless_self.iter().for_each(|own| fields.add("lossless_self", own));
        fields.add("lossless_members", &cx.config.lossless_members);
        fields.add("lossless_fence", record.promised_epoch);
        fields.add("lossless_epoch", record.log_epoch);
        fields.add("lossless_offset", durable.unwrap_or_default());
        fields.flag("lossless_counts", record.is_voter);
        if let Some(term) = self.term() {
            fields.maybe("lossless_committed_offset", term.committed.map(|offset| offset.0));
            fields.add("lossless_cut_off_ms", term.cut_off_for(cx.now).as_millis());
            fields.flag("lossless_promoted_by_hand", term.is_by_hand);
        }
    }

    fn member(&mut self) -> &mut Lossless {
        self.lossless.as_mut().expect("only a member comes here")
    }

    fn term(&self) -> Option<&Term> {
        if let Role::Master(master) = &self.role { master.term.as_ref() } else { None }
    }

    /// The tie to our leader, while the link to it is up.
    fn following(&self) -> Option<Following> {
        self.upstream().filter(|upstream| upstream.is_up())?.following
    }

    fn epoch_of_role(&self) -> Epoch {
        let promised = self.lossless.as_ref().map(|it| it.record.promised_epoch);
        self.upstream().and_then(|it| Some(it.following?.epoch)).or(promised).unwrap_or_default()
    }

    /// Whether what the log holds counts towards commits.
    fn is_in_epoch(&self) -> bool {
        let record = self.lossless.as_ref().map(|it| it.record).unwrap_or_default();
        record.is_voter && record.log_epoch == self.epoch_of_role()
    }
}
