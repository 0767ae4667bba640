//! A failover that this Sentinel runs. As in Redis, it takes at most one step in a tick.
//!
//! ```text
//! WaitStart -> SelectReplica -> SendPromotion -> WaitPromotion -> Reconfigure
//!                          \--> Election ------/
//! ```
//!
//! A `lossless` group takes the lower path. Its failover ends in `WaitPromotion`, when the winner
//! reports that it leads.

use std::collections::BTreeMap;
use std::time::Duration;

use lastwrite_base::{Endpoint, Level, Quirk};
use lastwrite_config::Epoch;

use super::Group;
use super::voting::voting_epoch;
use crate::context::Context;
use crate::election::Election;
use crate::event::Event;
use crate::instance::Instance;
use crate::link::PendingRequest;
use crate::report::Role;
use crate::time::Moment;

/// A replica acknowledges its offset once a second.
const TWO_ACKS: Duration = Duration::from_secs(2);

pub(super) struct Failover {
    epoch: Epoch,
    trigger: Trigger,
    phase: Phase,
    phase_since: Moment,
    /// It began by a false alarm just after the last failover.
    is_second: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Trigger {
    /// The master is objectively down. Only this trigger needs votes.
    Odown,
    /// An operator has sent `SENTINEL FAILOVER`.
    Forced,
    /// The same with `COORDINATED`: the master itself hands over, once the replica has every write.
    Coordinated,
}

/// Why `SENTINEL FAILOVER` cannot begin.
pub(crate) enum Refusal {
    NoGoodMaster,
    InProgress,
    NoGoodReplica,
}

enum Phase {
    /// The Sentinel waits for votes.
    WaitStart,
    SelectReplica,
    Election(Election),
    SendPromotion(Endpoint),
    /// The Sentinel waits for the node's `INFO` to show its new role.
    WaitPromotion(Endpoint),
    /// The failover has happened, and cannot be given up any more.
    Reconfigure(Endpoint, Reconfs),
}

/// How far a replica has come in following the new master.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reconf {
    Sent(Moment),
    InProgress,
    Done,
}

type Reconfs = BTreeMap<Endpoint, Reconf>;

enum Step {
    Wait,
    Enter(Phase),
    /// The failover ends with this event.
    Abort(&'static str),
}

impl Failover {
    pub(super) fn epoch(&self) -> Epoch {
        self.epoch
    }

    pub(super) fn is_forced(&self) -> bool {
        self.trigger != Trigger::Odown
    }

    /// The master has paused its writes, and waits for the replica.
    pub(super) fn is_handing_over(&self) -> bool {
        self.is_coordinated() && matches!(self.phase, Phase::WaitPromotion(_))
    }

    pub(super) fn is_coordinated(&self) -> bool {
        self.trigger == Trigger::Coordinated
    }

    pub(super) fn election(&mut self, epoch: Epoch) -> Option<&mut Election> {
        let Phase::Election(election) = &mut self.phase else { return None };
        (epoch == self.epoch).then_some(election)
    }

    pub(super) fn selected(&self) -> Option<&Endpoint> {
        match &self.phase {
            Phase::WaitStart | Phase::SelectReplica | Phase::Election(_) => None,
            Phase::SendPromotion(it) | Phase::WaitPromotion(it) => Some(it),
            Phase::Reconfigure(it, _) => Some(it),
        }
    }

    pub(super) fn new_master(&self) -> Option<&Endpoint> {
        self.selected().filter(|_| matches!(self.phase, Phase::Reconfigure(..)))
    }

    pub(super) fn reconf_of(&self, replica: &Endpoint) -> Option<Reconf> {
        let Phase::Reconfigure(_, reconfs) = &self.phase else { return None };
        reconfs.get(replica).copied()
    }

    pub(super) fn phase_name(&self) -> &'static str {
        match self.phase {
            Phase::WaitStart => "wait_start",
            Phase::SelectReplica | Phase::Election(_) => "select_slave",
            Phase::SendPromotion(_) => "send_slaveof_noone",
            Phase::WaitPromotion(_) => "wait_promotion",
            Phase::Reconfigure(..) => "reconf_slaves",
        }
    }

