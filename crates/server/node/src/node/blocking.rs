//! Serving the clients in `BLPOP` and its kin, once a key that they wait for has been written.

use lastwrite_base::Quirk;

use super::dispatch::{self, Nesting};
use super::{Node, admission, commit};
use crate::action::ClientId;
use crate::clients::{BlockedCommand, MissedWrite};

/// Serves those that expiry, eviction or a load has made ready, and ends the waits that are over.
pub(super) fn tick(node: &mut Node) {
    serve_ready(node);
    node.clients.time_out_blocked(&mut node.cx);
}

/// Serves the clients whose keys have been written, and those whose keys these write in turn.
#[inline]
pub(super) fn serve_ready(node: &mut Node) {
    while node.clients.has_ready_keys()
        && !node.is_data_busy()
        && !node.clients.are_writes_paused()
        && let Some((db, key)) = node.clients.next_ready_key()
    {
        let mut from = 0;
        while let Some((id, waiting)) = node.clients.next_in_line(db, &key, from) {
            from = waiting.arrival + 1;
            let held = node.data.keyspace().db(db).get(&key).map(|it| it.value().type_name());
            // One push must not cost a look at every client that is left waiting.
            if held.is_none() && !node.clients.mind_loss_of(db, &key) {
                break;
            }
            let is_ready = held == Some(waiting.blocked.type_name) || waiting.blocked.wakes_on_loss;
            // What is handed to a client that has hung up is lost.
            if is_ready && node.clients.get(id).is_some_and(|client| !client.input_ended) {
                retry(node, id, &waiting);
            }
        }
    }
}

fn retry(node: &mut Node, id: ClientId, waiting: &BlockedCommand) {
    if let Err(error) = admission::check(node, id, waiting.command, waiting.args.args()) {
        node.clients.end_blocked(id, Some(&error), &mut node.cx);
        return;
    }
    node.clients.write_soon(id);
    if dispatch::execute(node, id, waiting.command, waiting.args.args(), Nesting::Alone) {
        node.clients.on_blocked_served(id);
    }
    let noted_instead = node.clients[id].noted_write();
    commit::commit_for(node, id);
    if node.cx.profile.has(Quirk::WaitMissesBlockedWrite) {
        let client = &mut node.clients[id];
        client.missed_write = Some(MissedWrite { write: client.last_write, noted_instead });
    }
    node.clients.deliver_deferred(id);
    node.clients.enforce_output_limit(id, &mut node.cx);
}
