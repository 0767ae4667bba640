//! The master's side: the table of replicas, and the stream that feeds them.

mod grant;
mod limits;
mod replica;
mod transfer;

use std::collections::BTreeMap;
use std::time::Duration;

use lastwrite_base::{Now, Quirk, Uptime};

pub(crate) use grant::{Request, serve_sync};
pub(crate) use transfer::{
    on_save_started, on_saved, on_snapshot_lost, snapshot_wanted, start_diskless_sync,
};

use self::replica::{Replica, Stage};
use super::failover::Failover;
use super::history::History;
use crate::clients::{ClientId, Clients};
use crate::env::Env;
use crate::event::Purpose;
use crate::incident::Incident;
use crate::node::Node;
use crate::persistence;
use crate::position::{Position, StreamOffset};
use crate::time::SECOND;

#[derive(Default)]
pub(crate) struct Replicas {
    table: BTreeMap<ClientId, Replica>,
    diskless: Option<transfer::Diskless>,
    /// When the last replica left, or we became a master.
    pub(super) alone_since: Uptime,
    /// Where the data stood before a full resync. Only a planted bug remembers that.
    pub(super) dropped_history: Option<Position>,
    last_ping: Uptime,
    last_keepalive: Uptime,
    next_lag_count: Uptime,
}

impl Replicas {
    pub(crate) fn is_empty(&self) -> bool {
        self.table.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Replica> {
        self.table.values()
    }

    /// The next bytes of the stream for a replica.
    pub(crate) fn unsent<'a>(&self, id: ClientId, history: &'a History) -> &'a [u8] {
        match (self.table.get(&id), history.backlog()) {
            (Some(replica), Some(backlog)) if matches!(replica.stage, Stage::Streaming) => {
                backlog.read(replica.cursor)
            }
            _ => &[],
        }
    }

    pub(crate) fn stream_sent(&mut self, id: ClientId, bytes: usize) {
        if let Some(replica) = self.table.get_mut(&id) {
            replica.cursor = replica.cursor + bytes;
        }
    }

    pub(crate) fn snapshot_sent(&mut self, id: ClientId, bytes: usize, env: &mut Env) {
        if let Some(replica) = self.table.get_mut(&id) {
            replica.last_heard = env.now.wall;
            if let Some(sync) = &mut replica.full_sync {
                sync.delivered += bytes as u64;
            }
            // There may be room for the next block.
            env.wake_now();
        }
    }

    /// A bare newline, which a replica sends while it loads.
    pub(crate) fn heard_from(&mut self, id: ClientId, now: Now) {
        if let Some(replica) = self.table.get_mut(&id) {
            replica.last_heard = now.wall;
        }
    }

    /// `REPLCONF ACK`.
    pub(crate) fn acknowledged(
        &mut self,
        id: ClientId,
        received: StreamOffset,
        fsynced: Option<StreamOffset>,
        now: Now,
    ) {
        let Some(replica) = self.table.get_mut(&id).filter(|replica| replica.is_online()) else {
            return;
        };
        replica.stage = Stage::Streaming;
        replica.full_sync = None;
        replica.last_heard = now.wall;
        replica.received = replica.received.max(Some(received));
        replica.fsynced = replica.fsynced.max(fsynced);
    }

    pub(crate) fn count_received(&self, offset: StreamOffset) -> usize {
        self.iter().filter(|replica| replica.received >= Some(offset)).count()
    }

    pub(crate) fn count_fsynced(&self, offset: StreamOffset) -> usize {
        self.iter().filter(|replica| replica.fsynced >= Some(offset)).count()
    }

    /// The replicas that count for `min-replicas-to-write`, if that is set.
    pub(crate) fn count_good(&self, env: &Env) -> Option<usize> {
        let max_lag = env.config.min_replicas_max_lag.as_secs();
        let lag = |replica: &Replica| env.now.since(replica.last_heard).as_nanos();
        let lags = |replica: &Replica| match env.profile.has(Quirk::LagCountedOnceASecond) {
            true => replica.was_lagging,
            false => lag(replica) / env.cron.second.as_nanos() > max_lag.into(),
        };
        let good = |replica: &&Replica| replica.is_online() && !lags(replica);
        (env.config.min_replicas_to_write > 0 && max_lag > 0)
            .then(|| self.iter().filter(good).count())
    }

    fn count_lag_each_second(&mut self, env: &mut Env) {
        if env.config.min_replicas_to_write == 0 || !env.reached(self.next_lag_count) {
            return;
        }
        let max_lag = env.config.min_replicas_max_lag.as_secs() as i64;
        for replica in self.table.values_mut() {
            let lag = env.now.second().0 - replica.last_heard.0.div_euclid(1000);
            replica.was_lagging = replica.is_online() && lag > max_lag;
        }
        self.next_lag_count = env.cron.next_tick(env.now.uptime + Duration::from_millis(1), 1);
        env.wake_at(self.next_lag_count);
    }

    pub(crate) fn are_enough(&self, env: &Env) -> bool {
        self.count_good(env).is_none_or(|good| good >= env.config.min_replicas_to_write)
    }

    fn laggards(&self, offset: StreamOffset) -> impl Iterator<Item = &Replica> {
        self.iter().filter(move |replica| replica.received < Some(offset))
    }

    pub(crate) fn have_all_received(&self, offset: StreamOffset) -> bool {
        self.laggards(offset).next().is_none()
    }

    pub(crate) fn report_laggards(&self, offset: StreamOffset, env: &mut Env) {
        for replica in self.laggards(offset) {
            let reported = replica.received.unwrap_or_default();
            env.notice(format_args!(
                "Lagging replica {replica} reported offset {reported} behind master, state={}.",
                replica.state_name()
            ));
        }
    }

    pub(crate) fn flush_streams(&self, clients: &mut Clients) {
        self.table.keys().for_each(|&id| clients.write_soon(id));
    }

    pub(super) fn disconnect(&mut self, clients: &mut Clients, chosen: impl Fn(&Replica) -> bool) {
        self.iter().filter(|replica| chosen(replica)).for_each(|replica| clients.close(replica.id));
    }
}

