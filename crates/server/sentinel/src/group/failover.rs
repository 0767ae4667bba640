//! A failover that this Sentinel runs. As in Redis, it takes at most one step in a tick.

use std::collections::BTreeMap;
use std::time::Duration;

use lastwrite_base::{Endpoint, Quirk};
use lastwrite_config::Epoch;

use super::Group;
use super::election::voting_epoch;
use crate::context::Context;
use crate::event::Event;
use crate::link::Question;
use crate::report::Role;
use crate::time::Moment;

/// A replica says how far it has come once a second.
const TWO_ACKS: Duration = Duration::from_secs(2);

pub(crate) struct Failover {
    pub(super) epoch: Epoch,
    pub(crate) mandate: Mandate,
    phase: Phase,
    phase_since: Moment,
    /// It began by a false alarm just after the last failover.
    is_second: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mandate {
    Election,
    /// `SENTINEL FAILOVER`.
    Operator,
    /// The same with `COORDINATED`: the master itself hands over, once the replica has every write.
    Coordinated,
}

enum Phase {
    Electing,
    Choosing,
    /// With `Crowning`, what a `lossless` group does in place of the next two.
    Fencing {
        shuns_master: bool,
    },
    Crowning {
        shuns_master: bool,
    },
    Promoting(Endpoint),
    /// Until the replica's `INFO` says that it is a master.
    AwaitingPromotion(Endpoint),
    /// The failover has happened, and cannot be given up any more.
    Redirecting(Endpoint, BTreeMap<Endpoint, Progress>),
}

/// How far a replica has come in following the new master.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Progress {
    Told(Moment),
    Syncing,
    Done,
}

impl Failover {
    /// The one that was chosen.
    pub(crate) fn replica(&self) -> Option<&Endpoint> {
        match &self.phase {
            Phase::Electing | Phase::Choosing | Phase::Fencing { .. } | Phase::Crowning { .. } => {
                None
            }
            Phase::Promoting(it) | Phase::AwaitingPromotion(it) | Phase::Redirecting(it, _) => {
                Some(it)
            }
        }
    }

    pub(super) fn new_master(&self) -> Option<&Endpoint> {
        self.replica().filter(|_| matches!(self.phase, Phase::Redirecting(..)))
    }

    pub(crate) fn progress_of(&self, replica: &Endpoint) -> Option<Progress> {
        let Phase::Redirecting(_, progress) = &self.phase else { return None };
        progress.get(replica).copied()
    }

    pub(crate) fn phase_name(&self) -> &'static str {
        match self.phase {
            Phase::Electing => "wait_start",
            Phase::Choosing | Phase::Fencing { .. } | Phase::Crowning { .. } => "select_slave",
            Phase::Promoting(_) => "send_slaveof_noone",
            Phase::AwaitingPromotion(_) => "wait_promotion",
            Phase::Redirecting(..) => "reconf_slaves",
        }
    }

    fn enter(&mut self, phase: Phase, context: &Context) {
        (self.phase, self.phase_since) = (phase, context.now);
    }
}

impl Group {
    /// Returns whether a failover has just begun.
    pub(super) fn consider_failover(&mut self, context: &mut Context) -> bool {
        let pause = if self.is_lossless() {
            self.patience(context)
        } else {
            self.options.failover_timeout * 2
        };
        let is_due = self.condemned_at.is_some()
            && self.failover.is_none()
            && context.now.since_any(self.attempted_at) >= pause
            && (!self.is_lossless() || self.has_electorate(context));
        if is_due {
            self.begin_failover(Mandate::Election, context);
        }
        is_due
    }

    pub(crate) fn begin_failover(&mut self, mandate: Mandate, context: &mut Context) {
        context.learn_epoch(context.epoch.next());
        context.warn("+try-failover", &self.master);
        self.note_attempt(context);
        let (epoch, phase_since) = (context.epoch, context.now);
        let is_second = mandate == Mandate::Election
            && context.profile.has(Quirk::SecondFailover)
            && self.is_wrongly_condemned(context);
        self.failover =
            Some(Failover { epoch, mandate, phase: Phase::Electing, phase_since, is_second });
    }

