//! `--server-bin`, for the commands that simulate.

use std::path::{Path, PathBuf};

use lastwrite::{Binaries, Error};

#[derive(clap::Args)]
pub(crate) struct ServerBins {
    /// Run this redis-server or valkey-server; with NAME=, only where the scenario has that `server`
    #[arg(long = "server-bin", value_name = "[NAME=]PATH")]
    pub(crate) arguments: Vec<PathBuf>,
}

impl ServerBins {
    pub(crate) fn examine(&self) -> Result<Binaries, Error> {
        self.arguments.iter().try_fold(Binaries::default(), |binaries, argument| {
            match split_name(argument) {
                Some((name, path)) => binaries.with_named(name, path),
                None => binaries.with(argument),
            }
        })
    }
}

/// A path with `=` in it is told from a name by a `/` before that, as in `./a=b`.
pub(crate) fn split_name(argument: &Path) -> Option<(&str, &str)> {
    argument.to_str()?.split_once('=').filter(|(name, _)| !name.is_empty() && !name.contains('/'))
}
