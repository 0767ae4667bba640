//! The table of `crashpoints`.

use anstyle::Style;
use lastwrite_scenario::builder::{Action, Step, Trigger};
use lastwrite_search::crashpoints::{Crash, CrashMatrix, CrashRun, DOWNTIME, Point};

use crate::table::{heading, indented, plain};
use crate::terminal::{BAD, GOOD, QUIET, TITLE, WARNING, count, paint};

pub fn text(matrix: &CrashMatrix) -> String {
    let titles = heading(["node", "crash point", "kill", "power cut", "torn power cut"]);
    let rows = matrix.points.iter().map(|Point { node, point, crashes }| {
        [plain(node), plain(point)].into_iter().chain(crashes.iter().map(cell)).collect()
    });
    let table = indented(&[titles].into_iter().chain(rows).collect::<Vec<_>>());
    let mut text = format!("{}  seed {}\n{table}", paint(TITLE, &matrix.scenario), matrix.seed);

    let mut failures = 0;
    for (point, run) in matrix.runs() {
        let violations =
            run.violations.iter().map(|it| format!("{} violation: {}", it.kind, it.detail));
        if let Some(complaint) = violations.chain(run.error.clone()).next() {
            failures += 1;
            let steps = paint(QUIET, &format!("steps to add: {}", steps(point, run.crash)));
            text += &format!("  {}\n    {steps}\n", paint(BAD, &format!("! {complaint}")));
        }
    }
    let crashes = matrix.runs().count() as u64;
    let mut total =
        format!("{} of {} kept every promise", crashes - failures, count(crashes, "run"));
    let is_unknown = |run: &CrashRun| run.lost.is_none() && !run.refused && run.error.is_none();
    if let unknown @ 1.. = matrix.runs().filter(|(_, run)| is_unknown(run)).count() {
        total += &format!("; in {unknown}, what was lost is not known");
    }
    text + &paint(if failures == 0 { GOOD } else { BAD }, &total) + "\n"
}

fn cell(run: &CrashRun) -> (Style, String) {
    match (run.violations.first(), run.lost) {
        _ if run.error.is_some() => (BAD, "ERROR".to_owned()),
        (Some(violation), _) => (BAD, violation.kind.to_string().to_uppercase()),
        _ if run.refused => (WARNING, "refuses to boot".to_owned()),
        (None, None) => (WARNING, "not checked".to_owned()),
        (None, Some(0)) => plain("0 lost"),
        (None, Some(lost)) => (WARNING, format!("{lost} lost")),
    }
}

fn steps(Point { node, point, .. }: &Point, crash: Crash) -> String {
    let action = match crash {
        Crash::Kill => Action::Kill(node),
        Crash::PowerCut => Action::PowerOff(node),
        Crash::TornPowerCut => Action::TornPowerOff(node),
    };
    let restart = Step(Trigger::After(DOWNTIME), Action::Start(node));
    format!("{}, {restart}", Step(Trigger::When(node, *point), action))
}
