//! Lists: one packed chunk while they are small, and then a chain of them.

mod chain;
mod chunk;

use std::mem;
use std::ops::Range;

use self::chain::Chain;
use self::chunk::{Chunk, Limit};
use crate::digest::Digest;
use crate::{Collection, Compaction, Packing, Relocate};

const LIST_TYPE: u32 = 1;

/// One end of a sequence. The front of a sorted set has the lowest scores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Front,
    Back,
}

impl End {
    /// The `count` indices nearest to this end of a sequence, or all `len` if there are fewer.
    #[inline]
    pub fn nearest(self, count: usize, len: usize) -> Range<usize> {
        match self {
            Self::Front => 0..count.min(len),
            Self::Back => len.saturating_sub(count)..len,
        }
    }

    /// Goes through the items, starting from this end.
    #[inline]
    pub fn walk<T>(self, mut items: impl DoubleEndedIterator<Item = T>) -> impl Iterator<Item = T> {
        std::iter::from_fn(move || match self {
            Self::Front => items.next(),
            Self::Back => items.next_back(),
        })
    }
}

/// A sequence of byte strings. Methods panic at an index beyond the end.
#[derive(Clone, Debug)]
pub struct List(Form);

#[derive(Clone, Debug)]
enum Form {
    Packed(Chunk),
    Chained(Box<Chain>),
}

impl Default for List {
    fn default() -> Self {
        Self(Form::Packed(Chunk::default()))
    }
}

impl List {
    /// A quicker way to a small list. `None` unless pushing them one by one would leave it packed.
    pub fn packed(items: &[impl AsRef<[u8]>], packing: &Packing) -> Option<Self> {
        let chunk = Chunk::of_all(items.iter().map(AsRef::as_ref));
        chunk.has_room(0, 0, Limit::of(packing)).then_some(Self(Form::Packed(chunk)))
    }

