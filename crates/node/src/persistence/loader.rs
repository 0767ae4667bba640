//! Turning an RDB file, or the files of an AOF, back into a keyspace.

use std::fmt::Display;
use std::path::PathBuf;

use lastwrite_bugs::Bug;
use lastwrite_commands::{Call, Counters, Effects, Expiry, Handler, ServerCommand, Settings};
use lastwrite_format::{aof, rdb};
use lastwrite_resp::{Args, Protocol, Reply};
use lastwrite_store::{DbIndex, Keyspace, UnixMillis};

use crate::dispatch;
use crate::lookahead::Lookahead;
use crate::node::Node;
use crate::position::{Position, ReplicationId, StreamOffset};

/// Takes the bytes of each of its `files` in turn.
pub struct Loader {
    files: Vec<PathBuf>,
    kind: Kind,
    verify_checksum: bool,
    reading: Reading,
    /// How much of the current file has been fed.
    fed: u64,
    replay: Replay,
    loaded: Loaded,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Rdb,
    Aof,
}

enum Reading {
    Nothing,
    Snapshot(Box<rdb::Decoder>),
    Commands(aof::Reader),
}

/// Keys that are due are still in it.
pub struct Loaded {
    pub(crate) keyspace: Keyspace,
    /// Where an RDB stands in the replication stream, and the database selected there.
    pub(crate) resume_point: Option<(Position, DbIndex)>,
    /// For each file of an AOF, how much of it is whole.
    pub(crate) lens: Vec<u64>,
    /// What follows that in the last file: part of a command or of a transaction.
    pub(crate) torn_bytes: u64,
    pub(crate) tears_transaction: bool,
    pub(crate) failed_commands: u64,
}

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", file.display())]
pub struct LoadError {
    file: PathBuf,
    cause: String,
}

impl Loader {
    pub(crate) fn rdb(node: &Node, file: PathBuf) -> Box<Self> {
        Self::new(node, Kind::Rdb, vec![file])
    }

    pub(crate) fn aof(node: &Node) -> Box<Self> {
        Self::new(node, Kind::Aof, node.aof_folder.files(&node.env))
    }

    fn new(node: &Node, kind: Kind, files: Vec<PathBuf>) -> Box<Self> {
        Box::new(Self {
            files,
            kind,
            verify_checksum: node.env.config.rdbchecksum,
            reading: Reading::Nothing,
            fed: 0,
            replay: Replay::new(node),
            loaded: Loaded::empty(node.data.keyspace.empty_like()),
        })
    }

    /// The file to read now, from its start, or `None` after the last.
    pub fn file(&self) -> Option<&PathBuf> {
        self.files.get(self.loaded.lens.len())
    }

    /// A file's first bytes must be five or more, unless it is shorter.
    pub fn feed(&mut self, mut bytes: &[u8]) -> Result<(), LoadError> {
        if let Reading::Nothing = self.reading {
            self.begin_file(bytes);
        }
        let end = self.fed + bytes.len() as u64;
        self.fed = end;
        if let Reading::Snapshot(decoder) = &mut self.reading {
            let fed = decoder.feed(bytes).map(|consumed| (consumed, decoder.is_finished()));
            let (consumed, finished) = fed.map_err(|error| self.error(error))?;
            bytes = &bytes[consumed..];
            if finished {
                self.end_snapshot(end - bytes.len() as u64)?;
            }
        }
        // Like Redis, pass over whatever follows the checksum of an RDB.
        if let (Reading::Commands(reader), Kind::Aof) = (&mut self.reading, self.kind) {
            let result = reader.feed(bytes, |args| self.replay.apply(args, &mut self.loaded));
            result.map_err(|error| self.error(error))?;
        }
        Ok(())
    }

    fn begin_file(&mut self, first_bytes: &[u8]) {
        self.replay.db = DbIndex(0);
        self.reading = if self.kind == Kind::Rdb || first_bytes.starts_with(rdb::MAGIC) {
            let placeholder = self.loaded.keyspace.empty_like();
            let keyspace = std::mem::replace(&mut self.loaded.keyspace, placeholder);
            Reading::Snapshot(Box::new(rdb::Decoder::new(keyspace, self.verify_checksum)))
        } else {
            Reading::Commands(aof::Reader::starting_at(0))
        };
    }

    fn end_snapshot(&mut self, offset: u64) -> Result<(), LoadError> {
        let commands = Reading::Commands(aof::Reader::starting_at(offset));
        if let Reading::Snapshot(decoder) = std::mem::replace(&mut self.reading, commands) {
            let decoded = Loaded::decoded(*decoder).map_err(|error| self.error(error))?;
            self.loaded.keyspace = decoded.keyspace;
            self.loaded.resume_point = decoded.resume_point.filter(|_| self.kind == Kind::Rdb);
        }
        Ok(())
    }