    pub(super) fn advance_failover(&mut self, context: &mut Context) {
        let Some(mut failover) = self.failover.take() else { return };
        let is_late = context.now.since(failover.phase_since) > self.options.failover_timeout;
        let step = match &mut failover.phase {
            _ if self.is_lossless() => self.advance_election(&failover, context),
            Phase::Fencing { .. } | Phase::Crowning { .. } => Err("-failover-abort-no-majority"),
            Phase::Electing => self.await_votes(&failover, context),
            Phase::Choosing => self.choose(context),
            Phase::Promoting(replica) if failover.mandate == Mandate::Coordinated => {
                Ok(Some(self.ask_to_hand_over(replica, context)))
            }
            Phase::AwaitingPromotion(_) if is_late && failover.mandate == Mandate::Coordinated => {
                // A master that has stepped down for a replica which never answered waits for ever.
                self.master.link.ask(
                    Question::Order,
                    &["FAILOVER", "ABORT"],
                    &self.options,
                    context,
                );
                Err("-failover-abort-slave-timeout")
            }
            Phase::Promoting(replica) if self.replicas[replica].link.is_connected() => {
                Ok(Some(self.promote(replica, context)))
            }
            Phase::Promoting(_) | Phase::AwaitingPromotion(_) if is_late => {
                Err("-failover-abort-slave-timeout")
            }
            Phase::Promoting(_) | Phase::AwaitingPromotion(_) => Ok(None),
            Phase::Redirecting(master, progress) => {
                self.redirect_some(master, progress, context);
                if self.finish_redirecting(master, progress, is_late, context) {
                    return self.switch_master(master.clone(), context);
                }
                Ok(None)
            }
        };
        match step {
            Ok(Some(phase)) => failover.enter(phase, context),
            Ok(None) => {}
            Err(event) => return context.warn(event, &self.master),
        }
        self.failover = Some(failover);
    }

    /// It ends when the winner reports that it leads.
    fn advance_election(&mut self, failover: &Failover, context: &mut Context) -> Step {
        let Failover { epoch, mandate, phase_since, .. } = *failover;
        let spent = context.now.since(phase_since);
        match failover.phase {
            _ if self.last_fence > epoch => Err("-failover-abort-outbid"),
            Phase::Electing if mandate == Mandate::Election && !self.master.is_down => {
                Err("-failover-abort-master-is-back")
            }
            Phase::Electing => self.await_votes(failover, context),
            Phase::Choosing => {
                let shuns_master = mandate != Mandate::Election || self.is_master_cut_off(context);
                self.fence_members(epoch, context);
                Ok(Some(Phase::Fencing { shuns_master }))
            }
            _ if spent > self.patience(context) => Err("-failover-abort-no-majority"),
            Phase::Fencing { shuns_master } => Ok(self
                .await_fences(epoch, spent, context)
                .then_some(Phase::Crowning { shuns_master })),
            Phase::Crowning { shuns_master } => {
                Ok(self.crown_best(epoch, shuns_master, context).map(Phase::AwaitingPromotion))
            }
            _ => Ok(None),
        }
    }

    fn await_votes(&mut self, failover: &Failover, context: &mut Context) -> Step {
        let Failover { epoch, mandate, is_second, .. } = *failover;
        if self.is_elected(epoch, context) || mandate != Mandate::Election {
            if is_second {
                context.emit(&Event::FaultStruck(Quirk::SecondFailover));
            }
            if mandate == Mandate::Election && voting_epoch(epoch, context) != epoch {
                context.emit(&Event::FaultStruck(Quirk::VotesOfLaterEpoch));
            }
            context.warn("+elected-leader", &self.master);
            context.emit(&Event::Leading { epoch, by_vote: mandate == Mandate::Election });
            context.warn("+failover-state-select-slave", &self.master);
            return Ok(Some(Phase::Choosing));
        }
        let patience = match self.is_lossless() {
            true => self.patience(context),
            false => context.periods.election.min(self.options.failover_timeout),
        };
        if context.now.since_any(self.attempted_at) > patience {
            context.emit(&Event::NotElected { epoch });
            return Err("-failover-abort-not-elected");
        }
        Ok(None)
    }

    fn choose(&self, context: &mut Context) -> Step {
        let address = self.choose_replica(context).ok_or("-failover-abort-no-good-slave")?;
        context.warn("+selected-slave", &self.replicas[&address]);
        context.notify("+failover-state-send-slaveof-noone", &self.replicas[&address]);
        Ok(Some(Phase::Promoting(address)))
    }

    fn promote(&mut self, address: &Endpoint, context: &mut Context) -> Phase {
        let replica = self.replicas.get_mut(address).expect("a reset ends the failover");
        replica.order(None, &self.options, context);
        context.notify("+failover-state-wait-promotion", &*replica);
        Phase::AwaitingPromotion(address.clone())
    }

