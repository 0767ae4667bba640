//! A crash of each kind at each crash point that a scenario reaches.

use std::time::Duration;

use lastwrite_base::CrashPoint;
use lastwrite_config::Config;
use lastwrite_ledger::{Observer, SimEvent};
use lastwrite_scenario::{Action, NodeId, Scenario, Step, Trigger, Unsynced};
use lastwrite_verdict::{Outcome, Violation};
use serde::{Serialize, Serializer};

use crate::pool::CancelToken;
use crate::{Error, FORMAT, JobError, Pool};

/// How long a crashed node stays down.
pub const DOWNTIME: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Crash {
    Kill,
    PowerCut,
    TornPowerCut,
}

#[derive(Debug, Serialize)]
pub struct CrashMatrix {
    format: u32,
    pub scenario: String,
    pub seed: u64,
    /// In the order in which they are first reached.
    pub points: Vec<Point>,
}

#[derive(Debug, Serialize)]
pub struct Point {
    pub node: String,
    #[serde(serialize_with = "by_name")]
    pub point: CrashPoint,
    pub crashes: Vec<CrashRun>,
}

#[derive(Debug, Serialize)]
pub struct CrashRun {
    pub crash: Crash,
    /// Unknown if the surviving master could not be read.
    pub lost: Option<u64>,
    /// Whether the node refused to boot afterwards.
    pub refused: bool,
    pub violations: Vec<Violation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Clone, Copy)]
struct Reached {
    node: NodeId,
    point: CrashPoint,
    at: Duration,
}

#[derive(Default)]
struct CrashPointObserver {
    zero: Option<Duration>,
    reached: Vec<Reached>,
}

fn by_name<S: Serializer>(point: &CrashPoint, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(point)
}

impl Crash {
    pub const ALL: [Self; 3] = [Self::Kill, Self::PowerCut, Self::TornPowerCut];

    fn action(self, node: NodeId) -> Action {
        match self {
            Self::Kill => Action::Kill(node),
            Self::PowerCut => Action::PowerOff { node, unsynced: Unsynced::Dropped },
            Self::TornPowerCut => Action::PowerOff { node, unsynced: Unsynced::Torn },
        }
    }
}

pub fn crash_everywhere(scenario: &Scenario, pool: &Pool<'_>) -> Result<CrashMatrix, Error> {
    let reached = pool.map("scouting", vec![scenario.clone()], scout)?.remove(0)?;
    let cases = reached.iter().flat_map(|reached| Crash::ALL.map(|crash| (*reached, crash)));
    let base = scenario.clone();
    let results = pool.map("crashing", cases.collect(), move |(reached, crash), token| {
        Ok(lastwrite_sim::run_with(&strike(&base, *reached, *crash), token.options())?)
    })?;
    let points = reached.iter().zip(results.chunks(Crash::ALL.len())).map(|(reached, results)| {
        let node = scenario.node(reached.node).name.clone();
        let runs = Crash::ALL.into_iter().zip(results);
        let crashes = runs.map(|(crash, result)| CrashRun::of(crash, &node, result)).collect();
        Point { node, point: reached.point, crashes }
    });
    let (name, seed) = (scenario.name.clone(), scenario.seed);
    Ok(CrashMatrix { format: FORMAT, scenario: name, seed, points: points.collect() })
}

fn scout(scenario: &Scenario, token: &CancelToken) -> Result<Vec<Reached>, JobError> {
    let mut options = token.options();
    let scout = options.observer(CrashPointObserver::default());
    lastwrite_sim::run_with(scenario, options)?;
    Ok(scout.take().reached)
}

impl Observer for CrashPointObserver {
    fn observe(&mut self, scenario: &Scenario, at: Duration, event: SimEvent<'_>) {
        match (event, self.zero) {
            (SimEvent::TimeZero, _) => self.zero = Some(at),
            (SimEvent::CrashPoint(node, point), Some(zero))
                if at - zero <= scenario.duration
                    && !self.reached.iter().any(|it| (it.node, it.point) == (node, point)) =>
            {
                self.reached.push(Reached { node, point, at: at - zero });
            }
            _ => {}
        }
    }
}

fn strike(scenario: &Scenario, reached: Reached, crash: Crash) -> Scenario {
    let (mut struck, node) = (scenario.clone(), reached.node);
    let config = Some(Box::new(settings_by(scenario, reached)));
    struck.duration = scenario.duration.max(reached.at + DOWNTIME);
    // First, so that the crash comes before any step of the scenario's own at that point.
    let steps = [
        Step::new(Trigger::When(node, reached.point), crash.action(node)),
        Step::new(
            Trigger::After(DOWNTIME),
            Action::Start { node, config, program: None, address: None },
        ),
    ];
    struck.steps.splice(..0, steps);
    struck
}

/// The node restarts as if each `CONFIG SET` so far had been put in its file. Otherwise a node that
/// was turning its AOF on would never look at it.
fn settings_by(scenario: &Scenario, Reached { node, at, .. }: Reached) -> Config {
    let timed = scenario.steps.iter().filter_map(Step::timetable).flatten();
    let mut timed: Vec<_> = timed.filter(|(time, _)| *time <= at).collect();
    timed.sort_by_key(|(time, _)| *time);
    timed.into_iter().fold(scenario.node(node).config.clone(), |config, (_, action)| match action {
        Action::Start { node: to, config: Some(given), .. } if *to == node => Config::clone(given),
        Action::Send { node: to, command, .. } if *to == node => {
            config.after_command(command).unwrap_or(config)
        }
        _ => config,
    })
}

impl CrashRun {
    fn of(crash: Crash, node: &str, result: &Result<Outcome, JobError>) -> Self {
        let outcome = result.as_ref().ok();
        let failed_steps = outcome.iter().flat_map(|outcome| &outcome.failed_steps);
        let missed = failed_steps.into_iter().find(|failure| failure.index == 0);
        Self {
            crash,
            lost: outcome.and_then(|it| it.writes.exactly_lost()),
            refused: outcome.is_some_and(|it| it.refused.iter().any(|name| name == node)),
            violations: outcome.map(|it| it.violations.clone()).unwrap_or_default(),
            error: result
                .as_ref()
                .err()
                .map(ToString::to_string)
                .or(missed.map(ToString::to_string)),
        }
    }
}

impl CrashMatrix {
    pub fn runs(&self) -> impl Iterator<Item = (&Point, &CrashRun)> {
        self.points.iter().flat_map(|point| point.crashes.iter().map(move |run| (point, run)))
    }
}
