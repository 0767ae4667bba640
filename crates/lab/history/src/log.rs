//! What the nodes logged and what the world did to them, in one sequence.

use std::fmt;
use std::time::Duration;

/// Prints a line for each entry, with seconds from time zero.
#[derive(Clone, Debug, Default)]
pub struct Log {
    pub zero: Duration,
    /// Each has a time, a source and a text.
    pub lines: Vec<(Duration, String, String)>,
}

impl Log {
    /// Sorts lines that were written in several places.
    pub fn merge(zero: Duration, lines: impl Iterator<Item = (Duration, String, String)>) -> Self {
        let mut lines: Vec<_> = lines.collect();
        lines.sort_by_key(|(at, ..)| *at);
        Self { zero, lines }
    }
}

impl fmt::Display for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.lines.iter().map(|(_, source, _)| source.len()).max().unwrap_or(0);
        for (at, source, text) in &self.lines {
            let seconds = at.as_secs_f64() - self.zero.as_secs_f64();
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
