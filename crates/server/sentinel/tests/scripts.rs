//! Drives one bare Sentinel through the scripts in `scripts/`. They play every other host.
//!
//! | Input | Effect |
//! |---|---|
//! | `conf LINE` | Adds `sentinel LINE` to the file |
//! | `boot` | Starts a new process from the file. The former one is lost, as in a crash |
//! | `info HOST NAME:VALUE...` | Sets these fields of the host's `INFO`. A `+` stands for a space |
//! | `answer HOST COMMAND WORD...` | Gives the host its reply to this command, from now on |
//! | `down HOST`, `up HOST` | Ends the host's connections and refuses new ones, or accepts them |
//! | `disk fails`, `disk works` | Decides how saves go |
//! | `client WORD...` | Sends a command to the Sentinel |
//! | `wait MS`, `tick`, `until EVENT` | Lets time pass |
//!
//! Hosts answer at once, except that `SENTINEL` and `LOSSLESS` wait for an `answer`. The output has
//! the log, the saves, the replies to the client, and the requests that are not routine. A request
//! that repeats the last one to its host is not shown. `ID1` stands for an id of forty ones.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use lastwrite_base::{Now, UnixMillis, Uptime};
use lastwrite_config::{Config, SentinelFile};
use lastwrite_resp::{Frame, encode_command};
use lastwrite_sentinel::{Action, Boot, ConnectionId, Sentinel};
use lastwrite_testkit::script::run_scripts;

const ROUTINE: [&str; 8] =
    ["CLIENT", "CONFIG", "EXEC", "INFO", "MULTI", "PING", "PUBLISH", "SUBSCRIBE"];
const LONGEST_WAIT: Duration = Duration::from_secs(60);

#[test]
fn scripts() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/scripts");
    run_scripts(&folder, World::default, |world, input| {
        let ids = || (1..=5).map(|n| (format!("ID{n}"), n.to_string().repeat(40)));
        let input = ids().fold(input.to_owned(), |text, (name, id)| text.replace(&name, &id));
        world.apply(&input.split(' ').collect::<Vec<_>>());
        let output = std::mem::take(&mut world.output);
        ids().fold(output, |text, (name, id)| text.replace(&id, &name))
    });
}

#[derive(Default)]
struct World {
    sentinel: Option<Sentinel>,
    client: Option<ConnectionId>,
    now: Duration,
    file: Vec<u8>,
    does_disk_fail: bool,
    hosts: BTreeMap<String, Host>,
    output: String,
}

#[derive(Default)]
struct Host {
    is_down: bool,
    info: BTreeMap<String, String>,
    answers: BTreeMap<String, Vec<u8>>,
    /// Each connection has the names of the commands that wait on it.
    connections: BTreeMap<ConnectionId, VecDeque<String>>,
    last_shown: String,
}

impl World {
    fn apply(&mut self, words: &[&str]) {
        match *words {
            ["conf", ref line @ ..] => {
                self.file.extend(format!("sentinel {}\n", line.join(" ")).bytes());
            }
            ["boot"] => self.boot(),
            ["info", host, ref fields @ ..] => {
                for (name, value) in fields.iter().map(|field| field.split_once(':').unwrap()) {
                    self.host(host).info.insert(name.to_owned(), value.replace('+', " "));
                }
            }
            ["answer", host, command, ref reply @ ..] => {
                self.host(host).answers.insert(command.to_owned(), encode_reply(reply));
            }
            ["down", host] => self.host(host).is_down = true,
            ["up", host] => self.host(host).is_down = false,
            ["disk", state @ ("fails" | "works")] => self.does_disk_fail = state == "fails",
            ["client", ref command @ ..] => {
                let (client, mut bytes) = (self.client.unwrap(), Vec::new());
                encode_command(&mut bytes, &Vec::from_iter(command.iter().map(|it| it.as_bytes())));
                self.sentinel().connections().received(client, &bytes);
            }
            ["tick"] => self.tick(),
            ["wait", millis] => {
                let end = self.now + Duration::from_millis(millis.parse().unwrap());
                while self.sentinel().next_deadline().0 <= end {
                    self.tick();
                }
                self.now = end;
            }
            ["until", event] => {
                let end = self.now + LONGEST_WAIT;
                while !self.output.contains(&format!(" {event} ")) {
                    assert!(self.now < end, "there was no {event}, but only:\n{}", self.output);
                    self.tick();
                }
            }
            _ => panic!("{words:?} is not an input"),
        }
        if self.sentinel.is_some() {
            self.settle();
        }
    }

    fn sentinel(&mut self) -> &mut Sentinel {
        self.sentinel.as_mut().expect("the script has booted a Sentinel")
    }

    fn host(&mut self, name: &str) -> &mut Host {
        self.hosts.entry(name.to_owned()).or_default()
    }

    fn clocks(&self) -> Now {
        Now { uptime: Uptime(self.now), wall: UnixMillis(self.now.as_millis() as i64) }
    }

    fn show(&mut self, line: String) {
        self.output += &format!("{:.2} {line}\n", self.now.as_secs_f64());
    }

