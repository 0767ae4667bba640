//! A node's computer: its disk and its clock, which last, and the processes that come and go.

mod binary;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use lastwrite_base::{CrashPoint, UnixMillis};
use lastwrite_config::Config;
use lastwrite_driver::NodeStatus;
use lastwrite_ledger::{Exit, SimEvent, Tap};
use lastwrite_node::{ChildFault, Event, Signal};
use lastwrite_runtime::{Boot, Exit as ProcessExit};
use lastwrite_scenario::{Damage, Dataset, Impairment, NodeId, Program, StoredFile, Unsynced};
use lastwrite_sentinel::Boot as SentinelBoot;
use lastwrite_store::Keyspace;
use tokio::sync::{Notify, oneshot};

use crate::context::Context;
use crate::disk::{ROOT, SimDisk};
use crate::engine::{Software, Spawner};
use crate::gate::Hold;
use crate::machine::SimMachine;
use crate::net::{InterfaceId, PORT};
use crate::process::Process;

/// A process takes this long from its start until it listens.
const EXEC_MS: RangeInclusive<u64> = 2..=10;

pub(crate) struct Host {
    pub(crate) context: Rc<Context>,
    pub(crate) name: String,
    pub(crate) endpoint: InterfaceId,
    pub(crate) disk: Rc<SimDisk>,
    pub(crate) clock_stepped: Notify,
    pub(crate) node: NodeId,
    clock_offset_ms: Cell<i64>,
    do_forks_fail: Cell<bool>,
    entropy: RefCell<Rng>,
    program: RefCell<Program>,
    /// It follows the processes of a real binary.
    tap: RefCell<Tap>,
    /// The last process started with this.
    config: RefCell<Config>,
    state: RefCell<State>,
    stopped: Notify,
    /// The tasks that the engine has are not those of the present state.
    restart: Cell<bool>,
    breakpoints: RefCell<BTreeMap<CrashPoint, oneshot::Sender<Hold>>>,
}

enum State {
    Up { process: Rc<Process>, pause: Option<Hold> },
    Killed,
    PoweredOff,
    Exited(Exit),
}

impl Host {
    pub(crate) fn new(
        context: Rc<Context>,
        (node, name): (NodeId, &str),
        endpoint: InterfaceId,
        disk: Rc<SimDisk>,
        entropy: Rng,
    ) -> Self {
        Self {
            program: context.scenario.node(node).program.clone().into(),
            tap: Tap::new(node).into(),
            context,
            name: name.to_owned(),
            endpoint,
            disk,
            clock_stepped: Notify::new(),
            node,
            clock_offset_ms: Cell::new(0),
            do_forks_fail: Cell::new(false),
            entropy: entropy.into(),
            config: RefCell::default(),
            state: State::PoweredOff.into(),
            stopped: Notify::new(),
            restart: Cell::new(false),
            breakpoints: RefCell::default(),
        }
    }

    pub(crate) fn status(&self) -> NodeStatus {
        NodeStatus::Down(match &*self.state.borrow() {
            State::Up { pause: None, .. } => return NodeStatus::Running,
            State::Up { pause: Some(_), .. } => return NodeStatus::Paused,
            State::Exited(Exit::Refused(why)) => return NodeStatus::Refused(why.clone()),
            State::Exited(exit) => describe(exit),
            State::Killed => "it was killed".to_owned(),
            State::PoweredOff => "it lost power".to_owned(),
        })
    }

    pub(crate) fn has_panicked(&self) -> bool {
        matches!(*self.state.borrow(), State::Exited(Exit::Panicked(_)))
    }

    pub(crate) async fn stopped(&self) {
        while self.process().is_some() {
            self.stopped.notified().await;
        }
    }

    /// Sentinels make a node rewrite its file, so beside them it needs one.
    pub(crate) fn start_node(&self, mut config: Config, has_file: bool) {
        // These belong to the computer that a redis.conf was written for.
        config.protected_mode = false;
        config.pidfile = None;
        config.file = has_file.then(config_path);
        if self.context.scenario.hostnames {
            config.set_line("replica-announce-ip", &self.name).expect("a node's name is one word");
        }
        if let Some(binary) = self.program.borrow().binary() {
            self.install_config(self.binary_config_file(binary, &config));
        } else if has_file {
            self.install_config(config.rewrite(b""));
        }
        self.start(config);
    }

    pub(crate) fn start_sentinel(&self, first_directives: &str) {
        let is_binary = self.program.borrow().binary().is_some();
        if self.config_file().is_none() {
            let placement = if is_binary { binary::placement() } else { String::new() };
            self.install_config((placement + first_directives).into());
        }
        if is_binary {
            return self.start(Config::for_sentinel());
        }
        let args = [config_path().display().to_string(), "--sentinel".to_owned()];
        match Config::from_args(&args, |path| self.disk.read_all(path)) {
            Ok(config) => self.start(config),
            Err(error) => self.exit(Exit::Refused(error.to_string())),
        }
    }

