//! Why a command failed, in a form that can travel from the daemon to the user.

use std::fmt::Display;
use std::io;
use std::path::Path;

use lastwrite_scenario::printable;
use miette::Diagnostic;
use serde::{Deserialize, Serialize};

use crate::Error;

#[derive(Debug, Serialize, Deserialize, thiserror::Error, Diagnostic)]
#[error("{cause}")]
#[diagnostic(help("{next_step}"))]
pub struct Problem {
    cause: String,
    next_step: String,
}

pub(super) type Result<T, E = Problem> = std::result::Result<T, E>;

impl Problem {
    pub(super) fn new(cause: impl Display, next_step: impl Display) -> Self {
        Self { cause: printable(&cause.to_string()), next_step: printable(&next_step.to_string()) }
    }

    pub(super) fn using(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| {
            Self::new(
                format_args!("cannot use {}: {cause}", path.display()),
                "check the folder's permissions and the free space, or choose another with --dir",
            )
        }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self::new(&error, error.help().map(|help| help.to_string()).unwrap_or_default())
    }
}
