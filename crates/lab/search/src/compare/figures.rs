//! What is compared: every count that both kinds of run give, by the name that `[expect]` has for it.

use lastwrite_scenario::{Action, Scenario};
use lastwrite_verdict::Outcome;

pub(crate) const LOST: &str = "lost";
pub(crate) const CONFIRMED_LOST: &str = "confirmed-lost";
/// These vary with every retry of a client, and so are compared only where a scenario expects them.
pub(crate) const ONLY_IF_EXPECTED: [&str; 2] = ["outage-ms", "duplicated"];

/// Those of one run. A figure that it could not tell is `None`.
#[derive(Clone, Debug, Default)]
pub struct Figures {
    pub(crate) counts: Vec<(String, Option<u64>)>,
    /// The writes that may be lost besides, and the confirmed ones among them.
    pub(crate) undecided: u64,
    pub(crate) confirmed_undecided: u64,
}

impl Figures {
    pub fn of(outcome: &Outcome) -> Self {
        let Outcome { writes, syncs, .. } = outcome;
        let losses = [(LOST, writes.lost), (CONFIRMED_LOST, writes.confirmed_lost)];
        let counted = [
            ("acknowledged", writes.acknowledged),
            ("rejected", writes.rejected),
            ("full-syncs", syncs.full),
            ("partial-syncs", syncs.partial),
            ("failed-steps", outcome.step_failures().count() as u64),
            ("refused", outcome.refused.len() as u64),
            ("lagging", outcome.laggards.len() as u64),
            ("unread", outcome.unchecked.is_some().into()),
        ];
        let apps = outcome.apps.iter().flat_map(|(app, report)| {
            report.figures.iter().map(move |(name, count)| (format!("{app}.{name}"), Some(*count)))
        });
        let [acknowledged, others @ ..] = counted.map(|(name, count)| (name, Some(count)));
        let outage = outcome.outage.as_ref().map(|outage| outage.of_all.longest_ms);
        let optional = ONLY_IF_EXPECTED.into_iter().zip([outage, writes.duplicated]);
        let own = [acknowledged].into_iter().chain(losses).chain(optional).chain(others);
        let counts = own.map(|(name, count)| (name.to_owned(), count)).chain(apps).collect();
        Self {
            counts,
            undecided: writes.undecided,
            confirmed_undecided: writes.confirmed_undecided,
        }
    }

    /// An application's figures are missing if the master could not be read.
    pub(crate) fn get(&self, name: &str) -> Option<u64> {
        self.counts.iter().find(|(known, _)| known == name)?.1
    }

    /// The least and the most that the figure can be.
    pub(crate) fn bounds(&self, name: &str) -> [Option<u64>; 2] {
        let undecided = match name {
            LOST => self.undecided,
            CONFIRMED_LOST => self.confirmed_undecided,
            _ => 0,
        };
        [self.get(name), self.get(name).map(|least| least + undecided)]
    }
}

/// Whether the scenario says what the figure must be.
pub(crate) fn is_expected(scenario: &Scenario, figure: &str) -> bool {
    let expect = &scenario.expect;
    match figure {
        LOST => expect.lost.is_some(),
        CONFIRMED_LOST => expect.confirmed_lost.is_some(),
        "rejected" => expect.rejected.is_some(),
        "outage-ms" => expect.outage_ms.is_some(),
        "duplicated" => expect.duplicated.is_some(),
        "full-syncs" => expect.full_syncs.is_some(),
        "partial-syncs" => expect.partial_syncs.is_some(),
        "failed-steps" => scenario
            .actions()
            .any(|action| matches!(action, Action::Send { expected: Some(_), .. })),
        "refused" => !expect.refused.is_empty(),
        _ => expect.apps.keys().any(|(app, name)| figure.split_once('.') == Some((app, name))),
    }
}
