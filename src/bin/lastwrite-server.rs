//! `lastwrite-server`: one node or Sentinel, started as `redis-server` is.

use std::ffi::{OsString, c_long};
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use lastwrite_config::Config;
use lastwrite_control::Controlled;
use lastwrite_runtime::{Boot, Exit, Os, watch};

/// Its huge pages stay on, unless `maxmemory` is set. Without them no write waits for the kernel to
/// clear 2 MB, but requests take about a tenth more CPU, and a boot up to twice as long.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const USAGE: &str = "\
A node, or a Sentinel, that is compatible with Redis 7.2.

Usage: lastwrite-server [redis.conf] [--directive value ...]
       lastwrite-server sentinel.conf --sentinel
       lastwrite-server --version

Examples:
  lastwrite-server --port 7000 --appendonly yes
  lastwrite-server redis.conf --replicaof 127.0.0.1 7000";

fn main() -> ExitCode {
    let args: Result<Vec<_>, _> = std::env::args_os().skip(1).map(OsString::into_string).collect();
    let Ok(args) = args.inspect_err(|arg| eprintln!("The argument {arg:?} is not UTF-8.")) else {
        return ExitCode::FAILURE;
    };
    let text = match args.first().map(String::as_str) {
        Some("-h" | "--help") => USAGE,
        Some("-v" | "--version") => concat!("lastwrite-server ", env!("CARGO_PKG_VERSION")),
        _ => return serve(&args),
    };
    // A reader that has left, such as `head`, is no failure.
    let _ = writeln!(io::stdout(), "{text}");
    ExitCode::SUCCESS
}

fn serve(args: &[String]) -> ExitCode {
    let config = match Config::from_args(args, |path| std::fs::read(path)) {
        Ok(config) => config,
        Err(error) => {
            eprintln!("*** FATAL CONFIG FILE ERROR *** {error}");
            return ExitCode::FAILURE;
        }
    };
    lastwrite_runtime::abort_on_panic();
    let exit = match config.sentinel {
        None => lastwrite_runtime::run_process(config, run_node),
        Some(_) => lastwrite_runtime::run_process(config, run_sentinel),
    };
    match exit {
        Exit::Clean => ExitCode::SUCCESS,
        Exit::RefusedToBoot(_) | Exit::Fatal(_) => ExitCode::FAILURE,
    }
}

async fn run_node(os: Os, mut boot: Boot) -> io::Result<Exit> {
    boot.host.release_memory = Some(|| mimalloc::collect(true));
    boot.host.forgo_huge_pages = Some(forgo_huge_pages);
    // mimalloc gives pages back only in the course of other calls, which an idle server never makes.
    os.repeat(Duration::from_secs(1), || mimalloc::collect(false));
    Ok(match Controlled::start(&os, &boot.config)? {
        Some(machine) => machine.serve_node(boot).await,
        None => lastwrite_runtime::serve(os, boot).await,
    })
}

fn forgo_huge_pages() {
    /// Otherwise mimalloc gives back nothing but whole huge pages.
    const SMALLEST_PURGE_KB: c_long = 64;
    lastwrite_runtime::forgo_huge_pages();
    mimalloc::option_set(mimalloc::sys::mi_option_arena_purge_min_size, SMALLEST_PURGE_KB);
}

async fn run_sentinel(os: Os, boot: Boot) -> io::Result<Exit> {
    const NO_FILE: &str = "Sentinel needs config file on disk to save state. Exiting...";
    let Boot { config, entropy, process_id, bugs, profile, .. } = boot;
    let file = config.file.clone().ok_or_else(|| io::Error::other(NO_FILE))?;
    let controlled = Controlled::start(&os, &config)?;
    let boot =
        lastwrite_sentinel::Boot { config, entropy, process_id, observer: None, bugs, profile };
    Ok(match controlled {
        Some(machine) => watch(machine, boot, file).await,
        None => watch(os, boot, file).await,
    })
}
