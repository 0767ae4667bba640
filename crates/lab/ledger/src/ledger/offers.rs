//! What the keys that clients block on had to offer, on each node and at each time.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use lastwrite_scenario::{Awaited, NodeId, Scenario, Wanted};
use lastwrite_store::stream::StreamId;
use lastwrite_store::{DbIndex, Entry, Keyspace, Object, Value};

use super::Ledger;

/// Each key has its database.
#[derive(Default)]
pub(super) struct Offers(BTreeMap<(DbIndex, Vec<u8>), Timeline>);

/// Each offer has the time since when it has stood.
type Timeline = Vec<(Duration, Offer)>;

#[derive(PartialEq, Eq)]
enum Offer {
    Nothing,
    List,
    SortedSet,
    Stream {
        last_id: StreamId,
        /// The last entry that has not been deleted.
        newest: Option<StreamId>,
        groups_behind: Vec<Vec<u8>>,
    },
}

impl Offers {
    pub(super) fn new(scenario: &Scenario) -> Self {
        let traffic = scenario.clients.iter().flat_map(|client| &client.traffic);
        let blocks = traffic.flat_map(|it| &it.writes).flat_map(|write| &write.block);
        let keys = blocks.flat_map(|block| &block.keys);
        Self(keys.map(|it| ((DbIndex(it.db), it.key.clone()), Vec::new())).collect())
    }

    pub(super) fn update(&mut self, at: Duration, data: &Keyspace) {
        for ((db, key), offers) in &mut self.0 {
            let db = data.occupied().find(|(index, _)| index == db);
            let offer = db.and_then(|(_, db)| db.get(key)).map_or(Offer::Nothing, Offer::of);
            if offers.last().is_none_or(|(_, last)| *last != offer) {
                offers.push((at, offer));
            }
        }
    }
}

impl Offer {
    fn of(entry: &Entry) -> Self {
        // A key with a deadline may be due, and so gone for a client, before the node deletes it.
        let lasts = entry.deadline().is_none();
        match entry.value() {
            Value::Object(Object::List(_)) if lasts => Self::List,
            Value::Object(Object::SortedSet(_)) if lasts => Self::SortedSet,
            Value::Object(Object::Stream(stream)) => {
                let newest = stream.entries.last().map(|entry| entry.id).filter(|_| lasts);
                let behind = stream.groups().filter(|(_, it)| Some(it.progress.last_id) < newest);
                let groups_behind = behind.map(|(name, _)| name.to_vec()).collect();
                Self::Stream { last_id: stream.entries.history().last_id, newest, groups_behind }
            }
            _ => Self::Nothing,
        }
    }
}

impl Ledger {
    /// Lists the spans in which the key had what the client wants. It began to wait in `began`.
    pub(crate) fn offers(
        &self,
        node: NodeId,
        awaited: &Awaited,
        began: Range<Duration>,
    ) -> impl Iterator<Item = Range<Duration>> {
        let offers = &self.nodes[node.0].offers.0[&(DbIndex(awaited.db), awaited.key.clone())];
        let ends = offers.iter().skip(1).map(|(since, _)| *since).chain([Duration::MAX]);
        let spans = offers.iter().zip(ends).map(|((since, offer), end)| (*since..end, offer));
        let spans = spans.filter(move |(span, _)| began.start <= span.end);
        let last_id = |(_, offer): (_, &Offer)| match offer {
            Offer::Stream { last_id, .. } => Some(*last_id),
            _ => None,
        };
        let seen = spans.clone().take_while(|(span, _)| span.start <= began.end);
        let seen = seen.filter_map(last_id).max();
        let fits = move |offer: &Offer| match (&awaited.wanted, offer) {
            (Wanted::ListElement, Offer::List) | (Wanted::Member, Offer::SortedSet) => true,
            (Wanted::NewEntry, Offer::Stream { newest, .. }) => *newest > seen,
            (Wanted::EntryAfter(id), Offer::Stream { newest, .. }) => {
                *newest > Some(StreamId::from(*id))
            }
            (Wanted::EntryFor(group), Offer::Stream { groups_behind, .. }) => {
                groups_behind.contains(group)
            }
            _ => false,
        };
        spans.filter(move |(_, offer)| fits(offer)).map(|(span, _)| span)
    }
}
