//! The one reference-counted allocation behind an entry.
//!
//! It has a header of 16 bytes, a deadline and an owned value only if the key has them, and then the
//! bytes of the key and of a short string. With `Arc` and a fixed header, every key would pay 24
//! bytes more, and every collection a second allocation.

#![expect(unsafe_code, reason = "no safe type has optional fields that take no room")]

use std::alloc::{self, Layout};
use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, Ordering, fence};

use lastwrite_base::UnixMillis;
use prefetch_index::prefetch_index;

use super::Form;
use crate::Usage;
use crate::warming::CACHE_LINE_LEN;

/// The header and a deadline take multiples of this, so whatever follows them is aligned.
const ALIGN: usize = 8;

/// A clone shares the allocation.
pub(super) struct Block<V>(NonNull<Header>, PhantomData<V>);

#[repr(C, align(8))]
struct Header {
    references: AtomicU32,
    usage: Usage,
    shape: Shape,
    form: Form,
}

/// Where the parts lie, which never changes. From its lowest bit, it has two flags, the inline value's
/// length and the key's.
#[derive(Clone, Copy)]
struct Shape([u8; 7]);

/// What a block holds besides its key.
pub(super) struct Contents<'a, V> {
    pub(super) form: Form,
    pub(super) usage: Usage,
    pub(super) deadline: Option<UnixMillis>,
    pub(super) owned: Option<V>,
    pub(super) inline: &'a [u8],
}

/// What can change in a block that is not shared.
pub(super) struct Parts<'a, V> {
    pub(super) form: &'a mut Form,
    pub(super) deadline: Option<&'a mut UnixMillis>,
    pub(super) owned: Option<&'a mut V>,
    pub(super) inline: &'a mut [u8],
}

impl Shape {
    const HAS_DEADLINE: u64 = 1;
    const HAS_OWNED: u64 = 2;
    const INLINE_SHIFT: u32 = 2;
    const KEY_SHIFT: u32 = 16;

    #[inline]
    fn of<V>(key: &[u8], Contents { deadline, owned, inline, .. }: &Contents<V>) -> Self {
        let (key_len, inline_len) = (key.len() as u64, inline.len() as u64);
        assert!(
            inline_len < 1 << (Self::KEY_SHIFT - Self::INLINE_SHIFT),
            "inline values are short"
        );
        assert!(key_len < 1 << (56 - Self::KEY_SHIFT), "no memory holds a key of a terabyte");
        let bits = key_len << Self::KEY_SHIFT
            | inline_len << Self::INLINE_SHIFT
            | deadline.map_or(0, |_| Self::HAS_DEADLINE)
            | owned.as_ref().map_or(0, |_| Self::HAS_OWNED);
        let [bytes @ .., _] = bits.to_le_bytes();
        Self(bytes)
    }

    #[inline]
    fn bits(self) -> u64 {
        let mut bytes = [0; 8];
        bytes[..7].copy_from_slice(&self.0);
        u64::from_le_bytes(bytes)
    }

    #[inline]
    fn key_len(self) -> usize {
        (self.bits() >> Self::KEY_SHIFT) as usize
    }

    #[inline]
    fn inline_len(self) -> usize {
        usize::from(self.bits() as u16 >> Self::INLINE_SHIFT)
    }

    #[inline]
    fn deadline(self) -> Option<usize> {
        (self.bits() & Self::HAS_DEADLINE != 0).then_some(size_of::<Header>())
    }

    #[inline]
    fn owned(self) -> Option<usize> {
        (self.bits() & Self::HAS_OWNED != 0).then_some(self.after_deadline())
    }

    #[inline]
    fn after_deadline(self) -> usize {
        size_of::<Header>() + self.deadline().map_or(0, |_| size_of::<UnixMillis>())
    }

    #[inline]
    fn key<V>(self) -> usize {
        self.after_deadline() + self.owned().map_or(0, |_| size_of::<V>())
    }
}

// SAFETY: As with `Arc`, any thread that has a clone may read the value, and the last one drops it.
unsafe impl<V: Send + Sync> Send for Block<V> {}
unsafe impl<V: Send + Sync> Sync for Block<V> {}

impl<V> Block<V> {
    #[inline]
    pub(super) fn new(key: &[u8], contents: Contents<V>) -> Self {
        const { assert!(align_of::<V>() <= ALIGN && align_of::<UnixMillis>() <= ALIGN) };
        let shape = Shape::of(key, &contents);
        let Contents { form, usage, deadline, owned, inline } = contents;
        let header = Header { references: 1.into(), usage, shape, form };
        let layout = layout(shape.key::<V>() + key.len() + inline.len());
        // SAFETY: The layout is not empty, and has room for each part at its offset.
        unsafe {
            let Some(start) = NonNull::new(alloc::alloc(layout)) else {
                alloc::handle_alloc_error(layout)
            };
            start.cast().write(header);
            if let Some((offset, deadline)) = shape.deadline().zip(deadline) {
                start.add(offset).cast().write(deadline);
            }
            if let Some((offset, owned)) = shape.owned().zip(owned) {
                start.add(offset).cast().write(owned);
            }
            let bytes = start.add(shape.key::<V>()).as_ptr();
            bytes.copy_from_nonoverlapping(key.as_ptr(), key.len());
            bytes.add(key.len()).copy_from_nonoverlapping(inline.as_ptr(), inline.len());
            Self(start.cast(), PhantomData)
        }
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: It lives as long as any clone, and only `parts` lends it for writing.
        unsafe { self.0.as_ref() }
    }

