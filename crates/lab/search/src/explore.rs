//! Random scenarios, in search of a broken promise.

mod coverage;
mod findings;
mod generate;
mod shrink;

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::Path;
use std::time::{Duration, Instant};

use lastwrite_base::{Bugs, Profile};
use lastwrite_scenario::builder::Document;
use lastwrite_scenario::{Seed, ViolationKind, printable};
use lastwrite_verdict::Violation;

use self::coverage::Coverage;
pub use self::findings::{Counterexample, Findings, Plan, RunError};
use self::generate::{LOSSLESS_BITS, generate};
use crate::pool::CancelToken;
use crate::{Error, JobError, Pool, Shard};

/// Seeds that JSON readers keep exact, and that a scenario file can hold.
pub const SEED_MASK: u64 = (1 << 53) - 1;
/// How many times the timeout for one run a shrinking may take.
const SHRINK_TIMEOUT_FACTOR: u32 = 5;

/// How long a search goes on.
#[derive(Clone, Copy, Debug)]
pub enum Extent {
    /// A shard of this many runs, whatever they find, so that the result does not depend on the machine.
    Runs(u64, Shard),
    /// A span of real time.
    Time {
        /// No run begins after this.
        limit: Duration,
        /// Whether the first violation ends the search early.
        stops_at_violation: bool,
    },
}

pub struct Exploration<'a> {
    pub seed: u64,
    pub extent: Extent,
    pub server: Profile,
    pub bugs: Bugs,
    /// Whether every run is of a `lossless` group, instead of one in sixteen.
    pub only_lossless: bool,
    /// Where the scenario files are to go.
    pub out: &'a Path,
}

/// What tells one find from another: the kind of violation, and the first of Redis's own faults that
/// struck in its run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Symptom {
    kind: ViolationKind,
    server_fault: Option<&'static str>,
}

struct Finished {
    simulated_ms: u64,
    violations: Vec<Violation>,
    server_fault: Option<&'static str>,
    reached: Vec<String>,
}

impl Exploration<'_> {
    pub fn check(&self) -> Result<(), Error> {
        if self.server != Profile::Lastwrite && (self.only_lossless || !self.bugs.is_empty()) {
            return Err(Error::NotOurServer(self.server.title()));
        }
        match self.extent {
            Extent::Runs(total, shard) => shard.check_size(total),
            Extent::Time { .. } => Ok(()),
        }
    }

    pub fn run(&self, pool: &Pool<'_>) -> Findings {
        let mut findings = Findings::new(self);
        for (symptom, (run, violation, runs)) in self.search(pool, &mut findings) {
            findings.violations.push(self.explain(pool, symptom, run, violation, runs));
        }
        findings.sort();
        findings
    }

    /// The first run has the search's own seed, so any run can be repeated as a search of one.
    fn seeds(&self) -> impl Fn(u64) -> u64 + Copy + use<> {
        let (base, forced) = (self.seed, if self.only_lossless { LOSSLESS_BITS } else { 0 });
        move |run| match run {
            0 => base | forced,
            _ => Seed(base).stream(&format!("run {run}")).u64(..=SEED_MASK) | forced,
        }
    }

    /// For each symptom: the first run with it, what that saw, and how many runs had one.
    #[expect(clippy::disallowed_methods, reason = "a search may be limited in real time")]
    fn search(
        &self,
        pool: &Pool<'_>,
        findings: &mut Findings,
    ) -> BTreeMap<Symptom, (u64, Violation, u64)> {
        let (began, seed_of, server, bugs) = (Instant::now(), self.seeds(), self.server, self.bugs);
        let runs: Box<dyn Iterator<Item = u64>> = match self.extent {
            Extent::Runs(total, shard) => Box::new(shard.runs(total)),
            Extent::Time { limit, .. } => {
                Box::new((0..).take_while(move |_| began.elapsed() < limit))
            }
        };
        let mut found = BTreeMap::<_, (u64, Violation, u64)>::new();
        let work = move |run, token: &CancelToken| try_seed(seed_of(run), server, bugs, token);
        pool.run(runs, work, |run, result| {
            findings.runs += 1;
            match result {
                Err(error) => findings.errors.push(RunError {
                    run,
                    seed: seed_of(run),
                    error: error.to_string(),
                }),
                Ok(Finished { simulated_ms, mut violations, server_fault, reached }) => {
                    findings.count(simulated_ms, reached.into_iter().map(|state| (state, 1)));
                    violations.sort_by_key(|violation| violation.kind);
                    violations.dedup_by_key(|violation| violation.kind);
                    for violation in violations {
                        let symptom = Symptom { kind: violation.kind, server_fault };
                        let first = found.entry(symptom).or_insert((run, violation.clone(), 0));
                        if run < first.0 {
                            (first.0, first.1) = (run, violation);
                        }
                        first.2 += 1;
                    }
                }
            }
            let (done, total) = match self.extent {
                Extent::Time { stops_at_violation: true, .. } if !found.is_empty() => {
                    return ControlFlow::Break(());
                }
                Extent::Time { limit, .. } => (began.elapsed().as_secs(), limit.as_secs()),
                Extent::Runs(total, shard) => (findings.runs, shard.run_count(total)),
            };
            pool.monitor.progress("exploring", done, total);
            ControlFlow::Continue(())
        });
        found
    }

    /// If the shrinking is interrupted, the scenario is kept as it was found.
    fn explain(
        &self,
        pool: &Pool<'_>,
        symptom: Symptom,
        run: u64,
        violation: Violation,
        runs: u64,
    ) -> Counterexample {
        let (seed, bugs) = (self.seeds()(run), self.bugs);
        let pool = Pool { timeout: pool.timeout.saturating_mul(SHRINK_TIMEOUT_FACTOR), ..*pool };
        pool.monitor.progress("shrinking", 0, 1);
        let shrunk =
            pool.map("shrinking", vec![generate(seed, self.server)], move |draft, token| {
                Ok(shrink::shrink(draft.clone(), bugs, symptom, token))
            });
        let shrunk = shrunk.ok().and_then(|mut results| results.pop()?.ok()?);
        let (draft, violation) = shrunk.unwrap_or_else(|| (generate(seed, self.server), violation));
        Counterexample {
            kind: symptom.kind,
            server_fault: symptom.server_fault.map(str::to_owned),
            seed,
            scenario: Counterexample::path(self.out, symptom.kind, seed),
            steps: draft.steps().len(),
            toml: annotate(&draft.with_bugs(bugs), &violation, seed),
            detail: violation.detail,
            run,
            runs,
        }
    }
}

