//! What the users' own commands, such as those of `send` steps, may have done to other keys.

use std::collections::BTreeMap;
use std::time::Duration;

use lastwrite_commands::Flags;
use lastwrite_history::{ConnectionId, Effect, History, Key, Operation, Part};
use lastwrite_resp::{Frame, OwnedArgs, parse_i64};
use lastwrite_scenario::Action;

#[derive(Default)]
pub struct Commands<'a> {
    by_name: BTreeMap<String, Vec<Change<'a>>>,
    /// Those that can change any key of a database, or of all.
    sweeping: Vec<Change<'a>>,
}

pub struct Change<'a> {
    /// The `EXEC`, if the command was part of a transaction.
    pub operation: &'a Operation,
    pub kind: ChangeKind,
    /// `None` stands for every database.
    db: Option<u32>,
    /// If it got no answer, it has not run after this time.
    last_chance: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    Erases,
    /// It gives the key a value that does not depend on the old one.
    Overwrites,
    /// It may do anything to the key, or nothing.
    Modifies,
}

/// A kind of change, a database or all, and a key or all.
type Scope = (ChangeKind, Option<u32>, Option<String>);

/// What a connection's earlier commands mean for its next.
#[derive(Default)]
struct Session<'a> {
    db: u32,
    queued: Vec<&'a [Vec<u8>]>,
}

impl<'a> Commands<'a> {
    pub fn of(history: &'a History) -> Self {
        let (mut commands, mut sessions) =
            (Self::default(), BTreeMap::<ConnectionId, Session>::new());
        for operation in history.operations() {
            let Some(words) = operation.effect.words() else { continue };
            let last_chance =
                operation.answer.is_none().then(|| last_chance(history, operation)).flatten();
            let session = sessions.entry(operation.connection).or_default();
            session.db = operation.effect.recorded().map_or(session.db, |write| write.dbs[0]);
            for (kind, db, name) in session.run(words, operation.reply()) {
                let changes = match name {
                    Some(name) => commands.by_name.entry(name).or_default(),
                    None => &mut commands.sweeping,
                };
                changes.push(Change { operation, kind, db, last_chance });
            }
        }
        commands
    }

    pub fn covering(&self, key: &Key) -> impl Iterator<Item = &Change<'a>> + use<'_, 'a> {
        let (named, db) = (self.by_name.get(&key.name).into_iter().flatten(), key.db);
        named.chain(&self.sweeping).filter(move |change| change.db.is_none_or(|it| it == db))
    }

    pub fn all(&self) -> impl Iterator<Item = &Change<'a>> {
        self.by_name.values().flatten().chain(&self.sweeping)
    }

    /// Whether a command may have put something into the key, at any time.
    pub fn may_write(&self, key: &Key) -> bool {
        self.covering(key).any(|change| change.kind != ChangeKind::Erases)
    }

    /// Whether a command may have changed the key, other than together with all of its database.
    pub fn may_single_out(&self, key: &Key) -> bool {
        self.may_write(key) || self.by_name.contains_key(&key.name)
    }
}

/// A step's connection ends only once the node has dropped it. A client gives its own up sooner,
/// and the node may still run what it was sent, until its process ends.
fn last_chance(history: &History, operation: &Operation) -> Option<Duration> {
    let closed = history.connection(operation.connection).closed?;
    if matches!(operation.effect, Effect::Command(_)) {
        return Some(closed);
    }
    let its_node = history.node_of(operation);
    history.actions().find_map(|(step, action)| match *action {
        Action::Kill(node) | Action::PowerOff { node, .. } if node == its_node => {
            (operation.sent.at < step.at).then_some(step.at.max(closed))
        }
        _ => None,
    })
}

