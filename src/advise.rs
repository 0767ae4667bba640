//! Says what a `redis.conf` loses in the usual failures, and what to change.
//!
//! ```no_run
//! use lastwrite::{Runner, advise};
//!
//! let options = advise::Options { replicas: 2, sentinels: 3, ..Default::default() };
//! print!("{}", Runner::default().advise("redis.conf", &options)?);
//! # Ok::<(), lastwrite::Error>(())
//! ```

use std::path::{Path, PathBuf};

use lastwrite_advise::Deployment;
use lastwrite_config::{Config, parse_memory};
use lastwrite_report::{advice, html, json};
use lastwrite_scenario::read_at_most;

use crate::error::{Kind, check_range, shown};
use crate::{Binaries, Error, Report, Runner, Status, files};

const LARGEST_FILE: u64 = 1 << 20;
const USUAL_DATASET: u64 = 1 << 30;

/// The options of [`Runner::advise`]: mostly what a configuration file does not say.
#[derive(Clone, Debug)]
pub struct Options {
    /// How many replicas there are, up to 15. The default is 1.
    pub replicas: u8,
    /// How many Sentinels watch them, up to 9. With none, a replica is promoted by hand.
    pub sentinels: u8,
    /// Writes a second. The default is 1000.
    pub rate: u64,
    /// The size of a value that is written. The default is 100.
    pub value_bytes: u64,
    /// The size of all the data. The default is `maxmemory`, or else 1 GiB.
    pub dataset_bytes: Option<u64>,
    /// A real binary without a name, to try the failures on.
    pub binaries: Binaries,
    /// A file for the advice as an HTML page.
    pub report: Option<PathBuf>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            replicas: 1,
            sentinels: 0,
            rate: 1000,
            value_bytes: 100,
            dataset_bytes: None,
            binaries: Binaries::default(),
            report: None,
        }
    }
}

/// Reads a number of bytes as `redis.conf` writes it, such as `64mb`.
pub fn parse_size(text: &str) -> Option<u64> {
    parse_memory(text.as_bytes())
}

impl Runner<'_> {
    /// Simulates a master and its replicas that all have this file, like `lastwrite advise`.
    pub fn advise(&self, file: impl AsRef<Path>, options: &Options) -> Result<Report, Error> {
        let Options { replicas, sentinels, rate, value_bytes, dataset_bytes, .. } = *options;
        check_range("replicas", replicas, 0..=15)?;
        check_range("sentinels", sentinels, 0..=9)?;
        check_range("rate", rate, 1..=10_000_000)?;
        check_range("value_bytes", value_bytes, 1..=512 << 20)?;
        check_range("dataset_bytes", dataset_bytes.unwrap_or(1), 1..=1 << 50)?;
        if sentinels > 0 && replicas == 0 {
            return Err(Kind::NothingToPromote.into());
        }
        let (config, name) = (read(file.as_ref())?, shown(file.as_ref()));
        files::check_writable(&options.report)?;
        let limit = Some(config.maxmemory).filter(|bytes| *bytes > 0);
        let dataset_bytes = dataset_bytes.or(limit).unwrap_or(USUAL_DATASET);
        let (replicas, sentinels) = (replicas.into(), sentinels.into());
        let deployment = Deployment { replicas, sentinels, rate, value_bytes, dataset_bytes };
        let binaries = options.binaries.only_unnamed("advise")?;
        let found = lastwrite_advise::advise(&config, deployment, &binaries, &self.pool()?)
            .map_err(Kind::Advice)?;
        files::write(&options.report, || html::advice(&name, &found))?;
        Ok(Report::new(Status::Passed, advice::text(&name, &found), json::pretty(&found)))
    }
}

fn read(path: &Path) -> Result<Config, Error> {
    let text = read_at_most(path, LARGEST_FILE).map_err(Error::reading(path))?;
    let folder = path.parent().unwrap_or(Path::new(""));
    let mut config = Config::of_redis();
    let include = |included: &Path| read_at_most(&folder.join(included), LARGEST_FILE);
    config.load_leniently(&text, path, include)?;
    Ok(config)
}
