use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::num::NonZero;
use std::time::Duration;

use lastwrite_local::local::Interrupt;
use lastwrite_scenario::{Action, Scenario as Model};
use lastwrite_search::{Monitor, Pool};

use crate::error::{Kind, shown};
use crate::{Error, Outcome, Scenario};

const DEFAULT_RUN_TIMEOUT: Duration = Duration::from_mins(2);
/// Real runs mostly wait.
const REAL_RUNS_PER_CORE: usize = 8;
/// Each holds some dozens of files open, of the 1024 that a process usually may.
const MOST_REAL_RUNS: usize = 16;

/// Carries out the jobs that take many runs, on as many threads as there are cores.
///
/// A run that panics is reported as not carried out, and leaves the others alone.
#[derive(Default)]
#[must_use]
pub struct Runner<'a> {
    jobs: Option<NonZero<usize>>,
    run_timeout: Option<Duration>,
    on_progress: Option<&'a dyn Fn(Progress<'_>)>,
    catches_signals: bool,
    interrupt: OnceCell<Interrupt>,
}

/// What a [`Runner`] has to say before its job is over.
#[derive(Debug)]
#[non_exhaustive]
pub enum Progress<'a> {
    /// Something that could make the results mislead, such as a directive that has no effect.
    Warning(&'a str),
    /// A search is further on.
    Advanced {
        /// What it is doing, such as `"sweeping"`.
        activity: &'a str,
        /// How many parts of that are over.
        done: u64,
        /// How many there are.
        total: u64,
    },
    /// The log of a run, if it was asked for. It comes just before the run's `Finished`.
    Log(&'a str),
    /// `run` or `compare` is done with a scenario. These come in the order of the scenarios.
    Finished {
        /// What the command prints of it, with ANSI colours.
        text: &'a str,
        /// The outcome of a `run` that could be carried out.
        outcome: Option<&'a Outcome>,
    },
}

impl<'a> Runner<'a> {
    /// Sets how many runs go on at once. By default that is one for each core, or
    /// `RAYON_NUM_THREADS`. Runs on real processes are eight times as many, up to 16.
    pub fn jobs(self, jobs: NonZero<usize>) -> Self {
        Self { jobs: Some(jobs), ..self }
    }

    /// Makes a search give up a run after this much real time, instead of two minutes.
    pub fn run_timeout(self, timeout: Duration) -> Self {
        Self { run_timeout: Some(timeout), ..self }
    }

    /// Has `listener` called as a job goes on, on the thread that started the job.
    pub fn on_progress(self, listener: &'a dyn Fn(Progress<'_>)) -> Self {
        Self { on_progress: Some(listener), ..self }
    }

    /// Makes Ctrl-C and SIGTERM end the work, so that it can clean up and report. Once the runs
    /// have begun, neither signal ends this process any more.
    pub fn catch_signals(self) -> Self {
        Self { catches_signals: true, ..self }
    }

    pub(crate) fn tell(&self, progress: Progress<'_>) {
        if let Some(listener) = self.on_progress {
            listener(progress);
        }
    }

    pub(crate) fn load(&self, scenario: &Scenario) -> Result<Model, Error> {
        let model = scenario.source.load(&scenario.overrides)?;
        self.warn_of_inert_directives(scenario, [&model]);
        Ok(model)
    }

    /// Checks every scenario before any of them runs.
    pub(crate) fn load_all(&self, scenarios: &[Scenario]) -> Result<Vec<(Scenario, Model)>, Error> {
        if scenarios.is_empty() {
            return Err(Kind::NoScenario.into());
        }
        scenarios.iter().map(|scenario| Ok((scenario.clone(), self.load(scenario)?))).collect()
    }

    pub(crate) fn load_all_for_processes(
        &self,
        scenarios: &[Scenario],
    ) -> Result<Vec<(Scenario, Model)>, Error> {
        let mut scenarios = scenarios.to_vec();
        scenarios.iter_mut().for_each(|it| it.overrides.is_for_processes = true);
        self.load_all(&scenarios)
    }

    /// A prediction that silently left out a directive would mislead.
    pub(crate) fn warn_of_inert_directives<'m>(
        &self,
        scenario: &Scenario,
        models: impl IntoIterator<Item = &'m Model>,
    ) {
        let configs = models.into_iter().flat_map(|model| {
            let later = model.actions().filter_map(|action| match action {
                Action::Start { config, .. } => config.as_deref(),
                _ => None,
            });
            let configs = model.nodes.iter().map(|node| &node.config).chain(later);
            let has_own_node = model.cluster.is_none()
                && model.programs().any(|program| program.binary().is_none());
            configs.map(move |config| (config, has_own_node))
        });
        let inert = configs.flat_map(|(config, has_own_node)| match has_own_node {
            true => config.inert(),
            false => config.withheld().collect(),
        });
        let inert: BTreeSet<_> = inert.collect();
        if !inert.is_empty() {
            let (origin, names) =
                (shown(scenario.source.origin()), Vec::from_iter(inert).join(", "));
            self.tell(Progress::Warning(&format!(
                "{origin}: these directives have no effect: {names}"
            )));
        }
    }

    /// Begins to catch signals, if it is to.
    pub(crate) fn interrupt(&self) -> Result<Interrupt, Error> {
        if self.catches_signals && self.interrupt.get().is_none() {
            let _ = self.interrupt.set(Interrupt::catch().map_err(Kind::Resources)?);
        }
        Ok(self.interrupt.get().cloned().unwrap_or_default())
    }

    /// The pool for simulated runs.
    pub(crate) fn pool(&self) -> Result<Pool<'_>, Error> {
        self.interrupt()?;
        let threads = self.jobs.map_or_else(cores, NonZero::get);
        Ok(Pool {
            threads,
            timeout: self.run_timeout.unwrap_or(DEFAULT_RUN_TIMEOUT),
            monitor: self,
        })
    }

    /// The pool for runs on real processes.
    pub(crate) fn real_pool(&self) -> Result<Pool<'_>, Error> {
        let usual = cores().saturating_mul(REAL_RUNS_PER_CORE).min(MOST_REAL_RUNS);
        Ok(Pool { threads: self.jobs.map_or(usual, NonZero::get), ..self.pool()? })
    }
}

#[doc(hidden)]
impl Monitor for Runner<'_> {
    fn is_interrupted(&self) -> bool {
        self.interrupt.get().is_some_and(Interrupt::has_arrived)
    }

    fn progress(&self, activity: &str, done: u64, total: u64) {
        self.tell(Progress::Advanced { activity, done, total });
    }
}

pub(crate) fn cores() -> usize {
    let chosen = std::env::var("RAYON_NUM_THREADS").ok().and_then(|count| count.parse().ok());
    chosen.or(std::thread::available_parallelism().ok()).map_or(1, NonZero::get)
}
