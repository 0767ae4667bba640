//! One master with its replicas and its other Sentinels, and what is done about them in each tick.

mod describe;
mod discovery;
mod failover;
mod lossless;
mod selection;
mod supervision;
mod voting;

use std::collections::BTreeMap;
use std::time::Duration;

use lastwrite_base::Endpoint;
use lastwrite_config::{Epoch, GroupOptions, GroupRecord, Membership, SentinelId};

pub(crate) use self::describe::Fields;
use self::failover::Failover;
pub(crate) use self::failover::{Refusal, Trigger};
use self::voting::Peer;
use crate::ballot::Ballot;
use crate::context::Context;
use crate::election;
use crate::hello::Hello;
use crate::instance::{Instance, Kind, Update};
use crate::time::Moment;

/// A replica is asked for its `INFO` this often while something is wrong.
const URGENT_INFO_PERIOD: Duration = Duration::from_secs(1);

pub(crate) struct Group {
    options: GroupOptions,
    master: Instance,
    /// The failover of this epoch chose the master.
    config_epoch: Epoch,
    replicas: BTreeMap<Endpoint, Instance>,
    peers: BTreeMap<SentinelId, Peer>,
    /// Since then the master is *objectively* down: in the eyes of a quorum.
    odown_since: Option<Moment>,
    ballot: Ballot,
    failover: Option<Failover>,
    /// The last failover that this Sentinel tried or voted for began then.
    attempted_at: Option<Moment>,
    /// The nodes report this if they are `lossless`.
    membership: Option<Membership>,
    /// No member has reported a later promise.
    promised_epoch: Epoch,
}

impl Group {
    pub(crate) fn new(name: String, at: Endpoint, file: GroupRecord, cx: &mut Context) -> Self {
        let mut group = Self {
            options: file.options,
            master: Instance::new(Kind::MASTER, name, at, cx.now),
            config_epoch: file.config_epoch,
            replicas: BTreeMap::new(),
            peers: BTreeMap::new(),
            odown_since: None,
            ballot: Ballot::from_file(file.leader_epoch),
            failover: None,
            attempted_at: None,
            membership: None,
            promised_epoch: Epoch::default(),
        };
        file.replicas.into_iter().for_each(|address| _ = group.add_replica(address, cx.now));
        for (id, address) in file.sentinels.into_iter().filter(|(id, _)| *id != cx.id) {
            group.add_peer(id, address, cx.now);
        }
        cx.warn("+monitor", format_args!("{} quorum {}", group.master, group.options.quorum));
        group
    }

    pub(crate) fn record(&self) -> GroupRecord {
        let master = self.current_master();
        let nodes = self.nodes().map(|node| &node.address);
        let peers = self.peers.iter().map(|(id, peer)| (id.clone(), peer.instance.address.clone()));
        GroupRecord {
            master: Some(master.clone()),
            options: self.options.clone(),
            config_epoch: self.config_epoch,
            leader_epoch: self.ballot.epoch(),
            replicas: nodes.filter(|node| *node != master).cloned().collect(),
            sentinels: peers.collect(),
        }
    }

    pub(crate) fn options(&self) -> &GroupOptions {
        &self.options
    }

    pub(crate) fn set_options(&mut self, new: GroupOptions, cx: &mut Context) {
        if (&new.auth_user, &new.auth_pass) != (&self.options.auth_user, &self.options.auth_pass) {
            self.disconnect(cx);
        }
        self.options = new;
    }

    pub(crate) fn master(&self) -> &Instance {
        &self.master
    }

    /// Clients should write here. It is the promoted replica as soon as that has taken the role.
    pub(crate) fn current_master(&self) -> &Endpoint {
        self.failover.as_ref().and_then(Failover::new_master).unwrap_or(&self.master.address)
    }

    pub(crate) fn nodes(&self) -> impl Iterator<Item = &Instance> {
        [&self.master].into_iter().chain(self.replicas.values())
    }

    fn instances(&mut self) -> impl Iterator<Item = &mut Instance> {
        let peers = self.peers.values_mut().map(|peer| &mut peer.instance);
        [&mut self.master].into_iter().chain(self.replicas.values_mut()).chain(peers)
    }

    /// Takes in every reply. A hello may be about any group, so hellos are handed back.
    pub(crate) fn read_replies(&mut self, hellos: &mut Vec<Vec<u8>>, cx: &mut Context) {
        let Self { master, failover, options, .. } = self;
        let reports = read_node(master, failover, hellos, options, cx);
        if reports > 0 && master.report().member.is_none() {
            let listed = master.report().replicas().collect();
            self.discover_replicas(listed, cx);
        }
        let (Self { replicas, failover, options, .. }, mut reporters) = (&mut *self, Vec::new());
        for replica in replicas.values_mut() {
            let reports = read_node(replica, failover, hellos, options, cx);
            reporters.extend((0..reports).map(|_| replica.address.clone()));
        }
        if reports > 0 || !reporters.is_empty() {
            self.review_membership(cx);
        }
        for address in if cx.tilted_at().is_some() { &[][..] } else { &reporters } {
            if self.is_lossless() {
                self.supervise_member(address, cx);
            } else {
                self.supervise_replica(address, cx);
                self.follow_failover(address, cx);
            }
        }
        self.peers.values_mut().for_each(|peer| peer.read_replies(&self.options, cx));
    }

