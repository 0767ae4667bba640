use std::fmt::{self, Display};
use std::io;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use lastwrite_local::local::Unsupported;
use lastwrite_scenario::{LoadError, Release, printable};
use lastwrite_search::{FileError, Interrupted};
use miette::Diagnostic;

/// Input that is wrong, or a job that could not be carried out. The message says which.
///
/// Lost writes, failed expectations and violations are not errors: they are in the
/// [`Outcome`](crate::Outcome) or the [`Report`](crate::Report).
#[derive(Debug)]
pub struct Error(Box<Kind>);

#[derive(Debug, thiserror::Error, Diagnostic)]
pub(crate) enum Kind {
    #[error(transparent)]
    #[diagnostic(transparent)]
    Scenario(#[from] LoadError),
    #[error("{} holds no .toml file", shown(.0))]
    EmptyFolder(PathBuf),
    #[error("there is no scenario to run")]
    NoScenario,
    #[error("the rate of {0:?} is outside {1:?}")]
    WorkloadRate(String, RangeInclusive<u32>),
    #[error("two workloads are named {0:?}")]
    WorkloadName(String),
    #[error("{} must be from {} to {}", .0, .1.start(), .1.end())]
    OutOfRange(&'static str, RangeInclusive<u64>),
    #[error("no {0} is named {1:?}")]
    Unknown(&'static str, String),
    #[error(transparent)]
    Simulator(#[from] lastwrite_sim::RunError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Processes(#[from] lastwrite_local::Error),
    #[error("{}: {} cannot carry out {}", shown(.0), .1, .2)]
    #[diagnostic(help("change that part, or run the scenario without --target local"))]
    Unsupported(PathBuf, String, Unsupported),
    #[error("{} cannot be simulated: {}", shown(.0), .1)]
    Binary(PathBuf, lastwrite_foreign::Error),
    #[error("there is no binary to simulate")]
    #[diagnostic(help("add --server-bin with the path of redis-server or valkey-server"))]
    NoBinary,
    #[error("our own node is built into the simulator")]
    #[diagnostic(help("leave out --server-bin, and write server = \"lastwrite\" in the scenario"))]
    OwnBinary,
    #[error("{0} is too old to be simulated")]
    #[diagnostic(help("use Redis 6.2 or later, or Valkey"))]
    OldBinary(Release),
    #[error("two binaries have {}", .0.as_ref().map_or("no name".into(), |it| format!("the name {it:?}")))]
    #[diagnostic(help("give each a name of its own with --server-bin NAME=PATH"))]
    TwoBinaries(Option<String>),
    #[error("a scenario with binaries runs only in the simulator")]
    #[diagnostic(help("for real processes, name the program in the target instead"))]
    BinariesOnLoopback,
    #[error("{0} makes its own scenarios, which name no server")]
    #[diagnostic(help("give one --server-bin PATH, without a name"))]
    NamedBinary(&'static str),
    #[error("real processes give no events for --report or --trace")]
    #[diagnostic(help("leave out --target local"))]
    NoEvents,
    #[error("cannot start a thread: {0}")]
    Resources(io::Error),
    #[error("{0}")]
    Entropy(getrandom::Error),
    #[error(transparent)]
    Interrupted(#[from] Interrupted),
    #[error("interrupted")]
    #[diagnostic(help("{}", match is_kept {
        true => "the same command resumes the sweep",
        false => "with --csv FILE, a sweep can be resumed",
    }))]
    SweepInterrupted { is_kept: bool },
    #[error("{}", escaped(.0))]
    SweepInconclusive(String),
    #[error("{}", escaped(.0))]
    Search(lastwrite_search::Error),
    #[error("{} does not hold runs of this sweep: {}", shown(.0), escaped(.1))]
    #[diagnostic(help("choose another name, or remove it first"))]
    ForeignResults(PathBuf, FileError),
    #[error("{} is not a shard: {}", shown(.0), escaped(.1))]
    #[diagnostic(help(
        "give the --csv files of `sweep`, or what `explore --json` printed, as *.json"
    ))]
    NotAShard(PathBuf, FileError),
    #[error(transparent)]
    Merge(#[from] lastwrite_search::MergeError),
    #[error("{} reaches no crash point", shown(.0))]
    #[diagnostic(help("add a step that starts a save, a rewrite or a full sync, such as BGSAVE"))]
    NoCrashPoint(PathBuf),
    #[error(transparent)]
    Config(#[from] lastwrite_config::Error),
    #[error("Sentinels need a replica to promote; add --replicas")]
    NothingToPromote,
    #[error("the nodes of a Redis Cluster trade roles, so they share one file")]
    #[diagnostic(help("leave out --replica-conf"))]
    ShardsDiffer,
    #[error("a sentinel.conf stands where a master's or a replica's settings belong")]
    #[diagnostic(help("give it with --sentinel-conf"))]
    SentinelForNode,
    #[error("{} has no `sentinel monitor` line", shown(.0))]
    NothingMonitored(PathBuf),
    #[error("{} is also read or written, and what it says would be lost", shown(.0))]
    #[diagnostic(help("choose another name"))]
    OverwritesInput(PathBuf),
    #[error("{}", escaped(.0))]
    Advice(lastwrite_advise::Error),
    #[error("cannot read {}: {}", shown(.0), .1)]
    Trace(PathBuf, lastwrite_report::trace::ReadError),
    #[error("{}", escaped(.0))]
    Inspect(lastwrite_inspect::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Cluster(#[from] lastwrite_local::daemon::Problem),
    #[error("{} already exists", shown(.0))]
    #[diagnostic(help("choose another name, or remove it first"))]
    Exists(PathBuf),
    #[error("cannot read {}: {}", shown(.0), .1)]
    Read(PathBuf, io::Error),
    #[error("cannot write {}: {}", shown(.0), .1)]
    Write(PathBuf, io::Error),
}

impl Error {
    /// The error for [`miette`] to draw, with its help apart and the scenario's line marked.
    pub fn diagnostic(&self) -> &dyn Diagnostic {
        &*self.0
    }

    pub(crate) fn reading(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Kind::Read(path.to_owned(), cause).into()
    }

    pub(crate) fn writing(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Kind::Write(path.to_owned(), cause).into()
    }
}

#[doc(hidden)]
impl<T: Into<Kind>> From<T> for Error {
    fn from(cause: T) -> Self {
        Self(Box::new(cause.into()))
    }
}

impl From<lastwrite_search::Error> for Kind {
    fn from(error: lastwrite_search::Error) -> Self {
        match error {
            lastwrite_search::Error::Scenario(error) => Self::Scenario(error),
            other => Self::Search(other),
        }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0)?;
        self.0.help().map_or(Ok(()), |help| write!(f, " ({help})"))
    }
}

impl std::error::Error for Error {}

pub(crate) fn check_range(
    name: &'static str,
    value: impl Into<u64>,
    range: RangeInclusive<u64>,
) -> Result<(), Kind> {
    if range.contains(&value.into()) { Ok(()) } else { Err(Kind::OutOfRange(name, range)) }
}

pub(crate) fn shown(path: &Path) -> String {
    escaped(&path.display())
}

fn escaped(text: &impl Display) -> String {
    printable(&text.to_string())
}
