//! The directory of a database's chunks, grown and shrunk by linear hashing.
//!
//! Growth splits one chunk at a time, so no write ever waits for a rehash. The directory has two
//! levels, so a snapshot of twenty million keys copies some eight hundred pointers. Each level
//! sums up the deadlines below it, so a search for due keys skips whatever has none.

use triomphe::Arc;

use crate::UnixMillis;
use crate::chunk::{Chunk, Hash};

const CHUNKS_PER_PAGE: usize = 512;
/// The average number of entries in a chunk stays between these two.
const MAX_LOAD: usize = 48;
const MIN_LOAD: usize = MAX_LOAD / 4;

/// A summary of the deadlines in some part of a table.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Deadlines {
    pub(crate) count: usize,
    /// A lower bound: removing a deadline leaves it alone, until `Table::tighten` comes by.
    pub(crate) earliest: UnixMillis,
}

impl Default for Deadlines {
    fn default() -> Self {
        Self { count: 0, earliest: UnixMillis(i64::MAX) }
    }
}

impl Deadlines {
    fn of(chunk: &Chunk) -> Self {
        let deadlines = chunk.entries_with_deadlines().filter_map(|entry| entry.deadline());
        deadlines.map(|earliest| Self { count: 1, earliest }).fold(Self::default(), Self::plus)
    }

    fn of_all<T>(parts: &[Part<T>]) -> Self {
        parts.iter().map(|part| part.deadlines).fold(Self::default(), Self::plus)
    }

    fn plus(self, other: Self) -> Self {
        Self { count: self.count + other.count, earliest: self.earliest.min(other.earliest) }
    }

    fn replace(&mut self, old: Option<UnixMillis>, new: Option<UnixMillis>) {
        self.count -= usize::from(old.is_some());
        if self.count == 0 {
            *self = Self::default();
        }
        if let Some(earliest) = new {
            *self = self.plus(Self { count: 1, earliest });
        }
    }
}

/// A page or a chunk, perhaps shared with snapshots.
#[derive(Clone, Default)]
pub(crate) struct Part<T> {
    pub(crate) content: Arc<T>,
    deadlines: Deadlines,
}

pub(crate) type Page = Vec<Part<Chunk>>;

pub(crate) struct Table {
    pages: Vec<Part<Page>>,
    chunk_count: usize,
    deadlines: Deadlines,
}

impl Table {
    pub(crate) fn new() -> Self {
        let mut table = Self { pages: Vec::new(), chunk_count: 0, deadlines: Deadlines::default() };
        table.push(Part::default());
        table
    }

    /// The number of the chunk that covers `hash`.
    #[inline]
    pub(crate) fn locate(&self, hash: Hash) -> usize {
        let span = self.chunk_count.next_power_of_two();
        let index = hash.reverse_bits() as usize & (span - 1);
        if index < self.chunk_count { index } else { index - span / 2 }
    }

    #[inline]
    pub(crate) fn chunk(&self, index: usize) -> &Chunk {
        &self.part(index).content
    }

    #[inline]
    pub(crate) fn chunk_mut(&mut self, index: usize) -> &mut Chunk {
        Arc::make_mut(&mut self.part_mut(index).content)
    }

    pub(crate) fn chunks(&self) -> impl Iterator<Item = &Chunk> {
        self.pages.iter().flat_map(|page| page.content.iter()).map(|chunk| &*chunk.content)
    }

    pub(crate) fn share_pages(&self) -> Vec<Arc<Page>> {
        self.pages.iter().map(|page| page.content.clone()).collect()
    }

    #[inline]
    pub(crate) fn deadlines(&self) -> Deadlines {
        self.deadlines
    }

    /// Records that an entry of the given chunk changed its deadline.
    #[inline]
    pub(crate) fn note_deadline(
        &mut self,
        index: usize,
        old: Option<UnixMillis>,
        new: Option<UnixMillis>,
    ) {
        if old == new {
            return;
        }
        let page_bound = self.pages[index / CHUNKS_PER_PAGE].deadlines.earliest;
        let chunk = &mut self.part_mut(index).deadlines;
        let held_bound = chunk.earliest == page_bound;
        chunk.replace(old, new);
        // A bound that no chunk below it shares could never be tightened.
        if held_bound && chunk.earliest > page_bound {
            return self.sum_up(index);
        }
        self.pages[index / CHUNKS_PER_PAGE].deadlines.replace(old, new);
        self.deadlines.replace(old, new);
    }

