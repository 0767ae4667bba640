//! The real machine.

#![expect(clippy::disallowed_methods, reason = "this is where real time and threads come from")]

mod claims;
mod descriptors;
mod disk;
mod log;
mod net;
mod prefault;
mod service;
mod usage;

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use lastwrite_base::{CrashPoint, Exit, Level, LogLine, Now, REDIS_VERSION, UnixMillis, Uptime};
use lastwrite_config::{Config, LogLevel};
use lastwrite_node::{Boot, Host, Node, Signal};
use tokio::signal::unix::{self, SignalKind, signal};
use tokio::sync::Mutex;

use self::claims::Claims;
use self::log::Log;
use self::net::Network;
use self::service::Service;
pub use self::usage::forgo_huge_pages;
use crate::jobs::Task;
use crate::machine::{Clock, Process};

/// Nothing announces a step of the wall clock, so no sleep lasts longer than this.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);
/// A thread for background jobs holds megabytes of the allocator's for as long as it lives.
const LONGEST_IDLE: Duration = Duration::from_millis(20);

/// A handle on the real machine, with its ports already open.
#[derive(Clone)]
pub struct Os(Arc<Shared>);

struct Shared {
    started: Instant,
    network: Network,
    claims: Claims,
    signals: Mutex<[unix::Signal; 2]>,
    log: Log,
    service: Service,
}

/// Sets this machine up, and runs `main` on it. Whatever ends that has been logged.
pub fn run_process(config: Config, main: impl AsyncFnOnce(Os, Boot) -> io::Result<Exit>) -> Exit {
    let log = match Log::open(&config) {
        Ok(log) => log,
        Err(error) => {
            eprintln!("*** FATAL CONFIG FILE ERROR *** {error}");
            return Exit::RefusedToBoot(error.to_string());
        }
    };
    let has_logfile = config.logfile.is_some();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .thread_keep_alive(LONGEST_IDLE)
        .enable_all()
        .build();
    let served = runtime.and_then(|runtime| {
        let served = runtime.block_on(run(config, log.clone(), main));
        // A cancelled job may be deep in an fsync, and nothing depends on its end.
        runtime.shutdown_background();
        served
    });
    served.unwrap_or_else(|error| {
        log.write(&log_line(Level::Warning, error.to_string()));
        if has_logfile {
            eprintln!("{error}");
        }
        Exit::RefusedToBoot(error.to_string())
    })
}

async fn run(
    mut config: Config,
    log: Log,
    main: impl AsyncFnOnce(Os, Boot) -> io::Result<Exit>,
) -> io::Result<Exit> {
    let dir = &config.dir;
    config.dir = dir.canonicalize().map_err(|error| {
        with_context(&error, format_args!("Can't chdir to '{}'", dir.display()))
    })?;
    config.file = config.file.map(std::fs::canonicalize).transpose()?;
    let mut entropy = [0; 32];
    getrandom::fill(&mut entropy).map_err(io::Error::other)?;
    let lowered = descriptors::fit(&mut config)?;
    // Once it is handled, a write past `ulimit -f` fails instead of ending the process.
    drop(signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?);
    // A terminal that closes must not take unsaved data with it.
    drop(signal(SignalKind::hangup())?);
    let os = Os(Arc::new(Shared {
        started: Instant::now(),
        network: Network::listen(&config)?,
        claims: Claims::default(),
        signals: Mutex::new([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]),
        log,
        service: Service::new(&config),
    }));
    os.0.claims.claim_at_start(&config)?;
    // The terminal has seen by now whether the port and the files are free.
    os.0.service.detach()?;
    let process_id = std::process::id();
    os.log_startup(&config, process_id);
    if let Some(warning) = lowered {
        os.log(&log_line(Level::Warning, warning));
    }
    if let Err(error) = os.0.service.write_pidfile() {
        os.log(&log_line(Level::Notice, error.to_string()));
    }
    let (observer, bugs, profile) = Default::default();
    let is_supervised = os.0.service.is_supervised();
    let host = Host { usage: Some(usage::measure), is_supervised, ..Host::default() };
    let exit =
        main(os.clone(), Boot { config, entropy, process_id, observer, bugs, profile, host }).await;
    os.0.service.end();
    os.0.network.close();
    exit
}

impl Os {
    /// Calls `chore` on the main thread for as long as the process runs.
    pub fn repeat(&self, period: Duration, chore: fn()) {
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(period).await;
                chore();
            }
        });
    }

    fn log_startup(&self, config: &Config, pid: u32) {
        if config.loglevel <= LogLevel::Notice {
            let version = env!("CARGO_PKG_VERSION");
            let mode = if config.sentinel.is_some() { "sentinel" } else { "standalone" };
            let lines = [
                format!(
                    "Lastwrite {version}, as Redis version={REDIS_VERSION}, pid={pid}, just started"
                ),
                format!("Running mode={mode}, port={}.", config.port),
                // Test harnesses for Redis wait for these words.
                format!("PID: {pid}"),
            ];
            lines.into_iter().for_each(|text| self.log(&log_line(Level::Notice, text)));
        }
        let inert = config.inert();
        if config.loglevel <= LogLevel::Warning && !inert.is_empty() {
            let text = format!("These directives do nothing here: {}", inert.join(", "));
            self.log(&log_line(Level::Warning, text));
        }
    }
}

fn with_context(error: &io::Error, what: impl std::fmt::Display) -> io::Error {
    io::Error::new(error.kind(), format!("{what}: {error}"))
}

fn wall_clock() -> UnixMillis {
    UnixMillis(Timestamp::now().as_millisecond())
}

fn log_line(level: Level, text: String) -> LogLine {
    LogLine { at: wall_clock(), level, as_replica: false, text }
}

impl Clock for Os {
    fn now(&self) -> Now {
        Now { uptime: self.uptime(), wall: wall_clock() }
    }

    fn uptime(&self) -> Uptime {
        Uptime(self.0.started.elapsed())
    }

    async fn sleep_until(&self, deadline: Uptime) {
        tokio::time::sleep(deadline.0.saturating_sub(self.0.started.elapsed()).min(LONGEST_SLEEP))
            .await;
    }
}

impl Process for Os {
    fn spawn(&self, task: Task<Self>) {
        let os = self.clone();
        tokio::task::spawn_blocking(move || pollster::block_on(task.run(&os)));
    }

    async fn reach(&self, _point: CrashPoint) {}

    async fn signalled(&self) -> Signal {
        let [terminate, interrupt] = &mut *self.0.signals.lock().await;
        tokio::select! {
            biased;
            _ = terminate.recv() => Signal::Terminate,
            _ = interrupt.recv() => Signal::Interrupt,
        }
    }

    /// The process is about to end, and freeing each key would only delay that.
    fn dispose(&self, node: Node) {
        std::mem::forget(node);
    }

    fn log(&self, line: &LogLine) {
        self.0.log.write(line);
    }

    fn announce_ready(&self) {
        if let Err(error) = self.0.service.notify("STATUS=Ready to accept connections\nREADY=1\n") {
            self.log(&log_line(Level::Warning, error.to_string()));
        }
    }
}
