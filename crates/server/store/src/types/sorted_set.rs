//! Sorted sets: packed in order while they are small, and then a ranked tree beside a map.

mod tree;

use std::cmp::Ordering;
use std::ops::Range;

use lastwrite_resp::DoubleText;

use self::tree::Tree;
use crate::digest::Digest;
use crate::map::choose;
use crate::packed::{Items, are_few_and_distinct};
use crate::redis_memory::{DICT_ENTRY, listpack, listpack_item};
use crate::table::below;
use crate::{Collection, Compaction, Element, Layout, Map, Packed, Relocate};

const SORTED_SET_TYPE: u32 = 3;

/// Distinct members, in the order of their scores and then of their bytes. A member's rank is its
/// index in that order. No score may be NaN, and methods panic at a rank beyond the end.
#[derive(Clone, Debug)]
pub struct SortedSet(Form);

#[derive(Clone, Debug)]
enum Form {
    /// Each member, and then its score.
    Packed(Packed),
    Indexed(Box<Indexed>),
}

#[derive(Clone, Debug)]
struct Indexed {
    order: Tree<Scored>,
    scores: Map<f64>,
}

#[derive(Clone, Debug)]
struct Scored {
    score: f64,
    member: Element,
}

impl Default for SortedSet {
    fn default() -> Self {
        Self(Form::Packed(Packed::default()))
    }
}

impl SortedSet {
    /// Like `Hash::packed`. They must also be in order, and no score NaN.
    pub fn packed(members: &[(&[u8], f64)], layout: &Layout) -> Option<Self> {
        let packing = &layout.packing;
        let (most, longest) = (packing.zset_max_listpack_entries, packing.zset_max_listpack_value);
        let fits = are_few_and_distinct(members.iter().map(|it| it.0), most, longest)
            && members.iter().all(|(_, score)| !score.is_nan())
            && members.is_sorted_by(|&a, &b| precedes(a, b));
        let scores: Vec<_> = fits.then_some(members)?.iter().map(|it| pack(it.1)).collect();
        let items =
            members.iter().zip(&scores).flat_map(|(it, (score, len))| [it.0, &score[..*len]]);
        Some(Self(Form::Packed(Packed::of(items))))
    }

    #[inline]
    pub fn len(&self) -> usize {
        match &self.0 {
            Form::Packed(packed) => packed.len() / 2,
            Form::Indexed(indexed) => indexed.order.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn is_packed(&self) -> bool {
        matches!(self.0, Form::Packed(_))
    }

    #[inline]
    pub fn score(&self, member: &[u8]) -> Option<f64> {
        match &self.0 {
            Form::Packed(packed) => find(packed, member).map(|(_, score)| score),
            Form::Indexed(indexed) => indexed.scores.get(member).copied(),
        }
    }

    /// The member's rank and its score.
    pub fn rank(&self, member: &[u8]) -> Option<(usize, f64)> {
        let score = self.score(member)?;
        Some((self.count_while(|other| precedes(other, (member, score))), score))
    }

    /// How many members pass a test that, once it has failed, fails for all later ones.
    #[inline]
    pub fn count_while(&self, test: impl Fn((&[u8], f64)) -> bool) -> usize {
        match &self.0 {
            Form::Packed(_) => self.iter().take_while(|&entry| test(entry)).count(),
            Form::Indexed(indexed) => indexed.order.rank(|scored| test(scored.entry())),
        }
    }

    pub fn iter(&self) -> Members<'_> {
        self.range(0..self.len())
    }

    #[inline]
    pub fn range(&self, ranks: Range<usize>) -> Members<'_> {
        Members(match &self.0 {
            Form::Packed(packed) => Source::Packed(packed.range(2 * ranks.start..2 * ranks.end)),
            Form::Indexed(indexed) => Source::Tree(indexed.order.range(ranks)),
        })
    }

    /// As `Map::scan`. A packed set is visited all at once.
    pub fn scan<'a>(
        &'a self,
        cursor: u64,
        count: usize,
        mut visit: impl FnMut(&'a [u8], f64),
    ) -> u64 {
        let Form::Indexed(indexed) = &self.0 else {
            self.iter().for_each(|(member, score)| visit(member, score));
            return 0;
        };
        indexed.scores.scan(cursor, count, |member, &score| visit(member, score))
    }

