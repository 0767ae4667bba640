//! The units that more than one request may have caused, as when scripts write the same few keys.
//!
//! The likeliest request gets the unit's place. But unless its reply proves it, it may have done
//! nothing. Each of the others keeps that place as the earliest that it can have. So a wrong guess
//! gives an excuse or an undecided write, and neither a violation nor a loss.

use std::net::SocketAddr;

use super::{Cursor, Likeness, MOST_RIVALS, Pending, Unit, Watch};
use crate::ledger::WriteId;

/// A logged unit, and the request that it has been given to.
#[derive(Clone, Copy)]
struct Claim<'a> {
    logged: &'a Unit,
    likeness: Likeness,
    /// The request's connection, if none of its later requests can have been logged yet.
    in_order_on: Option<SocketAddr>,
}

impl Claim<'_> {
    /// Whether another request, from that peer, may have caused the unit as well.
    fn is_open_to(&self, peer: SocketAddr, asked: &Unit) -> bool {
        match (self.likeness, self.logged.likeness_or_effect(asked)) {
            // One connection's requests run in order.
            (Likeness::Words, Some(Likeness::Words)) => {
                self.in_order_on != Some(peer) || !asked.is_plain()
            }
            (Likeness::Words, found) => found > Some(Likeness::Script),
            (_, found) => found.is_some(),
        }
    }

    fn is_open_to_pending(&self, pending: &Pending) -> bool {
        self.is_open_to(pending.asked.peer, &pending.asked.unit)
    }
}

impl Watch<'_> {
    /// `is_contested` says that a write which counts as applied is like the unit too.
    pub(super) fn award(
        &mut self,
        cursor: &mut Cursor,
        logged: &Unit,
        likeness: Likeness,
        winner: Pending,
        is_contested: bool,
    ) {
        let in_order_on = (!winner.may_be_passed).then_some(winner.asked.peer);
        let (claim, order) = (Claim { logged, likeness, in_order_on }, &self.process.order);
        let may_be_expiry = logged.only_deletes() && likeness != Likeness::Words;
        // An eviction has the same words as a client's deletion.
        let may_be_eviction = logged.is_lone_deletion() && self.can_evict();
        let is_contested = is_contested
            || may_be_expiry
            || may_be_eviction
            || order.pending.iter().chain(&order.winners).any(|it| claim.is_open_to_pending(it));
        let earlier = self.process.order.pending.iter_mut().take_while(|it| it.id < winner.id);
        for passed in earlier.filter(|it| it.asked.socket == winner.asked.socket) {
            passed.may_be_passed = true;
            passed.is_passed |= !is_contested && likeness >= Likeness::Name;
        }
        let kept = is_contested.then(|| winner.clone());
        let write = self.apply(winner, !is_contested);
        // A script can write keys that it has not declared.
        self.ledger.touches.on_write(write, &Vec::from_iter(logged.keys().map(|key| (key, false))));
        self.note_pending_rivals(claim, write);
        let order = &mut self.process.order;
        order.winners.extend(kept.map(|it| Pending { rival: it.rival.or(Some(write)), ..it }));
        let entry = order.applied.last_mut().expect("it has just been added");
        (entry.logged, entry.doubted) = (Some(logged.clone()), None);
        *cursor = order.end();
    }

    /// No other request is like the unit, so an earlier guess may have been wrong.
    pub(super) fn award_again(&mut self, cursor: &mut Cursor, logged: &Unit) {
        let winners = &mut self.process.order.winners;
        let likeness = |index: usize| logged.likeness_or_effect(&winners[index].asked.unit);
        if let Some((likeness, index)) = super::best(0..winners.len(), likeness) {
            let winner = winners.remove(index);
            self.award(cursor, logged, likeness, winner, true);
        } else {
            let order = &mut self.process.order;
            order.unclaimed.push((order.applied.len(), logged.clone()));
        }
    }

    /// A log that is behind has shown an applied write. Returns whether that was a guess.
    pub(super) fn note_rivals_of_entry(
        &mut self,
        logged: &Unit,
        likeness: Likeness,
        index: usize,
    ) -> bool {
        let (entry, later) =
            self.process.order.applied[index..].split_first().expect("it is there");
        let (Some(write), Some((_, own)), None) = (entry.write, entry.asked, &entry.logged) else {
            return false;
        };
        // A write that surely had an effect is logged before all that follow it.
        if entry.doubted.is_none() && likeness >= Likeness::Name {
            return false;
        }
        let claim = Claim { logged, likeness, in_order_on: Some(own.peer) };
        let mut is_contested = false;
        for other in later.iter().take(MOST_RIVALS).filter(|it| it.logged.is_none()) {
            let Some((_, request)) = other.asked else { continue };
            if claim.is_open_to(request.peer, &other.unit)
                && let Some(applied) = self.ledger.requests.get_mut(&request)
            {
                applied.rival.get_or_insert(write);
                is_contested = true;
            }
        }
        self.note_pending_rivals(claim, write) || is_contested
    }

    /// Returns whether there are any.
    fn note_pending_rivals(&mut self, claim: Claim<'_>, write: WriteId) -> bool {
        let rivals =
            self.process.order.pending.iter_mut().filter(|it| claim.is_open_to_pending(it));
        rivals.map(|it| _ = it.rival.get_or_insert(write)).count() > 0
    }

    /// The turn's replies are out. A request that may wait, and has got none, has not run yet.
    pub(super) fn settle_guesses(&mut self, is_turn_over: bool) {
        let (order, requests) = (&mut self.process.order, &mut self.ledger.requests);
        let is_waiting = |it: &Pending| is_turn_over && it.reply.is_none() && it.asked.may_wait;
        for winner in std::mem::take(&mut order.winners) {
            let request = winner.request(self.node);
            if is_waiting(&winner) {
                requests.remove(&request);
                order.pending.insert(order.pending.partition_point(|it| it.id < winner.id), winner);
            } else if let Some(applied) = requests.get_mut(&request) {
                applied.is_sure = winner.is_proven();
            }
        }
        order.pending.iter_mut().filter(|it| is_waiting(it)).for_each(|it| it.rival = None);
    }
}
