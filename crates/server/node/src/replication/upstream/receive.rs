//! Receiving the snapshot of a full resync. The old data stays untouched until all of it is here.

use std::path::PathBuf;

use bytes::Bytes;
use lastwrite_base::{Bug, CrashPoint};
use lastwrite_config::DisklessLoad;
use lastwrite_format::rdb;
use lastwrite_store::{DbIndex, Keyspace};

use super::{Availability, Link, Phase, take_line};
use crate::action::ClientId;
use crate::clients::Clients;
use crate::context::Context;
use crate::job::{FileId, PendingJobs, Plan, Step};
use crate::position::Position;
use crate::replication::{END_MARK_LEN, Replication, ReplicationJob, ReplicationLog};

/// Syncing now and then keeps the last fsync, which the node stands still for, short.
const SYNC_EVERY: u64 = 32 << 20;

pub(super) struct Transfer {
    position: Position,
    /// `None` until the line that says how the snapshot ends.
    body: Option<Body>,
}

struct Body {
    end: End,
    received: u64,
    sink: Sink,
}

#[derive(Clone, Copy)]
enum End {
    Length(u64),
    Mark([u8; END_MARK_LEN]),
}

pub(crate) enum Sink {
    File(FileId, PathBuf),
    /// `repl-diskless-load`.
    Memory(Box<rdb::Decoder>),
}

impl Transfer {
    pub(super) fn new(position: Position) -> Self {
        Self { position, body: None }
    }

    pub(super) fn progress(&self) -> (u64, Option<u64>) {
        match self.body {
            Some(Body { received, end: End::Length(len), .. }) => (received, Some(len)),
            Some(Body { received, .. }) => (received, None),
            None => (0, None),
        }
    }

    pub(super) fn abandon(self, cx: &mut Context) {
        match self.body.map(|body| body.sink) {
            Some(Sink::File(file, path)) => cx.clean_up([Step::Remove(path), Step::Close(file)]),
            Some(Sink::Memory(decoder)) => cx.clean_up([Step::Free(decoder)]),
            None => {}
        }
    }
}

impl End {
    fn parse(line: &str) -> Option<Self> {
        match line.strip_prefix("$EOF:") {
            Some(mark) => mark.as_bytes().try_into().ok().map(Self::Mark),
            None => line.strip_prefix('$')?.parse().ok().map(Self::Length),
        }
    }

    /// How much of `input` belongs to the snapshot and, if that ends it, how much more to skip.
    fn find(self, received: u64, input: &[u8]) -> (usize, Option<usize>) {
        match self {
            Self::Length(len) => match usize::try_from(len - received) {
                Ok(left) if left <= input.len() => (left, Some(0)),
                _ => (input.len(), None),
            },
            Self::Mark(mark) => (
                input.len().saturating_sub(mark.len()),
                input.ends_with(&mark).then_some(mark.len()),
            ),
        }
    }
}

impl Replication {
    fn transfer(&mut self, id: ClientId) -> Option<&mut Transfer> {
        if let Some(Phase::Receiving(transfer)) = self.phase(id) { Some(transfer) } else { None }
    }

    /// Takes the line before the snapshot. Returns true if that begins a diskless load.
    pub(crate) fn read_header(
        &mut self,
        id: ClientId,
        keyspace: &Keyspace,
        clients: &mut Clients,
        cx: &mut Context,
    ) -> bool {
        let Some(&mut Transfer { position, body: None }) = self.transfer(id) else { return false };
        let Some(line) = take_line(clients, id).transpose() else { return false };
        let end = line.map_err(str::to_owned).and_then(|line| {
            End::parse(&line).ok_or_else(|| format!("MASTER aborted replication: {line}"))
        });
        let Ok(end) = end.map_err(|why| self.give_up(why, clients, cx)) else { return false };
        let sink = self.open_sink(position, keyspace, cx);
        let is_diskless = matches!(sink, Sink::Memory(_));
        let size =
            if let End::Length(len) = end { format!("{len} bytes") } else { "streamed RDB".into() };
        let target = if is_diskless { "parser" } else { "disk" };
        cx.notice(format!("MASTER <-> REPLICA sync: receiving {size} from master to {target}"));
        if let Some(upstream) = self.role.upstream_mut() {
            upstream.is_ack_awaited = matches!(end, End::Mark(_));
        }
        let body = Some(Body { end, received: 0, sink });
        self.enter(Link::Open(id, Phase::Receiving(Transfer { position, body })));
        is_diskless
    }

