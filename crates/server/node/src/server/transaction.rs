//! `MULTI`, `EXEC`, `DISCARD` and `WATCH`.

use lastwrite_commands::{Error, Flags};
use lastwrite_resp::Args;

use super::{Outcome, ok, refuse};
use crate::clients::{ClientId, Peer, Queued, Transaction};
use crate::dispatch::{self, Context};
use crate::node::Node;
use crate::{admission, replication};

pub(super) fn multi(node: &mut Node, id: ClientId) -> Outcome {
    let transaction = &mut node.clients[id].session.transaction;
    if transaction.is_some() {
        return refuse("ERR MULTI calls can not be nested");
    }
    *transaction = Some(Transaction::default());
    ok(node, id)
}

/// The time stands still and nothing is committed until the last command, so they form one unit.
pub(super) fn exec(node: &mut Node, id: ClientId) -> Outcome {
    let spoiled = node.data.watches.is_spoiled(id, &node.data.keyspace, node.env.now.wall);
    let Some(transaction) = take(node, id) else { return refuse("ERR EXEC without MULTI") };
    if transaction.doomed {
        return refuse("EXECABORT Transaction discarded because of previous errors.");
    }
    if spoiled {
        node.clients.reply(id).null_array();
        return Ok(());
    }
    node.clients.reply(id).array(transaction.queued.len());
    run_queued(node, id, transaction.queued);
    Ok(())
}

pub(crate) fn run_queued(node: &mut Node, id: ClientId, queued: Vec<Queued>) {
    let from_master = node.clients[id].peer_kind == Peer::Master;
    let mut queued = queued.into_iter();
    while !node.scripts.is_suspended() {
        let Some((command, args)) = queued.next() else { return };
        let writes = command.flags.contains(Flags::WRITE);
        // An earlier command was REPLICAOF. The rest still runs, but no stream will hold it.
        if writes && !from_master && node.lossless.is_none() && admission::is_read_only(node) {
            replication::abandon_history(node);
        }
        dispatch::execute(node, id, command, args.args(), Context::Nested);
        // The command failed, and the link was dropped.
        if from_master && !replication::is_streaming(node, id) {
            return;
        }
    }
    node.scripts.then_run(queued.collect());
}

pub(super) fn discard(node: &mut Node, id: ClientId) -> Outcome {
    match take(node, id) {
        Some(_) => ok(node, id),
        None => refuse("ERR DISCARD without MULTI"),
    }
}

/// `EXEC` itself was refused. Returns the error that says so.
pub(crate) fn abort(node: &mut Node, id: ClientId, reason: &Error) -> Error {
    take(node, id);
    let reason = reason.to_string();
    let reason = reason.strip_prefix("ERR ").unwrap_or(&reason);
    Error::custom(format!("EXECABORT Transaction discarded because of: {reason}"))
}

fn take(node: &mut Node, id: ClientId) -> Option<Transaction> {
    node.clients[id].session.transaction.take().inspect(|_| node.data.watches.forget(id))
}

pub(super) fn watch(node: &mut Node, id: ClientId, args: Args<'_>) -> Outcome {
    let session = &node.clients[id].session;
    if session.transaction.is_some() {
        return refuse("ERR WATCH inside MULTI is not allowed");
    }
    for key in args.skip(1).iter() {
        node.data.watches.watch(id, session.db, key, &node.data.keyspace, node.env.now.wall);
    }
    ok(node, id)
}

pub(super) fn unwatch(node: &mut Node, id: ClientId) -> Outcome {
    node.data.watches.forget(id);
    ok(node, id)
}
