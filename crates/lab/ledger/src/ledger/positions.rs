//! Checks that nodes at one replication id and offset hold the same data.

use std::time::Duration;

use lastwrite_node::Position;
use lastwrite_scenario::NodeId;
use lastwrite_store::Keyspace;
use lastwrite_verdict::Promise;

use super::{Fingerprint, Ledger, Lineage, Sample, State, Taint, WriteId};

impl Ledger {
    /// A master has put a unit into its stream.
    pub(super) fn lead(
        &mut self,
        node: NodeId,
        at: Duration,
        state: State,
        write: Option<WriteId>,
        position: Position,
    ) {
        if self.streams.reaches(position) && !self.is_excused(state.taint) {
            let what =
                format!("wrote at offset {}, which its id had already used", position.offset);
            self.violate(Promise::SameData, node, at, &what);
        }
        self.streams.record(position, node, state, write);
        self.nodes[node.0].stream_bytes = position.offset.0;
    }

    /// The state of a node that claims a place in the stream, with the data of `own`.
    pub(super) fn follow(
        &mut self,
        node: NodeId,
        at: Duration,
        mut own: State,
        position: Position,
    ) -> State {
        self.nodes[node.0].stream_bytes = position.offset.0;
        let Some(place) = self.streams.at(position) else {
            self.streams.record(position, node, own, None);
            return own;
        };
        // Where the data cannot be compared, a replica's own writes are what sets it apart.
        let is_unseen = own.fingerprint.is_unseen() || place.state.fingerprint.is_unseen();
        let is_alike = match is_unseen {
            true => {
                (own.taint != Some(Taint::Local) || place.state.taint == own.taint)
                    && !self.lacks_unpropagated(own.lineage, place.state.lineage)
            }
            false => place.state.fingerprint.matches(own.fingerprint),
        };
        if is_alike {
            if !is_unseen {
                self.uphold(Promise::SameData);
            }
            // Huge collections can differ under one fingerprint, so a taint is never shed here.
            let taint = own.taint.max(place.state.taint);
            return State { taint, lineage: place.state.lineage, ..own };
        }
        if let Some(write) = place.write.filter(|write| !self.holds(own.lineage, *write)) {
            own.lineage = self.tree.copy_write(own.lineage, write);
        }
        own.taint = own.taint.max(place.state.taint);
        if !self.is_excused(own.taint) {
            self.diverge(node, place.node, at, position);
            own.taint = Some(Taint::Reported);
        }
        own
    }

    /// A promoted replica keeps its own writes, and a partial resync passes none of them on.
    fn lacks_unpropagated(&self, own: Lineage, leader: Lineage) -> bool {
        let last = self.unpropagated.iter().rfind(|write| self.holds(leader, **write));
        last.is_some_and(|write| !self.holds(own, *write))
    }

    /// Walks all the data, which must be what the node's writes have said. Gives its fingerprint.
    pub(super) fn look_over(&mut self, node: NodeId, at: Duration, data: &Keyspace) -> Fingerprint {
        let hashes = &mut self.nodes[node.0].key_hashes;
        let found = hashes.walk(data);
        if hashes.fingerprint().matches(found) {
            self.uphold(Promise::SameData);
        } else {
            hashes.reset(data);
            self.violate(Promise::SameData, node, at, "held a change that it had never logged");
        }
        found
    }

    /// A master's data can change while its offset stands still, which only this comparison sees.
    pub(super) fn on_report(
        &mut self,
        node: NodeId,
        at: Duration,
        position: Position,
        fingerprint: Fingerprint,
    ) {
        let mut state = State { fingerprint, ..self.nodes[node.0].state() };
        if self.nodes[node.0].is_replica() {
            state.taint = self.follow(node, at, self.nodes[node.0].state(), position).taint;
        }
        let other = self.streams.report(position, Sample { node, state });
        let is_opaque = |node: NodeId| self.nodes[node.0].is_opaque;
        let Some(other) = other.filter(|other| is_opaque(other.node) == is_opaque(node)) else {
            return;
        };
        if other.state.fingerprint.matches(fingerprint) {
            self.uphold(Promise::SameData);
        } else if !self.is_excused(other.state.taint.or(state.taint)) {
            self.diverge(node, other.node, at, position);
        }
    }

    /// Tainted data may differ from any other. The excuse is counted.
    fn is_excused(&mut self, taint: Option<Taint>) -> bool {
        taint.inspect(|taint| self.excuse(Promise::SameData, taint.excuse())).is_some()
    }

    fn diverge(&mut self, node: NodeId, other: NodeId, at: Duration, position: Position) {
        let (other, Position { id, offset }) = (self.name(other), position);
        let keys = self.nodes[node.0].key_count_in_brackets();
        let what = format!("held other data{keys} than {other} did at offset {offset} of {id}");
        self.violate(Promise::SameData, node, at, &what);
    }
}
