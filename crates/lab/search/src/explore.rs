//! Random scenarios, in search of a broken promise.

mod coverage;
mod difference;
mod findings;
mod generate;
mod shrink;
mod subject;
mod tally;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use lastwrite_base::Profile;
use lastwrite_scenario::builder::Document;
use lastwrite_scenario::{Seed, printable};
use lastwrite_verdict::Violation;

use self::coverage::Coverage;
pub use self::findings::{Counterexample, Findings, Plan, RunError};
use self::generate::{LOSSLESS_BITS, generate};
pub use self::subject::Subject;
use self::subject::Symptom;
pub use self::tally::{CheckTally, Tally};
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
    pub subject: Subject,
    /// Whether every run is of a `lossless` group, instead of one in sixteen.
    pub only_lossless: bool,
    pub shrinks: bool,
    /// Where the scenario files are to go.
    pub out: &'a Path,
}

struct Finished {
    tally: Tally,
    /// It has the first violation with each symptom.
    violations: BTreeMap<Symptom, Violation>,
}

/// The runs that have shown one symptom.
struct Sightings {
    /// It is from the first of them.
    violation: Violation,
    runs: BTreeSet<u64>,
}

impl Sightings {
    fn first_run(&self) -> u64 {
        *self.runs.first().expect("a run has shown it")
    }
}

