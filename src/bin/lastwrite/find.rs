//! What an argument stands for: a file, a folder of files, or a built-in scenario.

use std::fs;
use std::path::{Path, PathBuf};

use lastwrite_scenario::Source;

use crate::failure::Failure;

pub(crate) fn sources(argument: &Path) -> Result<Vec<Source>, Failure> {
    if argument.is_dir() {
        let mut files = Vec::new();
        collect_files(argument, &mut files)?;
        if files.is_empty() {
            return Err(Failure::EmptyFolder(argument.to_owned()));
        }
        files.sort();
        return files.iter().map(|file| Ok(Source::file(file)?)).collect();
    }
    Ok(vec![source(argument)?])
}

/// For a command that takes one scenario.
pub(crate) fn source(argument: &Path) -> Result<Source, Failure> {
    Ok(match argument.to_str() {
        Some(name) if !name.contains(['/', '.']) && !argument.exists() => Source::builtin(name)?,
        _ => Source::file(argument)?,
    })
}

/// Skips hidden entries, and links to folders, which could form a loop.
fn collect_files(folder: &Path, files: &mut Vec<PathBuf>) -> Result<(), Failure> {
    let unreadable = |cause| Failure::Read(folder.to_owned(), cause);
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