    fn enter(&mut self, phase: Phase, now: Moment) {
        (self.phase, self.phase_since) = (phase, now);
    }
}

impl Group {
    /// Returns whether a failover has just begun.
    pub(super) fn begin_failover_if_due(&mut self, cx: &mut Context) -> bool {
        let pause = self.election_timeout(cx).unwrap_or(self.options.failover_timeout * 2);
        let is_due = self.odown_since.is_some()
            && self.failover.is_none()
            && cx.now.since_any(self.attempted_at) >= pause
            && self.electorate(cx).is_none_or(|electorate| electorate.can_elect());
        if is_due {
            self.begin_failover(Trigger::Odown, cx);
        }
        is_due
    }

    pub(crate) fn force_failover(&mut self, by: Trigger, cx: &mut Context) -> Result<(), Refusal> {
        if by == Trigger::Coordinated && (self.master.is_sdown() || !self.master.link.has_room()) {
            return Err(Refusal::NoGoodMaster);
        }
        if self.failover.is_some() {
            return Err(Refusal::InProgress);
        }
        if !self.has_fit_replica(cx) {
            return Err(Refusal::NoGoodReplica);
        }
        let name = &self.master.name;
        cx.log(Level::Notice, format_args!("Executing user requested FAILOVER of '{name}'"));
        self.begin_failover(by, cx);
        Ok(())
    }

    fn begin_failover(&mut self, trigger: Trigger, cx: &mut Context) {
        assert!(self.failover.is_none(), "a failover begins during another");
        cx.learn_epoch(cx.epoch().next());
        cx.warn("+try-failover", &self.master);
        self.note_attempt(cx);
        let (epoch, phase, phase_since) = (cx.epoch(), Phase::WaitStart, cx.now);
        let is_second = trigger == Trigger::Odown
            && cx.profile.has(Quirk::SecondFailover)
            && self.is_falsely_odown(cx.now);
        self.failover = Some(Failover { epoch, trigger, phase, phase_since, is_second });
    }

    pub(super) fn advance_failover(&mut self, cx: &mut Context) {
        let Some(mut failover) = self.failover.take() else { return };
        let is_late = cx.now.since(failover.phase_since) > self.options.failover_timeout;
        let is_coordinated = failover.is_coordinated();
        let step = match &mut failover.phase {
            _ if self.is_lossless() => self.advance_lossless_failover(&mut failover, cx),
            // The nodes are no longer members.
            Phase::Election(_) => Step::Abort("-failover-abort-no-majority"),
            Phase::WaitStart => self.await_votes(&failover, cx),
            Phase::SelectReplica => self.select(cx),
            Phase::SendPromotion(replica) if is_coordinated => self.hand_over(replica, cx),
            Phase::SendPromotion(replica) if self.replicas[replica].link.is_connected() => {
                self.promote(replica, cx)
            }
            Phase::SendPromotion(_) | Phase::WaitPromotion(_) if !is_late => Step::Wait,
            Phase::SendPromotion(_) | Phase::WaitPromotion(_) => {
                if is_coordinated {
                    // A master that has stepped down for a silent replica would wait for ever.
                    let abort = ["FAILOVER", "ABORT"];
                    self.master.link.send(PendingRequest::Other, &abort, &self.options, cx);
                }
                Step::Abort("-failover-abort-slave-timeout")
            }
            Phase::Reconfigure(master, reconfs) => {
                self.reconfigure_some(master, reconfs, cx);
                if self.finish_reconfiguring(master, reconfs, is_late, cx) {
                    return self.switch_master(master.clone(), cx);
                }
                Step::Wait
            }
        };
        match step {
            Step::Wait => {}
            Step::Enter(phase) => failover.enter(phase, cx.now),
            Step::Abort(event) => return cx.warn(event, &self.master),
        }
        self.failover = Some(failover);
    }

