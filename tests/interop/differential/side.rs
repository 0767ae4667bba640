//! One of the servers under comparison, and all that can be seen of it.

use lastwrite_resp::{Frame, OwnedArgs, encode_command};
use lastwrite_testkit::servers::{Client, Program, Server};

use super::leeway::steady;

/// Redis notices that a blocked client has timed out `hz` times a second.
const FLAGS: &str = "--hz 500 --proto-max-bulk-len 1mb --locale-collate C";
/// Those that the templates use.
const DATABASES: [u32; 2] = [0, 1];

pub(super) struct Side {
    pub(super) server: Server,
    pub(super) client: Client,
}

impl Side {
    pub(super) fn start(program: Program, flags: &str) -> Self {
        let server = Server::start(program, &format!("{FLAGS} {flags}"));
        // A key that is due then goes only when a command meets it, which both servers do alike.
        server.run("DEBUG SET-ACTIVE-EXPIRE 0");
        Self { client: server.client(), server }
    }

    /// Starts afresh, with no keys and a new connection.
    pub(super) fn reset(&mut self, protocol: u32) {
        self.client = self.server.client();
        self.client.run("FLUSHALL");
        self.client.run(&format!("HELLO {protocol}"));
    }

    pub(super) fn send(&mut self, commands: &[OwnedArgs]) {
        let mut requests = Vec::new();
        for command in commands {
            encode_command(&mut requests, &Vec::from_iter(command.args().iter()));
        }
        self.client.send_bytes(&requests).unwrap();
    }

    pub(super) fn replies(&mut self, count: usize) -> Vec<Vec<u8>> {
        (0..count).map(|_| self.client.receive_bytes().unwrap()).collect()
    }
}

/// Hears a server's keyspace notifications.
pub(super) struct Listener {
    subscriber: Client,
    control: Client,
}

impl Listener {
    pub(super) fn to(server: &Server) -> Self {
        let (mut subscriber, mut control) = (server.client(), server.client());
        control.run("CONFIG SET notify-keyspace-events EAnm");
        subscriber.run("PSUBSCRIBE *");
        Self { subscriber, control }
    }

    /// The events since the last call, by key. A command on many keys may take them in any order.
    pub(super) fn events(&mut self) -> Vec<(String, String)> {
        self.control.run("PUBLISH end end");
        let mut next = || {
            let message = elements(self.subscriber.receive().unwrap());
            let event = text(&message[2]).strip_prefix("__keyevent@")?.replace("__", "");
            Some((text(&message[3]), event))
        };
        let mut events: Vec<_> = std::iter::from_fn(&mut next).collect();
        events.sort_by(|a, b| a.0.cmp(&b.0));
        events
    }

    /// What counts towards a save point.
    pub(super) fn changes(&mut self) -> i64 {
        let info = self.control.text("INFO persistence");
        let count = info.lines().find_map(|line| line.strip_prefix("rdb_changes_since_last_save:"));
        count.unwrap().parse().unwrap()
    }
}

/// Each live key with its value, its deadline and, for a stream, its groups.
pub(super) fn contents(server: &Server, with_groups: bool) -> Vec<(u32, String, Vec<Frame>)> {
    let (mut client, mut contents) = (server.client(), Vec::new());
    for db in DATABASES {
        client.run(&format!("SELECT {db}"));
        for key in elements(client.run("KEYS *")) {
            let Frame::Bulk(name) = &key else { panic!("{key:?} is no key") };
            let mut facts =
                vec![value(&mut client, name), client.call_with(&[b"PEXPIRETIME", name])];
            if with_groups {
                let args: [&[u8]; _] = [b"XINFO", b"STREAM", name, b"FULL", b"COUNT", b"0"];
                facts.push(steady(&client.call_with(&args)));
            }
            contents.push((db, text(&key), facts));
        }
    }
    contents.sort_by(|a, b| (a.0, &a.1).cmp(&(b.0, &b.1)));
    contents
}

/// A listpack drops the sign of a zero score, and a copy of a sorted set may have another encoding.
/// So that type is compared by its members and scores, and most others by their digests.
fn value(client: &mut Client, key: &[u8]) -> Frame {
    if let Frame::Array(fields) = client.call_with(&[b"HKEYS", key]) {
        return fields_with_deadlines(client, key, fields);
    }
    match client.call_with(&[b"ZRANGE", key, b"0", b"-1", b"WITHSCORES"]) {
        Frame::Array(mut parts) => {
            let scores = parts.iter_mut().skip(1).step_by(2);
            scores
                .filter(|score| text(score) == "-0")
                .for_each(|score| *score = Frame::Bulk(b"0".into()));
            Frame::Array(parts)
        }
        _ => client.call_with(&[b"DEBUG", b"DIGEST-VALUE", key]),
    }
}

fn fields_with_deadlines(client: &mut Client, key: &[u8], mut fields: Vec<Frame>) -> Frame {
    fields.sort_by_key(text);
    let names = fields
        .iter()
        .filter_map(|it| if let Frame::Bulk(name) = it { Some(&name[..]) } else { None });
    let (names, count) = (Vec::from_iter(names), fields.len().to_string());
    let values = client.call_with(&[&[b"HMGET", key], &names[..]].concat());
    let head: [&[u8]; _] = [b"HPEXPIRETIME", key, b"FIELDS", count.as_bytes()];
    let deadlines = match client.call_with(&[&head, &names[..]].concat()) {
        // Redis 7.2 has none.
        Frame::Error(_) => Frame::Array(vec![Frame::Integer(-1); names.len()]),
        deadlines => deadlines,
    };
    Frame::Array(vec![Frame::Array(fields), values, deadlines])
}

fn elements(reply: Frame) -> Vec<Frame> {
    let Frame::Array(elements) = reply else { panic!("{reply:?} is not an array") };
    elements
}

fn text(reply: &Frame) -> String {
    let Frame::Bulk(bytes) = reply else { panic!("{reply:?} is not a string") };
    bytes.escape_ascii().to_string()
}
