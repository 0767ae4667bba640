//! The library's jobs, where a Rust caller can do what the command line cannot.

use std::cell::RefCell;

use lastwrite::cluster::{self, Cluster};
use lastwrite::{
    Error, Progress, Report, Runner, Scenario, Status, advise, compare, explore, run, sweep,
};

const UNSAVED: &str =
    "format = 1\nduration = '2s'\nnodes.a = {}\nclients.w = { rate = 10, until = '1s' }
steps = [{ at = '1.2s', kill = 'a' }, { at = '1.5s', start = 'a' }]\nexpect.lost = 10";

#[test]
fn outcomes_come_in_the_order_of_the_scenarios() {
    let unsaved = Scenario::from_toml("unsaved", UNSAVED).unwrap();
    let logged = unsaved.with_setting("config.appendonly", "yes").unwrap();
    let losses = RefCell::new(Vec::new());
    let listener = |progress: Progress<'_>| {
        if let Progress::Finished { outcome, .. } = progress {
            losses.borrow_mut().push(outcome.unwrap().lost());
        }
    };
    let runner = Runner::default().on_progress(&listener);
    let report = runner.run(&[unsaved, logged], &run::Options::default()).unwrap();
    assert_eq!(losses.take(), [Some(10), Some(0)]);
    assert_eq!(report.status(), Status::Failed);
    assert_eq!(report.to_string(), "1 of 2 scenarios passed; 1 failed (unsaved)\n");
}

#[test]
fn options_that_the_flags_would_refuse_are_errors() {
    #[track_caller]
    fn assert_refused(result: Result<Report, Error>, message: &str) {
        assert_eq!(result.unwrap_err().to_string(), message);
    }
    let (runner, scenario) = (Runner::default(), Scenario::from_toml("unsaved", UNSAVED).unwrap());
    assert_refused(runner.run(&[], &run::Options::default()), "there is no scenario to run");
    let options = sweep::Options { seeds: 0, ..Default::default() };
    assert_refused(runner.sweep(&scenario, &options), "0 runs are too few for 1 shards");
    assert_refused(sweep::merge(&[], &sweep::Outputs::default()), "shard 1/1 is missing");
    let options = compare::Options { runs: 0, ..Default::default() };
    assert_refused(runner.compare(&[scenario], &options), "runs must be from 1 to 100");
    let options = explore::Options { bugs: vec!["moth".into()], ..Default::default() };
    assert_refused(runner.explore(&options), "no bug is named \"moth\"");
    let options = advise::Options { replicas: 16, ..Default::default() };
    assert_refused(runner.advise("redis.conf", &options), "replicas must be from 0 to 15");

    let folder = tempfile::tempdir().unwrap();
    let options = cluster::Options { sentinels: Some(10), ..Default::default() };
    let program = env!("CARGO_BIN_EXE_lastwrite").as_ref();
    let result = Cluster::new(folder.path()).unwrap().up(program, options, |_| {});
    assert_refused(result, "sentinels must be from 0 to 9");
}
