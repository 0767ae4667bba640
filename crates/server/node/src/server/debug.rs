//! The subcommands of `DEBUG`.

use std::time::Duration;

use lastwrite_commands::{Error, integer};
use lastwrite_resp::Args;

use super::{Outcome, keyword, non_negative, ok, refuse, shown, status};
use crate::clients::ClientId;
use crate::dispatch::{Context, reply_error};
use crate::event::{Event, LoadSource, Origin};
use crate::job::{self, Plan, Step};
use crate::node::Node;
use crate::persistence::{self, Loader};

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

pub(super) fn execute(node: &mut Node, id: ClientId, args: Args<'_>, context: Context) -> Outcome {
    let (name, args) = (&args[1], args.skip(2));
    match (keyword(name).as_str(), args.len()) {
        ("help", 0) => help(node, id),
        ("digest", 0) => status(node, id, &hex(node.data.keyspace.digest())),
        ("digest-value", _) => digest_values(node, id, args),
        ("sleep", 1) => sleep(node, id, &args[0]),
        ("set-active-expire", 1) => {
            node.expiry.disabled = integer(&args[0])? == 0;
            ok(node, id)
        }
        ("populate" | "reload" | "loadaof", _) if node.data.is_loading() => {
            refuse("LOADING Redis is loading the dataset in memory")
        }
        ("reload" | "loadaof", _) if context == Context::Nested => {
            refuse("ERR Command not allowed inside a transaction")
        }
        ("populate", 1..=3) => populate(node, id, args),
        ("reload", _) => reload(node, id, args),
        ("loadaof", 0) => load_aof(node, id),
        _ => refuse(format!(
            "ERR unknown subcommand or wrong number of arguments for '{}'. Try DEBUG HELP.",
            shown(name)
        )),
    }
}

fn help(node: &mut Node, id: ClientId) -> Outcome {
    node.clients.reply(id).array(HELP.len());
    HELP.iter().try_for_each(|line| status(node, id, line))
}

fn hex(digest: [u8; 20]) -> String {
    digest.map(|byte| format!("{byte:02x}")).concat()
}

fn digest_values(node: &mut Node, id: ClientId, keys: Args<'_>) -> Outcome {
    node.clients.reply(id).array(keys.len());
    keys.iter().try_for_each(|key| {
        let entry = node.data.keyspace.db(node.clients[id].session.db).get(key);
        status(node, id, &hex(entry.map(|entry| entry.digest()).unwrap_or_default()))
    })
}

fn sleep(node: &mut Node, id: ClientId, seconds: &[u8]) -> Outcome {
    let span =
        shown(seconds).parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    node.env.run(Plan::of([Step::Sleep(span.ok_or(Error::NotFloat)?)]), |_, _| {});
    ok(node, id)
}

fn populate(node: &mut Node, id: ClientId, args: Args<'_>) -> Outcome {
    let count = non_negative(&args[0])?;
    let prefix = args.get(1).unwrap_or(b"key");
    let size = args.get(2).map_or(Ok(0), non_negative)?.unsigned_abs();
    if size > node.env.config.proto_max_bulk_len {
        return refuse("ERR string exceeds maximum allowed size (proto-max-bulk-len)");
    }
    let db = node.data.keyspace.db_mut(node.clients[id].session.db);
    for number in 0..count {
        let key = [prefix, format!(":{number}").as_bytes()].concat();
        let mut value = format!("value:{number}").into_bytes();
        if size > 0 {
            value.resize(size as usize, 0);
        }
        if db.get(&key).is_none() {
            db.set(&key, value.as_slice(), None).touch(node.env.now.wall);
        }
    }
    node.emit(&Event::Applied {
        origin: Origin::Debug,
        keys: None,
        expired: 0,
        position: None,
        logged: None,
    });
    ok(node, id)
}

fn reload(node: &mut Node, id: ClientId, options: Args<'_>) -> Outcome {
    let load_rdb = move |node: &mut Node| load(node, id, Loader::rdb(node, node.env.rdb_path()));
    if options.iter().any(|option| keyword(option) != "nosave") {
        return refuse("ERR DEBUG RELOAD only supports the NOSAVE option.");
    }
    persistence::cancel_snapshot(node);
    if options.is_empty() {
        persistence::save_now(node, move |node, saved| match saved {
            true => load_rdb(node),
            false => reply_error(node, id, &Error::custom("ERR")),
        });
    } else {
        load_rdb(node);
    }
    Ok(())
}

fn load_aof(node: &mut Node, id: ClientId) -> Outcome {
    if node.aof.awaits_first_base() || node.aof_folder.files(&node.env).is_empty() {
        return refuse("ERR There is no AOF to load");
    }
    persistence::write_aof_now(node, move |node| match node.aof.buffered() {
        0 => load(node, id, Loader::aof(node)),
        _ => reply_error(node, id, &Error::custom("ERR The AOF cannot be written")),
    });
    Ok(())
}

/// The data stays as it is unless the whole load succeeds.
fn load(node: &mut Node, id: ClientId, loader: Box<Loader>) {
    node.env.run(Plan::of([Step::Load(loader)]), move |node, result| match job::loaded(result) {
        Ok(loaded) => {
            node.data.replace(loaded.keyspace, &mut node.env);
            node.emit(&Event::Loaded {
                source: LoadSource::Debug,
                position: node.history.position(),
            });
            node.clients.reply(id).ok();
        }
        Err(error) => {
            reply_error(node, id, &Error::custom(format!("ERR Error trying to load {error}")))
        }
    });
}
