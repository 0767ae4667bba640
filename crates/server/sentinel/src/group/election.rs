//! Agreeing that a master is down, and electing the one Sentinel that may replace it.

use std::collections::BTreeMap;
use std::time::Duration;

use lastwrite_base::{Level, Quirk};
use lastwrite_config::{Epoch, SentinelId};
use lastwrite_resp::Frame;

use super::Group;
use crate::context::Context;
use crate::instance::Instance;
use crate::link::Question;
use crate::time::Moment;

/// Rival Sentinels retry at random times within this, so that they do not split the vote again.
const MAX_STAGGER_MS: u64 = 1000;

/// This Sentinel's last vote.
pub(crate) struct Ballot {
    pub(crate) epoch: Epoch,
    /// The file keeps only the epoch, which is enough to prevent a second vote.
    pub(super) leader: Option<SentinelId>,
    /// The vote is told and counted only then, since a crash could erase it before it is saved.
    pub(crate) is_cast: bool,
}

impl Ballot {
    pub(super) fn cast_before_boot(epoch: Epoch) -> Self {
        Self { epoch, leader: None, is_cast: true }
    }

    pub(crate) fn vote(&self) -> Option<&SentinelId> {
        self.leader.as_ref().filter(|_| self.is_cast)
    }
}

/// Another Sentinel of the same master.
pub(crate) struct Peer {
    pub(crate) instance: Instance,
    /// Its last hello.
    pub(crate) heard_at: Moment,
    answered_at: Moment,
    pub(crate) sees_master_down: bool,
    /// That opinion is of a master that has since been replaced.
    pub(super) is_outdated: bool,
    pub(crate) leader: Option<SentinelId>,
    pub(crate) leader_epoch: Epoch,
}

impl Peer {
    pub(super) fn new(instance: Instance, now: Moment) -> Self {
        Self {
            instance,
            heard_at: now,
            answered_at: now,
            sees_master_down: false,
            is_outdated: false,
            leader: None,
            leader_epoch: Epoch::default(),
        }
    }

    pub(super) fn on_opinion(&mut self, reply: &Frame, context: &mut Context) {
        let Frame::Array(parts) = reply else { return };
        let [Frame::Integer(down), Frame::Bulk(leader), Frame::Integer(epoch)] = &parts[..] else {
            return;
        };
        (self.answered_at, self.sees_master_down, self.is_outdated) =
            (context.now, *down == 1, false);
        if let (Some(leader), Ok(epoch)) = (SentinelId::parse(leader), u64::try_from(*epoch)) {
            if self.leader_epoch != Epoch(epoch) {
                let voter = &self.instance.name;
                context.log(Level::Notice, format_args!("{voter} voted for {leader} {epoch}"));
            }
            (self.leader, self.leader_epoch) = (Some(leader), Epoch(epoch));
        }
    }
}

impl Group {
    /// Decides whether the master is objectively down.
    pub(super) fn count_agreement(&mut self, context: &mut Context) {
        let agreed = 1 + self.peers.values().filter(|peer| peer.sees_master_down).count();
        let quorum = self.options.quorum;
        match (self.condemned_at, self.master.is_down && agreed >= quorum) {
            (None, true) => {
                self.condemned_at = Some(context.now);
                context.warn("+odown", format_args!("{} #quorum {agreed}/{quorum}", self.master));
            }
            (Some(_), false) => {
                self.condemned_at = None;
                context.warn("-odown", &self.master);
            }
            _ => {}
        }
    }

    /// Whether the master is objectively down only by opinions of the master before it, or only
    /// because it was dialled late.
    pub(super) fn is_wrongly_condemned(&self, context: &Context) -> bool {
        let agreeing = || self.peers.values().filter(|peer| peer.sees_master_down);
        let current = 1 + agreeing().filter(|peer| !peer.is_outdated).count();
        current < self.options.quorum
            || self.master.link.is_overdue_only_by_late_dial(self.options.down_after, context.now)
    }

    /// Asks the others whether they miss the master too and, during a failover, for their votes.
    pub(super) fn canvass(&mut self, at_once: bool, context: &mut Context) {
        for peer in self.peers.values_mut() {
            let age = context.now.since(peer.answered_at);
            if age > context.periods.ask * 5 {
                (peer.sees_master_down, peer.leader) = (false, None);
            }
            let link = &mut peer.instance.link;
            if self.master.is_down && link.is_connected() && (at_once || age >= context.periods.ask)
            {
                let master = &self.master.address;
                let (epoch, candidate) = match &self.failover {
                    Some(failover) => {
                        (voting_epoch(failover.epoch, context), context.id.to_string())
                    }
                    None => (context.epoch, "*".to_owned()),
                };
                let (port, epoch) = (master.port.to_string(), epoch.to_string());
                let question =
                    ["SENTINEL", "is-master-down-by-addr", &master.host, &port, &epoch, &candidate];
                link.ask(Question::IsMasterDown, &question, &self.options, context);
            }
        }
    }

    /// The first to ask in an epoch gets the vote.
    pub(crate) fn vote(&mut self, epoch: Epoch, candidate: SentinelId, context: &mut Context) {
        context.learn_epoch(epoch);
        if self.ballot.epoch < epoch && context.epoch == epoch {
            context.warn("+vote-for-leader", format_args!("{candidate} {epoch}"));
            if candidate != context.id {
                self.note_attempt(context);
            }
            self.ballot = Ballot { epoch, leader: Some(candidate), is_cast: false };
        }
        context.must_save |= !self.ballot.is_cast;
    }

    pub(super) fn note_attempt(&mut self, context: &mut Context) {
        self.attempted_at =
            Some(context.now + Duration::from_millis(context.rng.u64(..MAX_STAGGER_MS)));
    }

    /// Votes for the favourite, or else for itself. Winning takes the quorum and a majority of all
    /// the Sentinels ever seen, whether or not they answer.
    pub(super) fn is_elected(&mut self, epoch: Epoch, context: &mut Context) -> bool {
        let mut votes = BTreeMap::<_, usize>::new();
        for peer in
            self.peers.values().filter(|peer| peer.leader_epoch == voting_epoch(epoch, context))
        {
            peer.leader.iter().for_each(|leader| *votes.entry(leader.clone()).or_default() += 1);
        }
        let favourite = votes.iter().max_by_key(|(_, count)| **count).map(|(id, _)| id);
        self.vote(epoch, favourite.unwrap_or(&context.id).clone(), context);
        let own = self.ballot.epoch == epoch && self.ballot.vote() == Some(&context.id);
        let count = votes.get(&context.id).unwrap_or(&0) + usize::from(own);
        count >= self.majority().max(self.options.quorum)
    }

    pub(crate) fn majority(&self) -> usize {
        let voters = self.peers.len() + 1;
        voters / 2 + 1
    }
}

/// The epoch in which a failover asks for votes.
pub(super) fn voting_epoch(own: Epoch, context: &Context) -> Epoch {
    if context.profile.has(Quirk::VotesOfLaterEpoch) { context.epoch } else { own }
}
