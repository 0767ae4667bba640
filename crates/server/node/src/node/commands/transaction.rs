//! `MULTI`, `EXEC`, `DISCARD` and `WATCH`.

use lastwrite_commands::{Error, Flags};
use lastwrite_resp::Args;
use lastwrite_store::Keyspace;

use super::{Handled, ok, refuse};
use crate::action::ClientId;
use crate::clients::{Clients, Peer, Queued, Transaction};
use crate::context::Context;
use crate::node::Node;
use crate::node::dispatch::{self, Nesting};

pub(super) fn multi(clients: &mut Clients, id: ClientId) -> Handled {
    let transaction = &mut clients[id].session.transaction;
    if transaction.is_some() {
        return refuse("ERR MULTI calls can not be nested");
    }
    *transaction = Some(Transaction::default());
    ok(clients, id)
}

/// The time stands still and nothing is committed until the last command, so they form one unit.
pub(super) fn exec(node: &mut Node, id: ClientId) -> Handled {
    let spoiled = node.clients.is_spoiled(id, node.data.keyspace(), node.cx.now.wall);
    let Some(transaction) = take(&mut node.clients, id) else {
        return refuse("ERR EXEC without MULTI");
    };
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

pub(in crate::node) fn run_queued(node: &mut Node, id: ClientId, queued: Vec<Queued>) {
    let from_master = node.clients[id].peer_kind == Peer::Master;
    let mut queued = queued.into_iter();
    while !node.scripts.is_suspended() {
        let Some((command, args)) = queued.next() else { return };
        let writes = command.flags.contains(Flags::WRITE);
        let is_read_only = !node.replication.is_master() && node.cx.config.replica_read_only;
        // An earlier command was REPLICAOF. The rest still runs, but no stream will hold it.
        if writes && !from_master && !node.replication.is_member() && is_read_only {
            node.replication.abandon_history(&mut node.clients, &mut node.cx);
        }
        dispatch::execute(node, id, command, args.args(), Nesting::Nested);
        // The command failed, and the link was dropped.
        if from_master && !node.replication.is_streaming(id) {
            return;
        }
    }
    node.scripts.then_run(queued.collect());
}

pub(super) fn discard(clients: &mut Clients, id: ClientId) -> Handled {
    match take(clients, id) {
        Some(_) => ok(clients, id),
        None => refuse("ERR DISCARD without MULTI"),
    }
}

/// `EXEC` itself was refused. Returns the error that says so.
pub(in crate::node) fn abort(clients: &mut Clients, id: ClientId, reason: &Error) -> Error {
    take(clients, id);
    let reason = reason.to_string();
    let reason = reason.strip_prefix("ERR ").unwrap_or(&reason);
    Error::custom(format!("EXECABORT Transaction discarded because of: {reason}"))
}

fn take(clients: &mut Clients, id: ClientId) -> Option<Transaction> {
    clients[id].session.transaction.take().inspect(|_| clients.unwatch(id))
}

pub(super) fn watch(
    clients: &mut Clients,
    id: ClientId,
    args: Args<'_>,
    keyspace: &Keyspace,
    cx: &Context,
) -> Handled {
    if clients[id].session.transaction.is_some() {
        return refuse("ERR WATCH inside MULTI is not allowed");
    }
    for key in args.skip(1).iter() {
        clients.watch(id, key, keyspace, cx.now.wall);
    }
    ok(clients, id)
}

pub(super) fn unwatch(clients: &mut Clients, id: ClientId) -> Handled {
    clients.unwatch(id);
    ok(clients, id)
}
