//! A command's arguments, as positions in the bytes that carried them.

use std::fmt;
use std::ops::{Index, Range};

use crate::{plain, quote};

/// A view of a command's arguments, its name first.
#[derive(Clone, Copy, Default)]
pub struct Args<'a> {
    bytes: &'a [u8],
    spans: &'a [Range<usize>],
}

impl<'a> Args<'a> {
    #[inline]
    pub(crate) fn new(bytes: &'a [u8], spans: &'a [Range<usize>]) -> Self {
        Self { bytes, spans }
    }

    #[inline]
    pub fn len(self) -> usize {
        self.spans.len()
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.spans.is_empty()
    }

    #[inline]
    pub fn get(self, index: usize) -> Option<&'a [u8]> {
        self.spans.get(index).map(|span| &self.bytes[span.clone()])
    }

    /// Like indexing, but the result outlives this view. Panics if there is no such argument.
    #[inline]
    pub fn at(self, index: usize) -> &'a [u8] {
        &self.bytes[self.spans[index].clone()]
    }

    #[inline]
    pub fn iter(self) -> impl ExactSizeIterator<Item = &'a [u8]> + DoubleEndedIterator + Clone {
        self.spans.iter().map(move |span| &self.bytes[span.clone()])
    }

    /// A guess at the key of this request, and of each that arrived behind it. It is good only for
    /// warming caches.
    #[inline]
    pub fn keys_ahead(self) -> impl Iterator<Item = &'a [u8]> {
        plain::likely_keys(self.bytes)
    }

    /// The arguments after the first `count`.
    #[inline]
    pub fn skip(self, count: usize) -> Self {
        Self { bytes: self.bytes, spans: self.spans.get(count..).unwrap_or_default() }
    }
}

impl Index<usize> for Args<'_> {
    type Output = [u8];

    #[inline]
    fn index(&self, index: usize) -> &[u8] {
        self.at(index)
    }
}

impl fmt::Debug for Args<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(quote).collect::<Vec<_>>().join(" "))
    }
}

/// Arguments that outlive the buffer they arrived in.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct OwnedArgs {
    bytes: Vec<u8>,
    spans: Vec<Range<usize>>,
}

impl OwnedArgs {
    #[inline]
    pub fn args(&self) -> Args<'_> {
        Args::new(&self.bytes, &self.spans)
    }

    pub(crate) fn clear(&mut self) {
        self.bytes.clear();
        self.spans.clear();
    }

    /// Adds the argument that `write` appends to the buffer it is given.
    pub(crate) fn push_with<T>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let start = self.bytes.len();
        let result = write(&mut self.bytes);
        self.spans.push(start..self.bytes.len());
        result
    }
}

impl From<Args<'_>> for OwnedArgs {
    fn from(args: Args<'_>) -> Self {
        args.iter().collect()
    }
}

impl<T: AsRef<[u8]>> FromIterator<T> for OwnedArgs {
    fn from_iter<I: IntoIterator<Item = T>>(args: I) -> Self {
        let mut owned = Self::default();
        for arg in args {
            owned.push_with(|bytes| bytes.extend_from_slice(arg.as_ref()));
        }
        owned
    }
}

impl fmt::Debug for OwnedArgs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.args().fmt(f)
    }
}
