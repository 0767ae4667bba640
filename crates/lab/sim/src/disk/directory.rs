//! The names in one directory: those that programs see, and those that the medium holds.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::{OsStr, OsString};

use super::File;
use crate::timeline::Moment;

#[derive(Clone)]
pub(super) enum Entry {
    File(File),
    Directory,
}

type Entries = BTreeMap<OsString, Entry>;

/// One atomic change. A rename within the directory has both parts.
pub(super) struct Change {
    pub(super) unlink: Option<OsString>,
    pub(super) link: Option<(OsString, Entry)>,
}

impl Change {
    fn apply(&self, entries: &mut Entries) {
        if let Some(name) = &self.unlink {
            entries.remove(name);
        }
        entries.extend(self.link.clone());
    }
}

#[derive(Default)]
pub(super) struct Directory {
    visible: Entries,
    durable: Entries,
    /// The changes that lead from `durable` to `visible`. They reach the medium in order.
    journal: VecDeque<(Moment, Change)>,
    committed: u64,
}

impl Directory {
    pub(super) fn get(&self, name: &OsStr) -> Option<&Entry> {
        self.visible.get(name)
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = (&OsString, &Entry)> {
        self.visible.iter()
    }

    /// Every file that a power cut could leave here, some of them more than once.
    pub(super) fn possible_files(&self) -> impl Iterator<Item = &File> {
        let linked = self.journal.iter().filter_map(|(_, change)| Some(&change.link.as_ref()?.1));
        self.durable.values().chain(linked).filter_map(|entry| match entry {
            Entry::File(file) => Some(file),
            Entry::Directory => None,
        })
    }

    pub(super) fn change(&mut self, change: Change, now: Moment) {
        change.apply(&mut self.visible);
        self.journal.push_back((now, change));
    }

    /// Changes a name behind the kernel's back, so that no power cut undoes it.
    pub(super) fn force(&mut self, name: &OsStr, entry: Option<Entry>) {
        let link = entry.map(|entry| (name.to_owned(), entry));
        self.change(Change { unlink: Some(name.to_owned()), link }, Moment::default());
        self.commit(self.changes_made());
    }

    pub(super) fn changes_made(&self) -> u64 {
        self.committed + self.journal.len() as u64
    }

    pub(super) fn changes_committed(&self) -> u64 {
        self.committed
    }

    pub(super) fn dirty_since(&self) -> Option<Moment> {
        self.journal.front().map(|(made, _)| *made)
    }

    /// Makes the first `changes` ever made durable.
    pub(super) fn commit(&mut self, changes: u64) {
        while self.committed < changes
            && let Some((_, change)) = self.journal.pop_front()
        {
            change.apply(&mut self.durable);
            self.committed += 1;
        }
    }

    pub(super) fn lose_power(&mut self) {
        self.journal.clear();
        self.visible = self.durable.clone();
    }
}
