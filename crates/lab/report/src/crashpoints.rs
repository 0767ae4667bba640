//! The table of `crashpoints`.

use anstyle::Style;
use lastwrite_scenario::builder::{Action, Step, Trigger};
use lastwrite_search::crashpoints::{Crash, CrashMatrix, DOWNTIME, Point, Trial};

use crate::table::{columns, heading, plain};
use crate::terminal::{BAD, GOOD, LOSS, QUIET, TITLE, count, paint};

pub fn text(survey: &CrashMatrix) -> String {
    let titles = heading(["node", "crash point", "kill", "power cut", "torn power cut"]);
    let rows = survey.points.iter().map(|Point { node, point, crashes }| {
        [plain(node), plain(point)].into_iter().chain(crashes.iter().map(cell)).collect()
    });
    let table = columns(&[titles].into_iter().chain(rows).collect::<Vec<_>>());
    let mut text = format!("{}  seed {}\n{table}", paint(TITLE, &survey.scenario), survey.seed);

    let mut failures = 0;
    for (point, trial) in survey.trials() {
        let violations =
            trial.violations.iter().map(|it| format!("{} violation: {}", it.kind, it.detail));
        if let Some(complaint) = violations.chain(trial.error.clone()).next() {
            failures += 1;
            let steps = paint(QUIET, &format!("steps to add: {}", steps(point, trial.crash)));
            text += &format!("  {}\n    {steps}\n", paint(BAD, &format!("! {complaint}")));
        }
    }
    let crashes = survey.trials().count() as u64;
    let total = format!("{} of {} kept every promise", crashes - failures, count(crashes, "run"));
    text + &paint(if failures == 0 { GOOD } else { BAD }, &total) + "\n"
}

fn cell(trial: &Trial) -> (Style, String) {
    match (trial.violations.first(), trial.lost) {
        _ if trial.error.is_some() => (BAD, "ERROR".to_owned()),
        (Some(violation), _) => (BAD, violation.kind.to_string().to_uppercase()),
        _ if trial.refused => (LOSS, "refuses to boot".to_owned()),
        (None, None) => (LOSS, "not checked".to_owned()),
        (None, Some(0)) => plain("0 lost"),
        (None, Some(lost)) => (LOSS, format!("{lost} lost")),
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
