//! Translates the node's types, which may change, into the protocol's, which may not.

use lastwrite_base::UnixMillis;
use lastwrite_node::{
    AofStatus, Event, LoadSource, Origin, Position, Purpose, Refusal, Resync, Status,
};
use lastwrite_store::DbIndex;

use crate::event::{self, Kind, applied, loaded, resync_granted, snapshot_taken};
use crate::{self as proto, Endpoint};

/// With the number of events kept, these bound the memory that a slow reader can cost.
const MAX_KEYS: usize = 16;
const MAX_KEY_BYTES: usize = 256;

const NANOS_PER_MILLI: i32 = 1_000_000;

pub fn duration(ms: i64) -> prost_types::Duration {
    prost_types::Duration { seconds: ms / 1000, nanos: (ms % 1000) as i32 * NANOS_PER_MILLI }
}

pub fn millis(span: prost_types::Duration) -> i64 {
    span.seconds.saturating_mul(1000).saturating_add((span.nanos / NANOS_PER_MILLI).into())
}

pub fn position(position: Position) -> proto::Position {
    proto::Position { replication_id: position.id.to_string(), offset: position.offset.0 }
}

fn endpoint(host: impl ToString, port: u16) -> Endpoint {
    Endpoint { host: host.to_string(), port: port.into() }
}

pub fn status(status: Status) -> proto::NodeStatus {
    proto::NodeStatus {
        master: status.master.map(|master| endpoint(master.host, master.port)),
        link_up: status.link_up,
        position: status.position.map(position),
        replicas: status.online_replicas as u32,
        keys: status.keys as u64,
        loading: status.loading,
        unsaved_changes: status.unsaved_changes,
        aof: status.aof.map(|AofStatus { logged, written, synced, error }| proto::AofStatus {
            logged_offset: logged.0,
            written_offset: written.0,
            synced_offset: synced.0,
            error: error.unwrap_or_default(),
        }),
    }
}

/// Returns `None` for an event that only the audit needs.
pub fn event(event: &Event<'_>, at: UnixMillis) -> Option<proto::Event> {
    let kind = match *event {
        Event::Loaded { source: from, position: at } => Kind::Loaded(event::Loaded {
            data_source: source(from).into(),
            position: at.map(position),
        }),
        Event::Discarding => Kind::Discarding(event::Discarding {}),
        Event::Applied { origin: from, keys: changed, position: end, logged, .. } => {
            let keys = keys(changed.unwrap_or_default());
            Kind::Applied(event::Applied {
                origin: origin(from).into(),
                more_keys: changed.is_none_or(|changed| changed.len() > keys.len()),
                keys,
                position: end.map(position),
                aof_offset: logged.map(|offset| offset.0),
            })
        }
        Event::AofEstablished => Kind::AofChanged(event::AofChanged { established: true }),
        Event::AofStopped => Kind::AofChanged(event::AofChanged { established: false }),
        Event::AofWritten { end, .. } => Kind::AofWritten(event::AofWritten { aof_offset: end.0 }),
        Event::AofSynced { end } => Kind::AofSynced(event::AofSynced { aof_offset: end.0 }),
        Event::SnapshotTaken { id, purpose: why } => {
            Kind::SnapshotTaken(event::SnapshotTaken { id: id.0, purpose: purpose(why).into() })
        }
        Event::SnapshotStored { id } => Kind::SnapshotStored(event::SnapshotStored { id: id.0 }),
        Event::RoleChanged { master } => Kind::RoleChanged(event::RoleChanged {
            master: master.map(|(host, port)| endpoint(host, port)),
        }),
        Event::HistoryForked { from, id } => Kind::HistoryForked(event::HistoryForked {
            from: Some(position(from)),
            replication_id: id.to_string(),
        }),
        Event::ResyncGranted { replica, resync: how } => {
            Kind::ResyncGranted(event::ResyncGranted {
                replica: Some(endpoint(replica.ip(), replica.port())),
                resync: Some(resync(how)),
            })
        }
        Event::LinkUp => Kind::LinkChanged(event::LinkChanged { up: true }),
        Event::LinkDown => Kind::LinkChanged(event::LinkChanged { up: false }),
        Event::SnapshotEnded { .. }
        | Event::RoleReported { .. }
        | Event::ScriptOutlasts
        | Event::Covered(_)
        | Event::FaultStruck(_) => return None,
    };
    let prost_types::Duration { seconds, nanos } = duration(at.0.max(0));
    Some(proto::Event { time: Some(prost_types::Timestamp { seconds, nanos }), kind: Some(kind) })
}

fn keys(changed: &[(DbIndex, &[u8])]) -> Vec<applied::Key> {
    let shown = changed.iter().filter(|(_, name)| name.len() <= MAX_KEY_BYTES).take(MAX_KEYS);
    shown.map(|(db, name)| applied::Key { db: db.0, name: name.to_vec() }).collect()
}

fn source(source: LoadSource) -> loaded::Source {
    match source {
        LoadSource::Nothing { .. } => loaded::Source::Nothing,
        LoadSource::Rdb => loaded::Source::Rdb,
        LoadSource::Aof { .. } => loaded::Source::Aof,
        LoadSource::Master => loaded::Source::Master,
        LoadSource::Debug => loaded::Source::Debug,
    }
}

fn origin(origin: Origin) -> applied::Origin {
    match origin {
        Origin::Client { .. } => applied::Origin::Client,
        Origin::Master => applied::Origin::Master,
        Origin::Expiry => applied::Origin::Expiry,
        Origin::Eviction => applied::Origin::Eviction,
        Origin::Debug => applied::Origin::Debug,
    }
}

fn purpose(purpose: Purpose) -> snapshot_taken::Purpose {
    match purpose {
        Purpose::Save => snapshot_taken::Purpose::Save,
        Purpose::Rewrite => snapshot_taken::Purpose::AofRewrite,
        Purpose::DisklessSync => snapshot_taken::Purpose::DisklessSync,
    }
}

fn resync(resync: Resync) -> resync_granted::Resync {
    use resync_granted::Reason;
    let reason = match resync {
        Resync::Partial { bytes } => return resync_granted::Resync::PartialBytes(bytes),
        Resync::Full(Refusal::NotAsked) => Reason::NotAsked,
        Resync::Full(Refusal::UnknownId) => Reason::UnknownId,
        Resync::Full(Refusal::PastFork { .. }) => Reason::PastFork,
        Resync::Full(Refusal::NoBacklog) => Reason::NoBacklog,
        Resync::Full(Refusal::BacklogTooShort { .. }) => Reason::BacklogTooShort,
        Resync::Full(Refusal::Ahead) => Reason::Ahead,
    };
    resync_granted::Resync::Full(reason.into())
}
