//! What the commands of `send` steps may have done to the workloads' keys.

use std::collections::BTreeMap;
use std::time::Duration;

use lastwrite_commands::Flags;
use lastwrite_resp::{Frame, OwnedArgs, parse_i64};
use lastwrite_scenario::{Effect, History, Key, NodeId, Operation, Stamp, Status};

pub(crate) struct Commands(Vec<Change>);

struct Change {
    scope: Scope,
    node: NodeId,
    sent: Stamp,
    /// `None` if it got no answer, or was only queued.
    done: Option<Stamp>,
    /// When its connection ended, which a step's does only once the node has dropped it.
    closed: Option<Duration>,
}

enum Scope {
    Everything,
    Database(u32),
    Key(Key),
}

impl Commands {
    pub(crate) fn of(history: &History) -> Self {
        let (mut changes, mut selected) = (Vec::new(), BTreeMap::new());
        for operation in history.operations() {
            let Effect::Command(words) = &operation.effect else { continue };
            if operation.status() == Status::Rejected {
                continue;
            }
            let db = selected.entry(operation.connection).or_insert(0);
            let is_queued =
                matches!(operation.reply(), Some(Frame::Simple(text)) if text == "QUEUED");
            let (node, done) =
                (history.node_of(operation), operation.answered().filter(|_| !is_queued));
            let closed = history.connection(operation.connection).closed;
            let change = |scope| Change { scope, node, sent: operation.sent, done, closed };
            changes.extend(scopes(words, db).into_iter().map(change));
        }
        Self(changes)
    }

    /// Takes out each flush that the surviving data never went through: a write that its node had
    /// acknowledged before is still there.
    pub(super) fn take_outlived<'a>(
        &mut self,
        history: &History,
        present: impl Iterator<Item = &'a Operation> + Clone,
    ) -> Self {
        let outlived = self.0.extract_if(.., |change| {
            let outlives = |write: &Operation| {
                history.node_of(write) == change.node
                    && write.answered().is_some_and(|answered| answered < change.sent)
                    && write.effect.key().is_some_and(|key| change.scope.covers(key))
            };
            !matches!(change.scope, Scope::Key(_)) && present.clone().any(outlives)
        });
        Self(outlived.collect())
    }

    /// How many of a counter's writes came before one of these made it start again.
    pub(super) fn restart_of(&self, writes: &[&Operation]) -> Option<usize> {
        let index = writes.windows(2).position(|pair| {
            let is_between = |change: &Change| {
                pair[0].effect.key().is_some_and(|key| change.scope.covers(key))
                    && change.may_follow(pair[0])
                    && pair[1].answered().is_some_and(|answered| change.sent < answered)
            };
            pair[1].reply() == Some(&Frame::Integer(1)) && self.0.iter().any(is_between)
        });
        index.map(|index| index + 1)
    }

    /// Whether a command may have undone the write.
    pub(super) fn account_for(&self, write: &Operation) -> bool {
        let Some(key) = write.effect.key() else { return false };
        // A counter keeps what was done to it before, such as a deadline.
        (matches!(write.effect, Effect::Increment(_)) && self.name(key))
            || self.0.iter().any(|change| change.scope.covers(key) && change.may_follow(write))
    }

    /// Whether a command wrote this very key, at any time.
    pub(crate) fn name(&self, key: &Key) -> bool {
        self.0
            .iter()
            .any(|change| matches!(&change.scope, Scope::Key(named) if named.is_beside(key)))
    }
}

impl Change {
    fn may_follow(&self, write: &Operation) -> bool {
        match self.done {
            Some(done) => write.sent < done,
            None => self.closed.is_none_or(|closed| write.sent.at <= closed),
        }
    }
}

impl Scope {
    fn covers(&self, key: &Key) -> bool {
        match self {
            Self::Everything => true,
            Self::Database(db) => *db == key.db,
            Self::Key(named) => named.is_beside(key),
        }
    }
}

/// What a command can change. `db` is the connection's database, which `SELECT` sets.
fn scopes(words: &[Vec<u8>], db: &mut u32) -> Vec<Scope> {
    let args: OwnedArgs = words.iter().collect();
    let command = lastwrite_commands::resolve(args.args()).ok();
    let Some(command) = command else { return Vec::new() };
    let number = |index: usize| u32::try_from(parse_i64(words.get(index)?)?).ok();
    let key = |db, index: usize| {
        Scope::Key(Key::string(db, String::from_utf8_lossy(&words[index]).into_owned()))
    };
    match command.name {
        "select" => {
            *db = number(1).unwrap_or(*db);
            Vec::new()
        }
        "flushall" => vec![Scope::Everything],
        "flushdb" => vec![Scope::Database(*db)],
        "swapdb" => [number(1), number(2)].into_iter().flatten().map(Scope::Database).collect(),
        "move" => [Some(*db), number(2)].into_iter().flatten().map(|db| key(db, 1)).collect(),
        "copy" => {
            let option = words.iter().skip(3).position(|word| word.eq_ignore_ascii_case(b"DB"));
            vec![key(option.and_then(|index| number(index + 4)).unwrap_or(*db), 2)]
        }
        // Any argument that spells a workload's key is taken for one.
        _ if command.flags.contains(Flags::WRITE) => {
            (1..words.len()).map(|index| key(*db, index)).collect()
        }
        _ => Vec::new(),
    }
}