    fn advance_lossless_failover(&mut self, failover: &mut Failover, cx: &mut Context) -> Step {
        let (epoch, is_forced) = (failover.epoch, failover.is_forced());
        let elapsed = cx.now.since(failover.phase_since);
        let electorate = self.electorate(cx).expect("the group is lossless");
        match &mut failover.phase {
            _ if self.promised_epoch > epoch => Step::Abort("-failover-abort-outbid"),
            Phase::WaitStart if is_forced || self.master.is_sdown() => {
                self.await_votes(failover, cx)
            }
            Phase::WaitStart => Step::Abort("-failover-abort-master-is-back"),
            Phase::SelectReplica => {
                let exclude_master = is_forced || self.has_master_lost_majority(cx);
                let mut election = Election::begin(epoch, exclude_master, &electorate);
                self.send_election_requests(&mut election, epoch, cx);
                Step::Enter(Phase::Election(election))
            }
            _ if Some(elapsed) > self.election_timeout(cx) => {
                Step::Abort("-failover-abort-no-majority")
            }
            Phase::Election(election) => {
                if election.tick(&electorate, elapsed) {
                    failover.phase_since = cx.now;
                }
                let winner = self.send_election_requests(election, epoch, cx);
                winner.map_or(Step::Wait, |winner| Step::Enter(Phase::WaitPromotion(winner)))
            }
            _ => Step::Wait,
        }
    }

    fn await_votes(&mut self, failover: &Failover, cx: &mut Context) -> Step {
        let (epoch, by_vote) = (failover.epoch, !failover.is_forced());
        if self.has_won_vote(epoch, cx) || !by_vote {
            if failover.is_second {
                cx.emit(&Event::FaultStruck(Quirk::SecondFailover));
            }
            if by_vote && voting_epoch(epoch, cx) != epoch {
                cx.emit(&Event::FaultStruck(Quirk::VotesOfLaterEpoch));
            }
            cx.warn("+elected-leader", &self.master);
            cx.emit(&Event::Leading { epoch, by_vote });
            cx.warn("+failover-state-select-slave", &self.master);
            return Step::Enter(Phase::SelectReplica);
        }
        let usual = cx.periods.election.min(self.options.failover_timeout);
        let timeout = self.election_timeout(cx).unwrap_or(usual);
        if cx.now.since_any(self.attempted_at) > timeout {
            cx.emit(&Event::NotElected { epoch });
            return Step::Abort("-failover-abort-not-elected");
        }
        Step::Wait
    }

    fn select(&self, cx: &mut Context) -> Step {
        let Some(address) = self.select_replica(cx) else {
            return Step::Abort("-failover-abort-no-good-slave");
        };
        cx.warn("+selected-slave", &self.replicas[&address]);
        cx.notify("+failover-state-send-slaveof-noone", &self.replicas[&address]);
        Step::Enter(Phase::SendPromotion(address))
    }

    fn promote(&mut self, address: &Endpoint, cx: &mut Context) -> Step {
        let replica = self.replicas.get_mut(address).expect("a reset ends the failover");
        replica.send_replicaof(None, &self.options, cx);
        cx.notify("+failover-state-wait-promotion", &*replica);
        Step::Enter(Phase::WaitPromotion(address.clone()))
    }

    /// The master pauses writes, and resumes them by itself if the replica does not catch up.
    fn hand_over(&mut self, to: &Endpoint, cx: &mut Context) -> Step {
        let timeout = self.options.down_after.max(TWO_ACKS).min(self.options.failover_timeout / 2);
        let (port, timeout) = (to.port.to_string(), timeout.as_millis().max(1).to_string());
        let command = ["FAILOVER", "TO", &to.host, &port, "TIMEOUT", &timeout];
        self.master.link.send(PendingRequest::HandOver, &command, &self.options, cx);
        cx.notify("+failover-state-wait-promotion", &self.replicas[to]);
        Step::Enter(Phase::WaitPromotion(to.clone()))
    }