    pub(crate) fn config_file(&self) -> Option<String> {
        let bytes = self.disk.read_all(&config_path()).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn install_config(&self, text: Vec<u8>) {
        self.disk.install(&config_path(), text).expect("the root always exists");
    }

    fn start(&self, mut config: Config) {
        config.port = PORT;
        config.dir = ROOT.into();
        let is_opaque = self.program.borrow().binary().is_some();
        self.context.ledger.borrow_mut().booted(self.node, self.now(), &config);
        self.context.ledger.borrow_mut().set_opaque(self.node, is_opaque);
        self.context.network.set_keepalive(self.endpoint, config.keepalive());
        self.config.replace(config);
        self.context.network.power_on(self.endpoint);
        let delay = Duration::from_millis(self.entropy.borrow_mut().u64(EXEC_MS));
        let started = self.context.clock.now() + delay;
        let process = Rc::new(Process::new(started));
        if self.do_forks_fail.get() && self.config.borrow().sentinel.is_none() {
            process.signal(Signal::Child(ChildFault::ForksFail));
        }
        self.enter(State::Up { process, pause: None });
    }

    /// The next process runs this.
    pub(crate) fn install(&self, program: Program) {
        if self.program.replace(program) != *self.program.borrow() {
            self.context.ledger.borrow_mut().change_program(self.node);
        }
    }

    pub(crate) fn kill(&self) {
        if self.process().is_some() {
            self.enter(State::Killed);
        }
    }

    pub(crate) fn power_off(&self, unsynced: Unsynced) {
        self.context.network.power_off(self.endpoint);
        self.disk.lose_power(unsynced);
        self.enter(State::PoweredOff);
    }

    pub(crate) fn signal(&self, signal: Signal) {
        self.process().iter().for_each(|process| process.signal(signal));
    }

    pub(crate) fn has_child(&self) -> bool {
        self.process().is_some_and(|process| process.has_child.get())
    }

    pub(crate) fn set_impaired(&self, impairment: &Impairment, is_impaired: bool) {
        match impairment {
            Impairment::SlowDisk(fsync) => self.disk.slow_down(is_impaired.then(|| fsync.clone())),
            Impairment::FailFork => {
                self.do_forks_fail.set(is_impaired);
                let fault = if is_impaired { ChildFault::ForksFail } else { ChildFault::ForksWork };
                self.signal(Signal::Child(fault));
            }
        }
    }

    pub(crate) fn pause(&self) {
        if let State::Up { process, pause } = &mut *self.state.borrow_mut() {
            *pause = Some(process.gate.hold(&self.context.clock));
        }
    }

    pub(crate) fn resume(&self) {
        if let State::Up { pause, .. } = &mut *self.state.borrow_mut() {
            *pause = None;
        }
    }

    pub(crate) fn step_clock(&self, by_ms: i64) {
        self.clock_offset_ms.update(|offset| offset + by_ms);
        self.clock_stepped.notify_waiters();
    }

    pub(crate) fn wall_clock(&self) -> UnixMillis {
        UnixMillis(
            self.context.epoch.0 + self.now().as_millis() as i64 + self.clock_offset_ms.get(),
        )
    }

    pub(crate) fn corrupt(&self, file: StoredFile, how: Damage) -> Result<(), String> {
        let path = file.locate(&self.config.borrow(), |manifest| self.disk.read_all(manifest));
        let path = path.map_err(|error| format!("its manifest names no increment: {error}"))?;
        self.disk.corrupt(&path, how).map_err(|error| format!("{}: {error}", path.display()))
    }

    /// Ends when a process of this host next reaches the point.
    pub(crate) async fn stop_at(&self, point: CrashPoint) -> Hold {
        let (breakpoint, hit) = oneshot::channel();
        self.breakpoints.borrow_mut().insert(point, breakpoint);
        hit.await.expect("a point has one breakpoint, which stays until it is hit")
    }

    /// Shuts the process's gate if a step waits for the point.
    pub(crate) fn reach(&self, process: &Process, point: CrashPoint) {
        self.context.emit(SimEvent::CrashPoint(self.node, point));
        if let Some(breakpoint) = self.breakpoints.borrow_mut().remove(&point) {
            // If the step has given up waiting, this drops the hold.
            let _ = breakpoint.send(process.gate.hold(&self.context.clock));
        }
    }

    /// The process has ended by itself.
    pub(crate) fn exit(&self, exit: Exit) {
        self.context.emit(SimEvent::Exit(self.node, &describe(&exit)));
        self.context.ledger.borrow_mut().exited(self.node, self.now(), exit.clone());
        self.enter(State::Exited(exit));
    }

    fn enter(&self, state: State) {
        if let Some(process) = self.process() {
            process.gate.close_permanently();
        }
        self.state.replace(state);
        self.restart.set(true);
        self.stopped.notify_waiters();
    }

    fn process(&self) -> Option<Rc<Process>> {
        match &*self.state.borrow() {
            State::Up { process, .. } => Some(process.clone()),
            _ => None,
        }
    }

    fn now(&self) -> Duration {
        self.context.clock.now().0
    }

    fn launch(self: &Rc<Self>, machine: SimMachine) -> LocalBoxFuture<'static, Exit> {
        if let Program::Binary(binary) = self.program.borrow().clone() {
            return Box::pin(self.clone().run_binary(binary, machine));
        }
        Box::pin(self.launch_own(machine).map(|exit| match exit {
            ProcessExit::Clean => Exit::Clean,
            ProcessExit::RefusedToBoot(why) => Exit::Refused(why),
            ProcessExit::Fatal(why) => Exit::Failed(why),
        }))
    }

