//! The subcommands of `CONFIG`.

use std::path::PathBuf;

use lastwrite_commands::{ConfigCommand, Counters, Error};
use lastwrite_config::{Config, SetError};
use lastwrite_resp::Args;

use super::{Outcome, ok, pairs, refuse};
use crate::admission;
use crate::clients::ClientId;
use crate::dispatch::{Context, reply_error};
use crate::job::{DiskError, Plan, Step, write_file};
use crate::node::Node;

/// `args` starts after the subcommand's name.
pub(super) fn execute(
    node: &mut Node,
    id: ClientId,
    which: ConfigCommand,
    args: Args<'_>,
    context: Context,
) -> Outcome {
    match which {
        ConfigCommand::Get => get(node, id, args),
        ConfigCommand::Set => set(node, id, args, context),
        ConfigCommand::Rewrite => rewrite(node, id, context),
        ConfigCommand::ResetStat => {
            node.stats.reset();
            node.clients.evicted = 0;
            node.data.counters = Counters::default();
            (node.saves.count, node.rewrites.count, node.aof.delayed_syncs) = (0, 0, 0);
            ok(node, id)
        }
    }
}

fn get(node: &mut Node, id: ClientId, patterns: Args<'_>) -> Outcome {
    let found = node.env.config.get(patterns.iter());
    let mut reply = node.clients.reply(id);
    reply.map(found.len());
    for (name, value) in found {
        reply.bulk(name);
        reply.bulk(value);
    }
    Ok(())
}

fn set(node: &mut Node, id: ClientId, args: Args<'_>, context: Context) -> Outcome {
    let config = &node.env.config;
    let may_set_protected =
        admission::may_access(config.enable_protected_configs, &node.clients[id]);
    let changes = pairs(args)?;
    if node.data.is_loading() && changes.iter().any(|it| it.0.eq_ignore_ascii_case(b"appendonly")) {
        return refuse("LOADING Redis is loading the dataset in memory");
    }
    let changed = config
        .with_changes(&changes, may_set_protected)
        .map_err(|error| Error::custom(error.to_string()))?;
    if changed.dir != config.dir {
        return change_dir(node, id, changed, context);
    }
    adopt(node, changed);
    ok(node, id)
}

fn adopt(node: &mut Node, config: Config) {
    node.env.config = config;
    node.data.configure(&node.env);
}

fn change_dir(node: &mut Node, id: ClientId, mut changed: Config, context: Context) -> Outcome {
    let refused = |reason: &str| {
        Error::custom(
            SetError::Refused { name: "dir".to_owned(), reason: reason.to_owned() }.to_string(),
        )
    };
    if context == Context::Nested {
        return Err(refused("not allowed inside a transaction"));
    }
    if node.env.config.appendonly || node.snapshots.purpose().is_some() || node.data.is_loading() {
        return Err(refused("files in the old directory are in use"));
    }
    changed.dir = node.env.config.dir.join(changed.dir);
    node.env.run(
        Plan::of([Step::SyncDir(changed.dir.clone())]),
        move |node, result| match result {
            Ok(_) => {
                adopt(node, changed);
                node.clients.reply(id).ok();
            }
            Err(error) => reply_error(node, id, &refused(&error.reason())),
        },
    );
    Ok(())
}

fn rewrite(node: &mut Node, id: ClientId, context: Context) -> Outcome {
    let Some(path) = node.env.config.file.clone() else {
        return refuse("ERR The server is running without a config file");
    };
    // The rest of a transaction cannot wait, so there a failure shows only in the log.
    let caller = (context == Context::Alone).then_some(id);
    let read = Plan::read_file(node.env.new_file(), &path);
    node.env.run(read, move |node, result| match result {
        Ok(output) => replace_file(node, caller, path, &output.into_bytes()),
        Err(error) if error.is_missing_file() => replace_file(node, caller, path, &[]),
        Err(error) => report(node, caller, Some(&error)),
    });
    if caller.is_some() { Ok(()) } else { ok(node, id) }
}

fn replace_file(node: &mut Node, caller: Option<ClientId>, path: PathBuf, old: &[u8]) {
    let folder = path.parent().unwrap_or(&path).to_owned();
    let (file, temp) = (node.env.new_file(), node.env.temp_path(&folder, "conf"));
    let plan = Plan::of(write_file(file, &temp, node.env.config.rewrite(old)))
        .then([Step::Rename(temp.clone(), path), Step::SyncDir(folder)]);
    node.env.run(plan.or_undo(Step::Remove(temp)), move |node, result| {
        report(node, caller, result.err().as_ref())
    });
}

fn report(node: &mut Node, caller: Option<ClientId>, failure: Option<&DiskError>) {
    match failure {
        None => node.env.notice("CONFIG REWRITE executed with success."),
        Some(error) => node.env.warn(format_args!("CONFIG REWRITE failed: {error}")),
    }
    match (caller, failure) {
        (None, _) => {}
        (Some(id), None) => node.clients.reply(id).ok(),
        (Some(id), Some(error)) => reply_error(
            node,
            id,
            &Error::custom(format!("ERR Rewriting config file: {}", error.reason())),
        ),
    }
}
