//! The simulated world as the driver sees it.

use std::any::Any;
use std::cell::RefCell;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use lastwrite_base::{CrashPoint, Endpoint, UnixMillis};
use lastwrite_config::Config;
use lastwrite_driver::{Caller, NO_CHILD, NodeStatus, Stream, World};
use lastwrite_ledger::{Ledger, NodeHost, SimEvent};
use lastwrite_node::{ChildFault, Signal};
use lastwrite_scenario::{
    Action, ClusterSpec, Direction, EPOCH, NetworkSpec, NewAddress, NodeId, NodeSpec, Party,
    Scenario, Seed,
};
use tokio::sync::SetOnce;

use crate::clock::{SimTime, VirtualClock};
use crate::context::{Context, OwnProgram, SharedObserver};
use crate::disk::{ROOT, SimDisk};
use crate::engine::HARNESS_ADDRESS;
use crate::host::Host;
use crate::net::{InterfaceId, LinkSpec, Network, PORT};
use crate::trace_hash::TraceHash;

pub(crate) struct SimWorld {
    pub(crate) context: Rc<Context>,
    pub(crate) hosts: Vec<Rc<Host>>,
    driver: InterfaceId,
    /// Whether the nodes are told of each other by name.
    uses_names: bool,
    /// Each node has had these, in this order.
    addresses: RefCell<Vec<(NodeId, IpAddr)>>,
}

impl SimWorld {
    pub(crate) fn new(
        mut scenario: Scenario,
        program: OwnProgram,
        observers: Vec<SharedObserver>,
    ) -> Self {
        let bugs = std::mem::take(&mut scenario.bugs);
        let seed = Seed(scenario.seed);
        let (clock, trace) =
            (Rc::new(VirtualClock::new(scenario.tick)), Rc::<TraceHash>::default());

        let network = Network::new(clock.clone(), trace.clone(), seed, link_spec(&scenario));
        let add_node = |id| network.add(&scenario.node(id).name, node_address(id), None);
        let nodes: Vec<_> = scenario.node_ids().map(add_node).collect();
        let driver = network.add("the driver", HARNESS_ADDRESS, Some(LinkSpec::INSTANT));

        let disks: Vec<_> = scenario.nodes.iter().map(|n| disk(&scenario, n, &clock)).collect();
        let sites = scenario.nodes.iter().zip(&disks);
        let sites =
            sites.map(|(node, disk)| NodeHost { host: node.name.clone(), disk: disk.clone() });
        let mut ledger = Ledger::new(&scenario, sites.collect());
        scenario.node_ids().for_each(|id| ledger.locate(id, node_address(id)));
        let (network, ledger) = (Rc::new(network), ledger.into());
        let epoch = UnixMillis(EPOCH.0 + seed.stream("wall clocks").i64(0..1000));
        let context = Rc::new(Context {
            program,
            scenario,
            bugs,
            epoch,
            clock,
            network,
            trace,
            ledger,
            observers,
            failure: SetOnce::new(),
        });

        let scenario = &context.scenario;
        let hosts = scenario.node_ids().zip(nodes).zip(disks).map(|((id, endpoint), disk)| {
            let name = &scenario.node(id).name;
            let entropy = seed.stream(&format!("node {name}"));
            Rc::new(Host::new(context.clone(), (id, name), endpoint, disk, entropy))
        });
        // Names read better in logs, but a master lists its replicas by address, and an older C
        // library cannot resolve a name without loading a file.
        let uses_names = scenario.hostnames
            || !(scenario.sentinel.is_some()
                || scenario.has_binaries()
                || scenario.has_new_addresses()
                || scenario.actions().any(|action| action.sends(&["failover"])));
        let addresses =
            RefCell::new(scenario.node_ids().map(|id| (id, node_address(id))).collect());
        Self { hosts: hosts.collect(), context, driver, uses_names, addresses }
    }

    fn host(&self, node: NodeId) -> &Host {
        &self.hosts[node.0]
    }

