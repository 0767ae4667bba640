//! An ordered map whose clones share their pages. A write copies only the pages on its path.

use std::borrow::Borrow;
use std::{iter, mem};

use triomphe::Arc;

use crate::{Compaction, Relocate};

/// The most items or children on a page.
const WIDTH: usize = 32;

#[derive(Clone, Debug)]
pub(super) struct Tree<K, V> {
    root: Option<Arc<Page<K, V>>>,
    len: usize,
}

/// Never empty. Every leaf is at the same depth.
#[derive(Clone, Debug)]
enum Page<K, V> {
    Leaf(Vec<(K, V)>),
    /// A child's keys start no lower than the key beside it, and stay below the next child's.
    Branch(Vec<Child<K, V>>),
}

type Child<K, V> = (K, Arc<Page<K, V>>);

impl<K, V> Default for Tree<K, V> {
    fn default() -> Self {
        Self { root: None, len: 0 }
    }
}

impl<K: Ord + Clone, V: Clone> Tree<K, V> {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &(K, V)> {
        self.ascending(|_| false)
    }

    /// The items whose keys are not `low`, which must hold for a prefix of the keys.
    pub(super) fn ascending(&self, low: impl Fn(&K) -> bool) -> impl Iterator<Item = &(K, V)> {
        let first = self.root.as_ref().and_then(|root| root.run_after(&low));
        let next = |run: &&[(K, V)]| {
            let (last, _) = run.last()?;
            self.root.as_ref()?.run_after(&|key| key <= last)
        };
        iter::successors(first, next).flatten()
    }

    /// The items whose keys are `low`, from the highest down.
    pub(super) fn descending(&self, low: impl Fn(&K) -> bool) -> impl Iterator<Item = &(K, V)> {
        let first = self.root.as_ref().and_then(|root| root.run_before(&low));
        let next = |run: &&[(K, V)]| {
            let (first, _) = run.first()?;
            self.root.as_ref()?.run_before(&|key| key < first)
        };
        iter::successors(first, next).flat_map(|run| run.iter().rev())
    }

    /// The item with the highest key that is no higher than `key`.
    pub(super) fn floor<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&(K, V)>
    where
        K: Borrow<Q>,
    {
        self.root.as_ref()?.run_before(&|other| other.borrow() <= key)?.last()
    }

    pub(super) fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&(K, V)>
    where
        K: Borrow<Q>,
    {
        self.floor(key).filter(|(found, _)| found.borrow() == key)
    }

    pub(super) fn get_mut<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        let mut page = self.root.as_mut()?;
        loop {
            match Arc::make_mut(page) {
                Page::Leaf(items) => return search(items, key).ok().map(|at| &mut items[at].1),
                Page::Branch(children) => {
                    let at = child_for(children, key);
                    page = &mut children[at].1;
                }
            }
        }
    }

    /// Gives the value that the key had.
    pub(super) fn insert(&mut self, key: K, value: V) -> Option<V> {
        let root = self.root.get_or_insert_with(|| Arc::new(Page::Leaf(Vec::new())));
        let (old, sibling) = Arc::make_mut(root).insert(key, value);
        if let Some(sibling) = sibling {
            let children = vec![(root.lowest().clone(), root.clone()), sibling];
            *root = Arc::new(Page::Branch(children));
        }
        self.len += usize::from(old.is_none());
        old
    }

    pub(super) fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let root = self.root.as_mut()?;
        let value = Arc::make_mut(root).remove(key)?;
        while let Page::Branch(children) = &**root
            && let [(_, only)] = &children[..]
        {
            *root = only.clone();
        }
        self.len -= 1;
        if self.len == 0 {
            self.root = None;
        }
        Some(value)
    }
}

impl<K: Ord + Clone, V: Clone> Page<K, V> {
    fn width(&self) -> usize {
        match self {
            Self::Leaf(items) => items.len(),
            Self::Branch(children) => children.len(),
        }
    }

    fn lowest(&self) -> &K {
        match self {
            Self::Leaf(items) => &items[0].0,
            Self::Branch(children) => &children[0].0,
        }
    }

    /// From the first item that is not `low` to the end of its leaf.
    fn run_after(&self, low: &impl Fn(&K) -> bool) -> Option<&[(K, V)]> {
        match self {
            Self::Leaf(items) => Some(&items[count(items, low)..]).filter(|run| !run.is_empty()),
            Self::Branch(children) => children[count(children, low).saturating_sub(1)..]
                .iter()
                .find_map(|(_, child)| child.run_after(low)),
        }
    }

