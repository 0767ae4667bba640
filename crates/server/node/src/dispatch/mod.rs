//! From a connection's bytes to a command's handler.

mod execute;

use std::mem;

use lastwrite_commands::{Command, Error, Handler, ServerCommand};
use lastwrite_resp::{Args, Limits, ProtocolError};

pub(crate) use execute::{Context, call, commit_for, execute, reply_error, settings};

use crate::clients::{ClientId, Peer, Status};
use crate::lookahead::Lookahead;
use crate::node::Node;
use crate::replication::Cause;
use crate::{admission, blocking, commit, eviction, persistence, pubsub, replication, server};

pub(crate) fn serve_clients(node: &mut Node) {
    while !node.env.is_blocked()
        && let Some(id) = node.clients.next_to_serve()
    {
        if node.clients[id].peer_kind == Peer::Master {
            if node.scripts.is_suspended() {
                node.clients.hold(id);
                continue;
            }
            replication::read_from_master(node, id);
        }
        if node.clients[id].peer_kind != Peer::Master || replication::is_streaming(node, id) {
            serve_requests(node, id);
        }
        if node.env.is_blocked() {
            node.clients.serve_soon(id);
        } else if node.clients[id].input_ended
            && node.wants_input(id)
            && !has_requests_due(node, id)
        {
            node.clients.close_after_replies(id);
        }
    }
}

/// These are served even if their client hangs up. One that waits out a pause is not.
fn has_requests_due(node: &Node, id: ClientId) -> bool {
    node.clients[id].is_backed_up() || (node.scripts.is_suspended() && node.clients.is_held(id))
}

fn serve_requests(node: &mut Node, id: ClientId) {
    // The arguments borrow the inbox while the handler has the whole node.
    let mut inbox = mem::take(&mut node.clients[id].inbox);
    node.clients.write_soon(id);
    node.env.stopwatch.lap();
    let mut lookahead = Lookahead::default();
    while node.clients[id].status == Status::Active
        && !node.clients[id].is_backed_up()
        && !node.env.is_blocked()
    {
        let input = inbox.bytes.front();
        let request = match inbox.parser.parse(input, &limits(node, id)) {
            Ok(Some(request)) => request,
            Ok(None) => break,
            Err(error) => {
                refuse_malformed(node, id, &error);
                break;
            }
        };
        let len = request.len;
        if len < input.len() {
            lookahead.pass(request.args, node.data.keyspace.db(node.clients[id].session.db));
        }
        if !serve_request(node, id, request.args, &input[..len]) {
            break;
        }
        inbox.bytes.take(len);
        node.clients.enforce_output_limit(id, &mut node.env);
    }
    node.clients[id].inbox = inbox;
    node.clients.recount(id);
}

fn limits(node: &Node, id: ClientId) -> Limits {
    match node.clients[id].peer_kind {
        Peer::Master => Limits::NONE,
        _ => Limits {
            max_bulk_len: settings(&node.env).max_bulk_len,
            authenticated: !admission::must_authenticate(node, id),
        },
    }
}

fn refuse_malformed(node: &mut Node, id: ClientId, error: &ProtocolError) {
    match node.clients[id].peer_kind {
        Peer::Master => node.env.warn(format_args!("{error}, from our master")),
        _ => node.env.verbose(format_args!("{error}, from client {id}")),
    }
    reply_error(node, id, &Error::custom(format!("ERR {error}")));
    node.clients.close_after_replies(id);
}

/// Returns false if the request has to wait, and stays in the inbox.
fn serve_request(node: &mut Node, id: ClientId, args: Args<'_>, raw: &[u8]) -> bool {
    let mut ran_server_command = false;
    if args.is_empty() {
        node.replicas.heard_from(id, node.env.now);
    } else {
        let found = lastwrite_commands::lookup(args);
        if found.is_ok() && admission::awaits_script(node) {
            node.clients.hold(id);
            return false;
        }
        eviction::make_room(node);
        let admitted =
            found.and_then(|command| admission::check(node, id, command, args).map(|()| command));
        if let Ok(command) = admitted
            && admission::is_paused(node, id, command, args)
        {
            node.clients[id].last_command = Some(command);
            node.clients.hold(id);
            return false;
        }
        node.clients[id].requests += 1;
        match admitted {
            Ok(command) => ran_server_command = queue_or_execute(node, id, command, args),
            Err(error) => {
                reject(node, id, args, &error);
                if node.clients[id].peer_kind == Peer::Master && !node.env.is_blocked() {
                    replication::on_command_failed(node, &error, Cause::Unsupported);
                }
            }
        }
    }
    if node.clients[id].peer_kind == Peer::Master {
        replication::on_applied(node, id, raw);
    }
    finish_request(node, id);
    if ran_server_command && !node.env.is_blocked() {
        // So that BGSAVE captures this moment, and not one after the rest of the pipeline.
        persistence::schedule_snapshots(node);
    }
    true
}

#[inline]
pub(crate) fn finish_request(node: &mut Node, id: ClientId) {
    commit_for(node, id);
    if !node.clients.is_pinned(id) || !node.scripts.is_suspended() {
        pubsub::deliver_deferred(node, id);
    }
    blocking::serve_ready(node);
}

fn queue_or_execute(
    node: &mut Node,
    id: ClientId,
    command: &'static Command,
    args: Args<'_>,
) -> bool {
    let client = &mut node.clients[id];
    client.last_command = Some(command);
    if admission::is_queued(client, command)
        && let Some(transaction) = &mut client.session.transaction
    {
        transaction.queue(command, args);
        client.reply().simple("QUEUED");
        return false;
    }
    execute(node, id, command, args, Context::Alone);
    if node.data.effects.expired() > 1 && ["scan", "randomkey"].contains(&command.name) {
        commit::commit_expiries_apart(node);
    }
    matches!(command.handler, Handler::Server(_))
}

/// Answers a request that never reached its handler.
fn reject(node: &mut Node, id: ClientId, args: Args<'_>, error: &Error) {
    if admission::looks_like_http(args) {
        node.env.warn(
            "Possible SECURITY ATTACK detected: a client sent an HTTP request. Connection aborted.",
        );
        return node.clients.close(id);
    }
    let command = lastwrite_commands::resolve(args).ok();
    node.clients[id].last_command = command;
    if let Some(command) = command {
        node.stats.of(command).rejected += 1;
        if matches!(command.handler, Handler::Server(ServerCommand::Exec)) {
            let aborted = server::abort_transaction(node, id, error);
            return reply_error(node, id, &aborted);
        }
    }
    if let Some(transaction) = &mut node.clients[id].session.transaction {
        transaction.doomed = true;
    }
    reply_error(node, id, error);
}
