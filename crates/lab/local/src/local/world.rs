//! Real processes as the driver sees them.

use std::cell::{Cell, RefCell};
use std::net::SocketAddr;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, io};

use lastwrite_base::{CrashPoint, Endpoint};
use lastwrite_config::Config;
use lastwrite_scenario::driver::{Caller, NodeStatus, Seed, World};
use lastwrite_scenario::{Action, Direction, NodeId, Scenario};
use lastwrite_sim::Log;
use lastwrite_verdict::{Emulated, Observed, Syncs};
use tokio::io::DuplexStream;
use tokio::sync::Notify;

use super::control::{self, Hold};
use super::host::Host;
use super::journal::Journal;
use super::support::fsync_delay;
use crate::proxy::Resyncs;
use crate::{Error, Member, Party, Proxy, Server, time};

pub(super) struct LocalWorld<'a> {
    scenario: &'a Scenario,
    server: &'a Server,
    hosts: Vec<Host>,
    proxy: Proxy,
    origin: Instant,
    /// The most by which a wait has overrun since time zero.
    late: Cell<Duration>,
    journal: RefCell<Journal>,
    /// Why a process could not be started.
    failure: Cell<Option<Error>>,
    failed: Notify,
}

impl<'a> LocalWorld<'a> {
    pub(super) fn new(
        scenario: &'a Scenario,
        server: &'a Server,
        folder: &Path,
    ) -> Result<Self, Error> {
        let (proxy, addresses) =
            Proxy::anywhere(scenario.nodes.len(), Some(scenario.network.clone()))?;
        let mut hosts = Vec::new();
        for (node, address) in scenario.nodes.iter().zip(addresses) {
            let member = Member::new(folder, &node.name, address)?;
            if let Some(rdb) = &node.rdb {
                let path = member.data().join(&node.config.dbfilename);
                fs::write(&path, rdb).map_err(Error::writing(&path))?;
            }
            hosts.push(Host::new(
                member,
                Seed(scenario.seed).stream(&format!("disk {}", node.name)),
            ));
        }
        Ok(Self {
            scenario,
            server,
            hosts,
            proxy,
            origin: Instant::now(),
            late: Cell::default(),
            journal: Journal::new().into(),
            failure: Cell::default(),
            failed: Notify::new(),
        })
    }

    /// Ends when this machine has kept a process from starting, which is no outcome of the scenario.
    pub(super) async fn broken(&self) -> Error {
        self.failed.notified().await;
        self.failure.take().expect("it is set before the notice")
    }

    pub(super) fn log(&self) -> Log {
        self.journal.borrow().merge(self.hosts.iter().map(|host| &host.member))
    }

    pub(super) fn observed(&self, emulated: Vec<Emulated>) -> Observed {
        let Resyncs { full, partial } = self.proxy.take_resyncs();
        Observed {
            server: self.server.to_string(),
            syncs: Syncs { full, partial },
            refused: self
                .scenario
                .node_ids()
                .filter(|id| self.host(*id).has_refused.get())
                .collect(),
            crashes: self.hosts.iter().flat_map(|host| host.crashes.take()).collect(),
            emulated,
            late: self.late.get(),
        }
    }

    fn host(&self, node: NodeId) -> &Host {
        &self.hosts[node.0]
    }

    async fn boot(&self, node: NodeId, start: impl FnOnce(&Host) -> Result<(), Error>) {
        self.proxy.power_on(node.0);
        if let Err(error) = start(self.host(node)) {
            self.failure.set(Some(error));
            self.failed.notify_one();
            // The driver must not go on to blame the scenario.
            std::future::pending::<()>().await;
        } else if let Some(delay) = fsync_delay(self.scenario) {
            // It fails only if the process has ended, which its status tells.
            let _ = control::delay_fsync(self.host(node), delay).await;
        }
    }

