//! Which commands may run in the node's present state. The order of the checks is Redis's, because
//! it decides which error a client sees.

use lastwrite_base::{Exit, Quirk};
use lastwrite_commands::{
    Command, Error, Flags, Handler, PubSubCommand, ScriptCommand, ServerCommand,
};
use lastwrite_resp::Args;
use lastwrite_script::Declaration;

use super::scripts::Scripts;
use super::{Node, deletion};
use crate::action::ClientId;
use crate::clients::{Client, Clients, Peer};
use crate::context::Context;
use crate::event::Event;
use crate::persistence::Persistence;
use crate::replication::{Availability, Replication};

const DEBUG_OFF: &str = "ERR DEBUG command not allowed. If the enable-debug-command option is set \
                         to \"local\", you can run it from a local connection, otherwise you need \
                         to set this option in the configuration file, and then restart the \
                         server.";
const MASTER_DOWN: &str =
    "MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.";

/// Whether a request that has passed `check` must wait for a pause to end. Replicas never do.
#[inline]
pub(super) fn is_paused(
    clients: &Clients,
    id: ClientId,
    command: &Command,
    args: Args<'_>,
    scripts: &Scripts,
) -> bool {
    let client = &clients[id];
    if !clients.are_writes_paused() || client.peer_kind == Peer::Replica || client.session.monitors
    {
        return false;
    }
    let replicates = |command: &Command, args: Args<'_>| match command.handler {
        Handler::Server(ServerCommand::Script(
            which @ (ScriptCommand::Eval | ScriptCommand::EvalSha),
        )) => !declaration(scripts, which, args).is_some_and(|declared| declared.no_writes),
        _ => may_replicate(command),
    };
    match (&command.handler, &client.session.transaction) {
        _ if clients.are_all_paused() => true,
        (Handler::Server(ServerCommand::Exec), Some(transaction)) => {
            transaction.queued.iter().any(|(command, args)| replicates(command, args.args()))
        }
        _ => replicates(command, args),
    }
}

/// What a request asks of the node. `EXEC` asks for all that its commands do.
struct Needs {
    writes: bool,
    memory: bool,
    loaded_data: bool,
    fresh_data: bool,
    no_load_aside: bool,
}

impl Needs {
    #[inline]
    fn of(scripts: &Scripts, client: &Client, command: &Command, args: Args<'_>) -> Self {
        let mut any = flags(scripts, command, args);
        let mut all = any;
        if let (Handler::Server(ServerCommand::Exec), Some(transaction)) =
            (&command.handler, &client.session.transaction)
        {
            for (queued, args) in &transaction.queued {
                let flags = flags(scripts, queued, args.args());
                any |= flags;
                all &= flags;
            }
        }
        Self {
            writes: any.contains(Flags::WRITE),
            memory: any.contains(Flags::DENYOOM),
            loaded_data: !all.contains(Flags::LOADING),
            fresh_data: !all.contains(Flags::STALE),
            no_load_aside: any.contains(Flags::NO_ASYNC_LOADING),
        }
    }
}

/// A script that starts with `#!lua` has the flags that this line declares.
#[inline]
fn flags(scripts: &Scripts, command: &Command, args: Args<'_>) -> Flags {
    let mut flags = command.flags;
    if let Handler::Server(ServerCommand::Script(which)) = command.handler
        && let Some(declared) = declaration(scripts, which, args)
    {
        flags.set(Flags::WRITE, !declared.no_writes);
        flags.set(Flags::DENYOOM, !declared.no_writes && !declared.allow_oom);
        flags.set(Flags::STALE, declared.allow_stale);
    }
    flags
}

fn declaration(scripts: &Scripts, which: ScriptCommand, args: Args<'_>) -> Option<Declaration> {
    match which {
        ScriptCommand::Eval | ScriptCommand::EvalRo => Declaration::of(&args[1]),
        ScriptCommand::EvalSha | ScriptCommand::EvalShaRo => scripts.declaration(&args[1]),
        _ => None,
    }
}

/// Whether a command other than a script can add to the replication stream.
pub(super) fn may_replicate(command: &Command) -> bool {
    use PubSubCommand::{Publish, SPublish};
    command.flags.contains(Flags::WRITE)
        || matches!(command.handler, Handler::Server(ServerCommand::PubSub(Publish | SPublish)))
        || command.name == "pfcount"
}

