//! When a node had a reason to take a snapshot, and none was under way.

use std::ops::Range;
use std::time::Duration;

use lastwrite_config::Config;
use lastwrite_node::{Event, LoadSource, Purpose, SnapshotId};

use super::NodeRecord;

/// A save point waits until more than its whole seconds have passed.
const ROUNDING: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct DueSnapshots {
    under_way: Vec<(SnapshotId, Purpose)>,
    /// So many units have changed the data since the last save began. A node counts no fewer changes.
    unsaved: u64,
    saved_at: Duration,
    /// The disk held this much when the AOF got its base, so the AOF itself was no larger.
    most_base_bytes: Option<u64>,
    increment_bytes: u64,
    /// The last of these may have yet to begin, and lasts until `Duration::MAX` while it is open.
    pub(crate) waits: Vec<(Purpose, Range<Duration>)>,
}

impl NodeRecord {
    pub(super) fn follow_snapshots(&mut self, at: Duration, event: &Event<'_>) {
        let (due, disk) = (&mut self.due_snapshots, &self.storage.disk);
        match *event {
            Event::Loaded { source: LoadSource::Debug | LoadSource::Master, .. }
            | Event::Discarding => due.start_over(at),
            Event::Loaded { .. } => due.saved_at = at,
            Event::SnapshotTaken { id, purpose } => due.on_taken(at, id, purpose),
            Event::SnapshotStored { id } if due.under_way.contains(&(id, Purpose::Save)) => {
                due.saved_at = at;
                due.under_way.retain(|(other, _)| *other != id);
            }
            Event::SnapshotEnded { id } => {
                if due.under_way.contains(&(id, Purpose::Rewrite)) && self.storage.is_logging() {
                    due.on_new_base(disk.bytes_used());
                }
                due.under_way.retain(|(other, _)| *other != id);
            }
            Event::AofEstablished => due.on_new_base(disk.bytes_used()),
            Event::AofWritten { file_len, .. } => due.increment_bytes = file_len,
            Event::AofStopped => {
                due.end_wait(at);
                due.most_base_bytes = None;
            }
            _ => {}
        }
    }

    /// A real binary does not tell when a snapshot has failed.
    pub(super) fn review_snapshots(&mut self, at: Duration) {
        if let Some(change) = self.configs.last().filter(|_| !self.is_opaque) {
            self.due_snapshots.review(at, &change.config);
        }
    }
}

impl DueSnapshots {
    pub(super) fn on_change(&mut self) {
        self.unsaved += 1;
    }

    pub(super) fn on_stop(&mut self, at: Duration) {
        self.start_over(at);
        self.under_way.clear();
    }

    fn start_over(&mut self, at: Duration) {
        self.end_wait(at);
        (self.unsaved, self.saved_at, self.most_base_bytes) = (0, at, None);
    }

    fn on_taken(&mut self, at: Duration, id: SnapshotId, purpose: Purpose) {
        self.end_wait(at);
        self.under_way.push((id, purpose));
        if purpose == Purpose::Save {
            self.unsaved = 0;
        }
    }

    fn on_new_base(&mut self, disk_bytes: u64) {
        (self.most_base_bytes, self.increment_bytes) = (Some(disk_bytes), 0);
    }

    fn review(&mut self, at: Duration, config: &Config) {
        let is_waiting = |(_, wait): &(_, Range<Duration>)| wait.contains(&at);
        if !self.under_way.is_empty() || self.waits.last().is_some_and(is_waiting) {
            return;
        }
        let reached = config.save.iter().filter(|point| self.unsaved >= point.changes.max(1));
        let saves = reached.map(|it| (at.max(self.saved_at + it.after + ROUNDING), Purpose::Save));
        let rewrite = self.has_aof_grown(config).then_some((at, Purpose::Rewrite));
        let earliest = saves.chain(rewrite).min_by_key(|(since, _)| *since);
        self.end_wait(at);
        self.waits.extend(earliest.map(|(since, purpose)| (purpose, since..Duration::MAX)));
    }

    fn has_aof_grown(&self, config: &Config) -> bool {
        let percent = config.auto_aof_rewrite_percentage;
        self.most_base_bytes.filter(|_| percent > 0).is_some_and(|base| {
            let grown = base.saturating_add(base.saturating_mul(percent) / 100);
            self.increment_bytes > grown.max(config.auto_aof_rewrite_min_size)
        })
    }

    /// A wait that has not begun is dropped.
    fn end_wait(&mut self, at: Duration) {
        if let Some((purpose, wait)) = self.waits.pop_if(|(_, wait)| wait.end == Duration::MAX) {
            self.waits.extend((wait.start <= at).then_some((purpose, wait.start..at)));
        }
    }
}
