//! Gives a node one line of a script, and tells what the node does, in order.
//!
//! | Input | Meaning |
//! |---|---|
//! | `config NAME VALUE` | Sets a directive for the next boot |
//! | `boot` | Starts a process on the files that there are, and finishes its jobs |
//! | `PEER: WORDS` | That peer sends a command, over a new connection the first time |
//! | `PEER= "BYTES"` | That peer sends these bytes |
//! | `close PEER` | That peer hangs up |
//! | `dialled` | The node has reached its master, which is the peer `master` |
//! | `wait MILLISECONDS` | Time passes, in one step |
//! | `finish` | The background jobs end, and so do those that follow from them |
//! | `fail VERB` | The next `write`, `fsync` or `rename` fails |
//! | `tear FILE BYTES` | The file loses its last bytes |

use std::collections::BTreeMap;
use std::mem;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use lastwrite_base::{Level, Now, UnixMillis, Uptime};
use lastwrite_config::Config;
use lastwrite_resp::{encode_command, split_args};

use super::disk::{self, Disk};
use crate::{Action, Boot, ClientId, Job, Node};

const ADDRESS: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 6379);

#[derive(Default)]
pub(super) struct Rig {
    config: Config,
    disk: Disk,
    node: Option<Node>,
    boots: u8,
    millis: u64,
    peers: BTreeMap<String, ClientId>,
    background: Vec<Job>,
    output: Vec<String>,
}

impl Rig {
    pub(super) fn apply(&mut self, input: &str) -> String {
        let words = split_args(input.as_bytes()).unwrap();
        let words: Vec<_> = words.iter().map(Vec::as_slice).collect();
        let word = |index: usize| str::from_utf8(words[index]).unwrap();
        match word(0) {
            "config" => self.config.set_line(word(1), word(2)).unwrap(),
            "boot" => self.boot(),
            "close" => {
                let id = self.peer(word(1));
                self.node().input_ended(id);
            }
            "dialled" => {
                let id = self.node().dialled(ADDRESS, ADDRESS).unwrap();
                self.peers.insert("master".to_owned(), id);
            }
            "wait" => self.millis += word(1).parse::<u64>().unwrap(),
            "finish" => self.finish_jobs(),
            "fail" => self.disk.failing = Some(word(1).to_owned()),
            "tear" => {
                let (_, file) =
                    self.disk.files.iter_mut().find(|it| disk::name(it.0) == word(1)).unwrap();
                file.truncate(file.len() - word(2).parse::<usize>().unwrap());
            }
            peer => {
                let mut bytes = Vec::new();
                if peer.ends_with(':') {
                    encode_command(&mut bytes, &words[1..])
                } else {
                    bytes.extend(words[1])
                }
                let id = self.peer(peer.strip_suffix([':', '=']).expect("an input that is known"));
                self.node().received(id, &bytes);
            }
        }
        self.settle();
        mem::take(&mut self.output).join("\n")
    }

    fn boot(&mut self) {
        self.boots += 1;
        let (config, entropy) = (self.config.clone(), [self.boots; 32]);
        let (observer, bugs, profile) = Default::default();
        let boot = Boot {
            config,
            entropy,
            process_id: 1,
            observer,
            bugs,
            profile,
            host: Default::default(),
        };
        (self.peers, self.background) = Default::default();
        self.node = Some(Node::new(boot, self.now(), Box::new(Uptime::default)));
        self.settle();
        self.finish_jobs();
    }

    fn finish_jobs(&mut self) {
        while !self.background.is_empty() {
            let job = self.background.remove(0);
            self.run(job, "background: ");
            self.settle();
        }
    }

    /// Does what the runtime's loop does, until the node has nothing to do at this time.
    fn settle(&mut self) {
        let now = self.now();
        while self.node.is_some() {
            self.node().listen(now);
            self.carry_out_actions();
            let Some(node) = &mut self.node else { return };
            node.advance(now);
            if self.carry_out_actions() {
                continue;
            }
            self.send_output();
            if self.node().next_deadline().is_none_or(|deadline| deadline > now.uptime) {
                return;
            }
        }
    }

    /// Returns whether the node stood still, or has ended.
    fn carry_out_actions(&mut self) -> bool {
        let mut stood_still = false;
        while let Some(action) = self.node.as_mut().and_then(Node::poll_action) {
            stood_still |= matches!(action, Action::Run(_) | Action::Exit(_));
            match action {
                Action::Run(job) => self.run(job, ""),
                Action::Spawn(job) => self.background.push(job),
                Action::Cancel(id) => self.background.retain(|job| job.id != id),
                Action::Dial(Some(master)) => self.output.push(format!("dial {}", master.host)),
                Action::Close(id) => {
                    let closed = self.peers.extract_if(.., |_, peer| *peer == id);
                    self.output.extend(closed.map(|(name, _)| format!("close {name}")));
                }
                Action::Log(line) if line.level == Level::Warning => {
                    self.output.push(format!("warn: {}", line.text))
                }
                Action::Dial(None) | Action::Log(_) => {}
                Action::Exit(_) => {
                    self.output.push("exit".to_owned());
                    self.node = None;
                }
            }
        }
        stood_still
    }

    fn run(&mut self, job: Job, prefix: &str) {
        let (id, result, now) = (job.id, self.disk.run(job), self.now());
        self.output.extend(self.disk.done.drain(..).map(|step| format!("{prefix}{step}")));
        self.node().job_done(id, result, now);
    }

    fn send_output(&mut self) {
        while let Some(id) = self.node().poll_writable() {
            let name = self.peers.iter().find(|(_, peer)| **peer == id).unwrap().0.clone();
            while let bytes @ [_, ..] = &self.node().output(id).to_vec()[..] {
                // Nothing is left of a keepalive, or of the length before a snapshot.
                let text = Some(shown(bytes)).filter(|text| !text.is_empty());
                self.output.extend(text.map(|text| format!("{name} <- {text}")));
                self.node().sent(id, bytes.len());
            }
        }
    }

    fn peer(&mut self, name: &str) -> ClientId {
        let node = self.node.as_mut().expect("the node runs");
        *self.peers.entry(name.to_owned()).or_insert_with(|| node.accepted(ADDRESS, ADDRESS))
    }

    fn node(&mut self) -> &mut Node {
        self.node.as_mut().expect("the node runs")
    }

    fn now(&self) -> Now {
        let wall = UnixMillis(1_000_000_000_000 + self.millis as i64);
        Now { uptime: Uptime(Duration::from_millis(self.millis)), wall }
    }
}

/// RESP without its lengths, with `|` before each command. A snapshot is only named.
pub(super) fn shown(bytes: &[u8]) -> String {
    let rdb = bytes.windows(9).position(|it| it == b"REDIS0011");
    let text = String::from_utf8_lossy(&bytes[..rdb.unwrap_or(bytes.len())]);
    let is_length =
        |line: &str, mark| line.strip_prefix(mark).is_some_and(|it| it.parse::<u32>().is_ok());
    let words = text.lines().filter(|line| !is_length(line, '$'));
    let words = words.map(|line| if is_length(line, '*') { "|" } else { line });
    let shown = words.chain(rdb.map(|_| "(RDB)")).collect::<Vec<_>>().join(" ");
    shown.trim_start_matches("| ").to_owned()
}
