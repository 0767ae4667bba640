//! The faults that last for a while.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{PAGE_BYTES, Time};

/// This is longer than any run, and short enough to add to any time.
const FOR_EVER: Duration = Duration::from_secs(u32::MAX as u64);

/// A new variant does nothing until both disks ask for it: the simulator's `SimDisk`, and the
/// control plane's `Faults` or `Volume`. The control plane also needs it in `control.proto` and in
/// `DISK_FAULTS`, and the compiler does not check that list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DiskFault {
    StallFsync,
    FailFsync,
    Full,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Faults<T> {
    stalled_until: Option<T>,
    failing_until: Option<T>,
    full_until: Option<T>,
}

impl<T> Default for Faults<T> {
    fn default() -> Self {
        Self { stalled_until: None, failing_until: None, full_until: None }
    }
}

impl<T: Time> Faults<T> {
    /// Without a `span` the fault lasts for ever.
    pub fn inject(&mut self, fault: DiskFault, span: Option<Duration>, now: T) {
        let end = self.end(fault);
        *end = (*end).max(Some(now + span.unwrap_or(FOR_EVER).min(FOR_EVER)));
    }

    pub fn lift(&mut self, fault: DiskFault) {
        *self.end(fault) = None;
    }

    /// Returns when the fault ends, if it is in force.
    pub fn until(mut self, fault: DiskFault, now: T) -> Option<T> {
        self.end(fault).filter(|end| now < *end)
    }

    pub fn has(self, fault: DiskFault, now: T) -> bool {
        self.until(fault, now).is_some()
    }

    /// Returns how many of the `wanted` bytes can be appended to a file of `len` bytes. A full disk
    /// still has room in the last page of each file.
    pub fn room(self, len: u64, wanted: usize, now: T) -> usize {
        let in_last_page = (len.next_multiple_of(PAGE_BYTES) - len) as usize;
        if self.has(DiskFault::Full, now) { wanted.min(in_last_page) } else { wanted }
    }

    fn end(&mut self, fault: DiskFault) -> &mut Option<T> {
        match fault {
            DiskFault::StallFsync => &mut self.stalled_until,
            DiskFault::FailFsync => &mut self.failing_until,
            DiskFault::Full => &mut self.full_until,
        }
    }
}
