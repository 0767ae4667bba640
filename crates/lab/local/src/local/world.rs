//! Real processes as the driver sees them.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::net::SocketAddr;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, io};

use async_trait::async_trait;
use lastwrite_base::{CrashPoint, Endpoint};
use lastwrite_config::Config;
use lastwrite_driver::{Caller, NO_CHILD, NodeStatus, Stream, World};
use lastwrite_history::Log;
use lastwrite_scenario::{Action, Direction, Impairment, NodeId, Scenario, Seed};
use lastwrite_verdict::{Emulated, Observed, Syncs};
use tokio::sync::Notify;

use super::journal::Journal;
use super::support::{fsync_delay, middle};
use crate::disk::Disk;
use crate::proxy::Resyncs;
use crate::supervisor::{Ending, Member, ProcessState, Supervisor};
use crate::{Error, Party, Proxy, Server, control, time};

pub(super) struct LocalWorld<'a> {
    scenario: &'a Scenario,
    supervisor: Supervisor,
    disks: Vec<Disk>,
    /// A `slow-disk` step has given a node this in place of the scenario's.
    fsync_delays: Vec<Cell<Option<Duration>>>,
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
        server: &Server,
        folder: &Path,
    ) -> Result<Self, Error> {
        let (proxy, addresses) =
            Proxy::anywhere(scenario.nodes.len(), Some(scenario.network.clone()))?;
        if scenario.cluster.is_some() {
            proxy.listen_to_bus()?;
        }
        let names = scenario
            .node_ids()
            .map(|id| (scenario.node(id).name.clone(), scenario.is_sentinel(id)));
        let supervisor =
            Supervisor::new(server.clone(), proxy, folder, names.zip(addresses), None)?;
        let mut disks = Vec::new();
        for (node, member) in scenario.nodes.iter().zip(supervisor.members()) {
            if let Some(rdb) = &node.rdb {
                let path = member.folder.data().join(&node.config.dbfilename);
                fs::write(&path, rdb).map_err(Error::writing(&path))?;
            }
            let rng = Seed(scenario.seed).stream(&format!("disk {}", node.name));
            disks.push(Disk::new(member.folder.data(), rng));
        }
        Ok(Self {
            scenario,
            supervisor,
            disks,
            fsync_delays: vec![Cell::default(); scenario.nodes.len()],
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
        self.journal.borrow().merge(self.supervisor.members())
    }

    pub(super) fn observed(&self, emulated: Vec<Emulated>) -> Observed {
        let Resyncs { full, partial } = self.supervisor.proxy.take_resyncs();
        let (mut refused, mut crashes) = (Vec::new(), Vec::new());
        for (id, member) in self.scenario.node_ids().zip(self.supervisor.members()) {
            for ending in member.endings() {
                match ending {
                    Ending::RefusedToBoot(_) if !refused.contains(&id) => refused.push(id),
                    Ending::Crashed(how) => crashes.push(format!("{} crashed: {how}", member.name)),
                    _ => {}
                }
            }
        }
        Observed {
            server: self.supervisor.server.to_string(),
            syncs: Syncs { full, partial },
            refused: refused.into_iter().collect(),
            crashes,
            emulated,
            late: self.late.get(),
        }
    }

    fn member(&self, node: NodeId) -> &Member {
        &self.supervisor.members()[node.0]
    }

    /// `configured` says whether the member's file could be written.
    async fn boot(&self, node: NodeId, configured: Result<(), Error>) {
        if let Some(delay) = self.fsync_delays[node.0].get() {
            // The boot's own fsyncs come before any call could. If this fails, so does the boot.
            let _ = lastwrite_control::delay_fsync(&self.member(node).folder.data(), delay);
        }
        if let Err(error) = configured.and_then(|()| self.supervisor.start(self.member(node))) {
            self.failure.set(Some(error));
            self.failed.notify_one();
            // The driver must not go on to blame the scenario.
            std::future::pending::<()>().await;
        } else if let Some(delay) = self.fsync_delays[node.0].get().or(fsync_delay(self.scenario)) {
            // It fails only if the process has ended, which its status tells.
            let _ = control::delay_fsync(self.member(node), delay).await;
        }
    }

    fn party(&self, party: lastwrite_scenario::Party) -> Party {
        let client = || Party::Client(self.scenario.name_of(party).to_owned());
        party.node().map_or_else(client, |node| node.0.into())
    }

    fn cut(&self, from: Party, to: Party, direction: Direction) {
        if direction == Direction::Both {
            self.supervisor.proxy.cut(to.clone(), from.clone());
        }
        self.supervisor.proxy.cut(from, to);
    }

    /// A node that is down takes the delay at its next start.
    async fn slow_down_disk(&self, node: NodeId, delay: Option<Duration>) {
        let delay = delay.or(fsync_delay(self.scenario)).unwrap_or_default();
        self.fsync_delays[node.0].set(Some(delay));
        let _ = control::delay_fsync(self.member(node), delay).await;
    }
}

#[async_trait(?Send)]
impl World for LocalWorld<'_> {
    fn forks(&self) -> bool {
        true
    }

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
        self.supervisor.proxy.take_resyncs();
        self.journal.borrow_mut().mark_time_zero();
    }

    fn endpoint(&self, node: NodeId) -> Endpoint {
        self.member(node).endpoint()
    }

    fn bus_port(&self, node: NodeId) -> u16 {
        self.member(node).folder.address.bus_port()
    }

    async fn connect(
        &self,
        caller: Caller<'_>,
        node: NodeId,
    ) -> io::Result<(Box<dyn Stream>, SocketAddr)> {
        let caller = match caller {
            Caller::Client(name) | Caller::ByName(name) => Party::Client(name.to_owned()),
            Caller::Driver => Party::Outsider,
        };
        let (stream, address) = self.supervisor.proxy.connect(caller, node.0).await?;
        Ok((Box::new(stream), address))
    }

    fn status(&self, node: NodeId) -> NodeStatus {
        let ending = match self.member(node).state() {
            ProcessState::Running => return NodeStatus::Running,
            ProcessState::Paused => return NodeStatus::Paused,
            ProcessState::NotStarted => return NodeStatus::Down("it has not started".to_owned()),
            ProcessState::Ended(ending) => ending,
        };
        NodeStatus::Down(match ending {
            Ending::RefusedToBoot(message) => return NodeStatus::Refused(message),
            Ending::Killed => "it was killed".to_owned(),
            Ending::PoweredOff => "it lost power".to_owned(),
            Ending::ShutDown => "it shut down".to_owned(),
            Ending::Failed(message) => format!("it exited: {message}"),
            Ending::Crashed(how) => format!("it crashed: {how}"),
        })
    }

    async fn stopped(&self, node: NodeId) {
        self.member(node).stopped().await;
    }

    async fn start(&self, node: NodeId, config: Config) {
        self.supervisor.proxy.set_keepalive(node.0, config.keepalive());
        let folder = &self.member(node).folder;
        let configured = folder.configure_node(&self.supervisor.server, &config);
        let configured =
            configured.and(self.scenario.cluster.map_or(Ok(()), |_| folder.enable_cluster()));
        self.disks[node.0].set_config(config);
        self.boot(node, configured).await;
    }

    async fn start_sentinel(&self, node: NodeId, directives: &str) {
        let folder = &self.member(node).folder;
        self.boot(node, folder.configure_sentinel(&self.supervisor.server, directives)).await;
    }

    fn config_file(&self, node: NodeId) -> Option<String> {
        fs::read_to_string(self.member(node).folder.config_file()).ok()
    }

    async fn apply(&self, action: &Action) -> Result<(), String> {
        self.journal.borrow_mut().note(action.describe(self.scenario));
        match *action {
            Action::Kill(node) => self.member(node).kill(Ending::Killed).await,
            Action::PowerOff { node, unsynced } => {
                self.supervisor.proxy.power_off(node.0);
                self.member(node).kill(Ending::PoweredOff).await;
                if self.supervisor.server.is_ours() {
                    self.disks[node.0]
                        .lose_unsynced(unsynced)
                        .map_err(|error| error.to_string())?;
                }
            }
            Action::Shutdown(node) => self.member(node).terminate(),
            Action::Pause(node) => self.member(node).set_paused(true),
            Action::Resume(node) => self.member(node).set_paused(false),
            Action::Clock { node, by_ms } => control::step_clock(self.member(node), by_ms).await?,
            Action::Cut { from, to, direction } => {
                self.cut(self.party(from), self.party(to), direction)
            }
            Action::Sever(a, b) => self.supervisor.proxy.sever(self.party(a), self.party(b)),
            Action::SlowLink(a, b, ref slowdown) => {
                self.supervisor.proxy.slow_down(self.party(a), self.party(b), slowdown)
            }
            Action::KillChild(node) => {
                self.member(node).kill_child().then_some(()).ok_or(NO_CHILD)?
            }
            Action::Impair(node, Impairment::SlowDisk(ref fsync)) => {
                self.slow_down_disk(node, Some(middle(fsync))).await
            }
            Action::Relieve(node, Impairment::SlowDisk(_)) => self.slow_down_disk(node, None).await,
            Action::Impair(_, Impairment::FailFork) | Action::Relieve(_, Impairment::FailFork) => {
                unreachable!("such a scenario is refused before it runs")
            }
            Action::Isolate(node) => {
                let others = self.scenario.node_ids().filter(|other| *other != node);
                others.for_each(|other| self.cut(node.0.into(), other.0.into(), Direction::Both));
            }
            Action::Heal(a, b) => self.supervisor.proxy.heal(self.party(a), self.party(b)),
            Action::HealAll => self.supervisor.proxy.heal_all(),
            Action::DiskFault { node, fault, span } => {
                control::impair(self.member(node), fault, span).await?
            }
            Action::Corrupt { node, file, how } => self.disks[node.0].corrupt(file, how)?,
            Action::WipeDisk(node) => {
                self.disks[node.0].wipe().map_err(|error| error.to_string())?
            }
            Action::Start { .. }
            | Action::StopClient(_)
            | Action::StartClient(_)
            | Action::Reshard { .. }
            | Action::Promote(_)
            | Action::Follow { .. }
            | Action::Send { .. } => {}
        }
        Ok(())
    }

    async fn stop_at(&self, node: NodeId, point: CrashPoint) -> Box<dyn Any> {
        Box::new(control::stop_at(self.member(node), point).await)
    }
}
