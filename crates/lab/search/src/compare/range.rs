//! The values that a figure took over some runs.

use std::fmt;

use serde::Serialize;

/// How a figure that a run could not tell is shown.
const UNKNOWN: &str = "unknown";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Range {
    /// Both are `None` if no run could tell the figure.
    pub min: Option<u64>,
    pub max: Option<u64>,
    /// Some run could not tell it.
    pub unknown: bool,
}

impl Range {
    pub fn of(counts: impl Iterator<Item = Option<u64>> + Clone) -> Self {
        let known = counts.clone().flatten();
        let unknown = counts.into_iter().any(|count| count.is_none());
        Self { min: known.clone().min(), max: known.max(), unknown }
    }

    /// Whether it has a value in common with a run's bounds.
    pub(crate) fn meets(self, [least, most]: [Option<u64>; 2]) -> bool {
        least.map_or(self.unknown, |_| self.min <= most && least <= self.max)
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.min.zip(self.max) {
            None => return f.write_str(UNKNOWN),
            Some((min, max)) if min == max => write!(f, "{min}")?,
            Some((min, max)) => write!(f, "{min}..{max}")?,
        }
        if self.unknown { write!(f, " or {UNKNOWN}") } else { Ok(()) }
    }
}
