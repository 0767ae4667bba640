//! How little a write copies of a stream that a snapshot shares.

use lastwrite_base::UnixMillis;

use super::*;
use crate::Packing;

const LEN: u64 = 100_000;

fn id(ms: u64) -> StreamId {
    StreamId { ms, seq: 0 }
}

fn add(stream: &mut Stream, ms: u64) {
    stream.entries.push(id(ms), [&b"job"[..], b"payload"].into_iter(), &Packing::default());
}

/// Every entry is pending for one consumer.
fn huge() -> Stream {
    let (mut stream, mut group) = (Stream::default(), Group::default());
    group.see(b"worker", UnixMillis(0));
    for ms in 1..=LEN {
        add(&mut stream, ms);
        group.assign(id(ms), b"worker", Delivery { time: UnixMillis(0), count: 1 });
    }
    stream.add_group(b"jobs", group);
    stream
}

/// The entries and the pending ids that a change makes a stream hold apart from its snapshot.
fn copied_by(snapshot: &Stream, change: impl FnOnce(&mut Stream)) -> (usize, usize) {
    let mut stream = snapshot.clone();
    change(&mut stream);
    let nodes = stream.entries.nodes.unshared().into_iter().filter(|node| node.is_unique());
    let pending = stream.groups.unshared().into_iter().map(|group| {
        let owned = group.consumers.unshared().into_iter().flat_map(|one| one.pending.unshared());
        group.pending.unshared().len() + owned.count()
    });
    (nodes.map(|node| node.len()).sum(), pending.sum())
}

#[test]
fn a_write_to_a_shared_stream_copies_one_node_or_one_page_of_each_pending_list() {
    let snapshot = huge();
    let acknowledge = |group: &mut Group, _: &Entries| assert!(group.acknowledge(id(LEN / 2)));
    assert_eq!(copied_by(&snapshot, |stream| add(stream, LEN + 1)), (101, 0));
    assert_eq!(copied_by(&snapshot, |stream| assert!(stream.entries.delete(id(777)))), (99, 0));
    assert_eq!(
        copied_by(&snapshot, |stream| stream.edit_group(b"jobs", acknowledge).unwrap()),
        (0, 62)
    );
    assert_eq!(snapshot.entries.iter().count(), LEN as usize);
    assert_eq!(snapshot.group(b"jobs").unwrap().pending_from(StreamId::ZERO).count(), LEN as usize);
}
