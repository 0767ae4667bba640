//! Streams: entries in order of their ids, and the consumer groups that read them.

mod entries;
mod group;
mod id;
mod node;
mod state;
#[cfg(test)]
mod tests;
mod tree;

use triomphe::Arc;

pub use entries::{Entries, History, Keep, Precision};
pub use group::{Consumer, Delivery, Group, Pending, Progress};
pub use id::{IdText, StreamId};
pub use node::{MAX_NODE_BYTES, Node, StreamEntry, Words};
pub use state::{GroupState, StreamState};
use tree::Tree;

use crate::{Collection, Compaction, Digest, Relocate};

const TYPE_NUMBER: u32 = 6;

type Name = Arc<[u8]>;

#[derive(Clone, Debug, Default)]
pub struct Stream {
    pub entries: Entries,
    groups: Tree<Name, Group>,
    groups_footprint: usize,
}

impl Stream {
    pub fn group_count(&self) -> usize {
        self.groups.len()
    }

    /// In order of their names.
    pub fn groups(&self) -> impl Iterator<Item = (&[u8], &Group)> {
        self.groups.iter().map(|(name, group)| (&**name, group))
    }

    pub fn group(&self, name: &[u8]) -> Option<&Group> {
        self.groups.get(name).map(|(_, group)| group)
    }

    /// False, with nothing changed, if the name is taken.
    pub fn add_group(&mut self, name: &[u8], group: Group) -> bool {
        let is_new = self.group(name).is_none();
        if is_new {
            self.groups_footprint += name.len() + group.footprint();
            self.groups.insert(name.into(), group);
        }
        is_new
    }

    /// Whether there was such a group.
    pub fn remove_group(&mut self, name: &[u8]) -> bool {
        let Some(group) = self.groups.remove(name) else { return false };
        self.groups_footprint -= name.len() + group.footprint();
        true
    }

    /// Whether some group has yet to read the entry, or to acknowledge it.
    pub fn is_awaited(&self, id: StreamId) -> bool {
        self.groups().any(|(_, group)| group.progress.last_id < id || group.pending(id).is_some())
    }

    /// Takes the entry off the pending list of every group. Gives the names of those that had it.
    pub fn acknowledge_everywhere(&mut self, id: StreamId) -> Vec<Vec<u8>> {
        let holders = self.groups.iter().filter(|(_, group)| group.pending(id).is_some());
        let names: Vec<_> = holders.map(|(name, _)| name.to_vec()).collect();
        for name in &names {
            self.edit_group(name, |group, _| group.acknowledge(id));
        }
        names
    }

    pub fn edit_group<R>(
        &mut self,
        name: &[u8],
        edit: impl FnOnce(&mut Group, &Entries) -> R,
    ) -> Option<R> {
        let group = self.groups.get_mut(name)?;
        self.groups_footprint -= group.footprint();
        let result = edit(group, &self.entries);
        self.groups_footprint += group.footprint();
        Some(result)
    }
}

impl Collection for Stream {
    const TYPE_NAME: &'static str = "stream";

    fn encoding(&self) -> &'static str {
        "stream"
    }

    fn footprint(&self) -> usize {
        self.entries.footprint() + self.groups_footprint
    }

    fn redis_footprint(&self) -> usize {
        self.entries.redis_footprint() + self.groups_footprint
    }

    fn element_count(&self) -> usize {
        self.entries.len()
    }

    /// An empty stream still has its last id and its groups.
    fn is_vacant(&self) -> bool {
        false
    }

    /// Redis leaves the groups out. `state` has them.
    fn digest(&self, digest: &mut Digest) {
        digest.add_type(TYPE_NUMBER);
        for entry in self.entries.iter() {
            digest.add_ordered(format!("{}.{}", entry.id.ms, entry.id.seq));
            for (name, value) in entry.fields() {
                digest.add_ordered(name);
                digest.add_ordered(value);
            }
        }
    }
}

impl Relocate for Stream {
    fn relocate(&mut self, round: &mut Compaction) {
        self.entries.relocate(round);
    }
}
