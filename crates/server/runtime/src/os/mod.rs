//! The real machine.

#![expect(clippy::disallowed_methods, reason = "this is where real time and threads come from")]

mod claims;
mod descriptors;
mod disk;
mod net;

use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use lastwrite_base::{CrashPoint, Exit, Level, LogLine, Now, REDIS_VERSION, UnixMillis, Uptime};
use lastwrite_config::{Config, LogLevel};
use lastwrite_node::{Boot, Node, Signal};
use tokio::signal::unix::{self, SignalKind, signal};
use tokio::sync::Mutex;

use self::claims::Claims;
use self::net::Network;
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
    time_zone: TimeZone,
    is_sentinel: bool,
}

/// Sets this machine up, and runs `main` on it. Whatever ends that has been logged.
pub fn run_process(config: Config, main: impl AsyncFnOnce(Os, Boot) -> io::Result<Exit>) -> Exit {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .thread_keep_alive(LONGEST_IDLE)
        .enable_all()
        .build();
    let served = runtime.and_then(|runtime| {
        let served = runtime.block_on(run(config, main));
        // A cancelled job may be deep in an fsync, and nothing depends on its end.
        runtime.shutdown_background();
        served
    });
    served.unwrap_or_else(|error| {
        write_log(&log_line(Level::Warning, error.to_string()), 'M', &TimeZone::system());
        Exit::RefusedToBoot(error.to_string())
    })
}

async fn run(
    mut config: Config,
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
        time_zone: TimeZone::system(),
        is_sentinel: config.sentinel.is_some(),
    }));
    let process_id = std::process::id();
    os.log_startup(&config, process_id);
    if let Some(warning) = lowered {
        os.log(&log_line(Level::Warning, warning));
    }
    os.0.claims.claim_at_start(&config)?;

    let pidfile = config.pidfile.as_ref().map(|path| config.dir.join(path));
    if let Some(Err(error)) =
        pidfile.as_ref().map(|path| std::fs::write(path, format!("{process_id}\n")))
    {
        os.log(&log_line(Level::Notice, format!("Failed to write PID file: {error}")));
    }
    let (observer, bugs, profile) = Default::default();
    let boot = Boot { config, entropy, process_id, observer, bugs, profile, block_limit: None };
    let exit = main(os, boot).await;
    if let Some(path) = pidfile {
        let _ = std::fs::remove_file(path);
    }
    exit
}

impl Os {
    fn log_startup(&self, config: &Config, pid: u32) {
        if config.loglevel <= LogLevel::Notice {
            let version = env!("CARGO_PKG_VERSION");
            let mode = if self.0.is_sentinel { "sentinel" } else { "standalone" };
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

fn write_log(line: &LogLine, role: char, time_zone: &TimeZone) {
    let time = time_zone.to_datetime(Timestamp::from_millisecond(line.at.0).unwrap_or_default());
    let mark = match line.level {
        Level::Verbose => '-',
        Level::Notice => '*',
        Level::Warning => '#',
    };
    // A log that nobody reads any more is no reason to stop serving.
    let _ = writeln!(
        io::stdout(),
        "{}:{role} {} {mark} {}",
        std::process::id(),
        time.strftime("%d %b %Y %H:%M:%S%.3f"),
        line.text
    );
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
        let role = if line.as_replica { 'S' } else { 'M' };
        write_log(line, if self.0.is_sentinel { 'X' } else { role }, &self.0.time_zone);
    }
}
