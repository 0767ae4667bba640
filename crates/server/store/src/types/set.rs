//! Distinct byte strings: sorted integers or packed while small, and then a map for good.

use std::ops::Deref;

use either::Either;
use lastwrite_resp::parse_i64;

use crate::allocator::block;
use crate::map::{choose, draw_from};
use crate::packed::{OneWay, are_few_and_distinct};
use crate::redis_memory::{allocation, listpack, listpack_item};
use crate::table::below;
use crate::{Collection, Compaction, Digest, Layout, Map, Packed, Relocate};

/// The length of `i64::MIN` in decimal.
const MAX_INTEGER_LEN: usize = 20;

#[derive(Clone, Debug)]
pub struct Set(Form);

#[derive(Clone, Debug)]
enum Form {
    /// In ascending order.
    Integers(Box<[i64]>),
    Packed(OneWay),
    Map(Box<Map<()>>),
}

impl Default for Set {
    fn default() -> Self {
        Self(Form::Integers(Box::default()))
    }
}

impl Set {
    /// An empty set in the form that suits `count` members like `first`.
    pub fn suited_to(first: &[u8], count: usize, layout: &Layout) -> Self {
        let integers = count <= layout.packing.set_max_intset_entries && parse_i64(first).is_some();
        let mut set =
            if integers { Self::default() } else { Self(Form::Packed(Packed::default())) };
        set.reserve(count, layout);
        set
    }

    /// Like `Hash::packed`.
    pub fn packed(members: &[impl AsRef<[u8]>], layout: &Layout) -> Option<Self> {
        let (members, packing) = (members.iter().map(AsRef::as_ref), &layout.packing);
        let (most, longest) = (packing.set_max_listpack_entries, packing.set_max_listpack_value);
        are_few_and_distinct(members.clone(), most, longest)
            .then(|| Self(Form::Packed(Packed::of(members))))
    }

    pub fn len(&self) -> usize {
        match &self.0 {
            Form::Integers(integers) => integers.len(),
            Form::Packed(packed) => packed.len(),
            Form::Map(map) => map.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn contains(&self, member: &[u8]) -> bool {
        match &self.0 {
            Form::Integers(integers) => search(integers, member).is_some(),
            Form::Packed(packed) => packed.iter().any(|other| other == member),
            Form::Map(map) => map.get(member).is_some(),
        }
    }

    /// Becomes a map at once if `count` members are too many for the present form.
    #[inline]
    pub fn reserve(&mut self, count: usize, layout: &Layout) {
        let limit = match self.0 {
            Form::Integers(_) => layout.packing.set_max_intset_entries,
            Form::Packed(_) => layout.packing.set_max_listpack_entries,
            Form::Map(_) => return,
        };
        if count > limit {
            self.unpack(layout);
        }
    }

    /// Returns whether the member is new.
    pub fn insert(&mut self, member: &[u8], layout: &Layout) -> bool {
        let packs = |len| len <= layout.packing.set_max_listpack_value;
        match &mut self.0 {
            Form::Map(map) => return map.insert(member, ()).is_none(),
            Form::Packed(packed) if packed.iter().any(|other| other == member) => return false,
            Form::Packed(packed) if packs(member.len()) => packed.push(member),
            Form::Integers(integers) if let Some(integer) = parse_i64(member) => {
                let Err(index) = integers.binary_search(&integer) else { return false };
                *integers = [&integers[..index], &[integer], &integers[index..]].concat().into();
            }
            Form::Integers(all) if all.iter().all(|&each| packs(Member::from(each).len())) => {
                self.0 = Form::Packed(self.iter().collect());
                return self.insert(member, layout);
            }
            Form::Integers(_) | Form::Packed(_) => {
                self.unpack(layout);
                return self.insert(member, layout);
            }
        }
        self.reserve(self.len(), layout);
        true
    }

    /// Returns whether the member was there.
    pub fn remove(&mut self, member: &[u8]) -> bool {
        match &mut self.0 {
            Form::Integers(integers) => {
                let Some(index) = search(integers, member) else { return false };
                *integers = [&integers[..index], &integers[index + 1..]].concat().into();
                true
            }
            Form::Packed(packed) => {
                let found = packed.iter().position(|other| other == member);
                found.map(|index| packed.remove(index..index + 1)).is_some()
            }
            Form::Map(map) => map.remove(member).is_some(),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Member<'_>> {
        match &self.0 {
            Form::Integers(integers) => Either::Left(integers.iter().copied().map(Member::from)),
            Form::Packed(packed) => Either::Right(Either::Left(packed.iter().map(Member::from))),
            Form::Map(map) => Either::Right(Either::Right(map.iter().map(key))),
        }
    }

    /// As `Map::scan`, but a small set is visited whole.
    pub fn scan<'a>(&'a self, cursor: u64, count: usize, mut visit: impl FnMut(Member<'a>)) -> u64 {
        let Form::Map(map) = &self.0 else {
            self.iter().for_each(visit);
            return 0;
        };
        map.scan(cursor, count, |member, ()| visit(member.into()))
    }

    /// Any member, each with the same chance.
    pub fn random(&self, rng: &mut fastrand::Rng) -> Option<Member<'_>> {
        match &self.0 {
            _ if self.is_empty() => None,
            Form::Integers(integers) => Some(integers[below(integers.len(), rng)].into()),
            Form::Packed(packed) => packed.get(below(packed.len(), rng)).map(Member::from),
            Form::Map(map) => map.random(rng).map(key),
        }
    }

    /// `count` different members at random, or all if there are fewer.
    pub fn sample(&self, count: usize, rng: &mut fastrand::Rng) -> Vec<Member<'_>> {
        match &self.0 {
            Form::Map(map) => map.sample(count, rng).into_iter().map(key).collect(),
            _ => choose(self.iter(), self.len(), count, rng).collect(),
        }
    }

    /// Members at random, without end.
    pub fn draws(&self, mut rng: fastrand::Rng) -> impl Iterator<Item = Member<'_>> {
        match &self.0 {
            Form::Packed(_) => Either::Left(draw_from(self.iter(), rng)),
            _ => Either::Right(std::iter::from_fn(move || self.random(&mut rng))),
        }
    }

