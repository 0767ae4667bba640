//! The changes to one directory's names that are not durable yet. They reach the medium in order.

use std::collections::VecDeque;

use fastrand::Rng;

use crate::{Faults, Time, Writeback};

/// Counts the changes that have ever been made to a directory.
#[derive(Clone, Copy)]
pub struct JournalPosition(u64);

/// Each `U` says how to undo one atomic change.
#[derive(Clone)]
pub struct Journal<T, U> {
    pending: VecDeque<(T, U)>,
    committed: u64,
}

impl<T, U> Default for Journal<T, U> {
    fn default() -> Self {
        Self { pending: VecDeque::new(), committed: 0 }
    }
}

impl<T: Time, U> Journal<T, U> {
    pub fn record(&mut self, undo: U, now: T) {
        self.pending.push_back((now, undo));
    }

    /// The oldest comes first.
    pub fn pending(&self) -> impl DoubleEndedIterator<Item = &U> {
        self.pending.iter().map(|(_, undo)| undo)
    }

    /// An fsync of the directory commits as far as the end that it began with.
    pub fn end(&self) -> JournalPosition {
        JournalPosition(self.committed + self.pending.len() as u64)
    }

    pub fn commit(&mut self, JournalPosition(end): JournalPosition) {
        while self.committed < end && self.pending.pop_front().is_some() {
            self.committed += 1;
        }
    }

    pub fn commit_while(&mut self, is_covered: impl Fn(&U) -> bool) {
        let count = self.pending().take_while(|undo| is_covered(undo)).count();
        self.commit(JournalPosition(self.committed + count as u64));
    }

    pub fn write_back(&mut self, writeback: &Writeback, faults: Faults<T>, now: T) {
        if self.pending.front().is_some_and(|(since, _)| writeback.is_due(*since, faults, now)) {
            self.commit(self.end());
        }
    }

    /// A power cut that tears lets a seeded number of the changes through.
    pub fn tear(&mut self, rng: &mut Rng) {
        self.commit(JournalPosition(rng.u64(self.committed..=self.end().0)));
    }

    /// A power cut undoes the pending changes, from the newest to the oldest.
    pub fn take_newest(&mut self) -> Option<U> {
        self.pending.pop_back().map(|(_, undo)| undo)
    }
}
