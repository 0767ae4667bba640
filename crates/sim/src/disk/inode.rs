//! The contents of one file: what the page cache shows, and what the medium holds.
//!
//! Files only grow at the end or are cut short, so the medium holds a prefix of the cache, followed
//! by whatever an unsynced truncation has yet to remove. No operation copies the file.

use fastrand::Rng;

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
}

/// What an fsync set out to make durable.
#[derive(Clone, Copy)]
pub(super) struct Flush {
    began: Moment,
    len: usize,
    truncations: usize,
}

impl Inode {
    pub(super) fn durable(bytes: Vec<u8>) -> Self {
        Self { clean_len: bytes.len(), cache: bytes, ..Self::default() }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.cache
    }

    pub(super) fn durable_len(&self) -> usize {
        self.clean_len
    }

    pub(super) fn dirty_since(&self) -> Option<Moment> {
        self.dirty_since
    }

    pub(super) fn append(&mut self, bytes: &[u8], now: Moment) {
        self.cache.extend_from_slice(bytes);
        self.dirty_since.get_or_insert(now);
    }

    pub(super) fn truncate(&mut self, len: usize, now: Moment) {
        if len < self.clean_len {
            self.stale.splice(..0, self.cache[len..self.clean_len].iter().copied());
            self.clean_len = len;
        }
        self.cache.resize(len, 0);
        self.truncations.push(len);
        self.dirty_since.get_or_insert(now);
    }

    pub(super) fn begin_flush(&self, now: Moment) -> Flush {
        Flush { began: now, len: self.cache.len(), truncations: self.truncations.len() }
    }

    pub(super) fn finish_flush(&mut self, flush: Flush) {
        // Bytes that were cut and written again meanwhile are not the ones that it flushed.
        let cuts_meanwhile = &self.truncations[flush.truncations..];
        let flushed = cuts_meanwhile.iter().copied().fold(flush.len, usize::min);
        if flushed > self.clean_len || cuts_meanwhile.is_empty() {
            self.stale.clear();
        }
        self.clean_len = self.clean_len.max(flushed);
        let clean = self.clean_len == self.cache.len() && self.stale.is_empty();
        self.dirty_since = self.dirty_since.filter(|_| !clean).map(|since| since.max(flush.began));
    }

    pub(super) fn write_back(&mut self) {
        self.clean_len = self.cache.len();
        self.stale.clear();
        self.dirty_since = None;
    }

    /// Forgets the cache.
    pub(super) fn lose_power(&mut self) {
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
        self.clean_len = self.clean_len.min(self.cache.len());
        self.truncations.push(self.cache.len());
    }
}
