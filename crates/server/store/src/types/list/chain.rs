//! A large list: a row of chunks, which clones share until they write to them.

use std::collections::{VecDeque, vec_deque};
use std::ops::Range;

use triomphe::Arc;

use super::chunk::{Chunk, Limit};
use crate::packed::Items;
use crate::redis_memory::{EMPTY_LISTPACK, alike};
use crate::{Compaction, Relocate};

/// A pointer to a chunk, its reference count, and the chunk.
const CHUNK_OVERHEAD: usize = 2 * size_of::<u64>() + size_of::<Chunk>();

#[derive(Clone, Debug, Default)]
pub(super) struct Chain {
    /// None is empty.
    chunks: VecDeque<Arc<Chunk>>,
    len: usize,
    bytes: usize,
    /// The sum of the chunks' weights.
    weight: usize,
}

/// A range of a list: some items, then whole chunks, then some more items.
pub(super) type Parts<'a> = (Items<'a>, vec_deque::Iter<'a, Arc<Chunk>>, Items<'a>);

impl Chain {
    pub(super) fn of(chunk: Chunk) -> Self {
        let mut chain = Self::default();
        chain.put(0, chunk);
        chain
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(super) fn footprint(&self) -> usize {
        size_of::<Self>() + self.chunks.len() * CHUNK_OVERHEAD + self.bytes
    }

    /// The chunks between the two ends are mostly full, so their mean size stands for each.
    pub(super) fn redis_footprint(&self) -> usize {
        const QUICKLIST_OR_NODE: usize = 40;
        let mut inner = self.chunks.iter();
        let ends = [inner.next(), inner.next_back()].into_iter().flatten();
        let weight = self.weight - ends.clone().map(|end| end.weight()).sum::<usize>();
        QUICKLIST_OR_NODE * (1 + self.chunks.len())
            + ends.map(|end| end.redis_footprint()).sum::<usize>()
            + alike(inner.len(), weight + inner.len() * EMPTY_LISTPACK)
    }

    #[inline]
    pub(super) fn only_chunk(&self) -> Option<&Chunk> {
        (self.chunks.len() == 1).then(|| &*self.chunks[0])
    }

    #[inline]
    pub(super) fn parts(&self, range: Range<usize>) -> Parts<'_> {
        if range.is_empty() {
            return Parts::default();
        }
        let (first, start) = self.locate(range.start);
        let items = self.chunks[first].items();
        if start + range.len() <= items.len() {
            return (items.range(start..start + range.len()), <_>::default(), <_>::default());
        }
        let (last, end) = self.locate(range.end - 1);
        let tail = self.chunks[last].items().range(0..end + 1);
        (items.range(start..items.len()), self.chunks.range(first + 1..last), tail)
    }

    #[inline]
    pub(super) fn insert(&mut self, index: usize, item: &[u8], limit: Limit) {
        if index == self.len {
            return self.insert_between(self.chunks.len(), item, limit);
        }
        match self.locate(index) {
            (at, offset) if self.chunks[at].admits(item, limit) => {
                self.edit(at, |chunk| chunk.insert(offset, item));
            }
            (at, 0) => self.insert_between(at, item, limit),
            (at, offset) => {
                let upper = self.edit(at, |chunk| chunk.split_off(offset));
                self.put(at + 1, upper);
                // Or a run of inserts at one place would leave a trail of tiny chunks.
                self.join(at + 1, limit);
                self.insert_between(at + 1, item, limit);
                if let Some(previous) = at.checked_sub(1) {
                    self.join(previous, limit);
                }
            }
        }
    }

    /// Inserts ahead of the chunk at `at`, or after the last.
    #[inline]
    fn insert_between(&mut self, at: usize, item: &[u8], limit: Limit) {
        let admits = |at| self.chunks.get(at).is_some_and(|chunk| chunk.admits(item, limit));
        if at > 0 && admits(at - 1) {
            self.edit(at - 1, |chunk| chunk.insert(chunk.len(), item));
        } else if admits(at) {
            self.edit(at, |chunk| chunk.insert(0, item));
        } else {
            self.put(at, Chunk::of(item));
        }
    }

    #[inline]
    pub(super) fn remove(&mut self, range: Range<usize>) {
        if range.is_empty() {
            return;
        }
        let (mut at, offset) = self.locate(range.start);
        let mut left = range.len();
        if offset > 0 {
            let count = left.min(self.chunks[at].len() - offset);
            self.edit(at, |chunk| chunk.remove(offset..offset + count));
            (at, left) = (at + 1, left - count);
        }
        let mut end = at;
        while let Some(whole) = self.chunks.get(end).filter(|chunk| chunk.len() <= left) {
            (self.len, self.bytes) =
                (self.len - whole.len(), self.bytes - whole.items().footprint());
            self.weight -= whole.weight();
            (end, left) = (end + 1, left - whole.len());
        }
        if end > at {
            self.chunks.drain(at..end);
        }
        if left > 0 {
            self.edit(at, |chunk| chunk.remove(0..left));
        }
    }

