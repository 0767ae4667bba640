//! Which server program runs: ours, Redis or Valkey.

use std::fmt;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use lastwrite_base::Profile;

use crate::{Error, Process};

const OURS: &str = "lastwrite-server";
/// This is the first release to have `bind-source-addr` and an AOF with a manifest.
const OLDEST_REDIS: u32 = 7;
const VERSION_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_VERSION_LINE: u64 = 200;

/// It displays as its name and version, such as "Redis 7.2.11".
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Server {
    path: PathBuf,
    vendor: Vendor,
    version: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Vendor {
    Lastwrite,
    Redis,
    Valkey,
}

impl Server {
    /// Asks the program for its version. A bare name is looked up in `PATH`. Without a path, it is
    /// the `lastwrite-server` beside this program.
    pub fn find(path: Option<&Path>) -> Result<Self, Error> {
        let path = match path {
            Some(name) if name.components().count() == 1 && !name.exists() => Ok(name.to_owned()),
            // A server starts in its own folder.
            Some(path) => std::path::absolute(path),
            None => std::env::current_exe().map(|program| program.with_file_name(OURS)),
        }
        .map_err(|cause| Error::NoProgram(path.unwrap_or(OURS.as_ref()).to_owned(), cause))?;
        let line = ask_version(&path).map_err(|cause| Error::NoProgram(path.clone(), cause))?;
        match identify(&line) {
            Some((vendor, version)) => Ok(Self { path, vendor, version: version.to_owned() }),
            None => Err(Error::WrongProgram(path, line)),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Only ours has a control plane.
    pub fn is_ours(&self) -> bool {
        self.vendor == Vendor::Lastwrite
    }

    /// The `server` of the simulator that comes closest to it.
    pub fn profile(&self) -> Profile {
        if self.is_ours() { Profile::Lastwrite } else { Profile::Redis72 }
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}", self.vendor, self.version)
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

fn identify(line: &str) -> Option<(Vendor, &str)> {
    let (vendor, version) = match line.split(' ').collect::<Vec<_>>()[..] {
        [OURS, version] => (Vendor::Lastwrite, version),
        ["Redis", "server", version, ..] => (Vendor::Redis, version.strip_prefix("v=")?),
        ["Valkey", "server", version, ..] | ["Server", version, ..] => {
            (Vendor::Valkey, version.strip_prefix("v=")?)
        }
        _ => return None,
    };
    let major: u32 = version.split('.').next()?.parse().ok()?;
    let is_plain =
        version.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte));
    (is_plain && (vendor != Vendor::Redis || major >= OLDEST_REDIS)).then_some((vendor, version))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_known_by_its_version_line() {
        assert_eq!(identify("lastwrite-server 0.1.0"), Some((Vendor::Lastwrite, "0.1.0")));
        assert_eq!(identify("Redis server v=7.2.11 sha=0:1"), Some((Vendor::Redis, "7.2.11")));
        assert_eq!(identify("Valkey server v=9.1.0 sha=0:1"), Some((Vendor::Valkey, "9.1.0")));
        for other in ["", "redis-cli 7.2.11", "Redis server v=6.2.14 sha=0:1", "Redis server v="] {
            assert_eq!(identify(other), None, "{other}");
        }
    }
}