    #[cold]
    fn unpack(&mut self, layout: &Layout) {
        let mut map = Map::new(layout.hasher);
        for member in self.iter() {
            map.insert(&member, ());
        }
        self.0 = Form::Map(Box::new(map));
    }
}

fn search(integers: &[i64], member: &[u8]) -> Option<usize> {
    integers.binary_search(&parse_i64(member)?).ok()
}

fn key<'a>((member, ()): (&'a [u8], &())) -> Member<'a> {
    member.into()
}

impl Collection for Set {
    const TYPE_NAME: &'static str = "set";

    fn encoding(&self) -> &'static str {
        match self.0 {
            Form::Integers(_) => "intset",
            Form::Packed(_) => "listpack",
            Form::Map(_) => "hashtable",
        }
    }

    fn footprint(&self) -> usize {
        match &self.0 {
            Form::Integers(integers) => block(size_of_val::<[i64]>(integers)),
            Form::Packed(packed) => packed.footprint(),
            Form::Map(map) => map.footprint(),
        }
    }

    fn redis_footprint(&self) -> usize {
        const INTSET_HEADER: usize = 8;
        /// Only a member that shares its bucket has an entry, of 16 bytes.
        const MEAN_ENTRY: usize = 6;
        let width = |integer: &i64| match integer {
            -0x8000..0x8000 => 2,
            -0x8000_0000..0x8000_0000 => 4,
            _ => 8,
        };
        match &self.0 {
            Form::Integers(all) => {
                let widest = all.first().map(width).max(all.last().map(width)).unwrap_or(0);
                allocation(INTSET_HEADER + all.len() * widest)
            }
            Form::Packed(packed) => listpack(packed.iter().map(listpack_item)),
            Form::Map(map) => map.redis_footprint(MEAN_ENTRY),
        }
    }

    fn element_count(&self) -> usize {
        self.len()
    }

    fn digest(&self, digest: &mut Digest) {
        digest.add_type(2);
        self.iter().for_each(|member| digest.add_unordered(member));
    }
}

/// A member's bytes, however the set keeps them.
#[derive(Clone, Copy)]
pub struct Member<'a>(Spelling<'a>);

#[derive(Clone, Copy)]
enum Spelling<'a> {
    Stored(&'a [u8]),
    Digits { len: u8, bytes: [u8; MAX_INTEGER_LEN] },
}

impl<'a> From<&'a [u8]> for Member<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        Self(Spelling::Stored(bytes))
    }
}

impl From<i64> for Member<'_> {
    fn from(integer: i64) -> Self {
        let (mut buffer, mut bytes) = (itoa::Buffer::new(), [0; MAX_INTEGER_LEN]);
        let digits = buffer.format(integer).as_bytes();
        bytes[..digits.len()].copy_from_slice(digits);
        Self(Spelling::Digits { len: digits.len() as u8, bytes })
    }
}

impl Deref for Member<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Spelling::Stored(bytes) => bytes,
            Spelling::Digits { len, bytes } => &bytes[..usize::from(*len)],
        }
    }
}

impl AsRef<[u8]> for Member<'_> {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Relocate for Set {
    fn relocate(&mut self, round: &mut Compaction) {
        match &mut self.0 {
            Form::Integers(integers) => integers.relocate(round),
            Form::Packed(packed) => packed.relocate(round),
            Form::Map(map) => map.relocate(round),
        }
    }
}