impl Exploration<'_> {
    pub fn check(&self) -> Result<(), Error> {
        let needs_ours = self.only_lossless || !self.subject.bugs.is_empty();
        if needs_ours && self.subject.profile() != Profile::Lastwrite {
            return Err(Error::NotOurServer(self.subject.title()));
        }
        if self.subject.is_held_to_node && self.subject.release().is_none() {
            return Err(Error::NothingToDifferFrom);
        }
        let is_own_node = self.subject.release().is_none() || self.subject.is_held_to_node;
        if self.subject.is_cluster && is_own_node {
            return Err(Error::NoClusterMode);
        }
        match self.extent {
            Extent::Runs(total, shard) => shard.check_size(total),
            Extent::Time { .. } => Ok(()),
        }
    }

    pub fn run(&self, pool: &Pool<'_>) -> Findings {
        let mut findings = Findings::new(self);
        let found = self.search(pool, &mut findings);
        findings.violations = self.explain(pool, found);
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

    #[expect(clippy::disallowed_methods, reason = "a search may be limited in real time")]
    fn search(&self, pool: &Pool<'_>, findings: &mut Findings) -> BTreeMap<Symptom, Sightings> {
        let (began, seed_of, subject) = (Instant::now(), self.seeds(), self.subject.clone());
        let runs: Box<dyn Iterator<Item = u64>> = match self.extent {
            Extent::Runs(total, shard) => Box::new(shard.runs(total)),
            Extent::Time { limit, .. } => {
                Box::new((0..).take_while(move |_| began.elapsed() < limit))
            }
        };
        let mut found = BTreeMap::<_, Sightings>::new();
        let work = move |run, token: &CancelToken| try_seed(seed_of(run), &subject, token);
        pool.run(runs, work, |run, result| {
            findings.runs += 1;
            match result {
                Err(error) => findings.errors.push(RunError {
                    run,
                    seed: seed_of(run),
                    error: error.to_string(),
                    scenario: RunError::path(self.out, seed_of(run)),
                    toml: generate(seed_of(run), &self.subject).with_bugs(self.subject.bugs).toml(),
                }),
                Ok(Finished { tally, violations }) => {
                    findings.tally.add(tally);
                    let (races, violations): (Vec<_>, Vec<_>) =
                        violations.into_iter().partition(|(symptom, _)| symptom.is_race());
                    findings.races.extend(races.iter().map(|_| seed_of(run)));
                    for (symptom, violation) in violations {
                        let unseen = || Sightings { violation: violation.clone(), runs: [].into() };
                        let seen = found.entry(symptom).or_insert_with(unseen);
                        seen.runs.insert(run);
                        if seen.runs.first() == Some(&run) {
                            seen.violation = violation;
                        }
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

    /// If the shrinking is interrupted, each scenario is kept as small as it has got.
    fn explain(&self, pool: &Pool<'_>, found: BTreeMap<Symptom, Sightings>) -> Vec<Counterexample> {
        let subject = self.subject.clone();
        let drawn = |(symptom, seen): (&Symptom, &Sightings)| {
            let draft = generate(self.seeds()(seen.first_run()), &subject);
            (symptom.clone(), Arc::new(Mutex::new((draft, seen.violation.clone()))))
        };
        let smallest = Vec::from_iter(found.iter().map(drawn));
        let pool = Pool { timeout: pool.timeout.saturating_mul(SHRINK_TIMEOUT_FACTOR), ..*pool };
        let jobs = if self.shrinks { smallest.clone() } else { Vec::new() };
        let _ = pool.map("shrinking", jobs, move |(symptom, smallest), token| {
            let lock = || smallest.lock().unwrap_or_else(PoisonError::into_inner);
            let drawn = lock().0.clone();
            shrink::shrink(drawn, &subject, symptom, token, |simpler| *lock() = simpler);
            Ok(())
        });
        let explained =
            smallest.into_iter().zip(found.into_values()).map(|((symptom, it), seen)| {
                let (draft, violation) = it.lock().unwrap_or_else(PoisonError::into_inner).clone();
                self.counterexample(symptom, &draft, Sightings { violation, ..seen })
            });
        explained.collect()
    }

    fn counterexample(
        &self,
        symptom: Symptom,
        draft: &Document,
        seen: Sightings,
    ) -> Counterexample {
        let (run, Sightings { violation, runs }) = (seen.first_run(), seen);
        let seed = self.seeds()(run);
        Counterexample {
            kind: symptom.kind,
            server_fault: symptom.server_fault.map(str::to_owned),
            scenario: Counterexample::path(self.out, symptom.kind, seed, &symptom.mechanism),
            mechanism: symptom.mechanism,
            seed,
            steps: draft.steps().len(),
            toml: annotate(draft, &self.subject, &violation, seed),
            detail: violation.detail,
            run,
            runs: runs.len() as u64,
            seeds: runs.into_iter().map(self.seeds()).collect(),
        }
    }
}

/// Writes a counterexample's file, with comments on what it shows.
fn annotate(draft: &Document, subject: &Subject, violation: &Violation, seed: u64) -> String {
    let about = match subject.is_held_to_node {
        true => format!("Our node and {} differ in what survives.", subject.title()),
        false => format!("A violation of the kind `{}`.", violation.kind),
    };
    let body = draft.with_bugs(subject.bugs).with("about", about).commented(&subject.binaries);
    let detail = printable(&violation.detail.replace('\n', " "));
    let needs = subject.binaries.identities().into_iter();
    let needs: String = needs.map(|it| format!("# Run it with --server-bin of {it}\n")).collect();
    format!(
        "# From the run of `lastwrite explore` with seed {seed}. The audit says:\n# {detail}\n{needs}{body}"
    )
}

fn try_seed(seed: u64, subject: &Subject, token: &CancelToken) -> Result<Finished, JobError> {
    let draft = generate(seed, subject);
    let scenario = subject.load(&draft)?;
    let mut options = token.options();
    let coverage = options.observer(Coverage::default());
    let outcome = lastwrite_sim::run_with(&scenario, options)?;
    let violations = subject.finds(&draft, &outcome, token)?;
    Ok(Finished { tally: Tally::of_run(&outcome, &coverage.borrow()), violations })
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
            let draft = generate(seed, &Subject { server, ..Subject::default() });
            assert!(draft.load().is_ok(), "{:?}\n{}", draft.load().err(), draft.toml());
        }
    }

    #[test]
    fn the_node_keeps_its_promises_in_a_short_search() {
        let extent = Extent::Runs(200, Shard::WHOLE);
        let findings = Exploration {
            seed: 1,
            extent,
            subject: Subject::default(),
            only_lossless: false,
            shrinks: false,
            out: Path::new(""),
        }
        .run(&POOL);
        assert_eq!(findings.runs, 200);
        assert!(findings.violations.is_empty() && findings.errors.is_empty(), "{findings:#?}");
    }
}
