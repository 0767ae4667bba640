//! Fields and their values: packed in order of arrival while small, and then a map for good.

use either::Either;

use crate::map::{choose, draw_from};
use crate::redis_memory::{DICT_ENTRY, listpack, listpack_item};
use crate::{Collection, Digest, Element, Layout, Map, Packed};

/// A field and its value.
type Pair<'a> = (&'a [u8], &'a [u8]);

#[derive(Clone, Debug)]
pub struct Hash(Form);

#[derive(Clone, Debug)]
enum Form {
    Packed(Packed),
    Map(Box<Map<Element>>),
}

impl Default for Hash {
    fn default() -> Self {
        Self(Form::Packed(Packed::default()))
    }
}

impl Hash {
    pub fn len(&self) -> usize {
        match &self.0 {
            Form::Packed(packed) => packed.len() / 2,
            Form::Map(map) => map.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn get(&self, field: &[u8]) -> Option<&[u8]> {
        match &self.0 {
            Form::Packed(packed) => packed.pairs().find(|pair| pair.0 == field).map(|pair| pair.1),
            Form::Map(map) => map.get(field).map(|value| &**value),
        }
    }

    /// Gives up packing at once if `count` fields are too many for it.
    pub fn reserve(&mut self, count: usize, layout: &Layout) {
        if count > layout.packing.hash_max_listpack_entries {
            self.unpack(layout);
        }
    }

    /// Returns whether the field is new.
    pub fn insert(&mut self, field: &[u8], value: &[u8], layout: &Layout) -> bool {
        if field.len().max(value.len()) > layout.packing.hash_max_listpack_value {
            self.unpack(layout);
        }
        let packed = match &mut self.0 {
            Form::Packed(packed) => packed,
            Form::Map(map) => return map.insert(field, value.into()).is_none(),
        };
        let (found, end) = (position(packed, field), packed.len());
        match found {
            Some(index) => packed.splice(index + 1..index + 2, &[value]),
            None => packed.splice(end..end, &[field, value]),
        }
        self.reserve(self.len(), layout);
        found.is_none()
    }

    /// Returns whether the field was there.
    pub fn remove(&mut self, field: &[u8]) -> bool {
        match &mut self.0 {
            Form::Packed(packed) => {
                position(packed, field).map(|index| packed.remove(index..index + 2)).is_some()
            }
            Form::Map(map) => map.remove(field).is_some(),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Pair<'_>> {
        match &self.0 {
            Form::Packed(packed) => Either::Left(packed.pairs()),
            Form::Map(map) => Either::Right(map.iter().map(plain)),
        }
    }

    /// As `Map::scan`, but a packed hash is visited whole.
    pub fn scan<'a>(&'a self, cursor: u64, count: usize, mut visit: impl FnMut(Pair<'a>)) -> u64 {
        let Form::Map(map) = &self.0 else {
            self.iter().for_each(visit);
            return 0;
        };
        map.scan(cursor, count, |field, value| visit((field, value)))
    }

    /// `count` different fields at random, or all if there are fewer.
    pub fn sample(&self, count: usize, rng: &mut fastrand::Rng) -> Vec<Pair<'_>> {
        match &self.0 {
            Form::Packed(packed) => choose(packed.pairs(), self.len(), count, rng).collect(),
            Form::Map(map) => map.sample(count, rng).into_iter().map(plain).collect(),
        }
    }

    /// Fields at random, without end.
    pub fn draws(&self, mut rng: fastrand::Rng) -> impl Iterator<Item = Pair<'_>> {
        match &self.0 {
            Form::Packed(packed) => Either::Left(draw_from(packed.pairs(), rng)),
            Form::Map(map) => {
                Either::Right(std::iter::from_fn(move || map.random(&mut rng).map(plain)))
            }
        }
    }

    fn unpack(&mut self, layout: &Layout) {
        let Form::Packed(packed) = &self.0 else { return };
        let mut map = Map::new(layout.hasher);
        for (field, value) in packed.pairs() {
            map.insert(field, value.into());
        }
        self.0 = Form::Map(Box::new(map));
    }
}

/// The index of the field among the fields and values.
#[inline]
fn position(packed: &Packed, field: &[u8]) -> Option<usize> {
    packed.pairs().position(|pair| pair.0 == field).map(|pair| 2 * pair)
}

fn plain<'a>((field, value): (&'a [u8], &'a Element)) -> Pair<'a> {
    (field, value)
}

impl Collection for Hash {
    const TYPE_NAME: &'static str = "hash";

    fn encoding(&self) -> &'static str {
        match self.0 {
            Form::Packed(_) => "listpack",
            Form::Map(_) => "hashtable",
        }
    }

    fn footprint(&self) -> usize {
        match &self.0 {
            Form::Packed(packed) => packed.footprint(),
            Form::Map(map) => map.footprint(),
        }
    }

    fn redis_footprint(&self) -> usize {
        match &self.0 {
            Form::Packed(packed) => listpack(packed.iter().map(listpack_item)),
            Form::Map(map) => map.redis_footprint(DICT_ENTRY),
        }
    }

    fn element_count(&self) -> usize {
        self.len()
    }

    fn digest(&self, digest: &mut Digest) {
        digest.add_type(4);
        for (field, value) in self.iter() {
            digest.add_group(|pair| {
                pair.add_ordered(field);
                pair.add_ordered(value);
            });
        }
    }
}
