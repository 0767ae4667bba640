//! The election of a `lossless` group's leader, as a state machine. `docs/safeguards.md` says why
//! it loses no acknowledged write.
//!
//! 1. **Fence.** Each member is asked to promise the epoch, and then for its `INFO`. A member that
//!    has promised takes nothing more from an earlier leader, so its log stands still.
//! 2. **Confirm.** Once a majority has promised, each of them is asked for its `INFO` again, over
//!    the same connection. The answers show that all of them were fenced at one moment.
//! 3. **Lead.** The one with the greatest (epoch, offset) is told to lead.
//!
//! In a new group no member is a voter yet. If all of them confirm, they are enrolled as voters,
//! and the second round is repeated.
//!
//! Replies and a view of the members go in, and requests come out. The election knows nothing of
//! links, or of the vote among Sentinels that comes before it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use lastwrite_base::{Bug, Bugs, Endpoint};
use lastwrite_config::{Epoch, Membership};

use crate::connections::ConnectionId;
use crate::report::MemberInfo;

/// Once a majority has promised, the rest have this long. The master, or a preferred replica, may
/// be among them.
const GRACE: Duration = Duration::from_millis(300);

/// The members, as the Sentinel sees them in this tick.
pub(crate) struct Electorate<'a> {
    pub(crate) membership: &'a Membership,
    /// Each of these leads to a node that calls itself a member, even if it has gone silent.
    pub(crate) connections: Vec<ConnectionId>,
    /// These answer, under their own names, and agree on the membership.
    pub(crate) members: Vec<Member<'a>>,
    pub(crate) bugs: Bugs,
}

#[derive(Clone, Copy)]
pub(crate) struct Member<'a> {
    pub(crate) address: &'a Endpoint,
    pub(crate) connection: ConnectionId,
    pub(crate) info: &'a MemberInfo,
    pub(crate) is_master: bool,
    pub(crate) priority: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Request {
    Fence,
    Info,
    Enrol,
    Lead,
}

pub(crate) enum Reply {
    Promised,
    Refused,
    Info,
}

