//! The master's side: the table of replicas, and the stream that feeds them.

mod grant;
mod limits;
mod replica;
mod transfer;

use std::collections::BTreeMap;
use std::time::Duration;

use lastwrite_base::{Now, Quirk, Uptime};

pub(crate) use self::grant::Request;
pub(super) use self::replica::Replica;
use self::replica::Stage;
use super::timeout::whole_seconds_since;
use super::{Failover, Replication};
use crate::action::ClientId;
use crate::clients::Clients;
use crate::context::{Beat, Context, SECOND};
use crate::coverage::CoveragePoint;
use crate::position::{Position, StreamOffset};

#[derive(Default)]
pub(super) struct Replicas {
    table: BTreeMap<ClientId, Replica>,
    diskless: Option<transfer::Diskless>,
    /// When the last replica left, or we became a master.
    pub(super) alone_since: Uptime,
    /// Where the data stood before a full resync. Only a planted bug remembers that.
    pub(super) dropped_history: Option<Position>,
    /// The RDB that was saved for a sync has been waiting since then to be removed.
    sync_file_since: Option<Beat>,
    last_ping: Beat,
    last_keepalive: Beat,
    last_lag_count: Beat,
    last_delay_check: Beat,
    last_timeout_check: Beat,
}

impl Replicas {
    pub(super) fn is_empty(&self) -> bool {
        self.table.is_empty()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Replica> {
        self.table.values()
    }

    pub(super) fn streaming_cursor(&self, id: ClientId) -> Option<StreamOffset> {
        self.table.get(&id).filter(|it| matches!(it.stage, Stage::Streaming)).map(|it| it.cursor)
    }

    /// The replicas that count for `min-replicas-to-write`, if that is set.
    pub(super) fn count_good(&self, cx: &Context) -> Option<usize> {
        let max_lag = cx.config.min_replicas_max_lag.as_secs();
        let lag = |replica: &Replica| cx.now.since(replica.last_heard).as_nanos();
        let lags = |replica: &Replica| match cx.profile.has(Quirk::LagCountedOnceASecond) {
            true => replica.was_lagging,
            false => lag(replica) / cx.cron.second.as_nanos() > max_lag.into(),
        };
        let good = |replica: &&Replica| replica.is_online() && !lags(replica);
        (cx.config.min_replicas_to_write > 0 && max_lag > 0)
            .then(|| self.iter().filter(good).count())
    }

    fn count_lag_each_second(&mut self, cx: &mut Context) {
        if cx.config.min_replicas_to_write == 0 || !cx.every(SECOND, &mut self.last_lag_count) {
            return;
        }
        let max_lag = cx.config.min_replicas_max_lag.as_secs() as i64;
        for replica in self.table.values_mut() {
            let lag = whole_seconds_since(replica.last_heard, cx);
            replica.was_lagging = replica.is_online() && lag > max_lag;
        }
    }

    pub(super) fn disconnect(&self, clients: &mut Clients, chosen: impl Fn(&Replica) -> bool) {
        self.iter().filter(|replica| chosen(replica)).for_each(|replica| clients.close(replica.id));
    }

    fn laggards(&self, offset: StreamOffset) -> impl Iterator<Item = &Replica> {
        self.iter().filter(move |replica| replica.received < Some(offset))
    }
}

impl Replication {
    pub(crate) fn online_replicas(&self) -> usize {
        self.replicas.iter().filter(|replica| replica.is_online()).count()
    }

    pub(crate) fn has_enough_replicas(&self, cx: &Context) -> bool {
        self.replicas.count_good(cx).is_none_or(|good| good >= cx.config.min_replicas_to_write)
    }

    /// These bytes have left for a replica: of its snapshot, or else of the stream.
    pub(crate) fn on_sent(
        &mut self,
        id: ClientId,
        bytes: usize,
        of_snapshot: bool,
        cx: &mut Context,
    ) {
        let Some(replica) = self.replicas.table.get_mut(&id) else { return };
        if !of_snapshot {
            return replica.cursor = replica.cursor + bytes;
        }
        replica.last_heard = cx.now.wall;
        if let Some(sync) = &mut replica.full_sync {
            sync.delivered += bytes as u64;
        }
        // There may be room for the next block.
        cx.wake_now();
    }

    /// A bare newline, which a replica sends while it loads.
    pub(crate) fn on_keepalive(&mut self, id: ClientId, now: Now) {
        if let Some(replica) = self.replicas.table.get_mut(&id) {
            replica.last_heard = now.wall;
        }
    }

