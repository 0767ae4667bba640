//! The names in one directory, and how to undo the changes that are not durable.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};

use lastwrite_disk::Journal;

use super::File;
use crate::clock::SimTime;

#[derive(Clone)]
pub(super) enum Entry {
    File(File),
    Directory,
}

#[derive(Default)]
pub(super) struct Directory {
    pub(super) entries: BTreeMap<OsString, Entry>,
    pub(super) journal: Journal<SimTime, Undo>,
}

/// Counts the changes of names on one disk.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ChangeId(pub(super) u64);

/// It lists what the names of one change led to before.
pub(super) struct Undo {
    pub(super) id: ChangeId,
    names: Vec<(OsString, Option<Entry>)>,
}

impl Entry {
    pub(super) fn file(&self) -> Option<&File> {
        if let Self::File(file) = self { Some(file) } else { None }
    }
}

impl Directory {
    /// Makes one atomic change, which links or unlinks each of the names in turn.
    pub(super) fn change(
        &mut self,
        id: ChangeId,
        names: Vec<(&OsStr, Option<Entry>)>,
        now: SimTime,
    ) {
        let old = names.into_iter().map(|(name, entry)| (name.to_owned(), self.set(name, entry)));
        let undo = Undo { id, names: old.collect() };
        self.journal.record(undo, now);
    }

    pub(super) fn commit(&mut self, last: ChangeId) {
        self.journal.commit_while(|undo| undo.id <= last);
    }

    fn replaced(&self) -> impl Iterator<Item = &(OsString, Option<Entry>)> {
        self.journal.pending().flat_map(|undo| &undo.names)
    }

    /// Changes a name behind the kernel's back, so that no power cut undoes it.
    pub(super) fn force(&mut self, name: &OsStr, entry: Option<Entry>) {
        self.change(ChangeId::default(), vec![(name, entry)], SimTime::default());
        self.journal.commit(self.journal.end());
    }

    /// Returns what the name would lead to if all pending changes were undone.
    pub(super) fn durable_entry(&self, name: &OsStr) -> Option<&Entry> {
        let first_change = self.replaced().find(|(changed, _)| changed == name);
        first_change.map_or(self.entries.get(name), |(_, old)| old.as_ref())
    }

    /// Lists every file that a power cut could leave here, some of them more than once.
    pub(super) fn possible_files(&self) -> impl Iterator<Item = &File> {
        let replaced = self.replaced().filter_map(|(_, old)| old.as_ref());
        self.entries.values().chain(replaced).filter_map(Entry::file)
    }

    pub(super) fn undo_pending(&mut self) {
        while let Some(undo) = self.journal.take_newest() {
            undo.names.into_iter().rev().for_each(|(name, old)| _ = self.set(&name, old));
        }
    }

    fn set(&mut self, name: &OsStr, entry: Option<Entry>) -> Option<Entry> {
        match entry {
            Some(entry) => self.entries.insert(name.to_owned(), entry),
            None => self.entries.remove(name),
        }
    }
}
