//! A directory of chunks, grown and shrunk by linear hashing: a database, a large hash or set.
//!
//! Growth splits one chunk at a time, so no write ever waits for a rehash. The directory has two
//! levels, so a snapshot of twenty million keys copies some eight hundred pointers. Each level
//! keeps a summary of what lies below it.

use std::iter::from_fn;

use triomphe::Arc;

use crate::chunk::{Chunk, Hash, Keyed, Summary};
use crate::{Compaction, Relocate};

const CHUNKS_PER_PAGE: usize = 512;
/// The average number of entries in a chunk stays between these two.
const MAX_LOAD: usize = 48;
const MIN_LOAD: usize = MAX_LOAD / 4;

/// A page or a chunk, perhaps shared with snapshots.
#[derive(Clone, Default)]
pub(crate) struct Part<T, M> {
    pub(crate) content: Arc<T>,
    summary: M,
}

pub(crate) type Page<S> = Vec<ChunkPart<S>>;
type ChunkPart<S> = Part<Chunk<S>, <S as Keyed>::Summary>;

/// Where a slot is, or would be, until the table next changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub(crate) chunk: usize,
    pub(crate) slot: usize,
}

#[derive(Clone)]
pub(crate) struct Table<S: Keyed> {
    pages: Vec<Part<Page<S>, S::Summary>>,
    chunk_count: usize,
    len: usize,
    /// No chunk has more slots than this.
    widest: usize,
    summary: S::Summary,
}

impl<S: Keyed> Table<S> {
    pub(crate) fn new() -> Self {
        let summary = S::Summary::default();
        let mut table = Self { pages: Vec::new(), chunk_count: 0, len: 0, widest: 0, summary };
        table.push(summary, Chunk::new());
        table
    }