    fn launch_own(self: &Rc<Self>, machine: SimMachine) -> LocalBoxFuture<'static, ProcessExit> {
        let mut rng = self.entropy.borrow_mut();
        let (mut config, forwarder) =
            (self.config.borrow().clone(), Box::new(EventForwarder(self.clone())));
        let (entropy, process_id) = (std::array::from_fn(|_| rng.u8(..)), rng.u32(2..1 << 22));
        let (bugs, profile) = (self.context.bugs, self.context.scenario.server);
        if config.sentinel.is_some() {
            let observer = Some(forwarder as _);
            let boot = SentinelBoot { config, entropy, process_id, observer, bugs, profile };
            return Box::pin(lastwrite_runtime::watch(machine, boot, config_path()));
        }
        // A binary has it on too.
        if !config.is_given("enable-debug-command") {
            config.enable_debug_command = lastwrite_config::Access::Yes;
        }
        let observer = Some(forwarder as _);
        let scenario = &self.context.scenario;
        let host = lastwrite_node::Host {
            block_limit: scenario.dataset.map(|_| Dataset::BLOCK_BYTES),
            refuses_later_releases: profile == lastwrite_base::Profile::Redis72
                && scenario.binaries().next().is_some(),
            hides_lua_heap: true,
            clock_step: scenario.tick,
            ..Default::default()
        };
        let boot = Boot { config, entropy, process_id, observer, bugs, profile, host };
        (self.context.program)(machine, boot)
    }
}

fn config_path() -> PathBuf {
    Path::new(ROOT).join("redis.conf")
}

impl Software for Host {
    fn address(&self) -> IpAddr {
        self.context.network.transport_address(self.endpoint)
    }

    fn take_restart(&self) -> bool {
        self.restart.take()
    }

    async fn run(self: Rc<Self>, spawner: Spawner) {
        let Some(process) = self.process() else { return };
        self.context.clock.sleep_until(process.started).await;
        let listener = self.context.network.listen(self.endpoint, process.gate.clone()).await;
        let machine = SimMachine {
            host: self.clone(),
            process: process.clone(),
            listener: listener.clone(),
            spawner,
        };
        let ended = tokio::select! {
            biased;
            never = listener.answer() => match never {},
            ended = process.run(self.launch(machine)) => ended,
        };
        self.exit(ended.unwrap_or_else(Exit::Panicked));
    }
}

fn describe(exit: &Exit) -> String {
    match exit {
        Exit::Clean => "it shut down".to_owned(),
        Exit::Refused(why) => format!("it refused to boot: {why}"),
        Exit::Failed(why) => format!("it exited: {why}"),
        Exit::Panicked(message) => format!("it panicked: {message}"),
    }
}

/// Passes a process's events to the ledger.
struct EventForwarder(Rc<Host>);

impl lastwrite_node::Observer for EventForwarder {
    fn observe(&mut self, event: &Event<'_>, data: Option<&Keyspace>) {
        let host = &self.0;
        host.context.ledger.borrow_mut().observe(host.node, host.now(), event, data);
        host.context.emit(SimEvent::Node(host.node, event, host.wall_clock()));
    }
}

impl lastwrite_sentinel::Observer for EventForwarder {
    fn observe(&mut self, event: &lastwrite_sentinel::Event<'_>) {
        let host = &self.0;
        host.context.ledger.borrow_mut().observe_sentinel(host.node, host.now(), event);
        host.context.emit(SimEvent::Sentinel(host.node, event));
    }
}
