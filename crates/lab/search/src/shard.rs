//! One machine's share of a search, and the check that several shares make a whole.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Error;

const MOST_SHARDS: u64 = 10_000;

/// One machine's share of the runs. It parses from text such as `2/8`, which is every eighth run
/// from the second on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Shard {
    /// From 1.
    number: u64,
    count: u64,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum MergeError {
    #[error("{0} and {1} are not shards of one search")]
    Mismatched(String, String),
    #[error("{0} and {1} are both shard {2}")]
    Repeated(String, String, Shard),
    #[error("shard {0} is missing")]
    Missing(Shard),
    #[error("{0} lacks some of its runs; run its command again to finish it")]
    Unfinished(String),
}

/// What a file says of the search that it is a part of.
pub(crate) trait Part {
    fn is_of_same_search(&self, other: &Self) -> bool;
    fn shard(&self) -> Shard;
    fn is_finished(&self) -> bool;
}

impl Shard {
    /// All the runs.
    pub const WHOLE: Self = Self { number: 1, count: 1 };

    pub(crate) fn runs(self, total: u64) -> impl Iterator<Item = u64> {
        (self.number - 1..total).step_by(self.count as usize)
    }

    pub(crate) fn run_count(self, total: u64) -> u64 {
        total.saturating_sub(self.number - 1).div_ceil(self.count)
    }

    pub(crate) fn has(self, run: u64) -> bool {
        run % self.count == self.number - 1
    }

    pub(crate) fn check_size(self, runs: u64) -> Result<(), Error> {
        match self.count <= runs {
            true => Ok(()),
            false => Err(Error::TooFewRuns { runs, shards: self.count }),
        }
    }
}

/// Each part comes with the name of its file.
pub(crate) fn check_whole(parts: &[(String, impl Part)]) -> Result<(), MergeError> {
    let (first_name, first) = parts.first().ok_or(MergeError::Missing(Shard::WHOLE))?;
    let count = first.shard().count;
    let mut names = vec![None; count as usize];
    for (name, part) in parts {
        let shard = part.shard();
        if shard.count != count || !part.is_of_same_search(first) {
            return Err(MergeError::Mismatched(first_name.clone(), name.clone()));
        }
        if let Some(other) = names[shard.number as usize - 1].replace(name) {
            return Err(MergeError::Repeated(other.clone(), name.clone(), shard));
        }
        if !part.is_finished() {
            return Err(MergeError::Unfinished(name.clone()));
        }
    }
    match names.iter().position(Option::is_none) {
        Some(index) => Err(MergeError::Missing(Shard { number: index as u64 + 1, count })),
        None => Ok(()),
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = |(number, count): (&str, &str)| number.parse().ok().zip(count.parse().ok());
        match text.split_once('/').and_then(parse) {
            Some((number @ 1.., count @ ..=MOST_SHARDS)) if number <= count => {
                Ok(Self { number, count })
            }
            _ => {
                Err(format!("write K/N, such as 2/8, with K from 1 to N and N up to {MOST_SHARDS}"))
            }
        }
    }
}

impl TryFrom<String> for Shard {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Shard> for String {
    fn from(shard: Shard) -> Self {
        shard.to_string()
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shards_share_out_every_run_once() {
        for (total, count) in [(1, 1), (7, 3), (9, 3), (4, 4)] {
            let mut all = Vec::new();
            for shard in (1..=count).map(|number| Shard { number, count }) {
                assert_eq!(shard.runs(total).count() as u64, shard.run_count(total));
                assert!(shard.runs(total).all(|run| shard.has(run)));
                all.extend(shard.runs(total));
            }
            all.sort_unstable();
            assert!(all.into_iter().eq(0..total));
        }
    }
}
