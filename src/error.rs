use lastwrite_scenario::LoadError;
use miette::Diagnostic;

/// A scenario that is wrong, or a run that could not be carried out. The message says which.
///
/// Lost writes, failed expectations and violations are not errors: they are in the
/// [`Outcome`](crate::Outcome).
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
}

impl Error {
    pub(crate) fn new(message: String) -> Self {
        Self { message }
    }

    pub(crate) fn loading(error: LoadError) -> Self {
        let help = error.help().map(|help| format!(" ({help})")).unwrap_or_default();
        Self { message: format!("{error}{help}") }
    }

    pub(crate) fn running(error: lastwrite_sim::RunError) -> Self {
        Self { message: error.to_string() }
    }
}
