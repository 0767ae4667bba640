//! The one write path: the effects of a command or transaction go, as a unit, to the AOF and to
//! the replication stream.

use lastwrite_resp::encode_command;
use lastwrite_store::DbIndex;

use crate::event::{Event, Origin};
use crate::job::{Plan, Step};
use crate::node::Node;
use crate::pubsub;

/// Freeing one element of a value takes about as long as encoding this many bytes.
const FREEING_AS_BYTES: usize = 16;

/// Readies the effects for a command. With no AOF and no backlog, nobody needs them encoded.
pub(crate) fn prepare(node: &mut Node) {
    let wanted = node.aof.is_logging() || (node.leads() && node.history.has_backlog());
    node.data.effects.set_recording(wanted);
}

/// Logs what has changed since the last commit. Returns whether anything had.
pub(crate) fn commit(node: &mut Node, origin: Origin) -> bool {
    if node.scripts.is_suspended() {
        return false;
    }
    if let Some(fault) = node.data.effects.take_fault() {
        node.emit(&Event::FaultStruck(fault));
    }
    // As in Redis, an `XREADGROUP` can count as a change and have nothing to log.
    node.saves.changes += node.data.effects.take_changes();
    if node.data.effects.is_empty() {
        return false;
    }
    let leads = node.leads();
    let Node { data, aof, history, env, .. } = node;
    let logged = aof.log(&data.effects, env);
    // A replica passes its master's bytes on unchanged, and keeps its own writes to itself.
    let streamed = if leads { history.log(&data.effects) } else { origin == Origin::Master };

    data.watches.touch(&data.effects, &data.keyspace, env.now.wall);
    data.blocking.touch(&data.effects);
    if let Some(garbage) = data.effects.take_garbage() {
        env.tidy([Step::Free(Box::new(garbage))]);
    }
    if data.effects.freed_elements() > 0 {
        let work = Step::Work(data.effects.freed_elements() * FREEING_AS_BYTES);
        env.run(Plan::of([work]), |_, _| {});
    }
    if env.is_observed() {
        let keys: Vec<_> = data.effects.keys().collect();
        let applied = Event::Applied {
            origin,
            keys: data.effects.whole_dbs().is_empty().then_some(&keys),
            expired: data.effects.expired(),
            position: history.position().filter(|_| streamed),
            logged,
        };
        env.emit(&data.keyspace, &applied);
    }
    data.effects.clear();
    true
}

/// Like `commit`, for a deletion that is part of no command.
pub(crate) fn commit_unasked(node: &mut Node, origin: Origin) {
    commit(node, origin);
    pubsub::announce_events(node, None);
}

/// Logs each expiry as a unit of its own, after a command that only came across those keys. In a
/// Redis Cluster, a transaction may not span their slots.
#[cold]
pub(crate) fn commit_expiries_apart(node: &mut Node) {
    for (db, key) in node.data.effects.take_expiries() {
        prepare(node);
        node.data.effects.log_expiry(db, &key);
        commit(node, Origin::Expiry);
    }
}

/// Frames a unit's commands for one log. Each log remembers the database that it selected last.
pub(crate) fn frame<'a>(
    mut commands: impl Iterator<Item = (DbIndex, &'a [u8])>,
    selected: &mut Option<DbIndex>,
    mut write: impl FnMut(&[u8]),
) {
    let (first, second) = (commands.next(), commands.next());
    let is_transaction = second.is_some();
    if is_transaction {
        write(b"*1\r\n$5\r\nMULTI\r\n");
    }
    for (db, command) in first.into_iter().chain(second).chain(commands) {
        if selected.replace(db) != Some(db) {
            let mut select = Vec::new();
            encode_command(&mut select, &[b"SELECT", itoa::Buffer::new().format(db.0).as_bytes()]);
            write(&select);
        }
        write(command);
    }
    if is_transaction {
        write(b"*1\r\n$4\r\nEXEC\r\n");
    }
}
