//! What steps, clients and probes share: the clock, the history, and what the steps have set up.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

use lastwrite_base::Endpoint;
use lastwrite_config::Config;
use lastwrite_history::{CallError, History, Service};
use lastwrite_scenario::{Action, ClientId, Confirm, LinkState, NodeId, Scenario, Target};
use tokio::sync::Notify;

use crate::connection::Connection;
use crate::probe::POLL_INTERVAL;
use crate::sentinels;
use crate::world::{Caller, NodeStatus, World};

/// A write that takes this much longer than its round trip was held up.
const NOTICEABLE: Duration = Duration::from_millis(100);
/// With a dataset, what is waited for takes minutes.
const DATASET_POLL_INTERVAL: Duration = Duration::from_millis(250);

pub struct RunContext<'a> {
    pub(crate) world: &'a dyn World,
    pub scenario: &'a Scenario,
    pub(crate) history: RefCell<History>,
    origin: Duration,
    /// How each node is to boot next.
    configs: RefCell<Vec<Config>>,
    /// The nodes that were given a role by a step, and have not put it in their files.
    unstored_roles: RefCell<BTreeSet<NodeId>>,
    /// What each running process asks for. `CONFIG SET` changes it until the next boot.
    passwords: RefCell<Vec<Option<Vec<u8>>>>,
    master: Cell<NodeId>,
    /// This is `master`, or a replica that a command promoted after it had lost its master.
    last_promoted: Cell<NodeId>,
    promotion: Notify,
    /// Replication needs both directions, so each pair is here both ways round.
    broken_links: RefCell<BTreeSet<(NodeId, NodeId)>>,
    stopped_clients: RefCell<BTreeSet<ClientId>>,
    client_switched: Notify,
    /// The applications count as one client, since each has roles that seldom write.
    pub(crate) service_of_apps: RefCell<Service>,
}

impl<'a> RunContext<'a> {
    /// Its times count from now.
    pub(crate) fn new(world: &'a dyn World, scenario: &'a Scenario) -> Self {
        let configs = scenario.nodes.iter().map(|node| {
            let mut config = node.config.clone();
            config.replicaof = node
                .master
                .filter(|_| scenario.cluster.is_none())
                .map(|master| world.endpoint(master));
            config
        });
        let passwords = scenario.nodes.iter().map(|node| node.config.requirepass.clone());
        Self {
            world,
            scenario,
            history: RefCell::default(),
            origin: world.now(),
            configs: RefCell::new(configs.collect()),
            unstored_roles: RefCell::default(),
            passwords: RefCell::new(passwords.collect()),
            master: Cell::new(scenario.first_master()),
            last_promoted: Cell::new(scenario.first_master()),
            promotion: Notify::new(),
            broken_links: RefCell::default(),
            stopped_clients: RefCell::default(),
            client_switched: Notify::new(),
            service_of_apps: new_service(scenario, "(applications)", 0).into(),
        }
    }

