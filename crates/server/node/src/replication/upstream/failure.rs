//! A command from the master that fails here. The replica stops before it, so that it confirms
//! nothing that it lacks.

use lastwrite_base::{Exit, Quirk, UnixMillis};
use lastwrite_commands::Error;
use lastwrite_config::PropagationErrors;

use super::{give_up, hang_up};
use crate::event::Event;
use crate::node::Node;
use crate::position::StreamOffset;
use crate::replication::abandon_history;

/// The place in the stream that the replica cannot get past.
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
            Error::Syntax | Error::Arity(_) | Error::NoSuchDb => Self::Unsupported,
            _ => Self::Diverged,
        }
    }
}

#[cold]
pub(crate) fn on_command_failed(node: &mut Node, error: &Error, cause: Cause) {
    let reason = error.to_string().replace(['\r', '\n'], " ");
    let config = &node.env.config;
    let panics =
        config.propagation_error_behavior != PropagationErrors::Ignore && config.replica_read_only;
    let failed = format!("== CRITICAL == A command from our master failed here: {reason}.");
    if !panics && node.env.profile.has(Quirk::FailedCommandConfirmed) {
        node.env.warn(format_args!("{failed} Our data may now differ from the master's"));
        return node.emit(&Event::FaultStruck(Quirk::FailedCommandConfirmed));
    }
    // The commands before it in a transaction cannot be undone, nor applied a second time.
    let needs_snapshot = cause == Cause::Diverged || !node.data.effects.is_empty();
    if needs_snapshot {
        abandon_history(node);
    }
    // A member must not stand for election with data that its AOF's offset does not describe.
    if panics || (needs_snapshot && node.lossless.is_some()) {
        let directive = if panics { "propagation-error-behavior" } else { "lossless" };
        hang_up(node);
        node.env.exit(Exit::Fatal(format!("{failed} Exiting, because of {directive}")));
    } else if needs_snapshot {
        give_up(node, format_args!("{failed} Our data differs, so we ask for a full resync"));
    } else {
        let offset = node.history.offset();
        give_up(node, format_args!("{failed} We stay at offset {offset}, and try it again"));
        note_stall(node, offset, reason);
    }
}

/// Each attempt brings the link up for a moment, which must not make us look fresh to a Sentinel.
fn note_stall(node: &mut Node, offset: StreamOffset, reason: String) {
    let Some(upstream) = &mut node.upstream else { return };
    let earlier = upstream.stall.take().filter(|stall| stall.offset == offset);
    let since = earlier.map_or(node.env.now.wall, |stall| stall.since);
    (upstream.lost_at, upstream.stall) = (Some(since), Some(Stall { offset, reason, since }));
}
