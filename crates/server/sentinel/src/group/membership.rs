//! A group of `lossless` members, between elections. Its master is whoever leads the latest epoch.

use std::time::Duration;

use lastwrite_base::Endpoint;
use lastwrite_config::Member;

use super::Group;
use crate::context::Context;
use crate::instance::Instance;
use crate::seat::Seat;

/// Longer than members take to follow a new leader.
const LEAST_PATIENCE: Duration = Duration::from_secs(2);
const INFO_PERIOD: Duration = Duration::from_secs(1);

impl Group {
    pub(crate) fn is_lossless(&self) -> bool {
        self.membership.is_some()
    }

    pub(super) fn nodes(&self) -> impl Iterator<Item = &Instance> + Clone {
        [&self.master].into_iter().chain(self.replicas.values())
    }

    /// Only a node that answers under its own name, and agrees on the others, has one.
    pub(super) fn seat_of<'a>(&self, node: &'a Instance, context: &Context) -> Option<&'a Seat> {
        let is_answering =
            node.link.is_connected() && node.link.silence(context.now) <= self.options.down_after;
        node.seat.as_ref().filter(|seat| {
            is_answering
                && seat.name.0 == node.address
                && Some(&seat.members) == self.membership.as_ref()
        })
    }

    pub(super) fn seats(
        &self,
        context: &Context,
    ) -> impl Iterator<Item = (&Instance, &Seat)> + Clone {
        self.nodes().filter_map(|node| Some((node, self.seat_of(node, context)?)))
    }

    /// For one step of an election, and before the next is tried. Trying again can do no harm.
    pub(super) fn patience(&self, context: &Context) -> Duration {
        self.options.down_after.max(LEAST_PATIENCE).min(context.periods.election)
    }

    /// Clients wait for as long as the members are not in their places.
    pub(super) fn member_info_period(&self, context: &Context) -> Duration {
        let is_astray = |node: &Instance| node.seat.is_some() && !self.is_followed_by(node);
        let is_unsettled = self.master.is_down
            || self.failover.is_some()
            || self.replicas.values().any(|node| !node.is_down && is_astray(node));
        if is_unsettled { Duration::ZERO } else { INFO_PERIOD.min(context.periods.info) }
    }

    /// Acts on new reports.
    pub(super) fn review_membership(&mut self, context: &mut Context) {
        let Some(seat) = self.nodes().find_map(|node| node.seat.as_ref()) else {
            self.membership.take_if(|_| self.master.reported_at.is_some());
            return;
        };
        if self.membership.as_ref() != Some(&seat.members) {
            self.membership = Some(seat.members.clone());
            self.discover_members(context);
        }
        let fence = self.nodes().filter_map(|node| Some(node.seat.as_ref()?.fence)).max();
        if let Some(fence) = fence.filter(|fence| *fence > self.last_fence) {
            // Somebody is holding an election, and needs time to finish.
            self.last_fence = fence;
            self.note_attempt(context);
            context.learn_epoch(fence);
        }
        if context.tilted_at.is_none() {
            self.adopt_leader(context);
        }
    }

    fn discover_members(&mut self, context: &mut Context) {
        let members = self.membership.clone().unwrap_or_default();
        if !members.all().contains(&Member(self.master.address.clone())) {
            let why = format!("{} is monitored under none of the addresses {members}", self.master);
            return context.warn("-lossless-unknown-master", why);
        }
        let others = members.all().iter().map(|member| member.0.clone());
        self.discover(others.filter(|it| *it != self.master.address).collect(), context);
        // With a quorum of one, each would elect itself before it has heard of the others.
        if self.peers.is_empty() && self.options.quorum == 1 {
            self.attempted_at = Some(context.now + context.periods.hello);
        }
    }

    fn adopt_leader(&mut self, context: &mut Context) {
        let leaders = self.seats(context).filter(|(_, seat)| seat.leads);
        let latest = leaders.map(|(node, seat)| (seat.fence, node)).max_by_key(|it| it.0);
        let Some((epoch, leader)) = latest.filter(|it| it.0 > self.config_epoch) else { return };
        context.warn("+promoted-slave", leader);
        let address = leader.address.clone();
        (self.config_epoch, context.must_save) = (epoch, true);
        if self.failover.take_if(|failover| failover.epoch <= epoch).is_some() {
            context.warn("+failover-end", &self.master);
        }
        if address != self.master.address {
            self.switch_master(address, context);
        }
        self.greet_soon();
    }

    /// Whether the master answers, and yet cannot be counted on to take writes.
    pub(super) fn lacks_leader(&self, context: &Context) -> bool {
        match &self.master.seat {
            _ if !self.is_lossless() => false,
            None => self.master.reported_at.is_some(),
            Some(master) => {
                !master.leads
                    || self.is_master_cut_off(context)
                    || self.seats(context).any(|(_, seat)| seat.fence > master.fence)
            }
        }
    }

    pub(super) fn is_master_cut_off(&self, context: &Context) -> bool {
        self.master.seat.as_ref().is_some_and(|seat| seat.cut_off_for > self.patience(context))
    }

    /// Acts on a member's new report. An order that comes too late costs an election, but no write.
    pub(super) fn call_to_order(&mut self, address: &Endpoint, context: &mut Context) {
        let Some(leader) = self.seat_of(&self.master, context).filter(|seat| seat.leads) else {
            return;
        };
        let is_astray = self.replicas.get(address).is_some_and(|node| {
            !self.is_followed_by(node)
                && node.seat.as_ref().is_none_or(|seat| seat.fence <= leader.fence)
                && context.now.since_any(node.ordered_at) > INFO_PERIOD
        });
        if let Some(node) = self.replicas.get_mut(address).filter(|_| is_astray) {
            node.order(Some(&self.master.address), &self.options, context);
            context.notify("+slave-reconf-sent", &*node);
        }
    }
}
