//! The load: `redis-benchmark` at full speed, or one client that times each reply.

use std::process::{Child, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use lastwrite_resp::{Frame, encode_command};
use lastwrite_testkit::servers::Server;

use crate::meter::{seconds, timed};

/// No background work that is measured here takes nearly this long.
const PATIENCE: Duration = Duration::from_secs(120);
const BATCH_LEN: usize = 100;

/// `redis-benchmark`, until this is dropped.
pub(crate) struct Flood(Child);

impl Flood {
    pub(crate) fn start(server: &Server, flags: &str) -> Self {
        let mut command = server.benchmark_command(&format!("{flags} -n 200000000"));
        let flood = Self(command.stdout(Stdio::null()).spawn().unwrap());
        sleep(Duration::from_millis(500));
        flood
    }
}

impl Drop for Flood {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

pub(crate) fn request(words: &[&[u8]]) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_command(&mut bytes, words);
    bytes
}

/// Sends the commands in small pipelined batches. Returns the longest wait for one, in ms.
pub(crate) fn fill(server: &Server, commands: impl Iterator<Item = Vec<u8>>) -> f64 {
    let (mut client, mut commands, mut longest) = (server.client(), commands.peekable(), 0f64);
    while commands.peek().is_some() {
        let mut batch = Vec::new();
        let add = |command| batch.extend(command);
        let count = commands.by_ref().take(BATCH_LEN).map(add).count();
        longest = longest.max(seconds(|| {
            client.send_bytes(&batch).unwrap();
            assert!((0..count).all(|_| !matches!(client.receive().unwrap(), Frame::Error(_))));
        }));
    }
    longest * 1000.0
}

/// Work that a server does in the background.
pub(crate) struct Chore<'a> {
    server: &'a Server,
    command: String,
    /// The lines of `INFO` that say that it has succeeded.
    done: [&'static str; 2],
}

impl<'a> Chore<'a> {
    pub(crate) fn save(server: &'a Server) -> Self {
        let done = ["rdb_bgsave_in_progress:0", "rdb_last_bgsave_status:ok"];
        Self { server, command: "BGSAVE".to_owned(), done }
    }

    pub(crate) fn rewrite(server: &'a Server) -> Self {
        let done = ["aof_rewrite_in_progress:0", "aof_last_bgrewrite_status:ok"];
        Self { server, command: "BGREWRITEAOF".to_owned(), done }
    }

    pub(crate) fn resync(replica: &'a Server, master: &Server) -> Self {
        let command = format!("REPLICAOF 127.0.0.1 {}", master.port);
        Self { server: replica, command, done: ["master_link_status:up", "loading:0"] }
    }

    /// Returns the wait for the command's reply, in ms. A snapshot is taken before that.
    pub(crate) fn begin(&self) -> f64 {
        let mut client = self.server.client();
        client.run("PING");
        seconds(|| client.run(&self.command)) * 1000.0
    }

    /// Calls `meanwhile` again and again. Returns what `begin` does, and the seconds to the end.
    pub(crate) fn run(&self, mut meanwhile: impl FnMut()) -> (f64, f64) {
        let (mut client, start) = (self.server.client(), Instant::now());
        timed(|| {
            let pause = self.begin();
            loop {
                meanwhile();
                let info = client.text("INFO persistence replication");
                if self.done.iter().all(|done| info.lines().any(|line| line == *done)) {
                    return pause;
                }
                assert!(start.elapsed() < PATIENCE, "{} has not ended: {info}", self.command);
            }
        })
    }

    pub(crate) fn run_alone(&self) -> (f64, f64) {
        self.run(|| sleep(Duration::from_millis(5)))
    }

    /// The longest wait, in ms, of a client of `server` that sends one write after another.
    pub(crate) fn longest_stall(&self, server: &Server, mut write: impl FnMut() -> String) -> f64 {
        let (mut client, mut longest) = (server.client(), 0f64);
        let (pause, _) = self.run(|| {
            let start = Instant::now();
            while start.elapsed() < Duration::from_millis(50) {
                let command = write();
                longest = longest.max(seconds(|| client.run(&command)) * 1000.0);
            }
        });
        if self.server.port == server.port { longest.max(pause) } else { longest }
    }
}
