//! Replication, on Redis's wire protocol.
//!
//! A master appends each unit of writes to one stream of bytes, whose history has an id. Its recent
//! part is kept in the backlog (`log`). A replica dials its master and asks with `PSYNC` to go on
//! from its own id and offset (`upstream`). If the backlog reaches back that far, the master sends
//! the rest: a partial resync. If not, it first sends a snapshot: a full resync (`master`).
//!
//! A replica applies the stream, acknowledges its offset once a second, and passes the same bytes on
//! to its own replicas. No reply waits for that, unless the client asks with `WAIT` (`wait`) or the
//! node runs under `lossless`. A promoted replica goes on under a new id, and keeps the old one so
//! that the others can resume up to the point where the two histories part (`role`).

mod backlog;
mod failover;
mod info;
mod log;
mod lossless;
mod master;
mod role;
mod timeout;
mod upstream;
mod wait;

pub(crate) use self::failover::Failover;
use self::log::ReplicationLog;
use self::lossless::{Lossless, RecordJob};
use self::master::Replicas;
pub(crate) use self::master::Request;
use self::role::{Master, Role};
use self::upstream::Upstream;
pub(crate) use self::upstream::{Availability, Cause, Sink};
pub(crate) use self::wait::local_aof_is_off;
use crate::action::ClientId;
use crate::clients::Clients;
use crate::context::Context;
use crate::job::{JobId, JobResult, PendingJobs};

/// The length of the random text that ends a snapshot whose size is not announced.
const END_MARK_LEN: usize = 40;

pub(crate) struct Replication {
    role: Role,
    log: ReplicationLog,
    /// A replica in the middle of a chain has these too.
    replicas: Replicas,
    lossless: Option<Lossless>,
    jobs: PendingJobs<ReplicationJob>,
}

#[derive(Debug)]
enum ReplicationJob {
    /// A master opens the file that it has saved, once for each replica.
    OpenSnapshot,
    ReadSnapshot(ClientId),
    EncodeSnapshot,
    /// A replica writes a part of the snapshot that is arriving.
    WriteSnapshot,
    Record(RecordJob),
}

/// What the rest of the node must act on.
pub(crate) enum Replicated {
    /// The boot can go on.
    RecordRead,
    DisklessSyncSent,
}

impl Replication {
    pub(crate) fn new(cx: &mut Context) -> Self {
        let role = match cx.config.replicaof.clone() {
            Some(master) => Role::Replica(Upstream::new(master).into()),
            None if cx.config.lossless => Role::Fenced,
            None => Role::Master(Master::default()),
        };
        let (log, lossless) =
            (ReplicationLog::new(&mut cx.rng), cx.config.lossless.then(Lossless::default));
        Self { role, log, lossless, replicas: Replicas::default(), jobs: PendingJobs::default() }
    }

    pub(crate) fn log(&self) -> &ReplicationLog {
        &self.log
    }

    pub(crate) fn on_job_done(
        &mut self,
        id: JobId,
        result: JobResult,
        clients: &mut Clients,
        cx: &mut Context,
    ) -> Option<Replicated> {
        match (self.jobs.take(id)?, result) {
            (ReplicationJob::OpenSnapshot | ReplicationJob::WriteSnapshot, Ok(_)) => {}
            // Each replica's first read fails too.
            (ReplicationJob::OpenSnapshot, Err(error)) => {
                cx.warn(format_args!("SYNC failed: {error}"))
            }
            (ReplicationJob::WriteSnapshot, Err(error)) => {
                let why = format!("Failed to store the DB received from MASTER: {error}");
                self.fail_sync(why, clients, cx);
            }
            (ReplicationJob::ReadSnapshot(id), result) => self.on_read(id, result, clients, cx),
            (ReplicationJob::EncodeSnapshot, result) => {
                return self.on_encoded(result, clients, cx);
            }
            (ReplicationJob::Record(job), result) => return self.on_record_job(job, result, cx),
        }
        None
    }
}

/// `rdb-del-sync-files`, which applies only to a node that persists nothing.
pub(crate) fn leaves_no_sync_files(cx: &Context) -> bool {
    cx.config.rdb_del_sync_files && cx.config.save.is_empty() && !cx.config.appendonly
}
