//! The tree of all writes. A path from the root is the writes that some data has been through.

use std::collections::BTreeMap;

/// One command or transaction of a client, or one eviction, as a node applied it. Later ones are greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct WriteId(u32);

/// A path from the root, named by its end. The default is the root, which includes no write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Lineage(u32);

impl Lineage {
    pub(super) const ROOT: Self = Self(0);
}

pub(super) struct Tree {
    links: Vec<Link>,
    /// Where each write stands on the node that took it.
    origins: Vec<Lineage>,
    /// Where else it stands, if a replica applied it on top of different data.
    copies: BTreeMap<WriteId, Vec<Lineage>>,
}

#[derive(Clone, Copy, Default)]
struct Link {
    parent: Lineage,
    /// A farther ancestor, spaced as in a skew-binary list so that climbing is logarithmic.
    leap: Lineage,
    depth: u32,
    /// The root has none.
    write: Option<WriteId>,
}

impl Tree {
    pub(super) fn new(expected_writes: usize) -> Self {
        let mut links = Vec::with_capacity(expected_writes);
        links.push(Link::default());
        Self { links, origins: Vec::new(), copies: BTreeMap::new() }
    }

    /// Adds a write that a node has taken with the data of `parent`.
    pub(super) fn add_write(&mut self, parent: Lineage) -> (WriteId, Lineage) {
        let write = WriteId(index(self.origins.len()));
        let origin = self.link(parent, write);
        self.origins.push(origin);
        (write, origin)
    }

    pub(super) fn copy_write(&mut self, parent: Lineage, write: WriteId) -> Lineage {
        let copy = self.link(parent, write);
        self.copies.entry(write).or_default().push(copy);
        copy
    }

    fn link(&mut self, parent: Lineage, write: WriteId) -> Lineage {
        let near = self.end_of(parent);
        let far = self.end_of(near.leap);
        let even = near.depth - far.depth == far.depth - self.end_of(far.leap).depth;
        let leap = if even { far.leap } else { parent };
        self.links.push(Link { parent, leap, depth: near.depth + 1, write: Some(write) });
        Lineage(index(self.links.len() - 1))
    }

    pub(super) fn includes(&self, lineage: Lineage, write: WriteId) -> bool {
        let on_path = |place: &Lineage| self.climb(lineage, self.end_of(*place).depth) == *place;
        on_path(&self.origin(write)) || self.copies.get(&write).into_iter().flatten().any(on_path)
    }

    pub(super) fn last_write(&self, lineage: Lineage) -> Option<WriteId> {
        self.end_of(lineage).write
    }

    /// How many writes are on the path.
    pub(super) fn depth(&self, lineage: Lineage) -> u32 {
        self.end_of(lineage).depth
    }

    /// The path that ends with the write, on the node that took it.
    pub(super) fn origin(&self, write: WriteId) -> Lineage {
        self.origins[write.0 as usize]
    }

    fn climb(&self, mut from: Lineage, depth: u32) -> Lineage {
        while self.end_of(from).depth > depth {
            let Link { parent, leap, .. } = self.end_of(from);
            from = if self.end_of(leap).depth >= depth { leap } else { parent };
        }
        from
    }

    fn end_of(&self, lineage: Lineage) -> Link {
        self.links[lineage.0 as usize]
    }
}

fn index(len: usize) -> u32 {
    len.try_into().expect("the scenario's limits allow far fewer writes")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lineage_includes_exactly_the_writes_on_its_path() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut tree, mut writes) = (Tree::new(0), Vec::new());
        let mut paths = vec![(Lineage::default(), Vec::new())];
        for _ in 0..300 {
            let back = if rng.u8(..10) == 0 { rng.usize(..paths.len()) } else { 0 };
            let (parent, mut path) = paths[paths.len() - 1 - back].clone();
            let (write, lineage) = tree.add_write(parent);
            writes.push(write);
            path.push(write);
            paths.push((lineage, path));
        }
        for (lineage, path) in &paths {
            for write in &writes {
                assert_eq!(tree.includes(*lineage, *write), path.contains(write));
            }
        }
    }
}
