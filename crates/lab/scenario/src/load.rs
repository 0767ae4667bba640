//! From a TOML file to a [`Scenario`], or to an error that says where and why.
//!
//! The text is parsed, `overrides` are laid over it, `shape` checks the result against the schema
//! of the `raw` types, and `resolve` turns those into the model. Every value keeps its place in
//! the file, or the flag it came from, until the last check has passed.

mod apps;
mod clients;
mod cluster;
mod dataset;
mod error;
mod groups;
mod lifecycle;
mod lossless;
mod nodes;
mod overrides;
mod passwords;
mod profile;
mod programs;
mod quantity;
mod raw;
mod resolve;
mod scope;
mod sentinels;
mod shape;
mod steps;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml::de::{DeTable, DeValue, ValueDeserializer};

pub use self::apps::Span;
pub use self::error::{LoadError, printable};
use self::error::{Problem, did_you_mean, quoted};
pub use self::overrides::{Overrides, Setting};
pub(crate) use self::raw::Text;
pub use self::raw::json_schema;
use crate::{Builtin, Scenario, limits};

/// The text of a scenario, and where it came from.
#[derive(Clone, Debug)]
pub struct Source {
    name: String,
    /// The file's path, or a built-in scenario's name.
    origin: PathBuf,
    text: String,
}

impl Source {
    pub fn text(name: &str, text: &str) -> Self {
        Self { name: name.to_owned(), origin: name.into(), text: text.to_owned() }
    }

    pub fn file(path: &Path) -> Result<Self, LoadError> {
        let unreadable = |cause| LoadError::new(format!("{}: {cause}", path.display()), None);
        let bytes =
            read_at_most(path, limits::FILE_BYTES).map_err(|e| unreadable(e.to_string()))?;
        let text = String::from_utf8(bytes)
            .map_err(|_| unreadable("not UTF-8 text, which TOML must be".to_owned()))?;
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self { name, origin: path.to_owned(), text })
    }

    pub fn builtin(name: &str) -> Result<Self, LoadError> {
        let all = Builtin::all();
        if let Some(builtin) = all.iter().find(|builtin| builtin.name == name) {
            return Ok(Self::text(builtin.name, builtin.text));
        }
        let guess = did_you_mean(name, all.iter().map(|builtin| builtin.name));
        let help = guess.unwrap_or_else(|| "`lastwrite list` shows the built-in ones".to_owned());
        Err(LoadError::new(format!("no scenario is named {}", quoted(name)), Some(help)))
    }

    /// The argument that makes `lastwrite run` find this scenario.
    pub fn origin(&self) -> &Path {
        &self.origin
    }

    pub fn toml(&self) -> &str {
        &self.text
    }

    pub fn load(&self, overrides: &Overrides) -> Result<Scenario, LoadError> {
        self.check(overrides).map_err(|problem| {
            match overrides.setting_at(problem.span.start, &self.text) {
                Some(setting) => problem.in_flag(&self.origin, setting),
                None => problem.in_file(&self.origin, &self.text),
            }
        })
    }

    fn check(&self, overrides: &Overrides) -> Result<Scenario, Problem> {
        let table = DeTable::parse(&self.text)?;
        let mut document = toml::Spanned::new(0..0, DeValue::Table(table.into_inner()));
        overrides.apply(document.get_mut(), &self.text)?;
        shape::check(&document)?;
        let raw = raw::Scenario::deserialize(ValueDeserializer::from(document))?;
        let folder = self.origin.parent().unwrap_or(Path::new(""));
        let mut scenario = resolve::scenario(&raw, &self.name, folder, overrides)?;
        scenario.reseed(overrides.seed.unwrap_or(scenario.seed));
        Ok(scenario)
    }
}

/// Stops early, so that an endless file such as a device is refused too.
pub fn read_at_most(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(io::Error::other(format!("larger than the limit of {} MiB", limit >> 20)));
    }
    Ok(bytes)
}
