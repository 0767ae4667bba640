//! A group of `lossless` members. Its master is whichever member leads the latest epoch, and
//! `crate::election` chooses the next one.

use std::time::Duration;

use lastwrite_base::Endpoint;
use lastwrite_config::Epoch;

use super::Group;
use crate::context::Context;
use crate::election::{Election, Electorate, Member, Request};
use crate::event::Event;
use crate::instance::Instance;
use crate::link::PendingRequest;
use crate::report::MemberInfo;

/// This is longer than members take to follow a new leader.
const MIN_ELECTION_TIMEOUT: Duration = Duration::from_secs(2);
const INFO_PERIOD: Duration = Duration::from_secs(1);

impl Group {
    pub(super) fn is_lossless(&self) -> bool {
        self.membership.is_some()
    }

    /// A node is believed only if it answers, under its own name, and agrees on the membership.
    fn member<'a>(&self, node: &'a Instance, cx: &Context) -> Option<Member<'a>> {
        let (address, report, link) = (&node.address, node.report(), &node.link);
        let info = report.member.as_ref()?;
        let is_believed = link.is_connected()
            && link.silence(cx.now) <= self.options.down_after
            && info.name.0 == *address
            && Some(&info.members) == self.membership.as_ref();
        let (is_master, priority) = (*address == self.master.address, report.replica.priority);
        let connection = link.connection().filter(|_| is_believed)?;
        Some(Member { address, connection, info, is_master, priority })
    }

    fn members(&self, cx: &Context) -> impl Iterator<Item = Member<'_>> {
        self.nodes().filter_map(|node| self.member(node, cx))
    }

    /// Only a `lossless` group has one.
    pub(super) fn electorate(&self, cx: &Context) -> Option<Electorate<'_>> {
        let claimants = self.nodes().filter(|node| node.report().member.is_some());
        Some(Electorate {
            membership: self.membership.as_ref()?,
            connections: claimants.filter_map(|node| node.link.connection()).collect(),
            members: self.members(cx).collect(),
            bugs: cx.bugs,
        })
    }

    /// Each step of an election has this long, and so has the pause before the next election. It is
    /// short, because trying again can do no harm.
    pub(super) fn election_timeout(&self, cx: &Context) -> Option<Duration> {
        let timeout = self.options.down_after.max(MIN_ELECTION_TIMEOUT);
        self.is_lossless().then(|| timeout.min(cx.periods.election))
    }

    /// Sends what the election asks for. Returns the member that it has told to lead, if any.
    pub(super) fn send_election_requests(
        &mut self,
        election: &mut Election,
        epoch: Epoch,
        cx: &mut Context,
    ) -> Option<Endpoint> {
        let (mut winner, number) = (None, epoch.to_string());
        for (connection, request) in election.take_requests() {
            let mut nodes = [&mut self.master].into_iter().chain(self.replicas.values_mut());
            let Some(node) = nodes.find(|it| it.link.connection() == Some(connection)) else {
                continue;
            };
            let commands: &[(_, &[&str])] = match request {
                Request::Fence => {
                    &[(PendingRequest::Fence(epoch), &["LOSSLESS", "FENCE", &number])]
                }
                Request::Info => &[(PendingRequest::ElectionInfo(epoch), &["INFO"])],
                Request::Enrol => &[(PendingRequest::Other, &["LOSSLESS", "ENROL", &number])],
                Request::Lead => &[
                    (PendingRequest::Other, &["LOSSLESS", "LEAD", &number]),
                    (PendingRequest::Other, &["CONFIG", "REWRITE"]),
                    (PendingRequest::Info, &["INFO"]),
                ],
            };
            for (pending, command) in commands {
                node.link.send(*pending, command, &self.options, cx);
            }
            if request == Request::Lead {
                cx.warn("+selected-slave", &*node);
                cx.emit(&Event::Ordered { node: &node.address, master: None });
                winner = Some(node.address.clone());
            }
        }
        winner
    }

    /// Clients wait for as long as the members are not in their places.
    pub(super) fn member_info_period(&self, cx: &Context) -> Option<Duration> {
        let is_misplaced = |node: &Instance| {
            let report = node.report();
            !node.is_sdown() && report.member.is_some() && !report.follows(&self.master.address)
        };
        let is_unsettled = self.master.is_sdown()
            || self.failover.is_some()
            || self.replicas.values().any(is_misplaced);
        let period = if is_unsettled { Duration::ZERO } else { INFO_PERIOD };
        self.is_lossless().then(|| period.min(cx.periods.info))
    }

    /// Acts on new reports.
    pub(super) fn review_membership(&mut self, cx: &mut Context) {
        let infos = || self.nodes().filter_map(|node| node.report().member.as_ref());
        let promised_epoch = infos().map(|info| info.promised_epoch).max().unwrap_or_default();
        let Some(members) = infos().next().map(|info| &info.members) else {
            self.membership.take_if(|_| self.master.report().received_at.is_some());
            return;
        };
        if self.membership.as_ref() != Some(members) {
            self.membership = Some(members.clone());
            self.discover_members(cx);
        }
        if promised_epoch > self.promised_epoch {
            // Somebody is holding an election, and needs time to finish.
            self.promised_epoch = promised_epoch;
            self.note_attempt(cx);
            cx.learn_epoch(promised_epoch);
        }
        if cx.tilted_at().is_none() {
            self.adopt_leader(cx);
        }
    }

    fn discover_members(&mut self, cx: &mut Context) {
        let members = self.membership.clone().unwrap_or_default();
        let addresses = members.all().iter().map(|member| member.0.clone());
        let (master, others): (Vec<_>, _) = addresses.partition(|it| *it == self.master.address);
        if master.is_empty() {
            let why = format!("{} is monitored under none of the addresses {members}", self.master);
            return cx.warn("-lossless-unknown-master", why);
        }
        self.discover_replicas(others, cx);
        // With a quorum of one, each Sentinel would elect itself before it has heard of the others.
        if self.peers.is_empty() && self.options.quorum == 1 {
            self.attempted_at = Some(cx.now + cx.periods.hello);
        }
    }

    /// An election ends here, whoever held it: when its winner reports that it leads.
    fn adopt_leader(&mut self, cx: &mut Context) {
        let leaders = self.nodes().filter_map(|node| {
            let info = self.member(node, cx)?.info;
            info.is_leader.then_some((info.promised_epoch, node))
        });
        let latest = leaders.max_by_key(|(epoch, _)| *epoch);
        let Some((epoch, leader)) = latest.filter(|it| it.0 > self.config_epoch) else { return };
        cx.warn("+promoted-slave", leader);
        let address = leader.address.clone();
        self.set_config_epoch(epoch, cx);
        if self.failover.take_if(|failover| failover.epoch() <= epoch).is_some() {
            cx.warn("+failover-end", &self.master);
        }
        if address != self.master.address {
            self.switch_master(address, cx);
        }
        self.instances().for_each(Instance::force_hello);
    }

    /// Whether the master answers, and yet cannot be counted on to take writes.
    pub(super) fn lacks_leader(&self, cx: &Context) -> bool {
        match &self.master.report().member {
            _ if !self.is_lossless() => false,
            None => self.master.report().received_at.is_some(),
            Some(MemberInfo { is_leader, promised_epoch, .. }) => {
                !is_leader
                    || self.has_master_lost_majority(cx)
                    || self.members(cx).any(|it| it.info.promised_epoch > *promised_epoch)
            }
        }
    }

    pub(super) fn has_master_lost_majority(&self, cx: &Context) -> bool {
        let master = self.master.report().member.as_ref().zip(self.election_timeout(cx));
        master.is_some_and(|(info, timeout)| info.without_majority_for > timeout)
    }

    /// Acts on a member's new report. A `REPLICAOF` that comes too late costs an election, but no write.
    pub(super) fn supervise_member(&mut self, address: &Endpoint, cx: &mut Context) {
        let leader = self.member(&self.master, cx).filter(|it| it.info.is_leader);
        let Some(epoch) = leader.map(|leader| leader.info.promised_epoch) else { return };
        if let Some(node) = self.replicas.get_mut(address)
            && !node.report().follows(&self.master.address)
            && node.report().member.as_ref().is_none_or(|info| info.promised_epoch <= epoch)
            && cx.now.since_any(node.replicaof_sent_at()) > INFO_PERIOD
        {
            node.send_replicaof(Some(&self.master.address), &self.options, cx);
            cx.notify("+slave-reconf-sent", &*node);
        }
    }
}
