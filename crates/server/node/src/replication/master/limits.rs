//! Dropping the replicas that have fallen silent or too far behind, and saying what would help.

use std::time::Duration;

use lastwrite_base::{Bug, Quirk};
use lastwrite_config::BufferLimit;

use super::replica::{Dialect, FullSync, Replica, Stage};
use crate::clients::Clients;
use crate::context::Context;
use crate::coverage::CoveragePoint;
use crate::position::StreamOffset;
use crate::replication::Replication;
use crate::replication::backlog::BLOCK_LEN;
use crate::replication::timeout::Timeout;

const MB: u64 = 1 << 20;
/// How much of the stream one block of Redis's buffer holds, and the memory that it takes.
const REDIS_BLOCK_LEN: u64 = 20_440;
const REDIS_BLOCK_MEMORY: u64 = 20_504;

impl Replication {
    pub(super) fn enforce_limits(
        &mut self,
        last_save: Option<Duration>,
        clients: &mut Clients,
        cx: &mut Context,
    ) {
        let timeout = Timeout::of_turn(&mut self.replicas.last_timeout_check, cx);
        for replica in self.replicas.table.values_mut() {
            let Some(client) = clients.get(replica.id) else { continue };
            let mut behind = self.log.offset().since(replica.cursor);
            if cx.bugs.has(Bug::BigValueResyncLoop) {
                behind += self.log.backlog().map_or(0, |backlog| backlog.last_oversized);
            }
            if replica.reads_stream() && overflows(replica, behind, cx) {
                cx.warn(format_args!(
                "Replica {replica} closed for overcoming of output buffer limits: it is {behind} \
                 bytes behind."
            ));
                advise(replica, behind, last_save, cx);
                cx.cover(CoveragePoint::ReplicaOverflow);
                clients.close(replica.id);
            } else if let Some(activity) = awaited(replica, client.outbox.is_empty(), cx)
                && timeout.has_passed(replica.last_heard, cx)
            {
                cx.warn(format_args!("Disconnecting timedout replica ({activity}): {replica}"));
                cx.cover(CoveragePoint::ReplicaTimeout);
                clients.close(replica.id);
            }
        }
    }
}

/// The backlog is trimmed by so much at a time.
pub(super) fn block_len(cx: &Context) -> u64 {
    if cx.profile.has(Quirk::ReplicaBufferInBlocks) { REDIS_BLOCK_LEN } else { BLOCK_LEN as u64 }
}

fn overflows(replica: &mut Replica, behind: u64, cx: &mut Context) -> bool {
    let BufferLimit { hard, soft, soft_period } = cx.config.client_output_buffer_limit.replica;
    // A replica must be allowed to be as far behind as a partial resync can leave it.
    let backlog = cx.config.repl_backlog_size;
    let (size, hard) = if cx.profile.has(Quirk::ReplicaBufferInBlocks) {
        let end = replica.cursor + behind as usize;
        let block = |offset: StreamOffset| offset.0 / REDIS_BLOCK_LEN;
        let has_grown = replica.measured_at.replace(end).is_some_and(|at| block(at) != block(end));
        let size = (block(end) - block(replica.cursor) + 1) * REDIS_BLOCK_MEMORY;
        (size, (hard > 0 && has_grown).then_some(hard.max(backlog)))
    } else {
        (behind, (hard > 0).then_some(hard.max(backlog.saturating_add(BLOCK_LEN as u64))))
    };
    replica.overflow.check(size, &BufferLimit { hard: hard.unwrap_or(0), soft, soft_period }, cx)
}

/// What the replica owes us a sign of life in, if anything.
fn awaited(replica: &Replica, all_sent: bool, cx: &Context) -> Option<&'static str> {
    match replica.stage {
        Stage::AwaitingFirstAck | Stage::Streaming if replica.dialect == Dialect::Psync => {
            Some("streaming sync")
        }
        Stage::ReceivingFile(_) if cx.profile.has(Quirk::FileSyncNeverTimesOut) => None,
        Stage::ReceivingFile(_) | Stage::ReceivingBlocks | Stage::Served if !all_sent => {
            Some("full sync")
        }
        _ => None,
    }
}

/// An overflow during a full sync leads to another full sync, which overflows in turn.
fn advise(replica: &Replica, behind: u64, last_save: Option<Duration>, cx: &mut Context) {
    let Some(sync) = replica.full_sync else { return };
    let elapsed = cx.now.uptime.since(sync.snapshot_taken).max(Duration::from_millis(1));
    let whole = projected_duration(&replica.stage, sync, elapsed, last_save);
    let rate = behind as f64 / elapsed.as_secs_f64();
    let needed_mb = ((rate * whole.as_secs_f64()) as u64).div_ceil(MB);
    cx.warn(format_args!(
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
