//! The kernel's timers: retransmission after a drop, and keepalive on a silent connection.

use std::collections::{BTreeMap, VecDeque};

use lastwrite_config::Keepalive;
use lastwrite_scenario::tcp::Backoff;

use super::Network;
use super::link::{Payload, Segment};
use super::socket::{End, WeakEnd};
use crate::clock::SimTime;

/// A sender that waits for an ACK. Once it holds a payload back, it holds all later ones too.
pub(super) struct Stall {
    pub(super) backoff: Backoff,
    pub(super) held: VecDeque<Payload>,
}

#[derive(Clone, Copy)]
pub(super) enum Timer {
    Retransmit,
    Probe { keepalive: Keepalive, unanswered: u32 },
}

/// A timer is never cancelled. When it fires, it looks whether it is still wanted.
pub(super) type Timers = BTreeMap<SimTime, Vec<(WeakEnd, Timer)>>;

impl Network {
    pub(super) fn fire_timers(&self) {
        let now = self.clock.now();
        let take_due =
            || Some(self.timers.borrow_mut().first_entry().filter(|it| *it.key() <= now)?.remove());
        while let Some(due) = take_due() {
            for (end, timer) in due {
                match (end.upgrade().filter(End::can_send), timer) {
                    (Some(end), Timer::Retransmit) => self.retransmit(&end),
                    (Some(end), Timer::Probe { keepalive, unanswered }) => {
                        self.probe(&end, keepalive, unanswered);
                    }
                    (None, _) => {}
                }
            }
        }
    }

    /// Decides whether a segment that has crossed its link gets through. If not, its sender keeps
    /// it for a retransmission, with all that was behind it.
    pub(super) fn admit(&self, segment: &Segment) -> bool {
        let (to, from) = (&segment.to, segment.to.peer());
        let arrives = self.is_passable(from.endpoint(), to.endpoint());
        if segment.payload == Payload::Reset {
            // A reset is sent only once, but bytes that wait for an ACK will draw another.
            if !arrives && from.has_unread() && to.can_send() && to.stall().is_none() {
                self.stall(to, self.clock.now());
                to.hold(Payload::Bytes(0));
            }
            return arrives;
        }
        if arrives && !from.can_send() {
            // It had left before its sender lost power.
            return true;
        }
        let is_answered = self.is_passable(to.endpoint(), from.endpoint());
        let may_send = from.stall().as_ref().is_none_or(|stall| stall.backoff.may_send());
        if arrives && is_answered && may_send {
            from.stall().take();
            return true;
        }
        self.stall(&from, segment.departs);
        if arrives && may_send && !to.is_gone() {
            from.stall().iter_mut().for_each(|stall| stall.backoff.lose_ack(segment.payload.len()));
            return true;
        }
        let behind = self.link_from(&from).withdraw(to, self.clock.now());
        for payload in [segment.payload].into_iter().chain(behind) {
            if payload != Payload::Reset {
                from.hold(payload);
            }
        }
        false
    }

    /// Every packet carries an ACK, and shows that the peer is alive.
    pub(super) fn on_packet(&self, end: &End) {
        end.set_last_received(self.clock.now());
        let lacks_ack = end.stall().as_ref().is_some_and(|stall| stall.backoff.lacks_ack());
        if lacks_ack {
            self.resume(end);
        }
    }

    pub(super) fn start_keepalive(&self, end: &End) {
        end.set_last_received(self.clock.now());
        if let Some(keepalive) = self.interface(end.endpoint()).keepalive.get() {
            let due = end.last_received() + keepalive.idle;
            self.set_timer(due, end, Timer::Probe { keepalive, unanswered: 0 });
        }
    }

    fn stall(&self, from: &End, sent: SimTime) {
        if from.stall().is_none() {
            let round_trip = self.link_from(from).round_trip();
            let backoff = Backoff::new(sent.0, round_trip);
            from.stall().replace(Stall { backoff, held: VecDeque::new() });
            self.set_timer(SimTime(backoff.due()), from, Timer::Retransmit);
        }
    }

    fn retransmit(&self, from: &End) {
        let backoff = from.stall().as_ref().map(|stall| stall.backoff);
        let Some(mut backoff) = backoff.filter(|it| it.due() <= self.clock.now().0) else {
            return;
        };
        if self.is_open(from.endpoint(), from.peer().endpoint()) {
            self.resume(from);
        } else if backoff.retry(from.is_closed()) {
            from.stall().iter_mut().for_each(|stall| stall.backoff = backoff);
            self.set_timer(SimTime(backoff.due()), from, Timer::Retransmit);
        } else {
            self.give_up(from);
        }
    }

    fn resume(&self, from: &End) {
        let stall = from.stall().take();
        for payload in stall.into_iter().flat_map(|stall| stall.held) {
            self.link_from(from).push(from.peer(), payload, self.clock.now());
        }
    }

    fn probe(&self, from: &End, keepalive: Keepalive, unanswered: u32) {
        let (now, to) = (self.clock.now(), from.peer());
        let again = |due, unanswered| {
            self.set_timer(due, from, Timer::Probe { keepalive, unanswered });
        };
        if from.is_closed() {
            return;
        }
        if now < from.last_received() + keepalive.idle {
            again(from.last_received() + keepalive.idle, 0);
        } else if from.stall().is_some() {
            // Bytes without an ACK leave the connection's fate to their retransmissions.
            again(now + keepalive.idle, 0);
        } else if unanswered == Keepalive::PROBES {
            self.give_up(from);
        } else if !self.is_open(from.endpoint(), to.endpoint()) {
            again(now + keepalive.interval, unanswered + 1);
        } else {
            if !to.can_send() || (to.is_closed() && to.stall().is_none()) {
                self.send(&to, Payload::Reset);
            }
            again(now + keepalive.idle, 0);
        }
    }

    /// The process gets an error, and the peer is not told.
    fn give_up(&self, end: &End) {
        end.receive(Payload::Reset);
    }

    fn set_timer(&self, due: SimTime, end: &End, timer: Timer) {
        self.timers.borrow_mut().entry(due).or_default().push((end.downgrade(), timer));
    }
}
