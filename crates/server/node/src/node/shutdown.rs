//! A clean stop: let the replicas catch up, fsync the AOF, save, exit.

use std::mem;
use std::time::Duration;

use lastwrite_base::{Exit, Quirk, Uptime};
use lastwrite_commands::Error;
use lastwrite_config::ShutdownFlags;

use super::jobs::Caller;
use super::{Node, deletion, snapshots};
use crate::action::ClientId;
use crate::clients::{Clients, PauseCause, PauseScope};
use crate::context::Context;
use crate::event::{Event, Purpose};
use crate::persistence::Persistence;
use crate::position::StreamOffset;
use crate::replication::Replication;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Terminate,
    Interrupt,
    /// Only the simulator sends this.
    Child(super::ChildFault),
}

#[derive(Default)]
pub(super) struct Shutdown {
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
        next_look: Uptime,
    },
    Persisting,
}

impl Shutdown {
    pub(super) fn is_under_way(&self) -> bool {
        matches!(self.phase, Phase::AwaitingReplicas { .. } | Phase::Persisting)
    }

    pub(super) fn on_signal(&mut self, signal: Signal, is_loading: bool, cx: &mut Context) {
        let (name, options) = match signal {
            Signal::Terminate => ("SIGTERM", cx.config.shutdown_on_sigterm),
            Signal::Interrupt => ("SIGINT", cx.config.shutdown_on_sigint),
            Signal::Child(_) => return,
        };
        if is_loading {
            cx.warn("Received shutdown signal during loading, scheduling shutdown.");
        } else {
            cx.warn(format_args!("Received {name} scheduling shutdown..."));
        }
        match (&mut self.phase, signal) {
            (phase @ Phase::Running, _) => {
                *phase = Phase::Signalled(cx.next_tick(cx.now.uptime), options);
            }
            // Whoever presses Ctrl-C again is tired of waiting. Supervisors repeat SIGTERM by habit.
            (Phase::AwaitingReplicas { deadline, .. }, Signal::Interrupt) => {
                *deadline = cx.now.uptime
            }
            _ => {}
        }
    }

    pub(super) fn request(
        &mut self,
        caller: ClientId,
        options: ShutdownFlags,
        clients: &mut Clients,
    ) {
        clients.block(caller);
        self.callers.push(caller);
        self.phase = Phase::Requested(options);
    }

    pub(super) fn abort(&mut self, clients: &mut Clients, cx: &mut Context) -> Result<(), Error> {
        if let Phase::Running = self.phase {
            return Err(Error::custom("ERR No shutdown in progress."));
        }
        cx.notice("Shutdown manually aborted.");
        self.resume(clients, cx);
        Ok(())
    }

    pub(super) fn finish(
        &mut self,
        may_exit: bool,
        replication: &Replication,
        clients: &mut Clients,
        cx: &mut Context,
    ) {
        if !may_exit {
            return self.fail("Error trying to save the DB, can't exit.", clients, cx);
        }
        replication.flush_streams(clients);
        cx.warn("Redis is now ready to exit, bye bye...");
        cx.exit(Exit::Clean);
    }

    fn fail(&mut self, why: &str, clients: &mut Clients, cx: &mut Context) {
        cx.warn(why);
        cx.warn("Errors trying to shut down the server. Check the logs for more information.");
        self.resume(clients, cx);
    }

    fn resume(&mut self, clients: &mut Clients, cx: &mut Context) {
        for id in mem::take(self).callers {
            if clients.get(id).is_some() {
                let error = Error::custom("ERR Errors trying to SHUTDOWN. Check logs.");
                clients.reply_error(id, &error, cx);
                clients.unblock(id);
            }
        }
        clients.unpause(PauseCause::Shutdown, cx);
    }
}

pub(super) fn tick(node: &mut Node) {
    if let Phase::Signalled(tick, options) = node.shutdown.phase
        && node.cx.reached(tick)
    {
        node.shutdown.phase = Phase::Requested(options);
    }
    // Half a script's work must not be saved.
    if let Phase::Requested(options) = node.shutdown.phase
        && (options.save == Some(false) || !node.scripts.is_suspended())
    {
        node.cx.notice("User requested shutdown...");
        // The last deletions must reach the replicas, or they could not resume from our RDB.
        deletion::sweep(node, usize::MAX);
        let offset = node.replication.log().offset();
        let timeout =
            if options.now { Default::default() } else { node.cx.config.shutdown_timeout };
        if !timeout.is_zero() && !node.replication.have_all_received(offset) {
            node.cx.notice("Waiting for replicas before shutting down.");
            node.replication.request_acks();
        }
        node.clients.pause(PauseCause::Shutdown, PauseScope::Writes);
        let deadline = node.cx.now.uptime + timeout;
        let (offset, next_look) = (node.replication.log().offset(), node.cx.now.uptime);
        node.shutdown.phase = Phase::AwaitingReplicas { options, offset, deadline, next_look };
    }
    if let Some(options) = has_waited_for_replicas(node) {
        node.shutdown.phase = Phase::Persisting;
        sync_aof(node, options);
    }
}

fn has_waited_for_replicas(node: &mut Node) -> Option<ShutdownFlags> {
    let Node { shutdown, replication, cx, .. } = node;
    let Phase::AwaitingReplicas { options, offset, deadline, next_look } = &mut shutdown.phase
    else {
        return None;
    };
    if cx.profile.has(Quirk::ShutdownChasesPings) {
        if !cx.reached(*next_look) {
            return None;
        }
        *offset = replication.log().offset();
        *next_look = cx.next_tick(cx.now.uptime + Duration::from_nanos(1));
        cx.wake_at(*next_look);
    }
    (replication.have_all_received(*offset) || cx.reached(*deadline)).then(|| {
        replication.report_laggards(*offset, cx);
        *options
    })
}

fn sync_aof(node: &mut Node, options: ShutdownFlags) {
    if node.persistence.aof().awaits_first_base() && !node.is_loading() {
        let is_only_scheduled = node.persistence.snapshot_purpose() != Some(Purpose::Rewrite);
        if is_only_scheduled && node.cx.profile.has(Quirk::ExitBeforeFirstAof) {
            node.cx.emit(&Event::FaultStruck(Quirk::ExitBeforeFirstAof));
        } else if options.force {
            node.cx.warn("Writing initial AOF. Exit anyway.");
        } else {
            return node.shutdown.fail(
                "Writing initial AOF, can't exit.",
                &mut node.clients,
                &mut node.cx,
            );
        }
    }
    snapshots::cancel(node);
    node.caller = Some(Caller::ShutdownFsync(options));
    let persisted = node.persist(Persistence::sync_aof);
    node.on_persisted(persisted);
}

pub(super) fn save(node: &mut Node, options: ShutdownFlags) {
    // Half a load is no dataset to replace the RDB with.
    let wanted = options.save.unwrap_or(!node.cx.config.save.is_empty()) && !node.is_loading();
    if !wanted {
        return node.shutdown.finish(true, &node.replication, &mut node.clients, &mut node.cx);
    }
    node.cx.notice("Saving the final RDB snapshot before exiting.");
    snapshots::save_now(node, Some(Caller::ShutdownSave(options)));
}
