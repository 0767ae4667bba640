//! Says what a `redis.conf` loses in the usual failures, and what to change.
//!
//! ```no_run
//! use lastwrite::{Runner, advise};
//!
//! let options = advise::Options { replicas: 2, sentinels: 3, ..Default::default() };
//! print!("{}", Runner::default().advise("redis.conf", &options)?);
//! # Ok::<(), lastwrite::Error>(())
//! ```

mod inputs;
mod outputs;

use std::path::{Path, PathBuf};
use std::time::Duration;

use lastwrite_advise::{Deployment, Failure, Question};
use lastwrite_config::parse_memory;
use lastwrite_report::{advice, json};

use self::inputs::Inputs;
use crate::error::{Kind, check_range};
use crate::{Binaries, Error, Report, Runner, Status};

const USUAL_DATASET: u64 = 1 << 30;
const USUAL_SHARDS: u8 = 3;

/// The options of [`Runner::advise`]: mostly what a configuration file does not say.
#[derive(Clone, Debug)]
pub struct Options {
    /// How many replicas each master has, up to 15. The default is 1.
    pub replicas: u8,
    /// How many Sentinels watch them, up to 9. With none, a replica is promoted by hand. A
    /// sentinel.conf makes that three, or as many as it knows of.
    pub sentinels: u8,
    /// How many shards a Redis Cluster has. The default is 3 if the file turns cluster mode on.
    pub shards: Option<u8>,
    /// The replicas' settings, if they are not the master's.
    pub replica_conf: Option<PathBuf>,
    /// The Sentinels' settings, if they are not Redis's defaults.
    pub sentinel_conf: Option<PathBuf>,
    /// How long a silent master keeps its place. It overrides what the files say.
    pub down_after: Option<Duration>,
    /// From a node's stop or power cut until it starts again. The default is a second.
    pub restart_time: Duration,
    /// How far the replicas are behind when a host dies. The default is 100 ms.
    pub replica_lag: Duration,
    /// How long an fsync takes. The default is 2 ms.
    pub fsync: Duration,
    /// One way between two hosts. The default is 1 ms, which is also the least that is simulated.
    pub latency: Duration,
    /// Writes a second. The default is 1000.
    pub rate: u64,
    /// The size of a value that is written. The default is 100.
    pub value_bytes: u64,
    /// The size of all the data. The default is `maxmemory`, or else 1 GiB, for each shard.
    pub dataset_bytes: Option<u64>,
    /// The `WAIT` or `WAITAOF` that clients send after each write.
    pub confirm: Option<String>,
    /// The names of the failures that are not to be tried.
    pub skip: Vec<String>,
    /// The report fails if a failure can lose more than this, or if that is not known.
    pub budget: Option<Duration>,
    /// A real binary without a name, to try the failures on.
    pub binaries: Binaries,
    /// Whether the report's text goes on beyond one screen.
    pub details: bool,
    /// A file for the advice as an HTML page.
    pub report: Option<PathBuf>,
    /// A file for JUnit XML, with a test case for each failure.
    pub junit: Option<PathBuf>,
    /// A file for the recommended directives.
    pub write_config: Option<PathBuf>,
    /// A folder for the scenario behind each figure.
    pub write_scenarios: Option<PathBuf>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            replicas: 1,
            sentinels: 0,
            shards: None,
            replica_conf: None,
            sentinel_conf: None,
            down_after: None,
            restart_time: Duration::from_secs(1),
            replica_lag: Duration::from_millis(100),
            fsync: Duration::from_millis(2),
            latency: Duration::from_millis(1),
            rate: 1000,
            value_bytes: 100,
            dataset_bytes: None,
            confirm: None,
            skip: Vec::new(),
            budget: None,
            binaries: Binaries::default(),
            details: false,
            report: None,
            junit: None,
            write_config: None,
            write_scenarios: None,
        }
    }
}

/// Reads a number of bytes as `redis.conf` writes it, such as `64mb`.
pub fn parse_size(text: &str) -> Option<u64> {
    parse_memory(text.as_bytes())
}

