//! From a connection's bytes to a command's handler, and on to the commit of its effects.
//!
//! A replica applies its master's stream by this same path, as it would a client's requests.

use std::mem;

use lastwrite_commands::{Call, Command, Error, Expiry, Handler, ServerCommand};
use lastwrite_resp::{Args, Limits, ProtocolError};

use super::jobs::NodeJob;
use super::{Node, admission, blocking, commands, commit, deletion, full_sync, snapshots};
use crate::action::ClientId;
use crate::clients::{Client, Clients, Peer, Status};
use crate::context::Context;
use crate::event::Origin;
use crate::job::Plan;
use crate::lookahead::Lookahead;
use crate::replication::Cause;

/// Whether a handler runs by itself, or inside `EXEC` or a script, where it cannot wait.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Nesting {
    Alone,
    Nested,
}

pub(super) fn serve_clients(node: &mut Node) {
    while !node.cx.is_blocked()
        && let Some(id) = node.clients.next_to_serve()
    {
        if node.clients[id].peer_kind == Peer::Master {
            if node.scripts.is_suspended() {
                node.clients.hold(id);
                continue;
            }
            full_sync::read_from_master(node, id);
        }
        if node.clients[id].peer_kind != Peer::Master || node.replication.is_streaming(id) {
            serve_requests(node, id);
        }
        // What waits for a script or for the client to read is served even if the client hangs up.
        let awaits_script = node.scripts.is_suspended() && node.clients.is_held(id);
        let has_more = awaits_script || node.clients[id].is_backed_up();
        if node.cx.is_blocked() {
            node.clients.serve_soon(id);
        } else if node.clients[id].input_ended && node.wants_input(id) && !has_more {
            node.clients.close_after_replies(id);
        }
    }
}

fn serve_requests(node: &mut Node, id: ClientId) {
    // The arguments borrow the inbox while the handler has the whole node.
    let mut inbox = mem::take(&mut node.clients[id].inbox);
    node.clients.write_soon(id);
    node.cx.stopwatch.lap();
    let mut lookahead = Lookahead::default();
    while node.clients[id].status == Status::Active
        && !node.clients[id].is_backed_up()
        && !node.cx.is_blocked()
    {
        let input = inbox.bytes.front();
        let request = match inbox.parser.parse(input, &limits(&node.clients[id], &node.cx)) {
            Ok(Some(request)) => request,
            Ok(None) => break,
            Err(error) => {
                refuse_malformed(id, &error, &mut node.clients, &mut node.cx);
                break;
            }
        };
        let len = request.len;
        if len < input.len() {
            lookahead.pass(request.args, node.data.keyspace().db(node.clients[id].session.db));
        }
        if !serve_request(node, id, request.args, &input[..len]) {
            break;
        }
        inbox.bytes.take(len);
        node.clients.enforce_output_limit(id, &mut node.cx);
    }
    node.clients[id].inbox = inbox;
    node.clients.recount(id);
}

/// Returns false if the request has to wait, and stays in the inbox.
fn serve_request(node: &mut Node, id: ClientId, args: Args<'_>, raw: &[u8]) -> bool {
    let mut ran_server_command = false;
    if args.is_empty() {
        node.replication.on_keepalive(id, node.cx.now);
    } else {
        let found = lastwrite_commands::lookup_as(args, node.cx.host.refuses_later_releases);
        if found.is_ok() && node.scripts.holds_requests() {
            node.clients.hold(id);
            return false;
        }
        deletion::evict(node);
        let admitted =
            found.and_then(|command| admission::check(node, id, command, args).map(|()| command));
        if let Ok(command) = admitted {
            node.clients[id].last_command = Some(command);
            if admission::is_paused(&node.clients, id, command, args, &node.scripts) {
                node.clients.hold(id);
                return false;
            }
        }
        node.clients[id].requests += 1;
        match admitted {
            Ok(command) if node.clients[id].queues(command) => {
                node.clients[id].queue(command, args)
            }
            Ok(command) => {
                execute(node, id, command, args, Nesting::Alone);
                ran_server_command = matches!(command.handler, Handler::Server(_));
                if node.data.effects().expired() > 1
                    && ["scan", "randomkey"].contains(&command.name)
                {
                    commit_expiries_apart(node);
                }
            }
            Err(error) => {
                reject(id, args, &error, &mut node.clients, &mut node.cx);
                if node.clients[id].peer_kind == Peer::Master && !node.cx.is_blocked() {
                    node.replication.on_command_failed(
                        &error,
                        Cause::Unsupported,
                        node.data.effects(),
                        &mut node.clients,
                        &mut node.cx,
                    );
                }
            }
        }
    }
    if node.clients[id].peer_kind == Peer::Master {
        node.replication.on_applied(&node.clients[id], raw, &node.cx);
    }
    finish_request(node, id);
    if ran_server_command {
        // So that BGSAVE captures this moment, and not one after the rest of the pipeline.
        snapshots::tick(node);
    }
    true
}

#[inline]
pub(super) fn finish_request(node: &mut Node, id: ClientId) {
    commit::commit_for(node, id);
    if !node.clients.is_pinned(id) || !node.scripts.is_suspended() {
        node.clients.deliver_deferred(id);
    }
    blocking::serve_ready(node);
}

