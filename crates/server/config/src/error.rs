//! What was wrong with a configuration, and where.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use crate::syntax::Refusal;
use crate::table;

/// Lines are cut to this many characters in messages.
const MAX_SHOWN_LEN: usize = 120;
const MAX_TYPOS: usize = 2;

/// A configuration that cannot be used. The message holds no password and no control character.
#[derive(Debug)]
pub struct Error {
    /// Where the fault is, and the text found there.
    place: Option<(String, String)>,
    problem: Problem,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Problem {
    #[error("unknown directive '{name}'{}", suggestion(*.nearest))]
    Unknown { name: String, nearest: Option<&'static str> },
    #[error("{0}")]
    Refused(Refusal),
    #[error("cannot read {}: {cause}", printable_path(.path))]
    Unreadable { path: PathBuf, cause: io::Error },
}

impl Problem {
    pub(crate) fn unknown(word: &[u8]) -> Self {
        let word = String::from_utf8_lossy(word);
        let nearest = table::nearest(leading_name(&word));
        Self::Unknown { name: without_secrets(&word), nearest }
    }

    /// Directives of other releases resemble those of 7.2 too, but not this closely.
    pub(crate) fn is_misspelling(&self) -> bool {
        matches!(self, Self::Unknown { name, nearest: Some(meant) }
            if strsim::damerau_levenshtein(&name.to_ascii_lowercase(), meant) <= MAX_TYPOS)
    }

    pub(crate) fn refused(reason: impl Into<Refusal>) -> Self {
        Self::Refused(reason.into())
    }

    pub(crate) fn in_file(self, file: &Path, line_number: usize, line: &[u8]) -> Error {
        self.at(format!("{}, line {line_number}", printable_path(file)), line)
    }

    pub(crate) fn in_flag(self, words: &[Vec<u8>]) -> Error {
        self.at("command line".into(), &words.join(&b' '))
    }

    fn at(self, place: String, line: &[u8]) -> Error {
        let line = without_secrets(String::from_utf8_lossy(line).trim());
        Error { place: Some((place, line)), problem: self }
    }
}

impl Error {
    pub(crate) fn into_problem(self) -> Problem {
        self.problem
    }

    /// Keeps the place and the cause, but of the line's words only a directive's name.
    pub(crate) fn without_text(self) -> Self {
        let problem = match self.problem {
            Problem::Unknown { .. } if !self.problem.is_misspelling() => {
                Problem::refused("unknown directive")
            }
            other => other,
        };
        let name = |line: &str| Some(table::find(leading_name(line).as_bytes())?.name);
        let shorten = |line: String| name(&line).map_or("...".into(), |name| format!("{name} ..."));
        Self { place: self.place.map(|(place, line)| (place, shorten(line))), problem }
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self { place: None, problem }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Some((place, line)) => write!(f, "{place}: '{line}': {}", self.problem),
            None => self.problem.fmt(f),
        }
    }
}

impl std::error::Error for Error {}

fn suggestion(nearest: Option<&str>) -> String {
    nearest.map(|name| format!("; did you mean '{name}'?")).unwrap_or_default()
}

/// The start of a line, as far as it could be the name of a directive.
fn leading_name(line: &str) -> &str {
    let in_name = |c: char| c.is_alphanumeric() || c == '-' || c == '_';
    line.split(|c| !in_name(c)).next().unwrap_or_default()
}

/// Cuts a line down to its name if it might hold a password, even under a misspelt name.
fn without_secrets(line: &str) -> String {
    let name = leading_name(line);
    let meant = table::nearest(name).unwrap_or_default();
    let clues = format!("{meant} {line}").to_ascii_lowercase();
    let secret =
        ["pass", "auth", "token", "user", "rename", "loadmodule"].iter().any(|c| clues.contains(c));
    if secret && name != line { format!("{} ...", printable(name)) } else { printable(line) }
}

fn printable(text: &str) -> String {
    let cut = text.chars().nth(MAX_SHOWN_LEN).map_or("", |_| "...");
    escape_controls(text.chars().take(MAX_SHOWN_LEN)) + cut
}

fn printable_path(path: &Path) -> String {
    escape_controls(path.to_string_lossy().chars())
}

fn escape_controls(text: impl Iterator<Item = char>) -> String {
    text.map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}
