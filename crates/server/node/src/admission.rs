//! Who may connect, and which commands may run in the node's present state. The order of the
//! checks is Redis's, because it decides which error a client sees.

use lastwrite_base::{Exit, PROTECTED_MODE};
use lastwrite_commands::{
    Command, Error, Flags, Handler, PubSubCommand, ScriptCommand, ServerCommand,
};
use lastwrite_config::Access;
use lastwrite_resp::Args;
use lastwrite_script::Declaration;

use crate::clients::{Client, ClientId, Peer};
use crate::data::Availability;
use crate::node::Node;
use crate::{eviction, lossless};

const DEBUG_OFF: &str = "ERR DEBUG command not allowed. If the enable-debug-command option is set \
                         to \"local\", you can run it from a local connection, otherwise you need \
                         to set this option in the configuration file, and then restart the \
                         server.";
const SAVE_FAILED: &str = "MISCONF Redis is configured to save RDB snapshots, but it's currently \
                           unable to persist to disk. Commands that may modify the data set are \
                           disabled, because this instance is configured to report errors during \
                           writes if RDB snapshotting fails (stop-writes-on-bgsave-error option). \
                           Please check the Redis logs for details about the RDB error.";
const MASTER_DOWN: &str =
    "MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.";

/// Turns a new connection away if it may not stay.
pub(crate) fn greet(node: &mut Node, id: ClientId) {
    let config = &node.env.config;
    let refusal = if node.clients.count() > config.maxclients {
        "ERR max number of clients reached"
    } else if config.protected_mode && !config.needs_password() && !node.clients[id].is_local() {
        PROTECTED_MODE
    } else {
        node.stats.connections += 1;
        return;
    };
    node.stats.rejected_connections += 1;
    node.clients.reply(id).error(refusal);
    node.clients.close_after_replies(id);
}

pub(crate) fn must_authenticate(node: &Node, id: ClientId) -> bool {
    !node.clients[id].session.authenticated && node.env.config.needs_password()
}

pub(crate) fn may_access(access: Access, client: &Client) -> bool {
    match access {
        Access::Yes => true,
        Access::Local => client.is_local(),
        Access::No => false,
    }
}

/// A web page can make a browser post to this port, with commands in the body.
pub(crate) fn looks_like_http(args: Args<'_>) -> bool {
    args[0].eq_ignore_ascii_case(b"POST") || args[0].eq_ignore_ascii_case(b"Host:")
}

/// All requests wait for a script that is within its time.
pub(crate) fn awaits_script(node: &Node) -> bool {
    node.scripts.is_suspended() && !node.scripts.is_overrunning()
}