    /// Offers each chunk from `start` on, with the index of its first item, to be replaced by less. Stops
    /// before the first chunk that starts at `end` or later.
    pub(super) fn rewrite(
        &mut self,
        Range { start, end }: Range<usize>,
        mut replace: impl FnMut(&Chunk, usize) -> Option<Chunk>,
    ) {
        let (mut at, offset) = self.locate(start);
        let (mut first, mut any_emptied) = (start - offset, false);
        while first < end {
            let len = self.chunks[at].len();
            if let Some(new) = replace(&self.chunks[at], first) {
                self.len -= len - new.len();
                self.bytes -= self.chunks[at].items().footprint() - new.items().footprint();
                self.weight -= self.chunks[at].weight() - new.weight();
                any_emptied |= new.len() == 0;
                self.chunks[at] = Arc::new(new);
            }
            (at, first) = (at + 1, first + len);
        }
        if any_emptied {
            self.chunks.retain(|chunk| chunk.len() > 0);
        }
    }

    /// The chunk that holds an index, and the offset in it. Walks from the nearer end.
    #[inline]
    fn locate(&self, index: usize) -> (usize, usize) {
        if index < self.len / 2 {
            let (mut at, mut offset) = (0, index);
            while offset >= self.chunks[at].len() {
                (at, offset) = (at + 1, offset - self.chunks[at].len());
            }
            return (at, offset);
        }
        let (mut at, mut first) = (self.chunks.len(), self.len);
        while first > index {
            (at, first) = (at - 1, first - self.chunks[at - 1].len());
        }
        (at, index - first)
    }

    /// Joins a chunk and the next, if they fit in one.
    fn join(&mut self, at: usize, limit: Limit) {
        if self.chunks.get(at + 1).is_some_and(|next| self.chunks[at].admits_all(next, limit)) {
            let next = self.take(at + 1);
            self.edit(at, |chunk| chunk.append(&next));
        }
    }

    #[inline]
    fn edit<R>(&mut self, at: usize, change: impl FnOnce(&mut Chunk) -> R) -> R {
        let chunk = Arc::make_mut(&mut self.chunks[at]);
        let (len, bytes) = (self.len - chunk.len(), self.bytes - chunk.items().footprint());
        self.weight -= chunk.weight();
        let result = change(chunk);
        self.weight += chunk.weight();
        (self.len, self.bytes) = (len + chunk.len(), bytes + chunk.items().footprint());
        result
    }

    fn put(&mut self, at: usize, chunk: Chunk) {
        if chunk.len() > 0 {
            self.len += chunk.len();
            self.bytes += chunk.items().footprint();
            self.weight += chunk.weight();
            self.chunks.insert(at, Arc::new(chunk));
        }
    }

    fn take(&mut self, at: usize) -> Arc<Chunk> {
        let chunk = self.chunks.remove(at).expect("the chunk exists");
        self.len -= chunk.len();
        self.bytes -= chunk.items().footprint();
        self.weight -= chunk.weight();
        chunk
    }
}

impl Relocate for Chain {
    fn relocate(&mut self, round: &mut Compaction) {
        self.chunks.iter_mut().for_each(|chunk| chunk.relocate(round));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Packing;

    fn chain_of(count: usize) -> (Chain, Limit) {
        let (mut chain, limit) = (Chain::default(), Limit::of(&Packing::default()));
        (0..count).for_each(|index| chain.insert(index, &[b'x'; 100], limit));
        (chain, limit)
    }

    #[test]
    fn a_write_to_a_shared_chain_copies_at_most_two_chunks() {
        let (original, limit) = chain_of(20_000);
        let copied = |write: &dyn Fn(&mut Chain)| {
            let mut edited = original.clone();
            write(&mut edited);
            edited.chunks.iter().filter(|chunk| chunk.is_unique()).count()
        };
        assert!(original.chunks.len() > 200);
        assert_eq!(copied(&|chain| chain.insert(20_000, b"new", limit)), 1);
        assert_eq!(copied(&|chain| chain.remove(0..1)), 1);
        assert_eq!(copied(&|chain| chain.insert(10_000, &[b'y'; 100], limit)), 2);
        assert_eq!(copied(&|chain| chain.remove(1_000..19_000)), 2);
    }

    #[test]
    fn inserts_at_one_place_keep_the_chunks_full() {
        let (mut chain, limit) = chain_of(1_000);
        let (before, place) = (chain.chunks.len(), chain.chunks[0].len() - 1);
        (0..1_000).for_each(|_| chain.insert(place, &[b'y'; 100], limit));
        assert!(chain.chunks.len() <= 2 * before + 1, "{} chunks", chain.chunks.len());
    }
}