    /// `count` different members, or all if there are fewer. Each choice has the same chance.
    pub fn sample(&self, count: usize, rng: &mut fastrand::Rng) -> Vec<(&[u8], f64)> {
        let Form::Indexed(indexed) = &self.0 else {
            return choose(self.iter(), self.len(), count, rng).collect();
        };
        indexed
            .scores
            .sample(count, rng)
            .into_iter()
            .map(|(member, &score)| (member, score))
            .collect()
    }

    /// Members at random, without end.
    pub fn draws(&self, mut rng: fastrand::Rng) -> impl Iterator<Item = (&[u8], f64)> {
        let len = self.len();
        let ranks = std::iter::from_fn(move || (len > 0).then(|| below(len, &mut rng)));
        ranks.flat_map(|rank| self.range(rank..rank + 1))
    }

    /// Stops being packed if `count` members would be too many.
    #[inline]
    pub fn expect(&mut self, count: usize, layout: &Layout) {
        if count > layout.packing.zset_max_listpack_entries {
            self.unpack(layout);
        }
    }

    /// Adds a member, or moves it. Gives the score that it had.
    pub fn insert(&mut self, member: &[u8], score: f64, layout: &Layout) -> Option<f64> {
        if let Form::Indexed(indexed) = &mut self.0 {
            return indexed.insert(member, score);
        }
        let (old, packing) = (self.remove(member), &layout.packing);
        let fits = self.len() < packing.zset_max_listpack_entries
            && member.len() <= packing.zset_max_listpack_value;
        if old.is_none() && !fits {
            self.unpack(layout);
            return self.insert(member, score, layout);
        }
        let index = 2 * self.count_while(|other| precedes(other, (member, score)));
        if let Form::Packed(packed) = &mut self.0 {
            let (bytes, len) = pack(score);
            packed.splice(index..index, &[member, &bytes[..len]]);
        }
        old
    }

    /// Gives the score that the member had.
    pub fn remove(&mut self, member: &[u8]) -> Option<f64> {
        match &mut self.0 {
            Form::Packed(packed) => {
                let (rank, score) = find(packed, member)?;
                packed.remove(2 * rank..2 * rank + 2);
                Some(score)
            }
            Form::Indexed(indexed) => {
                let score = indexed.scores.remove(member)?;
                indexed.order.remove(|other| precedes(other.entry(), (member, score)));
                Some(score)
            }
        }
    }

    pub fn remove_range(&mut self, ranks: Range<usize>) {
        match &mut self.0 {
            Form::Packed(packed) => packed.remove(2 * ranks.start..2 * ranks.end),
            Form::Indexed(indexed) => {
                let Some(first) = indexed.order.range(ranks.clone()).next().cloned() else {
                    return;
                };
                for _ in ranks {
                    let removed = indexed.order.remove(|other| *other < first);
                    indexed.scores.remove(&removed.member);
                }
            }
        }
    }

    pub fn unpack(&mut self, layout: &Layout) {
        if self.is_packed() {
            let mut indexed = Indexed { order: Tree::new(), scores: Map::new(layout.hasher) };
            for (member, score) in self.iter() {
                indexed.insert(member, score);
            }
            self.0 = Form::Indexed(Box::new(indexed));
        }
    }
}

impl Indexed {
    fn insert(&mut self, member: &[u8], score: f64) -> Option<f64> {
        let mut element = Element::from(member);
        let old = self.scores.insert_shared(&element, score);
        if let Some(old) = old {
            // The map has kept its own bytes, which the tree must go on sharing.
            element = self.order.remove(|other| precedes(other.entry(), (member, old))).member;
        }
        self.order.insert(Scored { score, member: element });
        old
    }
}

impl Collection for SortedSet {
    const TYPE_NAME: &'static str = "zset";

