//! One file, and how much of it is sound.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use lastwrite_format::rdb::Seal;
use serde::Serialize;

use crate::Error;

const BLOCK_LEN: u64 = 256 * 1024;

#[derive(Serialize)]
pub struct Part {
    pub name: String,
    pub bytes: u64,
    /// A repair drops the rest.
    pub kept_bytes: u64,
    #[serde(skip)]
    pub(crate) path: PathBuf,
    #[serde(skip)]
    pub(crate) ending: Ending,
}

/// What follows the bytes that are kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    Nothing,
    /// They stop inside an RDB, which needs a new end.
    Seal,
    /// The file is not kept at all.
    Dropped,
}

impl Part {
    pub(crate) fn new(path: PathBuf, bytes: u64) -> Self {
        Self { name: name_of(&path), bytes, kept_bytes: bytes, path, ending: Ending::Nothing }
    }

    pub(crate) fn cut(&mut self, len: u64, ending: Ending) {
        (self.kept_bytes, self.ending) = (len, ending);
    }

    pub fn is_kept(&self) -> bool {
        self.ending != Ending::Dropped
    }

    /// Whether the keys that are kept come from an RDB whose own checksum did not vouch for them.
    pub fn is_unverified(&self) -> bool {
        self.ending == Ending::Seal
    }

    /// Passes on the file as a repair would leave it, until `take` fails.
    pub(crate) fn stream<E>(
        &self,
        mut take: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<Result<(), E>, Error> {
        let failed = Error::reading(&self.path);
        let mut file = File::open(&self.path).map_err(&failed)?.take(self.kept_bytes);
        let (mut block, mut seal) = (Vec::new(), (self.ending == Ending::Seal).then(Seal::default));
        while (&mut file).take(BLOCK_LEN).read_to_end(&mut block).map_err(&failed)? > 0 {
            seal.iter_mut().for_each(|seal| seal.add(&block));
            if let Err(error) = take(&block) {
                return Ok(Err(error));
            }
            block.clear();
        }
        Ok(seal.map_or(Ok(()), |seal| take(&seal.finish())))
    }
}

pub(crate) fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
