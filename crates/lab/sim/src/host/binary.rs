//! A host whose process is a real Redis or Valkey.

use std::future::pending;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use lastwrite_config::Config;
use lastwrite_foreign::{Activity, Launch, Pid};
use lastwrite_ledger::{Exit, Sighting, SimEvent};
use lastwrite_scenario::{Binary, Dataset};

use super::Host;
use crate::RunError;
use crate::disk::ROOT;
use crate::machine::SimMachine;
use crate::net::PORT;

/// The path is relative, so that it names no real file should the server ever run unconfined.
const ARGUMENTS: [&str; 3] = ["redis-server", "redis.conf", "--sentinel"];

/// Our table knows both names of these, and writes the new one.
const RENAMED_IN_7: [(&str, &str); 4] = [
    ("busy-reply-threshold", "lua-time-limit"),
    ("hash-max-listpack-", "hash-max-ziplist-"),
    ("list-max-listpack-", "list-max-ziplist-"),
    ("zset-max-listpack-", "zset-max-ziplist-"),
];

/// These lines say where every server runs. Its crash report would only probe the real machine.
pub(super) fn placement() -> String {
    format!("port {PORT}\ndir {ROOT}\nprotected-mode no\ncrash-log-enabled no\n")
}

fn with_former_name(line: &[u8]) -> Vec<u8> {
    let renamed = RENAMED_IN_7.iter().find_map(|(name, former)| {
        Some([former.as_bytes(), line.strip_prefix(name.as_bytes())?].concat())
    });
    renamed.unwrap_or_else(|| line.to_vec())
}

impl Host {
    pub(super) fn binary_config_file(&self, binary: &Binary, config: &Config) -> Vec<u8> {
        let mut ours = placement();
        // The replicas are compared by `DEBUG DIGEST`.
        if !binary.release.is_redis_before(7, 0) && !config.is_given("enable-debug-command") {
            ours += "enable-debug-command yes\n";
        }
        let scenario = &self.context.scenario;
        if scenario.cluster.is_some() {
            ours += "cluster-enabled yes\n";
        }
        if scenario.hostnames {
            ours += &format!("replica-announce-ip {}\n", self.name);
        }
        if scenario.dataset.is_some() {
            ours +=
                &format!("loading-process-events-interval-bytes {}\n", Dataset::BLOCK_BYTES / 4);
        }
        let mut given = config.portable_file(false);
        if binary.release.is_redis_before(7, 0) {
            given =
                given.split_inclusive(|byte| *byte == b'\n').flat_map(with_former_name).collect();
        }
        [given, config.lines_of_other_releases(), ours.into()].concat()
    }

    pub(super) async fn run_binary(
        self: Rc<Self>,
        binary: Arc<Binary>,
        machine: SimMachine,
    ) -> Exit {
        let mut rng = self.entropy.borrow_mut().fork();
        let pid = Pid(rng.u32(100..30_000));
        let is_sentinel = self.config.borrow().sentinel.is_some();
        let arguments = &ARGUMENTS[..if is_sentinel { 3 } else { 2 }];
        self.tap.borrow_mut().begin_process(pid);
        let (program, directory) = (binary.path.as_path(), Path::new(ROOT));
        let launch = Launch { program, arguments, directory, pid, rng };
        match lastwrite_foreign::run(machine, launch).await {
            Ok(ended) => {
                self.catch_up_tap();
                self.tap.borrow().exit(ended)
            }
            Err(why) => {
                let server = format!("{} on {}", binary.release, self.name);
                let _ = self.context.failure.set(RunError::Binary { server, why });
                pending().await
            }
        }
    }

    pub(crate) fn observe_binary(&self, process: Pid, activity: Activity<'_>) {
        let (ledger, tell) =
            (&mut self.context.ledger.borrow_mut(), &mut |it: Sighting<'_>| self.tell(it));
        self.tap.borrow_mut().observe(ledger, self.now(), tell, process, activity);
    }

    /// The tap reads a turn of the server as a whole, and the process is about to end in one.
    pub(crate) fn catch_up_tap(&self) {
        if self.program.borrow().binary().is_some() {
            let (ledger, tell) =
                (&mut self.context.ledger.borrow_mut(), &mut |it: Sighting<'_>| self.tell(it));
            self.tap.borrow_mut().catch_up(ledger, self.now(), tell);
        }
    }

    fn tell(&self, sighting: Sighting<'_>) {
        let (context, node) = (&self.context, self.node);
        match sighting {
            Sighting::Log(text) => context.emit(SimEvent::Log(node, text)),
            Sighting::Node(event) => context.emit(SimEvent::Node(node, event, self.wall_clock())),
            Sighting::Sentinel(event) => context.emit(SimEvent::Sentinel(node, event)),
            Sighting::CrashPoint(point) => {
                self.process().iter().for_each(|process| self.reach(process, point));
            }
        }
    }
}
