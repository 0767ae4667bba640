//! A keyspace with one connection and a clock that tests set.

use lastwrite_base::UnixMillis;
use lastwrite_commands::{
    Blocked, Call, Counters, Effects, Error, Expiry, Handler, ServerCommand, Settings, Topic,
    flush_all, lookup,
};
use lastwrite_resp::{Args, Frame, OwnedArgs, Protocol, Reply, quote, split_args};
use lastwrite_store::{DbIndex, Keyspace};
use proptest::test_runner::{Config, RngSeed};

pub(crate) struct Harness {
    pub(crate) keyspace: Keyspace,
    pub(crate) db: DbIndex,
    pub(crate) now: UnixMillis,
    pub(crate) expiry: Expiry,
    pub(crate) protocol: Protocol,
    pub(crate) settings: Settings,
    /// Those of the last command.
    pub(crate) effects: Effects,
    pub(crate) counters: Counters,
    rng: fastrand::Rng,
}

impl Harness {
    /// A master whose clock says 1,000,000 ms.
    pub(crate) fn new() -> Self {
        let mut effects = Effects::default();
        effects.set_recording(true);
        Self {
            keyspace: Keyspace::new(16, [1; 16]),
            db: DbIndex(0),
            now: UnixMillis(1_000_000),
            expiry: Expiry::Delete,
            protocol: Protocol::Resp2,
            settings: Settings { max_bulk_len: 1 << 20, ..Settings::default() },
            effects,
            counters: Counters::default(),
            rng: fastrand::Rng::with_seed(1),
        }
    }

    /// Runs lines of the form `command => reply => log => log`. Where a line gives no log, the
    /// command must have none; `same` stands for the command itself.
    #[track_caller]
    pub(crate) fn check(&mut self, script: &str) -> &mut Self {
        for line in script.lines().map(str::trim).filter(|line| !line.is_empty()) {
            let mut parts = line.split("=>").map(str::trim);
            let (command, reply) = (parts.next().unwrap(), parts.next().unwrap());
            assert_eq!(show(&self.frame(command)), reply, "the reply to {command}");
            let expected: Vec<_> =
                parts.map(|log| words(if log == "same" { command } else { log })).collect();
            let logged: Vec<_> = self.logged().into_iter().map(|(_, args)| args).collect();
            assert_eq!(logged, expected, "the log of {command}");
        }
        self
    }

    pub(crate) fn wait(&mut self, millis: i64) -> &mut Self {
        self.now.0 += millis;
        self
    }

    pub(crate) fn frame(&mut self, command: &str) -> Frame {
        let reply = self.run(words(command).args());
        let (frame, len) = Frame::parse(&reply).unwrap().expect("a whole reply");
        assert_eq!(len, reply.len(), "{command} has exactly one reply");
        frame
    }

    pub(crate) fn run(&mut self, args: Args) -> Vec<u8> {
        self.effects.clear();
        let mut out = Vec::new();
        if let Err(error) = self.dispatch(args, &mut out) {
            Reply::new(&mut out, self.protocol).error(error);
        }
        out
    }

    pub(crate) fn dispatch(&mut self, args: Args, out: &mut Vec<u8>) -> Result<(), Error> {
        let handler = match lookup(args)?.handler {
            Handler::Data(handler) => handler,
            Handler::Server(ServerCommand::FlushAll) => flush_all,
            Handler::Server(other) => panic!("{other:?} needs a node"),
        };
        let mut call = Call {
            keyspace: &mut self.keyspace,
            db: self.db,
            args,
            now: self.now,
            expiry: self.expiry,
            reply: Reply::new(out, self.protocol),
            effects: &mut self.effects,
            counters: &mut self.counters,
            rng: &mut self.rng,
            settings: self.settings,
        };
        let result = handler(&mut call);
        self.db = call.db;
        result
    }

    /// Runs a command, and gives its count of changes and its notifications: `2: lpop k, del k`.
    pub(crate) fn noted(&mut self, command: &str) -> String {
        self.effects.set_topics(Topic::from_letters("A"));
        self.effects.take_notices();
        self.frame(command);
        let notices = self.effects.take_notices().into_iter();
        let notices: Vec<_> =
            notices.map(|(event, _, key)| format!("{event} {}", key.escape_ascii())).collect();
        format!("{}: {}", self.effects.take_changes(), notices.join(", "))
    }

    /// Runs a command that must ask to wait.
    pub(crate) fn blocked(&mut self, command: &str) -> Blocked {
        self.settings.may_block = true;
        let mut out = Vec::new();
        let result = self.dispatch(words(command).args(), &mut out);
        assert!(out.is_empty(), "{command} has replied");
        let Err(Error::Blocked(blocked)) = result else { panic!("{command} gives {result:?}") };
        *blocked
    }

    pub(crate) fn logged(&self) -> Vec<(DbIndex, OwnedArgs)> {
        let decode = |bytes| bulks(Frame::parse(bytes).unwrap().unwrap().0).into_iter().collect();
        self.effects.commands().map(|(db, bytes)| (db, decode(bytes))).collect()
    }
}

/// Runs a script on a new master; see `Harness::check`.
#[track_caller]
pub(crate) fn check(script: &str) -> Harness {
    let mut harness = Harness::new();
    harness.check(script);
    harness
}

pub(crate) fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub(crate) fn words(line: &str) -> OwnedArgs {
    split_args(line.as_bytes()).unwrap().into_iter().collect()
}

pub(crate) fn elements(frame: Frame) -> Vec<Frame> {
    let Frame::Array(elements) = frame else { panic!("{frame:?} is not an array") };
    elements
}

pub(crate) fn bulk(frame: Frame) -> Vec<u8> {
    let Frame::Bulk(bytes) = frame else { panic!("{frame:?} is not a string") };
    bytes
}

pub(crate) fn bulks(frame: Frame) -> Vec<Vec<u8>> {
    elements(frame).into_iter().map(bulk).collect()
}

/// Any argument, as a script can hold it.
pub(crate) fn escaped(bytes: &[u8]) -> String {
    format!("\"{}\"", bytes.iter().map(|byte| format!("\\x{byte:02x}")).collect::<String>())
}

pub(crate) fn show(frame: &Frame) -> String {
    let list = |frames: &[Frame]| frames.iter().map(show).collect::<Vec<_>>().join(" ");
    match frame {
        Frame::Simple(text) => text.clone(),
        Frame::Error(text) => format!("-{}", text.trim_end()),
        Frame::Integer(integer) => integer.to_string(),
        Frame::Bulk(bytes) => format!("'{}'", quote(bytes).trim_matches('"')),
        Frame::Double(value) => format!("{value:?}"),
        Frame::Null => "nil".to_owned(),
        Frame::Boolean(value) => value.to_string(),
        Frame::Array(elements) => format!("[{}]", list(elements)),
        Frame::Set(members) => format!("({})", list(members)),
        Frame::Map(pairs) => {
            let pairs =
                pairs.iter().map(|(name, value)| format!("{}: {}", show(name), show(value)));
            format!("{{{}}}", pairs.collect::<Vec<_>>().join(", "))
        }
        other => panic!("no data command replies with {other:?}"),
    }
}
