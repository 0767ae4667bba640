use std::fmt;

use crate::Error;

/// What a job came to. It displays as the text that its command prints, without colours.
#[derive(Debug)]
pub struct Report {
    pub(crate) status: Status,
    pub(crate) text: String,
    pub(crate) json: String,
    pub(crate) error: Option<Error>,
    /// The error does not put the status in doubt.
    pub(crate) keeps_status: bool,
}

/// How a job ended. As a number, it is the exit status of `lastwrite`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Everything held.
    Passed = 0,
    /// An expectation failed, a promise was violated, a server disagrees or a file is damaged.
    Failed = 1,
    /// Some of the job could not be carried out.
    NotCarriedOut = 2,
    /// The machine was too busy for real processes to keep time.
    Inconclusive = 3,
}

impl Report {
    /// How the job ended.
    pub fn status(&self) -> Status {
        if self.error.is_some() && !self.keeps_status { Status::NotCarriedOut } else { self.status }
    }

    /// What kept the job from a full answer, such as an interruption. The rest still holds.
    pub fn error(&self) -> Option<&Error> {
        self.error.as_ref()
    }

    /// Every figure, exactly as the job's command prints it with `--json`.
    pub fn json(&self) -> &str {
        &self.json
    }

    /// The text with ANSI colours, for a terminal.
    pub fn styled(&self) -> &str {
        &self.text
    }

    pub(crate) fn new(status: Status, text: String, json: String) -> Self {
        Self { status, text, json, error: None, keeps_status: false }
    }
}

impl Status {
    pub(crate) fn of(has_failures: bool, has_errors: bool) -> Self {
        match (has_errors, has_failures) {
            (true, _) => Self::NotCarriedOut,
            (false, true) => Self::Failed,
            (false, false) => Self::Passed,
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        anstream::adapter::strip_str(&self.text).fmt(f)
    }
}
