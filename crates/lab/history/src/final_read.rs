//! What the surviving master holds of the keys that the workloads wrote.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use lastwrite_base::UnixMillis;
use lastwrite_resp::{Frame, encode_command, parse_i64};
use lastwrite_scenario::{NodeId, ValueDigest};

use crate::{CallError, Effect, History, Key, Operation, Part};

/// This keeps each reply well inside a client's output-buffer limit.
const BYTES_PER_QUERY: usize = 16 * 1024;

#[derive(Debug)]
pub struct FinalRead {
    /// In a Cluster, this is the master of the first slot.
    pub node: NodeId,
    /// There is only `node`, except in a Cluster.
    pub masters: Vec<NodeId>,
    /// In a Cluster, this has the node that answered for each key.
    pub holders: BTreeMap<Key, NodeId>,
    /// In a Cluster, each master that is asked for these keys names another.
    pub disowned: BTreeSet<Key>,
    pub began: Duration,
    /// When its last reply came.
    pub at: Duration,
    pub values: BTreeMap<Key, Vec<u8>>,
    /// Those of the keys sent a `PERSIST` that have a deadline all the same.
    pub expiring: BTreeSet<Key>,
    /// The preloaded keys that are there. A value that our server cannot hold has no digest.
    pub dumps: BTreeMap<Key, Option<ValueDigest>>,
    /// For each key to which a client's own command may have given a deadline, whether it is there.
    pub dated: BTreeMap<Key, bool>,
    /// The node's clock after those were read.
    pub wall_clock: Option<UnixMillis>,
    /// Whether Sentinels have changed the master, at times that the history does not have.
    pub has_failed_over: bool,
}

/// One command of the final read.
#[derive(Debug)]
pub enum Query {
    Select(u32),
    /// One `MGET` reads these strings.
    Values(Vec<Key>),
    Part(Key),
    Lifetime(Key),
    /// The bytes are the key's name as it is stored.
    Dump(Key, Vec<u8>),
    Exists(Key, Vec<u8>),
    Time,
}

impl Query {
    pub fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::Select(db) => encode_command(out, &[b"SELECT", db.to_string().as_bytes()]),
            Self::Values(keys) => {
                let mut args = vec![b"MGET".as_slice()];
                args.extend(keys.iter().map(|key| key.name.as_bytes()));
                encode_command(out, &args);
            }
            Self::Part(key) => key.fetch(|args| encode_command(out, args)),
            Self::Lifetime(key) => encode_command(out, &[b"PTTL", key.name.as_bytes()]),
            Self::Dump(_, name) => encode_command(out, &[b"DUMP", name]),
            Self::Exists(_, name) => encode_command(out, &[b"EXISTS", name]),
            Self::Time => encode_command(out, &[b"TIME"]),
        }
    }
}

impl History {
    /// The commands of the final read, to be sent in this order on one connection.
    pub fn final_queries(&self) -> Vec<Query> {
        let mut queries = Vec::new();
        let (mut db, mut room) = (None, 0);
        for (key, size) in self.written_keys() {
            if db.replace(key.db) != Some(key.db) {
                queries.push(Query::Select(key.db));
            }
            let size = size + key.name.len();
            match queries.last_mut() {
                _ if key.part != Part::String => queries.push(Query::Part(key.clone())),
                Some(Query::Values(keys)) if size <= room => keys.push(key.clone()),
                _ => {
                    queries.push(Query::Values(vec![key.clone()]));
                    room = BYTES_PER_QUERY;
                }
            }
            room = room.saturating_sub(size);
        }
        // Lifetimes come first, so that a key which expires during the read is not seen as kept.
        let lifetimes = self.operations().iter().filter_map(|operation| match &operation.effect {
            Effect::Persist(key) => Some(Query::Lifetime(key.clone())),
            _ => None,
        });
        let all = Vec::from_iter(lifetimes.chain(queries).chain(self.queries_by_clock()));
        // Even with no key to read, a master that is stuck in a script must not pass for sound.
        if all.is_empty() { vec![Query::Select(0)] } else { all }
    }