    fn boot(&mut self) {
        let args = ["sentinel.conf", "--sentinel"].map(String::from);
        let config = Config::from_args(&args, |_| Ok(self.file.clone())).unwrap();
        let (bugs, profile) = Default::default();
        let boot =
            Boot { config, entropy: [0x11; 32], process_id: 1, observer: None, bugs, profile };
        self.sentinel = Some(Sentinel::new(boot, self.clocks()));
        self.client = Some(self.sentinel().accepted(loopback(), loopback()));
        self.hosts.values_mut().for_each(|host| host.connections.clear());
    }

    fn tick(&mut self) {
        self.now = self.sentinel().next_deadline().0;
        self.settle();
    }

    /// Takes turns as the runtime does, until nothing more can happen at this instant.
    fn settle(&mut self) {
        loop {
            let now = self.clocks();
            self.sentinel().advance(now);
            while let Some(action) = self.sentinel().poll_action() {
                self.carry_out(action);
            }
            while let Some(id) = self.sentinel().connections().poll_writable() {
                self.deliver(id);
            }
            let sentinel = self.sentinel.as_mut().unwrap();
            self.hosts.values_mut().for_each(|host| host.respond(sentinel));
            if sentinel.next_deadline() > now.uptime {
                return;
            }
        }
    }

    fn carry_out(&mut self, action: Action) {
        match action {
            Action::Dial(id, to) => {
                self.host(&to.host).connections.insert(id, VecDeque::new());
                self.sentinel().connections().connected(id, loopback());
            }
            Action::Close(id) => {
                self.hosts.values_mut().for_each(|it| _ = it.connections.remove(&id))
            }
            Action::Save(_) if self.does_disk_fail => {
                self.sentinel().saved(Err(io::Error::other("no space")));
            }
            Action::Save(file) => {
                self.file = file.rewrite(&self.file);
                self.show(summary(&file));
                self.sentinel().saved(Ok(()));
            }
            Action::Log(line) if line.text.ends_with("saved on disk") => {}
            Action::Log(line) => self.show(line.text),
            Action::Exit(exit) => self.show(format!("exit {exit:?}")),
        }
    }

    fn deliver(&mut self, id: ConnectionId) {
        while let Some((frame, len)) =
            Frame::parse(self.sentinel().connections().output(id)).unwrap()
        {
            self.sentinel().connections().sent(id, len);
            let text = words_of(&frame);
            let callee = self.hosts.iter_mut().find(|it| it.1.connections.contains_key(&id));
            let Some((name, host)) = callee else {
                self.show(format!("client <- {text}"));
                continue;
            };
            let command = text.split(' ').next().unwrap();
            host.connections.get_mut(&id).unwrap().push_back(command.to_owned());
            if !host.is_down && !ROUTINE.contains(&command) && host.last_shown != text {
                let line = format!("{name} <- {text}");
                host.last_shown = text;
                self.show(line);
            }
        }
    }
}

impl Host {
    fn respond(&mut self, sentinel: &mut Sentinel) {
        if self.is_down {
            self.last_shown.clear();
            let ended = std::mem::take(&mut self.connections).into_keys();
            return ended.for_each(|id| sentinel.connections().output_failed(id));
        }
        let info: String = self.info.iter().map(|it| format!("{}:{}\r\n", it.0, it.1)).collect();
        for (id, waiting) in &mut self.connections {
            while let Some(command) = waiting.front() {
                let reply = match (self.answers.get(command), command.as_str()) {
                    (Some(answer), _) => answer.clone(),
                    (None, "SENTINEL" | "LOSSLESS") => break,
                    (None, "INFO") => format!("${}\r\n{info}\r\n", info.len()).into(),
                    (None, "PING") => b"+PONG\r\n".into(),
                    (None, "PUBLISH") => b":1\r\n".into(),
                    (None, _) => b"+OK\r\n".into(),
                };
                sentinel.connections().received(*id, &reply);
                waiting.pop_front();
            }
        }
    }
}

/// `+OK` and `-ERR why` stand for themselves. Other words make an array of integers and strings.
fn encode_reply(words: &[&str]) -> Vec<u8> {
    if words[0].starts_with(['+', '-']) {
        return format!("{}\r\n", words.join(" ")).into();
    }
    let item = |word: &&str| match word.parse::<i64>() {
        Ok(number) => format!(":{number}\r\n"),
        Err(_) => format!("${}\r\n{word}\r\n", word.len()),
    };
    format!("*{}\r\n{}", words.len(), words.iter().map(item).collect::<String>()).into()
}

fn words_of(frame: &Frame) -> String {
    match frame {
        Frame::Simple(text) | Frame::Error(text) => text.clone(),
        Frame::Integer(number) => number.to_string(),
        Frame::Bulk(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        Frame::Array(items) => items.iter().map(words_of).collect::<Vec<_>>().join(" "),
        other => format!("{other:?}"),
    }
}

fn summary(file: &SentinelFile) -> String {
    let group = file.groups.values().next().expect("the script monitors a master");
    let replicas: Vec<_> = group.replicas.iter().map(|it| it.host.as_str()).collect();
    format!(
        "save: epoch {}, voted in {}, master {} since {}, replicas [{}], {} peers",
        file.current_epoch,
        group.leader_epoch,
        group.master.as_ref().unwrap().host,
        group.config_epoch,
        replicas.join(" "),
        group.sentinels.len(),
    )
}

fn loopback() -> SocketAddr {
    ([127, 0, 0, 1], 26379).into()
}
