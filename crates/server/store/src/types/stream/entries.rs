//! A stream's entries, and what it remembers of those that are gone.

use std::ops::RangeInclusive;

use triomphe::Arc;

use super::tree::Tree;
use super::{Node, StreamEntry, StreamId, Words};
use crate::redis_memory::{alike, allocation};
use crate::{Compaction, Packing, Relocate};

#[derive(Clone, Debug, Default)]
pub struct Entries {
    /// By the id of the first entry that each was given. Only the first can be empty.
    pub(super) nodes: Tree<StreamId, Arc<Node>>,
    len: usize,
    footprint: usize,
    /// The sum over the nodes.
    listpack_len: usize,
    history: History,
}

/// What `XSETID` sets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct History {
    /// Every new entry's id must be higher.
    pub last_id: StreamId,
    /// The highest id that `XDEL` deleted. Trimming does not count.
    pub max_deleted_id: StreamId,
    pub added: i64,
}

/// Which entries a trim keeps.
#[derive(Clone, Copy, Debug)]
pub enum Keep {
    Newest(usize),
    From(StreamId),
}

#[derive(Clone, Copy, Debug)]
pub enum Precision {
    Exact,
    /// Drops only whole nodes, and no more than `limit` entries.
    WholeNodes {
        limit: usize,
    },
}

impl Entries {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn history(&self) -> History {
        self.history
    }

    pub(super) fn footprint(&self) -> usize {
        /// The first page of the tree of nodes.
        const INDEX: usize = 160;
        // The last node has room to grow.
        let spare = self.tail().map_or(0, |(_, node)| node.footprint() / 3);
        INDEX + self.footprint + spare
    }

    pub(super) fn redis_footprint(&self) -> usize {
        /// The stream and its empty radix tree.
        const STREAM: usize = 112;
        /// What each node adds to that tree.
        const INDEX_ENTRY: usize = 48;
        /// The last listpack has this much room from the start.
        const PREALLOCATED: usize = 4096;
        let Some(last) = self.tail().map(|(_, node)| node.listpack_len()) else { return STREAM };
        STREAM
            + self.nodes.len() * INDEX_ENTRY
            + alike(self.nodes.len() - 1, self.listpack_len - last)
            + allocation(last.max(PREALLOCATED))
    }

    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// Each with the id at which it began.
    pub fn nodes(&self) -> impl Iterator<Item = (StreamId, &Node)> {
        self.nodes.iter().map(|(id, node)| (*id, &**node))
    }

