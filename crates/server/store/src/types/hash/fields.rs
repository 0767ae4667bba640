//! Fields and their values: packed in order of arrival while small, and then a map for good.

use either::Either;

use super::Pair;
use crate::map::{choose, draw_from};
use crate::packed::OneWay;
use crate::redis_memory::{DICT_ENTRY, dict, listpack, listpack_item, sds};
use crate::{Compaction, Element, Layout, Map, Relocate};

/// A map's fixed cost would double the size of a few long values, so these stay packed.
const FEW_FIELDS: usize = 16;
const FEW_BYTES: usize = 2048;

#[derive(Clone, Debug)]
pub(super) enum Fields {
    Packed {
        pairs: OneWay,
        /// Redis would have a hash table by now.
        is_outgrown: bool,
    },
    Map(Box<Map<Element>>),
}

impl Default for Fields {
    fn default() -> Self {
        Self::Packed { pairs: OneWay::default(), is_outgrown: false }
    }
}

impl Fields {
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Packed { pairs, .. } => pairs.len() / 2,
            Self::Map(map) => map.len(),
        }
    }

    pub(super) fn is_listpack(&self) -> bool {
        matches!(self, Self::Packed { is_outgrown: false, .. })
    }

    #[inline]
    pub(super) fn get(&self, field: &[u8]) -> Option<&[u8]> {
        match self {
            Self::Packed { pairs, .. } => pairs.pairs().find(|it| it.0 == field).map(|it| it.1),
            Self::Map(map) => map.get(field).map(|value| &**value),
        }
    }

    /// Makes ready for `count` fields, of which the next brings a string of `longest` bytes.
    #[inline]
    pub(super) fn reserve(&mut self, count: usize, longest: usize, layout: &Layout) {
        let Self::Packed { pairs, is_outgrown } = self else { return };
        *is_outgrown |= count > layout.packing.hash_max_listpack_entries
            || longest > layout.packing.hash_max_listpack_value;
        if *is_outgrown && (count > FEW_FIELDS || pairs.byte_len() + longest > FEW_BYTES) {
            let mut map = Map::new(layout.hasher);
            pairs.pairs().for_each(|(field, value)| _ = map.insert(field, value.into()));
            *self = Self::Map(Box::new(map));
        }
    }

    /// Returns whether the field is new.
    pub(super) fn insert(&mut self, field: &[u8], value: &[u8], layout: &Layout) -> bool {
        self.reserve(0, field.len().max(value.len()), layout);
        let pairs = match self {
            Self::Packed { pairs, .. } => pairs,
            Self::Map(map) => return map.insert(field, value.into()).is_none(),
        };
        let (found, end) = (position(pairs, field), pairs.len());
        match found {
            Some(index) => pairs.splice(index + 1..index + 2, &[value]),
            None => pairs.splice(end..end, &[field, value]),
        }
        self.reserve(self.len(), 0, layout);
        found.is_none()
    }

    pub(super) fn remove(&mut self, field: &[u8]) -> bool {
        match self {
            Self::Packed { pairs, .. } => {
                position(pairs, field).map(|index| pairs.remove(index..index + 2)).is_some()
            }
            Self::Map(map) => map.remove(field).is_some(),
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Pair<'_>> {
        match self {
            Self::Packed { pairs, .. } => Either::Left(pairs.pairs()),
            Self::Map(map) => Either::Right(map.iter().map(plain)),
        }
    }

    pub(super) fn scan<'a>(
        &'a self,
        cursor: u64,
        count: usize,
        mut visit: impl FnMut(Pair<'a>),
    ) -> u64 {
        let Self::Map(map) = self else {
            self.iter().for_each(visit);
            return 0;
        };
        map.scan(cursor, count, |field, value| visit((field, value)))
    }

    pub(super) fn sample(&self, count: usize, rng: &mut fastrand::Rng) -> Vec<Pair<'_>> {
        match self {
            Self::Packed { pairs, .. } => choose(pairs.pairs(), self.len(), count, rng).collect(),
            Self::Map(map) => map.sample(count, rng).into_iter().map(plain).collect(),
        }
    }

    pub(super) fn draws(&self, mut rng: fastrand::Rng) -> impl Iterator<Item = Pair<'_>> {
        match self {
            Self::Packed { pairs, .. } => Either::Left(draw_from(pairs.pairs(), rng)),
            Self::Map(map) => {
                Either::Right(std::iter::from_fn(move || map.random(&mut rng).map(plain)))
            }
        }
    }

    #[inline]
    pub(super) fn footprint(&self) -> usize {
        match self {
            Self::Packed { pairs, .. } => pairs.footprint(),
            Self::Map(map) => map.footprint(),
        }
    }

    pub(super) fn redis_footprint(&self) -> usize {
        match self {
            Self::Packed { pairs, is_outgrown: false } => listpack(pairs.iter().map(listpack_item)),
            Self::Packed { pairs, is_outgrown: true } => {
                let strings: usize = pairs.iter().map(|item| sds(item.len())).sum();
                dict(self.len()) + self.len() * DICT_ENTRY + strings
            }
            Self::Map(map) => map.redis_footprint(DICT_ENTRY),
        }
    }
}

/// The index of the field among the fields and values.
#[inline]
fn position(packed: &OneWay, field: &[u8]) -> Option<usize> {
    packed.pairs().position(|pair| pair.0 == field).map(|pair| 2 * pair)
}

fn plain<'a>((field, value): (&'a [u8], &'a Element)) -> Pair<'a> {
    (field, value)
}

impl Relocate for Fields {
    fn relocate(&mut self, round: &mut Compaction) {
        match self {
            Self::Packed { pairs, .. } => pairs.relocate(round),
            Self::Map(map) => map.relocate(round),
        }
    }
}
