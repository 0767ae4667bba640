//! A member's part in an election: granting an epoch, and taking up or giving up the lead.

use lastwrite_base::Bug;
use lastwrite_commands::Error;
use lastwrite_config::Epoch;

use super::record::{self, Record};
use super::{Duty, Term, gate, member};
use crate::incident::Incident;
use crate::node::Node;
use crate::{replication, waiters};

pub(crate) fn fence(node: &mut Node, epoch: Epoch) -> Result<(), Error> {
    let is_installing = node.upstream.as_ref().is_some_and(|link| link.is_installing());
    let lossless = member(node);
    let record = lossless.record;
    if is_installing || matches!(lossless.duty, Duty::Booting) {
        return Err(Error::custom("LOADING Redis is loading the dataset in memory"));
    }
    if epoch <= record.fence {
        return Err(Error::custom(format!("OUTBID The fence is at epoch {}", record.fence)));
    }
    if node.aof.awaits_first_base() || node.upstream.as_ref().is_some_and(|it| it.is_syncing()) {
        node.note(Incident::FencedInResync);
    }
    node.env.notice(format_args!("Fenced for epoch {epoch}"));
    if node.leads() || !node.env.bugs.has(Bug::NoFencing) {
        step_down(node);
        replication::hang_up(node);
    }
    member(node).may_lead = true;
    record::store(node, Record { fence: epoch, ..record });
    Ok(())
}

/// For the first election, when no member has anything that it could have lost.
pub(crate) fn enrol(node: &mut Node, epoch: Epoch) -> Result<(), Error> {
    let record = granted(node, epoch)?;
    if member(node).has_log() {
        return Err(Error::custom("ERR This member's log has an epoch already"));
    }
    record::store(node, Record { counts: true, ..record });
    Ok(())
}

pub(crate) fn lead(node: &mut Node, epoch: Epoch) -> Result<(), Error> {
    if !granted(node, epoch)?.counts {
        return Err(Error::custom("ERR This member does not count until it has caught up"));
    }
    node.env.notice(format_args!("MASTER MODE enabled (elected for epoch {epoch})"));
    begin_term(node, false);
    Ok(())
}

/// `REPLICAOF NO ONE`. Gives the words for the operator.
pub(crate) fn lead_by_hand(node: &mut Node) -> &'static str {
    const VOID: &str = "OK Promoted by hand, which voids the promise of lossless: acknowledged \
                        writes that this member lacks may be lost";
    let record = member(node).record;
    node.env.warn(&VOID["OK ".len()..]);
    record::store(node, Record { fence: record.fence.next(), ..record });
    begin_term(node, true);
    VOID
}

fn granted(node: &mut Node, epoch: Epoch) -> Result<Record, Error> {
    let lossless = member(node);
    let record = Some(lossless.record).filter(|record| lossless.may_lead && record.fence == epoch);
    record
        .ok_or_else(|| Error::custom(format!("OUTBID This member is not fenced for epoch {epoch}")))
}

fn begin_term(node: &mut Node, is_by_hand: bool) {
    member(node).may_lead = false;
    replication::promote(node);
    if !node.history.has_backlog() {
        node.history.start_recording(&mut node.env);
    }
    node.history.ping();
    member(node).duty = Duty::Leading(Term::new(node.history.offset(), is_by_hand));
}

/// Ends the leadership or the following, with all that was under way in its name.
pub(crate) fn step_down(node: &mut Node) {
    let Some(lossless) = &mut node.lossless else { return };
    match lossless.duty {
        Duty::Booting | Duty::Fenced => return,
        Duty::Following { .. } => return lossless.duty = Duty::Fenced,
        Duty::Leading(_) => lossless.duty = Duty::Fenced,
    }
    node.env.notice("This member leads no more");
    gate::abandon(node);
    waiters::dismiss_all(node);
    let joined = node.clients.iter().filter(|client| client.announced.member.is_some());
    let joined: Vec<_> = joined.map(|client| client.id).collect();
    joined.into_iter().for_each(|id| node.clients.close(id));
}
