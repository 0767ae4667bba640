//! A B-tree that knows the rank of every item. Clones share their nodes, and a write copies only
//! the shared ones on its path.

use std::ops::Range;
use std::{mem, slice};

use triomphe::Arc;

use crate::{Compaction, Relocate};

/// The most items of a leaf, and the most children of a branch.
const MAX_WIDTH: usize = 64;
/// A narrower node joins a neighbour.
const MIN_WIDTH: usize = MAX_WIDTH / 4;

/// Distinct items, in order. Searches take a test that holds for the items before the one wanted.
#[derive(Clone, Debug)]
pub(super) struct Tree<T> {
    root: Arc<Node<T>>,
    len: usize,
}

#[derive(Clone, Debug)]
enum Node<T> {
    Leaf(Vec<T>),
    Branch(Vec<Child<T>>),
}

#[derive(Clone, Debug)]
struct Child<T> {
    /// A copy of the greatest item below.
    last: T,
    /// The number of items below.
    len: usize,
    node: Arc<Node<T>>,
}

impl<T: PartialOrd + Clone> Tree<T> {
    pub(super) fn new() -> Self {
        Self { root: Arc::new(Node::Leaf(Vec::new())), len: 0 }
    }

    /// The item must not be there yet.
    pub(super) fn insert(&mut self, item: T) {
        self.len += 1;
        let root = Arc::make_mut(&mut self.root);
        root.insert(item);
        if root.width() > MAX_WIDTH {
            let upper = root.split();
            let lower = mem::replace(root, Node::Leaf(Vec::new()));
            *root = Node::Branch(vec![Child::of(lower), Child::of(upper)]);
        }
    }

    /// Removes the first item that is not before the one wanted. There must be one.
    pub(super) fn remove(&mut self, is_before: impl Fn(&T) -> bool) -> T {
        self.len -= 1;
        let item = Arc::make_mut(&mut self.root).remove(&is_before);
        if let Node::Branch(children) = &*self.root
            && let [only] = &children[..]
        {
            self.root = only.node.clone();
        }
        item
    }

    /// How many items are before the one wanted.
    pub(super) fn rank(&self, is_before: impl Fn(&T) -> bool) -> usize {
        let (mut node, mut rank) = (&*self.root, 0);
        loop {
            let children = match node {
                Node::Leaf(items) => return rank + items.partition_point(is_before),
                Node::Branch(children) => children,
            };
            let index = route(children, &is_before);
            rank += children[..index].iter().map(|child| child.len).sum::<usize>();
            node = &children[index].node;
        }
    }
}

impl<T> Tree<T> {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// The ranks must be within the tree.
    pub(super) fn range(&self, ranks: Range<usize>) -> Iter<'_, T> {
        Iter { tree: self, ranks, front: [].iter(), back: [].iter() }
    }

    /// The leaf that holds a rank, and the position in it.
    fn leaf_at(&self, mut rank: usize) -> (&[T], usize) {
        let mut node = &*self.root;
        loop {
            let children = match node {
                Node::Leaf(items) => return (items, rank),
                Node::Branch(children) => children,
            };
            let mut index = 0;
            while rank >= children[index].len {
                rank -= children[index].len;
                index += 1;
            }
            node = &children[index].node;
        }
    }
}

/// The child under which the item wanted is, or belongs.
fn route<T>(children: &[Child<T>], is_before: impl Fn(&T) -> bool) -> usize {
    children[..children.len() - 1].partition_point(|child| is_before(&child.last))
}

impl<T: PartialOrd + Clone> Node<T> {
    fn width(&self) -> usize {
        match self {
            Self::Leaf(items) => items.len(),
            Self::Branch(children) => children.len(),
        }
    }

    fn last(&self) -> &T {
        match self {
            Self::Leaf(items) => &items[items.len() - 1],
            Self::Branch(children) => &children[children.len() - 1].last,
        }
    }

    fn insert(&mut self, item: T) {
        let children = match self {
            Self::Leaf(items) => {
                return insert_at(items, items.partition_point(|other| *other < item), item);
            }
            Self::Branch(children) => children,
        };
        let index = route(children, |other| *other < item);
        let child = &mut children[index];
        child.len += 1;
        if child.last < item {
            child.last = item.clone();
        }
        Arc::make_mut(&mut child.node).insert(item);
        split_if_wide(children, index);
    }

    fn remove(&mut self, is_before: &impl Fn(&T) -> bool) -> T {
        let children = match self {
            Self::Leaf(items) => return items.remove(items.partition_point(is_before)),
            Self::Branch(children) => children,
        };
        let index = route(children, is_before);
        let child = &mut children[index];
        let item = Arc::make_mut(&mut child.node).remove(is_before);
        child.len -= 1;
        if child.last == item {
            child.last = child.node.last().clone();
        }
        if child.node.width() < MIN_WIDTH {
            join(children, index.saturating_sub(1));
        }
        item
    }

    /// Gives up its upper half.
    fn split(&mut self) -> Self {
        match self {
            Self::Leaf(items) => Self::Leaf(upper_half(items)),
            Self::Branch(children) => Self::Branch(upper_half(children)),
        }
    }
}

impl<T: PartialOrd + Clone> Child<T> {
    fn of(node: Node<T>) -> Self {
        let len = match &node {
            Node::Leaf(items) => items.len(),
            Node::Branch(children) => children.iter().map(|child| child.len).sum(),
        };
        Self { last: node.last().clone(), len, node: Arc::new(node) }
    }
}

