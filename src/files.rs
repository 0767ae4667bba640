//! The files that jobs write.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use lastwrite_search::FileError;

use crate::error::{Error, Kind, shown};

/// A path that cannot be written is bad input, to be refused before anything runs.
pub(crate) fn check_writable(path: &Option<PathBuf>) -> Result<(), Error> {
    path.as_deref().map_or(Ok(()), |path| append_to(path).map(drop))
}

pub(crate) fn append_to(path: &Path) -> Result<File, Error> {
    File::options().create(true).append(true).open(path).map_err(Error::writing(path))
}

/// Makes and writes the contents only if the file was asked for.
pub(crate) fn write<B: AsRef<[u8]>>(
    path: &Option<PathBuf>,
    contents: impl FnOnce() -> B,
) -> Result<(), Error> {
    path.as_deref().map_or(Ok(()), |path| fs::write(path, contents()).map_err(Error::writing(path)))
}

/// Writes a file whose old contents must outlast a crash meanwhile.
pub(crate) fn replace(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    append_to(path)?;
    let replace = || {
        let (path, old) = (fs::canonicalize(path)?, fs::metadata(path)?);
        if !old.is_file() {
            return Err(io::Error::other(FileError::NotRegular));
        }
        let mut new = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        new.as_file().set_permissions(old.permissions())?;
        new.write_all(bytes)?;
        Ok(new.persist(path).map(drop)?)
    };
    replace().map_err(Error::writing(path))
}

/// Gives each shard with the name of its file.
pub(crate) fn read_shards<T>(
    paths: &[PathBuf],
    parse: fn(&str) -> Result<T, FileError>,
) -> Result<Vec<(String, T)>, Error> {
    let read = |path: &PathBuf| {
        let text = fs::read_to_string(path).map_err(Error::reading(path))?;
        let shard = parse(text.trim_start_matches('\u{feff}'));
        Ok((shown(path), shard.map_err(|why| Kind::NotAShard(path.clone(), why))?))
    };
    paths.iter().map(read).collect()
}
