//! The files that `advise` writes. None takes the place of one that it reads.

use std::fs;
use std::path::{Path, PathBuf};

use lastwrite_advise::{Advice, FILE_HEADING, Failure};
use lastwrite_report::{advice, html, junit};

use super::Options;
use super::inputs::Inputs;
use crate::error::Kind;
use crate::{Error, files};

pub(super) fn check(options: &Options, inputs: &Inputs) -> Result<(), Error> {
    let mut taken = Vec::from_iter(inputs.paths.iter().flat_map(fs::canonicalize));
    let single = [&options.report, &options.junit, &options.write_config];
    for path in single.into_iter().flatten() {
        let whole = fs::canonicalize(path).or_else(|_| std::path::absolute(path));
        let whole = whole.map_err(Error::writing(path))?;
        if taken.contains(&whole) {
            return Err(Kind::OverwritesInput(path.clone()).into());
        }
        taken.push(whole);
    }
    let scenarios = options.write_scenarios.iter().flat_map(|folder| {
        Failure::ALL
            .into_iter()
            .flat_map(|failure| [false, true].map(|it| path(folder, failure, it)))
    });
    for path in options.write_config.iter().cloned().chain(scenarios).filter(|it| it.is_file()) {
        let old = fs::read(&path).map_err(Error::reading(&path))?;
        if !old.is_empty() && !old.starts_with(FILE_HEADING.as_bytes()) {
            return Err(Kind::Exists(path).into());
        }
    }
    if let Some(folder) = &options.write_scenarios {
        fs::create_dir_all(folder).map_err(Error::writing(folder))?;
    }
    single.into_iter().try_for_each(files::check_writable)
}

pub(super) fn write(options: &Options, name: &str, found: &Advice) -> Result<(), Error> {
    files::write(&options.report, || html::advice(name, found))?;
    files::write(&options.junit, || junit::advice(found))?;
    files::write(&options.write_config, || advice::config(found))?;
    let now = found.failures.iter().map(|it| (it, false));
    let then = found.recommended.iter().flat_map(|it| &it.failures).map(|it| (it, true));
    for (finding, is_changed) in now.chain(then) {
        if let (Some(folder), Ok(figures)) = (&options.write_scenarios, &finding.figures) {
            files::write(&Some(path(folder, finding.failure, is_changed)), || &figures.evidence)?;
        }
    }
    Ok(())
}

fn path(folder: &Path, failure: Failure, is_changed: bool) -> PathBuf {
    folder.join(format!("{}{}.toml", failure.name(), if is_changed { "-changed" } else { "" }))
}