fn split_if_wide<T: PartialOrd + Clone>(children: &mut Vec<Child<T>>, index: usize) {
    let lower = &mut children[index];
    if lower.node.width() > MAX_WIDTH {
        let upper = Child::of(Arc::make_mut(&mut lower.node).split());
        (lower.last, lower.len) = (lower.node.last().clone(), lower.len - upper.len);
        insert_at(children, index + 1, upper);
    }
}

/// Joins a child and the next. If that is too wide, they share it evenly.
fn join<T: PartialOrd + Clone>(children: &mut Vec<Child<T>>, index: usize) {
    let upper = children.remove(index + 1);
    let lower = &mut children[index];
    (lower.last, lower.len) = (upper.last, lower.len + upper.len);
    match (Arc::make_mut(&mut lower.node), Arc::unwrap_or_clone(upper.node)) {
        (Node::Leaf(lower), Node::Leaf(upper)) => lower.extend(upper),
        (Node::Branch(lower), Node::Branch(upper)) => lower.extend(upper),
        _ => unreachable!("all leaves are equally deep"),
    }
    split_if_wide(children, index);
}

fn insert_at<T>(row: &mut Vec<T>, index: usize, value: T) {
    // Doubling would leave half of all the room empty.
    if row.len() == row.capacity() {
        row.reserve_exact(MIN_WIDTH);
    }
    row.insert(index, value);
}

fn upper_half<T>(row: &mut Vec<T>) -> Vec<T> {
    let upper = row.split_off(row.len() / 2);
    row.shrink_to_fit();
    upper
}

/// Descends from the root once for each leaf that it visits.
#[derive(Clone)]
pub(super) struct Iter<'a, T> {
    tree: &'a Tree<T>,
    ranks: Range<usize>,
    front: slice::Iter<'a, T>,
    back: slice::Iter<'a, T>,
}

impl<'a, T> Iterator for Iter<'a, T> {
    type Item = &'a T;

    #[inline]
    fn next(&mut self) -> Option<&'a T> {
        let rank = self.ranks.next()?;
        if self.front.len() == 0 {
            let (leaf, position) = self.tree.leaf_at(rank);
            self.front = leaf[position..].iter();
        }
        self.front.next()
    }
}

impl<'a, T> DoubleEndedIterator for Iter<'a, T> {
    #[inline]
    fn next_back(&mut self) -> Option<&'a T> {
        let rank = self.ranks.next_back()?;
        if self.back.len() == 0 {
            let (leaf, position) = self.tree.leaf_at(rank);
            self.back = leaf[..=position].iter();
        }
        self.back.next_back()
    }
}

impl<T: Relocate + Clone> Relocate for Tree<T> {
    fn relocate(&mut self, round: &mut Compaction) {
        self.root.relocate(round);
    }
}

impl<T: Relocate + Clone> Relocate for Node<T> {
    fn relocate(&mut self, round: &mut Compaction) {
        match self {
            Self::Leaf(items) => items.relocate(round),
            Self::Branch(children) => children.relocate(round),
        }
    }
}

impl<T: Relocate + Clone> Relocate for Child<T> {
    fn relocate(&mut self, round: &mut Compaction) {
        self.node.relocate(round);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks what a node says of its children, and gives its depth.
    fn checked_depth(node: &Node<u32>) -> usize {
        let Node::Branch(children) = node else { return 1 };
        for child in children {
            let recounted = Child::of(Node::clone(&child.node));
            assert_eq!((child.last, child.len), (recounted.last, recounted.len));
            assert!((MIN_WIDTH..=MAX_WIDTH).contains(&child.node.width()));
        }
        let depths: Vec<_> = children.iter().map(|child| checked_depth(&child.node)).collect();
        assert_eq!(depths.iter().min(), depths.iter().max());
        depths[0] + 1
    }

    fn unshared_nodes(node: &Arc<Node<u32>>) -> usize {
        match &**node {
            _ if !node.is_unique() => 0,
            Node::Leaf(_) => 1,
            Node::Branch(children) => {
                1 + children.iter().map(|child| unshared_nodes(&child.node)).sum::<usize>()
            }
        }
    }

    fn shuffled(count: u32, seed: u64) -> Vec<u32> {
        let mut items: Vec<_> = (0..count).collect();
        fastrand::Rng::with_seed(seed).shuffle(&mut items);
        items
    }

    #[test]
    fn a_deep_tree_stays_balanced_and_ranked_until_it_is_empty() {
        let (mut tree, mut model) = (Tree::new(), Vec::from_iter(0..10_000));
        shuffled(10_000, 1).into_iter().for_each(|item| tree.insert(item));
        assert_eq!(checked_depth(&tree.root), 3);
        let full = tree.clone();
        for item in shuffled(10_000, 2) {
            let rank = tree.rank(|other| *other < item);
            assert_eq!(tree.remove(|other| *other < item), item);
            assert_eq!(model.remove(rank), item);
            if model.len() % 250 == 0 {
                checked_depth(&tree.root);
                assert!(tree.range(0..tree.len()).rev().eq(model.iter().rev()));
            }
        }
        assert_eq!(checked_depth(&tree.root), 1);
        assert!(full.range(0..full.len()).copied().eq(0..10_000));
    }

    #[test]
    fn a_write_to_a_shared_tree_copies_one_path() {
        let mut original = Tree::new();
        shuffled(10_000, 1).into_iter().for_each(|item| original.insert(item));
        let mut edited = original.clone();
        edited.remove(|other| *other < 5_000);
        assert_eq!(unshared_nodes(&edited.root), checked_depth(&edited.root));
    }
}
