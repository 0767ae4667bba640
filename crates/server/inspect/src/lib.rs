//! What an RDB or an AOF holds, where it is damaged, and a copy without the damage.
//!
//! The files go through the server's own loader, so the two cannot disagree.
//!
//! Internal to Lastwrite: this interface may change in any release.

mod census;
mod foreign;
mod part;
mod repair;
mod salvage;
mod source;

use std::io;
use std::path::{Path, PathBuf};

use lastwrite_store::Keyspace;
use serde::Serialize;

pub use census::{BigKey, Census, TypeCount};
pub use part::Part;
pub use source::Kind;

use crate::source::Source;

/// As many as any server can have.
const DATABASES: u32 = 65_536;

/// Of a damaged source, it describes what a repair would keep.
#[derive(Serialize)]
pub struct Inspection {
    format: u8,
    pub kind: Kind,
    pub valid: bool,
    pub damage: Option<Damage>,
    pub files: Vec<Part>,
    pub replication: Option<Replication>,
    /// Those of an AOF that are well formed, but answer with an error.
    pub failed_commands: u64,
    #[serde(flatten)]
    pub census: Census,
    /// The file, or the folder.
    #[serde(skip)]
    pub place: PathBuf,
    #[serde(skip)]
    listing: Option<source::Listing>,
    #[serde(skip)]
    has_functions: bool,
}

/// The first thing that is wrong.
#[derive(Serialize)]
pub struct Damage {
    pub file: String,
    pub offset: u64,
    pub cause: String,
    /// A server starts all the same, unless `aof-load-truncated` is `no`.
    pub torn_tail: bool,
}

#[derive(Serialize)]
pub struct Replication {
    pub id: String,
    pub offset: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {}", .0.display(), .1)]
    Read(PathBuf, io::Error),
    #[error("cannot write {}: {}", .0.display(), .1)]
    Write(PathBuf, io::Error),
    #[error("{} holds no AOF manifest: name an RDB file, or the AOF's own folder", .0.display())]
    NoManifest(PathBuf),
    #[error("{} holds several AOF manifests: name one of them", .0.display())]
    SeveralManifests(PathBuf),
    /// The file may be sound, and a repair would only drop what another server can read.
    #[error("{}: {}", .0.display(), .1)]
    Unsupported(PathBuf, String),
    #[error("{} already exists: remove it, or choose another name with --out", .0.display())]
    Exists(PathBuf),
    #[error("no key comes before the damage, so there is nothing to copy")]
    NothingToKeep,
}

impl Error {
    fn reading(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Read(path.to_owned(), cause)
    }
}

/// Loads what is at `path`, and ranks its `biggest` keys. No result depends on `hash_key`.
pub fn inspect(path: &Path, biggest: usize, hash_key: [u8; 16]) -> Result<Inspection, Error> {
    let mut source = Source::find(path)?;
    let loaded = source.salvage(&Keyspace::new(DATABASES, hash_key))?;
    Ok(Inspection {
        format: 1,
        kind: source.kind,
        valid: source.damage.is_none(),
        damage: source.damage,
        files: source.parts,
        replication: loaded.resume_point.map(|(position, _)| Replication {
            id: position.id.to_string(),
            offset: position.offset.0,
        }),
        failed_commands: loaded.failed_commands,
        census: Census::of(&loaded.keyspace, biggest),
        has_functions: loaded.keyspace.libraries().count() > 0,
        place: source.place,
        listing: source.listing,
    })
}