/// Whether a request that has passed `check` must wait for a pause to end. Replicas never do.
#[inline]
pub(crate) fn is_paused(node: &Node, id: ClientId, command: &Command, args: Args<'_>) -> bool {
    let client = &node.clients[id];
    if !node.pauses.stop_writes() || client.peer_kind == Peer::Replica || client.session.monitors {
        return false;
    }
    let replicates = |command: &Command, args: Args<'_>| match command.handler {
        Handler::Server(ServerCommand::Script(
            which @ (ScriptCommand::Eval | ScriptCommand::EvalSha),
        )) => !declaration(node, which, args).is_some_and(|declared| declared.no_writes),
        _ => may_replicate(command),
    };
    match (&command.handler, &client.session.transaction) {
        _ if node.pauses.stop_all() => true,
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
    fn of(node: &Node, client: &Client, command: &Command, args: Args<'_>) -> Self {
        let mut any = flags(node, command, args);
        let mut all = any;
        if let (Handler::Server(ServerCommand::Exec), Some(transaction)) =
            (&command.handler, &client.session.transaction)
        {
            for (queued, args) in &transaction.queued {
                let flags = flags(node, queued, args.args());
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
fn flags(node: &Node, command: &Command, args: Args<'_>) -> Flags {
    let mut flags = command.flags;
    if let Handler::Server(ServerCommand::Script(which)) = command.handler
        && let Some(declared) = declaration(node, which, args)
    {
        flags.set(Flags::WRITE, !declared.no_writes);
        flags.set(Flags::DENYOOM, !declared.no_writes && !declared.allow_oom);
        flags.set(Flags::STALE, declared.allow_stale);
    }
    flags
}

fn declaration(node: &Node, which: ScriptCommand, args: Args<'_>) -> Option<Declaration> {
    match which {
        ScriptCommand::Eval | ScriptCommand::EvalRo => Declaration::of(&args[1]),
        ScriptCommand::EvalSha | ScriptCommand::EvalShaRo => node.scripts.declaration(&args[1]),
        _ => None,
    }
}

/// Whether a command other than a script can add to the replication stream.
pub(crate) fn may_replicate(command: &Command) -> bool {
    use PubSubCommand::{Publish, SPublish};
    command.flags.contains(Flags::WRITE)
        || matches!(command.handler, Handler::Server(ServerCommand::PubSub(Publish | SPublish)))
        || command.name == "pfcount"
}

pub(crate) fn check(
    node: &mut Node,
    id: ClientId,
    command: &Command,
    args: Args<'_>,
) -> Result<(), Error> {
    let client = &node.clients[id];
    let needs = Needs::of(node, client, command, args);
    // A command that is queued takes memory, whatever it does.
    let lacks_memory =
        (needs.memory || is_queued(client, command)) && eviction::is_out_of_memory(node);
    if client.peer_kind == Peer::Master {
        return if lacks_memory { Err(out_of_memory()) } else { check_for_master(node, &needs) };
    }
    let config = &node.env.config;
    let refuse = |text: &str| Err(Error::custom(text));

    if matches!(command.handler, Handler::Server(ServerCommand::Debug))
        && !may_access(config.enable_debug_command, client)
    {
        return refuse(DEBUG_OFF);
    }
    if must_authenticate(node, id) && !command.flags.contains(Flags::NO_AUTH) {
        return refuse("NOAUTH Authentication required.");
    }
    if client.session.transaction.is_some() && command.flags.contains(Flags::NO_MULTI) {
        return refuse("ERR Command not allowed inside a transaction");
    }
    if lacks_memory {
        return Err(out_of_memory());
    }
    if needs.writes {
        check_may_write(node)?;
    }
    // So that health checks notice a disk that fails.
    if command.name == "ping"
        && let Some(error) = disk_error(node)
    {
        return Err(error);
    }
    if client.only_listens() && !suits_a_listener(command) {
        return refuse(&format!(
            "ERR Can't execute '{}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET \
             are allowed in this context",
            command.name
        ));
    }
    if needs.fresh_data {
        check_fresh(node)?;
    }
    let loading = match node.data.availability {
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

/// Whether the command joins the client's transaction instead of running now.
pub(crate) fn is_queued(client: &Client, command: &Command) -> bool {
    use ServerCommand::{Discard, Exec, Multi, Quit, Reset, Watch};
    client.session.transaction.is_some()
        && !matches!(
            command.handler,
            Handler::Server(Multi | Exec | Discard | Watch | Quit | Reset)
        )
}

fn suits_a_listener(command: &Command) -> bool {
    command.name.ends_with("subscribe") || ["ping", "quit", "reset"].contains(&command.name)
}

pub(crate) fn out_of_memory() -> Error {
    Error::custom("OOM command not allowed when used memory > 'maxmemory'.")
}

pub(crate) fn busy() -> Error {
    Error::custom(
        "BUSY Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE.",
    )
}

pub(crate) fn check_fresh(node: &Node) -> Result<(), Error> {
    let is_stale = node.upstream.as_ref().is_some_and(|link| !link.is_up());
    if is_stale && !node.env.config.replica_serve_stale_data {
        Err(Error::custom(MASTER_DOWN))
    } else {
        Ok(())
    }
}

pub(crate) fn check_may_write(node: &Node) -> Result<(), Error> {
    if let Some(error) = disk_error(node) {
        return Err(error);
    }
    if node.is_master() && !node.replicas.are_enough(&node.env) {
        return Err(Error::custom("NOREPLICAS Not enough good replicas to write."));
    }
    if is_read_only(node) {
        return Err(Error::custom("READONLY You can't write against a read only replica."));
    }
    lossless::check_may_write(node)
}

pub(crate) fn is_read_only(node: &Node) -> bool {
    !node.is_master() && node.env.config.replica_read_only
}

/// A replica cannot refuse its master, so one that cannot persist a write stops.
fn check_for_master(node: &mut Node, needs: &Needs) -> Result<(), Error> {
    match disk_error(node) {
        Some(error) if needs.writes && !node.env.config.replica_ignore_disk_write_errors => {
            node.env
                .exit(Exit::Fatal(format!("Replica was unable to write command to disk. {error}")));
            Err(error)
        }
        _ => Ok(()),
    }
}

fn disk_error(node: &Node) -> Option<Error> {
    let config = &node.env.config;
    if node.saves.last_failed() && config.stop_writes_on_bgsave_error && !config.save.is_empty() {
        return Some(Error::custom(SAVE_FAILED));
    }
    let reason = node.aof.error()?;
    Some(Error::custom(format!("MISCONF Errors writing to the AOF file: {reason}")))
}
