//! A clean stop: let the replicas catch up, fsync the AOF, save, exit.

use std::mem;

use lastwrite_base::{Exit, Quirk, Uptime};
use lastwrite_commands::Error;
use lastwrite_config::ShutdownFlags;

use crate::clients::ClientId;
use crate::dispatch::reply_error;
use crate::event::{Event, Purpose};
use crate::node::Node;
use crate::pause::{self, Cause, Scope};
use crate::persistence;
use crate::position::StreamOffset;

/// A signal that asks the process to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Terminate,
    Interrupt,
}

#[derive(Default)]
pub(crate) struct Shutdown {
    phase: Phase,
    /// The clients that sent `SHUTDOWN`, who hear of it only if it fails.
    callers: Vec<ClientId>,
}

#[derive(Clone, Copy, Default)]
enum Phase {
    #[default]
    Running,
    /// Redis acts on a signal at its next tick.
    Signalled(Uptime, ShutdownFlags),
    Requested(ShutdownFlags),
    AwaitingReplicas {
        options: ShutdownFlags,
        offset: StreamOffset,
        deadline: Uptime,
    },
    Persisting,
}

impl Shutdown {
    pub(crate) fn is_under_way(&self) -> bool {
        matches!(self.phase, Phase::AwaitingReplicas { .. } | Phase::Persisting)
    }
}

pub(crate) fn on_signal(node: &mut Node, signal: Signal) {
    let Node { env, shutdown, data, .. } = node;
    let (name, options) = match signal {
        Signal::Terminate => ("SIGTERM", env.config.shutdown_on_sigterm),
        Signal::Interrupt => ("SIGINT", env.config.shutdown_on_sigint),
    };
    if data.is_loading() {
        env.warn("Received shutdown signal during loading, scheduling shutdown.");
    } else {
        env.warn(format_args!("Received {name} scheduling shutdown..."));
    }
    match (&mut shutdown.phase, signal) {
        (phase @ Phase::Running, _) => {
            *phase = Phase::Signalled(env.next_tick(env.now.uptime), options);
        }
        // Whoever presses Ctrl-C again is tired of waiting. Supervisors repeat SIGTERM by habit.
        (Phase::AwaitingReplicas { deadline, .. }, Signal::Interrupt) => *deadline = env.now.uptime,
        _ => {}
    }
}

pub(crate) fn request(node: &mut Node, caller: ClientId, options: ShutdownFlags) {
    node.clients.block(caller);
    node.shutdown.callers.push(caller);
    node.shutdown.phase = Phase::Requested(options);
}

pub(crate) fn abort(node: &mut Node) -> Result<(), Error> {
    if let Phase::Running = node.shutdown.phase {
        return Err(Error::custom("ERR No shutdown in progress."));
    }
    node.env.notice("Shutdown manually aborted.");
    resume(node);
    Ok(())
}

pub(crate) fn proceed(node: &mut Node) {
    if let Phase::Signalled(tick, options) = node.shutdown.phase
        && node.env.reached(tick)
    {
        node.shutdown.phase = Phase::Requested(options);
    }
    // Half a script's work must not be saved.
    if let Phase::Requested(options) = node.shutdown.phase
        && (options.save == Some(false) || !node.scripts.is_suspended())
    {
        node.env.notice("User requested shutdown...");
        // The last deletions must reach the replicas, or they could not resume from our RDB.
        persistence::sweep_due_keys(node, usize::MAX);
        let offset = node.history.offset();
        let patience =
            if options.now { Default::default() } else { node.env.config.shutdown_timeout };
        if !patience.is_zero() && !node.replicas.have_all_received(offset) {
            node.env.notice("Waiting for replicas before shutting down.");
            if node.is_master() {
                node.history.request_acks();
            }
        }
        node.pauses.begin(Cause::Shutdown, Scope::Writes);
        let deadline = node.env.now.uptime + patience;
        node.shutdown.phase =
            Phase::AwaitingReplicas { options, offset: node.history.offset(), deadline };
    }
    if let Phase::AwaitingReplicas { options, offset, deadline } = node.shutdown.phase
        && (node.replicas.have_all_received(offset) || node.env.reached(deadline))
    {
        node.replicas.report_laggards(offset, &mut node.env);
        node.shutdown.phase = Phase::Persisting;
        sync_aof(node, options);
    }
}

fn sync_aof(node: &mut Node, options: ShutdownFlags) {
    if node.aof.awaits_first_base() && !node.data.is_loading() {
        let is_only_scheduled = node.snapshots.purpose() != Some(Purpose::Rewrite);
        if is_only_scheduled && node.env.profile.has(Quirk::ExitBeforeFirstAof) {
            node.emit(&Event::FaultStruck(Quirk::ExitBeforeFirstAof));
        } else if options.force {
            node.env.warn("Writing initial AOF. Exit anyway.");
        } else {
            return fail(node, "Writing initial AOF, can't exit.");
        }
    }
    persistence::cancel_snapshot(node);
    persistence::sync_aof_now(node, move |node| save(node, options));
}

fn save(node: &mut Node, options: ShutdownFlags) {
    // Half a load is no dataset to replace the RDB with.
    let wanted =
        options.save.unwrap_or(!node.env.config.save.is_empty()) && !node.data.is_loading();
    if !wanted {
        return exit(node);
    }
    node.env.notice("Saving the final RDB snapshot before exiting.");
    persistence::save_now(node, move |node, saved| {
        if saved || options.force {
            exit(node)
        } else {
            fail(node, "Error trying to save the DB, can't exit.")
        }
    });
}

fn exit(node: &mut Node) {
    node.replicas.flush_streams(&mut node.clients);
    node.env.warn("Redis is now ready to exit, bye bye...");
    node.env.exit(Exit::Clean);
}

fn fail(node: &mut Node, why: &str) {
    node.env.warn(why);
    node.env.warn("Errors trying to shut down the server. Check the logs for more information.");
    resume(node);
}

fn resume(node: &mut Node) {
    for id in mem::take(&mut node.shutdown).callers {
        if node.clients.get(id).is_some() {
            reply_error(node, id, &Error::custom("ERR Errors trying to SHUTDOWN. Check logs."));
            node.clients.unblock(id);
        }
    }
    pause::end(node, Cause::Shutdown);
}