    /// `offset` is one that the shape gives.
    #[inline]
    fn at<T>(&self, offset: usize) -> *mut T {
        self.0.as_ptr().wrapping_byte_add(offset).cast()
    }

    #[inline]
    pub(super) fn form(&self) -> Form {
        self.header().form
    }

    #[inline]
    pub(super) fn usage(&self) -> &Usage {
        &self.header().usage
    }

    #[inline]
    pub(super) fn deadline(&self) -> Option<UnixMillis> {
        // SAFETY: `new` has written it there.
        self.header().shape.deadline().map(|offset| unsafe { *self.at(offset) })
    }

    #[inline]
    pub(super) fn owned(&self) -> Option<&V> {
        // SAFETY: `new` has written it there.
        self.header().shape.owned().map(|offset| unsafe { &*self.at(offset) })
    }

    /// The key, and then the inline value.
    #[inline]
    pub(super) fn bytes(&self) -> &[u8] {
        let shape = self.header().shape;
        let len = shape.key_len() + shape.inline_len();
        // SAFETY: `new` has written so many there.
        unsafe { std::slice::from_raw_parts(self.at(shape.key::<V>()), len) }
    }

    #[inline]
    pub(super) fn key_and_inline(&self) -> (&[u8], &[u8]) {
        self.bytes().split_at(self.header().shape.key_len())
    }

    #[inline]
    pub(super) fn address(&self) -> usize {
        self.0.addr().get()
    }

    /// Asks for one line of the block, without waiting for its header. A line beyond its end does no harm.
    #[inline]
    pub(super) fn prefetch(&self, line: usize) {
        // SAFETY: An empty slice reads nothing.
        let start = unsafe { std::slice::from_raw_parts(self.at::<u8>(0), 0) };
        prefetch_index(start, line * CACHE_LINE_LEN);
    }

    #[inline]
    pub(super) fn allocation_len(&self) -> usize {
        self.header().shape.key::<V>() + self.bytes().len()
    }

    #[inline]
    pub(super) fn is_unique(&self) -> bool {
        // Whatever a former sharer has read must come before our writes.
        self.header().references.load(Ordering::Acquire) == 1
    }

    /// Returns `None` if the block is shared.
    #[inline]
    pub(super) fn parts(&mut self) -> Option<Parts<'_, V>> {
        let shape = self.header().shape;
        let inline = self.at(shape.key::<V>() + shape.key_len());
        // SAFETY: No other clone exists, this one is borrowed, and the parts do not overlap.
        self.is_unique().then(|| unsafe {
            Parts {
                form: &mut (*self.0.as_ptr()).form,
                deadline: shape.deadline().map(|offset| &mut *self.at(offset)),
                owned: shape.owned().map(|offset| &mut *self.at(offset)),
                inline: std::slice::from_raw_parts_mut(inline, shape.inline_len()),
            }
        })
    }

    /// # Safety
    ///
    /// No clone is used afterwards.
    unsafe fn free(&mut self) {
        let (layout, owned) = (layout(self.allocation_len()), self.header().shape.owned());
        // SAFETY: `new` has written the value, and has allocated with this layout.
        unsafe {
            owned.into_iter().for_each(|offset| self.at::<V>(offset).drop_in_place());
            alloc::dealloc(self.at(0), layout);
        }
    }
}

#[inline]
fn layout(len: usize) -> Layout {
    Layout::from_size_align(len, ALIGN).expect("the key is in memory already")
}

impl<V> Clone for Block<V> {
    #[inline]
    fn clone(&self) -> Self {
        // A count that wrapped would free the block while it is in use.
        if self.header().references.fetch_add(1, Ordering::Relaxed) > u32::MAX / 2 {
            std::process::abort();
        }
        Self(self.0, PhantomData)
    }
}

impl<V> Drop for Block<V> {
    #[inline]
    fn drop(&mut self) {
        if self.header().references.fetch_sub(1, Ordering::Release) == 1 {
            fence(Ordering::Acquire);
            // SAFETY: This was the last clone.
            unsafe { self.free() }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn each_mix_of_parts_is_read_changed_shared_and_dropped_once() {
        for mix in 0..16 {
            let (witness, has) = (Arc::new(()), |bit: u32| mix & 1 << bit != 0);
            let (key, inline) =
                (&b"a key"[..5 * usize::from(has(0))], &b"abc"[..3 * usize::from(has(1))]);
            let (deadline, owned) =
                (has(2).then_some(UnixMillis(-7)), has(3).then(|| witness.clone()));
            let contents =
                Contents { form: Form::Text, usage: Usage::default(), deadline, owned, inline };
            let mut block = Block::new(key, contents);
            assert_eq!((block.key_and_inline(), block.deadline()), ((key, inline), deadline));
            assert_eq!(
                block.allocation_len(),
                16 + key.len() + inline.len() + 8 * (mix >> 2 & 1) + 8 * (mix >> 3)
            );

            let shared = block.clone();
            assert!(block.parts().is_none());
            let reader = std::thread::spawn(move || shared.owned().is_some());
            assert_eq!(reader.join().unwrap(), has(3));

            let parts = block.parts().unwrap();
            *parts.form = Form::Edited;
            parts.inline.fill(b'x');
            parts.deadline.into_iter().for_each(|it| it.0 = 9);
            assert!(block.form() == Form::Edited);
            assert_eq!(block.key_and_inline(), (key, &b"xxx"[..inline.len()]));
            assert_eq!(block.deadline(), deadline.map(|_| UnixMillis(9)));
            assert_eq!(Arc::strong_count(&witness), 1 + usize::from(has(3)));
            drop(block);
            assert_eq!(Arc::strong_count(&witness), 1);
        }
    }
}