pub(crate) fn on_replica_closed(node: &mut Node, id: ClientId) {
    let Some(replica) = node.replicas.table.remove(&id) else { return };
    node.env.notice(format_args!("Connection with replica {replica} lost."));
    node.replicas.alone_since = node.env.now.uptime;
    let awaits_file = |replica: &Replica| matches!(replica.stage, Stage::AwaitingFile);
    if node.env.profile.has(Quirk::SaveStoppedWithReplica)
        && node.env.config.save.is_empty()
        && node.snapshots.purpose() == Some(Purpose::Save)
        && awaits_file(&replica)
        && !node.replicas.iter().any(awaits_file)
    {
        persistence::cancel_snapshot(node);
    }
    transfer::abandon(replica.stage, &mut node.env);
}

pub(crate) fn tend_replicas(node: &mut Node) {
    if node.replicas.is_empty() {
        node.replicas.last_ping = node.env.now.uptime;
        expire_backlog(node);
    } else {
        keep_alive(node);
        limits::enforce(node);
        if node.env.profile.has(Quirk::LagCountedOnceASecond) {
            node.replicas.count_lag_each_second(&mut node.env);
        }
    }
    transfer::advance(node);

    let Node { replicas, history, clients, env, .. } = node;
    let cursors =
        replicas.iter().filter(|replica| replica.reads_stream()).map(|replica| replica.cursor);
    history.trim(env.config.repl_backlog_size, cursors.min().unwrap_or(history.offset()));
    for replica in
        replicas.iter().filter(|replica| !replicas.unsent(replica.id, history).is_empty())
    {
        clients.write_soon(replica.id);
    }
}

fn keep_alive(node: &mut Node) {
    // A ping would move the offset that we are waiting for the replicas to reach.
    let pings = node.leads()
        && !node.shutdown.is_under_way()
        && !node.failover.as_ref().is_some_and(Failover::silences_pings);
    let Node { replicas, env, .. } = node;
    if pings && env.every(env.config.repl_ping_replica_period, &mut replicas.last_ping) {
        node.history.ping();
    }
    let waits =
        |replica: &&Replica| matches!(replica.stage, Stage::Queued { .. } | Stage::AwaitingFile);
    if replicas.iter().any(|replica| waits(&replica))
        && env.every(SECOND, &mut replicas.last_keepalive)
    {
        replicas.iter().filter(waits).for_each(|replica| node.clients.send(replica.id, b"\n"));
    }
}

/// A replica keeps its backlog for ever, since it may be promoted.
fn expire_backlog(node: &mut Node) {
    let ttl = node.env.config.repl_backlog_ttl;
    if node.is_master()
        && node.history.has_backlog()
        && !ttl.is_zero()
        // The id would go with it, and a replica that came back would take that for a rollback.
        && !node.env.config.replica_refuse_rollback
        && node.env.reached(node.replicas.alone_since + ttl)
    {
        node.history.stop_recording(&mut node.env);
        node.note(Incident::BacklogFreed);
        node.env.notice(format_args!(
            "Replication backlog freed after {} seconds without connected replicas.",
            ttl.as_secs()
        ));
    }
}
