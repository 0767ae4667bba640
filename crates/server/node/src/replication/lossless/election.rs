//! A member's part in an election: granting an epoch, and taking up or giving up the lead.

use lastwrite_base::Bug;
use lastwrite_commands::Error;
use lastwrite_config::Epoch;

use super::Term;
use super::record::Record;
use crate::clients::Clients;
use crate::context::Context;
use crate::coverage::CoveragePoint;
use crate::persistence::Aof;
use crate::replication::Replication;
use crate::replication::role::{Master, Role};

impl Replication {
    /// Promises to store nothing more for the leader of an earlier epoch.
    pub(crate) fn fence(
        &mut self,
        epoch: Epoch,
        aof: &Aof,
        clients: &mut Clients,
        cx: &mut Context,
    ) -> Result<(), Error> {
        let record = self.member().record;
        if epoch <= record.promised_epoch {
            return Err(Error::custom(format!(
                "OUTBID The fence is at epoch {}",
                record.promised_epoch
            )));
        }
        if aof.awaits_first_base() || self.upstream().is_some_and(|it| it.is_syncing()) {
            cx.cover(CoveragePoint::FencedInResync);
        }
        cx.notice(format_args!("Fenced for epoch {epoch}"));
        if self.leads() || !cx.bugs.has(Bug::NoFencing) {
            self.step_down(clients, cx);
            self.hang_up(clients, cx);
        }
        self.member().may_lead = true;
        self.store_record(Record { promised_epoch: epoch, ..record }, None, cx);
        Ok(())
    }

    /// Makes it a voter for the first election, when no member has anything that it could have lost.
    pub(crate) fn enrol(&mut self, epoch: Epoch, cx: &mut Context) -> Result<(), Error> {
        let record = self.granted(epoch)?;
        if self.has_member_log() {
            return Err(Error::custom("ERR This member's log has an epoch already"));
        }
        self.store_record(Record { is_voter: true, ..record }, None, cx);
        Ok(())
    }

    pub(crate) fn lead(
        &mut self,
        epoch: Epoch,
        clients: &mut Clients,
        cx: &mut Context,
    ) -> Result<(), Error> {
        if !self.granted(epoch)?.is_voter {
            return Err(Error::custom("ERR This member does not count until it has caught up"));
        }
        cx.notice(format_args!("MASTER MODE enabled (elected for epoch {epoch})"));
        self.begin_term(false, clients, cx);
        Ok(())
    }

    /// `REPLICAOF NO ONE`. Returns the reply, which warns the operator.
    pub(crate) fn lead_by_hand(&mut self, clients: &mut Clients, cx: &mut Context) -> &'static str {
        const VOID: &str = "OK Promoted by hand, which voids the promise of lossless: acknowledged \
                            writes that this member lacks may be lost";
        let record = self.member().record;
        cx.warn(&VOID["OK ".len()..]);
        let promised_epoch = record.promised_epoch.next();
        self.store_record(Record { promised_epoch, ..record }, None, cx);
        self.begin_term(true, clients, cx);
        VOID
    }

    fn granted(&mut self, epoch: Epoch) -> Result<Record, Error> {
        let member = self.member();
        match member.may_lead && member.record.promised_epoch == epoch {
            true => Ok(member.record),
            false => {
                Err(Error::custom(format!("OUTBID This member is not fenced for epoch {epoch}")))
            }
        }
    }

    fn begin_term(&mut self, is_by_hand: bool, clients: &mut Clients, cx: &mut Context) {
        self.member().may_lead = false;
        self.promote(clients, cx);
        if !self.log.has_backlog() {
            self.log.start_recording(cx);
        }
        self.log.ping();
        let term = Some(Term::new(self.log.offset(), is_by_hand));
        self.role = Role::Master(Master { term, failover: None });
    }

    /// Ends the leadership or the following, with all that was under way in its name.
    pub(in crate::replication) fn step_down(&mut self, clients: &mut Clients, cx: &mut Context) {
        if let Some(upstream) = self.role.upstream_mut() {
            upstream.following = None;
        }
        if self.term().is_none() {
            return;
        }
        self.role = Role::Fenced;
        cx.notice("This member leads no more");
        clients.abandon_replies(cx);
        clients.dismiss_waiting(cx);
        let joined = clients.iter().filter(|client| client.announced.member.is_some());
        let joined: Vec<_> = joined.map(|client| client.id).collect();
        joined.into_iter().for_each(|id| clients.close(id));
    }
}
