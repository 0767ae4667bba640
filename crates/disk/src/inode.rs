//! How what the medium holds of one file differs from what the page cache shows.
//!
//! Files only grow at the end or are cut short, so the medium holds a prefix of the cache, followed
//! by whatever an unsynced truncation has yet to remove. That prefix can have holes, where an fsync
//! has failed. The caller has the cache, and passes its present length as `len`.

use std::io;
use std::ops::Range;

use fastrand::Rng;
use serde::{Deserialize, Serialize};

use crate::dropped::{DroppedPages, Sequence};
use crate::{Faults, Time, Writeback};

/// `S` is where the caller saves the durable bytes that a truncation takes from the cache.
#[derive(Clone)]
pub struct Inode<T, S> {
    dirty: Option<Dirty<T, S>>,
    dropped: DroppedPages,
    fsyncs: Vec<Fsync<T>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Dirty<T, S> {
    pub since: T,
    /// The medium holds this much of the cache.
    pub clean_len: u64,
    /// These bytes follow on the medium, though they were cut from the cache.
    pub uncut: Option<S>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FsyncId(Sequence);

/// An fsync that has begun and not ended.
#[derive(Clone)]
struct Fsync<T> {
    id: FsyncId,
    began: T,
    /// It covers this much. Bytes that were cut and written again meanwhile are not covered.
    len: u64,
    truncated: bool,
    /// Another fsync of the file, which waited for the same pages, has failed meanwhile.
    failed: bool,
}

/// A power cut leaves the first `len` bytes of the cache, with `zeros` in them, and then `uncut`.
pub struct Remains<S> {
    pub len: u64,
    pub zeros: Vec<Range<u64>>,
    pub uncut: Option<S>,
}

impl<T, S> Default for Inode<T, S> {
    fn default() -> Self {
        Self { dirty: None, dropped: DroppedPages::default(), fsyncs: Vec::new() }
    }
}

impl<T: Time, S> Inode<T, S> {
    pub fn dirty(&self) -> Option<&Dirty<T, S>> {
        self.dirty.as_ref()
    }

    /// Lists what failed fsyncs have dropped of each page, and whether the page is dirty again.
    pub fn holes(&self) -> impl Iterator<Item = (Range<u64>, bool)> {
        self.dropped.holes()
    }

    pub fn has_holes(&self) -> bool {
        self.holes().next().is_some()
    }

    /// Returns whether this says no more than a new `Inode` would.
    pub fn is_idle(&self) -> bool {
        self.dirty.is_none() && !self.has_holes() && self.fsyncs.is_empty()
    }

    /// Returns the length of the prefix that no power cut can change.
    pub fn durable_len(&self, len: u64) -> u64 {
        let first_hole = self.holes().next().map_or(len, |(hole, _)| hole.start);
        self.clean_len(len).min(first_hole)
    }

    /// Takes back what [`Self::dirty`] told an earlier process.
    pub fn restore_dirty(&mut self, dirty: Dirty<T, S>) {
        self.dirty = Some(dirty);
    }

    /// Takes back what [`Self::holes`] told an earlier process.
    pub fn restore_hole(&mut self, bytes: Range<u64>, is_dirty: bool) {
        self.dropped.insert(bytes.clone());
        if is_dirty {
            self.dropped.on_write(bytes);
        }
    }

    pub fn append(&mut self, len: u64, count: u64, now: T) {
        self.assert_fits(len);
        self.dropped.on_write(len..len + count);
        self.make_dirty(len, now);
    }

    /// The `bytes` are those that the cache has already, so only dropped pages are affected.
    pub fn write_again(&mut self, len: u64, bytes: Range<u64>, now: T) {
        self.assert_fits(len);
        self.dropped.on_write(bytes);
        if self.dropped.any_dirty() {
            self.make_dirty(len, now);
        }
    }

    /// If the cut takes bytes that the medium holds, `save` must put them in front of those that
    /// were saved before. It is given their range, and the holes in it.
    pub fn truncate(
        &mut self,
        len: u64,
        new_len: u64,
        now: T,
        save: impl FnOnce(&mut Option<S>, Range<u64>, Vec<Range<u64>>) -> io::Result<()>,
    ) -> io::Result<()> {
        self.assert_fits(len);
        let cut = new_len..self.clean_len(len);
        let holes = self.dropped.holes_within(cut.clone());
        let uncut = &mut self.make_dirty(len, now).uncut;
        if !cut.is_empty() {
            save(uncut, cut, holes)?;
            assert!(uncut.is_some(), "a truncation must not lose durable bytes");
        }
        self.fsyncs.iter_mut().for_each(|fsync| fsync.truncated = true);
        self.shorten(new_len);
        Ok(())
    }

    /// A file system that journals lengths has made the truncation durable.
    pub fn commit_truncation(&mut self) {
        self.dirty.iter_mut().for_each(|dirty| dirty.uncut = None);
    }

    /// Forgets what lies past `len`. Damage can cut a file short behind the kernel's back.
    pub fn shorten(&mut self, len: u64) {
        self.dropped.truncate(len);
        self.dirty.iter_mut().for_each(|dirty| dirty.clean_len = dirty.clean_len.min(len));
        for fsync in self.fsyncs.iter_mut().filter(|fsync| fsync.len > len) {
            (fsync.len, fsync.truncated) = (len, true);
        }
    }

    pub fn begin_fsync(&mut self, len: u64, now: T) -> FsyncId {
        let id = FsyncId(self.dropped.next_sequence());
        self.fsyncs.push(Fsync { id, began: now, len, truncated: false, failed: false });
        id
    }

    /// Returns whether the fsync has succeeded. That takes a medium that `worked`, for this fsync
    /// and for any other of the file that has ended meanwhile.
    pub fn end_fsync(&mut self, id: FsyncId, len: u64, worked: bool) -> bool {
        self.assert_fits(len);
        let index = self.fsyncs.iter().position(|fsync| fsync.id == id);
        let fsync = self.fsyncs.swap_remove(index.expect("an fsync ends once, after it began"));
        if !worked {
            self.fsyncs.iter_mut().for_each(|other| other.failed = true);
            self.dropped.on_failure(id.0);
            self.dropped.insert(self.clean_len(len)..fsync.len);
            // What was appended meanwhile has made the last of those pages dirty again.
            self.dropped.on_write(fsync.len..len);
        }
        if !worked || fsync.failed {
            return false;
        }
        self.dropped.on_success(id.0);
        self.dirty.take_if(|dirty| {
            if fsync.len > dirty.clean_len || !fsync.truncated {
                dirty.uncut = None;
            }
            dirty.clean_len = dirty.clean_len.max(fsync.len);
            dirty.since = dirty.since.max(fsync.began);
            dirty.clean_len == len && dirty.uncut.is_none() && !self.dropped.any_dirty()
        });
        assert!(self.clean_len(len) >= fsync.len, "an fsync must store what it covers");
        true
    }

    pub fn write_back(&mut self, writeback: &Writeback, faults: Faults<T>, now: T) {
        if self.dirty.take_if(|dirty| writeback.is_due(dirty.since, faults, now)).is_some() {
            self.dropped.write_back();
        }
    }

    /// With a `tear`, the medium had taken a seeded part of what was dirty. The file's new length
    /// may have got there ahead of its bytes, which then read as zeros.
    pub fn lose_power(mut self, len: u64, tear: Option<&mut Rng>) -> Remains<S> {
        self.assert_fits(len);
        let (durable_len, clean_len) = (self.durable_len(len), self.clean_len(len));
        let uncut = self.dirty.and_then(|dirty| dirty.uncut);
        let mut remains = Remains { len: clean_len, zeros: Vec::new(), uncut };
        if let Some(rng) = tear
            && !(remains.uncut.is_some() && rng.bool())
        {
            if self.dropped.any_dirty() && rng.bool() {
                self.dropped.write_back();
            }
            let written = rng.u64(clean_len..=len);
            (remains.len, remains.uncut) = (if rng.bool() { len } else { written }, None);
            remains.zeros.push(written..remains.len);
        }
        remains.zeros.extend(self.dropped.holes_within(0..remains.len));
        let intact = remains.zeros.iter().map(|zeros| zeros.start).fold(remains.len, u64::min);
        assert!(intact >= durable_len, "a power cut must spare what is durable");
        remains
    }

    /// Asserts that nothing here speaks of bytes that the file does not have.
    pub fn assert_fits(&self, len: u64) {
        assert!(self.clean_len(len) <= len, "the clean prefix must lie within the file");
        assert!(self.fsyncs.iter().all(|it| it.len <= len), "an fsync must lie within the file");
        let last_hole = self.dropped.holes().next_back();
        assert!(last_hole.is_none_or(|(it, _)| it.start < len), "a hole must lie within the file");
    }

    fn clean_len(&self, len: u64) -> u64 {
        self.dirty.as_ref().map_or(len, |dirty| dirty.clean_len)
    }

    fn make_dirty(&mut self, len: u64, now: T) -> &mut Dirty<T, S> {
        self.dirty.get_or_insert(Dirty { since: now, clean_len: len, uncut: None })
    }
}