impl Change<'_> {
    /// Whether, coming after the write, it leaves the same data with the write and without it.
    pub fn replaces(&self, write: &Operation) -> bool {
        match self.kind {
            ChangeKind::Erases => true,
            // The later counts would not tell what a counter's value stands for.
            ChangeKind::Overwrites => !matches!(write.effect, Effect::Increment(_)),
            ChangeKind::Modifies => false,
        }
    }

    pub(super) fn surely_follows(&self, write: &Operation) -> bool {
        write.answered().is_some_and(|answered| answered < self.operation.sent)
    }

    pub(super) fn may_affect(&self, write: &Operation) -> bool {
        let may_follow = match self.operation.answered() {
            Some(done) => write.sent < done,
            None => self.last_chance.is_none_or(|last| write.sent.at <= last),
        };
        // Only a whole new value sheds what was done to its key before, such as a deadline.
        let inherits = matches!(write.effect, Effect::Increment(_) | Effect::Call(_))
            || write.effect.key().is_some_and(|key| key.part != Part::String);
        self.operation.id != write.id
            && (may_follow || (inherits && self.kind != ChangeKind::Erases))
    }
}

impl<'a> Session<'a> {
    fn run(&mut self, words: &'a [Vec<u8>], reply: Option<&Frame>) -> Vec<Scope> {
        let is =
            |name: &str| words.first().is_some_and(|it| it.eq_ignore_ascii_case(name.as_bytes()));
        if matches!(reply, Some(Frame::Simple(text)) if text == "QUEUED") {
            self.queued.push(words);
            return Vec::new();
        }
        if is("discard") || is("reset") {
            self.queued.clear();
        }
        if !is("exec") {
            return self.scopes(words, reply);
        }
        let queued = std::mem::take(&mut self.queued).into_iter();
        match reply {
            Some(Frame::Array(replies)) => {
                let queued = queued.enumerate();
                queued.flat_map(|(index, words)| self.scopes(words, replies.get(index))).collect()
            }
            Some(_) => Vec::new(),
            None => queued.flat_map(|words| self.scopes(words, None)).collect(),
        }
    }

    /// What a command that has run, or may have, can have changed.
    fn scopes(&mut self, words: &[Vec<u8>], reply: Option<&Frame>) -> Vec<Scope> {
        use ChangeKind::{Erases, Modifies, Overwrites};

        let args: OwnedArgs = words.iter().collect();
        let command = words.first().and_then(|_| lastwrite_commands::resolve(args.args()).ok());
        let Some(command) = command else { return Vec::new() };
        let number = |index: usize| u32::try_from(parse_i64(words.get(index)?)?).ok();
        let named = |kind, db| {
            let names = lastwrite_commands::written_keys(args.args()).into_iter();
            names.map(|name| (kind, db, Some(Key::named(0, name).name))).collect()
        };
        let here = Some(self.db);
        match (command.name, reply) {
            // A script need not declare its keys, and keeps what it wrote before an error.
            ("eval" | "evalsha" | "fcall", _) => vec![(Modifies, None, None)],
            (_, Some(Frame::Error(_))) => Vec::new(),
            ("select", _) => {
                self.db = number(1).unwrap_or(self.db);
                Vec::new()
            }
            ("flushall", _) => vec![(Erases, None, None)],
            ("flushdb", _) => vec![(Erases, here, None)],
            ("swapdb", _) => vec![(Modifies, number(1), None), (Modifies, number(2), None)],
            ("del" | "unlink" | "getdel", Some(Frame::Integer(0) | Frame::Null)) => Vec::new(),
            ("del" | "unlink" | "getdel", _) => named(Erases, here),
            ("set", _) if words.iter().skip(3).any(|it| depends_on_old_key(it)) => {
                named(Modifies, here)
            }
            ("set" | "setex" | "psetex" | "mset", Some(Frame::Simple(_))) => {
                named(Overwrites, here)
            }
            ("move" | "copy", _) => named(Modifies, None),
            _ if command.flags.contains(Flags::WRITE) => named(Modifies, here),
            _ => Vec::new(),
        }
    }
}

/// Whether this option of `SET` can give another result if an earlier write is lost.
fn depends_on_old_key(option: &[u8]) -> bool {
    let options = ["nx", "xx", "keepttl", "ifeq", "ifne", "ifdeq", "ifdne"];
    options.iter().any(|it| option.eq_ignore_ascii_case(it.as_bytes()))
}
