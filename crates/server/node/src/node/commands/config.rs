//! The subcommands of `CONFIG`.

use std::path::PathBuf;

use lastwrite_commands::{ConfigCommand, Counters, Error};
use lastwrite_config::{Config, SetError};
use lastwrite_resp::Args;

use super::{CommandJob, Handled, ok, pairs, refuse};
use crate::action::ClientId;
use crate::clients::Clients;
use crate::context::{Context, Stats};
use crate::data::Data;
use crate::job::{JobResult, Output, PendingJobs, Plan, Step, write_file};
use crate::node::Node;
use crate::node::dispatch::Nesting;
use crate::node::jobs::NodeJob;

pub(in crate::node) enum ConfigJob {
    /// Tries the `dir` of these settings.
    ChangeDir(Box<Config>),
    /// The rest of a transaction cannot wait, so a nested `CONFIG REWRITE` has replied already.
    ReadFile(PathBuf, Nesting),
    ReplaceFile(Nesting),
}

/// `args` starts after the subcommand's name.
pub(super) fn execute(
    node: &mut Node,
    id: ClientId,
    which: ConfigCommand,
    args: Args<'_>,
    nesting: Nesting,
) -> Handled {
    match which {
        ConfigCommand::Get => {
            let (found, mut reply) = (node.cx.config.get(args.iter()), node.clients.reply(id));
            reply.map(found.len());
            for (name, value) in found {
                reply.bulk(name);
                reply.bulk(value);
            }
            Ok(())
        }
        ConfigCommand::Set => set(node, id, args, nesting),
        ConfigCommand::Rewrite => {
            let Some(path) = node.cx.config.file.clone() else {
                return refuse("ERR The server is running without a config file");
            };
            let read = Plan::read_file(node.cx.new_file(), &path);
            node.jobs.add(node.cx.run(read), job(id, ConfigJob::ReadFile(path, nesting)));
            if nesting == Nesting::Alone { Ok(()) } else { ok(&mut node.clients, id) }
        }
        ConfigCommand::ResetStat => {
            (node.cx.stats, *node.data.counters_mut()) = (Stats::new(), Counters::default());
            node.persistence.reset_stats();
            ok(&mut node.clients, id)
        }
    }
}

fn set(node: &mut Node, id: ClientId, args: Args<'_>, nesting: Nesting) -> Handled {
    let (config, changes) = (&node.cx.config, pairs(args)?);
    if node.is_loading() && changes.iter().any(|it| it.0.eq_ignore_ascii_case(b"appendonly")) {
        return refuse("LOADING Redis is loading the dataset in memory");
    }
    let may_set_protected = node.clients[id].may_access(config.enable_protected_configs);
    let mut changed = config
        .with_changes(&changes, may_set_protected)
        .map_err(|error| Error::custom(error.to_string()))?;
    if changed.dir == config.dir {
        node.cx.config = changed;
        node.data.configure(&node.cx);
        return ok(&mut node.clients, id);
    }
    if nesting == Nesting::Nested {
        return refuse_dir("not allowed inside a transaction");
    }
    if config.appendonly || node.persistence.snapshot_purpose().is_some() || node.is_loading() {
        return refuse_dir("files in the old directory are in use");
    }
    changed.dir = config.dir.join(changed.dir);
    let trial = node.cx.run(Plan::of([Step::SyncDir(changed.dir.clone())]));
    node.jobs.add(trial, job(id, ConfigJob::ChangeDir(changed.into())));
    Ok(())
}

pub(super) fn on_job_done(
    id: ClientId,
    done: ConfigJob,
    result: JobResult,
    data: &mut Data,
    jobs: &mut PendingJobs<NodeJob>,
    clients: &mut Clients,
    cx: &mut Context,
) -> Handled {
    let is_missing = result.as_ref().is_err_and(|error| error.is_missing_file());
    let (nesting, handled) = match (done, result) {
        (ConfigJob::ChangeDir(_), Err(error)) => return refuse_dir(&error.reason()),
        (ConfigJob::ChangeDir(changed), Ok(_)) => {
            cx.config = *changed;
            data.configure(cx);
            return ok(clients, id);
        }
        (ConfigJob::ReadFile(path, nesting), result) if result.is_ok() || is_missing => {
            let (old, folder) =
                (result.map(Output::into_bytes), path.parent().unwrap_or(&path).to_owned());
            let (file, temp) = (cx.new_file(), cx.temp_path(&folder, "conf"));
            let plan =
                Plan::of(write_file(file, &temp, cx.config.rewrite(&old.unwrap_or_default())))
                    .then([Step::Rename(temp.clone(), path), Step::SyncDir(folder)])
                    .or_undo(Step::Remove(temp));
            jobs.add(cx.run(plan), job(id, ConfigJob::ReplaceFile(nesting)));
            return Ok(());
        }
        (ConfigJob::ReadFile(_, nesting) | ConfigJob::ReplaceFile(nesting), Err(error)) => {
            cx.warn(format_args!("CONFIG REWRITE failed: {error}"));
            (nesting, refuse(format!("ERR Rewriting config file: {}", error.reason())))
        }
        (ConfigJob::ReadFile(_, nesting) | ConfigJob::ReplaceFile(nesting), Ok(_)) => {
            cx.notice("CONFIG REWRITE executed with success.");
            (nesting, Ok(()))
        }
    };
    if nesting == Nesting::Alone { handled.and_then(|()| ok(clients, id)) } else { Ok(()) }
}

fn job(id: ClientId, job: ConfigJob) -> NodeJob {
    NodeJob::Command(id, CommandJob::Config(job))
}

fn refuse_dir(reason: &str) -> Handled {
    refuse(SetError::Refused { name: "dir".to_owned(), reason: reason.to_owned() }.to_string())
}
