//! JUnit XML, which CI systems read: one test case for each run, or for each failure of `advise`.

use anstream::adapter::strip_str;
use lastwrite_advise::Advice;
use lastwrite_scenario::printable;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use crate::advice::words;
use crate::{RunReport, Verdict, terminal};

const SUITE: &str = "lastwrite";

pub fn document(runs: &[RunReport]) -> String {
    suite(runs.iter().map(test_case))
}

/// A failure fails if it is over the budget, and is an error if its loss is not known.
pub fn advice(advice: &Advice) -> String {
    suite(advice.failures.iter().map(|finding| {
        let [loss, outage] = words::loss_and_outage(finding);
        let told = format!("If {}: loss {loss}, outage {outage}", finding.failure.clause());
        let is_over = advice.verdict.over_budget.contains(&finding.failure);
        let mut status = match finding.figures {
            Err(_) => TestCaseStatus::non_success(NonSuccessKind::Error),
            Ok(_) if is_over => TestCaseStatus::non_success(NonSuccessKind::Failure),
            Ok(_) => TestCaseStatus::success(),
        };
        status.set_message(printable(finding.figures.as_ref().err().unwrap_or(&told)));
        let mut case = TestCase::new(finding.failure.name(), status);
        case.set_classname(SUITE).set_system_out(told);
        case
    }))
}

fn suite(cases: impl Iterator<Item = TestCase>) -> String {
    let mut suite = TestSuite::new(SUITE);
    suite.add_test_cases(cases);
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
