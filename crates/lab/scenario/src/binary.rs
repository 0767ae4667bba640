//! The real servers that a run may use in place of our node. A scenario file never names one: it
//! only uses the names that the command line has given them.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    Lastwrite,
    Redis,
    Valkey,
}

/// It displays as its name and version, such as "Redis 7.2.11".
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Release {
    pub vendor: Vendor,
    pub version: String,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Binary {
    /// This is how the user named it, for a command that repeats the run.
    pub argument: PathBuf,
    pub path: PathBuf,
    pub release: Release,
    /// Two builds of one release may give different runs.
    pub sha256: String,
}

#[derive(Clone, Debug, Default)]
pub struct Binaries {
    /// It runs wherever the scenario does not name another.
    pub unnamed: Option<Arc<Binary>>,
    pub named: BTreeMap<String, Arc<Binary>>,
}

/// What a node's process runs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Program {
    /// Our node, with the scenario's profile.
    #[default]
    Own,
    Binary(Arc<Binary>),
}

impl Release {
    /// Reads what a server prints for `--version`.
    pub fn parse(line: &str) -> Option<Self> {
        let (vendor, version) = match line.split(' ').collect::<Vec<_>>()[..] {
            ["lastwrite-server", version] => (Vendor::Lastwrite, version),
            ["Redis", "server", version, ..] => (Vendor::Redis, version.strip_prefix("v=")?),
            ["Valkey", "server", version, ..] | ["Server", version, ..] => {
                (Vendor::Valkey, version.strip_prefix("v=")?)
            }
            _ => return None,
        };
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b".-".contains(&byte);
        let is_number = version.starts_with(|c: char| c.is_ascii_digit());
        (is_number && version.bytes().all(is_plain))
            .then(|| Self { vendor, version: version.to_owned() })
    }

    /// Whether it is a release of Redis from before this one. Valkey began where Redis 7.2 was.
    pub fn major(&self) -> u32 {
        self.version.split('.').next().and_then(|part| part.parse().ok()).unwrap_or(0)
    }

    pub fn is_redis_before(&self, major: u32, minor: u32) -> bool {
        let numbers = self.version.split('.').map(|part| part.parse().unwrap_or(0));
        self.vendor == Vendor::Redis && numbers.take(2).lt([major, minor])
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}", self.vendor, self.version)
    }
}

impl Binaries {
    pub fn is_empty(&self) -> bool {
        self.unnamed.is_none() && self.named.is_empty()
    }

    /// Each comes with its name, if it has one.
    pub fn iter(&self) -> impl Iterator<Item = (Option<&str>, &Binary)> {
        let named = self.named.iter().map(|(name, binary)| (Some(name.as_str()), &**binary));
        self.unnamed.iter().map(|binary| (None, &**binary)).chain(named)
    }

    /// Tells the binaries apart from any others, wherever they are installed.
    pub fn identities(&self) -> Vec<String> {
        let identity = |(name, binary): (Option<&str>, &Binary)| {
            let name = name.map(|name| format!("{name}=")).unwrap_or_default();
            format!("{name}{} sha256:{}", binary.release, binary.sha256)
        };
        self.iter().map(identity).collect()
    }
}

impl Program {
    pub fn binary(&self) -> Option<&Binary> {
        if let Self::Binary(binary) = self { Some(binary) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_known_by_its_version_line() {
        let title = |line| Release::parse(line).map(|release| release.to_string());
        assert_eq!(title("lastwrite-server 0.1.0").unwrap(), "Lastwrite 0.1.0");
        assert_eq!(title("Redis server v=7.2.11 sha=0:1").unwrap(), "Redis 7.2.11");
        assert_eq!(title("Valkey server v=9.1.0 sha=0:1").unwrap(), "Valkey 9.1.0");
        for other in ["", "redis-cli 7.2.11", "Redis server v=", "Redis server v=7\x1b"] {
            assert_eq!(title(other), None, "{other}");
        }
    }

    #[test]
    fn releases_are_ordered_by_number() {
        let is_old = |line| Release::parse(line).unwrap().is_redis_before(7, 2);
        assert!(is_old("Redis server v=6.2.14") && is_old("Redis server v=7.0.15"));
        assert!(!is_old("Redis server v=7.2.0") && !is_old("Redis server v=10.0.0"));
        assert!(!is_old("Valkey server v=7.0.0"));
    }
}
