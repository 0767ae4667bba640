//! How large a scenario may be. Past these, a run would exhaust memory or patience.

use std::ops::RangeInclusive;
use std::time::Duration;

const MIB: u64 = 1 << 20;

pub(crate) const FILE_BYTES: u64 = MIB;
pub(crate) const RDB_BYTES: u64 = 256 * MIB;

pub(crate) const NODES: usize = 16;
pub(crate) const SENTINELS: usize = 9;
pub(crate) const CLIENTS: usize = 64;
pub(crate) const STEPS: usize = 1_000;
/// A step counts for each time that it fires, and for each node or link that it then strikes.
pub(crate) const ACTIONS: usize = 100_000;
pub(crate) const GROUPS: usize = 64;
pub(crate) const NAME_LENGTH: usize = 32;

pub(crate) const RATE: u32 = 100_000;
pub(crate) const VALUE_BYTES: RangeInclusive<u64> = 1..=16 * MIB;
/// The audit remembers every write of every client.
pub(crate) const TOTAL_WRITES: u64 = 2_000_000;
pub(crate) const TOTAL_VALUE_BYTES: u64 = 512 * MIB;
pub(crate) const TRAFFIC_BYTES: u64 = 64 * MIB;
pub(crate) const DATASET_BYTES: RangeInclusive<u64> = 4 * MIB..=256 * 1024 * MIB;
pub(crate) const BANDWIDTH: RangeInclusive<u64> = 1_000..=MIB * MIB;

const MILLISECOND: Duration = Duration::from_millis(1);

/// The duration, a timeout, the length of a fault.
pub(crate) const SPAN: RangeInclusive<Duration> = MILLISECOND..=Duration::from_hours(1);
/// A time, or a wait that may be skipped.
pub(crate) const OFFSET: RangeInclusive<Duration> = Duration::ZERO..=Duration::from_hours(1);
pub(crate) const TICK: RangeInclusive<Duration> = MILLISECOND..=Duration::from_millis(100);
/// Without latency a message could arrive before it was sent.
pub(crate) const LATENCY: RangeInclusive<Duration> = MILLISECOND..=Duration::from_secs(10);
pub(crate) const FSYNC: RangeInclusive<Duration> = Duration::ZERO..=Duration::from_mins(1);
pub(crate) const CLOCK_STEP: RangeInclusive<Duration> =
    MILLISECOND..=Duration::from_hours(365 * 24);