/// Runs a command that has been admitted. Returns false if it waits for a key, and has not finished.
pub(super) fn execute(
    node: &mut Node,
    id: ClientId,
    command: &'static Command,
    args: Args<'_>,
    nesting: Nesting,
) -> bool {
    let started = node.cx.stopwatch.lap_start();
    let is_member = node.replication.is_member();
    let guarded =
        if is_member { node.replication.guard(id, command, &mut node.clients) } else { Ok(()) };
    let result = match command.handler {
        _ if guarded.is_err() => guarded,
        Handler::Data(_) if command.name == "ping" && node.clients.answers_ping(id, args) => Ok(()),
        Handler::Data(handler) => call(node, id, args, nesting, handler),
        Handler::Server(which) => commands::execute(node, id, which, args, nesting),
    };
    node.clients.notify(node.data.effects_mut().take_notices(), Some(id), &mut node.cx);
    node.clients.feed_monitors(id, command, args, &mut node.cx);
    match result {
        Ok(()) => {}
        Err(Error::Blocked(blocked)) => {
            node.clients.block_on_keys(id, command, args, *blocked, &node.cx);
            return false;
        }
        Err(error) => {
            node.cx.stats.of(command).failed += 1;
            node.clients.reply_error(id, &error, &mut node.cx);
            if node.clients[id].peer_kind == Peer::Master {
                node.replication.on_command_failed(
                    &error,
                    Cause::of(&error),
                    node.data.effects(),
                    &mut node.clients,
                    &mut node.cx,
                );
            }
        }
    }
    node.cx.stats.count_call(command, node.cx.now);
    if node.cx.is_blocked() {
        let timing = NodeJob::TimeCommand(id, command, args.into(), started);
        node.jobs.add(node.cx.run(Plan::default()), timing);
    } else {
        node.clients.time_command(id, command, args, started, &mut node.cx);
    }
    true
}

/// Runs a handler that acts on the data.
pub(super) fn call(
    node: &mut Node,
    id: ClientId,
    args: Args<'_>,
    nesting: Nesting,
    handler: impl FnOnce(&mut Call<'_>) -> Result<(), Error>,
) -> Result<(), Error> {
    commit::prepare(node);
    // Only a master deletes a key that is due. A replica hides it, and waits for its master's `DEL`.
    let expiry = if node.replication.leads() {
        if node.clients.are_writes_paused() { Expiry::Hide } else { Expiry::Delete }
    } else if node.clients[id].peer_kind == Peer::Master {
        Expiry::Ignore
    } else if node.cx.config.replica_read_only {
        Expiry::Hide
    } else {
        Expiry::HideUnlessWriting
    };
    let may_block = nesting == Nesting::Alone;
    node.data.call(&mut node.clients[id], args, expiry, may_block, handler, &mut node.cx)
}

/// Logs each expiry as a unit of its own, after a command that only came across those keys. In a
/// Redis Cluster, a transaction may not span their slots.
#[cold]
fn commit_expiries_apart(node: &mut Node) {
    for (db, key) in node.data.effects_mut().take_expiries() {
        commit::prepare(node);
        node.data.effects_mut().log_expiry(db, &key);
        commit::commit(node, Origin::Expiry);
    }
}

#[inline]
fn limits(client: &Client, cx: &Context) -> Limits {
    match client.peer_kind {
        Peer::Master => Limits::NONE,
        _ => Limits {
            max_bulk_len: cx.settings().max_bulk_len,
            authenticated: !client.must_authenticate(&cx.config),
        },
    }
}

fn refuse_malformed(id: ClientId, error: &ProtocolError, clients: &mut Clients, cx: &mut Context) {
    match clients[id].peer_kind {
        Peer::Master => cx.warn(format_args!("{error}, from our master")),
        _ => cx.verbose(format_args!("{error}, from client {id}")),
    }
    clients.reply_error(id, &Error::custom(format!("ERR {error}")), cx);
    clients.close_after_replies(id);
}

/// Answers a request that never reached its handler.
fn reject(id: ClientId, args: Args<'_>, error: &Error, clients: &mut Clients, cx: &mut Context) {
    // A web page can make a browser post to this port, with commands in the body.
    if args[0].eq_ignore_ascii_case(b"POST") || args[0].eq_ignore_ascii_case(b"Host:") {
        cx.warn(
            "Possible SECURITY ATTACK detected: a client sent an HTTP request. Connection aborted.",
        );
        return clients.close(id);
    }
    let command = lastwrite_commands::resolve(args).ok();
    clients[id].last_command = command;
    if let Some(command) = command {
        cx.stats.of(command).rejected += 1;
        if matches!(command.handler, Handler::Server(ServerCommand::Exec)) {
            let aborted = commands::abort_transaction(clients, id, error);
            return clients.reply_error(id, &aborted, cx);
        }
    }
    if let Some(transaction) = &mut clients[id].session.transaction {
        transaction.doomed = true;
    }
    clients.reply_error(id, error, cx);
}