    /// The master pauses writes, and resumes them by itself if the replica does not catch up.
    fn ask_to_hand_over(&mut self, to: &Endpoint, context: &mut Context) -> Phase {
        let patience = self.options.down_after.max(TWO_ACKS).min(self.options.failover_timeout / 2);
        let (port, timeout) = (to.port.to_string(), patience.as_millis().max(1).to_string());
        let command = ["FAILOVER", "TO", &to.host, &port, "TIMEOUT", &timeout];
        self.master.link.ask(Question::HandOver, &command, &self.options, context);
        context.notify("+failover-state-wait-promotion", &self.replicas[to]);
        Phase::AwaitingPromotion(to.clone())
    }

    pub(super) fn on_declined(&mut self, why: &str, context: &mut Context) {
        if self.failover.take_if(|failover| failover.mandate == Mandate::Coordinated).is_some() {
            let why = why.escape_debug();
            context.warn("-failover-abort-master-declined", format_args!("{} {why}", self.master));
        }
    }

    /// Acts on a replica's new report.
    pub(super) fn follow_failover(&mut self, address: &Endpoint, context: &mut Context) {
        let (Some(failover), replica) = (&mut self.failover, &self.replicas[address]) else {
            return;
        };
        match (&mut failover.phase, replica.role) {
            (Phase::AwaitingPromotion(chosen), Role::Master) if chosen == address => {
                let progress = BTreeMap::new();
                failover.enter(Phase::Redirecting(address.clone(), progress), context);
                (self.config_epoch, context.must_save) = (failover.epoch, true);
                context.warn("+promoted-slave", replica);
                context.warn("+failover-state-reconf-slaves", &self.master);
                if failover.mandate == Mandate::Coordinated {
                    // Both have their roles. This makes them last, and sends clients to ask again.
                    self.master.order(Some(address), &self.options, context);
                    let promoted = self.replicas.get_mut(address).expect("it has just reported");
                    promoted.order(None, &self.options, context);
                }
                self.greet_soon();
            }
            (Phase::Redirecting(master, progress), Role::Replica) => {
                let Some(progress) = progress.get_mut(address) else { return };
                let follows = replica.standing.master.as_ref() == Some(master);
                if matches!(progress, Progress::Told(_)) && follows {
                    *progress = Progress::Syncing;
                    context.notify("+slave-reconf-inprog", replica);
                }
                if *progress == Progress::Syncing && replica.standing.is_link_up {
                    *progress = Progress::Done;
                    context.notify("+slave-reconf-done", replica);
                }
            }
            _ => {}
        }
    }

    /// Keeps `parallel-syncs` replicas on their way to the new master.
    fn redirect_some(
        &mut self,
        master: &Endpoint,
        progress: &mut Redirections,
        context: &mut Context,
    ) {
        let mut under_way = progress.values().filter(|it| **it != Progress::Done).count();
        for (address, replica) in self.replicas.iter_mut().filter(|(it, _)| *it != master) {
            match progress.get(address) {
                _ if under_way >= self.options.parallel_syncs => return,
                Some(Progress::Told(at))
                    if context.now.since(*at) > context.periods.reconfiguration =>
                {
                    context.notify("-slave-reconf-sent-timeout", &*replica);
                    progress.insert(address.clone(), Progress::Done);
                }
                None if replica.link.is_connected() => {
                    replica.order(Some(master), &self.options, context);
                    context.notify("+slave-reconf-sent", &*replica);
                    progress.insert(address.clone(), Progress::Told(context.now));
                    under_way += 1;
                }
                _ => {}
            }
        }
    }

    /// Returns whether the failover is over. When time runs out, all that remain are told at once.
    fn finish_redirecting(
        &mut self,
        master: &Endpoint,
        progress: &Redirections,
        is_late: bool,
        context: &mut Context,
    ) -> bool {
        let is_done = |at: &Endpoint| at == master || progress.get(at) == Some(&Progress::Done);
        let are_all_done = self.replicas.iter().all(|(at, replica)| is_done(at) || replica.is_down);
        if self.replicas[master].is_down || !(are_all_done || is_late) {
            return false;
        }
        if is_late {
            context.warn("+failover-end-for-timeout", &self.master);
        }
        context.warn("+failover-end", &self.master);
        for (address, replica) in &mut self.replicas {
            let is_told = address == master || progress.contains_key(address);
            if is_late && !is_told && replica.link.is_connected() {
                replica.order(Some(master), &self.options, context);
                context.notify("+slave-reconf-sent-be", &*replica);
            }
        }
        true
    }
}

type Redirections = BTreeMap<Endpoint, Progress>;
/// The next phase, if it is time for one, or the event that ends the failover.
type Step = Result<Option<Phase>, &'static str>;