    /// The table of `len` different keys that come in the order of their hashes. Summing a chunk up
    /// reads all of its slots, which can be spared if no slot `has_summaries`.
    pub(crate) fn of_sorted(
        sorted: impl Iterator<Item = (Hash, S)>,
        len: usize,
        has_summaries: bool,
    ) -> Self {
        let mut table = Self { len, ..Self::new() };
        (1..len.div_ceil(MAX_LOAD)).for_each(|_| table.split());
        let (mut sorted, mut run) = (sorted.peekable(), Vec::new());
        while let Some(&(first, _)) = sorted.peek() {
            let index = table.locate(first);
            run.extend(from_fn(|| sorted.next_if(|&(hash, _)| table.locate(hash) == index)));
            table.widest = table.widest.max(run.len());
            table.chunk_mut(index).fill(&mut run);
            if has_summaries {
                table.part_mut(index).summary = table.chunk(index).summary();
            }
        }
        (0..table.chunk_count).step_by(CHUNKS_PER_PAGE).for_each(|index| table.sum_up(index));
        table
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// The key's place, or else where it belongs.
    #[inline]
    pub(crate) fn find(&self, hash: Hash, key: &[u8]) -> Result<Place, Place> {
        let chunk = self.locate(hash);
        let place = |slot| Place { chunk, slot };
        self.chunk(chunk).find(hash, key).map(place).map_err(place)
    }

    #[inline]
    pub(crate) fn slot(&self, place: Place) -> &S {
        &self.chunk(place.chunk).slots[place.slot]
    }

    #[inline]
    pub(crate) fn slot_mut(&mut self, place: Place) -> &mut S {
        &mut self.chunk_mut(place.chunk).slots[place.slot]
    }

    /// Stores a slot where `find` said that it belongs, and says where it ended up. The summaries
    /// are the caller's to update.
    #[inline]
    pub(crate) fn insert(&mut self, mut place: Place, hash: Hash, slot: S) -> Place {
        self.len += 1;
        if self.len > self.chunk_count * MAX_LOAD {
            self.split();
            place = self.find(hash, slot.key()).expect_err("the key is new");
        }
        let chunk = self.chunk_mut(place.chunk);
        chunk.insert(place.slot, hash, slot);
        self.widest = chunk.slots.len().max(self.widest);
        place
    }

    /// The caller has already taken the slot out of the summaries.
    #[inline]
    pub(crate) fn remove(&mut self, place: Place) -> S {
        let slot = self.chunk_mut(place.chunk).remove(place.slot);
        self.len -= 1;
        if self.len < (self.chunk_count - 1) * MIN_LOAD {
            self.merge();
        }
        slot
    }

    /// Visits about `count` slots from `cursor` on, and gives the next cursor.
    pub(crate) fn scan<'a>(
        &'a self,
        cursor: u64,
        count: usize,
        mut visit: impl FnMut(&'a S),
    ) -> u64 {
        let (mut next, mut visited, mut last_hash) = (Hash::try_from(cursor).ok(), 0, None);
        while let Some(from) = next {
            let chunk = self.chunk_of(from);
            for (&hash, slot) in
                chunk.hashes().iter().zip(&chunk.slots).skip(chunk.first_from(from))
            {
                // A cursor cannot point between two keys with one hash.
                if visited >= count && last_hash.is_some_and(|last| last != hash) {
                    return hash.into();
                }
                visit(slot);
                (visited, last_hash) = (visited + 1, Some(hash));
            }
            next = chunk.end(from);
        }
        0
    }

    /// The place of any slot, each with the same chance.
    pub(crate) fn random(&self, rng: &mut fastrand::Rng) -> Option<Place> {
        // Drawing again after a miss keeps a slot's chance apart from how full its chunk is.
        let width = self.widest.min(self.len);
        let draw = || Place { chunk: below(self.chunk_count, rng), slot: below(width, rng) };
        let mut draws = (width > 0).then(|| std::iter::repeat_with(draw))?;
        draws.find(|place| place.slot < self.chunk(place.chunk).slots.len())
    }

    /// The number of the chunk that covers `hash`.
    #[inline]
    fn locate(&self, hash: Hash) -> usize {
        let span = self.chunk_count.next_power_of_two();
        let index = hash.reverse_bits() as usize & (span - 1);
        if index < self.chunk_count { index } else { index - span / 2 }
    }

    #[inline]
    pub(crate) fn chunk(&self, index: usize) -> &Chunk<S> {
        &self.part(index).content
    }

    #[inline]
    pub(crate) fn chunk_of(&self, hash: Hash) -> &Chunk<S> {
        self.chunk(self.locate(hash))
    }

    #[inline]
    fn chunk_mut(&mut self, index: usize) -> &mut Chunk<S> {
        Arc::make_mut(&mut self.part_mut(index).content)
    }

    /// Returns `None` beyond the last chunk.
    pub(crate) fn shared_chunk_mut(&mut self, index: usize) -> Option<&mut Arc<Chunk<S>>> {
        (index < self.chunk_count).then(|| &mut self.part_mut(index).content)
    }

    pub(crate) fn chunks(&self) -> impl Iterator<Item = &Chunk<S>> {
        self.pages.iter().flat_map(|page| page.content.iter()).map(|chunk| &*chunk.content)
    }

    pub(crate) fn share_pages(&self) -> Vec<Arc<Page<S>>> {
        self.pages.iter().map(|page| page.content.clone()).collect()
    }

    #[inline]
    pub(crate) fn summary(&self) -> S::Summary {
        self.summary
    }

    /// The summaries of the given chunk, of its page and of the whole table.
    #[inline]
    pub(crate) fn summaries_mut(&mut self, index: usize) -> [&mut S::Summary; 3] {
        let page = &mut self.pages[index / CHUNKS_PER_PAGE];
        let chunk = &mut Arc::make_mut(&mut page.content)[index % CHUNKS_PER_PAGE];
        [&mut chunk.summary, &mut page.summary, &mut self.summary]
    }

    /// Makes the given chunk's summary exact, and passes the news up.
    pub(crate) fn tighten(&mut self, index: usize) {
        let exact = self.chunk(index).summary();
        if exact != self.part(index).summary {
            self.part_mut(index).summary = exact;
            self.sum_up(index);
        }
    }

    /// The first chunk, from number `from` on, whose summary is `wanted`.
    pub(crate) fn find_chunk(
        &self,
        from: usize,
        wanted: impl Fn(S::Summary) -> bool,
    ) -> Option<usize> {
        let pages = self.pages.iter().enumerate().skip(from / CHUNKS_PER_PAGE);
        pages.filter(|(_, page)| wanted(page.summary)).find_map(|(number, page)| {
            let first = number * CHUNKS_PER_PAGE;
            let mut chunks = (first..).zip(page.content.iter()).skip(from.saturating_sub(first));
            chunks.find(|(_, chunk)| wanted(chunk.summary)).map(|(index, _)| index)
        })
    }

    fn split(&mut self) {
        let (lower_index, upper_index) = (parent(self.chunk_count), self.chunk_count);
        let lower = self.part_mut(lower_index);
        lower.content.mark_outgrown();
        let upper = Arc::make_mut(&mut lower.content).split();
        // Summing up a chunk reads all of its entries.
        let is_blank = lower.summary == S::Summary::default();
        let summary = |half: &Chunk<S>| if is_blank { Default::default() } else { half.summary() };
        lower.summary = summary(&lower.content);
        self.push(summary(&upper), upper);
        if self.summary != S::Summary::default() {
            self.sum_up(lower_index);
            self.sum_up(upper_index);
        }
    }

    fn merge(&mut self) {
        let upper = self.pop();
        let lower_index = parent(self.chunk_count);
        let lower = self.part_mut(lower_index);
        lower.summary = lower.summary.plus(upper.summary);
        Arc::make_mut(&mut lower.content).merge(Arc::unwrap_or_clone(upper.content));
        self.widest = lower.content.slots.len().max(self.widest);
        if self.summary != S::Summary::default() {
            self.sum_up(lower_index);
            self.sum_up(self.chunk_count - 1);
        }
    }

    fn push(&mut self, summary: S::Summary, chunk: Chunk<S>) {
        let page = self.chunk_count / CHUNKS_PER_PAGE;
        self.pages.resize_with(page + 1, Part::default);
        let part = Part { summary, content: Arc::new(chunk) };
        Arc::make_mut(&mut self.pages[page].content).push(part);
        self.chunk_count += 1;
    }

    fn pop(&mut self) -> ChunkPart<S> {
        self.chunk_count -= 1;
        let page = &mut self.pages[self.chunk_count / CHUNKS_PER_PAGE];
        let chunk = Arc::make_mut(&mut page.content).pop().expect("no page is empty");
        self.pages.truncate(self.chunk_count.div_ceil(CHUNKS_PER_PAGE));
        chunk
    }

    /// Recomputes the summaries above the given chunk.
    pub(crate) fn sum_up(&mut self, index: usize) {
        let page = &mut self.pages[index / CHUNKS_PER_PAGE];
        page.summary = sum(&page.content);
        self.summary = sum(&self.pages);
    }

    #[inline]
    fn part(&self, index: usize) -> &ChunkPart<S> {
        &self.pages[index / CHUNKS_PER_PAGE].content[index % CHUNKS_PER_PAGE]
    }

    #[inline]
    fn part_mut(&mut self, index: usize) -> &mut ChunkPart<S> {
        &mut Arc::make_mut(&mut self.pages[index / CHUNKS_PER_PAGE].content)
            [index % CHUNKS_PER_PAGE]
    }
}

fn sum<T, M: Summary>(parts: &[Part<T, M>]) -> M {
    parts.iter().map(|part| part.summary).fold(M::default(), M::plus)
}

/// A random index. A draw of `usize` would differ between 32-bit and 64-bit machines.
pub(crate) fn below(len: usize, rng: &mut fastrand::Rng) -> usize {
    rng.u64(..len as u64) as usize
}

/// The chunk that the given one splits from.
fn parent(index: usize) -> usize {
    index - (1 << index.ilog2())
}

impl<S: Keyed + Relocate> Relocate for Table<S> {
    fn relocate(&mut self, round: &mut Compaction) {
        self.pages.relocate(round);
    }
}

impl<T: Relocate + Clone, M> Relocate for Part<T, M> {
    fn relocate(&mut self, round: &mut Compaction) {
        self.content.relocate(round);
    }
}
