//! The contents of one file: what the page cache shows, and what the medium holds.
//!
//! Files only grow at the end or are cut short, so the medium holds a prefix of the cache, followed
//! by whatever an unsynced truncation has yet to remove. No operation copies the file. That prefix
//! can have holes, where an fsync has failed.

use fastrand::Rng;

use super::dropped::{DroppedPages, WriteCount};
use crate::timeline::Moment;

#[derive(Default)]
pub(super) struct Inode {
    cache: Vec<u8>,
    /// How much of the cache the medium holds.
    clean_len: usize,
    /// What follows that on the medium, and was cut from the cache.
    stale: Vec<u8>,
    /// The length after each truncation so far.
    truncations: Vec<usize>,
    dirty_since: Option<Moment>,
    dropped: DroppedPages,
    failed_flushes: u64,
}

/// What an fsync set out to make durable.
#[derive(Clone, Copy)]
pub(super) struct Flush {
    began: Moment,
    len: usize,
    truncations: usize,
    writes: WriteCount,
    failed_flushes: u64,
}

impl Inode {
    pub(super) fn durable(bytes: Vec<u8>) -> Self {
        Self { clean_len: bytes.len(), cache: bytes, ..Self::default() }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.cache
    }

    pub(super) fn durable_len(&self) -> usize {
        self.dropped.first_offset().map_or(self.clean_len, |hole| hole.min(self.clean_len))
    }

    pub(super) fn has_dropped_pages(&self) -> bool {
        self.dropped.first_offset().is_some()
    }

    pub(super) fn dirty_since(&self) -> Option<Moment> {
        self.dirty_since
    }

    pub(super) fn append(&mut self, bytes: &[u8], now: Moment) {
        self.dropped.on_write(self.cache.len()..self.cache.len() + bytes.len());
        self.cache.extend_from_slice(bytes);
        self.dirty_since.get_or_insert(now);
    }

    /// The bytes are those that the cache has already, so only dropped pages are affected.
    pub(super) fn write_again(&mut self, offset: usize, len: usize, now: Moment) {
        self.dropped.on_write(offset..offset + len);
        if self.dropped.any_dirty() {
            self.dirty_since.get_or_insert(now);
        }
    }

    pub(super) fn truncate(&mut self, len: usize, now: Moment) {
        self.dropped.reveal_from(len, &mut self.cache);
        if len < self.clean_len {
            self.stale.splice(..0, self.cache[len..self.clean_len].iter().copied());
            self.clean_len = len;
        }
        self.cache.resize(len, 0);
        self.truncations.push(len);
        self.dirty_since.get_or_insert(now);
    }

    pub(super) fn begin_flush(&self, now: Moment) -> Flush {
        Flush {
            began: now,
            len: self.cache.len(),
            truncations: self.truncations.len(),
            writes: self.dropped.writes(),
            failed_flushes: self.failed_flushes,
        }
    }

    /// Bytes that were cut and written again meanwhile are not the ones that it flushed.
    fn flushed_len(&self, flush: Flush) -> usize {
        self.truncations[flush.truncations..].iter().copied().fold(flush.len, usize::min)
    }

    /// Whether another flush has failed since this one began. It waits for the same pages.
    pub(super) fn has_failed_since(&self, flush: Flush) -> bool {
        self.failed_flushes > flush.failed_flushes
    }

    pub(super) fn fail_flush(&mut self, flush: Flush) {
        let flushed = self.flushed_len(flush);
        self.failed_flushes += 1;
        self.dropped.on_failure(flush.writes, self.clean_len..flushed);
        // What was appended meanwhile has made the last of those pages dirty again.
        self.dropped.on_write(flushed..self.cache.len());
    }

    pub(super) fn finish_flush(&mut self, flush: Flush) {
        let flushed = self.flushed_len(flush);
        self.dropped.on_success(flush.writes);
        if flushed > self.clean_len || self.truncations.len() == flush.truncations {
            self.stale.clear();
        }
        self.clean_len = self.clean_len.max(flushed);
        let clean = self.clean_len == self.cache.len()
            && self.stale.is_empty()
            && !self.dropped.any_dirty();
        self.dirty_since = self.dirty_since.filter(|_| !clean).map(|since| since.max(flush.began));
    }

    pub(super) fn write_back(&mut self) {
        self.dropped.on_success(self.dropped.writes());
        self.clean_len = self.cache.len();
        self.stale.clear();
        self.dirty_since = None;
    }

    /// Forgets the cache.
    pub(super) fn lose_power(&mut self) {
        self.dropped.reveal_from(0, &mut self.cache);
        self.cache.truncate(self.clean_len);
        self.cache.append(&mut self.stale);
        self.write_back();
    }

    /// Forgets the cache, of which the medium had taken a part. The file's new length may have got
    /// there ahead of its bytes, which then read as zeros.
    pub(super) fn tear(&mut self, rng: &mut Rng) {
        if !self.stale.is_empty() && rng.bool() {
            return self.lose_power();
        }
        if self.dropped.any_dirty() && rng.bool() {
            self.dropped.on_success(self.dropped.writes());
        }
        self.dropped.reveal_from(0, &mut self.cache);
        let len = self.cache.len();
        self.cache.truncate(rng.u64(self.clean_len as u64..=len as u64) as usize);
        if rng.bool() {
            self.cache.resize(len, 0);
        }
        self.write_back();
    }

    /// Changes stored bytes behind the kernel's back: whatever was durable stays so.
    pub(super) fn damage(&mut self, harm: impl FnOnce(&mut Vec<u8>)) {
        harm(&mut self.cache);
        self.dropped.reveal_from(self.cache.len(), &mut self.cache);
        self.clean_len = self.clean_len.min(self.cache.len());
        self.truncations.push(self.cache.len());
    }
}