    pub fn iter(&self) -> impl Iterator<Item = StreamEntry<'_>> {
        self.ascending(StreamId::ZERO..=StreamId::MAX)
    }

    pub fn ascending(
        &self,
        ids: RangeInclusive<StreamId>,
    ) -> impl Iterator<Item = StreamEntry<'_>> {
        let (start, end) = ids.into_inner();
        let first = self.nodes.floor(&start).map_or(start, |(id, _)| *id);
        let nodes =
            self.nodes.ascending(move |&id| id < first).take_while(move |(id, _)| *id <= end);
        nodes.flat_map(move |(_, node)| node.within(start..=end))
    }

    pub fn descending(
        &self,
        ids: RangeInclusive<StreamId>,
    ) -> impl Iterator<Item = StreamEntry<'_>> {
        let (start, end) = ids.into_inner();
        let nodes = self.nodes.descending(move |&id| id <= end);
        let nodes = nodes.take_while(move |(_, node)| node.last_added() >= start);
        nodes.flat_map(move |(_, node)| node.within(start..=end).rev())
    }

    pub fn after(&self, id: StreamId) -> impl Iterator<Item = StreamEntry<'_>> {
        self.ascending(id..=StreamId::MAX).skip_while(move |entry| entry.id == id)
    }

    pub fn get(&self, id: StreamId) -> Option<StreamEntry<'_>> {
        self.nodes.floor(&id)?.1.within(id..=id).next()
    }

    pub fn first_id(&self) -> StreamId {
        self.iter().next().map_or(StreamId::ZERO, |entry| entry.id)
    }

    pub fn last(&self) -> Option<StreamEntry<'_>> {
        self.descending(StreamId::ZERO..=StreamId::MAX).next()
    }

    /// Adds an entry of one field or more, whose id is above the last.
    pub fn push<'a>(&mut self, id: StreamId, words: impl Words<'a>, packing: &Packing) {
        if !self.tail().is_some_and(|(_, node)| node.has_room(words.clone(), packing)) {
            self.open_node(id, words.clone().step_by(2));
        }
        self.push_to_open_node(id, words);
    }

    /// Starts a node for the entry with this id, which must be pushed next.
    pub fn open_node<'a>(&mut self, id: StreamId, names: impl Words<'a>) {
        if let Some(&(start, _)) = self.tail() {
            self.edit_node(start, Node::close);
        }
        let node = Node::new(id, names);
        self.footprint += node.footprint();
        self.listpack_len += node.listpack_len();
        self.nodes.insert(id, Arc::new(node));
    }

    /// Like `push`, however full the last node is.
    pub fn push_to_open_node<'a>(&mut self, id: StreamId, words: impl Words<'a>) {
        assert!(id > self.history.last_id && words.len() >= 2);
        let &(start, _) = self.tail().expect("a node is open");
        self.edit_node(start, |node| node.push(id, words));
        self.history.last_id = id;
        self.history.added = self.history.added.saturating_add(1);
    }

    /// Whether there was such an entry.
    pub fn delete(&mut self, id: StreamId) -> bool {
        let found = self.nodes.floor(&id).filter(|(_, node)| node.within(id..=id).len() == 1);
        let Some(&(start, ref node)) = found else { return false };
        match (node.len(), node.count_below(id)) {
            (1, _) => self.remove_node(start),
            (_, position) => self.edit_node(start, |node| node.delete(position, 1)),
        }
        self.history.max_deleted_id = self.history.max_deleted_id.max(id);
        true
    }

    /// Drops the oldest entries, and counts them.
    pub fn trim(&mut self, keep: Keep, precision: Precision) -> usize {
        let before = self.len;
        loop {
            let Some((start, node)) = self.nodes().next() else { break };
            let (excess, is_spent) = match keep {
                Keep::Newest(count) if self.len <= count => break,
                Keep::Newest(count) => (self.len - count, self.len - count >= node.len()),
                Keep::From(id) => (node.count_below(id), node.last_added() < id),
            };
            match precision {
                Precision::WholeNodes { limit } if before - self.len + node.len() > limit => break,
                _ if is_spent => self.remove_node(start),
                Precision::Exact if excess > 0 => {
                    self.edit_node(start, |node| node.delete(0, excess));
                    break;
                }
                _ => break,
            }
        }
        before - self.len
    }

    /// The last id must be no lower than that of any entry.
    pub fn set_history(&mut self, history: History) {
        assert!(self.last().is_none_or(|last| last.id <= history.last_id));
        // An empty node that began above the last id could not take the entries to come.
        if let Some(&(start, _)) = self.tail()
            && start > history.last_id
        {
            self.remove_node(start);
        }
        self.history = history;
    }

    /// How many entries were ever added up to `id`, where Redis can tell without counting them.
    pub fn added_up_to(&self, id: StreamId) -> Option<i64> {
        let History { last_id, max_deleted_id, added } = self.history;
        if added == 0 || id == last_id || (self.is_empty() && id < last_id) {
            return Some(added);
        }
        let first_id = self.first_id();
        let has_no_gaps = max_deleted_id == StreamId::ZERO || max_deleted_id < first_id;
        let gone = added - self.len as i64;
        (has_no_gaps && id <= first_id && id < last_id).then(|| gone + i64::from(id == first_id))
    }

    /// Whether `XDEL` has left a gap at `id` or later.
    pub(super) fn has_gap_from(&self, id: StreamId) -> bool {
        let gap = self.history.max_deleted_id;
        gap != StreamId::ZERO && id <= gap
    }

    fn tail(&self) -> Option<&(StreamId, Arc<Node>)> {
        self.nodes.floor(&StreamId::MAX)
    }

    fn edit_node(&mut self, start: StreamId, edit: impl FnOnce(&mut Node)) {
        let node = Arc::make_mut(self.nodes.get_mut(&start).expect("the node was just found"));
        let (len, footprint) = (self.len - node.len(), self.footprint - node.footprint());
        self.listpack_len -= node.listpack_len();
        edit(node);
        self.listpack_len += node.listpack_len();
        (self.len, self.footprint) = (len + node.len(), footprint + node.footprint());
    }

    fn remove_node(&mut self, start: StreamId) {
        let node = self.nodes.remove(&start).expect("the node was just found");
        self.len -= node.len();
        self.footprint -= node.footprint();
        self.listpack_len -= node.listpack_len();
    }
}

impl Relocate for Entries {
    fn relocate(&mut self, round: &mut Compaction) {
        self.nodes.relocate(round);
    }
}
