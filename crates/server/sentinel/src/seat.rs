//! What a `lossless` member says of itself, and how far it has come with us in an election.

use std::time::Duration;

use lastwrite_config::{Epoch, Member, Membership};

use crate::connections::ConnectionId;
use crate::report::Report;

#[derive(Clone)]
pub(crate) struct Seat {
    pub(crate) name: Member,
    pub(crate) members: Membership,
    pub(crate) fence: Epoch,
    /// Of its log.
    pub(crate) epoch: Epoch,
    pub(crate) offset: u64,
    pub(crate) counts: bool,
    /// The epoch of its fence.
    pub(crate) leads: bool,
    /// How long it has led without a majority.
    pub(crate) cut_off_for: Duration,
}

impl Seat {
    pub(crate) fn of(report: &Report) -> Option<Self> {
        let epoch = |name| Epoch::parse(report.get(name)?.as_bytes());
        Some(Self {
            name: Member::parse(report.get("lossless_self")?)?,
            members: Membership::parse(report.get("lossless_members")?).ok()?,
            fence: epoch("lossless_fence")?,
            epoch: epoch("lossless_epoch")?,
            offset: report.number("lossless_offset")?,
            counts: report.get("lossless_counts")? == "1",
            leads: report.get("lossless_state")? == "leading",
            cut_off_for: Duration::from_millis(report.number("lossless_cut_off_ms").unwrap_or(0)),
        })
    }

    pub(crate) fn has_log(&self) -> bool {
        self.epoch > Epoch::default()
    }
}

/// It holds for one connection only: a member that has restarted may have lost its disk.
#[derive(Clone, Copy)]
pub(crate) struct Pledge {
    pub(crate) epoch: Epoch,
    pub(crate) wire: ConnectionId,
    pub(crate) stage: Stage,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    Asked,
    Granted,
    /// Its seat was read after it had granted the epoch.
    Described,
    AskedAgain,
    Confirmed,
}