    /// The master comes first, so the replicas are asked for `INFO` in the tick that finds it down.
    pub(crate) fn tick(&mut self, cx: &mut Context) {
        self.watch(|kind| kind == Kind::MASTER, cx);
        if cx.tilted_at().is_none() {
            self.check_odown(cx);
            let has_begun = self.begin_failover_if_due(cx);
            self.ask_peers(has_begun, cx);
            let master = self.master.address.clone();
            self.advance_failover(cx);
            // A switch ends the tick, and the next one dials all nodes together.
            if self.master.address != master {
                return;
            }
        }
        self.watch(|kind| kind != Kind::MASTER, cx);
    }

    fn watch(&mut self, which: fn(Kind) -> bool, cx: &mut Context) {
        self.send_periodic(which, cx);
        if cx.tilted_at().is_none() {
            self.check_sdown(which, cx);
        }
    }

    pub(crate) fn assert_invariants(&self, cx: &Context) {
        let failover = self.failover.as_ref().map(Failover::epoch);
        let voted = self.ballot.saved_leader().map(|_| self.ballot.epoch());
        let latest = Some(self.promised_epoch).max(failover).max(voted);
        assert!(latest <= Some(cx.epoch()), "a group is ahead of the current epoch");
        assert!(self.odown_since.is_none() || self.master.is_sdown(), "ODOWN without SDOWN");
        assert!(!self.peers.contains_key(&cx.id), "a Sentinel is its own peer");
    }

    fn send_periodic(&mut self, which: fn(Kind) -> bool, cx: &mut Context) {
        let (group, master) = (self.master.name.clone(), self.current_master().clone());
        let (config_epoch, options) = (self.config_epoch, self.options.clone());
        let hello = |address, cx: &Context| Hello {
            address,
            id: cx.id.clone(),
            epoch: cx.epoch(),
            group: group.clone(),
            master: master.clone(),
            config_epoch,
        };
        let is_failing = self.odown_since.is_some() || self.failover.is_some();
        let for_members = self.member_info_period(cx);
        let is_handing_over = self.failover.as_ref().is_some_and(Failover::is_handing_over);
        for instance in self.instances().filter(|instance| which(instance.kind)) {
            // A hello would wait for the pause to end, and so would a `FAILOVER ABORT` behind it.
            if is_handing_over && instance.kind == Kind::MASTER {
                instance.skip_hello(cx.now);
            }
            let is_urgent = instance.kind != Kind::MASTER
                && (is_failing || instance.report().link_down_seconds() != 0);
            let period = if is_urgent { URGENT_INFO_PERIOD } else { cx.periods.info };
            instance.send_periodic(for_members.unwrap_or(period), hello, &options, cx);
        }
    }

    fn check_sdown(&mut self, which: fn(Kind) -> bool, cx: &mut Context) {
        let is_unfit = self.master.is_unfit_master(&self.options, cx)
            || self.replicas.values().any(|replica| self.is_refused_by(replica))
            || self.lacks_leader(cx);
        let down_after = self.options.down_after;
        for instance in self.instances().filter(|instance| which(instance.kind)) {
            instance.check_sdown(is_unfit && instance.kind == Kind::MASTER, down_after, cx);
        }
    }

    /// Under `replica-refuse-rollback`, a replica refuses a master that has come back with less data.
    fn is_refused_by(&self, replica: &Instance) -> bool {
        !replica.is_sdown()
            && replica.report().info.is_set("master_rollback_refused")
            && replica.report().follows(&self.master.address)
    }

    pub(crate) fn disconnect(&mut self, cx: &mut Context) {
        self.instances().for_each(|instance| instance.link.close(cx));
    }

    pub(crate) fn disconnect_peers(&mut self, cx: &mut Context) {
        self.peers.values_mut().for_each(|peer| peer.instance.link.close(cx));
    }
}

/// Hands on all that a node has sent. Returns how many new reports that held.
fn read_node(
    node: &mut Instance,
    failover: &mut Option<Failover>,
    hellos: &mut Vec<Vec<u8>>,
    options: &GroupOptions,
    cx: &mut Context,
) -> usize {
    let mut reports = 0;
    while let Some(update) = node.poll(options, cx) {
        match update {
            Update::Report => reports += 1,
            Update::Hello(hello) => hellos.push(hello),
            Update::Election(epoch, reply) => {
                reports += usize::from(matches!(reply, election::Reply::Info));
                let election = failover.as_mut().and_then(|failover| failover.election(epoch));
                if let Some((election, from)) = election.zip(node.link.connection()) {
                    election.on_reply(from, reply);
                }
            }
            Update::HandOverRefused(why)
                if failover.take_if(|it| it.is_coordinated()).is_some() =>
            {
                let why = why.escape_debug();
                cx.warn("-failover-abort-master-declined", format_args!("{node} {why}"));
            }
            Update::HandOverRefused(_) | Update::IsMasterDownReply(_) => {}
        }
    }
    reports
}
