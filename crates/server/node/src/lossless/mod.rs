//! `lossless`: no write is acknowledged before a majority has fsynced it, and no failover loses
//! one. `docs/safeguards.md` has the argument.

mod election;
mod gate;
mod joining;
mod record;
mod term;

use lastwrite_config::Epoch;

pub(crate) use self::election::{enrol, fence, lead, lead_by_hand, step_down};
pub(crate) use self::gate::{Gate, check_may_write, guard, seal};
pub(crate) use self::joining::{admit, check_may_sync, follow, on_stored, report, request};
pub(crate) use self::record::{Record, read as read_record, retire as retire_record};
pub(crate) use self::term::Term;
use crate::clients::ClientId;
use crate::incident::Incident;
use crate::node::Node;
use crate::position::StreamOffset;
use crate::replication;

#[derive(Default)]
pub(crate) struct Lossless {
    pub(crate) record: Record,
    /// Where a restart would find the log. It stands still during a full resync.
    pub(crate) durable: Option<StreamOffset>,
    pub(crate) duty: Duty,
    /// This very process granted the fence, and nobody has led its epoch. So none is led twice.
    may_lead: bool,
    /// Those that have replies behind their gate.
    gated: Vec<ClientId>,
}

#[derive(Default)]
pub(crate) enum Duty {
    #[default]
    Booting,
    Fenced,
    /// The log joins the epoch once it is durable up to `goal`.
    Following {
        epoch: Epoch,
        goal: StreamOffset,
        reported: Option<StreamOffset>,
    },
    /// The epoch of its fence.
    Leading(Term),
}

impl Lossless {
    pub(crate) fn term(&self) -> Option<&Term> {
        if let Duty::Leading(term) = &self.duty { Some(term) } else { None }
    }

    fn term_mut(&mut self) -> Option<&mut Term> {
        if let Duty::Leading(term) = &mut self.duty { Some(term) } else { None }
    }

    pub(crate) fn state_name(&self) -> &'static str {
        match self.duty {
            Duty::Booting => "booting",
            Duty::Fenced => "fenced",
            Duty::Following { .. } => "following",
            Duty::Leading(_) => "leading",
        }
    }

    fn epoch_of_duty(&self) -> Epoch {
        if let Duty::Following { epoch, .. } = self.duty { epoch } else { self.record.fence }
    }

    /// Whether what the log holds counts towards commits.
    fn is_in_epoch(&self) -> bool {
        self.record.counts && self.record.epoch == self.epoch_of_duty()
    }

    /// Whether its AOF must end with a recorded offset.
    pub(crate) fn has_log(&self) -> bool {
        self.record.epoch > Epoch::default()
    }
}

pub(crate) fn on_booted(node: &mut Node) {
    let Some(lossless) = &mut node.lossless else { return };
    lossless.duty = Duty::Fenced;
    if lossless.has_log() && lossless.durable.is_none() {
        let blank = Record { fence: lossless.record.fence, ..Record::default() };
        node.env
            .warn("The AOF has lost its place, so this member counts only once it has caught up");
        record::store(node, blank);
    }
}

/// Acts on what has become durable, here and on the other members.
pub(crate) fn tend(node: &mut Node) {
    let Some(lossless) = &mut node.lossless else { return };
    let goal = match &lossless.duty {
        Duty::Leading(term) => Some(term.marker),
        Duty::Following { goal, .. } => {
            node.upstream.as_ref().is_some_and(|link| link.is_up()).then_some(*goal)
        }
        Duty::Booting | Duty::Fenced => None,
    };
    if let Some(durable) = node.aof.durable_place() {
        lossless.durable = Some(durable);
        if goal.is_some_and(|goal| durable >= goal) && !lossless.is_in_epoch() {
            return enter_epoch(node);
        }
    }
    if let Duty::Following { reported, .. } = lossless.duty
        && joining::stored(node) > reported
    {
        replication::acknowledge(node);
    }
    term::count(node);
    gate::release(node);
}

fn enter_epoch(node: &mut Node) {
    let (epoch, Record { fence, counts, .. }) = (member(node).epoch_of_duty(), member(node).record);
    record::store_then(node, Record { fence, epoch, counts: true }, move |node| {
        if !counts {
            let news = format!("This member has caught up, and counts from epoch {epoch} on");
            node.env.notice(news);
            node.note(Incident::MemberCaughtUp);
        }
    });
}

fn member(node: &mut Node) -> &mut Lossless {
    node.lossless.as_mut().expect("only a member comes here")
}
