//! Runs many scenarios, simulated or on real processes, with logs, traces and reports.

use std::path::PathBuf;

use lastwrite_history::Log;
use lastwrite_local::Server;
use lastwrite_local::local::{self, Interrupt};
use lastwrite_report::html::{self, Chart};
use lastwrite_report::trace::Recorder;
use lastwrite_report::{
    RunReport, Verdict, binary_flags, json, junit, local_flags, replay_command, terminal,
};
use lastwrite_scenario::Scenario as Model;
use lastwrite_search::Monitor;

use crate::error::Kind;
use crate::{Error, Outcome, Progress, Report, Runner, Scenario, Status, files};

/// The options of [`Runner::run`].
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Where to run.
    pub target: Target,
    /// Whether to give every step and every node's log, as [`Progress::Log`].
    pub log: bool,
    /// A file for the results as JUnit XML.
    pub junit: Option<PathBuf>,
    /// A file for an HTML page that shows each run. It needs the simulator.
    pub report: Option<PathBuf>,
    /// A file for every event, which [`trace::read`](crate::trace::read) reads. It needs the simulator.
    pub trace: Option<PathBuf>,
}

/// Where a scenario runs.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Target {
    /// The simulator, in virtual time.
    #[default]
    Simulator,
    /// Real processes on loopback: of this `lastwrite-server`, `redis-server` or `valkey-server`,
    /// or else of the `lastwrite-server` beside the running program.
    Local(Option<PathBuf>),
}

/// What a run gives besides its outcome, if it was asked to.
#[derive(Default)]
struct Artifacts {
    log: String,
    chart: Chart,
    trace: Vec<u8>,
}

type Ended = (Result<lastwrite_verdict::Outcome, String>, Artifacts);

impl Runner<'_> {
    /// Runs the scenarios side by side, like `lastwrite run`. Each outcome comes as a
    /// [`Progress::Finished`], and the report's text sums them up.
    pub fn run(&self, scenarios: &[Scenario], options: &Options) -> Result<Report, Error> {
        let jobs = match options.target {
            Target::Simulator => self.load_all(scenarios)?,
            Target::Local(_) => self.load_all_for_processes(scenarios)?,
        };
        let (server, flags) = match &options.target {
            Target::Simulator => (None, String::new()),
            Target::Local(_) if options.report.is_some() || options.trace.is_some() => {
                return Err(Kind::NoEvents.into());
            }
            Target::Local(_) if jobs.iter().any(|(_, model)| model.has_binaries()) => {
                return Err(Kind::BinariesOnLoopback.into());
            }
            Target::Local(path) => (Some(able_server(path, &jobs)?), local_flags(path.as_deref())),
        };
        let pool = if server.is_some() { self.real_pool()? } else { self.pool()? };
        [&options.junit, &options.report, &options.trace]
            .into_iter()
            .try_for_each(files::check_writable)?;

        let (wanted, interrupt) = (options.clone(), self.interrupt()?);
        let work = move |(_, model): &(Scenario, Model)| match &server {
            None => simulate(model, &wanted),
            Some(server) => run_locally(model, server, &interrupt),
        };
        let (mut runs, mut charts, mut trace) = (Vec::new(), Vec::new(), Vec::new());
        pool.in_order(jobs, work, |(Scenario { source, overrides }, model), ended| {
            let (result, artifacts) =
                ended.unwrap_or_else(|why| (Err(why.to_string()), Artifacts::default()));
            let replay = replay_command(source.origin(), model.seed, &overrides.settings)
                + &binary_flags(&overrides.binaries)
                + &flags;
            let run = RunReport { scenario: model.clone(), replay, result };
            if options.log {
                self.tell(Progress::Log(&artifacts.log));
            }
            if !self.is_interrupted() {
                let outcome = run.result.clone().ok().map(Outcome);
                self.tell(Progress::Finished {
                    text: &terminal::story(&run),
                    outcome: outcome.as_ref(),
                });
            }
            runs.push(run);
            charts.push(artifacts.chart);
            trace.extend(artifacts.trace);
        })?;

        files::write(&options.junit, || junit::document(&runs))?;
        files::write(&options.report, || html::runs(&Vec::from_iter(runs.iter().zip(&charts))))?;
        files::write(&options.trace, || trace)?;
        let any = |verdict| runs.iter().any(|run| run.verdict() == verdict);
        let status = Status::of(any(Verdict::Failed), any(Verdict::NotCarriedOut));
        Ok(Report::new(status, terminal::total(&runs), json::document(&runs)))
    }
}

/// Finds the server, and checks before anything runs that it can carry out every scenario.
fn able_server(path: &Option<PathBuf>, jobs: &[(Scenario, Model)]) -> Result<Server, Error> {
    let server = Server::find(path.as_deref())?;
    for (Scenario { source, .. }, model) in jobs {
        local::check(model, &server)
            .map_err(|what| Kind::Unsupported(source.origin().into(), server.to_string(), what))?;
    }
    Ok(server)
}

fn run_locally(model: &Model, server: &Server, interrupt: &Interrupt) -> Ended {
    let (result, log) = local::run(model, server, interrupt);
    (
        result.map_err(|why| why.to_string()),
        Artifacts { log: log.to_string(), ..Artifacts::default() },
    )
}

fn simulate(model: &Model, wanted: &Options) -> Ended {
    let mut options = lastwrite_sim::Options::default();
    let log = wanted.log.then(|| options.observer(Log::default()));
    let chart = wanted.report.is_some().then(|| options.observer(Chart::default()));
    let trace = wanted.trace.is_some().then(|| options.observer(Recorder::new(model)));
    let result = lastwrite_sim::run_with(model, options).map_err(|why| why.to_string());
    let artifacts = Artifacts {
        log: log.map(|log| log.take().to_string()).unwrap_or_default(),
        chart: chart.map(|chart| chart.take()).unwrap_or_default(),
        trace: trace.map(|trace| trace.borrow_mut().encode()).unwrap_or_default(),
    };
    (result, artifacts)
}
