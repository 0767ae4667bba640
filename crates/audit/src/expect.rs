//! Holds an outcome against the scenario's `[expect]`.

use std::collections::BTreeSet;
use std::fmt::Display;

use lastwrite_scenario::{NodeId, Scenario};

use crate::outcome::Outcome;
use crate::words::list;

/// A sentence for each expectation that failed.
pub(crate) fn failures(
    scenario: &Scenario,
    outcome: &Outcome,
    refused: &BTreeSet<NodeId>,
) -> Vec<String> {
    let (expect, writes, syncs) = (&scenario.expect, outcome.writes, outcome.syncs);
    let counts = [
        ("lost", expect.lost, writes.lost),
        ("confirmed-lost", expect.confirmed_lost, writes.confirmed_lost),
        ("rejected", expect.rejected, writes.rejected),
        ("full-syncs", expect.full_syncs, syncs.full),
        ("partial-syncs", expect.partial_syncs, syncs.partial),
    ];
    let counts = counts.into_iter().filter_map(|(name, range, count)| {
        let range = range.filter(|range| !range.contains(count))?;
        Some(format!("{name}: expected {range}, got {count}"))
    });

    let figures = expect.apps.iter().filter_map(|((app, figure), range)| {
        let got = match outcome.apps.get(app).map(|report| report.figures[figure]) {
            Some(count) if range.contains(count) => return None,
            Some(count) => count.to_string(),
            None => "no figure".to_owned(),
        };
        Some(format!("apps.{app}.{figure}: expected {range}, got {got}"))
    });

    let causes = outcome.causes.keys().copied().collect();
    let violations = outcome.violation_kinds();
    let names =
        |nodes: &BTreeSet<NodeId>| nodes.iter().map(|id| &scenario.node(*id).name).collect();
    let from_ledger = [
        expect.causes.as_ref().and_then(|expected| differ("causes", expected, &causes)),
        differ("violations", &expect.violations, &violations),
    ];
    let from_ledger = from_ledger.into_iter().flatten().filter(|_| outcome.local.is_none());
    let refused = differ("refused", &names(&expect.refused), &names(refused));
    counts.chain(figures).chain(from_ledger).chain(refused).collect()
}

fn differ<T: Display + Ord>(
    name: &str,
    expected: &BTreeSet<T>,
    got: &BTreeSet<T>,
) -> Option<String> {
    (expected != got).then(|| format!("{name}: expected {}, got {}", list(expected), list(got)))
}