    fn cut(&self, from: NodeId, to: NodeId, direction: Direction) {
        self.proxy.cut(from.0, to.0);
        if direction == Direction::Both {
            self.proxy.cut(to.0, from.0);
        }
    }
}

impl World for LocalWorld<'_> {
    type Stream = DuplexStream;
    type Hold = Hold;

    const FORKS: bool = true;

    fn now(&self) -> Duration {
        self.origin.elapsed()
    }

    async fn sleep_until(&self, deadline: Duration) {
        if self.now() < deadline {
            time::sleep_until(self.origin + deadline).await;
            self.late.update(|late| late.max(self.now().saturating_sub(deadline)));
        }
    }

    fn mark_time_zero(&self) {
        self.late.take();
        self.proxy.take_resyncs();
        self.journal.borrow_mut().mark_time_zero();
    }

    fn endpoint(&self, node: NodeId) -> Endpoint {
        let address = self.host(node).member.address.public();
        Endpoint { host: address.ip().to_string(), port: address.port() }
    }

    async fn connect(
        &self,
        caller: Caller<'_>,
        node: NodeId,
    ) -> io::Result<(DuplexStream, SocketAddr)> {
        let caller = match caller {
            Caller::Client(name) => Party::Client(name.to_owned()),
            Caller::Driver => Party::Outsider,
        };
        self.proxy.connect(caller, node.0).await
    }

    fn status(&self, node: NodeId) -> NodeStatus {
        self.host(node).status()
    }

    async fn stopped(&self, node: NodeId) {
        self.host(node).stopped().await;
    }

    async fn start(&self, node: NodeId, config: Config) {
        self.proxy.set_keepalive(node.0, config.keepalive());
        self.boot(node, |host| host.start_node(self.server, config)).await;
    }

    async fn start_sentinel(&self, node: NodeId, directives: &str) {
        self.boot(node, |host| host.start_sentinel(self.server, directives)).await;
    }

    fn config_file(&self, node: NodeId) -> Option<String> {
        let (member, is_sentinel) = (&self.host(node).member, self.scenario.is_sentinel(node));
        fs::read_to_string(if is_sentinel { member.sentinel_file() } else { member.node_file() })
            .ok()
    }

    async fn apply(&self, action: &Action) -> Result<(), String> {
        self.journal.borrow_mut().note(action.describe(self.scenario));
        match *action {
            Action::Kill(node) => self.host(node).kill("it was killed").await,
            Action::PowerOff { node, unsynced } => {
                self.proxy.power_off(node.0);
                self.host(node).kill("it lost power").await;
                if self.server.is_ours() {
                    self.host(node).lose_unsynced(unsynced).map_err(|error| error.to_string())?;
                }
            }
            Action::Shutdown(node) => self.host(node).terminate(),
            Action::Pause(node) => self.host(node).pause(),
            Action::Resume(node) => self.host(node).resume(),
            Action::Clock { node, by_ms } => control::step_clock(self.host(node), by_ms).await?,
            Action::Cut { from, to, direction } => self.cut(from, to, direction),
            Action::Sever(a, b) => self.proxy.sever(a.0, b.0),
            Action::Isolate(node) => {
                let others = self.scenario.node_ids().filter(|other| *other != node);
                others.for_each(|other| self.cut(node, other, Direction::Both));
            }
            Action::Heal(a, b) => self.proxy.heal(a.0, b.0),
            Action::HealAll => self.proxy.heal_all(),
            Action::DiskFault { node, fault, span } => {
                control::impair(self.host(node), fault, span).await?
            }
            Action::Corrupt { node, file, how } => self.host(node).corrupt(file, how)?,
            Action::WipeDisk(node) => self.host(node).wipe().map_err(|error| error.to_string())?,
            Action::Start { .. }
            | Action::Promote(_)
            | Action::Follow { .. }
            | Action::Send { .. } => {}
        }
        Ok(())
    }

    async fn stop_at(&self, node: NodeId, point: CrashPoint) -> Hold {
        control::stop_at(self.host(node), point).await
    }
}
