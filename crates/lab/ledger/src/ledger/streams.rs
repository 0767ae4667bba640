//! The state that belongs to each place in each replication stream.

use std::collections::BTreeMap;

use lastwrite_node::{Position, ReplicationId, StreamOffset};
use lastwrite_scenario::NodeId;

use super::{Sample, State, WriteId};

#[derive(Default)]
pub(super) struct Streams {
    /// Each id's are in the order of their offsets.
    places: BTreeMap<ReplicationId, Vec<(StreamOffset, Place)>>,
    /// Where each id branched off an older one.
    forks: BTreeMap<ReplicationId, Position>,
    reports: BTreeMap<Position, Sample>,
}

/// The end of a unit, as the first node to get there found it.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) node: NodeId,
    pub(super) state: State,
    pub(super) write: Option<WriteId>,
}

impl Streams {
    pub(super) fn record(
        &mut self,
        position: Position,
        node: NodeId,
        state: State,
        write: Option<WriteId>,
    ) {
        let (places, place) =
            (self.places.entry(position.id).or_default(), Place { node, state, write });
        let index = count_up_to(places, position.offset);
        match places[..index].last_mut() {
            Some((offset, known)) if *offset == position.offset => *known = place,
            _ => places.insert(index, (position.offset, place)),
        }
    }

    /// Only the node that made the id up knows where it forks; its replicas may be behind that.
    pub(super) fn fork(&mut self, from: Position, id: ReplicationId) {
        let is_known = id == from.id
            || self.reaches(Position { id, offset: StreamOffset(0) })
            || self.forks.iter().any(|(child, parent)| *child == id || parent.id == id);
        if !is_known {
            self.forks.insert(id, from);
        }
    }

    /// Whether a unit of this id ends at the position or beyond it.
    pub(super) fn reaches(&self, position: Position) -> bool {
        self.of(position.id).last().is_some_and(|(offset, _)| position.offset <= *offset)
    }

    /// The last unit at or before the position. What lies between units, as pings do, changes no data.
    pub(super) fn at(&self, mut position: Position) -> Option<Place> {
        loop {
            let places = self.of(position.id);
            if let Some((_, place)) = places[..count_up_to(places, position.offset)].last() {
                return Some(*place);
            }
            let fork = self.forks.get(&position.id)?;
            position = Position { id: fork.id, offset: fork.offset.min(position.offset) };
        }
    }

    fn of(&self, id: ReplicationId) -> &[(StreamOffset, Place)] {
        self.places.get(&id).map_or(&[], Vec::as_slice)
    }

    /// Notes a node's claim to be at the position, and gives the last such claim by another node.
    pub(super) fn report(&mut self, position: Position, sample: Sample) -> Option<Sample> {
        self.reports.insert(position, sample).filter(|other| other.node != sample.node)
    }
}

/// Most offsets that are asked for are at the end of the stream.
fn count_up_to(places: &[(StreamOffset, Place)], offset: StreamOffset) -> usize {
    match places.last() {
        Some((last, _)) if *last <= offset => places.len(),
        _ => places.partition_point(|(other, _)| *other <= offset),
    }
}
