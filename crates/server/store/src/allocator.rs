//! What the allocator really takes for a request, so that `maxmemory` bounds the process.

/// mimalloc's sizes are 16 bytes apart up to 128, and then there are four to each doubling. Above
/// 64 kB, the part of a block that is never touched takes no memory.
#[inline]
pub(crate) fn block(len: usize) -> usize {
    let mask = (1 << ((len | 64).ilog2().min(15) - 2)) - 1;
    (len + mask) & !mask
}
