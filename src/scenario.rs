use std::path::Path;

use lastwrite_driver::WorkloadFactory;
use lastwrite_scenario::{Overrides, Setting, Source};
use lastwrite_sim::Options;

use crate::{Binaries, Error, Experiment, Outcome};

/// A deployment, its clients, and the failures that strike it.
///
/// Every constructor but `find` and `find_all` checks the whole scenario, and fails with the file,
/// the line and the cause.
#[derive(Clone, Debug)]
pub struct Scenario {
    pub(crate) source: Source,
    pub(crate) overrides: Overrides,
}

impl Scenario {
    /// Reads a scenario file. The files that it names are read again for each run.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::new(Source::file(path.as_ref())?)
    }

    /// Reads a scenario from text. Its paths are relative to the working directory.
    pub fn from_toml(name: &str, toml: &str) -> Result<Self, Error> {
        Self::new(Source::text(name, toml))
    }

    /// One of the scenarios that `lastwrite list` shows.
    pub fn builtin(name: &str) -> Result<Self, Error> {
        Self::new(Source::builtin(name)?)
    }

    /// A copy with another seed, like `--seed`.
    #[must_use]
    pub fn with_seed(&self, seed: u64) -> Self {
        let mut copy = self.clone();
        copy.overrides.seed = Some(seed);
        copy
    }

    /// A copy with one key overridden, like `--set key=value`. The copy must be valid.
    pub fn with_setting(&self, key: &str, value: &str) -> Result<Self, Error> {
        let mut copy = self.clone();
        copy.overrides.settings.push(Setting { key: key.to_owned(), value: value.to_owned() });
        copy.checked()
    }

    /// A copy in which real binaries run, like `--server-bin`. The job that takes it checks it.
    ///
    /// Use [`Self::find`] for a file that names a binary, since it is not valid without one.
    #[must_use]
    pub fn with_binaries(&self, binaries: &Binaries) -> Self {
        let mut copy = self.clone();
        copy.overrides.binaries = binaries.0.clone();
        copy
    }

    /// Simulates the scenario. Runs share nothing, so many may go on in parallel.
    ///
    /// The simulator brings its own executor: from async code, call this on a blocking thread.
    pub fn run(&self) -> Result<Outcome, Error> {
        self.run_with(Vec::new())
    }

    /// Begins a run that has workloads and checkers of your own besides.
    pub fn experiment(&self) -> Experiment {
        Experiment::new(self.clone())
    }

    pub(crate) fn run_with(&self, workloads: Vec<WorkloadFactory>) -> Result<Outcome, Error> {
        let scenario = self.source.load(&self.overrides)?;
        let options = Options { workloads, ..Options::default() };
        Ok(Outcome(lastwrite_sim::run_with(&scenario, options)?))
    }

    fn new(source: Source) -> Result<Self, Error> {
        Self { source, overrides: Overrides::default() }.checked()
    }

    fn checked(self) -> Result<Self, Error> {
        self.source.load(&self.overrides)?;
        Ok(self)
    }
}
