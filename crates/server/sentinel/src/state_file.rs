//! What the Sentinel's file holds, and whether it has to be written again.

use lastwrite_config::{Epoch, SentinelFile};

#[derive(Default)]
pub(crate) struct StateFile {
    /// This is false at boot, since the first save shows that the file can be written.
    is_current: bool,
    /// The runtime is writing this.
    saving: Option<SentinelFile>,
    /// This process has made this durable.
    stored: Option<SentinelFile>,
}

impl StateFile {
    /// The file will be written at the end of the turn, before any more bytes leave.
    pub(crate) fn mark_stale(&mut self) {
        self.is_current = false;
    }

    pub(crate) fn is_stale(&self) -> bool {
        !self.is_current
    }

    pub(crate) fn is_saving(&self) -> bool {
        self.saving.is_some()
    }

    pub(crate) fn was_ever_saved(&self) -> bool {
        self.stored.is_some()
    }

    /// The epoch of the last vote in this group that a restart would remember.
    pub(crate) fn stored_vote(&self, group: &str) -> Option<Epoch> {
        Some(self.stored.as_ref()?.groups.get(group)?.leader_epoch)
    }

    pub(crate) fn begin_save(&mut self, file: &SentinelFile) {
        if let Some(stored) = &self.stored {
            assert!(file.current_epoch >= stored.current_epoch, "the current epoch has fallen");
            assert_eq!(file.id, stored.id, "the Sentinel's id has changed");
        }
        (self.is_current, self.saving) = (true, Some(file.clone()));
    }

    pub(crate) fn end_save(&mut self, is_durable: bool) {
        let file = self.saving.take().expect("`saved` answers an `Action::Save`");
        if is_durable {
            self.stored = Some(file);
        }
    }
}
