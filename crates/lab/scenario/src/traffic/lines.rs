//! Reads what `MONITOR` prints, or one command a line.
//!
//! Only writes are kept. So no line can configure a server, or name a file or an address to it.

use std::collections::BTreeMap;
use std::time::Duration;

use lastwrite_commands::{Flags, lookup, resolve};
use lastwrite_resp::{OwnedArgs, parse_i64, split_args};
use sha1::{Digest, Sha1};

use super::{RecordedWrite, Traffic, Words};

/// Our node lacks these, and they write nothing.
const FOREIGN_READS: [&str; 9] = [
    "acl",
    "asking",
    "cluster",
    "fcall_ro",
    "latency",
    "module",
    "readonly",
    "readwrite",
    "sentinel",
];
const MIGRATIONS: [&str; 2] = ["migrate", "restore-asking"];
/// These only hold other commands.
const CONTAINERS: [&str; 5] = ["client", "command", "config", "debug", "memory"];

/// The cause never repeats the line, which may hold a password.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct BadLine {
    pub(crate) number: usize,
    pub(crate) cause: &'static str,
}

#[derive(Default)]
pub(crate) struct Reader<'a> {
    writes: Vec<RecordedWrite>,
    times: Vec<Duration>,
    /// These are of the line that is being read.
    number: usize,
    now: Duration,
    has_times: Option<bool>,
    clients: BTreeMap<&'a [u8], Client>,
    /// The bodies of scripts, by their SHA1.
    scripts: BTreeMap<Vec<u8>, Vec<u8>>,
    /// `MONITOR` shows what a script does in the lines after it.
    script: Option<Script<'a>>,
    foreign_line: Option<usize>,
}

#[derive(Default)]
struct Client {
    db: u32,
    /// It has the database in which it began.
    transaction: Option<(u32, Vec<Words>)>,
    /// `MONITOR` shows a blocking command when it begins to wait. It is over by the client's next.
    blocked: Option<RecordedWrite>,
}

struct Script<'a> {
    client: &'a [u8],
    number: usize,
    /// It is `None` if the body is not known.
    call: Option<Words>,
    effects: Option<Vec<Words>>,
    db: u32,
}

/// What `MONITOR` puts before a command.
struct Stamp<'a> {
    time: Duration,
    db: u32,
    client: &'a [u8],
}

