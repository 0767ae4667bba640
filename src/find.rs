//! What an argument stands for: a file, a folder of files, or a built-in scenario.

use std::fs;
use std::path::{Path, PathBuf};

use lastwrite_scenario::{Overrides, Setting, Source};

use crate::error::Kind;
use crate::{Error, Scenario};

impl Scenario {
    /// Takes an argument as the command line does: for a file, or else for a built-in's name.
    ///
    /// The settings are laid over it all at once, like `--set`. It is checked only by the job that
    /// takes it, since a sweep's axes may yet complete it.
    pub fn find(argument: impl AsRef<Path>, settings: &[(String, String)]) -> Result<Self, Error> {
        let path = argument.as_ref();
        let source = match path.to_str() {
            Some(name) if !name.contains(['/', '.']) && !path.exists() => Source::builtin(name)?,
            _ => Source::file(path)?,
        };
        let settings =
            settings.iter().cloned().map(|(key, value)| Setting { key, value }).collect();
        Ok(Self { source, overrides: Overrides { settings, ..Overrides::default() } })
    }

    /// Like [`Self::find`], but a folder stands for all the `.toml` files in it, at any depth.
    pub fn find_all(
        argument: impl AsRef<Path>,
        settings: &[(String, String)],
    ) -> Result<Vec<Self>, Error> {
        let (path, mut files) = (argument.as_ref(), Vec::new());
        if !path.is_dir() {
            return Ok(vec![Self::find(path, settings)?]);
        }
        collect_files(path, &mut files)?;
        if files.is_empty() {
            return Err(Kind::EmptyFolder(path.to_owned()).into());
        }
        files.sort();
        files.iter().map(|file| Self::find(file, settings)).collect()
    }
}

/// Skips hidden entries, and links to folders, which could form a loop.
fn collect_files(folder: &Path, files: &mut Vec<PathBuf>) -> Result<(), Error> {
    let unreadable = &Error::reading(folder);
    for entry in fs::read_dir(folder).map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        let path = entry.path();
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        }
        if entry.file_type().map_err(unreadable)?.is_dir() {
            collect_files(&path, files)?;
        } else if path.extension().is_some_and(|suffix| suffix.eq_ignore_ascii_case("toml")) {
            files.push(path);
        }
    }
    Ok(())
}
