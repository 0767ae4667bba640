//! One byte string of a large collection.

use std::fmt;
use std::ops::Deref;

use triomphe::{Arc, ThinArc};

use crate::allocator::block;
use crate::{Compaction, Relocate, Weigh, redis_memory};

/// What fits in sixteen bytes beside a tag and a length.
const MAX_INLINE_LEN: usize = 14;

/// Bytes that are cheap to clone: a few lie in place, and more are shared.
#[derive(Clone)]
pub struct Element(Form);

#[derive(Clone)]
enum Form {
    Inline { len: u8, bytes: [u8; MAX_INLINE_LEN] },
    Shared(ThinArc<(), u8>),
}

impl From<&[u8]> for Element {
    #[inline]
    fn from(source: &[u8]) -> Self {
        let mut bytes = [0; MAX_INLINE_LEN];
        let Some(used) = bytes.get_mut(..source.len()) else {
            return Self(Form::Shared(ThinArc::from_header_and_slice((), source)));
        };
        used.copy_from_slice(source);
        Self(Form::Inline { len: source.len() as u8, bytes })
    }
}

impl Element {
    /// Returns a copy that lies elsewhere, if the round vacates this one's place.
    pub(crate) fn relocated(&self, round: &mut Compaction) -> Option<Self> {
        let address = |it: &Self| it.as_ptr().addr();
        let len = self.heap_bytes();
        let mut copy = (len > 0 && round.vacates(address(self))).then(|| self.clone())?;
        round.evacuate(&mut copy, len, address, |it| Self::from(&**it));
        Some(copy)
    }
}

impl Deref for Element {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Form::Inline { len, bytes } => &bytes[..usize::from(*len)],
            Form::Shared(shared) => &shared.slice,
        }
    }
}

impl Weigh for Element {
    #[inline]
    fn heap_bytes(&self) -> usize {
        match &self.0 {
            Form::Inline { .. } => 0,
            // A reference count and a length come first.
            Form::Shared(shared) => block(2 * size_of::<u64>() + shared.slice.len()),
        }
    }

    #[inline]
    fn sds_bytes(&self) -> usize {
        redis_memory::sds(self.len())
    }
}

impl fmt::Debug for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.escape_ascii())
    }
}

impl Relocate for Element {
    fn relocate(&mut self, round: &mut Compaction) {
        if matches!(&self.0, Form::Shared(shared) if shared.with_arc(Arc::is_unique))
            && let Some(copy) = self.relocated(round)
        {
            *self = copy;
        }
    }
}