    fn encoding(&self) -> &'static str {
        if self.is_packed() { "listpack" } else { "skiplist" }
    }

    #[inline]
    fn footprint(&self) -> usize {
        match &self.0 {
            Form::Packed(packed) => packed.footprint(),
            // Leaves keep spare room, and have branches above them.
            Form::Indexed(indexed) => {
                indexed.scores.footprint() + (self.len() + 10) * size_of::<Scored>() * 3 / 2
            }
        }
    }

    fn redis_footprint(&self) -> usize {
        /// The skip list and its head, which has all 32 levels.
        const SKIP_LIST: usize = 688;
        const MEAN_NODE: usize = 46;
        match &self.0 {
            Form::Packed(_) => listpack(self.iter().map(|(member, score)| {
                listpack_item(member) + listpack_item(DoubleText::brief(score).as_ref())
            })),
            Form::Indexed(it) => SKIP_LIST + it.scores.redis_footprint(DICT_ENTRY + MEAN_NODE),
        }
    }

    #[inline]
    fn element_count(&self) -> usize {
        self.len()
    }

    fn digest(&self, digest: &mut Digest) {
        digest.add_type(SORTED_SET_TYPE);
        for (member, score) in self.iter() {
            digest.add_group(|group| {
                group.add_ordered(member);
                group.add_ordered(DoubleText::brief(score));
            });
        }
    }
}

/// Unlike `f64::total_cmp`, this takes the two zeros for equal.
#[inline]
fn precedes((member, score): (&[u8], f64), (other, other_score): (&[u8], f64)) -> bool {
    score < other_score || (score == other_score && member < other)
}

impl Scored {
    #[inline]
    fn entry(&self) -> (&[u8], f64) {
        (&self.member, self.score)
    }
}

impl PartialEq for Scored {
    fn eq(&self, other: &Self) -> bool {
        self.entry() == other.entry()
    }
}

impl PartialOrd for Scored {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self.score, &*self.member).partial_cmp(&(other.score, &*other.member))
    }
}

#[inline]
fn find(packed: &Packed, member: &[u8]) -> Option<(usize, f64)> {
    let (rank, (_, score)) = packed.pairs().enumerate().find(|(_, (other, _))| *other == member)?;
    Some((rank, unpack(score)))
}

/// A score's bytes, and how many of them precede the zeros that round numbers end in.
fn pack(score: f64) -> ([u8; 8], usize) {
    // Redis's listpack loses the sign of zero too.
    let bits = (score + 0.0).to_bits();
    (bits.to_be_bytes(), 8 - bits.trailing_zeros() as usize / 8)
}

#[inline]
fn unpack(bytes: &[u8]) -> f64 {
    let shifted = bytes.iter().zip((0..8).rev()).map(|(&byte, at)| u64::from(byte) << (8 * at));
    f64::from_bits(shifted.sum())
}

/// Some neighbouring members of a sorted set, with their scores.
#[derive(Clone)]
pub struct Members<'a>(Source<'a>);

#[derive(Clone)]
enum Source<'a> {
    Packed(Items<'a>),
    Tree(tree::Iter<'a, Scored>),
}

impl<'a> Iterator for Members<'a> {
    type Item = (&'a [u8], f64);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        match &mut self.0 {
            Source::Packed(items) => Some((items.next()?, unpack(items.next()?))),
            Source::Tree(scored) => scored.next().map(Scored::entry),
        }
    }
}

impl DoubleEndedIterator for Members<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        match &mut self.0 {
            Source::Packed(items) => {
                let score = unpack(items.next_back()?);
                Some((items.next_back()?, score))
            }
            Source::Tree(scored) => scored.next_back().map(Scored::entry),
        }
    }
}

impl Relocate for SortedSet {
    fn relocate(&mut self, round: &mut Compaction) {
        match &mut self.0 {
            Form::Packed(packed) => packed.relocate(round),
            Form::Indexed(indexed) => indexed.relocate(round),
        }
    }
}

impl Relocate for Scored {}

impl Relocate for Indexed {
    fn relocate(&mut self, round: &mut Compaction) {
        // The tree and the map share each member, so both must get the same copy.
        let moved = |it: &Scored| Some(Scored { member: it.member.relocated(round)?, ..*it });
        for new in Vec::from_iter(self.order.range(0..self.order.len()).filter_map(moved)) {
            self.scores.remove(&new.member);
            self.scores.insert_shared(&new.member, new.score);
            self.order.remove(|other| *other < new);
            self.order.insert(new);
        }
        self.order.relocate(round);
        self.scores.relocate(round);
    }
}