    pub(crate) fn name(&self, node: NodeId) -> &'a str {
        &self.scenario.node(node).name
    }

    pub fn now(&self) -> Duration {
        self.world.now() - self.origin
    }

    /// No step or client is waited for beyond this.
    pub(crate) fn end_of_settling(&self) -> Duration {
        self.scenario.duration + self.scenario.settle
    }

    /// The longest that it takes a client to connect when nothing is wrong.
    pub(crate) fn handshake(&self) -> Duration {
        round_trip(self.scenario)
    }

    /// How long to leave between two looks at a save, a load or a sync.
    pub(crate) fn poll_interval(&self) -> Duration {
        if self.scenario.dataset.is_some() { DATASET_POLL_INTERVAL } else { POLL_INTERVAL }
    }

    /// When a confirmation stops blocking at the latest, as far as the run waits for it.
    pub(crate) fn confirmed_by(&self, confirm: Confirm, sent: Duration) -> Duration {
        let (Confirm::Wait { timeout_ms, .. } | Confirm::WaitAof { timeout_ms, .. }) = confirm;
        match timeout_ms {
            0 => self.end_of_settling(),
            _ => self.end_of_settling().min(sent + Duration::from_millis(timeout_ms.into())),
        }
    }

    pub async fn sleep_until(&self, deadline: Duration) {
        self.world.sleep_until(self.origin + deadline).await;
    }

    pub(crate) async fn sleep(&self, span: Duration) {
        self.sleep_until(self.now() + span).await;
    }

    /// Gives `None` if the deadline comes first.
    pub(crate) async fn before<F: Future>(&self, deadline: Duration, work: F) -> Option<F::Output> {
        tokio::select! {
            biased;
            output = work => Some(output),
            () = self.sleep_until(deadline) => None,
        }
    }

    /// Waits at most this long for a connection or a reply.
    pub(crate) async fn within<T>(
        &self,
        timeout: Duration,
        io: impl Future<Output = io::Result<T>>,
    ) -> Result<T, CallError> {
        Ok(self.before(self.now() + timeout, io).await.ok_or(CallError::Unanswered)??)
    }

    pub(crate) async fn connect(&self, caller: Caller<'_>, node: NodeId) -> io::Result<Connection> {
        let (stream, address) = self.world.connect(caller, node).await?;
        Ok(Connection::new(stream, address, self.passwords.borrow()[node.0].as_deref()))
    }

    pub(crate) fn password(&self, node: NodeId) -> Option<Vec<u8>> {
        self.passwords.borrow()[node.0].clone()
    }

    pub(crate) fn set_password(&self, node: NodeId, password: Option<&[u8]>) {
        self.passwords.borrow_mut()[node.0] = password.filter(|p| !p.is_empty()).map(Vec::from);
    }

    /// Boots a node in the role it was last given, by a step or by a Sentinel.
    pub(crate) async fn start(&self, node: NodeId) {
        if let Some(spec) = &self.scenario.sentinel {
            if self.scenario.is_sentinel(node) {
                return self
                    .world
                    .start_sentinel(node, &sentinels::directives(self, spec, node))
                    .await;
            }
            if !self.unstored_roles.borrow_mut().remove(&node)
                && let Some(file) = self.world.config_file(node)
            {
                self.configs.borrow_mut()[node.0].replicaof = sentinels::stored_master(&file);
            }
        }
        let mut config = self.configs.borrow()[node.0].clone();
        let members = self.scenario.data_nodes().map(|member| self.world.endpoint(member));
        config.enlist(self.world.endpoint(node), members);
        self.set_password(node, config.requirepass.as_deref());
        self.world.start(node, config).await;
    }

    /// The role that a step gave to the node is now in its file.
    pub(crate) fn note_role_stored(&self, node: NodeId) {
        self.unstored_roles.borrow_mut().remove(&node);
    }

    pub(crate) fn node_at(&self, host: &str, port: &str) -> Option<NodeId> {
        let endpoint = Endpoint { host: host.to_owned(), port: port.parse().ok()? };
        self.scenario.data_nodes().find(|node| self.world.is_at(*node, &endpoint))
    }

    /// The node last promoted, else the first master.
    pub(crate) fn master(&self) -> NodeId {
        self.master.get()
    }

    pub(crate) fn set_master(&self, node: NodeId) {
        self.master.set(node);
        self.last_promoted.set(node);
        self.promotion.notify_waiters();
    }

    pub(crate) fn last_promoted(&self) -> NodeId {
        self.last_promoted.get()
    }

    /// A node has taken `REPLICAOF NO ONE`. Beside a master that works, it has only left the group.
    pub(crate) fn note_promotion_by_command(&self, node: NodeId) {
        let master = self.last_promoted();
        let is_cut_off = |replica, upstream| {
            self.world.status(upstream) != NodeStatus::Running
                || !self.is_link_open(upstream, replica)
        };
        // In a chain, the master's writes reach the node only through the replicas between them.
        let upstream = |node: &NodeId| self.master_at_boot(*node).filter(|_| *node != master);
        let chain = std::iter::successors(Some(node), upstream).take(self.scenario.nodes.len());
        let chain: Vec<_> = chain.collect();
        let is_chain_broken =
            chain.contains(&master) && chain.windows(2).any(|it| is_cut_off(it[0], it[1]));
        if is_chain_broken || is_cut_off(node, master) {
            self.last_promoted.set(node);
        }
    }

    /// Whom the node would follow if it started now, unless Sentinels have said otherwise.
    pub(crate) fn master_at_boot(&self, node: NodeId) -> Option<NodeId> {
        let Endpoint { host, port } = self.configs.borrow()[node.0].replicaof.clone()?;
        self.node_at(&host, &port.to_string())
    }

    /// Whether a promotion has moved the target away from the node.
    pub(crate) fn has_moved(&self, target: Target, from: NodeId) -> bool {
        target == Target::Master && self.master() != from
    }

    pub(crate) async fn moved(&self, target: Target, from: NodeId) {
        while !self.has_moved(target, from) {
            self.promotion.notified().await;
        }
    }

    /// Ends when the steps have stopped the client, or else started it.
    pub(crate) async fn until_stopped_is(&self, client: ClientId, is_stopped: bool) {
        while self.stopped_clients.borrow().contains(&client) != is_stopped {
            self.client_switched.notified().await;
        }
    }

    pub(crate) fn is_link_open(&self, a: NodeId, b: NodeId) -> bool {
        !self.broken_links.borrow().contains(&(a, b))
    }

    /// Keeps track of the roles, settings and link faults that a step brings.
    pub(crate) fn note(&self, action: &Action) {
        let (mut configs, mut broken) = (self.configs.borrow_mut(), self.broken_links.borrow_mut());
        for a in self.scenario.node_ids() {
            for b in self.scenario.node_ids() {
                match action.link_change(a, b) {
                    Some(LinkState::Open) => _ = broken.remove(&(a, b)),
                    Some(LinkState::Silent | LinkState::Reset) => _ = broken.insert((a, b)),
                    None => {}
                }
            }
        }
        match *action {
            Action::Start { node, config: Some(ref config), .. } => {
                let former = std::mem::replace(&mut configs[node.0], Config::clone(config));
                configs[node.0].replicaof = former.replicaof;
            }
            Action::Promote(node) => {
                configs[node.0].replicaof = None;
                self.unstored_roles.borrow_mut().insert(node);
                self.set_master(node);
            }
            Action::Follow { replica, master } => {
                configs[replica.0].replicaof = Some(self.world.endpoint(master));
                self.unstored_roles.borrow_mut().insert(replica);
            }
            Action::StopClient(client) => {
                self.stopped_clients.borrow_mut().insert(client);
                self.client_switched.notify_waiters();
            }
            Action::StartClient(client) => {
                self.stopped_clients.borrow_mut().remove(&client);
                self.client_switched.notify_waiters();
            }
            _ => {}
        }
    }
}

pub(crate) fn new_service(scenario: &Scenario, client: &str, shard: usize) -> Service {
    Service::new(client, shard, NOTICEABLE + round_trip(scenario))
}

fn round_trip(scenario: &Scenario) -> Duration {
    (*scenario.network.latency.end() + scenario.tick) * 2
}
