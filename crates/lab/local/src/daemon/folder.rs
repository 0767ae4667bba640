//! A cluster's folder: `cluster.json`, a folder for each member, the recording's and the supervisor's own.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use lastwrite_resp::{quote, split_args};
use tempfile::NamedTempFile;

use super::plan::{FORMAT, MASTER_NAME, Plan};
use super::problem::{Problem, Result};

const PLAN: &str = "cluster.json";
/// Only its owner may enter it, so nobody else can give the supervisor orders.
const PRIVATE: &str = "supervisor";
const RECORDING: &str = "recording";

#[derive(Clone, Debug)]
pub struct Folder(PathBuf);

/// The right to run or delete the cluster. It ends with the process that holds it.
pub(super) struct Lock(File);

impl Folder {
    pub fn new(path: &Path) -> Result<Self> {
        std::path::absolute(path).map(Self).map_err(Problem::using(path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub(super) fn supervisor_log(&self) -> PathBuf {
        self.private("log")
    }

    pub(super) fn socket(&self) -> PathBuf {
        self.private("socket")
    }

    pub(super) fn recording(&self) -> PathBuf {
        self.0.join(RECORDING)
    }

    pub(super) fn password(&self, plan: &Plan) -> Result<Option<Vec<u8>>> {
        let path = self.private("password");
        plan.has_password.then(|| fs::read(&path).map_err(Problem::using(&path))).transpose()
    }

    pub(super) fn store_password(&self, password: &[u8]) -> Result<()> {
        let path = self.private("password");
        replace(&path, password).map_err(Problem::using(&path))
    }

    fn private(&self, name: &str) -> PathBuf {
        self.0.join(PRIVATE).join(name)
    }

    /// Gives the socket a short path, since that of the folder may be too long for an address.
    pub(super) fn with_socket<T>(
        &self,
        open: impl FnOnce(&Path) -> io::Result<T>,
    ) -> io::Result<T> {
        let private = File::open(self.0.join(PRIVATE))?;
        open(format!("/proc/self/fd/{}/socket", private.as_raw_fd()).as_ref())
    }

    /// `None` if there is no cluster here yet, and room for one.
    pub(super) fn stored_plan(&self) -> Result<Option<Plan>> {
        let path = self.0.join(PLAN);
        let text = match fs::read(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return self.check_empty(),
            text => text.map_err(Problem::using(&path))?,
        };
        let json = serde_json::from_slice::<serde_json::Value>(&text).unwrap_or_default();
        if json["format"].as_u64().is_some_and(|format| format > FORMAT.into()) {
            return Err(Problem::new(
                format_args!("{} is from a later version of Lastwrite", path.display()),
                "use that version, or choose another folder with --dir",
            ));
        }
        let plan = serde_json::from_value(json).ok().filter(Plan::is_within_limits);
        plan.map(Some).ok_or_else(|| {
            Problem::new(
                format_args!("{} is damaged", path.display()),
                "put it back as it was, or choose another folder with --dir; nothing was changed",
            )
        })
    }

    fn check_empty(&self) -> Result<Option<Plan>> {
        let mut entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        if entries.any(|entry| entry.file_name() != PRIVATE) {
            return Err(Problem::new(
                format_args!("{} holds files, but no {PLAN}", self.0.display()),
                "give --dir a cluster's folder, or a new or empty one; nothing was changed",
            ));
        }
        Ok(None)
    }

    pub(super) fn plan(&self) -> Result<Plan> {
        self.stored_plan()?.ok_or_else(|| {
            Problem::new(
                format_args!("there is no cluster in {}", self.0.display()),
                "start one with `lastwrite cluster up`, or name its folder with --dir",
            )
        })
    }

    pub(super) fn store(&self, plan: &Plan) -> Result<()> {
        let path = self.0.join(PLAN);
        let text = serde_json::to_string_pretty(plan).map_err(io::Error::from);
        text.and_then(|text| replace(&path, (text + "\n").as_bytes()))
            .map_err(Problem::using(&path))
    }

    pub(super) fn create(&self) -> Result<()> {
        fs::create_dir_all(&self.0)
            .and_then(|()| {
                DirBuilder::new().recursive(true).mode(0o700).create(self.0.join(PRIVATE))
            })
            .map_err(Problem::using(&self.0))
    }

    pub(super) fn lock(&self) -> Result<Lock> {
        self.create()?;
        let path = self.private("lock");
        let file = File::create(&path).map_err(Problem::using(&path))?;
        match file.try_lock() {
            Ok(()) => Ok(Lock(file)),
            Err(TryLockError::WouldBlock) => Err(self.already_up()),
            Err(TryLockError::Error(cause)) => Err(Problem::using(&path)(cause)),
        }
    }

    pub(super) fn already_up(&self) -> Problem {
        Problem::new(
            format_args!("the cluster in {} is up already", self.0.display()),
            "see it with `lastwrite cluster status`, or stop it with `lastwrite cluster down`; a \
             second cluster needs its own --dir and --port",
        )
    }

    /// False once the folder has been removed or moved.
    pub(super) fn still_holds(&self, lock: &Lock) -> bool {
        let inode = |metadata: io::Result<fs::Metadata>| metadata.ok().map(|it| it.ino());
        inode(fs::metadata(self.private("lock"))) == inode(lock.0.metadata())
    }

    /// Removes what a cluster has put here, and the folder too if that leaves it empty.
    pub(super) fn delete(&self, plan: &Plan, _: Lock) -> Result<()> {
        for path in
            plan.names().chain([RECORDING, PRIVATE].map(String::from)).map(|name| self.0.join(name))
        {
            if path.exists() {
                fs::remove_dir_all(&path).map_err(Problem::using(&path))?;
            }
        }
        fs::remove_file(self.0.join(PLAN)).map_err(Problem::using(&self.0))?;
        // It fails if the user keeps files here.
        let _ = fs::remove_dir(&self.0);
        Ok(())
    }
}

/// Puts `lines` in place of the directives with these names, in the file of a member that is down.
pub(super) fn replace_directives(file: &Path, names: &[&str], lines: &str) -> Result<()> {
    let is_replaced = |line: &[u8]| {
        let name = split_args(line).unwrap_or_default().into_iter().next().unwrap_or_default();
        names.iter().any(|each| name.eq_ignore_ascii_case(each.as_bytes()))
    };
    let old = fs::read(file).map_err(Problem::using(file))?;
    let kept = old.trim_ascii_end().split(|byte| *byte == b'\n').filter(|line| !is_replaced(line));
    let new =
        kept.flat_map(|line| [line, b"\n"]).chain([lines.as_bytes()]).collect::<Vec<_>>().concat();
    if new == old { Ok(()) } else { replace(file, &new).map_err(Problem::using(file)) }
}

/// Gives a Sentinel that is down another master. The former one becomes a replica.
pub(super) fn replace_master(file: &Path, master: SocketAddr) -> Result<()> {
    let old = fs::read_to_string(file).map_err(Problem::using(file))?;
    let (host, port) = (master.ip().to_string(), master.port().to_string());
    let (master, mut former) = ([host.as_str(), port.as_str()], None);
    let lines = old.lines().map(|line| {
        let mut words: Vec<_> = line.split(' ').collect();
        match &mut words[..] {
            ["sentinel", "monitor", MASTER_NAME, host, port, _] => {
                former = Some([*host, *port]);
                [*host, *port] = master;
            }
            ["sentinel", "known-replica", MASTER_NAME, host, port] if [*host, *port] == master => {
                [*host, *port] = former.unwrap_or(master);
            }
            _ => {}
        }
        words.join(" ") + "\n"
    });
    replace(file, lines.collect::<String>().as_bytes()).map_err(Problem::using(file))
}

/// Redis 7.2 and Valkey write a Sentinel's password back without the quotes that it may need.
pub(super) fn requote_password(file: &Path, password: &[u8]) -> Result<()> {
    let start = format!("sentinel auth-pass {MASTER_NAME} ");
    let (bare, quoted) = ([start.as_bytes(), password].concat(), start + &quote(password));
    let old = fs::read(file).map_err(Problem::using(file))?;
    let lines = old
        .split(|byte| *byte == b'\n')
        .map(|line| if line == bare { quoted.as_bytes() } else { line });
    replace(file, &Vec::from_iter(lines).join(&b'\n')).map_err(Problem::using(file))
}

pub(super) fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path).map(drop).map_err(|failure| failure.error)
}
