//! Receiving the snapshot of a full resync. The old data stays untouched until all of it is here.

use std::path::PathBuf;

use bytes::Bytes;
use lastwrite_base::{CrashPoint, Quirk};
use lastwrite_config::DisklessLoad;
use lastwrite_format::rdb;

use super::{Phase, fail_sync, give_up, install, phase, take_line};
use crate::clients::ClientId;
use crate::data::Availability;
use crate::env::Env;
use crate::job::{FileId, Plan, Step};
use crate::node::Node;
use crate::position::Position;
use crate::replication::END_MARK_LEN;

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

pub(super) enum Sink {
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

    pub(super) fn abandon(self, env: &mut Env) {
        match self.body.map(|body| body.sink) {
            Some(Sink::File(file, path)) => env.tidy([Step::Remove(path), Step::Close(file)]),
            Some(Sink::Memory(decoder)) => env.tidy([Step::Free(decoder)]),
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

fn transfer(upstream: &mut Option<super::Upstream>, id: ClientId) -> Option<&mut Transfer> {
    if let Some(Phase::Receiving(transfer)) = phase(upstream, id) { Some(transfer) } else { None }
}

pub(super) fn read(node: &mut Node, id: ClientId) {
    if let Some(&mut Transfer { position, body: None }) = transfer(&mut node.upstream, id) {
        read_header(node, id, position);
    }
    if !node.env.is_blocked() {
        read_body(node, id);
    }
}

fn read_header(node: &mut Node, id: ClientId, position: Position) {
    let line = match take_line(&mut node.clients, id) {
        Ok(Some(line)) => line,
        Ok(None) => return,
        Err(error) => return give_up(node, error),
    };
    let Some(end) = End::parse(&line) else {
        return give_up(node, format_args!("MASTER aborted replication: {line}"));
    };
    let sink = open_sink(node, position);
    let size =
        if let End::Length(len) = end { format!("{len} bytes") } else { "streamed RDB".to_owned() };
    let target = if let Sink::File(..) = sink { "disk" } else { "parser" };
    node.env
        .notice(format_args!("MASTER <-> REPLICA sync: receiving {size} from master to {target}"));
    if matches!(sink, Sink::Memory(_)) && node.env.profile.has(Quirk::DisklessLoadStopsAof) {
        install::stop_persisting(node, |_| {});
    }
    if let Some(transfer) = transfer(&mut node.upstream, id) {
        transfer.body = Some(Body { end, received: 0, sink });
    }
}

fn open_sink(node: &mut Node, position: Position) -> Sink {
    let Node { env, data, history, .. } = node;
    data.availability = match env.config.repl_diskless_load {
        // Old data of the same history is merely stale, and so may be served meanwhile.
        DisklessLoad::Swapdb if position.id == history.id() => Availability::LoadingAside,
        DisklessLoad::Swapdb => Availability::Loading,
        DisklessLoad::OnEmptyDb if data.keyspace.key_count() == 0 => Availability::Loading,
        DisklessLoad::OnEmptyDb | DisklessLoad::Disabled => {
            let (file, path) = (env.new_file(), env.temp_path(&env.config.dir.clone(), "rdb"));
            write(env, Plan::of([Step::Claim(env.rdb_path()), Step::Create(file, path.clone())]));
            return Sink::File(file, path);
        }
    };
    Sink::Memory(Box::new(rdb::Decoder::steady(data.keyspace.empty_like(), env.config.rdbchecksum)))
}

fn write(env: &mut Env, plan: Plan) {
    env.run(plan, |node, result| {
        if let Err(error) = result {
            fail_sync(node, format_args!("Failed to store the DB received from MASTER: {error}"));
        }
    });
}

fn read_body(node: &mut Node, id: ClientId) {
    let Some(Transfer { position, body: slot }) = transfer(&mut node.upstream, id) else { return };
    let Some(body) = slot else { return };
    let input = &mut node.clients[id].inbox.bytes;
    match body.end.find(body.received, input.front()) {
        (0, None) => {}
        (0, Some(skip)) => {
            input.take(skip);
            let (position, sink) = (*position, slot.take().expect("it was just matched").sink);
            install::begin(node, id, position, sink);
        }
        (len, _) => {
            let stored = body.store(&input.front()[..len], &mut node.env);
            input.take(len);
            match stored {
                Ok(()) => node.clients.serve_soon(id),
                Err(error) => fail_sync(
                    node,
                    format_args!(
                        "Failed trying to load the MASTER synchronization DB from socket: {error}"
                    ),
                ),
            }
        }
    }
}

impl Body {
    fn store(&mut self, bytes: &[u8], env: &mut Env) -> Result<(), rdb::Error> {
        let before = self.received;
        self.received += bytes.len() as u64;
        match &mut self.sink {
            Sink::File(file, _) => {
                let sync =
                    (before / SYNC_EVERY < self.received / SYNC_EVERY).then_some(Step::Sync(*file));
                write(
                    env,
                    Plan::of([Step::Append(*file, Bytes::copy_from_slice(bytes))]).then(sync),
                );
            }
            Sink::Memory(decoder) => {
                decoder.feed(bytes)?;
                env.run(Plan::of([Step::Decoded(bytes.len())]), |_, _| {});
            }
        }
        if before == 0 {
            env.reach(CrashPoint::SyncReceiving);
        }
        Ok(())
    }
}
