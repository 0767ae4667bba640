//! Carries out a `corrupt` step, on a simulated disk or a real one.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use fastrand::Rng;
use lastwrite_config::Config;
use lastwrite_disk::damage;
use lastwrite_format::aof::Manifest;

use crate::{Damage, StoredFile};

impl StoredFile {
    /// Returns where a node with these settings keeps the file. For the AOF, that is its last
    /// increment.
    pub fn locate(
        self,
        config: &Config,
        read: impl Fn(&Path) -> io::Result<Vec<u8>>,
    ) -> io::Result<PathBuf> {
        let manifest = config.aof_manifest_path();
        let single = config.dir.join(&config.appendfilename);
        let none = || io::Error::new(ErrorKind::NotFound, "No such file or directory");
        match self {
            Self::Rdb => Ok(config.rdb_path()),
            Self::Manifest => Ok(manifest),
            // Before Redis 7, the AOF is one file.
            Self::Aof if read(&manifest).is_err() && read(&single).is_ok() => Ok(single),
            Self::Aof => {
                let listed = Manifest::parse(&read(&manifest)?).map_err(io::Error::other)?;
                Ok(manifest.with_file_name(&listed.increments.last().ok_or_else(none)?.name))
            }
        }
    }
}

impl Damage {
    /// Damages the bytes of a file. Removing the file is the caller's job.
    pub fn apply(self, bytes: &mut Vec<u8>, rng: &mut Rng) -> io::Result<()> {
        let damaged = match self {
            Self::FlipValue => damage::flip_value(bytes, rng),
            Self::Garbage => damage::write_garbage(bytes, rng),
            Self::ZeroTail => damage::zero_tail(bytes, rng),
            Self::Truncate => damage::truncate(bytes, rng),
            Self::Remove => None,
        };
        damaged
            .ok_or_else(|| io::Error::other("it holds nothing that could be damaged in that way"))
    }
}
