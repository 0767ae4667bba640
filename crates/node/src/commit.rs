//! The one write path: the effects of a command or transaction go, as a unit, to the AOF and to
//! the replication stream.

use lastwrite_commands::Effects;
use lastwrite_resp::encode_command;
use lastwrite_store::DbIndex;

use crate::event::{Event, Origin};
use crate::job::Step;
use crate::node::Node;

/// Readies the effects for a command. With no AOF and no backlog, nobody needs them encoded.
pub(crate) fn prepare(node: &mut Node) {
    let wanted = node.aof.is_logging() || (node.is_master() && node.history.has_backlog());
    node.data.effects.set_recording(wanted);
}

/// Logs what has changed since the last commit. Returns whether anything had.
pub(crate) fn commit(node: &mut Node, origin: Origin) -> bool {
    if node.data.effects.is_empty() {
        return false;
    }
    let is_master = node.is_master();
    let Node { data, aof, history, env, .. } = node;
    let logged = aof.log(&data.effects, env);
    // A replica passes its master's bytes on unchanged, and keeps its own writes to itself.
    let streamed = if is_master { history.log(&data.effects) } else { origin == Origin::Master };

    data.watches.touch(&data.effects, &data.keyspace);
    node.saves.changes += data.effects.changes();
    if let Some(garbage) = data.effects.take_garbage() {
        env.tidy([Step::Free(Box::new(garbage))]);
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

/// Frames effects for one log. Each log remembers the database that it selected last.
pub(crate) fn frame(
    effects: &Effects,
    selected: &mut Option<DbIndex>,
    mut write: impl FnMut(&[u8]),
) {
    let is_transaction = effects.len() > 1;
    if is_transaction {
        write(b"*1\r\n$5\r\nMULTI\r\n");
    }
    for (db, command) in effects.commands() {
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
