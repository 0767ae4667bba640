use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use lastwrite_scenario::{Named, printable};

/// What a run lost, and whether it went as its scenario expects.
///
/// It displays as the verdict and its reasons, in plain words.
#[derive(Clone, Debug)]
pub struct Outcome(pub(crate) lastwrite_verdict::Outcome);

impl Outcome {
    /// Whether every expectation held, with no violation but those expected.
    pub fn passed(&self) -> bool {
        self.0.passed
    }

    /// How many writes the clients were told had succeeded.
    pub fn acknowledged(&self) -> u64 {
        self.0.writes.acknowledged
    }

    /// How many acknowledged writes the surviving master lacks, if that is known exactly.
    ///
    /// It is `None` if nothing was [checked](Self::unchecked), or if a write is undecided.
    pub fn lost(&self) -> Option<u64> {
        self.0.writes.exactly_lost()
    }

    /// From the writes that are known to be lost, up to those and all that are undecided.
    pub fn lost_range(&self) -> RangeInclusive<u64> {
        let lost = self.0.writes.lost.unwrap_or_default();
        lost..=lost + self.0.writes.undecided
    }

    /// How many of the lost writes WAIT or WAITAOF had confirmed, if that is known exactly.
    pub fn confirmed_lost(&self) -> Option<u64> {
        self.0.writes.exactly_confirmed_lost()
    }

    /// Why no write could be checked, as when there is no master or none was acknowledged.
    pub fn unchecked(&self) -> Option<&str> {
        self.0.unchecked.as_deref()
    }

    /// The name of the surviving master, if there is one that could be read.
    pub fn master(&self) -> Option<&str> {
        self.0.master.as_deref()
    }

    /// How many writes were answered with an error.
    pub fn rejected(&self) -> u64 {
        self.0.writes.rejected
    }

    /// The writes that took effect twice because a client sent them again, unless that is not known.
    pub fn duplicated(&self) -> Option<u64> {
        self.0.writes.duplicated
    }

    /// The longest time in which clients wanted to write and none was acknowledged. It is `None` if
    /// nobody wanted to write.
    pub fn longest_outage(&self) -> Option<Duration> {
        self.0.outage.as_ref().map(|outage| Duration::from_millis(outage.of_all.longest_ms))
    }

    /// The sum of all such times.
    pub fn total_outage(&self) -> Option<Duration> {
        self.0.outage.as_ref().map(|outage| Duration::from_millis(outage.of_all.total_ms))
    }

    /// Each cause of loss, such as `"not-fsynced"`, with the number of writes that it took.
    pub fn causes(&self) -> impl Iterator<Item = (&str, u64)> {
        self.0.causes.iter().map(|(cause, &lost)| (cause.name(), lost))
    }

    /// Each broken promise: its kind, such as `"durability"`, and what was seen.
    pub fn violations(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.violations.iter().map(|violation| (violation.kind.name(), violation.detail.as_str()))
    }

    /// Each expectation that did not hold, in plain words.
    pub fn failed_expectations(&self) -> impl Iterator<Item = &str> {
        self.0.failed_expectations.iter().map(String::as_str)
    }

    /// The whole outcome, exactly as `lastwrite run --json` prints it.
    pub fn to_json(&self) -> String {
        lastwrite_report::json::pretty(&self.0)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.0.sentences().join(" ")))
    }
}
