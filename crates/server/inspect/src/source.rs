//! From a path to the files that a server would load.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use lastwrite_format::aof::Manifest;
use serde::Serialize;

use crate::part::{Ending, Part, name_of};
use crate::{Damage, Error};

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Rdb,
    Aof,
}

pub(crate) struct Source {
    pub(crate) kind: Kind,
    /// The file, or the folder.
    pub(crate) place: PathBuf,
    pub(crate) listing: Option<Listing>,
    pub(crate) parts: Vec<Part>,
    pub(crate) damage: Option<Damage>,
}

/// A manifest, and the name of its own file.
pub(crate) struct Listing {
    pub(crate) name: String,
    pub(crate) manifest: Manifest,
}

impl Source {
    pub(crate) fn find(path: &Path) -> Result<Self, Error> {
        if path.is_dir() {
            Self::listed_in(&only_manifest(path)?)
        } else if is_manifest(path) {
            Self::listed_in(path)
        } else {
            Self::single(path).map_err(Error::reading(path))
        }
    }

    fn new(kind: Kind, place: PathBuf) -> Self {
        Self { kind, place, listing: None, parts: Vec::new(), damage: None }
    }

    fn single(path: &Path) -> io::Result<Self> {
        let (part, mut first) = (Part::new(path.to_owned(), len_of(path)?), Vec::new());
        File::open(path)?.take(1).read_to_end(&mut first)?;
        // An AOF may begin with a whole RDB, and then only its name tells them apart.
        let is_aof = !part.name.ends_with(".rdb")
            && (part.name.contains("aof") || matches!(first[..], [b'*' | b'#']));
        let kind = if is_aof { Kind::Aof } else { Kind::Rdb };
        Ok(Self { parts: vec![part], ..Self::new(kind, path.to_owned()) })
    }

    fn listed_in(path: &Path) -> Result<Self, Error> {
        let text = len_of(path).and_then(|_| fs::read(path)).map_err(Error::reading(path))?;
        let folder = std::path::absolute(path)
            .and_then(|path| path.with_file_name("").canonicalize())
            .map_err(Error::reading(path))?;
        let mut source = Self::new(Kind::Aof, folder);
        match Manifest::parse(&text) {
            Ok(manifest) => source.list(Listing { name: name_of(path), manifest })?,
            Err(error) => source.note(name_of(path), error.offset, error.cause),
        }
        Ok(source)
    }

    fn list(&mut self, listing: Listing) -> Result<(), Error> {
        for entry in listing.manifest.base.iter().chain(&listing.manifest.increments) {
            let path = self.place.join(&entry.name);
            let len = match len_of(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => None,
                result => Some(result.map_err(Error::reading(&path))?),
            };
            let mut part = Part::new(path, len.unwrap_or(0));
            if len.is_none() && self.damage.is_none() {
                self.note(entry.name.clone(), 0, "the manifest lists it, but it is missing");
            }
            if self.damage.is_some() {
                part.cut(0, Ending::Dropped);
            }
            self.parts.push(part);
        }
        self.listing = Some(listing);
        Ok(())
    }

    pub(crate) fn note(&mut self, file: String, offset: u64, cause: impl ToString) {
        self.damage = Some(Damage { file, offset, cause: cause.to_string(), torn_tail: false });
    }
}

/// A pipe or a device might never end, and could not be read twice.
fn len_of(path: &Path) -> io::Result<u64> {
    let metadata = fs::metadata(path)?;
    metadata.is_file().then_some(metadata.len()).ok_or(io::Error::other("it is not a regular file"))
}

fn is_manifest(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "manifest")
}

fn only_manifest(folder: &Path) -> Result<PathBuf, Error> {
    let mut paths = fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>())
        .map_err(Error::reading(folder))?;
    paths.retain(|path| is_manifest(path) && !name_of(path).starts_with("temp-"));
    match paths.len() {
        0 => Err(Error::NoManifest(folder.to_owned())),
        1 => Ok(paths.remove(0)),
        _ => Err(Error::SeveralManifests(folder.to_owned())),
    }
}