pub(super) fn check(
    node: &mut Node,
    id: ClientId,
    command: &Command,
    args: Args<'_>,
) -> Result<(), Error> {
    let client = &node.clients[id];
    let needs = Needs::of(&node.scripts, client, command, args);
    let needs_room_to_queue =
        client.queues(command) && node.cx.profile.has(Quirk::FullNodeRefusesOrders);
    let lacks_memory = (needs.memory || needs_room_to_queue) && deletion::is_out_of_memory(node);
    if client.peer_kind == Peer::Master {
        if lacks_memory {
            return Err(out_of_memory());
        }
        // A replica cannot refuse its master, so one that cannot persist a write stops.
        let must_persist = needs.writes && !node.cx.config.replica_ignore_disk_write_errors;
        let Some(error) = must_persist.then(|| node.persistence.disk_error(&node.cx)).flatten()
        else {
            return Ok(());
        };
        node.cx.exit(Exit::Fatal(format!("Replica was unable to write command to disk. {error}")));
        return Err(Error::custom(error));
    }
    let config = &node.cx.config;
    let refuse = |text: &str| Err(Error::custom(text));

    if matches!(command.handler, Handler::Server(ServerCommand::Debug))
        && !client.may_access(config.enable_debug_command)
    {
        return refuse(DEBUG_OFF);
    }
    if client.must_authenticate(config) && !command.flags.contains(Flags::NO_AUTH) {
        return refuse("NOAUTH Authentication required.");
    }
    if client.session.transaction.is_some() && command.flags.contains(Flags::NO_MULTI) {
        return refuse("ERR Command not allowed inside a transaction");
    }
    if lacks_memory {
        if matches!(command.name, "replicaof" | "slaveof") {
            node.cx.emit(&Event::FaultStruck(Quirk::FullNodeRefusesOrders));
        }
        return Err(out_of_memory());
    }
    if needs.writes {
        check_may_write(&node.persistence, &node.replication, &node.cx)?;
    }
    // So that health checks notice a disk that fails.
    if command.name == "ping"
        && let Some(error) = node.persistence.disk_error(&node.cx)
    {
        return refuse(&error);
    }
    if client.only_listens() && !suits_a_listener(command) {
        return refuse(&format!(
            "ERR Can't execute '{}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET \
             are allowed in this context",
            command.name
        ));
    }
    if needs.fresh_data {
        check_fresh(&node.replication, &node.cx)?;
    }
    let loading = match node.availability() {
        Availability::Serving => false,
        Availability::Loading => needs.loaded_data,
        Availability::LoadingAside => needs.no_load_aside,
    };
    if loading {
        return refuse("LOADING Redis is loading the dataset in memory");
    }
    if node.scripts.is_suspended() && !command.flags.contains(Flags::ALLOW_BUSY) {
        return Err(busy());
    }
    if (client.peer_kind == Peer::Replica || client.session.monitors)
        && command.flags.intersects(Flags::WRITE | Flags::READONLY)
    {
        return refuse("ERR Replica can't interact with the keyspace");
    }
    Ok(())
}

fn suits_a_listener(command: &Command) -> bool {
    command.name.ends_with("subscribe") || ["ping", "quit", "reset"].contains(&command.name)
}

pub(super) fn out_of_memory() -> Error {
    Error::custom("OOM command not allowed when used memory > 'maxmemory'.")
}

pub(super) fn busy() -> Error {
    Error::custom(
        "BUSY Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE.",
    )
}

pub(super) fn check_fresh(replication: &Replication, cx: &Context) -> Result<(), Error> {
    let is_stale = replication.upstream().is_some_and(|link| !link.is_up());
    if is_stale && !cx.config.replica_serve_stale_data {
        Err(Error::custom(MASTER_DOWN))
    } else {
        Ok(())
    }
}

pub(super) fn check_may_write(
    persistence: &Persistence,
    replication: &Replication,
    cx: &Context,
) -> Result<(), Error> {
    if let Some(error) = persistence.disk_error(cx) {
        return Err(Error::custom(error));
    }
    if replication.is_master() && !replication.has_enough_replicas(cx) {
        return Err(Error::custom("NOREPLICAS Not enough good replicas to write."));
    }
    if !replication.is_master() && cx.config.replica_read_only {
        return Err(Error::custom("READONLY You can't write against a read only replica."));
    }
    replication.check_lossless_write(cx.now)
}
