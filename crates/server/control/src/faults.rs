//! The faults of one process. The control plane's thread sets them, and the other threads meet them.

use std::fs::File;
use std::path::Path;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Duration;
use std::{fmt, io};

use jiff::Timestamp;
use lastwrite_disk::DiskFault;
use lastwrite_proto as proto;
use tokio::sync::Notify;

use crate::gate::Gate;
use crate::volume::{Fsync, Volume};

/// The protocol has its own names for the disk's faults.
pub(crate) const DISK_FAULTS: [(proto::DiskFault, DiskFault); 3] = [
    (proto::DiskFault::StallFsync, DiskFault::StallFsync),
    (proto::DiskFault::FailFsync, DiskFault::FailFsync),
    (proto::DiskFault::Full, DiskFault::Full),
];

pub(crate) struct Faults {
    pub(crate) gate: Gate,
    pub(crate) clock_stepped: Notify,
    /// This copies the volume's figure, so that reading the clock need not wait for the disk.
    clock_offset_ms: AtomicI64,
    /// It is locked throughout each change, so that a power cut falls between two of them.
    volume: Mutex<Volume>,
    impaired: Condvar,
}

impl Faults {
    pub(crate) fn open(dir: &Path) -> io::Result<Self> {
        let volume = Volume::open(dir)?;
        Ok(Self {
            gate: Gate::default(),
            clock_stepped: Notify::new(),
            clock_offset_ms: volume.record.clock_offset_ms.into(),
            volume: Mutex::new(volume),
            impaired: Condvar::new(),
        })
    }

    // For the control plane

    pub(crate) fn impair(&self, fault: DiskFault, span: Option<Duration>) -> io::Result<()> {
        let impaired = self.volume().impair(fault, span);
        self.impaired.notify_all();
        impaired
    }

    pub(crate) fn disk_faults(&self) -> Vec<proto::DiskFault> {
        let in_force = |(name, fault)| self.volume().time_left(fault).map(|_| name);
        DISK_FAULTS.into_iter().filter_map(in_force).collect()
    }

    pub(crate) fn delay_fsync(&self, delay: Duration) -> io::Result<()> {
        let mut volume = self.volume();
        volume.record.fsync_delay = delay;
        volume.save()
    }

    pub(crate) fn fsync_delay(&self) -> Duration {
        self.volume().record.fsync_delay
    }

    /// Returns false, and changes nothing, if the clock would leave the calendar.
    pub(crate) fn step_clock(&self, by_ms: i64) -> io::Result<bool> {
        let offset_ms = self.clock_offset_ms().saturating_add(by_ms);
        let shown_ms = Timestamp::now().as_millisecond().saturating_add(offset_ms);
        if !(0..=Timestamp::MAX.as_millisecond()).contains(&shown_ms) {
            return Ok(false);
        }
        let mut volume = self.volume();
        volume.record.clock_offset_ms = offset_ms;
        volume.save()?;
        self.clock_offset_ms.store(offset_ms, Relaxed);
        self.clock_stepped.notify_waiters();
        // For a sleeper that has read the old clock, and is not yet asleep.
        self.clock_stepped.notify_one();
        Ok(true)
    }

    pub(crate) fn clock_offset_ms(&self) -> i64 {
        self.clock_offset_ms.load(Relaxed)
    }

    /// No change is made, and no fsync counts, after this.
    pub(crate) fn cut_power(&self, tear_seed: Option<u64>) -> io::Result<()> {
        self.gate.close_permanently();
        self.volume().cut_power(tear_seed)
    }

    // For the process

    /// Returns the volume, once the process may change it.
    pub(crate) fn change(&self) -> MutexGuard<'_, Volume> {
        loop {
            self.gate.pass();
            let volume = self.volume();
            if self.gate.is_open() {
                return volume;
            }
        }
    }

    /// Waits out any delay or stall, and then has `sync` make the real call on `file`.
    pub(crate) fn fsync(
        &self,
        fsync: Fsync,
        file: &File,
        sync: fn(&File) -> io::Result<()>,
    ) -> io::Result<()> {
        let synced = self.await_medium().and_then(|()| sync(file));
        self.change().end_fsync(fsync, file, synced)
    }

    fn await_medium(&self) -> io::Result<()> {
        let delay = self.fsync_delay();
        std::thread::sleep(delay);
        let mut volume = self.volume();
        while let Some(left) = volume.time_left(DiskFault::StallFsync) {
            volume = self.impaired.wait_timeout(volume, left).expect("a panic ends the process").0;
        }
        match volume.time_left(DiskFault::FailFsync) {
            Some(_) => Err(rustix::io::Errno::IO.into()),
            None => Ok(()),
        }
    }

    fn volume(&self) -> MutexGuard<'_, Volume> {
        self.volume.lock().expect("a panic ends the process")
    }
}

impl fmt::Display for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let disk = self.disk_faults().into_iter().map(|fault| fault.as_str_name().to_owned());
        let offset_ms = self.clock_offset_ms();
        let clock = (offset_ms != 0).then(|| format!("a clock offset of {offset_ms} ms"));
        let delay = self.fsync_delay();
        let delay = (!delay.is_zero()).then(|| format!("an fsync delay of {delay:?}"));
        let all: Vec<_> = disk.chain(delay).chain(clock).collect();
        if all.is_empty() { f.write_str("none") } else { f.write_str(&all.join(", ")) }
    }
}