    pub fn end_file(&mut self) -> Result<(), LoadError> {
        self.feed(&[])?;
        if let Reading::Snapshot(_) = self.reading {
            self.end_snapshot(self.fed)?;
        }
        let mut len = std::mem::take(&mut self.fed);
        if let Reading::Commands(reader) = std::mem::replace(&mut self.reading, Reading::Nothing) {
            let open_len = reader.open_transaction_len();
            let mut end = reader.finish();
            self.loaded.tears_transaction = open_len > 0;
            if self.replay.settings.bugs.has(Bug::TornExec) {
                end.torn_bytes -= open_len;
            }
            if end.torn_bytes > 0 && self.loaded.lens.len() + 1 < self.files.len() {
                return Err(self.error(format_args!(
                    "at offset {}: it ends inside a command, yet it is not the last file",
                    end.valid_len
                )));
            }
            len -= end.torn_bytes;
            self.loaded.torn_bytes = end.torn_bytes;
        }
        self.loaded.lens.push(len);
        Ok(())
    }

    pub fn finish(self) -> Loaded {
        self.loaded
    }

    fn error(&self, cause: impl Display) -> LoadError {
        LoadError { file: self.file().cloned().unwrap_or_default(), cause: cause.to_string() }
    }
}

impl Loaded {
    pub(crate) fn empty(keyspace: Keyspace) -> Self {
        Self {
            keyspace,
            resume_point: None,
            lens: Vec::new(),
            torn_bytes: 0,
            tears_transaction: false,
            failed_commands: 0,
        }
    }

    pub(crate) fn decoded(decoder: rdb::Decoder) -> Result<Self, rdb::Error> {
        let rdb::Loaded { keyspace, metadata } = decoder.finish()?;
        let resume_point = metadata
            .replication
            .filter(|place| place.stream_db.0 < keyspace.databases())
            .and_then(|place| {
                let position = Position {
                    id: ReplicationId::parse(&place.id)?,
                    offset: StreamOffset(place.offset),
                };
                Some((position, place.stream_db))
            });
        Ok(Self { resume_point, ..Self::empty(keyspace) })
    }
}

/// What the commands of an AOF run with.
struct Replay {
    db: DbIndex,
    now: UnixMillis,
    settings: Settings,
    reply: Vec<u8>,
    effects: Effects,
    counters: Counters,
    lookahead: Lookahead,
    /// Effects are logged in a form that draws nothing from this.
    rng: fastrand::Rng,
}

impl Replay {
    fn new(node: &Node) -> Self {
        let mut effects = Effects::default();
        effects.set_recording(false);
        Self {
            db: DbIndex(0),
            now: node.env.now.wall,
            settings: Settings { max_bulk_len: usize::MAX, ..dispatch::settings(&node.env) },
            reply: Vec::new(),
            effects,
            counters: Counters::default(),
            lookahead: Lookahead::default(),
            rng: fastrand::Rng::with_seed(0),
        }
    }

    fn apply(&mut self, args: Args<'_>, loaded: &mut Loaded) -> Result<(), String> {
        let command = lastwrite_commands::lookup(args)
            .map_err(|error| error.to_string().escape_debug().to_string())?;
        let handler = match command.handler {
            Handler::Data(handler) => handler,
            Handler::Server(ServerCommand::FlushAll) => lastwrite_commands::flush_all,
            Handler::Server(_) => return Err(format!("'{}' has no place in an AOF", command.name)),
        };
        self.lookahead.pass(args, loaded.keyspace.db(self.db));
        let mut call = Call {
            keyspace: &mut loaded.keyspace,
            db: self.db,
            args,
            now: self.now,
            // A key that is due by now may have been alive when the next command was logged.
            expiry: match self.settings.bugs.has(Bug::ExpireWhileLoading) {
                true => Expiry::Delete,
                false => Expiry::Ignore,
            },
            reply: Reply::new(&mut self.reply, Protocol::Resp2),
            effects: &mut self.effects,
            counters: &mut self.counters,
            rng: &mut self.rng,
            settings: self.settings,
        };
        let result = handler(&mut call);
        self.db = call.db;
        self.reply.clear();
        self.effects.take_garbage();
        self.effects.clear();
        match result {
            // Going on would put the writes that follow into the wrong database.
            Err(error) if command.name == "select" => {
                return Err(format!("{error}; raise 'databases'"));
            }
            Err(_) => loaded.failed_commands += 1,
            Ok(()) => {}
        }
        Ok(())
    }
}
