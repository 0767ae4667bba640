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

use lastwrite_commands::{Error, PubSubCommand, ServerCommand};
use lastwrite_resp::Args;

pub(super) use self::transaction::{abort as abort_transaction, run_queued};
use super::Node;
use super::dispatch::{self, Nesting};
use crate::action::ClientId;
use crate::clients::Clients;
use crate::context::Context;
use crate::event::LoadSource;
use crate::files::Kind;
use crate::job::{self, JobResult};
use crate::replication::Request;

/// A handler that fails has not replied.
type Handled = Result<(), Error>;

/// A job that a command makes the node stand still for. Its reply follows the job.
pub(super) enum CommandJob {
    Config(config::ConfigJob),
    DebugLoad,
}

/// A command whose reply waits until persistence has done its part.
#[derive(Clone, Copy, Debug)]
pub(super) enum Unanswered {
    Save,
    DebugReload,
    DebugLoadAof,
}

/// `args` starts with the command's name.
pub(super) fn execute(
    node: &mut Node,
    id: ClientId,
    which: ServerCommand,
    args: Args<'_>,
    nesting: Nesting,
) -> Handled {
    use ServerCommand as Is;
    let Node { clients, data, persistence: files, replication: repl, cx, .. } = node;
    match which {
        Is::Auth => connection::auth(clients, id, args, cx),
        Is::Hello => connection::hello(clients, id, args, repl.is_master(), cx),
        Is::Quit => connection::quit(clients, id),
        Is::Reset => connection::reset(clients, id, cx),
        Is::Client(which) => client::execute(clients, id, which, args, repl, files.aof(), cx),
        Is::PubSub(which) => {
            pubsub::execute(clients, id, which, args, cx)?;
            if matches!(which, PubSubCommand::Publish | PubSubCommand::SPublish)
                && repl.is_recording()
            {
                data.effects_mut().set_recording(true);
                data.effects_mut().log_for_replicas(clients[id].session.db, args);
            }
            Ok(())
        }

        Is::Multi => transaction::multi(clients, id),
        Is::Exec => transaction::exec(node, id),
        Is::Discard => transaction::discard(clients, id),
        Is::Watch => transaction::watch(clients, id, args, data.keyspace(), cx),
        Is::Unwatch => transaction::unwatch(clients, id),
        Is::Script(which) => scripting::execute(node, id, which, args),

        Is::Save => persistence::save(node, id),
        Is::BgSave => status(clients, id, persistence::bgsave(files, args, nesting, cx)?),
        Is::BgRewriteAof => status(clients, id, persistence::bgrewriteaof(files, nesting, cx)?),
        Is::LastSave => integer_reply(clients, id, files.last_save().0),
        Is::FlushAll => dispatch::call(node, id, args, nesting, lastwrite_commands::flush_all)
            .map(|()| node.persistence.on_flushall()),
        Is::Shutdown => {
            persistence::shutdown(clients, id, args, &mut node.shutdown, &node.scripts, cx)
        }

        Is::ReplicaOf => replication::replicaof(node, id, args),
        Is::Failover => failover::execute(clients, id, args, repl, cx),
        Is::Lossless => {
            lossless::execute(clients, id, args, repl, files.aof(), node.is_booting, cx)
        }
        Is::Role => replication::role(clients, id, repl, data, cx),
        Is::Sync => repl.serve_sync(id, Request::Sync, clients, cx),
        Is::Psync => replication::psync(clients, id, args, repl, cx),
        Is::ReplConf => replication::replconf(clients, id, args, repl, files.aof(), cx),
        Is::Wait | Is::WaitAof => {
            let parse =
                if matches!(which, Is::Wait) { replication::wait } else { replication::waitaof };
            let waiter = parse(&clients[id], args, repl.is_master(), cx)?;
            match nesting == Nesting::Nested || repl.is_met(waiter, files.aof(), cx) {
                true => repl.answer_waiter(id, waiter, files.aof(), clients, cx),
                false => clients.add_waiter(id, waiter),
            }
            Ok(())
        }

        Is::Config(which) => config::execute(node, id, which, args.skip(2), nesting),
        Is::Monitor => observe::monitor(clients, id, nesting),
        Is::Slowlog(which) => observe::slowlog(clients, id, which, args.skip(2)),
        Is::Debug => debug::execute(node, id, args, nesting),
        Is::Info => info::execute(node, id, args),
    }
}

pub(super) fn on_job_done(node: &mut Node, id: ClientId, job: CommandJob, result: JobResult) {
    let Node { data, replication, clients, jobs, cx, .. } = node;
    let handled = match job {
        CommandJob::Config(job) => config::on_job_done(id, job, result, data, jobs, clients, cx),
        // The data stays as it is unless the whole load has succeeded.
        CommandJob::DebugLoad => match job::loaded(result) {
            Ok(loaded) => {
                data.replace(loaded.keyspace, clients, cx);
                data.announce_load(LoadSource::Debug, replication.log().position(), cx);
                ok(clients, id)
            }
            Err(why) => refuse(format!("ERR Error trying to load {why}")),
        },
    };
    handled.unwrap_or_else(|error| clients.reply_error(id, &error, cx));
}

pub(super) fn on_persisted(node: &mut Node, id: ClientId, command: Unanswered, succeeded: bool) {
    let error = match (command, succeeded) {
        (Unanswered::Save, true) => return node.clients.reply(id).ok(),
        (Unanswered::DebugReload, true) => return debug::load(node, id, Kind::Rdb),
        (Unanswered::DebugLoadAof, true) => return debug::load(node, id, Kind::Aof),
        (Unanswered::Save | Unanswered::DebugReload, false) => "ERR",
        (Unanswered::DebugLoadAof, false) => "ERR The AOF cannot be written",
    };
    node.clients.reply_error(id, &Error::custom(error), &mut node.cx);
}

fn ok(clients: &mut Clients, id: ClientId) -> Handled {
    clients.reply(id).ok();
    Ok(())
}

fn status(clients: &mut Clients, id: ClientId, text: &str) -> Handled {
    clients.reply(id).simple(text);
    Ok(())
}

fn integer_reply(clients: &mut Clients, id: ClientId, value: i64) -> Handled {
    clients.reply(id).integer(value);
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

fn timeout(arg: &[u8], cx: &Context) -> Result<Duration, Error> {
    match lastwrite_resp::parse_i64(arg) {
        None => refuse("ERR timeout is not an integer or out of range"),
        Some(..0) => refuse("ERR timeout is negative"),
        Some(ms) if cx.now.wall.0.checked_add(ms).is_none() => {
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
