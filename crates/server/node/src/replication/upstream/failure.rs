//! A command from the master that fails here. The replica stops before it, so that it confirms
//! nothing that it lacks.

use lastwrite_base::{Exit, Quirk, UnixMillis};
use lastwrite_commands::{Effects, Error};
use lastwrite_config::PropagationErrors;

use crate::clients::Clients;
use crate::context::Context;
use crate::event::Event;
use crate::position::StreamOffset;
use crate::replication::Replication;

/// The offset in the stream that the replica cannot get past.
pub(super) struct Stall {
    pub(super) offset: StreamOffset,
    pub(super) reason: String,
    since: UnixMillis,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cause {
    /// This node does not know the command, or lacks the database or the memory for it. A snapshot
    /// would not help, and might not load.
    Unsupported,
    /// The command worked on the master's data, so ours must differ.
    Diverged,
}

impl Cause {
    /// For a command that has reached its handler.
    pub(crate) fn of(error: &Error) -> Self {
        match error {
            Error::Syntax | Error::Unsupported(_) | Error::Arity(_) | Error::NoSuchDb => {
                Self::Unsupported
            }
            _ => Self::Diverged,
        }
    }
}

impl Replication {
    /// `effects` are those of the earlier commands of its transaction.
    #[cold]
    pub(crate) fn on_command_failed(
        &mut self,
        error: &Error,
        cause: Cause,
        effects: &Effects,
        clients: &mut Clients,
        cx: &mut Context,
    ) {
        let reason = error.to_string().replace(['\r', '\n'], " ");
        let config = &cx.config;
        let panics = config.propagation_error_behavior != PropagationErrors::Ignore
            && config.replica_read_only;
        let sentence = reason.trim_end_matches('.');
        let failed = format!("== CRITICAL == A command from our master failed here: {sentence}.");
        if !panics && cx.profile.has(Quirk::FailedCommandConfirmed) {
            cx.warn(format_args!("{failed} Our data may now differ from the master's"));
            return cx.emit(&Event::FaultStruck(Quirk::FailedCommandConfirmed));
        }
        // The commands before it in a transaction cannot be undone, nor applied a second time.
        let needs_snapshot = cause == Cause::Diverged || !effects.is_empty();
        if needs_snapshot {
            self.abandon_history(clients, cx);
        }
        // A member must not stand for election with data that its AOF's offset does not describe.
        if panics || (needs_snapshot && self.lossless.is_some()) {
            let directive = if panics { "propagation-error-behavior" } else { "lossless" };
            self.hang_up(clients, cx);
            cx.exit(Exit::Fatal(format!("{failed} Exiting, because of {directive}")));
        } else if needs_snapshot {
            self.give_up(
                format_args!("{failed} Our data differs, so we ask for a full resync"),
                clients,
                cx,
            );
        } else {
            let offset = self.log.offset();
            self.give_up(
                format_args!("{failed} We stay at offset {offset}, and try it again"),
                clients,
                cx,
            );
            self.note_stall(offset, reason, cx);
        }
    }

    /// Each attempt brings the link up for a moment, which must not make us look fresh to a Sentinel.
    fn note_stall(&mut self, offset: StreamOffset, reason: String, cx: &Context) {
        let Some(upstream) = self.role.upstream_mut() else { return };
        let earlier = upstream.stall.take().filter(|stall| stall.offset == offset);
        let since = earlier.map_or(cx.now.wall, |stall| stall.since);
        (upstream.lost_at, upstream.stall) = (Some(since), Some(Stall { offset, reason, since }));
    }
}