impl Runner<'_> {
    /// Simulates the usual failures on these settings, like `lastwrite advise`. The file `-` is
    /// standard input.
    pub fn advise(&self, file: impl AsRef<Path>, options: &Options) -> Result<Report, Error> {
        options.check()?;
        let inputs = Inputs::read(file.as_ref(), options)?;
        let question = question(&inputs, options)?;
        outputs::check(options, &inputs)?;
        let found = lastwrite_advise::advise(&question, &self.pool()?).map_err(Kind::Advice)?;
        outputs::write(options, &inputs.name, &found)?;
        let status = match (&found.verdict.over_budget[..], &found.verdict.not_known[..]) {
            ([_, ..], _) => Status::Failed,
            (_, [_, ..]) => Status::NotCarriedOut,
            _ => Status::Passed,
        };
        let text = advice::text(&inputs.name, &found, options.details);
        Ok(Report::new(status, text, json::pretty(&found)))
    }
}

impl Options {
    fn check(&self) -> Result<(), Kind> {
        let ms = |span: Duration| u64::try_from(span.as_millis()).unwrap_or(u64::MAX);
        check_range("replicas", self.replicas, 0..=15)?;
        check_range("sentinels", self.sentinels, 0..=9)?;
        check_range("shards", self.shards.unwrap_or(USUAL_SHARDS), 3..=16)?;
        check_range("rate", self.rate, 1..=10_000_000)?;
        check_range("value_bytes", self.value_bytes, 1..=512 << 20)?;
        check_range("dataset_bytes", self.dataset_bytes.unwrap_or(1), 1..=1 << 50)?;
        check_range("down-after, in ms,", self.down_after.map_or(100, ms), 100..=600_000)?;
        check_range("restart-time, in ms,", ms(self.restart_time), 0..=1_200_000)?;
        check_range("replica-lag, in ms,", ms(self.replica_lag), 0..=600_000)?;
        check_range("fsync, in ms,", ms(self.fsync), 0..=10_000)?;
        check_range("latency, in ms,", ms(self.latency), 0..=1000)
    }
}

fn question(inputs: &Inputs, options: &Options) -> Result<Question, Error> {
    let (master, replica) = (inputs.master.clone(), inputs.replica.clone());
    let shards = options.shards.or(master.is_sharded().then_some(USUAL_SHARDS));
    let (share, sentinels) = (u64::from(shards.unwrap_or(1)), inputs.sentinel_count(options));
    if sentinels > 0 && options.replicas == 0 {
        return Err(Kind::NothingToPromote.into());
    } else if shards.is_some() && options.replica_conf.is_some() {
        return Err(Kind::ShardsDiffer.into());
    }
    let limit = Some(master.maxmemory).filter(|bytes| *bytes > 0);
    let dataset = options.dataset_bytes.map(|bytes| bytes.div_ceil(share));
    // A run counts in milliseconds, and a time that is too short would hide a loss.
    let whole = |span: Duration| Duration::from_millis(span.as_micros().div_ceil(1000) as u64);
    let deployment = Deployment {
        replicas: options.replicas.into(),
        sentinels,
        shards: shards.map(usize::from),
        rate: options.rate.div_ceil(share),
        value_bytes: options.value_bytes,
        dataset_bytes: dataset.or(limit).unwrap_or(USUAL_DATASET).min(1 << 50),
        confirm: options.confirm.clone(),
        watch: inputs.watch(options, shards.is_some()),
        restart_time: whole(options.restart_time),
        replica_lag: whole(options.replica_lag),
        fsync: whole(options.fsync),
        latency: whole(options.latency).max(Duration::from_millis(1)),
    };
    let find = |name: &String| {
        let found = Failure::ALL.into_iter().find(|it| it.name() == name);
        found.ok_or_else(|| Kind::Unknown("failure", name.clone()))
    };
    let skipped = options.skip.iter().map(find).collect::<Result<_, _>>()?;
    let binaries = options.binaries.only_unnamed("advise")?;
    Ok(Question { master, replica, deployment, binaries, skipped, budget: options.budget })
}