pub(crate) struct Election {
    epoch: Epoch,
    /// The master cannot win, if the others are a majority without it.
    exclude_master: bool,
    round: Round,
    /// A grant holds for one connection only: a member that has restarted may have lost its disk.
    grants: BTreeMap<ConnectionId, FenceGrant>,
    requests: Vec<(ConnectionId, Request)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Round {
    Fence,
    Confirm,
    Decided,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum FenceGrant {
    Requested,
    Promised,
    /// The member's `INFO` was read after its promise.
    Reported,
    Confirming,
    Confirmed,
}

/// What a set of fenced members allows.
enum Tally<'a> {
    Elect(Member<'a>),
    /// All the members are there, and none has ever had a leader.
    Enrol,
    TooFew,
}

impl Election {
    pub(crate) fn begin(epoch: Epoch, exclude_master: bool, electorate: &Electorate<'_>) -> Self {
        let (grants, requests) = Default::default();
        let mut election = Self { epoch, exclude_master, round: Round::Fence, grants, requests };
        election.fence(electorate);
        election
    }

    pub(crate) fn on_reply(&mut self, from: ConnectionId, reply: Reply) {
        let Some(grant) = self.grants.get_mut(&from) else { return };
        match (reply, *grant) {
            (Reply::Refused, _) => _ = self.grants.remove(&from),
            (Reply::Promised, _) => *grant = FenceGrant::Promised,
            (Reply::Info, FenceGrant::Promised) => *grant = FenceGrant::Reported,
            (Reply::Info, FenceGrant::Confirming) => *grant = FenceGrant::Confirmed,
            (Reply::Info, _) => {}
        }
    }

    /// Takes at most one step. Returns whether that has ended a round, which has lasted `elapsed`.
    pub(crate) fn tick(&mut self, electorate: &Electorate<'_>, elapsed: Duration) -> bool {
        let round = self.round;
        match round {
            Round::Fence => self.await_promises(electorate, elapsed),
            Round::Confirm => self.elect_leader(electorate),
            Round::Decided => {}
        }
        self.round != round
    }

    /// These are to be sent in order. There is at most one `Lead` in an election.
    pub(crate) fn take_requests(&mut self) -> Vec<(ConnectionId, Request)> {
        std::mem::take(&mut self.requests)
    }

    /// Asks each member that has not yet been asked over its present connection.
    fn fence(&mut self, electorate: &Electorate<'_>) {
        for &connection in &electorate.connections {
            self.grants.entry(connection).or_insert_with(|| {
                self.requests.extend([(connection, Request::Fence), (connection, Request::Info)]);
                FenceGrant::Requested
            });
        }
    }

    fn await_promises(&mut self, electorate: &Electorate<'_>, elapsed: Duration) {
        self.fence(electorate);
        let fenced = self.fenced(electorate, FenceGrant::Reported);
        let is_everyone = fenced.len() == electorate.members.len();
        if (is_everyone || elapsed > GRACE) && electorate.are_enough(&fenced) {
            self.round = Round::Confirm;
            self.confirm(&[Request::Info]);
        }
    }

    /// A member that promises from here on is left out, since it was not fenced at this moment.
    fn confirm(&mut self, requests: &[Request]) {
        for (&connection, grant) in &mut self.grants {
            if *grant >= FenceGrant::Reported {
                *grant = FenceGrant::Confirming;
                self.requests.extend(requests.iter().map(|request| (connection, *request)));
            }
        }
    }

    fn elect_leader(&mut self, electorate: &Electorate<'_>) {
        if electorate.members.iter().any(|member| self.has(member, FenceGrant::Confirming)) {
            return;
        }
        let fenced = self.fenced(electorate, FenceGrant::Confirmed);
        let others: Vec<_> = fenced.iter().copied().filter(|member| !member.is_master).collect();
        let quorum =
            if self.exclude_master && electorate.are_enough(&others) { others } else { fenced };
        match electorate.tally(&quorum) {
            Tally::Elect(winner) => {
                electorate.assert_may_lead(winner.info, &quorum, self.epoch);
                self.round = Round::Decided;
                self.requests.push((winner.connection, Request::Lead));
            }
            Tally::Enrol => self.confirm(&[Request::Enrol, Request::Info]),
            Tally::TooFew => {}
        }
    }

    fn has(&self, member: &Member<'_>, grant: FenceGrant) -> bool {
        self.grants.get(&member.connection) == Some(&grant)
    }

    fn fenced<'a>(&self, electorate: &Electorate<'a>, grant: FenceGrant) -> Vec<Member<'a>> {
        let members = electorate.members.iter().copied();
        members.filter(|it| self.has(it, grant) && it.info.promised_epoch == self.epoch).collect()
    }
}

impl<'a> Electorate<'a> {
    /// An election that cannot succeed would only fence a master that may yet recover.
    pub(crate) fn can_elect(&self) -> bool {
        self.are_enough(&self.members)
    }

    fn are_enough(&self, members: &[Member<'a>]) -> bool {
        !matches!(self.tally(members), Tally::TooFew)
    }

    fn tally(&self, members: &[Member<'a>]) -> Tally<'a> {
        let voters = || members.iter().filter(|member| member.info.is_voter);
        // Until a log has an epoch, the data that matters is the master's.
        let best = voters().filter(|it| it.info.has_log() || it.is_master).max_by_key(|it| {
            let epoch = (!self.bugs.has(Bug::OffsetsWithoutEpochs)).then_some(it.info.log_epoch);
            let priority = Some(it.priority).filter(|priority| *priority > 0).map(Reverse);
            (epoch, it.info.log_offset, it.is_master, priority, Reverse(it.address))
        });
        let is_new_group = members.len() == self.membership.all().len()
            && !members.iter().any(|member| member.info.has_log());
        match best {
            _ if is_new_group && voters().count() < members.len() => Tally::Enrol,
            Some(winner) if voters().count() >= self.membership.majority() => Tally::Elect(*winner),
            _ => Tally::TooFew,
        }
    }

    /// These are the premises of the argument that the winner has every committed write.
    fn assert_may_lead(&self, winner: &MemberInfo, quorum: &[Member<'_>], epoch: Epoch) {
        let infos = quorum.iter().map(|member| member.info);
        let voters = infos.filter(|info| info.is_voter && info.promised_epoch == epoch);
        assert!(voters.clone().count() >= self.membership.majority(), "no majority is fenced");
        let position = |info: &MemberInfo| (info.log_epoch, info.log_offset);
        let is_best = voters.filter(|it| it.has_log()).all(|it| position(it) <= position(winner));
        assert!(is_best || self.bugs.has(Bug::OffsetsWithoutEpochs), "a voter has a later log");
    }
}
