//! Holds an outcome against the scenario's `[expect]`. What was not checked fails.

use std::collections::BTreeSet;
use std::fmt::Display;

use lastwrite_history::Survivor;
use lastwrite_scenario::{CountRange, ExpectedMaster, Scenario};

use crate::outcome::Outcome;
use crate::words::{count, list};

/// A figure that counts an application's work, and those that say nothing if it did none.
const FIGURES_OF_WORK: [(&str, &[&str]); 7] = [
    ("acquisitions", &["overlaps", "two-holders-ms"]),
    ("delivered", &["lost", "duplicated"]),
    ("sent", &["missed-live", "recovered", "never-seen"]),
    ("lookups", &["hit-percent", "false-negatives", "false-positives"]),
    ("queued", &["lost", "repeated", "out-of-order"]),
    (
        "users",
        &[
            "set-error",
            "bitmap-error",
            "hll-error",
            "set-daily-error",
            "bitmap-daily-error",
            "hll-daily-error",
        ],
    ),
    ("samples", &["lost-from-pair", "lost-from-series", "halves", "disagreeing"]),
];

/// Adds a sentence for each expectation that failed, and decides whether the run has passed.
pub fn judge(scenario: &Scenario, survivor: &Survivor, outcome: &mut Outcome) {
    let mut failures: Vec<_> = outcome.step_failures().chain(master(scenario, survivor)).collect();
    failures.extend(losses(scenario, outcome));
    failures.extend(counts(scenario, outcome));
    failures.extend(outage(scenario, outcome));
    let (expect, name) = (&scenario.expect, |id: &_| &scenario.node(*id).name);
    failures.extend(causes(scenario, outcome));
    if outcome.local.is_none() {
        failures.extend(differ("violations", &expect.violations, &outcome.violation_kinds()));
    }
    let refused = expect.refused.iter().map(name).collect();
    failures.extend(differ("refused", &refused, &outcome.refused.iter().collect()));
    outcome.failed_expectations = failures;
    outcome.passed = outcome.failed_expectations.is_empty();
}

/// Unless `[expect]` says otherwise, a run must end with a master, or with one that refused to boot.
fn master(scenario: &Scenario, survivor: &Survivor) -> Option<String> {
    let name = |node| scenario.node(node).name.as_str();
    let expected = scenario.expect.master.map(|master| match master {
        ExpectedMaster::Node(node) => name(node),
        ExpectedMaster::None => "none",
    });
    let got = match (survivor, expected) {
        (Survivor::Unread(why), _) | (Survivor::Absent(why), None) => return Some(why.to_string()),
        (Survivor::Read(read), _) => read.masters.iter().map(|node| name(*node)).collect(),
        (Survivor::Absent(_) | Survivor::Refused(_), _) => vec!["none"],
    };
    let expected = expected.filter(|it| !got.contains(it))?;
    Some(format!("master: expected {expected}, got {}", list(got)))
}

fn outage(scenario: &Scenario, outcome: &Outcome) -> Option<String> {
    let range = scenario.expect.outage_ms?;
    match &outcome.outage {
        Some(outage) if outage.of_all.ongoing && range.max >= Some(outage.of_all.longest_ms) => {
            let why = "writes were still down when the clients stopped; raise `duration`";
            Some(not_checked("outage-ms", range, why))
        }
        Some(outage) => outside("outage-ms", range, outage.of_all.longest_ms),
        None => Some(not_checked("outage-ms", range, "no client wanted to write")),
    }
}

fn losses(scenario: &Scenario, outcome: &Outcome) -> impl Iterator<Item = String> {
    let (expect, writes) = (&scenario.expect, outcome.writes);
    let unchecked = outcome.unchecked.as_deref();
    let unconfirmed = (writes.confirmed == 0).then_some("no write was confirmed");
    let figures = [
        ("lost", expect.lost, writes.lost, writes.undecided, unchecked),
        (
            "confirmed-lost",
            expect.confirmed_lost,
            writes.confirmed_lost,
            writes.confirmed_undecided,
            unchecked.or(unconfirmed),
        ),
        ("duplicated", expect.duplicated, writes.duplicated, 0, unchecked),
    ];
    figures.into_iter().filter_map(|(name, range, lost, undecided, unchecked)| {
        let range = range?;
        match (lost, unchecked) {
            (Some(lost), None) if undecided == 0 => outside(name, range, lost),
            (Some(lost), None) if range.contains(lost) && range.contains(lost + undecided) => None,
            (Some(lost), None) => {
                Some(format!("{name}: expected {range}, got {lost} and {undecided} undecided"))
            }
            (_, why) => Some(not_checked(name, range, why.unwrap_or_default())),
        }
    })
}

fn counts(scenario: &Scenario, outcome: &Outcome) -> impl Iterator<Item = String> {
    let expect = &scenario.expect;
    let counts = [
        ("rejected", expect.rejected, outcome.writes.rejected),
        ("full-syncs", expect.full_syncs, outcome.syncs.full),
        ("partial-syncs", expect.partial_syncs, outcome.syncs.partial),
    ];
    let figures = expect.apps.iter().filter_map(|((app, figure), range)| {
        let name = format!("apps.{app}.{figure}");
        let Some(figures) = outcome.apps.get(app).map(|report| &report.figures) else {
            return Some(not_checked(
                &name,
                range,
                outcome.unchecked.as_deref().unwrap_or_default(),
            ));
        };
        let is_void = |(basis, about): &&(&str, &[&str])| {
            figures.get(*basis) == Some(&0)
                && figures[figure] == 0
                && about.contains(&figure.as_str())
        };
        match FIGURES_OF_WORK.iter().find(is_void) {
            Some((basis, _)) => {
                Some(not_checked(&name, range, &format!("apps.{app}.{basis} is 0")))
            }
            None => outside(&name, *range, figures[figure]),
        }
    });
    counts.into_iter().filter_map(|(name, range, got)| outside(name, range?, got)).chain(figures)
}

fn causes(scenario: &Scenario, outcome: &Outcome) -> Option<String> {
    let (expected, writes) = (scenario.expect.causes.as_ref()?, outcome.writes);
    let fails = |why: &str| Some(not_checked("causes", list(expected), why));
    match (&outcome.unchecked, writes.lost) {
        (Some(why), _) => fails(why),
        _ if writes.undecided > 0 => {
            fails(&format!("{} undecided", count(writes.undecided, "write")))
        }
        // Real processes give no causes, but there is one exactly if a write is lost.
        (_, Some(lost)) if outcome.local.is_some() => {
            (expected.is_empty() != (lost == 0)).then(|| {
                format!("causes: expected {}, got {} lost", list(expected), count(lost, "write"))
            })
        }
        _ => differ("causes", expected, &outcome.causes.keys().copied().collect()),
    }
}

fn outside(name: &str, range: CountRange, got: u64) -> Option<String> {
    (!range.contains(got)).then(|| format!("{name}: expected {range}, got {got}"))
}

fn not_checked(name: &str, expected: impl Display, why: &str) -> String {
    format!("{name}: expected {expected}, but that was not checked: {why}")
}

fn differ<T: Display + Ord>(
    name: &str,
    expected: &BTreeSet<T>,
    got: &BTreeSet<T>,
) -> Option<String> {
    (expected != got).then(|| format!("{name}: expected {}, got {}", list(expected), list(got)))
}
