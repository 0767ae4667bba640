//! The simulated world as the driver sees it.

use std::any::Any;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use lastwrite_base::{CrashPoint, UnixMillis};
use lastwrite_config::Config;
use lastwrite_driver::{Caller, NodeStatus, Stream, World};
use lastwrite_ledger::{Ledger, NodeHost, SimEvent};
use lastwrite_scenario::{Action, Direction, NetworkSpec, NodeId, NodeSpec, Scenario, Seed};
use tokio::sync::SetOnce;

use crate::clock::{SimTime, VirtualClock};
use crate::context::{Context, OwnProgram, SharedObserver};
use crate::disk::{ROOT, SimDisk};
use crate::engine::HARNESS_ADDRESS;
use crate::host::Host;
use crate::net::{InterfaceId, LinkSpec, Network, PORT};
use crate::trace_hash::TraceHash;

const NEW_YEAR_2025_MS: i64 = 1_735_689_600_000;

pub(crate) struct SimWorld {
    pub(crate) context: Rc<Context>,
    pub(crate) hosts: Vec<Rc<Host>>,
    driver: InterfaceId,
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
        let epoch = UnixMillis(NEW_YEAR_2025_MS + seed.stream("wall clocks").i64(0..1000));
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
        Self { hosts: hosts.collect(), context, driver }
    }

    fn host(&self, node: NodeId) -> &Host {
        &self.hosts[node.0]
    }

    fn client(&self, name: &str) -> InterfaceId {
        // The space keeps the name apart from those of nodes.
        let (network, name) = (&self.context.network, format!("client {name}"));
        network.resolve(&name).unwrap_or_else(|| network.add(&name, HARNESS_ADDRESS, None))
    }

    fn cut(&self, from: NodeId, to: NodeId, direction: Direction) {
        let (from, to) = (self.host(from).endpoint, self.host(to).endpoint);
        self.context.network.cut(from, to);
        if direction == Direction::Both {
            self.context.network.cut(to, from);
        }
    }

    fn inject(&self, action: &Action) {
        let network = &self.context.network;
        match *action {
            Action::Kill(node) => self.host(node).kill(),
            Action::PowerOff { node, unsynced } => self.host(node).power_off(unsynced),
            Action::Shutdown(node) => self.host(node).terminate(),
            Action::Pause(node) => self.host(node).pause(),
            Action::Resume(node) => self.host(node).resume(),
            Action::Clock { node, by_ms } => self.host(node).step_clock(by_ms),
            Action::Cut { from, to, direction } => self.cut(from, to, direction),
            Action::Sever(a, b) => network.sever(self.host(a).endpoint, self.host(b).endpoint),
            Action::Isolate(node) => {
                let others = self.context.scenario.node_ids().filter(|other| *other != node);
                others.for_each(|other| self.cut(node, other, Direction::Both));
            }
            Action::Heal(a, b) => {
                let (a, b) = (self.host(a).endpoint, self.host(b).endpoint);
                network.heal(|from, to| [(a, b), (b, a)].contains(&(from, to)));
            }
            Action::HealAll => network.heal(|_, _| true),
            Action::DiskFault { node, fault, span } => self.host(node).disk.impair(fault, span),
            Action::WipeDisk(node) => self.host(node).disk.wipe(),
            Action::Start { node, program: Some(ref program), .. } => {
                self.host(node).install(program.clone());
            }
            Action::Corrupt { .. }
            | Action::Start { .. }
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
        self.context.emit(SimEvent::TimeZero);
    }

    fn endpoint(&self, node: NodeId) -> lastwrite_base::Endpoint {
        // Names read better in logs, but a master lists its replicas by address, and an older C
        // library cannot resolve a name without loading a file.
        let scenario = &self.context.scenario;
        let host = match scenario.sentinel.is_some() || scenario.has_binaries() {
            true => node_address(node).to_string(),
            false => self.host(node).name.clone(),
        };
        lastwrite_base::Endpoint { host, port: PORT }
    }

    fn is_at(&self, node: NodeId, endpoint: &lastwrite_base::Endpoint) -> bool {
        let is_address = endpoint.host.parse() == Ok(node_address(node));
        endpoint.port == PORT && (is_address || endpoint.host == self.host(node).name)
    }

    async fn connect(
        &self,
        caller: Caller<'_>,
        node: NodeId,
    ) -> io::Result<(Box<dyn Stream>, SocketAddr)> {
        let from = match caller {
            Caller::Client(name) => self.client(name),
            Caller::Driver => self.driver,
        };
        let to = (self.host(node).endpoint, PORT);
        let socket = self.context.network.connect(from, to, Rc::default()).await?;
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

pub(crate) fn node_address(node: NodeId) -> IpAddr {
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
