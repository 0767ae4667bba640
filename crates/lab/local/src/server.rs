//! Which server program runs: ours, Redis or Valkey.

use std::fmt;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use lastwrite_base::Profile;
use lastwrite_scenario::{Release, Vendor};

use crate::{Error, Process};

const OURS: &str = "lastwrite-server";
/// This is the first release to have `bind-source-addr` and an AOF with a manifest.
const OLDEST_REDIS: u32 = 7;
const VERSION_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_VERSION_LINE: u64 = 200;

/// A program that has said which server it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Server {
    path: PathBuf,
    release: Release,
}

impl Server {
    /// Like [`Self::identify`], for a server that is to run on loopback.
    pub fn find(path: Option<&Path>) -> Result<Self, Error> {
        let server = Self::identify(path)?;
        match server.release.is_redis_before(OLDEST_REDIS, 0) {
            true => Err(Error::TooOld(server.release)),
            false => Ok(server),
        }
    }

    /// Gives the program's absolute path, since a server starts in a folder of its own. A bare name
    /// that is not a file here is looked up in `PATH`.
    pub fn locate(program: &Path) -> Result<PathBuf, Error> {
        let is_bare = program.components().count() == 1 && !program.exists();
        let folders = std::env::var_os("PATH").filter(|_| is_bare).unwrap_or_default();
        let found =
            std::env::split_paths(&folders).map(|it| it.join(program)).find(|it| it.is_file());
        let path = found.as_deref().unwrap_or(program);
        let absolute = path.metadata().and_then(|_| std::path::absolute(path));
        absolute.map_err(|cause| Error::NoProgram(program.to_owned(), cause))
    }

    /// Asks the program for its version. Without a path, it is the `lastwrite-server` beside this
    /// program.
    pub fn identify(path: Option<&Path>) -> Result<Self, Error> {
        let path = match path {
            Some(path) => Self::locate(path)?,
            None => (std::env::current_exe().map(|program| program.with_file_name(OURS)))
                .map_err(|cause| Error::NoProgram(OURS.into(), cause))?,
        };
        let line = ask_version(&path).map_err(|cause| Error::NoProgram(path.clone(), cause))?;
        match Release::parse(&line) {
            Some(release) => Ok(Self { path, release }),
            None => Err(Error::WrongProgram(path, line)),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn release(&self) -> &Release {
        &self.release
    }

    /// Only ours has a control plane.
    pub fn is_ours(&self) -> bool {
        self.release.vendor == Vendor::Lastwrite
    }

    /// The `server` of the simulator that comes closest to it.
    pub fn profile(&self) -> Profile {
        if self.is_ours() { Profile::Lastwrite } else { Profile::Redis72 }
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.release.fmt(f)
    }
}

/// The first line of what the program prints, even if it then goes on running.
fn ask_version(path: &Path) -> io::Result<String> {
    let (output, input) = io::pipe()?;
    let mut process =
        Process::spawn(Command::new(path).arg("--version").stdout(input).stderr(Stdio::null()))?;
    for _ in 0..VERSION_TIMEOUT.as_millis() {
        if process.exit_status().is_some() {
            break;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    drop(process);
    let mut line = Vec::new();
    output.take(LONGEST_VERSION_LINE).read_to_end(&mut line)?;
    Ok(String::from_utf8_lossy(&line).lines().next().unwrap_or_default().to_owned())
}
