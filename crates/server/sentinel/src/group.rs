//! One master with its replicas and its other Sentinels, and what is done about them in each tick.

mod discovery;
mod election;
mod failover;
mod fencing;
mod membership;
mod selection;
mod supervision;

use std::collections::BTreeMap;
use std::time::Duration;

use lastwrite_base::Endpoint;
use lastwrite_config::{Epoch, GroupOptions, GroupRecord, Membership, SentinelId};

pub(crate) use self::election::{Ballot, Peer};
pub(crate) use self::failover::{Failover, Mandate, Progress};
use crate::context::Context;
use crate::hello::Hello;
use crate::instance::{Instance, News};
use crate::report::Role;
use crate::time::Moment;

/// Between two `INFO`s to a replica while something is wrong.
const URGENT_INFO_PERIOD: Duration = Duration::from_secs(1);

pub(crate) struct Group {
    pub(crate) options: GroupOptions,
    pub(crate) master: Instance,
    pub(crate) config_epoch: Epoch,
    pub(crate) replicas: BTreeMap<Endpoint, Instance>,
    pub(crate) peers: BTreeMap<SentinelId, Peer>,
    /// Since when the master is *objectively* down: in the eyes of a quorum.
    pub(crate) condemned_at: Option<Moment>,
    pub(crate) ballot: Ballot,
    pub(crate) failover: Option<Failover>,
    /// When the last failover began that this Sentinel tried or voted for.
    attempted_at: Option<Moment>,
    /// As its nodes tell it, if they are `lossless`.
    membership: Option<Membership>,
    /// The greatest that any of them has shown.
    last_fence: Epoch,
}

impl Group {
    pub(crate) fn new(
        name: String,
        master: Endpoint,
        record: GroupRecord,
        context: &mut Context,
    ) -> Self {
        let mut group = Self {
            options: record.options,
            master: Instance::new(Some(Role::Master), name, master, context.now),
            config_epoch: record.config_epoch,
            replicas: BTreeMap::new(),
            peers: BTreeMap::new(),
            condemned_at: None,
            ballot: Ballot::cast_before_boot(record.leader_epoch),
            failover: None,
            attempted_at: None,
            membership: None,
            last_fence: Epoch::default(),
        };
        record.replicas.into_iter().for_each(|address| _ = group.add_replica(address, context.now));
        for (id, address) in record.sentinels.into_iter().filter(|(id, _)| *id != context.id) {
            group.add_peer(id, address, context.now);
        }
        context.warn("+monitor", format_args!("{} quorum {}", group.master, group.options.quorum));
        group
    }

    pub(crate) fn record(&self) -> GroupRecord {
        let master = self.current_master();
        let nodes = self.replicas.keys().chain([&self.master.address]);
        let peers = self.peers.iter();
        GroupRecord {
            master: Some(master.clone()),
            options: self.options.clone(),
            config_epoch: self.config_epoch,
            leader_epoch: self.ballot.epoch,
            replicas: nodes.filter(|node| *node != master).cloned().collect(),
            sentinels: peers
                .map(|(id, peer)| (id.clone(), peer.instance.address.clone()))
                .collect(),
        }
    }

    /// Where clients should write: the promoted replica, as soon as it has taken the role.
    pub(crate) fn current_master(&self) -> &Endpoint {
        self.failover.as_ref().and_then(Failover::new_master).unwrap_or(&self.master.address)
    }

    pub(crate) fn instances(&mut self) -> impl Iterator<Item = &mut Instance> {
        let peers = self.peers.values_mut().map(|peer| &mut peer.instance);
        [&mut self.master].into_iter().chain(self.replicas.values_mut()).chain(peers)
    }

    /// Takes in every reply. Hellos may be about any group, so they are handed back.
    pub(crate) fn listen(&mut self, hellos: &mut Vec<Vec<u8>>, context: &mut Context) {
        let mut has_master_reported = false;
        while let Some(news) = self.master.next_news(&self.options, context) {
            match news {
                News::Hello(hello) => hellos.push(hello),
                News::Report | News::Opinion(_) => has_master_reported = true,
                News::Declined(why) => self.on_declined(&why, context),
            }
        }
        if has_master_reported && self.master.seat.is_none() {
            self.discover_replicas(context);
        }
        let mut reporters = Vec::new();
        for replica in self.replicas.values_mut() {
            while let Some(news) = replica.next_news(&self.options, context) {
                match news {
                    News::Hello(hello) => hellos.push(hello),
                    News::Report | News::Opinion(_) => reporters.push(replica.address.clone()),
                    News::Declined(_) => {}
                }
            }
        }
        if has_master_reported || !reporters.is_empty() {
            self.review_membership(context);
        }
        for address in reporters.iter().filter(|_| context.tilted_at.is_none()).collect::<Vec<_>>()
        {
            if self.is_lossless() {
                self.call_to_order(address, context);
            } else {
                self.supervise(address, context);
                self.follow_failover(address, context);
            }
        }
        for peer in self.peers.values_mut() {
            while let Some(News::Opinion(reply)) = peer.instance.next_news(&self.options, context) {
                peer.on_opinion(&reply, context);
            }
        }
    }

    pub(crate) fn tick(&mut self, context: &mut Context) {
        self.keep_in_touch(context);
        if context.tilted_at.is_some() {
            return;
        }
        let options = self.options.clone();
        self.master.is_discredited =
            self.replicas.values().any(|it| self.is_refused_by(it)) || self.lacks_leader(context);
        self.instances().for_each(|instance| instance.judge(&options, context));
        self.count_agreement(context);
        let has_begun = self.consider_failover(context);
        self.canvass(has_begun, context);
        self.advance_failover(context);
    }

    fn is_refused_by(&self, replica: &Instance) -> bool {
        !replica.is_down && replica.report.refuses_rollback() && self.is_followed_by(replica)
    }

    fn is_followed_by(&self, node: &Instance) -> bool {
        node.role == Role::Replica && node.standing.master.as_ref() == Some(&self.master.address)
    }

    fn keep_in_touch(&mut self, context: &mut Context) {
        let (group, master) = (self.master.name.clone(), self.current_master().clone());
        let (config_epoch, options) = (self.config_epoch, self.options.clone());
        let hello = |address, context: &Context| Hello {
            address,
            id: context.id.clone(),
            epoch: context.epoch,
            group: group.clone(),
            master: master.clone(),
            config_epoch,
        };
        let is_failing = self.condemned_at.is_some() || self.failover.is_some();
        let for_members = self.is_lossless().then(|| self.member_info_period(context));
        self.master.keep_in_touch(
            for_members.unwrap_or(context.periods.info),
            hello,
            &options,
            context,
        );
        for other in self.instances().skip(1) {
            let is_urgent = is_failing || other.report.link_down_seconds() != 0;
            let period = if is_urgent { URGENT_INFO_PERIOD } else { context.periods.info };
            other.keep_in_touch(for_members.unwrap_or(period), hello, &options, context);
        }
    }

    /// Makes the next tick send a hello to everyone.
    pub(crate) fn greet_soon(&mut self) {
        self.instances().for_each(|instance| instance.greeted_at = None);
    }

    pub(crate) fn hang_up(&mut self, context: &mut Context) {
        self.instances().for_each(|instance| instance.link.close(context));
    }
}
