//! Who belongs to a group: replicas from the master's `INFO`, Sentinels and new masters from hellos.

use std::mem;

use lastwrite_base::{Endpoint, Quirk};
use lastwrite_config::SentinelId;

use super::{Group, Peer};
use crate::context::Context;
use crate::hello::Hello;
use crate::instance::Instance;
use crate::report::Role;
use crate::time::Moment;

impl Group {
    fn affiliation(&self) -> String {
        let Endpoint { host, port } = &self.master.address;
        format!(" @ {} {host} {port}", self.master.name)
    }

    pub(super) fn add_replica(&mut self, address: Endpoint, now: Moment) -> &Instance {
        let Endpoint { host, port } = &address;
        let name =
            if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        let mut replica = Instance::new(Some(Role::Replica), name, address.clone(), now);
        replica.belongs_to = self.affiliation();
        self.replicas.entry(address).or_insert(replica)
    }

    pub(super) fn add_peer(&mut self, id: SentinelId, address: Endpoint, now: Moment) -> &Instance {
        let mut instance = Instance::new(None, id.to_string(), address, now);
        (instance.belongs_to, instance.run_id) = (self.affiliation(), Some(id.to_string()));
        &self.peers.entry(id).or_insert(Peer::new(instance, now)).instance
    }

    /// A replica is never forgotten, since one that is away may be the only good copy.
    pub(super) fn discover_replicas(&mut self, context: &mut Context) {
        self.discover(self.master.report.replicas().collect(), context);
    }

    pub(super) fn discover(&mut self, addresses: Vec<Endpoint>, context: &mut Context) {
        for address in addresses {
            if !self.replicas.contains_key(&address) && context.options.admits(&address.host) {
                context.notify("+slave", self.add_replica(address, context.now));
                context.must_save = true;
            }
        }
    }

    pub(crate) fn on_hello(&mut self, hello: Hello, context: &mut Context) {
        if self.peers.get(&hello.id).is_none_or(|peer| peer.instance.address != hello.address) {
            self.meet(&hello, context);
        }
        let Some(sender) = self.peers.get_mut(&hello.id) else { return };
        sender.heard_at = context.now;
        context.learn_epoch(hello.epoch);
        if hello.config_epoch > self.config_epoch {
            (self.config_epoch, context.must_save) = (hello.config_epoch, true);
            if hello.master != self.master.address {
                context.warn("+config-update-from", &sender.instance);
                self.switch_master(hello.master, context);
            }
        }
    }

    /// An id or an address that is known already is the same Sentinel, and must not vote twice.
    fn meet(&mut self, hello: &Hello, context: &mut Context) {
        let has_moved = self.peers.contains_key(&hello.id);
        let is_same = |id: &SentinelId, peer: &mut Peer| {
            *id == hello.id || peer.instance.address == hello.address
        };
        for (id, mut peer) in self.peers.extract_if(.., is_same) {
            peer.instance.link.close(context);
            if id != hello.id {
                context.notify("+sentinel-invalid-addr", &peer.instance);
            }
        }
        let peer = self.add_peer(hello.id.clone(), hello.address.clone(), context.now).to_string();
        if has_moved {
            let Endpoint { host, port } = &hello.address;
            let text = format!("{} ip {host} port {port} for {}", self.master, hello.id);
            context.notify("+sentinel-address-switch", text);
        } else {
            context.notify("+sentinel", peer);
        }
        context.must_save = true;
    }

    /// The old master becomes one of the replicas, so that it is demoted when it returns.
    pub(super) fn switch_master(&mut self, new: Endpoint, context: &mut Context) {
        let (name, old) = (&self.master.name, self.master.address.clone());
        let text = format!("{name} {} {} {} {}", old.host, old.port, new.host, new.port);
        context.warn("+switch-master", text);
        let nodes: Vec<_> = self.replicas.keys().cloned().chain([old]).collect();
        self.start_afresh(new.clone(), context);
        for address in nodes.into_iter().filter(|address| *address != new) {
            context.notify("+slave", self.add_replica(address, context.now));
        }
        let affiliation = self.affiliation();
        self.peers.values_mut().for_each(|peer| peer.instance.belongs_to = affiliation.clone());
    }

    /// `SENTINEL RESET`: forgets the replicas and the Sentinels, to find again those that remain.
    pub(crate) fn reset(&mut self, context: &mut Context) {
        self.hang_up(context);
        self.peers.clear();
        self.membership = None;
        self.start_afresh(self.master.address.clone(), context);
        context.warn("+reset-master", &self.master);
    }

    fn start_afresh(&mut self, master: Endpoint, context: &mut Context) {
        let master =
            Instance::new(Some(Role::Master), self.master.name.clone(), master, context.now);
        let former = mem::replace(&mut self.master, master);
        let is_hasty = context.profile.has(Quirk::SecondFailover);
        if is_hasty {
            self.master.link.inherit_redial_pause(&former.link, context.periods.ping);
        }
        for peer in self.peers.values_mut() {
            (peer.sees_master_down, peer.is_outdated) = (peer.sees_master_down && is_hasty, true);
        }
        for mut node in mem::take(&mut self.replicas).into_values().chain([former]) {
            node.link.close(context);
        }
        (self.condemned_at, self.failover, self.attempted_at) = (None, None, None);
        self.ballot.leader = None;
        context.must_save = true;
    }
}
