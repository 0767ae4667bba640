//! A stream against plain maps.

use std::collections::BTreeMap;

use fastrand::Rng;
use lastwrite_base::UnixMillis;

use crate::stream::{Delivery, Entries, Group, Keep, Precision, StreamEntry, StreamId};
use crate::{Collection, Packing, Stream};

const CONSUMERS: [&[u8]; 3] = [b"", b"a", b"b"];

#[derive(Clone, Default)]
struct Model {
    entries: BTreeMap<StreamId, Vec<Vec<u8>>>,
    owners: BTreeMap<StreamId, &'static [u8]>,
}

#[derive(Clone)]
struct Pair {
    stream: Stream,
    model: Model,
}

fn plain(entry: StreamEntry) -> (StreamId, Vec<Vec<u8>>) {
    (entry.id, entry.fields().flat_map(|(name, value)| [name.to_vec(), value.to_vec()]).collect())
}

fn with_group() -> Stream {
    let mut stream = Stream::default();
    stream.add_group(b"g", Group::default());
    stream
}

impl Pair {
    fn any_id(&self, rng: &mut Rng) -> StreamId {
        StreamId { ms: rng.u64(..=self.stream.entries.history().last_id.ms), seq: rng.u64(..2) }
    }

    fn add(&mut self, rng: &mut Rng, packing: &Packing) {
        let last = self.stream.entries.history().last_id;
        let id =
            if last.seq == 0 { last.next().unwrap() } else { StreamId { ms: last.ms + 1, seq: 0 } };
        let word = |rng: &mut Rng| vec![b'x'; [0, 1, 1, 200][rng.usize(..4)]];
        let words: Vec<_> = (0..2 * rng.usize(1..3)).map(|_| word(rng)).collect();
        self.stream.entries.push(id, words.iter().map(Vec::as_slice), packing);
        self.model.entries.insert(id, words);
    }

    fn remove(&mut self, rng: &mut Rng) {
        let (id, entries, model) =
            (self.any_id(rng), &mut self.stream.entries, &mut self.model.entries);
        if rng.u8(..) > 2 {
            return assert_eq!(entries.delete(id), model.remove(&id).is_some());
        }
        let len = model.len().saturating_sub(rng.usize(..20));
        let first = model.keys().nth(model.len() - len).copied().unwrap_or(StreamId::MAX);
        let keep = if rng.bool() { Keep::Newest(len) } else { Keep::From(first) };
        assert_eq!(entries.trim(keep, Precision::Exact), model.len() - len);
        *model = model.split_off(&first);
    }

    fn assign(&mut self, rng: &mut Rng) {
        let (id, name) = (self.any_id(rng), CONSUMERS[rng.usize(..3)]);
        self.stream.edit_group(b"g", |group, _| {
            group.see(name, UnixMillis(0));
            group.assign(id, name, Delivery { time: UnixMillis(0), count: 1 });
        });
        self.model.owners.insert(id, name);
    }

    fn acknowledge(&mut self, rng: &mut Rng) {
        let id = self.any_id(rng);
        let acknowledged = self.stream.edit_group(b"g", |group, _| group.acknowledge(id));
        assert_eq!(acknowledged, Some(self.model.owners.remove(&id).is_some()));
    }

    fn check(&self, rng: &mut Rng) {
        let (entries, model) = (&self.stream.entries, &self.model);
        assert_eq!(entries.len(), model.entries.len());
        let (a, b) = (self.any_id(rng), self.any_id(rng));
        for ids in [StreamId::ZERO..=StreamId::MAX, a.min(b)..=a.max(b)] {
            let expected = model.entries.range(ids.clone()).map(|(id, words)| (*id, words.clone()));
            assert!(entries.ascending(ids.clone()).map(plain).eq(expected.clone()));
            assert!(entries.descending(ids).map(plain).eq(expected.rev()));
        }
        assert_eq!(entries.get(a).is_some(), model.entries.contains_key(&a));
        let group = self.stream.group(b"g").unwrap();
        assert_eq!(group.pending_count(), model.owners.len());
        let expected = model.owners.range(a..).map(|(id, owner)| (*id, *owner));
        assert!(
            group.pending_from(a).map(|(id, pending)| (id, pending.owner())).eq(expected.clone())
        );
        for (name, consumer) in group.consumers() {
            let owned = expected.clone().filter(|(_, owner)| *owner == name).map(|(id, _)| id);
            assert!(group.pending_of(consumer, a).map(|(id, _)| id).eq(owned));
        }
    }
}

#[test]
fn a_stream_and_its_snapshots_follow_plain_maps_as_they_grow_and_drain() {
    for (seed, stream_node_max_entries) in [(1, 1), (2, 3), (3, 100)] {
        let packing = Packing { stream_node_max_entries, ..Packing::default() };
        let (mut rng, mut snapshots) = (Rng::with_seed(seed), Vec::new());
        let mut pair = Pair { stream: with_group(), model: Model::default() };
        for step in 0..30_000 {
            let grows = rng.u8(..100) < if step < 6_000 { 90 } else { 1 };
            match (grows, rng.bool()) {
                (true, true) => pair.add(&mut rng, &packing),
                (true, false) => pair.assign(&mut rng),
                (false, true) => pair.remove(&mut rng),
                (false, false) => pair.acknowledge(&mut rng),
            }
            snapshots.extend((step % 2_000 == 0).then(|| pair.clone()));
        }
        snapshots.iter().chain([&pair]).for_each(|pair| pair.check(&mut rng));
        pair.stream.entries.trim(Keep::From(StreamId::MAX), Precision::Exact);
        for name in CONSUMERS {
            pair.stream.edit_group(b"g", |group, _| group.remove_consumer(name));
        }
        assert_eq!(pair.stream.footprint(), with_group().footprint());
    }
}

/// The lengths of the nodes are those that Redis 7.2.11 gave the same entries.
#[test]
fn a_node_ends_where_redis_ends_its_listpack() {
    let packing = Packing { stream_node_max_entries: 0, ..Packing::default() };
    for (value, expected) in
        [("7".to_owned(), 382), ("70000".to_owned(), 300), ("x".repeat(200), 19)]
    {
        let mut entries = Entries::default();
        for ms in 1..500 {
            entries.push(
                StreamId { ms, seq: 0 },
                [&b"field"[..], value.as_bytes()].into_iter(),
                &packing,
            );
        }
        assert_eq!(entries.nodes().next().unwrap().1.entries().len(), expected);
    }
}
