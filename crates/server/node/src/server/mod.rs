//! The commands that act on the server or on a connection rather than on the data.

mod client;
mod config;
mod connection;
mod debug;
mod failover;
mod info;
mod lossless;
mod observe;
mod persistence;
mod pubsub;
mod replication;
mod scripting;
mod transaction;

use std::time::Duration;

use lastwrite_commands::{Error, ServerCommand};
use lastwrite_resp::Args;

pub(crate) use transaction::{abort as abort_transaction, run_queued};

use crate::clients::ClientId;
use crate::dispatch::Context;
use crate::node::Node;

type Outcome = Result<(), Error>;

/// `args` starts with the command's name. A handler that fails has not replied.
pub(crate) fn execute(
    node: &mut Node,
    id: ClientId,
    which: ServerCommand,
    args: Args<'_>,
    context: Context,
) -> Outcome {
    use ServerCommand as Is;
    match which {
        Is::Auth => connection::auth(node, id, args),
        Is::Hello => connection::hello(node, id, args),
        Is::Quit => connection::quit(node, id),
        Is::Reset => connection::reset(node, id),
        Is::Client(which) => client::execute(node, id, which, args),
        Is::PubSub(which) => pubsub::execute(node, id, which, args),

        Is::Multi => transaction::multi(node, id),
        Is::Exec => transaction::exec(node, id),
        Is::Discard => transaction::discard(node, id),
        Is::Watch => transaction::watch(node, id, args),
        Is::Unwatch => transaction::unwatch(node, id),
        Is::Script(which) => scripting::execute(node, id, which, args),

        Is::Save => persistence::save(node, id),
        Is::BgSave => persistence::bgsave(node, id, args, context),
        Is::BgRewriteAof => persistence::bgrewriteaof(node, id, context),
        Is::LastSave => persistence::lastsave(node, id),
        Is::FlushAll => persistence::flushall(node, id, args, context),
        Is::Shutdown => persistence::shutdown(node, id, args),

        Is::ReplicaOf => replication::replicaof(node, id, args),
        Is::Failover => failover::execute(node, id, args),
        Is::Lossless => lossless::execute(node, id, args),
        Is::Role => replication::role(node, id),
        Is::Sync => replication::sync(node, id),
        Is::Psync => replication::psync(node, id, args),
        Is::ReplConf => replication::replconf(node, id, args),
        Is::Wait => replication::wait(node, id, args, context),
        Is::WaitAof => replication::waitaof(node, id, args, context),

        Is::Config(which) => config::execute(node, id, which, args.skip(2), context),
        Is::Monitor => observe::monitor(node, id, context),
        Is::Slowlog(which) => observe::slowlog(node, id, which, args.skip(2)),
        Is::Debug => debug::execute(node, id, args, context),
        Is::Info => info::execute(node, id, args),
    }
}

fn ok(node: &mut Node, id: ClientId) -> Outcome {
    node.clients.reply(id).ok();
    Ok(())
}

fn status(node: &mut Node, id: ClientId, text: &str) -> Outcome {
    node.clients.reply(id).simple(text);
    Ok(())
}

fn integer_reply(node: &mut Node, id: ClientId, value: i64) -> Outcome {
    node.clients.reply(id).integer(value);
    Ok(())
}

fn refuse<T>(text: impl Into<Box<str>>) -> Result<T, Error> {
    Err(Error::custom(text))
}

/// An argument as an option's name, for `match`.
fn keyword(arg: &[u8]) -> String {
    shown(arg).to_ascii_lowercase()
}

/// An argument as it is quoted in an error.
fn shown(arg: &[u8]) -> String {
    const LONGEST: usize = 128;
    String::from_utf8_lossy(&arg[..arg.len().min(LONGEST)]).into_owned()
}

/// An option and its value.
type Pair<'a> = (&'a [u8], &'a [u8]);

fn pairs(args: Args<'_>) -> Result<Vec<Pair<'_>>, Error> {
    if !args.len().is_multiple_of(2) {
        return Err(Error::Syntax);
    }
    Ok((0..args.len()).step_by(2).map(|index| (args.at(index), args.at(index + 1))).collect())
}

fn non_negative(arg: &[u8]) -> Result<i64, Error> {
    let value = lastwrite_resp::parse_i64(arg).filter(|value| *value >= 0);
    value.ok_or_else(|| Error::custom("ERR value is out of range, must be positive"))
}

fn timeout(node: &Node, arg: &[u8]) -> Result<Duration, Error> {
    match lastwrite_resp::parse_i64(arg) {
        None => refuse("ERR timeout is not an integer or out of range"),
        Some(..0) => refuse("ERR timeout is negative"),
        Some(ms) if node.env.now.wall.0.checked_add(ms).is_none() => {
            refuse("ERR timeout is out of range")
        }
        Some(ms) => Ok(Duration::from_millis(ms.unsigned_abs())),
    }
}

/// Text that can stand as one word in `CLIENT LIST`, in `INFO` and in the log.
fn word(arg: &[u8], what: &str) -> Result<String, Error> {
    if !arg.iter().all(u8::is_ascii_graphic) {
        return refuse(format!(
            "ERR {what} cannot contain spaces, newlines or special characters."
        ));
    }
    Ok(String::from_utf8_lossy(arg).into_owned())
}
