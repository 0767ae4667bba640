//! Dropping the replicas that have fallen silent or too far behind, and saying what would help.

use std::time::Duration;

use lastwrite_base::{Bug, Quirk};
use lastwrite_config::BufferLimit;

use super::replica::{Dialect, FullSync, Replica, Stage};
use crate::env::Env;
use crate::event::Event;
use crate::incident::Incident;
use crate::node::Node;
use crate::position::StreamOffset;
use crate::replication::backlog::BLOCK_LEN;
use crate::replication::timeout;

const MB: u64 = 1 << 20;
/// How much of the stream one block of Redis's buffer holds, and the memory that it takes.
const REDIS_BLOCK_LEN: u64 = 20_440;
const REDIS_BLOCK_MEMORY: u64 = 20_504;

pub(super) fn enforce(node: &mut Node) {
    let Node { replicas, history, clients, env, saves, data, .. } = node;
    for replica in replicas.table.values_mut() {
        let Some(client) = clients.get(replica.id) else { continue };
        let mut behind = history.offset().since(replica.cursor);
        if env.bugs.has(Bug::BigValueResyncLoop) {
            behind += history.backlog().map_or(0, |backlog| backlog.last_oversized);
        }
        if replica.reads_stream() && overflows(replica, behind, env) {
            env.warn(format_args!(
                "Replica {replica} closed for overcoming of output buffer limits: it is {behind} \
                 bytes behind."
            ));
            advise(replica, behind, saves.last_duration, env);
            env.emit(&data.keyspace, &Event::Incident(Incident::ReplicaOverflow));
            clients.close(replica.id);
        } else if let Some(activity) = awaited(replica, client.outbox.is_empty(), env)
            && env.silent_for(replica.last_heard, timeout(env))
        {
            env.warn(format_args!("Disconnecting timedout replica ({activity}): {replica}"));
            env.emit(&data.keyspace, &Event::Incident(Incident::ReplicaTimeout));
            clients.close(replica.id);
        }
    }
}

fn overflows(replica: &mut Replica, behind: u64, env: &mut Env) -> bool {
    let BufferLimit { hard, soft, soft_period } = env.config.client_output_buffer_limit.replica;
    // A replica must be allowed to be as far behind as a partial resync can leave it.
    let backlog = env.config.repl_backlog_size;
    let (size, hard) = if env.profile.has(Quirk::ReplicaBufferInBlocks) {
        let end = replica.cursor + behind as usize;
        let block = |offset: StreamOffset| offset.0 / REDIS_BLOCK_LEN;
        let has_grown = replica.measured_at.replace(end).is_some_and(|at| block(at) != block(end));
        let size = (block(end) - block(replica.cursor) + 1) * REDIS_BLOCK_MEMORY;
        (size, (hard > 0 && has_grown).then_some(hard.max(backlog)))
    } else {
        (behind, (hard > 0).then_some(hard.max(backlog.saturating_add(BLOCK_LEN as u64))))
    };
    replica.overflow.check(size, &BufferLimit { hard: hard.unwrap_or(0), soft, soft_period }, env)
}

/// What the replica owes us a sign of life in, if anything.
fn awaited(replica: &Replica, all_sent: bool, env: &Env) -> Option<&'static str> {
    match replica.stage {
        Stage::AwaitingFirstAck | Stage::Streaming if replica.dialect == Dialect::Psync => {
            Some("streaming sync")
        }
        Stage::ReceivingFile(_) if env.profile.has(Quirk::FileSyncNeverTimesOut) => None,
        Stage::ReceivingFile(_) | Stage::ReceivingBlocks | Stage::Served if !all_sent => {
            Some("full sync")
        }
        _ => None,
    }
}

/// An overflow during a full sync leads to another full sync, which overflows in turn.
fn advise(replica: &Replica, behind: u64, last_save: Option<Duration>, env: &mut Env) {
    let Some(sync) = replica.full_sync else { return };
    let elapsed = env.now.uptime.since(sync.snapshot_taken).max(Duration::from_millis(1));
    let whole = projected_duration(&replica.stage, sync, elapsed, last_save);
    let rate = behind as f64 / elapsed.as_secs_f64();
    let needed_mb = ((rate * whole.as_secs_f64()) as u64).div_ceil(MB);
    env.warn(format_args!(
        "Replica {replica} was dropped {:.2} s into a full sync, and will be again while writes \
         arrive at {rate:.0} bytes a second. The sync needs about {:.2} s, so this would end the \
         resync loop: client-output-buffer-limit replica {needed_mb}mb 0 0",
        elapsed.as_secs_f64(),
        whole.as_secs_f64(),
    ));
}

/// Takes each part that has not begun (sending, loading) to last as long as those before it.
fn projected_duration(
    stage: &Stage,
    sync: FullSync,
    elapsed: Duration,
    last_save: Option<Duration>,
) -> Duration {
    const LEAST_PROGRESS: f64 = 0.001;
    let until_sent = match stage {
        Stage::AwaitingFile => elapsed.max(last_save.unwrap_or_default()) * 2,
        _ => elapsed
            .div_f64((sync.delivered as f64 / sync.size.max(1) as f64).clamp(LEAST_PROGRESS, 1.0)),
    };
    until_sent * 2
}
