//! The server that a search tries, and what tells one of its faults from another.

use std::collections::BTreeMap;
use std::time::Duration;

use lastwrite_base::{Bugs, Profile};
use lastwrite_scenario::builder::Document;
use lastwrite_scenario::{Binaries, LoadError, NodeId, Release, Scenario, ViolationKind};
use lastwrite_verdict::{Outcome, Violation};

use super::difference::{self, Difference};
use crate::JobError;
use crate::pool::CancelToken;

#[derive(Clone, Default)]
pub struct Subject {
    /// This is ignored if there is a binary.
    pub server: Profile,
    pub binaries: Binaries,
    pub bugs: Bugs,
    /// The search is for runs in which the binary and our node differ, instead of for violations.
    pub is_held_to_node: bool,
    /// Every run is of a Redis Cluster.
    pub is_cluster: bool,
}

/// Two violations with the same symptom are taken for the same fault.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Symptom {
    pub(super) kind: ViolationKind,
    /// The first of Redis's own faults that struck in the run.
    pub(super) server_fault: Option<&'static str>,
    /// A real binary does not name its faults, so they are told apart by how they show.
    pub(super) mechanism: Option<String>,
}

impl Symptom {
    /// Our node and the binary differ only since a fault races with another event.
    pub(super) fn is_race(&self) -> bool {
        self.mechanism.as_deref() == Some(difference::RACE)
    }
}

impl Subject {
    pub(super) fn release(&self) -> Option<&Release> {
        self.binaries.unnamed.as_ref().map(|binary| &binary.release)
    }

    pub(super) fn profile(&self) -> Profile {
        if self.release().is_some() { Profile::Redis72 } else { self.server }
    }

    pub(super) fn title(&self) -> String {
        self.release().map_or(self.server.title().to_owned(), Release::to_string)
    }

    pub(super) fn load(&self, draft: &Document) -> Result<Scenario, LoadError> {
        draft.with_bugs(self.bugs).load_with(&self.binaries)
    }

    /// Gives the first violation with each symptom. `outcome` is that of the draft.
    pub(super) fn finds(
        &self,
        draft: &Document,
        outcome: &Outcome,
        token: &CancelToken,
    ) -> Result<BTreeMap<Symptom, Violation>, JobError> {
        if self.is_held_to_node {
            let found = difference::find(&draft.load()?, &self.load(draft)?, outcome, token)?;
            let find = |Difference { mechanism, detail }| {
                let (kind, node, at) = (ViolationKind::Unexplained, NodeId(0), Duration::ZERO);
                let symptom = Symptom { kind, server_fault: None, mechanism: Some(mechanism) };
                (symptom, Violation { kind, node, at, detail })
            };
            return Ok(found.map(find).into_iter().collect());
        }
        let symptom = |violation: &Violation| Symptom {
            kind: violation.kind,
            // With a binary's many faults, one that strikes later would only split a group.
            server_fault: (outcome.server_faults.first())
                .filter(|it| {
                    self.release().is_none() || u128::from(it.at_ms) <= violation.at.as_millis()
                })
                .map(|it| it.fault),
            mechanism: self.release().map(|_| mechanism(&violation.detail)),
        };
        Ok(outcome.violations.iter().rev().map(|it| (symptom(it), it.clone())).collect())
    }
}

/// Keeps the words that do not differ from run to run. Those that do are times, counts, keys, the
/// nodes' one-letter names, and asides in brackets.
fn mechanism(detail: &str) -> String {
    let outside_brackets = detail.split(['(', ')']).step_by(2).collect::<String>();
    let outside_brackets = outside_brackets.replace(" in database ", " ");
    let words = outside_brackets.split([' ', ',']).map(|word| word.trim_end_matches([':', ';']));
    let is_general = |word: &&str| {
        word.len() > 1 && word.chars().all(|c| c.is_ascii_alphabetic() || "-'".contains(c))
    };
    let singular = |word| match word {
        "writes" | "replicas" | "resyncs" | "INCRs" => &word[..word.len() - 1],
        "them" => "it",
        _ => word,
    };
    words.filter(is_general).map(singular).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mechanism_is_the_same_on_any_node_at_any_time() {
        let one = "at 1.20 s, a answered WAITAOF 1 0 3000 for u:7 by counting its own AOF";
        let other = "at 0.01 s, c answered WAITAOF 1 2 3000 for v:receipt:12 by counting its own \
                     AOF (and likewise 9 more writes)";
        assert_eq!(mechanism(one), "at answered WAITAOF for by counting its own AOF");
        assert_eq!(mechanism(one), mechanism(other));
        let replicas = "at 1.20 s, a answered WAITAOF 1 1 3000 for u:7 by counting 1 replica";
        assert_ne!(mechanism(one), mechanism(replicas));
    }
}
