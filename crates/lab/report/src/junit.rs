//! JUnit XML, which CI systems read: one test case for each run.

use anstream::adapter::strip_str;
use lastwrite_scenario::printable;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use crate::{RunReport, Verdict, terminal};

const SUITE: &str = "lastwrite";

pub fn document(runs: &[RunReport]) -> String {
    let mut suite = TestSuite::new(SUITE);
    suite.add_test_cases(runs.iter().map(test_case));
    let mut report = Report::new(SUITE);
    report.add_test_suite(suite);
    report.to_string().expect("writing to memory cannot fail")
}

fn test_case(run: &RunReport) -> TestCase {
    let mut status = match run.verdict() {
        Verdict::Passed => TestCaseStatus::success(),
        Verdict::Failed => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Verdict::NotCarriedOut => TestCaseStatus::non_success(NonSuccessKind::Error),
    };
    status.set_message(printable(&run.complaints().join("; ")));
    status.set_description(format!("Replay: {}", run.replay));

    let mut case = TestCase::new(printable(&run.scenario.name), status);
    case.set_classname(SUITE).set_system_out(strip_str(&terminal::story(run)).to_string());
    case
}
