//! This Sentinel's last vote in one group.

use lastwrite_config::{Epoch, SentinelId};

pub(crate) struct Ballot {
    epoch: Epoch,
    /// The file keeps only the epoch, which is enough to prevent a second vote.
    leader: Option<SentinelId>,
    /// Until it is saved, a crash could erase the vote. So it is neither told nor counted.
    is_saved: bool,
}

impl Ballot {
    pub(crate) fn from_file(epoch: Epoch) -> Self {
        Self { epoch, leader: None, is_saved: true }
    }

    pub(crate) fn epoch(&self) -> Epoch {
        self.epoch
    }

    pub(crate) fn is_saved(&self) -> bool {
        self.is_saved
    }

    pub(crate) fn saved_leader(&self) -> Option<&SentinelId> {
        self.leader.as_ref().filter(|_| self.is_saved)
    }

    pub(crate) fn cast(&mut self, epoch: Epoch, leader: SentinelId) {
        assert!(epoch > self.epoch, "a vote in epoch {epoch} follows one in {}", self.epoch);
        *self = Self { epoch, leader: Some(leader), is_saved: false };
    }

    /// Returns whether the vote was waiting for this.
    pub(crate) fn mark_saved(&mut self) -> bool {
        !std::mem::replace(&mut self.is_saved, true)
    }

    pub(crate) fn forget_leader(&mut self) {
        self.leader = None;
    }
}