impl<'a> Reader<'a> {
    pub(crate) fn read(text: &'a [u8]) -> Result<Traffic, BadLine> {
        let mut reader = Self::default();
        for line in
            text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).split(|byte| *byte == b'\n')
        {
            reader.number += 1;
            reader.take(line.trim_ascii())?;
        }
        reader.end_script()?;
        // A capture may end anywhere, but a file of commands was meant to be whole.
        if reader.has_times == Some(false)
            && reader.clients.values().any(|it| it.transaction.is_some())
        {
            return Err(reader.bad("the file ends in a transaction, without its EXEC"));
        }
        let waiting = Vec::from_iter(reader.clients.keys().copied());
        waiting.into_iter().for_each(|client| reader.unblock(client));
        let first = reader.times.first().copied().unwrap_or_default();
        let times = reader.times.iter().map(|time| *time - first).collect();
        Ok(Traffic::of(
            reader.writes,
            (reader.has_times == Some(true)).then_some(times),
            text,
            reader.foreign_line,
        ))
    }

    fn bad(&self, cause: &'static str) -> BadLine {
        BadLine { number: self.number, cause }
    }

    fn take(&mut self, line: &'a [u8]) -> Result<(), BadLine> {
        let line = line.strip_prefix(b"+").unwrap_or(line);
        if line.is_empty() || line.starts_with(b"#") || line == b"OK" {
            return Ok(());
        }
        let has_time = line[0].is_ascii_digit();
        if *self.has_times.get_or_insert(has_time) != has_time {
            return Err(self.bad("the file mixes lines of MONITOR with others"));
        }
        let stamped =
            has_time.then(|| stamp(line).ok_or(self.bad("it is not a whole line of MONITOR")));
        let (stamp, command) =
            stamped.transpose()?.map_or((None, line), |(it, rest)| (Some(it), rest));
        let words = split_args(command).map_err(|_| self.bad("its quotes are not balanced"))?;
        if words.is_empty() {
            return Err(self.bad("it has no command"));
        }
        let Some(Stamp { time, db, client }) = stamp else {
            self.end_script()?;
            return self.take_command(b"", words);
        };
        if client == b"lua" {
            return self.take_effect(db, words);
        }
        self.end_script()?;
        // The server's clock may have been set back.
        self.now = self.now.max(time);
        self.clients.entry(client).or_default().db = db;
        self.take_command(client, words)
    }

    fn take_command(&mut self, name: &'a [u8], mut words: Words) -> Result<(), BadLine> {
        self.unblock(name);
        let lower = String::from_utf8_lossy(&words[0]).to_ascii_lowercase();
        let (is_write, client) =
            (self.is_write(&lower, &words)?, self.clients.entry(name).or_default());
        let db = client.db;
        match (lower.as_str(), &mut words[..]) {
            ("multi", _) => client.transaction = Some((db, Vec::new())),
            ("discard" | "reset", _) => client.transaction = None,
            ("exec", _) => {
                let writes =
                    |(_, all): &(_, Vec<Words>)| all.iter().any(|it| selection(it).is_none());
                let ended = client.transaction.take().filter(writes);
                ended
                    .into_iter()
                    .for_each(|(db, all)| self.add(RecordedWrite::new("multi", db, all, true)));
            }
            ("select", _) => {
                client.db = selection(&words).unwrap_or(db);
                client.transaction.iter_mut().for_each(|(_, all)| all.push(words.clone()));
            }
            ("script", [_, verb, body]) if verb.eq_ignore_ascii_case(b"load") => self.learn(body),
            ("eval" | "evalsha", [command, script, ..]) => {
                let body = if lower == "eval" {
                    Some(script.clone())
                } else {
                    self.scripts.get(&script.to_ascii_lowercase()).cloned()
                };
                body.iter().for_each(|body| self.learn(body));
                // A new master would not know the SHA1.
                let is_known =
                    body.map(|body| (*command, *script) = (b"EVAL".to_vec(), body)).is_some();
                let call = is_known.then_some(words);
                self.script =
                    Some(Script { client: name, number: self.number, call, effects: None, db });
            }
            ("fcall", _) => {
                self.script = Some(Script {
                    client: name,
                    number: self.number,
                    call: Some(words),
                    effects: None,
                    db,
                })
            }
            _ if is_write => self.take_write(name, &lower, vec![words]),
            _ => {}
        }
        Ok(())
    }

    fn take_write(&mut self, name: &'a [u8], command: &str, commands: Vec<Words>) {
        let client = self.clients.entry(name).or_default();
        if let Some((_, queued)) = &mut client.transaction {
            return queued.extend(commands);
        }
        let flags = resolve(OwnedArgs::from_iter(&commands[0]).args()).map(|it| it.flags);
        // In a transaction it does not wait, and so holds up no other client's writes.
        let blocks = flags.is_ok_and(|it| it.contains(Flags::BLOCKING));
        let is_transaction = blocks || commands.len() > 1;
        let write = RecordedWrite::new(command, client.db, commands, is_transaction);
        if blocks { client.blocked = Some(write) } else { self.add(write) }
    }

    fn take_effect(&mut self, db: u32, words: Words) -> Result<(), BadLine> {
        let is_write =
            self.is_write(&String::from_utf8_lossy(&words[0]).to_ascii_lowercase(), &words)?;
        let bad = self.bad("it is a script's command, but no script comes before it");
        let script = self.script.as_mut().ok_or(bad)?;
        let effects = script.effects.get_or_insert_default();
        if is_write {
            effects.extend((std::mem::replace(&mut script.db, db) != db).then(|| select(db)));
            effects.push(words);
        }
        Ok(())
    }

    /// What a script has done is replayed in its place, since that needs none of its libraries.
    fn end_script(&mut self) -> Result<(), BadLine> {
        let Some(Script { client, number, call, effects, db }) = self.script.take() else {
            return Ok(());
        };
        let own_db = self.clients[client].db;
        match (effects, call) {
            (Some(effects), _) if effects.is_empty() => {}
            (Some(mut effects), _) => {
                effects.extend((db != own_db).then(|| select(own_db)));
                self.take_write(client, "eval", effects);
            }
            (None, Some(call)) => {
                self.foreign_line = self
                    .foreign_line
                    .or((call[0].eq_ignore_ascii_case(b"fcall")).then_some(number));
                self.take_write(client, "eval", vec![call]);
            }
            // The server has not known it either, or it has called nothing.
            (None, None) if self.has_times == Some(true) => {}
            (None, None) => {
                return Err(BadLine {
                    number,
                    cause: "no SCRIPT LOAD or EVAL above it has that script",
                });
            }
        }
        Ok(())
    }

    fn is_write(&mut self, name: &str, words: &Words) -> Result<bool, BadLine> {
        let (owned, is_recorded) = (OwnedArgs::from_iter(words), self.has_times == Some(true));
        match resolve(owned.args()) {
            _ if MIGRATIONS.contains(&name) => Err(self.bad("it moves a key to another server")),
            Ok(command) if command.flags.contains(Flags::ADMIN) && !is_recorded => {
                Err(self.bad("it administers the server, which is for a step to do"))
            }
            Ok(_) if !is_recorded && lookup(owned.args()).is_err() => {
                Err(self.bad("it has the wrong number of arguments"))
            }
            Ok(command) => Ok(command.flags.contains(Flags::WRITE)),
            Err(_)
                if FOREIGN_READS.contains(&name)
                    || CONTAINERS.contains(&name)
                    || name == "fcall" =>
            {
                Ok(false)
            }
            Err(_) => {
                self.foreign_line.get_or_insert(self.number);
                Ok(true)
            }
        }
    }

    fn learn(&mut self, body: &[u8]) {
        let sha =
            Sha1::digest(body).into_iter().flat_map(|byte| format!("{byte:02x}").into_bytes());
        self.scripts.entry(sha.collect()).or_insert_with(|| body.to_vec());
    }

    fn unblock(&mut self, client: &[u8]) {
        let blocked = self.clients.get_mut(client).and_then(|client| client.blocked.take());
        blocked.into_iter().for_each(|write| self.add(write));
    }

    fn add(&mut self, write: RecordedWrite) {
        self.writes.push(write);
        self.times.push(self.now);
    }
}

/// Splits a line such as `1700000000.123456 [0 127.0.0.1:50000] "SET" "k" "v"`.
fn stamp(line: &[u8]) -> Option<(Stamp<'_>, &[u8])> {
    let end = memchr::memmem::find(line, b"] \"")?;
    let (time, rest) = str::from_utf8(&line[..end]).ok()?.split_once(" [")?;
    let ((seconds, micros), (db, client)) = (time.split_once('.')?, rest.split_once(' ')?);
    let time = Duration::new(seconds.parse::<u32>().ok()?.into(), 0)
        + Duration::from_micros(micros.parse().ok().filter(|_| micros.len() == 6)?);
    Some((Stamp { time, db: db.parse().ok()?, client: client.as_bytes() }, &line[end + 2..]))
}

fn select(db: u32) -> Words {
    vec![b"SELECT".to_vec(), db.to_string().into_bytes()]
}

pub(super) fn selection(words: &Words) -> Option<u32> {
    let [name, db] = &words[..] else { return None };
    parse_i64(db).filter(|_| name.eq_ignore_ascii_case(b"select"))?.try_into().ok()
}
