//! When the AOF is written and fsynced, and what follows if a write fails.
//!
//! `always` does both before any reply leaves. `no` only writes. `everysec` fsyncs in the
//! background when the clock's second changes, and while that runs it postpones writing for up to
//! two seconds, though replies go on.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use lastwrite_base::{Bug, Exit, Quirk};
use lastwrite_config::Fsync;

use super::annotate::{owes_place, seal};
use super::fsync::{sync_aof_now, sync_in_background, sync_or_exit};
use super::log::{Phase, WriteFailure};
use crate::event::{Event, Purpose};
use crate::incident::Incident;
use crate::job::{DiskError, Plan, Step};
use crate::node::Node;
use crate::persistence::cancel_snapshot;
use crate::position::Mark;
use crate::time::SECOND;

const LONGEST_POSTPONEMENT: Duration = Duration::from_secs(2);
const WRITE_RETRY: Duration = Duration::from_millis(100);

pub(crate) fn flush_aof(node: &mut Node) {
    if !node.aof.is_logging() {
        return;
    }
    if (!node.aof.buffer.is_empty() || owes_place(node)) && may_write(node) {
        return write_aof_now(node, |_| {});
    }
    let Node { aof, env, .. } = node;
    let excused = env.config.no_appendfsync_on_rewrite && node.snapshots.purpose().is_some();
    let retries = !env.profile.has(Quirk::FailedFsyncForgotten);
    let covered = if retries { aof.synced.aof } else { aof.synced.aof.max(aof.sync_tried) };
    let wanted = covered < aof.written.aof && !excused;
    let policy = env.config.appendfsync;
    if wanted && policy == Fsync::Always {
        return sync_or_exit(node);
    }
    let overlooked = env.bugs.has(Bug::IdleTailNotFsynced) && aof.last_write < env.now.uptime;
    let each_second = (wanted && policy == Fsync::Everysec && !overlooked)
        || (retries && aof.sync_failure.is_some());
    if !aof.is_syncing()
        && (aof.debts.urgent || (each_second && env.elapsed(aof.last_sync.start(), SECOND)))
    {
        sync_in_background(node);
    }
}

/// For what entered the stream after the flush, before any of it leaves.
pub(crate) fn record_place(node: &mut Node) {
    if owes_place(node) {
        flush_aof(node);
    }
}

fn may_write(node: &mut Node) -> bool {
    let Node { aof, env, .. } = node;
    if let Some(failure) = &aof.write_failure {
        return env.reached(failure.retry_at);
    }
    if env.config.appendfsync != Fsync::Everysec || !aof.is_syncing() {
        return true;
    }
    let since = *aof.postponed_since.get_or_insert(env.now.second());
    if !env.elapsed(since.start(), LONGEST_POSTPONEMENT) {
        return false;
    }
    aof.delayed_syncs += 1;
    aof.last_sync = env.now.second();
    env.notice(
        "Asynchronous AOF fsync is taking too long (disk is busy?). Writing the AOF buffer \
         without waiting for fsync to complete, this may slow down Redis.",
    );
    node.note(Incident::FsyncOverdue);
    true
}

/// Gives the kernel all that is logged. If that fails, the bytes stay in the buffer.
pub(crate) fn write_aof_now(node: &mut Node, then: impl FnOnce(&mut Node) + 'static) {
    if node.aof.is_logging() {
        seal(node);
    }
    let mark = node.mark();
    let (pending, retrying) = (!node.aof.buffer.is_empty(), node.aof.write_failure.is_some());
    let Some(increment) = node.aof.increment().filter(|_| pending) else { return then(node) };
    let (file, len) = (increment.file, increment.written.len);
    let bytes = node.aof.buffer.split().freeze();
    // Half a command must not stay in the file, even if taking it back failed the last time.
    let plan = Plan::of(retrying.then_some(Step::Truncate(file, len)))
        .then([Step::Append(file, bytes.clone())])
        .or_undo(Step::Truncate(file, len));
    node.aof.postponed_since = None;
    node.env.run(plan, move |node, result| {
        match result {
            Ok(_) => on_written(node, &bytes, mark),
            Err(error) => on_write_failed(node, bytes, &error),
        }
        then(node);
    });
}

