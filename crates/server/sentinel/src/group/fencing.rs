//! Electing the leader of a `lossless` group: fence a majority, ask it again, and pick its best log.

use std::cmp::Reverse;
use std::time::Duration;

use lastwrite_base::{Bug, Endpoint};
use lastwrite_config::Epoch;

use super::Group;
use crate::context::Context;
use crate::event::Event;
use crate::instance::Instance;
use crate::link::Question;
use crate::seat::{Pledge, Seat, Stage};

/// For the rest to answer, once a majority has. The master, or a preferred replica, may be among them.
const GRACE: Duration = Duration::from_millis(300);

type Voter<'a> = (&'a Instance, &'a Seat);

/// What some members that are fenced allow.
#[derive(PartialEq, Eq)]
enum Verdict {
    Elect(Endpoint),
    /// All are there, and none has ever had a leader.
    Enrol,
    TooFew,
}

impl Group {
    /// An election that cannot succeed would only fence a master that may yet recover.
    pub(super) fn has_electorate(&self, context: &Context) -> bool {
        self.weigh(&self.seats(context).collect::<Vec<_>>(), context) != Verdict::TooFew
    }

    /// Asks each member that has not yet been asked over its present connection.
    pub(super) fn fence_members(&mut self, epoch: Epoch, context: &mut Context) {
        let options = self.options.clone();
        for node in self.instances().filter(|node| node.seat.is_some()) {
            if let Some(wire) = node.link.wire().filter(|_| node.stage_in(epoch).is_none()) {
                node.pledge = Some(Pledge { epoch, wire, stage: Stage::Asked });
                let command = ["LOSSLESS", "FENCE", &epoch.to_string()];
                node.link.ask(Question::Fence(epoch), &command, &options, context);
                node.link.ask(Question::Seat(epoch), &["INFO"], &options, context);
            }
        }
    }

    /// The first round. Returns whether it is over, and the second has begun.
    pub(super) fn await_fences(
        &mut self,
        epoch: Epoch,
        spent: Duration,
        context: &mut Context,
    ) -> bool {
        self.fence_members(epoch, context);
        let voters = self.voters(epoch, Stage::Described, context);
        let is_everyone = voters.len() == self.seats(context).count();
        let is_over =
            (is_everyone || spent > GRACE) && self.weigh(&voters, context) != Verdict::TooFew;
        if is_over {
            self.ask_again(epoch, None, context);
        }
        is_over
    }

    /// The second round. Gives the member that it has told to lead.
    pub(super) fn crown_best(
        &mut self,
        epoch: Epoch,
        shuns_master: bool,
        context: &mut Context,
    ) -> Option<Endpoint> {
        if self.seats(context).any(|(node, _)| node.stage_in(epoch) == Some(Stage::AskedAgain)) {
            return None;
        }
        let mut voters = self.voters(epoch, Stage::Confirmed, context);
        let others: Vec<_> =
            voters.iter().copied().filter(|it| it.0.address != self.master.address).collect();
        if shuns_master && self.weigh(&others, context) != Verdict::TooFew {
            voters = others;
        }
        match self.weigh(&voters, context) {
            Verdict::Elect(winner) => {
                let options = self.options.clone();
                let node = self.instances().find(|node| node.address == winner)?;
                context.warn("+selected-slave", &*node);
                for command in
                    [&["LOSSLESS", "LEAD", &epoch.to_string()][..], &["CONFIG", "REWRITE"]]
                {
                    node.link.ask(Question::Order, command, &options, context);
                }
                node.link.ask(Question::Info, &["INFO"], &options, context);
                context.emit(&Event::Ordered { node: &winner, master: None });
                return Some(winner);
            }
            Verdict::Enrol => self.ask_again(epoch, Some("ENROL"), context),
            Verdict::TooFew => {}
        }
        None
    }

    /// Those that grant the epoch from here on are left out, since they were not fenced at this moment.
    fn ask_again(&mut self, epoch: Epoch, first: Option<&str>, context: &mut Context) {
        let options = self.options.clone();
        for node in self.instances().filter(|it| it.stage_in(epoch) >= Some(Stage::Described)) {
            if let Some(verb) = first {
                node.link.ask(
                    Question::Order,
                    &["LOSSLESS", verb, &epoch.to_string()],
                    &options,
                    context,
                );
            }
            node.link.ask(Question::Seat(epoch), &["INFO"], &options, context);
            node.pledge = node.pledge.map(|pledge| Pledge { stage: Stage::AskedAgain, ..pledge });
        }
    }

    fn voters(&self, epoch: Epoch, stage: Stage, context: &Context) -> Vec<Voter<'_>> {
        let has_pledged =
            |(node, seat): &Voter<'_>| node.stage_in(epoch) == Some(stage) && seat.fence == epoch;
        self.seats(context).filter(has_pledged).collect()
    }

    fn weigh(&self, voters: &[Voter<'_>], context: &Context) -> Verdict {
        let Some(membership) = &self.membership else { return Verdict::TooFew };
        let is_master = |node: &Instance| node.address == self.master.address;
        let counting = voters.iter().filter(|(_, seat)| seat.counts);
        // Until a log has an epoch, the data that matters is the master's.
        let best = (counting.clone().filter(|(node, seat)| seat.has_log() || is_master(node)))
            .max_by_key(|(node, seat)| {
                let epoch = (!context.bugs.has(Bug::OffsetsWithoutEpochs)).then_some(seat.epoch);
                let priority = Some(node.standing.priority).filter(|it| *it > 0).map(Reverse);
                (epoch, seat.offset, is_master(node), priority, Reverse(&node.address))
            });
        let is_founding =
            voters.len() == membership.all().len() && !voters.iter().any(|it| it.1.has_log());
        match best {
            _ if is_founding && counting.clone().count() < voters.len() => Verdict::Enrol,
            Some((winner, _)) if counting.count() >= membership.majority() => {
                Verdict::Elect(winner.address.clone())
            }
            _ => Verdict::TooFew,
        }
    }
}