    /// Makes the given chunk's earliest deadline exact, and passes the news up.
    pub(crate) fn tighten(&mut self, index: usize) {
        let exact = Deadlines::of(self.chunk(index));
        if exact != self.part(index).deadlines {
            self.part_mut(index).deadlines = exact;
            self.sum_up(index);
        }
    }

    /// The first chunk, from number `from` on, whose deadlines are `wanted`.
    pub(crate) fn find_chunk(
        &self,
        from: usize,
        wanted: impl Fn(Deadlines) -> bool,
    ) -> Option<usize> {
        let pages = self.pages.iter().enumerate().skip(from / CHUNKS_PER_PAGE);
        pages.filter(|(_, page)| wanted(page.deadlines)).find_map(|(number, page)| {
            let first = number * CHUNKS_PER_PAGE;
            let mut chunks = (first..).zip(page.content.iter()).skip(from.saturating_sub(first));
            chunks.find(|(_, chunk)| wanted(chunk.deadlines)).map(|(index, _)| index)
        })
    }

    /// Splits or merges one chunk, if holding `len` entries calls for it. Returns whether it did.
    #[inline]
    pub(crate) fn fit(&mut self, len: usize) -> bool {
        if len > self.chunk_count * MAX_LOAD {
            self.split();
        } else if len < (self.chunk_count - 1) * MIN_LOAD {
            self.merge();
        } else {
            return false;
        }
        true
    }

    fn split(&mut self) {
        let (lower_index, upper_index) = (parent(self.chunk_count), self.chunk_count);
        let lower = self.part_mut(lower_index);
        let upper = Arc::make_mut(&mut lower.content).split();
        lower.deadlines = Deadlines::of(&lower.content);
        self.push(Part { deadlines: Deadlines::of(&upper), content: Arc::new(upper) });
        if self.deadlines.count > 0 {
            self.sum_up(lower_index);
            self.sum_up(upper_index);
        }
    }

    fn merge(&mut self) {
        let upper = self.pop();
        let lower_index = parent(self.chunk_count);
        let lower = self.part_mut(lower_index);
        lower.deadlines = lower.deadlines.plus(upper.deadlines);
        Arc::make_mut(&mut lower.content).merge(Arc::unwrap_or_clone(upper.content));
        if self.deadlines.count > 0 {
            self.sum_up(lower_index);
            self.sum_up(self.chunk_count - 1);
        }
    }

    fn push(&mut self, chunk: Part<Chunk>) {
        let page = self.chunk_count / CHUNKS_PER_PAGE;
        self.pages.resize_with(page + 1, Part::default);
        Arc::make_mut(&mut self.pages[page].content).push(chunk);
        self.chunk_count += 1;
    }

    fn pop(&mut self) -> Part<Chunk> {
        self.chunk_count -= 1;
        let page = &mut self.pages[self.chunk_count / CHUNKS_PER_PAGE];
        let chunk = Arc::make_mut(&mut page.content).pop().expect("no page is empty");
        self.pages.truncate(self.chunk_count.div_ceil(CHUNKS_PER_PAGE));
        chunk
    }

    /// Recomputes the summaries above the given chunk.
    fn sum_up(&mut self, index: usize) {
        let page = &mut self.pages[index / CHUNKS_PER_PAGE];
        page.deadlines = Deadlines::of_all(&page.content);
        self.deadlines = Deadlines::of_all(&self.pages);
    }

    #[inline]
    fn part(&self, index: usize) -> &Part<Chunk> {
        &self.pages[index / CHUNKS_PER_PAGE].content[index % CHUNKS_PER_PAGE]
    }

    #[inline]
    fn part_mut(&mut self, index: usize) -> &mut Part<Chunk> {
        &mut Arc::make_mut(&mut self.pages[index / CHUNKS_PER_PAGE].content)
            [index % CHUNKS_PER_PAGE]
    }
}

/// The chunk that the given one splits from.
fn parent(index: usize) -> usize {
    index - (1 << index.ilog2())
}
