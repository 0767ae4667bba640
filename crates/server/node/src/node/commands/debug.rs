//! The subcommands of `DEBUG`.

use std::time::Duration;

use lastwrite_commands::{Error, integer};
use lastwrite_resp::Args;
use lastwrite_store::{DbIndex, Keyspace};

use super::{CommandJob, Handled, Unanswered, keyword, non_negative, ok, refuse, shown, status};
use crate::action::ClientId;
use crate::clients::Clients;
use crate::context::Context;
use crate::data::Data;
use crate::files::Kind;
use crate::job::{Plan, Step};
use crate::node::dispatch::Nesting;
use crate::node::jobs::{Caller, NodeJob};
use crate::node::{Node, snapshots};
use crate::persistence::Persistence;

const HELP: [&str; 8] = [
    "DEBUG <subcommand> [<arg> [value] [opt] ...]. Subcommands are:",
    "DIGEST: a hash of all the data.",
    "DIGEST-VALUE <key> [<key> ...]: a hash of each value.",
    "LOADAOF: write out the AOF, and replace the data with what it holds.",
    "POPULATE <count> [<prefix> [<size>]]: create keys, without logging or replicating them.",
    "RELOAD [NOSAVE]: save the RDB, and replace the data with what it holds.",
    "SET-ACTIVE-EXPIRE <0|1>: whether keys that are due are deleted unasked.",
    "SLEEP <seconds>: stop the whole server for that long.",
];

pub(super) fn execute(node: &mut Node, id: ClientId, args: Args<'_>, nesting: Nesting) -> Handled {
    let (name, args) = (&args[1], args.skip(2));
    match (keyword(name).as_str(), args.len()) {
        ("help", 0) => help(&mut node.clients, id),
        ("digest", 0) => status(&mut node.clients, id, &hex(node.data.keyspace().digest())),
        ("digest-value", _) => digest_values(&mut node.clients, id, args, node.data.keyspace()),
        ("sleep", 1) => {
            let span =
                shown(&args[0]).parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
            node.cx.run(Plan::of([Step::Sleep(span.ok_or(Error::NotFloat)?)]));
            ok(&mut node.clients, id)
        }
        ("set-active-expire", 1) => {
            node.data.set_active_expiry(integer(&args[0])? != 0);
            ok(&mut node.clients, id)
        }
        ("populate" | "reload" | "loadaof", _) if node.is_loading() => {
            refuse("LOADING Redis is loading the dataset in memory")
        }
        ("reload" | "loadaof", _) if nesting == Nesting::Nested => {
            refuse("ERR Command not allowed inside a transaction")
        }
        ("populate", 1..=3) => {
            populate(&mut node.data, node.clients[id].session.db, args, &mut node.cx)?;
            ok(&mut node.clients, id)
        }
        ("reload", _) => reload(node, id, args),
        ("loadaof", 0) => load_aof(node, id),
        _ => refuse(format!(
            "ERR unknown subcommand or wrong number of arguments for '{}'. Try DEBUG HELP.",
            shown(name)
        )),
    }
}

fn help(clients: &mut Clients, id: ClientId) -> Handled {
    clients.reply(id).array(HELP.len());
    HELP.iter().try_for_each(|line| status(clients, id, line))
}

fn hex(digest: [u8; 20]) -> String {
    digest.map(|byte| format!("{byte:02x}")).concat()
}

fn digest_values(
    clients: &mut Clients,
    id: ClientId,
    keys: Args<'_>,
    keyspace: &Keyspace,
) -> Handled {
    clients.reply(id).array(keys.len());
    keys.iter().try_for_each(|key| {
        let entry = keyspace.db(clients[id].session.db).get(key);
        status(clients, id, &hex(entry.map(|entry| entry.digest()).unwrap_or_default()))
    })
}

fn populate(data: &mut Data, db: DbIndex, args: Args<'_>, cx: &mut Context) -> Handled {
    let count = non_negative(&args[0])?;
    let prefix = args.get(1).unwrap_or(b"key");
    let size = args.get(2).map_or(Ok(0), non_negative)?.unsigned_abs();
    if size > cx.config.proto_max_bulk_len {
        return refuse("ERR string exceeds maximum allowed size (proto-max-bulk-len)");
    }
    let entries = (0..count).map(|number| {
        let mut value = format!("value:{number}").into_bytes();
        if size > 0 {
            value.resize(size as usize, 0);
        }
        [[prefix, format!(":{number}").as_bytes()].concat(), value]
    });
    data.populate(db, entries, cx);
    Ok(())
}

fn reload(node: &mut Node, id: ClientId, options: Args<'_>) -> Handled {
    if options.iter().any(|option| keyword(option) != "nosave") {
        return refuse("ERR DEBUG RELOAD only supports the NOSAVE option.");
    }
    snapshots::cancel(node);
    match options.is_empty() {
        true => snapshots::save_now(node, Some(Caller::Command(id, Unanswered::DebugReload))),
        false => load(node, id, Kind::Rdb),
    }
    Ok(())
}

fn load_aof(node: &mut Node, id: ClientId) -> Handled {
    if node.persistence.aof().awaits_first_base() || !node.persistence.has_aof_files(&node.cx) {
        return refuse("ERR There is no AOF to load");
    }
    node.caller = Some(Caller::Command(id, Unanswered::DebugLoadAof));
    let persisted = node.persist(Persistence::write_aof);
    node.on_persisted(persisted);
    Ok(())
}

pub(super) fn load(node: &mut Node, id: ClientId, kind: Kind) {
    let loader = node.persistence.loader(kind, node.data.keyspace(), &node.cx);
    let job = node.cx.run(Plan::of([Step::Load(loader)]));
    node.jobs.add(job, NodeJob::Command(id, CommandJob::DebugLoad));
}
