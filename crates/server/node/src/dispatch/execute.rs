//! Running one command that has been admitted, and accounting for it.

use lastwrite_commands::{Call, Command, Error, Handler, Settings};
use lastwrite_resp::Args;
use lastwrite_store::Lfu;

use crate::clients::{ClientId, Peer};
use crate::env::Env;
use crate::event::Origin;
use crate::node::Node;
use crate::replication::{self, Cause};
use crate::{blocking, commit, expiry, lossless, monitor, pubsub, server, slowlog};

/// Whether a handler runs by itself, or inside `EXEC` or a script, where it cannot wait.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Context {
    Alone,
    Nested,
}

/// Returns false if the command has not finished, because it waits for a key.
pub(crate) fn execute(
    node: &mut Node,
    id: ClientId,
    command: &'static Command,
    args: Args<'_>,
    context: Context,
) -> bool {
    let started = node.env.stopwatch.lap_start();
    let guarded = if node.lossless.is_some() { lossless::guard(node, id, command) } else { Ok(()) };
    let result = match command.handler {
        _ if guarded.is_err() => guarded,
        Handler::Data(_) if command.name == "ping" && pubsub::answers_ping(node, id, args) => {
            Ok(())
        }
        Handler::Data(handler) => call(node, id, args, context, handler),
        Handler::Server(which) => server::execute(node, id, which, args, context),
    };
    pubsub::announce_events(node, Some(id));
    monitor::feed(node, id, command, args);
    match result {
        Ok(()) => {}
        Err(Error::Blocked(blocked)) => {
            blocking::wait(node, id, command, args, *blocked);
            return false;
        }
        Err(error) => {
            node.stats.of(command).failed += 1;
            reply_error(node, id, &error);
            if node.clients[id].peer_kind == Peer::Master {
                replication::on_command_failed(node, &error, Cause::of(&error));
            }
        }
    }
    node.stats.count_call(command, node.env.now);
    slowlog::time(node, id, command, args, started);
    true
}

/// Runs a handler that acts on the data.
pub(crate) fn call(
    node: &mut Node,
    id: ClientId,
    args: Args<'_>,
    context: Context,
    handler: impl FnOnce(&mut Call<'_>) -> Result<(), Error>,
) -> Result<(), Error> {
    commit::prepare(node);
    let expiry = expiry::policy(node, id);
    let client = &mut node.clients[id];
    let settings = Settings {
        touch: !client.session.no_touch,
        may_block: context == Context::Alone && client.peer_kind == Peer::Client,
        in_script: client.capture.is_some(),
        ..settings(&node.env)
    };
    let mut call = Call {
        keyspace: &mut node.data.keyspace,
        db: client.session.db,
        args,
        now: node.env.now.wall,
        expiry,
        reply: client.reply(),
        effects: &mut node.data.effects,
        counters: &mut node.data.counters,
        rng: &mut node.env.rng,
        settings,
    };
    let result = handler(&mut call);
    client.session.db = call.db;
    result
}

pub(crate) fn settings(Env { config, bugs, profile, .. }: &Env) -> Settings {
    let lfu = Lfu { log_factor: config.lfu_log_factor, decay_minutes: config.lfu_decay_time };
    Settings {
        max_bulk_len: usize::try_from(config.proto_max_bulk_len).unwrap_or(usize::MAX),
        compress: config.rdbcompression,
        lfu: config.maxmemory_policy.counts_uses().then_some(lfu),
        lazy_del: config.lazyfree_lazy_user_del,
        bugs: *bugs,
        profile: *profile,
        ..Settings::default()
    }
}

/// Ends the unit that a connection's request has been building.
pub(crate) fn commit_for(node: &mut Node, id: ClientId) {
    let client = &node.clients[id];
    let origin = match client.peer_kind {
        Peer::Master => Origin::Master,
        _ => Origin::Client { peer: client.peer, request: client.requests },
    };
    if commit::commit(node, origin) {
        node.clients[id].last_write = Some(node.mark());
    }
    if node.lossless.is_some() {
        lossless::seal(node, id);
    }
}

pub(crate) fn reply_error(node: &mut Node, id: ClientId, error: &Error) {
    let text = error.to_string();
    node.stats.count_error(&text);
    node.clients.reply(id).error(text);
}
