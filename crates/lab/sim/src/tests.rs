//! Whole runs with the real node. Each figure is worked out from the scenario's timeline.

mod apps;
mod clients;
mod commands;
mod crash_points;
mod disks;
mod links;
mod processes;
mod runs;
mod sends;
mod sentinels;

use std::ops::RangeBounds;

use lastwrite_history::Log;
use lastwrite_scenario::{Overrides, Scenario, Source};
use lastwrite_verdict::Outcome;

use crate::{Options, RunError};

const ALONE: &str = "[nodes.a]\n";
const PAIR: &str = "[nodes.a]\n[nodes.b]\nreplicaof = 'a'\n";
const TRIO: &str = "[nodes.a]\n[nodes.b]\nreplicaof = 'a'\n[nodes.c]\nreplicaof = 'a'\n";
/// 100 writes a second, each answered two milliseconds later.
const WRITER: &str = "[clients.w]\nto = 'a'\nrate = 100\n";
const ALWAYS: &str = "appendonly = true\nappendfsync = 'always'\n";

fn scenario(steps: &str, rest: &[&str]) -> Scenario {
    lasting("5s", steps, rest)
}

/// On links of one millisecond. `rest` goes on in the `[config]` table.
fn lasting(duration: &str, steps: &str, rest: &[&str]) -> Scenario {
    let text = format!(
        "format = 1\nabout = 'A test.'\nduration = '{duration}'\nsteps = [{steps}]\n\
         [network]\nlatency = '1ms'\n\
         [config]\nrepl-diskless-sync-delay = 0\n{}",
        rest.concat()
    );
    Source::text("test", &text).load(&Overrides::default()).unwrap()
}

/// The log goes to the test's output, which shows if it fails.
fn outcome(scenario: &Scenario) -> Outcome {
    let (outcome, log) = run_with_log(scenario);
    println!("{log}");
    outcome.unwrap()
}

#[track_caller]
fn passes(steps: &str, rest: &[&str]) -> Outcome {
    let outcome = outcome(&scenario(steps, rest));
    assert_passed(&outcome);
    outcome
}

#[track_caller]
fn assert_passed(outcome: &Outcome) {
    assert!(outcome.passed, "{:#?} {:#?}", outcome.failed_expectations, outcome.violations);
}

fn failures(steps: &str, rest: &[&str]) -> Vec<String> {
    outcome(&scenario(steps, rest)).failed_expectations
}

#[track_caller]
fn assert_within(count: u64, range: impl RangeBounds<u64> + std::fmt::Debug) {
    assert!(range.contains(&count), "{count} is not in {range:?}");
}

fn run_with_log(scenario: &Scenario) -> (Result<Outcome, RunError>, Log) {
    let mut options = Options::default();
    let log = options.observer(Log::default());
    (crate::run_with(scenario, options), log.take())
}