    /// `REPLCONF ACK`.
    pub(crate) fn on_ack(
        &mut self,
        id: ClientId,
        received: StreamOffset,
        fsynced: Option<StreamOffset>,
        now: Now,
    ) {
        let Some(replica) = self.replicas.table.get_mut(&id).filter(|it| it.is_online()) else {
            return;
        };
        (replica.stage, replica.full_sync, replica.last_heard) = (Stage::Streaming, None, now.wall);
        replica.received = replica.received.max(Some(received));
        replica.fsynced = replica.fsynced.max(fsynced);
    }

    /// Returns whether it was the last replica that waited for the save in progress.
    pub(crate) fn on_replica_closed(&mut self, id: ClientId, cx: &mut Context) -> bool {
        let Some(replica) = self.replicas.table.remove(&id) else { return false };
        cx.notice(format_args!("Connection with replica {replica} lost."));
        self.replicas.alone_since = cx.now.uptime;
        let awaits_file = |replica: &Replica| matches!(replica.stage, Stage::AwaitingFile);
        let was_last = awaits_file(&replica) && !self.replicas.iter().any(awaits_file);
        transfer::abandon(replica.stage, &mut self.jobs, cx);
        was_last
    }

    // A shutdown

    pub(crate) fn have_all_received(&self, offset: StreamOffset) -> bool {
        self.replicas.laggards(offset).next().is_none()
    }

    /// A replica cannot ask, since its stream is its master's.
    pub(crate) fn request_acks(&mut self) {
        if self.is_master() {
            self.log.request_acks();
        }
    }

    pub(crate) fn report_laggards(&self, offset: StreamOffset, cx: &mut Context) {
        for replica in self.replicas.laggards(offset) {
            let reported = replica.received.unwrap_or_default();
            cx.notice(format_args!(
                "Lagging replica {replica} reported offset {reported} behind master, state={}.",
                replica.state_name()
            ));
        }
    }

    pub(crate) fn flush_streams(&self, clients: &mut Clients) {
        self.replicas.table.keys().for_each(|&id| clients.write_soon(id));
    }

    // Each turn

    /// Returns true if a diskless sync has lost its last replica.
    pub(crate) fn tick_replicas(
        &mut self,
        is_shutting_down: bool,
        last_save: Option<Duration>,
        clients: &mut Clients,
        cx: &mut Context,
    ) -> bool {
        if self.replicas.is_empty() {
            self.replicas.last_ping = cx.beat();
            self.expire_backlog(cx);
        } else {
            self.keep_alive(is_shutting_down, clients, cx);
            self.enforce_limits(last_save, clients, cx);
            if cx.profile.has(Quirk::LagCountedOnceASecond) {
                self.replicas.count_lag_each_second(cx);
            }
        }
        self.remove_sync_file(cx);
        let is_abandoned = self.advance_transfers(clients, cx);
        let cursors = self.replicas.iter().filter(|it| it.reads_stream()).map(|it| it.cursor);
        self.log.trim(
            cx.config.repl_backlog_size,
            limits::block_len(cx),
            cursors.min().unwrap_or(self.log.offset()),
        );
        // The cursor of a replica that has been closed may belong to a stream that is gone.
        for &id in self.replicas.table.keys() {
            if clients.get(id).is_some() && !self.unsent(id).is_empty() {
                clients.write_soon(id);
            }
        }
        is_abandoned
    }

    fn keep_alive(&mut self, is_shutting_down: bool, clients: &mut Clients, cx: &mut Context) {
        // A ping would move the offset that we are waiting for the replicas to reach.
        let pings = self.leads()
            && (!is_shutting_down || cx.profile.has(Quirk::ShutdownChasesPings))
            && !self.failover().is_some_and(Failover::silences_pings);
        let replicas = &mut self.replicas;
        if pings && cx.every(cx.config.repl_ping_replica_period, &mut replicas.last_ping) {
            self.log.ping();
        }
        let waits = |replica: &&Replica| {
            matches!(replica.stage, Stage::Queued { .. } | Stage::AwaitingFile)
        };
        if replicas.iter().any(|replica| waits(&replica))
            && cx.every(SECOND, &mut replicas.last_keepalive)
        {
            replicas.iter().filter(waits).for_each(|replica| clients.send(replica.id, b"\n"));
        }
    }

    /// A replica keeps its backlog for ever, since it may be promoted.
    fn expire_backlog(&mut self, cx: &mut Context) {
        let ttl = cx.config.repl_backlog_ttl;
        if self.is_master()
        && self.log.has_backlog()
        && !ttl.is_zero()
        // The id would go with it, and a replica that came back would take that for a rollback.
        && !cx.config.replica_refuse_rollback
        && cx.reached(self.replicas.alone_since + ttl)
        {
            self.log.stop_recording(cx);
            cx.cover(CoveragePoint::BacklogFreed);
            cx.notice(format_args!(
                "Replication backlog freed after {} seconds without connected replicas.",
                ttl.as_secs()
            ));
        }
    }
}