    /// Up to the last item that is `low`, from the start of its leaf.
    fn run_before(&self, low: &impl Fn(&K) -> bool) -> Option<&[(K, V)]> {
        match self {
            Self::Leaf(items) => Some(&items[..count(items, low)]).filter(|run| !run.is_empty()),
            Self::Branch(children) => children[..count(children, low)]
                .iter()
                .rev()
                .find_map(|(_, child)| child.run_before(low)),
        }
    }

    /// Gives the key's old value, and the new page that follows this one if it had to split.
    fn insert(&mut self, key: K, value: V) -> (Option<V>, Option<Child<K, V>>) {
        let (old, sibling) = match self {
            Self::Leaf(items) => match search(items, &key) {
                Ok(at) => (Some(mem::replace(&mut items[at].1, value)), None),
                Err(at) => (None, insert_at(items, at, (key, value)).map(Self::Leaf)),
            },
            Self::Branch(children) => {
                let at = child_for(children, &key);
                if key < children[at].0 {
                    children[at].0 = key.clone();
                }
                let (old, child) = Arc::make_mut(&mut children[at].1).insert(key, value);
                (old, child.and_then(|child| insert_at(children, at + 1, child)).map(Self::Branch))
            }
        };
        (old, sibling.map(|page| (page.lowest().clone(), Arc::new(page))))
    }

    fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        match self {
            Self::Leaf(items) => search(items, key).ok().map(|at| items.remove(at).1),
            Self::Branch(children) => {
                let at = child_for(children, key);
                let value = Arc::make_mut(&mut children[at].1).remove(key)?;
                if children[at].1.width() == 0 {
                    children.remove(at);
                } else {
                    merge_if_sparse(children, at.saturating_sub(1));
                }
                Some(value)
            }
        }
    }
}

fn count<K, T>(items: &[(K, T)], low: &impl Fn(&K) -> bool) -> usize {
    items.partition_point(|(key, _)| low(key))
}

fn search<K: Borrow<Q>, Q: Ord + ?Sized, T>(items: &[(K, T)], key: &Q) -> Result<usize, usize> {
    items.binary_search_by(|(other, _)| other.borrow().cmp(key))
}

fn child_for<K: Borrow<Q>, Q: Ord + ?Sized, T>(children: &[(K, T)], key: &Q) -> usize {
    search(children, key).unwrap_or_else(|after| after.saturating_sub(1))
}

/// Gives what no longer fits. Ids mostly arrive in order, so an append leaves a full page full.
fn insert_at<T>(items: &mut Vec<T>, at: usize, item: T) -> Option<Vec<T>> {
    if items.len() < WIDTH {
        items.insert(at, item);
        return None;
    }
    let keep = if at == WIDTH { WIDTH } else { WIDTH / 2 };
    let mut rest = items.split_off(keep);
    match at.checked_sub(keep) {
        Some(at) => rest.insert(at, item),
        None => items.insert(at, item),
    }
    Some(rest)
}

/// Joins the child at `at` and the next, if together they fill at most half a page.
fn merge_if_sparse<K: Ord + Clone, V: Clone>(children: &mut Vec<Child<K, V>>, at: usize) {
    let [(_, left), (_, right), ..] = &children[at..] else { return };
    if left.width() + right.width() > WIDTH / 2 {
        return;
    }
    let (_, right) = children.remove(at + 1);
    match (Arc::make_mut(&mut children[at].1), Arc::unwrap_or_clone(right)) {
        (Page::Leaf(left), Page::Leaf(right)) => left.extend(right),
        (Page::Branch(left), Page::Branch(right)) => left.extend(right),
        _ => unreachable!("siblings are at one depth"),
    }
}

#[cfg(test)]
impl<K, V> Tree<K, V> {
    /// The values on the pages that no clone shares.
    pub(super) fn unshared(&self) -> Vec<&V> {
        let (mut pages, mut values) = (Vec::from_iter(&self.root), Vec::new());
        while let Some(page) = pages.pop() {
            match &**page {
                _ if !page.is_unique() => {}
                Page::Leaf(items) => values.extend(items.iter().map(|(_, value)| value)),
                Page::Branch(children) => pages.extend(children.iter().map(|(_, child)| child)),
            }
        }
        values
    }
}

impl<K: Clone, V: Relocate + Clone> Relocate for Tree<K, V> {
    fn relocate(&mut self, round: &mut Compaction) {
        self.root.relocate(round);
    }
}

impl<K: Clone, V: Relocate + Clone> Relocate for Page<K, V> {
    fn relocate(&mut self, round: &mut Compaction) {
        match self {
            Self::Leaf(items) => items.relocate(round),
            Self::Branch(children) => children.relocate(round),
        }
    }
}
