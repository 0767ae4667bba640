//! The steps as they fired, merged with the servers' logs by the wall clock.

use std::time::{Duration, SystemTime};

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use lastwrite_sim::Log;

use crate::Member;

pub(super) struct Journal {
    zero: Duration,
    steps: Vec<(Duration, String)>,
}

impl Journal {
    pub(super) fn new() -> Self {
        Self { zero: since_epoch(SystemTime::now()), steps: Vec::new() }
    }

    pub(super) fn mark_time_zero(&mut self) {
        self.zero = since_epoch(SystemTime::now());
    }

    pub(super) fn note(&mut self, step: String) {
        self.steps.push((since_epoch(SystemTime::now()), step));
    }

    pub(super) fn merge<'a>(&self, members: impl Iterator<Item = &'a Member>) -> Log {
        let steps = self.steps.iter().map(|(at, step)| (*at, "step".to_owned(), step.clone()));
        let mut lines: Vec<_> = steps.collect();
        let zone = TimeZone::system();
        for member in members {
            // A line without a time goes with the one before it.
            let mut at = self.zero;
            for line in member.log_since(0).lines().filter(|line| !line.trim().is_empty()) {
                let text;
                (at, text) = parse(line, &zone).unwrap_or((at, line));
                lines.push((at, member.name.clone(), text.to_owned()));
            }
        }
        Log::merge(self.zero, lines.into_iter())
    }
}

/// A line such as `71:M 05 Jan 2025 10:00:00.123 * Ready`.
fn parse<'a>(line: &'a str, zone: &TimeZone) -> Option<(Duration, &'a str)> {
    let (time, rest) =
        line.split_once(' ')?.1.split_at_checked("05 Jan 2025 10:00:00.123".len())?;
    let time = zone.to_timestamp(DateTime::strptime("%d %b %Y %H:%M:%S%.f", time).ok()?).ok()?;
    Some((Duration::from_millis(time.as_millisecond().try_into().ok()?), rest.get(" * ".len()..)?))
}

fn since_epoch(time: SystemTime) -> Duration {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
}