    fn client(&self, name: &str) -> InterfaceId {
        // The space keeps the name apart from those of nodes.
        let (network, name) = (&self.context.network, format!("client {name}"));
        network.resolve(&name).unwrap_or_else(|| network.add(&name, HARNESS_ADDRESS, None))
    }

    fn interface(&self, party: Party) -> InterfaceId {
        match party {
            Party::Node(node) => self.host(node).endpoint,
            Party::Client(_) => self.client(self.context.scenario.name_of(party)),
        }
    }

    fn cut(&self, from: Party, to: Party, direction: Direction) {
        let (from, to) = (self.interface(from), self.interface(to));
        self.context.network.cut(from, to);
        if direction == Direction::Both {
            self.context.network.cut(to, from);
        }
    }

    fn move_host(&self, node: NodeId, NewAddress { resolves_after }: NewAddress) {
        let mut addresses = self.addresses.borrow_mut();
        let had = addresses.iter().filter(|(owner, _)| *owner == node).count() as u16;
        let [high, low] = had.to_be_bytes();
        let address = [10, 1 + high, low, node.0 as u8 + 1].into();
        addresses.push((node, address));
        self.context.network.move_host(self.host(node).endpoint, address, resolves_after);
        self.context.ledger.borrow_mut().locate(node, address);
    }

    fn inject(&self, action: &Action) {
        let network = &self.context.network;
        match *action {
            Action::Kill(node) => self.host(node).kill(),
            Action::PowerOff { node, unsynced } => self.host(node).power_off(unsynced),
            Action::Shutdown(node) => self.host(node).signal(Signal::Terminate),
            Action::KillChild(node) => self.host(node).signal(Signal::Child(ChildFault::Killed)),
            Action::Impair(node, ref by) => self.host(node).set_impaired(by, true),
            Action::Relieve(node, ref of) => self.host(node).set_impaired(of, false),
            Action::Pause(node) => self.host(node).pause(),
            Action::Resume(node) => self.host(node).resume(),
            Action::Clock { node, by_ms } => self.host(node).step_clock(by_ms),
            Action::Cut { from, to, direction } => self.cut(from, to, direction),
            Action::Sever(a, b) => network.sever(self.interface(a), self.interface(b)),
            Action::SlowLink(a, b, ref slowdown) => {
                network.slow_down(self.interface(a), self.interface(b), slowdown)
            }
            Action::Isolate(node) => {
                let others = self.context.scenario.node_ids().filter(|other| *other != node);
                others.for_each(|other| self.cut(node.into(), other.into(), Direction::Both));
            }
            Action::Heal(a, b) => {
                let (a, b) = (self.interface(a), self.interface(b));
                network.heal(|from, to| [(a, b), (b, a)].contains(&(from, to)));
            }
            Action::HealAll => network.heal(|_, _| true),
            Action::DiskFault { node, fault, span } => self.host(node).disk.impair(fault, span),
            Action::WipeDisk(node) => self.host(node).disk.wipe(),
            Action::Start { node, ref program, address, .. } => {
                program.iter().for_each(|program| self.host(node).install(program.clone()));
                address.into_iter().for_each(|address| self.move_host(node, address));
            }
            Action::Corrupt { .. }
            | Action::StopClient(_)
            | Action::StartClient(_)
            | Action::Reshard { .. }
            | Action::Promote(_)
            | Action::Follow { .. }
            | Action::Send { .. } => {}
        }
    }
}

#[async_trait(?Send)]
impl World for SimWorld {
    fn forks(&self) -> bool {
        self.context.scenario.has_binaries()
    }

    fn now(&self) -> Duration {
        self.context.clock.now().0
    }

    async fn sleep_until(&self, deadline: Duration) {
        self.context.clock.sleep_until(SimTime(deadline)).await;
    }

    fn mark_time_zero(&self) {
        self.context.ledger.borrow_mut().begin(self.now());
        // The dataset has been put in place at no cost.
        self.context.network.dataset.set(self.context.scenario.dataset);
        self.context.emit(SimEvent::TimeZero);
    }

