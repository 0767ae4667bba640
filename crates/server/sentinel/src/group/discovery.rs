//! Who belongs to a group: replicas from the master's `INFO`, Sentinels and new masters from hellos.

use std::mem;

use lastwrite_base::{Endpoint, Quirk};
use lastwrite_config::{Epoch, Member, SentinelId};

use super::{Group, Peer};
use crate::context::Context;
use crate::event::Event;
use crate::hello::Hello;
use crate::instance::{Instance, Kind};
use crate::report::Role;
use crate::time::Moment;

impl Group {
    pub(super) fn add_replica(&mut self, address: Endpoint, now: Moment) -> &Instance {
        let name = Member(address.clone()).to_string();
        let mut replica = Instance::new(Kind::Node(Role::Replica), name, address.clone(), now);
        replica.attach_to(&self.master);
        self.replicas.entry(address).or_insert(replica)
    }

    pub(super) fn add_peer(&mut self, id: SentinelId, address: Endpoint, now: Moment) -> &Instance {
        let mut instance = Instance::new(Kind::Sentinel, id.to_string(), address, now);
        instance.attach_to(&self.master);
        &self.peers.entry(id).or_insert(Peer::new(instance, now)).instance
    }

    /// A replica is never forgotten, since one that is away may be the only good copy.
    pub(super) fn discover_replicas(&mut self, addresses: Vec<Endpoint>, cx: &mut Context) {
        for address in addresses {
            if !self.replicas.contains_key(&address) && cx.options.admits(&address.host) {
                cx.notify("+slave", self.add_replica(address, cx.now));
                cx.state_file.mark_stale();
            }
        }
    }

    pub(crate) fn on_hello(&mut self, hello: Hello, cx: &mut Context) {
        if self.peers.get(&hello.id).is_none_or(|peer| peer.instance.address != hello.address) {
            self.add_or_move_peer(&hello, cx);
        }
        let Some(sender) = self.peers.get_mut(&hello.id) else { return };
        sender.hello_heard_at = cx.now;
        cx.learn_epoch(hello.epoch);
        if hello.config_epoch > self.config_epoch {
            self.set_config_epoch(hello.config_epoch, cx);
            // A later failover has gone back to the master that this Sentinel is still replacing.
            let is_undone =
                hello.master == self.master.address && hello.master != *self.current_master();
            if is_undone && cx.profile.has(Quirk::UndoneFailoverFinishes) {
                cx.emit(&Event::FaultStruck(Quirk::UndoneFailoverFinishes));
            } else if is_undone || hello.master != self.master.address {
                cx.warn("+config-update-from", &self.peers[&hello.id].instance);
                self.switch_master(hello.master, cx);
            }
        }
    }

    pub(super) fn set_config_epoch(&mut self, epoch: Epoch, cx: &mut Context) {
        self.config_epoch = epoch;
        cx.state_file.mark_stale();
    }

    /// An id or an address that is known already is the same Sentinel, and must not vote twice.
    fn add_or_move_peer(&mut self, hello: &Hello, cx: &mut Context) {
        let has_moved = self.peers.contains_key(&hello.id);
        let is_same = |id: &SentinelId, peer: &mut Peer| {
            *id == hello.id || peer.instance.address == hello.address
        };
        for (id, mut peer) in self.peers.extract_if(.., is_same) {
            peer.instance.link.close(cx);
            if id != hello.id {
                cx.notify("+sentinel-invalid-addr", &peer.instance);
            }
        }
        let peer = self.add_peer(hello.id.clone(), hello.address.clone(), cx.now).to_string();
        if has_moved {
            let Endpoint { host, port } = &hello.address;
            let text = format!("{} ip {host} port {port} for {}", self.master, hello.id);
            cx.notify("+sentinel-address-switch", text);
        } else {
            cx.notify("+sentinel", peer);
        }
        cx.state_file.mark_stale();
    }

    /// The old master becomes one of the replicas, so that it is demoted when it returns.
    pub(super) fn switch_master(&mut self, new: Endpoint, cx: &mut Context) {
        let (name, old) = (&self.master.name, self.master.address.clone());
        let text = format!("{name} {} {} {} {}", old.host, old.port, new.host, new.port);
        cx.warn("+switch-master", text);
        let nodes: Vec<_> = self.replicas.keys().cloned().chain([old]).collect();
        self.reset_master(new.clone(), cx);
        for address in nodes.into_iter().filter(|address| *address != new) {
            cx.notify("+slave", self.add_replica(address, cx.now));
        }
        self.peers.values_mut().for_each(|peer| peer.instance.attach_to(&self.master));
    }

    /// `SENTINEL RESET`: forgets the replicas and the Sentinels, to find again those that remain.
    pub(crate) fn reset(&mut self, cx: &mut Context) {
        self.disconnect(cx);
        self.peers.clear();
        self.membership = None;
        self.reset_master(self.master.address.clone(), cx);
        cx.warn("+reset-master", &self.master);
    }

    fn reset_master(&mut self, master: Endpoint, cx: &mut Context) {
        let master = Instance::new(Kind::MASTER, self.master.name.clone(), master, cx.now);
        let former = mem::replace(&mut self.master, master);
        let has_quirk = cx.profile.has(Quirk::SecondFailover);
        if has_quirk {
            self.master.link.inherit_redial_pause(&former.link, cx.periods.ping);
        }
        if cx.profile.has(Quirk::NewMasterAskedLate) {
            self.master.inherit_info_time(&former);
        }
        for peer in self.peers.values_mut() {
            peer.sees_master_down &= has_quirk;
            peer.is_outdated = true;
        }
        for mut node in mem::take(&mut self.replicas).into_values().chain([former]) {
            node.link.close(cx);
        }
        (self.odown_since, self.failover, self.attempted_at) = (None, None, None);
        self.ballot.forget_leader();
        cx.state_file.mark_stale();
    }
}
