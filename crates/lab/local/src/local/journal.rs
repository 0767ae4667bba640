//! The steps as they fired, merged with the servers' logs by the wall clock.

use std::time::{Duration, SystemTime};

use jiff::tz::TimeZone;
use lastwrite_history::Log;

use crate::member_folder::parse_log_line;
use crate::supervisor::Member;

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

    pub(super) fn merge(&self, members: &[Member]) -> Log {
        let steps = self.steps.iter().map(|(at, step)| (*at, "step".to_owned(), step.clone()));
        let mut lines: Vec<_> = steps.collect();
        let zone = TimeZone::system();
        for member in members {
            // A line without a time goes with the one before it.
            let mut at = self.zero;
            for line in member.folder.log_since(0).lines().filter(|line| !line.trim().is_empty()) {
                let text;
                (at, text) = parse(line, &zone).unwrap_or((at, line));
                lines.push((at, member.name.clone(), text.to_owned()));
            }
        }
        Log::merge(self.zero, lines.into_iter())
    }
}

fn parse<'a>(line: &'a str, zone: &TimeZone) -> Option<(Duration, &'a str)> {
    let (time, text) = parse_log_line(line)?;
    Some((zone.to_timestamp(time).ok()?.as_duration().try_into().ok()?, text))
}

fn since_epoch(time: SystemTime) -> Duration {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
}
