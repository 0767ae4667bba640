//! Tries random deployments and faults, and shrinks what breaks a promise.
//!
//! ```
//! use lastwrite::explore::{Extent, Options};
//! use lastwrite::{Runner, Shard, Status};
//!
//! let extent = Extent::Runs(3, Shard::WHOLE);
//! let report = Runner::default().explore(&Options { seed: Some(1), extent, ..Default::default() })?;
//! assert_eq!(report.status(), Status::Passed, "{report}");
//! # Ok::<(), lastwrite::Error>(())
//! ```

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use lastwrite_base::{Bug, Profile};
use lastwrite_report::{exploration, json};
pub use lastwrite_search::explore::Extent;
use lastwrite_search::explore::{Exploration, Findings, Subject};
use lastwrite_search::{Interrupted, Monitor};

use crate::error::Kind;
use crate::{Binaries, Error, Report, Runner, Status, files};

/// The options of [`Runner::explore`].
#[derive(Clone, Debug)]
pub struct Options {
    /// The seed decides every run. The default is a random one.
    pub seed: Option<u64>,
    /// The default is a minute, or until the first violation.
    pub extent: Extent,
    /// The server that the nodes behave as, from [`server_names`](crate::catalogue::server_names).
    pub server: String,
    /// A real binary without a name, which then runs in place of `server`.
    pub binaries: Binaries,
    /// Whether to look for scenarios in which the binary and our node as Redis 7.2 lose other writes.
    pub differences: bool,
    /// Whether every run is of a Redis Cluster, which needs a binary.
    pub cluster: bool,
    /// The bugs to plant, from [`bug_names`](crate::catalogue::bug_names).
    pub bugs: Vec<String>,
    /// Whether every run is of a `lossless` group, instead of one in sixteen.
    pub only_lossless: bool,
    /// Whether each find is made as small as it can be, which is the default.
    pub shrinks: bool,
    /// The folder for the scenario of each kind of violation. The default is `lastwrite-found`.
    pub out: PathBuf,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            seed: None,
            extent: Extent::Time { limit: Duration::from_mins(1), stops_at_violation: true },
            server: Profile::Lastwrite.name().to_owned(),
            binaries: Binaries::default(),
            differences: false,
            cluster: false,
            bugs: Vec::new(),
            only_lossless: false,
            shrinks: true,
            out: "lastwrite-found".into(),
        }
    }
}

impl Runner<'_> {
    /// Searches for violations, and saves a small scenario for each kind, like `lastwrite explore`.
    pub fn explore(&self, options: &Options) -> Result<Report, Error> {
        let Options {
            seed,
            extent,
            server,
            binaries,
            differences,
            cluster,
            bugs,
            only_lossless,
            shrinks,
            out,
        } = options;
        let bug = |name: &String| Bug::from_name(name).ok_or(Kind::Unknown("bug", name.clone()));
        let exploration = Exploration {
            seed: seed
                .map_or_else(|| getrandom::u32().map(u64::from), Ok)
                .map_err(Kind::Entropy)?,
            extent: *extent,
            subject: Subject {
                server: Profile::from_name(server)
                    .ok_or(Kind::Unknown("server", server.clone()))?,
                is_held_to_node: *differences,
                is_cluster: *cluster,
                binaries: binaries.only_unnamed("explore")?,
                bugs: bugs.iter().map(bug).collect::<Result<_, _>>()?,
            },
            only_lossless: *only_lossless,
            shrinks: *shrinks,
            out,
        };
        exploration.check()?;
        check_folder(out)?;
        let mut findings = exploration.run(&self.pool()?);
        findings.interrupted = self.is_interrupted();
        let mut report = save(&findings, out);
        if findings.interrupted && report.error.is_none() {
            // A find is an answer, however early the search has ended.
            report.keeps_status = !findings.violations.is_empty();
            report.error = Some(Interrupted.into());
        }
        Ok(report)
    }
}

/// Joins the [JSON](Report::json) of all the shards of one exploration, like `lastwrite merge`.
pub fn merge(shards: &[PathBuf], out: &Path) -> Result<Report, Error> {
    let parts = files::read_shards(shards, Findings::from_json)?;
    check_folder(out)?;
    Ok(save(&Findings::merge(parts, out)?, out))
}

/// Tries the folder before an hour's search, without leaving an empty one behind.
fn check_folder(out: &Path) -> Result<(), Error> {
    if out.as_os_str().is_empty() || out.is_dir() {
        return Ok(());
    }
    fs::create_dir_all(out).and_then(|()| fs::remove_dir(out)).map_err(Error::writing(out))
}

/// The findings are reported even if their files cannot be written.
fn save(findings: &Findings, out: &Path) -> Report {
    let saved = findings.files().try_for_each(|(path, toml)| {
        fs::create_dir_all(out).map_err(Error::writing(out))?;
        fs::write(path, toml).map_err(Error::writing(path))
    });
    let status = Status::of(!findings.violations.is_empty(), !findings.errors.is_empty());
    Report {
        status,
        text: exploration::text(findings),
        json: json::pretty(findings),
        error: saved.err(),
        keeps_status: false,
    }
}
