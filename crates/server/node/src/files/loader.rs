//! Turning an RDB file, or the files of an AOF, back into a keyspace.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use lastwrite_base::{Bug, Quirk, UnixMillis};
use lastwrite_commands::Settings;
use lastwrite_config::{Config, KeyDelay};
use lastwrite_format::{aof, rdb};
use lastwrite_script::ScriptId;
use lastwrite_store::{DbIndex, Keyspace};

use super::replay::Replay;
use super::replay_scripts::ScriptReplay;
use crate::position::{Position, ReplicationId, StreamOffset};

/// Redis 7.2 was measured to load this many bytes of file for each second of processor.
pub const REDIS_LOADS_PER_SECOND: u64 = 92_000_000;

/// Takes the bytes of each of its `files` in turn.
pub struct Loader {
    files: Vec<PathBuf>,
    kind: Kind,
    verify_checksum: bool,
    /// The faster ways to load take more room meanwhile, which `maxmemory` does not leave.
    may_borrow_memory: bool,
    checks: aof::Checks,
    /// Where the files so far leave the data in the replication stream.
    repl_position: Option<rdb::Replication>,
    reading: Reading,
    /// How much of the current file has been fed.
    fed: u64,
    key_delay: KeyDelay,
    /// Keys and commands so far.
    items: u64,
    replay: Replay,
    loaded: Loaded,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Rdb,
    Aof,
}

enum Reading {
    Nothing,
    Snapshot(Box<rdb::Decoder>),
    Commands(Box<aof::Reader>),
}

/// Keys that are due are still in it.
pub struct Loaded {
    pub keyspace: Keyspace,
    /// Where it stands in the replication stream, and the database selected there.
    pub resume_point: Option<(Position, DbIndex)>,
    /// For each file of an AOF, how much of it is whole.
    pub(crate) lens: Vec<u64>,
    /// What follows that in the last file: part of a command or of a transaction.
    pub torn_bytes: u64,
    /// How much of the last file leads up to a recorded position.
    pub(crate) sealed_len: u64,
    pub(crate) tears_transaction: bool,
    /// The start of a torn transaction counts as whole, and so stays in the file.
    pub(crate) keeps_torn_transaction: bool,
    pub failed_commands: u64,
    /// Redis would have begun to count its ticks during this load.
    pub(crate) outlasts_first_tick: bool,
    /// The sources of the scripts that an AOF from before Redis 7 has loaded.
    pub(crate) scripts: BTreeMap<ScriptId, Vec<u8>>,
}

