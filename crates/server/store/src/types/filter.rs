//! Filters: sets that take little room, and may claim an item that they were never given.
//!
//! Hashes are fixed and nothing is drawn at random, so the same commands give the same bytes on
//! every node. All of that is part of the stored form.

mod bloom;
mod counting;
mod cuckoo;
mod layer;
mod shape;

pub use bloom::Bloom;
pub use counting::CountingBloom;
pub use cuckoo::{Cuckoo, CuckooOptions};
pub use layer::Layer;
pub use shape::Shape;

use crate::{Digest, Variant};

/// A filter is a few numbers and some layers of bytes.
pub trait Filter: Variant {
    /// Never false for an item that was added, and not removed.
    fn contains(&self, item: &[u8]) -> bool;

    fn numbers(&self) -> Vec<u64>;

    /// Oldest first.
    fn layers(&self) -> &[Layer];

    /// The filter with these parts, if they can be a filter's.
    fn assemble(numbers: &[u64], layers: Vec<Layer>) -> Option<Self>;
}

/// Why a filter cannot be made, or cannot take an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoRoom {
    /// It may not grow any further.
    Full,
    /// It would take more than `Layer::MAX_TOTAL_LEN`.
    TooLarge,
}

/// Redis's number for every module's types.
pub(crate) const MODULE_TYPE: u32 = 5;

macro_rules! collections {
    ($($filter:ident $name:literal,)*) => {
        $(impl crate::Collection for $filter {
            const TYPE_NAME: &'static str = $name;

            fn encoding(&self) -> &'static str {
                "raw"
            }

            fn footprint(&self) -> usize {
                self.layers().iter().map(Layer::footprint).sum()
            }

            fn element_count(&self) -> usize {
                self.layers().iter().map(|layer| layer.pages().len()).sum()
            }

            fn digest(&self, digest: &mut Digest) {
                add_to_digest(self, digest);
            }
        })*
    };
}

collections! {
    Bloom "lw-sbloom",
    CountingBloom "lw-cbloom",
    Cuckoo "lw-cuckoo",
}

fn add_to_digest<T: Filter>(filter: &T, digest: &mut Digest) {
    digest.add_type(MODULE_TYPE);
    digest.add_ordered(T::TYPE_NAME);
    filter.numbers().iter().for_each(|number| digest.add_ordered(number.to_le_bytes()));
    filter.layers().iter().flat_map(Layer::pages).for_each(|page| digest.add_ordered(page));
}

/// The `index`th of a run of unrelated numbers that follow from `seed`: SplitMix64.
fn derive(seed: u64, index: u64) -> u64 {
    let bits = seed.wrapping_add((index + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}