    #[inline]
    pub fn len(&self) -> usize {
        match &self.0 {
            Form::Packed(chunk) => chunk.len(),
            Form::Chained(chain) => chain.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &[u8]> + Clone {
        self.range(0..self.len())
    }

    #[inline]
    pub fn range(&self, range: Range<usize>) -> impl DoubleEndedIterator<Item = &[u8]> + Clone {
        let (head, chunks, tail) = match &self.0 {
            Form::Packed(chunk) => (chunk.items().range(range), <_>::default(), <_>::default()),
            Form::Chained(chain) => chain.parts(range),
        };
        head.chain(chunks.flat_map(|chunk| chunk.items().iter())).chain(tail)
    }

    /// Adds the items one after another, so those pushed at the front end up in reverse.
    #[inline]
    pub fn push<'a, I>(&mut self, end: End, items: I, packing: &Packing)
    where
        I: IntoIterator<Item = &'a [u8], IntoIter: Clone>,
    {
        let (items, limit) = (items.into_iter(), Limit::of(packing));
        self.make_room(items.clone(), limit);
        for item in items {
            self.put(end.nearest(0, self.len()).start, item, limit);
        }
    }

    /// Stops being packed if one more such item would be too much.
    pub fn reserve(&mut self, item: &[u8], packing: &Packing) {
        self.make_room([item].into_iter(), Limit::of(packing));
    }

    pub fn insert(&mut self, index: usize, item: &[u8], packing: &Packing) {
        self.reserve(item, packing);
        self.put(index, item, Limit::of(packing));
    }

    pub fn replace(&mut self, index: usize, item: &[u8], packing: &Packing) {
        let limit = Limit::of(packing);
        self.reserve(item, packing);
        self.cut(index..index + 1);
        self.put(index, item, limit);
        self.pack_if_small(limit);
    }

    /// Takes the item at one end, and adds this one at either.
    pub fn exchange(&mut self, from: End, to: End, item: &[u8], packing: &Packing) {
        self.cut(from.nearest(1, self.len()));
        self.push(to, [item], packing);
        self.pack_if_small(Limit::of(packing));
    }

    #[inline]
    pub fn remove(&mut self, range: Range<usize>, packing: &Packing) {
        self.cut(range);
        self.pack_if_small(Limit::of(packing));
    }

    /// Removes up to `most` items that equal `unwanted`, those nearest to `end`. Gives how many.
    pub fn remove_equal(
        &mut self,
        unwanted: &[u8],
        most: usize,
        end: End,
        packing: &Packing,
    ) -> usize {
        let len = self.len();
        let matches = end.walk(self.iter()).enumerate().filter(|&(_, item)| item == unwanted);
        let Some((furthest, _)) = matches.take(most).last() else { return 0 };
        let span = end.nearest(furthest + 1, len);
        let without = |chunk: &Chunk, first: usize| {
            let goes = |&(item, index): &(&[u8], usize)| span.contains(&index) && item == unwanted;
            let items = chunk.items().iter().zip(first..);
            let kept = items.clone().filter(|each| !goes(each)).map(|(item, _)| item);
            items.clone().any(|each| goes(&each)).then(|| Chunk::of_all(kept))
        };
        match &mut self.0 {
            Form::Packed(chunk) => *chunk = without(chunk, 0).expect("an item matched"),
            Form::Chained(chain) => chain.rewrite(span.clone(), without),
        }
        self.pack_if_small(Limit::of(packing));
        len - self.len()
    }

    #[inline]
    fn put(&mut self, index: usize, item: &[u8], limit: Limit) {
        match &mut self.0 {
            Form::Packed(chunk) => chunk.insert(index, item),
            Form::Chained(chain) => chain.insert(index, item, limit),
        }
    }

    #[inline]
    fn cut(&mut self, range: Range<usize>) {
        match &mut self.0 {
            Form::Packed(chunk) => chunk.remove(range),
            Form::Chained(chain) => chain.remove(range),
        }
    }

    #[inline]
    fn make_room<'a>(&mut self, items: impl Iterator<Item = &'a [u8]>, limit: Limit) {
        let Form::Packed(chunk) = &mut self.0 else { return };
        let (count, bytes) =
            items.fold((0, 0), |(count, bytes), item| (count + 1, bytes + item.len()));
        if !chunk.has_room(count, bytes, limit) {
            self.0 = Form::Chained(Box::new(Chain::of(mem::take(chunk))));
        }
    }

    #[inline]
    fn pack_if_small(&mut self, limit: Limit) {
        if let Form::Chained(chain) = &self.0
            && let Some(chunk) = chain.only_chunk()
            && chunk.has_room(0, 0, limit.halved())
        {
            self.0 = Form::Packed(chunk.clone());
        }
    }
}

impl Collection for List {
    const TYPE_NAME: &'static str = "list";

    fn encoding(&self) -> &'static str {
        match self.0 {
            Form::Packed(_) => "listpack",
            Form::Chained(_) => "quicklist",
        }
    }

    #[inline]
    fn footprint(&self) -> usize {
        match &self.0 {
            Form::Packed(chunk) => chunk.items().footprint(),
            Form::Chained(chain) => chain.footprint(),
        }
    }

    fn redis_footprint(&self) -> usize {
        match &self.0 {
            Form::Packed(chunk) => chunk.redis_footprint(),
            Form::Chained(chain) => chain.redis_footprint(),
        }
    }

    #[inline]
    fn element_count(&self) -> usize {
        self.len()
    }

    fn digest(&self, digest: &mut Digest) {
        digest.add_type(LIST_TYPE);
        self.iter().for_each(|item| digest.add_ordered(item));
    }
}

impl Relocate for List {
    fn relocate(&mut self, round: &mut Compaction) {
        match &mut self.0 {
            Form::Packed(chunk) => chunk.relocate(round),
            Form::Chained(chain) => chain.relocate(round),
        }
    }
}