fn on_written(node: &mut Node, bytes: &[u8], mark: Mark) {
    let Node { aof, env, data, .. } = node;
    (aof.written, aof.last_write) = (mark, env.now.uptime);
    aof.size += bytes.len() as u64;
    aof.annotations.sealed_len = 0;
    if aof.write_failure.take().is_some() {
        env.notice("AOF write error looks solved, Redis can write again.");
    }
    if let Some(increment) = aof.increment() {
        increment.written.extend(bytes);
        let written = Event::AofWritten {
            end: mark.aof,
            file: &increment.path,
            file_len: increment.written.len,
        };
        env.emit(&data.keyspace, &written);
    }
}

fn on_write_failed(node: &mut Node, bytes: Bytes, error: &DiskError) {
    let Node { aof, env, .. } = node;
    if env.config.appendfsync == Fsync::Always {
        return env.exit(Exit::Fatal(format!(
            "Can't recover from AOF write error when the AOF fsync policy is 'always': {error}. \
             Exiting..."
        )));
    }
    if aof.write_failure.is_none() {
        env.warn(format_args!("Error writing to the AOF file: {error}"));
    }
    let mut unwritten = BytesMut::from(bytes);
    unwritten.extend_from_slice(&aof.buffer);
    aof.buffer = unwritten;
    aof.write_failure =
        Some(WriteFailure { reason: error.reason(), retry_at: env.now.uptime + WRITE_RETRY });
    node.note(Incident::WriteFailed);
}

/// Turns the AOF on or off, if `CONFIG SET` or the end of a full resync calls for that.
pub(crate) fn follow_config(node: &mut Node) {
    match (&node.aof.phase, node.env.config.appendonly) {
        (Phase::Off, true) => {
            node.aof.phase = Phase::Awaiting;
            node.rewrites.retry_at_once();
            // A rewrite that began while nothing was logged cannot be the base of a live AOF.
            cancel_rewrite(node);
        }
        (Phase::Awaiting | Phase::Priming(_) | Phase::On(_), false) => {
            stop(node, Phase::Off, |_| {})
        }
        (Phase::On(_), true) if node.aof.beyond_repair.is_some() => write_aof_now(node, start_anew),
        _ => {}
    }
}

/// Gives up files that lack what memory still has. Writes are refused until new ones are in place.
fn start_anew(node: &mut Node) {
    // The other members count on what this one has said that it stores.
    if node.lossless.is_some() {
        let why = "The AOF has lost writes that were not fsynced. Exiting...";
        return node.env.exit(Exit::Fatal(why.to_owned()));
    }
    node.env.warn("The AOF on disk cannot be trusted, so a new one is made from memory.");
    cancel_rewrite(node);
    node.emit(&Event::AofStopped);
    node.aof.close(Phase::Awaiting, &mut node.env);
    node.rewrites.retry_at_once();
}

/// Stops logging until `AofLog::resume`.
pub(crate) fn suspend_aof(node: &mut Node, then: impl FnOnce(&mut Node) + 'static) {
    stop(node, Phase::Suspended, then);
}

fn stop(node: &mut Node, phase: Phase, then: impl FnOnce(&mut Node) + 'static) {
    cancel_rewrite(node);
    node.rewrites.scheduled = false;
    sync_aof_now(node, |node| {
        if node.aof.is_established() {
            node.emit(&Event::AofStopped);
        }
        node.aof.close(phase, &mut node.env);
        then(node);
    });
}

fn cancel_rewrite(node: &mut Node) {
    if node.snapshots.purpose() == Some(Purpose::Rewrite) {
        cancel_snapshot(node);
    }
}
