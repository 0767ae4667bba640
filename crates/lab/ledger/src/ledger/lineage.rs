//! The tree of all writes. A path from the root is the writes that some data has been through.

/// One command or transaction of a client, or one eviction, as a node applied it. Later ones are greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct WriteId(usize);

/// A path from the root, named by its end. The default is the root, which includes no write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Lineage(usize);

impl Lineage {
    pub(super) const ROOT: Self = Self(0);
}

pub(super) struct Tree {
    links: Vec<Link>,
    /// Where each write stands: once, unless a replica applied it on top of different data.
    places: Vec<Vec<Lineage>>,
}

#[derive(Clone, Copy, Default)]
struct Link {
    parent: Lineage,
    /// A farther ancestor, spaced as in a skew-binary list so that climbing is logarithmic.
    leap: Lineage,
    depth: usize,
    /// The root has none.
    write: Option<WriteId>,
}

impl Tree {
    pub(super) fn new() -> Self {
        Self { links: vec![Link::default()], places: Vec::new() }
    }

    pub(super) fn new_write(&mut self) -> WriteId {
        self.places.push(Vec::new());
        WriteId(self.places.len() - 1)
    }

    pub(super) fn extend(&mut self, parent: Lineage, write: WriteId) -> Lineage {
        let near = self.links[parent.0];
        let far = self.links[near.leap.0];
        let even = near.depth - far.depth == far.depth - self.links[far.leap.0].depth;
        let leap = if even { far.leap } else { parent };
        let child = Lineage(self.links.len());
        self.links.push(Link { parent, leap, depth: near.depth + 1, write: Some(write) });
        self.places[write.0].push(child);
        child
    }

    pub(super) fn includes(&self, lineage: Lineage, write: WriteId) -> bool {
        let on_path = |place: &Lineage| self.climb(lineage, self.links[place.0].depth) == *place;
        self.places[write.0].iter().any(on_path)
    }

    pub(super) fn last_write(&self, lineage: Lineage) -> Option<WriteId> {
        self.links[lineage.0].write
    }

    /// How many writes are on the path.
    pub(super) fn depth(&self, lineage: Lineage) -> usize {
        self.links[lineage.0].depth
    }

    /// The path that ends with the write, on the node that took it.
    pub(super) fn origin(&self, write: WriteId) -> Lineage {
        self.places[write.0][0]
    }

    fn climb(&self, mut from: Lineage, depth: usize) -> Lineage {
        while self.links[from.0].depth > depth {
            let Link { parent, leap, .. } = self.links[from.0];
            from = if self.links[leap.0].depth >= depth { leap } else { parent };
        }
        from
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lineage_includes_exactly_the_writes_on_its_path() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut tree, mut writes) = (Tree::new(), Vec::new());
        let mut paths = vec![(Lineage::default(), Vec::new())];
        for _ in 0..300 {
            let back = if rng.u8(..10) == 0 { rng.usize(..paths.len()) } else { 0 };
            let (parent, mut path) = paths[paths.len() - 1 - back].clone();
            let write = tree.new_write();
            writes.push(write);
            path.push(write);
            paths.push((tree.extend(parent, write), path));
        }
        for (lineage, path) in &paths {
            for write in &writes {
                assert_eq!(tree.includes(*lineage, *write), path.contains(write));
            }
        }
    }
}