    /// These keys can have absolute deadlines, so the node's clock is read after them.
    fn queries_by_clock(&self) -> Vec<Query> {
        let effects = || self.operations().iter().map(|operation| &operation.effect);
        let dumps = effects().filter_map(|effect| {
            let Effect::Preloaded(key, stored) = effect else { return None };
            Some((key.db, Query::Dump(key.clone(), stored.raw_name.clone())))
        });
        let written =
            effects().filter_map(Effect::recorded).flat_map(|it| it.keys.iter().zip(&it.aging));
        let dated = written.filter(|(_, (_, aging))| aging.may_set_deadline()).map(|(key, _)| key);
        let mut dated = BTreeSet::from_iter(dated);
        if !dated.is_empty() {
            let moves = effects().filter_map(Effect::recorded).flat_map(|it| &it.moves);
            dated.extend(moves.flat_map(|it| [&it.from, &it.to]));
        }
        let dated = dated
            .into_iter()
            .map(|(db, name)| (*db, Query::Exists(Key::named(*db, name), name.clone())));
        let (mut queries, mut db) = (Vec::new(), None);
        for (wanted, query) in dumps.chain(dated) {
            if db.replace(wanted) != Some(wanted) {
                queries.push(Query::Select(wanted));
            }
            queries.push(query);
        }
        queries.extend(db.map(|_| Query::Time));
        queries
    }

    /// Every key that a workload tried to write, in order, with the size of its largest value.
    pub fn written_keys(&self) -> Vec<(&Key, usize)> {
        let mut keys = Vec::with_capacity(self.operations().len());
        for operation in self.operations() {
            match &operation.effect {
                Effect::Set { key, value } | Effect::SetExpiring { key, value, .. } => {
                    keys.push((key, value.size));
                }
                Effect::Transfer { from, to, receipt, value, .. } => {
                    keys.extend([(&**from, 0), (to, 0), (receipt, value.size)]);
                }
                Effect::Persist(key) | Effect::Delete(key) | Effect::Increment(key) => {
                    keys.push((key, 0));
                }
                Effect::Read(_) | Effect::Command(_) | Effect::Call(_) | Effect::Preloaded(..) => {}
            }
        }
        keys.sort_by_key(|&(key, size)| (key, Reverse(size)));
        keys.dedup_by_key(|(key, _)| *key);
        keys
    }
}

impl FinalRead {
    pub fn new(node: NodeId, at: Duration) -> Self {
        let (values, expiring, dumps, dated) = Default::default();
        Self {
            node,
            masters: vec![node],
            holders: BTreeMap::new(),
            disowned: BTreeSet::new(),
            began: at,
            at,
            values,
            expiring,
            dumps,
            dated,
            wall_clock: None,
            has_failed_over: false,
        }
    }

    /// The node at which a client would look for the operation's key.
    pub fn holder_of(&self, operation: &Operation) -> NodeId {
        operation.effect.key().and_then(|key| self.holders.get(key)).copied().unwrap_or(self.node)
    }

    pub fn is_disowned(&self, operation: &Operation) -> bool {
        operation.effect.key().is_some_and(|key| self.disowned.contains(key))
    }

    /// Takes the reply to a query. The error is what the node said instead of answering.
    pub fn receive(&mut self, query: Query, reply: Frame, at: Duration) -> Result<(), CallError> {
        self.at = at;
        match (query, reply) {
            // A step may have put something else under the name.
            (Query::Part(_), Frame::Error(error)) if error.starts_with("WRONGTYPE") => {}
            (_, Frame::Error(error)) => return Err(CallError::Rejected(error)),
            (Query::Part(key), reply) => self.values.extend(Some(key).zip(last_value(reply))),
            (Query::Select(_), _) | (Query::Lifetime(_), Frame::Integer(..0)) => {}
            (Query::Lifetime(key), Frame::Integer(_)) => {
                self.expiring.insert(key);
            }
            (Query::Values(keys), Frame::Array(values)) if keys.len() == values.len() => {
                for (key, value) in keys.into_iter().zip(values) {
                    if let Frame::Bulk(value) = value {
                        self.values.insert(key, value);
                    }
                }
            }
            (Query::Dump(..), Frame::Null) => {}
            (Query::Dump(key, _), Frame::Bulk(payload)) => {
                self.dumps.insert(key, ValueDigest::of_payload(&payload));
            }
            (Query::Exists(key, _), Frame::Integer(count)) => {
                self.dated.insert(key, count > 0);
            }
            (Query::Time, Frame::Array(parts)) => self.wall_clock = wall_clock(&parts),
            (_, reply) => return Err(CallError::Rejected(format!("{reply:?}"))),
        }
        Ok(())
    }
}

fn wall_clock(time: &[Frame]) -> Option<UnixMillis> {
    let [Frame::Bulk(seconds), Frame::Bulk(micros)] = time else { return None };
    Some(UnixMillis(parse_i64(seconds)?.checked_mul(1000)?.checked_add(parse_i64(micros)? / 1000)?))
}

/// The value that a reply ends with, however deep in arrays.
fn last_value(reply: Frame) -> Option<Vec<u8>> {
    match reply {
        Frame::Bulk(value) => Some(value),
        Frame::Integer(1) => Some(b"1".to_vec()),
        Frame::Array(mut items) => last_value(items.pop()?),
        _ => None,
    }
}
