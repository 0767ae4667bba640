//! The bytes of a filter, in pages that clones share until they write to them.

use std::ops::{Index, IndexMut};

use triomphe::Arc;

use super::NoRoom;

const PAGE_LEN: usize = 16 * 1024;

#[derive(Clone, Debug, Default)]
pub struct Layer {
    /// All but the last are full.
    pages: Vec<Arc<Vec<u8>>>,
}

impl Layer {
    /// Of all a filter's layers. Its `DUMP` then fits in an argument of the default greatest size.
    pub const MAX_TOTAL_LEN: usize = 256 << 20;

    /// A layer of zeros, to follow `others`. Its pages are all one until they are written to.
    pub(super) fn after(others: &[Self], len: u64) -> Result<Self, NoRoom> {
        if len > Self::room_after(others).ok_or(NoRoom::TooLarge)? as u64 {
            return Err(NoRoom::TooLarge);
        }
        let (full, rest) = (len as usize / PAGE_LEN, len as usize % PAGE_LEN);
        let zeros = |len| Arc::new(vec![0; len]);
        let mut pages = if full > 0 { vec![zeros(PAGE_LEN); full] } else { Vec::new() };
        pages.extend((rest > 0).then(|| zeros(rest)));
        Ok(Self { pages })
    }

    fn room_after(others: &[Self]) -> Option<usize> {
        Self::MAX_TOTAL_LEN.checked_sub(others.iter().map(Self::len).sum())
    }

    /// Adds a page to a layer that follows `others`, unless no such layer could have it next.
    #[must_use]
    pub fn push_page(&mut self, others: &[Self], page: Vec<u8>) -> bool {
        let fits = self.len().is_multiple_of(PAGE_LEN)
            && (1..=PAGE_LEN).contains(&page.len())
            && Self::room_after(others).is_some_and(|room| self.len() + page.len() <= room);
        self.pages.extend(fits.then(|| Arc::new(page)));
        fits
    }

    pub fn pages(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.pages.iter().map(|page| page.as_slice())
    }

    pub(super) fn len(&self) -> usize {
        self.pages.last().map_or(0, |last| (self.pages.len() - 1) * PAGE_LEN + last.len())
    }

    pub(super) fn footprint(&self) -> usize {
        // A pointer, a reference count and a vector.
        const PER_PAGE: usize = 40;
        size_of::<Self>() + self.pages.len() * PER_PAGE + self.len()
    }
}

impl Index<usize> for Layer {
    type Output = u8;

    #[inline]
    fn index(&self, index: usize) -> &u8 {
        &self.pages[index / PAGE_LEN][index % PAGE_LEN]
    }
}

impl IndexMut<usize> for Layer {
    #[inline]
    fn index_mut(&mut self, index: usize) -> &mut u8 {
        &mut Arc::make_mut(&mut self.pages[index / PAGE_LEN])[index % PAGE_LEN]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_to_a_shared_layer_copies_one_page() {
        let mut original = Layer::after(&[], 10 * PAGE_LEN as u64).unwrap();
        (0..10).for_each(|page| original[page * PAGE_LEN] = 1);
        let mut edited = original.clone();
        edited[3 * PAGE_LEN] = 2;
        assert_eq!(edited.pages.iter().filter(|page| page.is_unique()).count(), 1);
        assert_eq!(original[3 * PAGE_LEN], 1);
    }
}