    fn open_sink(&mut self, position: Position, keyspace: &Keyspace, cx: &mut Context) -> Sink {
        let availability = match cx.config.repl_diskless_load {
            // Old data of the same history is merely stale, and so may be served meanwhile.
            DisklessLoad::Swapdb if position.id == self.log.id() => Availability::LoadingAside,
            DisklessLoad::Swapdb | DisklessLoad::Flushdb | DisklessLoad::FlushBeforeLoad => {
                Availability::Loading
            }
            DisklessLoad::OnEmptyDb if keyspace.key_count() == 0 => Availability::Loading,
            DisklessLoad::OnEmptyDb | DisklessLoad::Disabled => {
                let (file, path) = (cx.new_file(), cx.temp_path(&cx.config.dir.clone(), "rdb"));
                let plan =
                    Plan::of([Step::Claim(cx.config.rdb_path()), Step::Create(file, path.clone())]);
                self.jobs.add(cx.run(plan), ReplicationJob::WriteSnapshot);
                return Sink::File(file, path);
            }
        };
        self.set_availability(availability);
        let checks = crate::files::rdb_checks(cx.config.rdbchecksum, &cx.settings());
        Sink::Memory(Box::new(rdb::Decoder::steady(keyspace.empty_like(), checks)))
    }

    /// Takes what has arrived of the snapshot. Returns it once it is whole, for the node to install.
    pub(crate) fn read_body(
        &mut self,
        id: ClientId,
        clients: &mut Clients,
        cx: &mut Context,
    ) -> Option<(Position, Sink)> {
        let Phase::Receiving(transfer) = self.role.upstream_mut()?.phase(id)? else { return None };
        let (body, input) = (transfer.body.as_mut()?, &mut clients[id].inbox.bytes);
        match body.end.find(body.received, input.front()) {
            (0, None) => {}
            (0, Some(skip)) => {
                input.take(skip);
                let whole = (transfer.position, transfer.body.take()?.sink);
                self.enter(Link::Open(id, Phase::Installing));
                return Some(whole);
            }
            (len, _) => {
                let stored = body.store(&input.front()[..len], &mut self.jobs, cx);
                input.take(len);
                let failed = "Failed trying to load the MASTER synchronization DB from socket";
                match stored {
                    Ok(()) => clients.serve_soon(id),
                    Err(error) => self.fail_sync(format_args!("{failed}: {error}"), clients, cx),
                }
            }
        }
        None
    }

    /// The data is dropped, and with it its history and the replicas that followed us in that.
    pub(crate) fn on_data_discarded(&mut self, clients: &mut Clients, cx: &mut Context) {
        self.replicas.disconnect(clients, |_| true);
        if cx.bugs.has(Bug::ChainKeepsBacklog) {
            self.replicas.dropped_history = self.log.position();
        }
        self.log = ReplicationLog::new(&mut cx.rng);
        self.set_availability(Availability::Loading);
    }

    pub(crate) fn on_snapshot_loaded(&mut self, position: Position, selected: DbIndex) {
        self.log = ReplicationLog::at(position, selected);
        self.set_availability(Availability::Serving);
    }

    fn set_availability(&mut self, availability: Availability) {
        self.role.upstream_mut().expect("only a replica resyncs").availability = availability;
    }
}

impl Body {
    fn store(
        &mut self,
        bytes: &[u8],
        jobs: &mut PendingJobs<ReplicationJob>,
        cx: &mut Context,
    ) -> Result<(), rdb::Error> {
        let before = self.received;
        self.received += bytes.len() as u64;
        match &mut self.sink {
            &mut Sink::File(file, _) => {
                let syncs = before / SYNC_EVERY < self.received / SYNC_EVERY;
                let plan = Plan::of([Step::Append(file, Bytes::copy_from_slice(bytes))]);
                let id = cx.run(plan.then(syncs.then_some(Step::Sync(file))));
                jobs.add(id, ReplicationJob::WriteSnapshot);
            }
            Sink::Memory(decoder) => {
                decoder.feed(bytes)?;
                cx.run(Plan::of([Step::Decoded(Bytes::copy_from_slice(bytes))]));
            }
        }
        if before == 0 {
            cx.reach(CrashPoint::SyncReceiving);
        }
        Ok(())
    }
}
