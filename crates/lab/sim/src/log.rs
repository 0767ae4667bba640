//! What the nodes logged and what the world did to them, in one sequence.

use std::fmt;
use std::time::Duration;

use lastwrite_scenario::Scenario;

use crate::timeline::Moment;
use crate::witness::{Sight, Witness};

/// Prints a line for each entry, with seconds from time zero.
#[derive(Clone, Debug, Default)]
pub struct Log {
    zero: Moment,
    entries: Vec<Entry>,
}

#[derive(Clone, Debug)]
struct Entry {
    at: Moment,
    source: String,
    text: String,
}

impl Log {
    /// Of lines that were written elsewhere, each with its time and its source.
    pub fn merge(zero: Duration, lines: impl Iterator<Item = (Duration, String, String)>) -> Self {
        let entries = lines.map(|(at, source, text)| Entry { at: Moment(at), source, text });
        let mut entries: Vec<_> = entries.collect();
        entries.sort_by_key(|entry| entry.at);
        Self { zero: Moment(zero), entries }
    }
}

impl Witness for Log {
    fn see(&mut self, scenario: &Scenario, at: Duration, sight: Sight<'_>) {
        if let Sight::TimeZero = sight {
            self.zero = Moment(at);
        } else if let Some((source, text)) = sight.line(scenario) {
            self.entries.push(Entry { at: Moment(at), source: source.to_owned(), text });
        }
    }
}

impl fmt::Display for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.entries.iter().map(|entry| entry.source.len()).max().unwrap_or(0);
        for Entry { at, source, text } in &self.entries {
            let seconds = at.0.as_secs_f64() - self.zero.0.as_secs_f64();
            // A line may quote what a scenario sent.
            let text = text.replace(char::is_control, "\u{fffd}");
            writeln!(f, "{seconds:8.3}  {source:width$}  {text}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_count_from_time_zero_and_hold_no_control_characters() {
        let at = Duration::from_millis;
        let lines = [(at(0), "a", "early"), (at(1502), "step", "two\nlines")];
        let lines = lines.into_iter().map(|(at, source, text)| (at, source.into(), text.into()));
        let log = Log::merge(at(1500), lines);
        assert_eq!(log.to_string(), "  -1.500  a     early\n   0.002  step  two\u{fffd}lines\n");
    }
}