#[derive(Debug, thiserror::Error)]
#[error("{}: {fault}", file.display())]
pub struct LoadError {
    pub file: PathBuf,
    pub fault: Fault,
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Snapshot(#[from] rdb::Error),
    #[error(transparent)]
    Commands(#[from] aof::Error),
}

/// Whether a line with a checksum or an offset follows each write to the AOF.
pub(crate) fn annotates(config: &Config) -> bool {
    config.aof_checksums || config.aof_replication_offsets
}

pub(crate) fn rdb_checks(checksum: bool, settings: &Settings) -> rdb::Checks {
    match settings.refuses_later_releases {
        true => rdb::Checks { checksum, highest: rdb::Version::REDIS_7_2 },
        false => checksum.into(),
    }
}

impl Loader {
    /// `keyspace` is empty.
    pub(crate) fn new(
        kind: Kind,
        files: Vec<PathBuf>,
        keyspace: Keyspace,
        config: &Config,
        replay: Replay,
    ) -> Box<Self> {
        Box::new(Self {
            verify_checksum: config.rdbchecksum,
            may_borrow_memory: config.maxmemory == 0,
            checks: aof::Checks { checksums: config.aof_checksums, zero_tail: annotates(config) },
            key_delay: config.key_load_delay,
            replay,
            ..Self::without_node(files, kind == Kind::Aof, keyspace)
        })
    }

    /// Loads as a node with the default settings would, but checks every checksum. It goes
    /// into a `keyspace` that is empty.
    pub fn without_node(files: Vec<PathBuf>, is_aof: bool, keyspace: Keyspace) -> Self {
        Self {
            files,
            kind: if is_aof { Kind::Aof } else { Kind::Rdb },
            verify_checksum: true,
            may_borrow_memory: true,
            checks: aof::Checks { checksums: true, zero_tail: false },
            repl_position: None,
            reading: Reading::Nothing,
            fed: 0,
            key_delay: KeyDelay::default(),
            items: 0,
            replay: Replay::new(Settings::default(), UnixMillis(0)),
            loaded: Loaded::empty(keyspace),
        }
    }

    pub fn may_borrow_memory(&self) -> bool {
        self.may_borrow_memory
    }

    /// The file to read now, from its start, or `None` after the last.
    pub fn file(&self) -> Option<&PathBuf> {
        self.files.get(self.loaded.lens.len())
    }

    /// A file's first bytes must be six or more, unless it is shorter.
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
        // Like Redis, skip whatever follows the checksum of an RDB.
        if let (Reading::Commands(reader), Kind::Aof) = (&mut self.reading, self.kind) {
            let mut scripts = ScriptReplay::default();
            let result =
                reader.feed(bytes, |args| self.replay.apply(args, &mut scripts, &mut self.loaded));
            result.map_err(|error| self.error(error))?;
        }
        Ok(())
    }

    fn begin_file(&mut self, first_bytes: &[u8]) {
        self.replay.db = DbIndex(0);
        let magics = [rdb::MAGIC, rdb::VALKEY_MAGIC];
        let is_snapshot = magics.iter().any(|magic| first_bytes.starts_with(magic));
        self.reading = if self.kind == Kind::Rdb || is_snapshot {
            let placeholder = self.loaded.keyspace.empty_like();
            let keyspace = std::mem::replace(&mut self.loaded.keyspace, placeholder);
            let checks = rdb_checks(self.verify_checksum, &self.replay.settings);
            Reading::Snapshot(Box::new(match self.may_borrow_memory {
                true => rdb::Decoder::new(keyspace, checks),
                false => rdb::Decoder::steady(keyspace, checks),
            }))
        } else {
            self.commands_from(0)
        };
    }

    fn commands_from(&self, offset: u64) -> Reading {
        let reader = aof::Reader::starting_at(offset).with(self.checks);
        Reading::Commands(Box::new(reader.joining_transactions(self.keeps_torn_transactions())))
    }

    fn keeps_torn_transactions(&self) -> bool {
        self.replay.settings.profile.has(Quirk::TornTransactionKept)
    }

    fn end_snapshot(&mut self, offset: u64) -> Result<(), LoadError> {
        let commands = self.commands_from(offset);
        if let Reading::Snapshot(decoder) = std::mem::replace(&mut self.reading, commands) {
            let decoded = Loaded::decoded(*decoder).map_err(|error| self.error(error))?;
            self.items += decoded.keyspace.key_count() as u64;
            (self.loaded.keyspace, self.repl_position) = (decoded.keyspace, None);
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
            reader.check_tail().map_err(|error| self.error(error))?;
            self.loaded.outlasts_first_tick |= self.outlasts_first_tick(len, reader.commands());
            self.items += reader.commands();
            self.repl_position = reader.place(self.repl_position);
            self.loaded.sealed_len = reader.placed_len();
            let open_len = reader.open_transaction_len();
            let mut end = reader.finish();
            self.loaded.tears_transaction = open_len > 0;
            // Redis looks for the MULTI only if the file ends between two commands.
            self.loaded.keeps_torn_transaction =
                self.keeps_torn_transactions() && (1..end.torn_bytes).contains(&open_len);
            if self.loaded.keeps_torn_transaction || self.replay.settings.bugs.has(Bug::TornExec) {
                end.torn_bytes -= open_len;
            }
            if end.torn_bytes > 0 && self.loaded.lens.len() + 1 < self.files.len() {
                let cause = aof::Cause::TornTooEarly;
                return Err(self.error(aof::Error { offset: end.valid_len, cause }));
            }
            len -= end.torn_bytes;
            self.loaded.torn_bytes = end.torn_bytes;
        }
        self.loaded.lens.push(len);
        Ok(())
    }

    /// Redis counts ticks while it loads, but looks at the time only after every 2 MB of an RDB, and
    /// before every 1,024 commands of a file. This file has `len` bytes, and so many `commands`.
    fn outlasts_first_tick(&self, len: u64, commands: u64) -> bool {
        let Some(last) = commands.checked_sub(1) else { return len >= 2 << 20 };
        let before_look = last - last % 1024;
        let bytes = self.loaded.lens.iter().sum::<u64>() + len / commands * before_look;
        bytes >= REDIS_LOADS_PER_SECOND / 1000
            || !self.key_delay.for_keys(self.items + before_look).is_zero()
    }

    /// The pause that `key-load-delay` asks for, for all that has been loaded.
    pub fn delay(&self) -> Duration {
        self.key_delay.for_keys(self.items)
    }

    pub fn finish(mut self) -> Loaded {
        if self.kind == Kind::Aof && self.loaded.failed_commands == 0 {
            self.loaded.resume_point = resume_point(self.repl_position, &self.loaded.keyspace);
        }
        self.loaded
    }

    fn error(&self, fault: impl Into<Fault>) -> LoadError {
        LoadError { file: self.file().cloned().unwrap_or_default(), fault: fault.into() }
    }
}

impl Loaded {
    pub(crate) fn empty(keyspace: Keyspace) -> Self {
        Self {
            keyspace,
            resume_point: None,
            lens: Vec::new(),
            torn_bytes: 0,
            sealed_len: 0,
            tears_transaction: false,
            keeps_torn_transaction: false,
            failed_commands: 0,
            outlasts_first_tick: false,
            scripts: BTreeMap::new(),
        }
    }

    pub(crate) fn decoded(decoder: rdb::Decoder) -> Result<Self, rdb::Error> {
        let rdb::Loaded { keyspace, metadata } = decoder.finish()?;
        let resume_point = resume_point(metadata.replication, &keyspace);
        Ok(Self { resume_point, ..Self::empty(keyspace) })
    }
}

fn resume_point(
    repl_position: Option<rdb::Replication>,
    keyspace: &Keyspace,
) -> Option<(Position, DbIndex)> {
    let repl_position = repl_position.filter(|at| at.stream_db.0 < keyspace.databases())?;
    let (id, offset) =
        (ReplicationId::parse(&repl_position.id)?, StreamOffset(repl_position.offset));
    Some((Position { id, offset }, repl_position.stream_db))
}