    /// Acts on a replica's new report.
    pub(super) fn follow_failover(&mut self, address: &Endpoint, cx: &mut Context) {
        let Some(failover) = &mut self.failover else { return };
        let replica = self.replicas.get_mut(address).expect("it has just reported");
        match (&mut failover.phase, replica.report().role) {
            (Phase::WaitPromotion(selected), Role::Master) if selected == address => {
                failover.enter(Phase::Reconfigure(address.clone(), Reconfs::new()), cx.now);
                cx.warn("+promoted-slave", &*replica);
                cx.warn("+failover-state-reconf-slaves", &self.master);
                if failover.is_coordinated() {
                    // Both have their roles. This makes them last, and sends clients to ask again.
                    self.master.send_replicaof(Some(address), &self.options, cx);
                    replica.send_replicaof(None, &self.options, cx);
                }
                let epoch = failover.epoch;
                self.set_config_epoch(epoch, cx);
                self.instances().for_each(Instance::force_hello);
            }
            (Phase::Reconfigure(master, reconfs), Role::Replica) => {
                let Some(reconf) = reconfs.get_mut(address) else { return };
                if matches!(reconf, Reconf::Sent(_)) && replica.report().follows(master) {
                    *reconf = Reconf::InProgress;
                    cx.notify("+slave-reconf-inprog", &*replica);
                }
                if *reconf == Reconf::InProgress && replica.report().replica.is_link_up {
                    *reconf = Reconf::Done;
                    cx.notify("+slave-reconf-done", &*replica);
                }
            }
            _ => {}
        }
    }

    /// Keeps `parallel-syncs` replicas on their way to the new master.
    fn reconfigure_some(&mut self, to: &Endpoint, reconfs: &mut Reconfs, cx: &mut Context) {
        let mut under_way = reconfs.values().filter(|it| **it != Reconf::Done).count();
        for (address, replica) in self.replicas.iter_mut().filter(|(it, _)| *it != to) {
            match reconfs.get(address) {
                _ if under_way >= self.options.parallel_syncs => return,
                Some(Reconf::Sent(at)) if cx.now.since(*at) > cx.periods.reconf => {
                    cx.notify("-slave-reconf-sent-timeout", &*replica);
                    reconfs.insert(address.clone(), Reconf::Done);
                }
                None if replica.link.is_connected() => {
                    replica.send_replicaof(Some(to), &self.options, cx);
                    cx.notify("+slave-reconf-sent", &*replica);
                    reconfs.insert(address.clone(), Reconf::Sent(cx.now));
                    under_way += 1;
                }
                _ => {}
            }
        }
    }

    /// Returns whether the failover is over. When time runs out, all that remain are told at once.
    fn finish_reconfiguring(
        &mut self,
        master: &Endpoint,
        reconfs: &mut Reconfs,
        is_late: bool,
        cx: &mut Context,
    ) -> bool {
        let is_done = |at: &Endpoint| at == master || reconfs.get(at) == Some(&Reconf::Done);
        let are_all_done = self.replicas.iter().all(|(at, node)| is_done(at) || node.is_sdown());
        // Until the switch, this Sentinel gives no peer its opinion that the new master is down.
        let is_down = self.replicas[master].is_sdown();
        if is_down && is_late && cx.profile.has(Quirk::FailoverWaitsForLostMaster) {
            cx.emit(&Event::FaultStruck(Quirk::FailoverWaitsForLostMaster));
            return false;
        } else if !is_late && (is_down || !are_all_done) {
            return false;
        }
        let is_told = |at: &Endpoint| at == master || reconfs.contains_key(at);
        let remaining = self.replicas.iter_mut();
        let remaining =
            remaining.filter(|(at, it)| is_late && !is_told(at) && it.link.is_connected());
        let remaining = Vec::from_iter(remaining);
        // The switch closes the links, so the orders must leave in an earlier turn.
        let has_just_told = reconfs.values().any(|it| *it == Reconf::Sent(cx.now));
        let is_over =
            (remaining.is_empty() && !has_just_told) || cx.profile.has(Quirk::LastOrdersDropped);
        if is_over && is_late {
            cx.warn("+failover-end-for-timeout", &self.master);
        }
        if is_over {
            cx.warn("+failover-end", &self.master);
        }
        for (address, replica) in remaining {
            replica.send_replicaof(Some(master), &self.options, cx);
            cx.notify("+slave-reconf-sent-be", &*replica);
            reconfs.insert(address.clone(), Reconf::Sent(cx.now));
        }
        is_over
    }
}
