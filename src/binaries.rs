use std::fs;
use std::path::Path;
use std::sync::Arc;

use lastwrite_local::Server;
use lastwrite_scenario::{Binary, Vendor};
use sha2::{Digest, Sha256};

use crate::Error;
use crate::error::Kind;

/// No older release has been tried.
const OLDEST_REDIS: (u32, u32) = (6, 2);

/// Real Redis or Valkey programs for the simulator to run in place of our node, like `--server-bin`.
///
/// This needs Linux on x86-64.
#[derive(Clone, Debug, Default)]
pub struct Binaries(pub(crate) lastwrite_scenario::Binaries);

impl Binaries {
    /// Has this program run on every node and Sentinel for which the scenario names no other. A bare
    /// name is looked up in `PATH`.
    pub fn with(mut self, program: impl AsRef<Path>) -> Result<Self, Error> {
        match self.0.unnamed.replace(examine(program.as_ref())?) {
            None => Ok(self),
            Some(_) => Err(Kind::TwoBinaries(None).into()),
        }
    }

    /// Has this program run wherever the scenario says `server = "NAME"`.
    pub fn with_named(mut self, name: &str, program: impl AsRef<Path>) -> Result<Self, Error> {
        match self.0.named.insert(name.to_owned(), examine(program.as_ref())?) {
            None => Ok(self),
            Some(_) => Err(Kind::TwoBinaries(Some(name.to_owned())).into()),
        }
    }

    /// For a command whose scenarios are generated.
    pub(crate) fn only_unnamed(
        &self,
        command: &'static str,
    ) -> Result<lastwrite_scenario::Binaries, Error> {
        match self.0.named.is_empty() {
            true => Ok(self.0.clone()),
            false => Err(Kind::NamedBinary(command).into()),
        }
    }
}

fn examine(argument: &Path) -> Result<Arc<Binary>, Error> {
    // A program for another architecture cannot be asked for its version, so this comes first.
    let check =
        |path| lastwrite_foreign::check(path).map_err(|why| Kind::Binary(argument.into(), why));
    let path = Server::locate(argument)?;
    check(&path)?;
    let release = Server::identify(Some(&path))?.release().clone();
    if release.vendor == Vendor::Lastwrite {
        return Err(Kind::OwnBinary.into());
    } else if release.is_redis_before(OLDEST_REDIS.0, OLDEST_REDIS.1) {
        return Err(Kind::OldBinary(release).into());
    }
    let digest = Sha256::digest(fs::read(&path).map_err(Error::reading(&path))?);
    let sha256 = digest.iter().map(|byte| format!("{byte:02x}")).collect();
    Ok(Arc::new(Binary { argument: argument.to_owned(), path, release, sha256 }))
}
