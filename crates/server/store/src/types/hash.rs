//! A hash: its fields, and the deadlines that some of them have.

mod fields;

use lastwrite_base::UnixMillis;

use self::fields::Fields;
use crate::allocator::block;
use crate::packed::are_few_and_distinct;
use crate::{Collection, Compaction, Digest, Element, Layout, Packed, Relocate, SortedSet};

/// A field and its value.
type Pair<'a> = (&'a [u8], &'a [u8]);

/// Like a database, it keeps a field that is due until it is told to remove it.
#[derive(Clone, Debug, Default)]
pub struct Hash {
    fields: Fields,
    /// The scores are milliseconds. It is never empty.
    deadlines: Option<Box<SortedSet>>,
}

impl Hash {
    /// Redis's RDB can hold none later. A score holds this one exactly.
    pub const LATEST_DEADLINE: UnixMillis = UnixMillis((1 << 48) - 1);

    /// A quicker way to a small hash. `None` if a field occurs twice, or they are too much to pack.
    pub fn packed(words: &[impl AsRef<[u8]>], layout: &Layout) -> Option<Self> {
        let (words, packing) = (words.iter().map(AsRef::as_ref), &layout.packing);
        let (most, longest) = (packing.hash_max_listpack_entries, packing.hash_max_listpack_value);
        let fits = words.len().is_multiple_of(2)
            && words.clone().all(|word| word.len() <= longest)
            && are_few_and_distinct(words.clone().step_by(2), most, longest);
        let fields =
            fits.then(|| Fields::Packed { pairs: Packed::of(words), is_outgrown: false })?;
        Some(Self { fields, deadlines: None })
    }

    pub fn len(&self) -> usize {
        self.fields.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn get(&self, field: &[u8]) -> Option<&[u8]> {
        self.fields.get(field)
    }

    /// Gives up packing at once if `count` fields are too many for it.
    pub fn reserve(&mut self, count: usize, layout: &Layout) {
        self.fields.reserve(count, 0, layout);
    }

    /// Stores a field without a deadline. Returns whether it is new.
    pub fn insert(&mut self, field: &[u8], value: &[u8], layout: &Layout) -> bool {
        self.persist(field);
        self.update(field, value, layout)
    }

    /// Like `insert`, but the field keeps its deadline.
    pub fn update(&mut self, field: &[u8], value: &[u8], layout: &Layout) -> bool {
        self.fields.insert(field, value, layout)
    }

    /// Returns whether the field was there.
    pub fn remove(&mut self, field: &[u8]) -> bool {
        self.persist(field);
        self.fields.remove(field)
    }

    pub fn iter(&self) -> impl Iterator<Item = Pair<'_>> {
        self.fields.iter()
    }

    /// As `Map::scan`, but a packed hash is visited whole.
    pub fn scan<'a>(&'a self, cursor: u64, count: usize, visit: impl FnMut(Pair<'a>)) -> u64 {
        self.fields.scan(cursor, count, visit)
    }

    /// `count` different fields at random, or all if there are fewer.
    pub fn sample(&self, count: usize, rng: &mut fastrand::Rng) -> Vec<Pair<'_>> {
        self.fields.sample(count, rng)
    }

    /// Fields at random, without end.
    pub fn draws(&self, rng: fastrand::Rng) -> impl Iterator<Item = Pair<'_>> {
        self.fields.draws(rng)
    }

    pub fn deadline(&self, field: &[u8]) -> Option<UnixMillis> {
        self.deadlines.as_ref()?.score(field).map(|score| UnixMillis(score as i64))
    }

    /// The fields that have a deadline, the earliest first.
    pub fn deadlines(&self) -> impl Iterator<Item = (&[u8], UnixMillis)> {
        let all = self.deadlines.iter().flat_map(|deadlines| deadlines.iter());
        all.map(|(field, score)| (field, UnixMillis(score as i64)))
    }

    #[inline]
    pub fn earliest_deadline(&self) -> Option<UnixMillis> {
        let (_, score) = self.deadlines.as_ref()?.range(0..1).next()?;
        Some(UnixMillis(score as i64))
    }

    pub fn set_deadline(&mut self, field: &[u8], deadline: UnixMillis, layout: &Layout) {
        debug_assert!(self.get(field).is_some(), "only a field that exists has a deadline");
        assert!((UnixMillis(0)..=Self::LATEST_DEADLINE).contains(&deadline), "it was checked");
        self.deadlines.get_or_insert_default().insert(field, deadline.0 as f64, layout);
    }

    /// Returns whether the field had a deadline.
    #[inline]
    pub fn persist(&mut self, field: &[u8]) -> bool {
        let Some(deadlines) = &mut self.deadlines else { return false };
        let had_one = deadlines.remove(field).is_some();
        self.deadlines.take_if(|deadlines| deadlines.is_empty());
        had_one
    }

    /// Removes up to `limit` fields whose deadlines lie before `now`, and gives their names.
    pub fn remove_due(&mut self, now: UnixMillis, limit: usize) -> Vec<Element> {
        let due = self.deadlines().take_while(|(_, deadline)| *deadline < now).take(limit);
        let due: Vec<Element> = due.map(|(field, _)| field.into()).collect();
        due.iter().for_each(|field| _ = self.remove(field));
        due
    }
}

impl Collection for Hash {
    const TYPE_NAME: &'static str = "hash";

    fn encoding(&self) -> &'static str {
        match (self.fields.is_listpack(), &self.deadlines) {
            (true, None) => "listpack",
            (true, Some(_)) => "listpackex",
            (false, _) => "hashtable",
        }
    }

    #[inline]
    fn footprint(&self) -> usize {
        let boxed = |deadlines: &SortedSet| block(size_of::<SortedSet>()) + deadlines.footprint();
        self.fields.footprint() + self.deadlines.as_deref().map_or(0, boxed)
    }

    fn redis_footprint(&self) -> usize {
        /// What Redis 8 adds to a field with a deadline, in either encoding.
        const DEADLINE: usize = 16;
        self.fields.redis_footprint() + DEADLINE * self.deadlines.as_ref().map_or(0, |it| it.len())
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
                if self.deadline(field).is_some() {
                    pair.add_unordered("!!hexpire!!");
                }
            });
        }
    }
}

impl Relocate for Hash {
    fn relocate(&mut self, round: &mut Compaction) {
        self.fields.relocate(round);
        self.deadlines.relocate(round);
    }
}