/// Writes a counterexample's file, with comments on what it shows.
fn annotate(draft: &Document, Violation { kind, detail, .. }: &Violation, seed: u64) -> String {
    let body = draft.with("about", format!("A violation of the kind `{kind}`.")).commented();
    let detail = printable(&detail.replace('\n', " "));
    format!(
        "# Shrunk from the run of `lastwrite explore` with seed {seed}. The audit says:\n# {detail}\n{body}"
    )
}

fn try_seed(
    seed: u64,
    server: Profile,
    bugs: Bugs,
    token: &CancelToken,
) -> Result<Finished, JobError> {
    let scenario = generate(seed, server).with_bugs(bugs).load()?;
    let mut options = token.options();
    let coverage = options.observer(Coverage::default());
    let outcome = lastwrite_sim::run_with(&scenario, options)?;
    let (simulated_ms, violations) = (outcome.simulated_ms, outcome.violations);
    let server_fault = outcome.server_faults.first().map(|it| it.fault);
    Ok(Finished { simulated_ms, violations, server_fault, reached: coverage.take().names() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pool::tests::POOL;

    #[test]
    fn every_generated_scenario_loads() {
        for (seed, server) in (0..3000)
            .zip([Profile::Lastwrite, Profile::Lastwrite, Profile::Redis72].into_iter().cycle())
        {
            let draft = generate(seed, server);
            assert!(draft.load().is_ok(), "{:?}\n{}", draft.load().err(), draft.toml());
        }
    }

    #[test]
    fn the_node_keeps_its_promises_in_a_short_search() {
        let (extent, bugs) = (Extent::Runs(200, Shard::WHOLE), Bugs::default());
        let findings = Exploration {
            seed: 1,
            extent,
            server: Profile::Lastwrite,
            bugs,
            only_lossless: false,
            out: Path::new(""),
        }
        .run(&POOL);
        assert_eq!(findings.runs, 200);
        assert!(findings.violations.is_empty() && findings.errors.is_empty(), "{findings:#?}");
    }
}
