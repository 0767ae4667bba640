//! A clean stop: let the replicas catch up, fsync the AOF, save, exit.

use std::mem;

use lastwrite_commands::Error;

use crate::clients::ClientId;
use crate::dispatch::reply_error;
use crate::env::Exit;
use crate::node::Node;
use crate::pause::{self, Cause, Scope};
use crate::position::StreamOffset;
use crate::time::Uptime;
use crate::{expiry, persistence};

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
    Signalled(Uptime),
    Requested(Options),
    AwaitingReplicas {
        options: Options,
        offset: StreamOffset,
        deadline: Uptime,
    },
    Persisting,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Options {
    /// `SAVE` or `NOSAVE`. Without either, the node saves if it has save points.
    pub(crate) save: Option<bool>,
    pub(crate) now: bool,
    /// Exit even if the data cannot be persisted.
    pub(crate) force: bool,
}

impl Shutdown {
    pub(crate) fn is_under_way(&self) -> bool {
        matches!(self.phase, Phase::AwaitingReplicas { .. } | Phase::Persisting)
    }
}

pub(crate) fn on_signal(node: &mut Node) {
    if node.data.is_loading() {
        node.env.warn("Received shutdown signal during loading, scheduling shutdown.");
    } else {
        node.env.warn("Received SIGTERM scheduling shutdown...");
    }
    // A second signal means that the operator is tired of waiting for replicas.
    node.shutdown.phase = match node.shutdown.is_under_way() {
        true => Phase::Requested(Options { now: true, ..Options::default() }),
        false => Phase::Signalled(node.env.next_tick(node.env.now.uptime)),
    };
}

pub(crate) fn request(node: &mut Node, caller: ClientId, options: Options) {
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
    if let Phase::Signalled(tick) = node.shutdown.phase
        && node.env.reached(tick)
    {
        node.shutdown.phase = Phase::Requested(Options::default());
    }
    // Half a script's work must not be saved.
    if let Phase::Requested(options) = node.shutdown.phase
        && (options.save == Some(false) || !node.scripts.is_suspended())
    {
        node.env.notice("User requested shutdown...");
        // The last deletions must reach the replicas, or they could not resume from our RDB.
        expiry::sweep(node, usize::MAX);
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

fn sync_aof(node: &mut Node, options: Options) {
    if node.aof.awaits_first_base() && !node.data.is_loading() {
        if !options.force {
            return fail(node, "Writing initial AOF, can't exit.");
        }
        node.env.warn("Writing initial AOF. Exit anyway.");
    }
    persistence::cancel_snapshot(node);
    persistence::sync_aof_now(node, move |node| save(node, options));
}

fn save(node: &mut Node, options: Options) {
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
