//! Agreeing that a master is down, and voting for the one Sentinel that may replace it.
//!
//! Both go through `SENTINEL IS-MASTER-DOWN-BY-ADDR`. A Sentinel votes at most once in an epoch, and
//! stores that before it tells anyone. So an epoch has at most one winner, even across crashes.

use std::collections::BTreeMap;
use std::time::Duration;

use lastwrite_base::{Level, Quirk};
use lastwrite_config::{Epoch, GroupOptions, SentinelId};
use lastwrite_resp::Frame;

use super::Group;
use crate::context::Context;
use crate::instance::{Instance, Update};
use crate::link::PendingRequest;
use crate::time::Moment;

/// Rival Sentinels retry at random times within this, so that they do not split the vote again.
const MAX_STAGGER_MS: u64 = 1000;

/// Another Sentinel of the same master.
pub(super) struct Peer {
    pub(super) instance: Instance,
    pub(super) hello_heard_at: Moment,
    replied_at: Moment,
    pub(super) sees_master_down: bool,
    /// Its last reply was about a master that has since been replaced.
    pub(super) is_outdated: bool,
    pub(super) leader: Option<SentinelId>,
    pub(super) leader_epoch: Epoch,
}

impl Peer {
    pub(super) fn new(instance: Instance, now: Moment) -> Self {
        Self {
            instance,
            hello_heard_at: now,
            replied_at: now,
            sees_master_down: false,
            is_outdated: false,
            leader: None,
            leader_epoch: Epoch::default(),
        }
    }

    pub(super) fn read_replies(&mut self, options: &GroupOptions, cx: &mut Context) {
        while let Some(Update::IsMasterDownReply(reply)) = self.instance.poll(options, cx) {
            if let Frame::Array(parts) = reply
                && let [Frame::Integer(down), Frame::Bulk(id), Frame::Integer(epoch)] = &parts[..]
            {
                (self.sees_master_down, self.is_outdated) = (*down == 1, false);
                self.replied_at = cx.now;
                if let (Some(leader), Ok(epoch)) = (SentinelId::parse(id), u64::try_from(*epoch)) {
                    self.on_vote(leader, Epoch(epoch), cx);
                }
            }
        }
    }

    fn on_vote(&mut self, leader: SentinelId, epoch: Epoch, cx: &mut Context) {
        if self.leader_epoch != epoch {
            let voter = &self.instance.name;
            cx.log(Level::Notice, format_args!("{voter} voted for {leader} {epoch}"));
        }
        (self.leader, self.leader_epoch) = (Some(leader), epoch);
    }
}

impl Group {
    pub(super) fn check_odown(&mut self, cx: &mut Context) {
        let agreed = 1 + self.peers.values().filter(|peer| peer.sees_master_down).count();
        let quorum = self.options.quorum;
        match (self.odown_since, self.master.is_sdown() && agreed >= quorum) {
            (None, true) => {
                self.odown_since = Some(cx.now);
                cx.warn("+odown", format_args!("{} #quorum {agreed}/{quorum}", self.master));
            }
            (Some(_), false) => {
                self.odown_since = None;
                cx.warn("-odown", &self.master);
            }
            _ => {}
        }
    }

    /// Whether the master is objectively down only by replies about the master before it, or only
    /// because it was dialled late.
    pub(super) fn is_falsely_odown(&self, now: Moment) -> bool {
        let agreeing = self.peers.values().filter(|it| it.sees_master_down && !it.is_outdated);
        1 + agreeing.count() < self.options.quorum
            || self.master.link.is_overdue_only_by_late_dial(self.options.down_after, now)
    }

    /// Asks the others whether they miss the master too and, during a failover, for their votes.
    pub(super) fn ask_peers(&mut self, at_once: bool, cx: &mut Context) {
        for peer in self.peers.values_mut() {
            let age = cx.now.since(peer.replied_at);
            if age > cx.periods.ask * 5 {
                (peer.sees_master_down, peer.leader) = (false, None);
            }
            let (link, is_due) = (&mut peer.instance.link, at_once || age >= cx.periods.ask);
            if self.master.is_sdown() && link.is_connected() && is_due {
                let master = &self.master.address;
                let (epoch, candidate) = match &self.failover {
                    Some(it) => (voting_epoch(it.epoch(), cx), cx.id.to_string()),
                    None => (cx.epoch(), "*".to_owned()),
                };
                let (port, epoch) = (master.port.to_string(), epoch.to_string());
                let command =
                    ["SENTINEL", "is-master-down-by-addr", &master.host, &port, &epoch, &candidate];
                link.send(PendingRequest::IsMasterDown, &command, &self.options, cx);
            }
        }
    }

    /// The first candidate to ask in an epoch gets the vote.
    pub(crate) fn vote(&mut self, epoch: Epoch, candidate: SentinelId, cx: &mut Context) {
        cx.learn_epoch(epoch);
        if self.ballot.epoch() < epoch && cx.epoch() == epoch {
            cx.warn("+vote-for-leader", format_args!("{candidate} {epoch}"));
            if candidate != cx.id {
                self.note_attempt(cx);
            }
            self.ballot.cast(epoch, candidate);
        }
        if !self.ballot.is_saved() {
            cx.state_file.mark_stale();
        }
    }

    /// Returns whether a vote was waiting for the file to be saved.
    pub(crate) fn release_vote(&mut self) -> bool {
        self.ballot.mark_saved()
    }

    /// The epoch of the last vote, and its leader if that may be told and counted.
    pub(crate) fn last_vote(&self, cx: &Context) -> (Epoch, Option<&SentinelId>) {
        let (epoch, leader) = (self.ballot.epoch(), self.ballot.saved_leader());
        if leader.is_some() && !cx.profile.has(Quirk::UnsavedVote) {
            let stored = cx.state_file.stored_vote(&self.master.name);
            assert_eq!(stored, Some(epoch), "a vote is used before it is stored");
        }
        (epoch, leader)
    }

    pub(super) fn note_attempt(&mut self, cx: &mut Context) {
        let stagger = Duration::from_millis(cx.rng.u64(..MAX_STAGGER_MS));
        self.attempted_at = Some(cx.now + stagger);
    }

    /// Votes for the favourite, or else for itself. Winning takes the quorum and a majority of all
    /// the Sentinels ever seen, whether or not they answer.
    pub(super) fn has_won_vote(&mut self, epoch: Epoch, cx: &mut Context) -> bool {
        let (mut votes, counted) = (BTreeMap::<_, usize>::new(), voting_epoch(epoch, cx));
        for peer in self.peers.values().filter(|peer| peer.leader_epoch == counted) {
            peer.leader.iter().for_each(|leader| *votes.entry(leader.clone()).or_default() += 1);
        }
        let favourite = votes.iter().max_by_key(|(_, count)| **count).map(|(id, _)| id);
        self.vote(epoch, favourite.unwrap_or(&cx.id).clone(), cx);
        let own = self.last_vote(cx) == (epoch, Some(&cx.id));
        let count = votes.get(&cx.id).unwrap_or(&0) + usize::from(own);
        count >= self.majority().max(self.options.quorum)
    }

    pub(crate) fn majority(&self) -> usize {
        let voters = self.peers.len() + 1;
        voters / 2 + 1
    }

    pub(crate) fn usable_sentinels(&self) -> usize {
        1 + self.peers.values().filter(|peer| !peer.instance.is_sdown()).count()
    }
}

/// The epoch in which a failover asks for votes.
pub(super) fn voting_epoch(own: Epoch, cx: &Context) -> Epoch {
    if cx.profile.has(Quirk::VotesOfLaterEpoch) { cx.epoch() } else { own }
}
