//! Conversations with servers, in `transcripts/`. Each is held with our server and, as an interop
//! test, with Redis, which shows that the expected replies are Redis's.
//!
//! | Line | Meaning |
//! |---|---|
//! | `start a FLAGS` | Starts server `a`. Later on, `$a` is its port |
//! | `a1 COMMAND => REPLY` | Client 1 of `a` gets a reply that matches this glob pattern |
//! | `a1 COMMAND ~> REPLY` | It does so eventually, if it asks again and again |
//! | `a1 COMMAND`, `a1 => REPLY` | It only sends, or only receives |
//! | `a1 hangs up` | It closes its connection |
//!
//! `; ` separates commands that are sent together, and their replies.

use std::collections::BTreeMap;

use lastwrite_resp::{Frame, glob_matches};
use lastwrite_testkit::servers::{Client, Program, Server, wait_until};

macro_rules! transcripts {
    ($($name:ident),*) => {
        $(#[test]
        fn $name() {
            hold(Program::Lastwrite, include_str!(concat!("transcripts/", stringify!($name), ".txt")));
        })*

        mod interop {
            $(#[test]
            #[ignore = "needs Redis"]
            fn $name() {
                super::hold(super::Program::Redis, include_str!(concat!("transcripts/", stringify!($name), ".txt")));
            })*
        }
    };
}

transcripts!(
    administration,
    connections,
    eviction,
    failover,
    notifications,
    observation,
    pause,
    pubsub,
    replication,
    resync,
    blocking,
    scripts,
    sentinel_requests,
    sentinel,
    slow_scripts,
    shutdown,
    streams,
    transactions
);

fn hold(program: Program, transcript: &str) {
    let mut servers: BTreeMap<String, Server> = BTreeMap::new();
    let mut clients: BTreeMap<String, Client> = BTreeMap::new();
    for (number, line) in (1..).zip(transcript.lines()) {
        let with_port = |line: String, (name, server): (&String, &Server)| {
            line.replace(&format!("${name}"), &server.port.to_string())
        };
        let line = servers.iter().fold(line.to_owned(), with_port);
        match line.split_once(' ') {
            None | Some(("#", _)) => {}
            Some(("start", rest)) => {
                let server = match &rest[1..] {
                    flags @ " --sentinel" => Server::start_with_file(program, "", flags),
                    flags => Server::start(program, flags),
                };
                servers.insert(rest[..1].to_owned(), server);
            }
            Some((name, "hangs up")) => _ = clients.remove(name),
            Some((name, exchange)) => {
                let client =
                    clients.entry(name.to_owned()).or_insert_with(|| servers[&name[..1]].client());
                play(client, exchange, &format!("line {number}: {line}"));
            }
        }
    }
}

fn play(client: &mut Client, exchange: &str, place: &str) {
    let matches = |reply: &str, pattern: &str| {
        glob_matches(pattern.trim().replace('\\', "\\\\").as_bytes(), reply.as_bytes(), false)
    };
    if let Some((commands, pattern)) = exchange.split_once("=>") {
        let reply = call(client, commands);
        assert!(matches(&reply, pattern), "{place}\ngot: {reply}");
    } else if let Some((commands, pattern)) = exchange.split_once("~>") {
        wait_until(place, || matches(&call(client, commands), pattern));
    } else {
        send(client, exchange);
    }
}

fn send(client: &mut Client, commands: &str) {
    if !commands.is_empty() {
        client.send_bytes(format!("{}\r\n", commands.replace("; ", "\r\n")).as_bytes()).unwrap();
    }
}

fn call(client: &mut Client, commands: &str) -> String {
    send(client, commands);
    let replies = commands.split("; ").map(|_| match client.receive() {
        Ok(frame) => show(&frame),
        Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => "silence".to_owned(),
        Err(_) => "closed".to_owned(),
    });
    replies.collect::<Vec<_>>().join("; ")
}

fn show(frame: &Frame) -> String {
    match frame {
        Frame::Simple(text) => format!("+{text}"),
        Frame::Error(text) => format!("-{text}"),
        Frame::Integer(number) => format!(":{number}"),
        Frame::Bulk(bytes) => bytes.escape_ascii().to_string(),
        Frame::Verbatim(text) => text.clone(),
        Frame::Null => "nil".to_owned(),
        Frame::Array(items) => {
            format!("({})", items.iter().map(show).collect::<Vec<_>>().join(", "))
        }
        Frame::Push(items) => format!(">{}", show(&Frame::Array(items.clone()))),
        Frame::Map(pairs) => {
            let pairs = pairs.iter().map(|(key, value)| format!("{}: {}", show(key), show(value)));
            format!("{{{}}}", pairs.collect::<Vec<_>>().join(", "))
        }
        other => format!("{other:?}"),
    }
}
