//! What `explore` found, as text.

use lastwrite_search::explore::{CheckTally, Findings, RunError, Tally};

use crate::run_command;
use crate::table::{heading, indented, plain};
use crate::terminal::{BAD, GOOD, QUIET, count, paint};

const MS_PER_HOUR: f64 = 3_600_000.0;
const MOST_LISTED: usize = 30;
const BINARY_FLAG: &str = " --server-bin PATH";

pub fn text(findings: &Findings) -> String {
    let (reached, unreached) = (findings.tally.reached.len(), findings.unreached.len());
    let mut lines = vec![
        format!(
            "{} from seed {}, {:.2} simulated hours",
            count(findings.runs, "run"),
            findings.plan.seed,
            findings.tally.simulated_ms as f64 / MS_PER_HOUR
        ),
        format!("{reached} of {} rare states reached", reached + unreached),
    ];
    lines.extend(listed("never reached", &findings.unreached));
    let (used, idle) = (findings.tally.commands.len(), findings.idle_commands.len());
    if used > 0 {
        lines.push(format!("{used} of {} write commands changed data", used + idle));
        lines.extend(listed("never did", &findings.idle_commands));
    }
    // A search that has found something needs no proof of its power.
    if findings.violations.is_empty() {
        lines.extend(checks(&findings.tally).lines().map(str::to_owned));
    }
    let bugs: String = findings.plan.bugs.iter().map(|bug| format!(" --bug {bug}")).collect();
    let (server, differences) = (&findings.plan.server, findings.plan.differences);
    // The binary may lie elsewhere on the machine that reads this.
    let (flag, replay_flag) = match findings.plan.binaries.is_empty() {
        true => (format!(" --server {server}"), ""),
        false if differences => (format!("{BINARY_FLAG} --differences"), BINARY_FLAG),
        false if findings.plan.cluster => (format!("{BINARY_FLAG} --cluster"), BINARY_FLAG),
        false => (BINARY_FLAG.to_owned(), BINARY_FLAG),
    };
    lines.extend(findings.plan.binaries.iter().map(|it| paint(QUIET, &format!("PATH is {it}"))));
    for RunError { seed, error, scenario, .. } in &findings.errors {
        lines.push(paint(BAD, &format!("! a run was not carried out: {error}")));
        lines.push(format!("  its scenario is {}", scenario.display()));
        lines.push(paint(
            QUIET,
            &format!("  replay: lastwrite explore --seed {seed} --runs 1{flag}{bugs}"),
        ));
    }
    for find in &findings.violations {
        let what =
            if differences { "difference".into() } else { format!("{} violation", find.kind) };
        lines.push(paint(BAD, &format!("! {what}: {}", find.detail)));
        lines.extend(
            find.server_fault.iter().map(|it| format!("  after a fault of {server}: {it}")),
        );
        let (runs, steps) = (count(find.runs, "run"), count(find.steps as u64, "step"));
        let replay = match run_command(&find.scenario) {
            run if differences => run.replacen(" run ", " compare ", 1) + " --target sim",
            run => run,
        };
        lines.push(format!("  seen in {runs}, first with seed {}; saved with {steps}", find.seed));
        lines.push(paint(QUIET, &format!("  replay: {replay}{replay_flag}")));
    }
    if !findings.races.is_empty() {
        let races = count(findings.races.len() as u64, "scenario");
        lines.push(format!(
            "In {races} a fault races with another event: the two agree once the steps move"
        ));
    }
    if findings.violations.is_empty() {
        let verdict = if differences { "No difference unexplained" } else { "No violation" };
        lines.push(match findings.interrupted {
            true => format!("{verdict} so far"),
            false => paint(GOOD, verdict),
        });
    }
    lines.join("\n") + "\n"
}

fn listed(label: &str, names: &[String]) -> Option<String> {
    let more = if names.len() > MOST_LISTED { ", ..." } else { "" };
    let shown = names[..names.len().min(MOST_LISTED)].join(", ");
    (!names.is_empty()).then(|| paint(QUIET, &format!("  {label}: {shown}{more}")))
}

fn checks(tally: &Tally) -> String {
    let row = |(promise, it): (&String, &CheckTally)| {
        let mut excuses = Vec::from_iter(&it.excuses);
        excuses.sort_by_key(|(_, runs)| std::cmp::Reverse(**runs));
        let why = Vec::from_iter(excuses.iter().map(|(name, runs)| format!("{name} {runs}")));
        vec![
            plain(promise),
            plain(it.runs),
            plain(it.checked),
            plain(it.excused),
            plain(why.join(", ")),
        ]
    };
    let titles = heading(["promise", "runs", "checked", "excused", "because of"]);
    let rows = Vec::from_iter([titles].into_iter().chain(tally.checks.iter().map(row)));
    if tally.checks.is_empty() { String::new() } else { indented(&rows) }
}