    fn endpoint(&self, node: NodeId) -> Endpoint {
        let Host { name, endpoint, .. } = self.host(node);
        let address = || self.context.network.address(*endpoint).to_string();
        Endpoint { host: if self.uses_names { name.clone() } else { address() }, port: PORT }
    }

    fn bus_port(&self, _: NodeId) -> u16 {
        PORT + ClusterSpec::BUS_PORT_OFFSET
    }

    fn is_at(&self, node: NodeId, endpoint: &Endpoint) -> bool {
        let is_address = |address| self.addresses.borrow().contains(&(node, address));
        endpoint.port == PORT
            && (endpoint.host.parse().is_ok_and(is_address)
                || endpoint.host == self.host(node).name)
    }

    fn leads_to(&self, node: NodeId, host: &str) -> bool {
        self.context.network.resolve(host) == Some(self.host(node).endpoint)
    }

    async fn connect(
        &self,
        caller: Caller<'_>,
        node: NodeId,
    ) -> io::Result<(Box<dyn Stream>, SocketAddr)> {
        let (network, Host { name, endpoint, .. }) = (&self.context.network, self.host(node));
        let (from, to) = match caller {
            Caller::Client(client) => (self.client(client), *endpoint),
            Caller::ByName(client) => {
                (self.client(client), network.resolve(name).unwrap_or(*endpoint))
            }
            Caller::Driver => (self.driver, *endpoint),
        };
        let socket = network.connect(from, (to, PORT), Rc::default()).await?;
        Ok((Box::new(socket.stream), socket.local))
    }

    fn status(&self, node: NodeId) -> NodeStatus {
        self.host(node).status()
    }

    async fn stopped(&self, node: NodeId) {
        self.host(node).stopped().await;
    }

    async fn start(&self, node: NodeId, config: Config) {
        self.host(node).start_node(config, self.context.scenario.sentinel.is_some());
        self.context.clock.next_turn().await;
    }

    async fn start_sentinel(&self, node: NodeId, directives: &str) {
        self.host(node).start_sentinel(directives);
        self.context.clock.next_turn().await;
    }

    fn config_file(&self, node: NodeId) -> Option<String> {
        self.host(node).config_file()
    }

    async fn apply(&self, action: &Action) -> Result<(), String> {
        self.context.emit(SimEvent::Step(action));
        match *action {
            // Damage can fail, and the ledger must hear only of what happened.
            Action::Corrupt { node, file, how } => self.host(node).corrupt(file, how)?,
            Action::Kill(node) | Action::Pause(node) if !self.status(node).has_process() => {
                return Ok(());
            }
            Action::KillChild(node) if !self.host(node).has_child() => return Err(NO_CHILD.into()),
            Action::Kill(node) | Action::PowerOff { node, .. } => self.host(node).catch_up_tap(),
            _ => {}
        }
        self.context.ledger.borrow_mut().act(self.now(), action);
        self.inject(action);
        // A dead process's connections must be gone before the next step brings the power back.
        self.context.clock.next_turn().await;
        Ok(())
    }

    async fn stop_at(&self, node: NodeId, point: CrashPoint) -> Box<dyn Any> {
        Box::new(self.host(node).stop_at(point).await)
    }
}

fn node_address(node: NodeId) -> IpAddr {
    [10, 0, 0, node.0 as u8 + 1].into()
}

fn link_spec(scenario: &Scenario) -> LinkSpec {
    let NetworkSpec { ref latency, bytes_per_second } = scenario.network;
    LinkSpec { min_latency: *latency.start(), max_latency: *latency.end(), bytes_per_second }
}

fn disk(scenario: &Scenario, node: &NodeSpec, clock: &Rc<VirtualClock>) -> Rc<SimDisk> {
    let disk = SimDisk::new(clock.clone(), &scenario.disk, Seed(scenario.seed), &node.name);
    if let Some(rdb) = &node.rdb {
        let path = Path::new(ROOT).join(&node.config.dbfilename);
        disk.install(&path, rdb.to_vec()).expect("dbfilename names a file, not a path");
    }
    Rc::new(disk)
}
