//! What a run came to. It holds no wall-clock figure, so one seed gives the same bytes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use lastwrite_history::{AppReports, FailedStep, RunRecord};
use lastwrite_scenario::{Cause, ClientSpec, Dataset, NodeId, Scenario, ViolationKind};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use crate::breakdown::Breakdown;
use crate::check::{CheckCounts, Promise, Violation};
use crate::local::Local;
use crate::outage::Outage;
use crate::tally::{Tally, checkable};
use crate::timeline::timeline;
use crate::words::{seconds, span};

/// The version of the outcome JSON.
const FORMAT: u32 = 1;

/// The result of one run, in the simulator or on real processes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    pub scenario: String,
    pub seed: u64,
    /// The server's name, such as "Redis 7.2".
    pub server: String,
    /// Whether every expectation held. A violation that was not expected fails one.
    pub passed: bool,
    /// The node that was read. In a Cluster, it is the master of the first slot.
    pub master: Option<String>,
    /// All the masters of a Cluster that were read.
    pub masters: Vec<String>,
    pub writes: Writes,
    pub outage: Option<Outage>,
    /// The times of the first and the last lost acknowledgement.
    pub lost_between: Option<(Duration, Duration)>,
    pub loss_window_ms: Option<u64>,
    pub has_lost_dataset: bool,
    pub causes: BTreeMap<Cause, u64>,
    pub losses: Vec<Loss>,
    pub replayed: Option<Breakdown>,
    pub syncs: Syncs,
    pub apps: AppReports,
    pub violations: Vec<Violation>,
    /// The JSON leaves these out.
    pub checks: BTreeMap<Promise, CheckCounts>,
    pub server_faults: Vec<ServerFault>,
    /// The promises that cannot be checked from outside a real binary.
    pub unchecked_promises: Vec<&'static str>,
    pub failed_expectations: Vec<String>,
    pub simulated_ms: u64,
    pub trace_hash: String,
    pub timeline: Vec<TimelineEntry>,
    /// Why no write could be checked. The counts of lost writes are then `None`.
    pub unchecked: Option<String>,
    /// Each of these is also a failed expectation.
    pub failed_steps: Vec<FailedStep>,
    /// The nodes that refused to boot.
    pub refused: Vec<String>,
    /// The replicas that nothing kept from catching up, and that did not.
    pub laggards: Vec<String>,
    /// It is set for a run on real processes, which has no causes, losses or violations.
    pub local: Option<Local>,
}

/// The outcome JSON. A run on real processes leaves out what only the simulator can know.
impl Serialize for Outcome {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut json, is_simulated) = (serializer.serialize_map(None)?, self.local.is_none());
        macro_rules! fields {
            ($of:expr => $($field:ident),* $(; if $is_shown:expr)?) => {
                $(if $is_shown)? { $(json.serialize_entry(stringify!($field), &$of.$field)?;)* }
            };
        }
        json.serialize_entry("format", &FORMAT)?;
        fields!(self => scenario, seed);
        json.serialize_entry("target", if is_simulated { "sim" } else { "local" })?;
        fields!(self => server; if is_simulated);
        fields!(self => passed, master);
        fields!(self => masters; if !self.masters.is_empty());
        fields!(self => writes, loss_window_ms, outage);
        fields!(self => causes, losses; if is_simulated);
        fields!(self => replayed; if self.replayed.is_some());
        fields!(self => syncs);
        fields!(self => apps; if !self.apps.is_empty());
        fields!(self => violations, server_faults; if is_simulated);
        fields!(self => unchecked_promises; if !self.unchecked_promises.is_empty());
        fields!(self => failed_expectations);
        fields!(self => simulated_ms, trace_hash; if is_simulated);
        fields!(self => unchecked; if self.unchecked.is_some());
        if let Some(local) = &self.local {
            fields!(local => server, emulated, unchecked_expectations, late_ms);
        }
        json.end()
    }
}

/// The writes of clients and applications, and the keys that were on disk at the start. The
/// commands of `send` steps are not among them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Writes {
    pub acknowledged: u64,
    /// These were acknowledged, yet are missing from the surviving master.
    pub lost: Option<u64>,
    /// These are lost, although the `confirm` command reached its count.
    pub confirmed_lost: Option<u64>,
    /// These were acknowledged, and are not known to be kept or to be lost.
    pub undecided: u64,
    /// These were answered with an error.
    pub rejected: u64,
    /// These were never answered, so they are neither lost nor promised.
    pub unknown: u64,
    /// These fell due while their client had no connection.
    pub unsent: u64,
    /// These were sent again, because they had got no answer.
    pub retried: u64,
    /// Of those, these took effect more than once in the data that survived.
    pub duplicated: Option<u64>,
    #[serde(skip)]
    pub confirmed: u64,
    #[serde(skip)]
    pub confirmed_undecided: u64,
}

impl Writes {
    /// The count of lost writes, unless any write is undecided.
    pub fn exactly_lost(&self) -> Option<u64> {
        self.lost.filter(|_| self.undecided == 0)
    }

    pub fn exactly_confirmed_lost(&self) -> Option<u64> {
        self.confirmed_lost.filter(|_| self.confirmed_undecided == 0)
    }
}

/// One of Redis's own faults, at the first time that it struck a node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ServerFault {
    pub fault: &'static str,
    pub node: String,
    pub at_ms: u64,
    pub what: &'static str,
}

/// Resyncs granted by any node after time zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Syncs {
    pub full: u64,
    pub partial: u64,
}

/// Consecutive lost writes of one client that share an explanation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Loss {
    pub count: u64,
    pub confirmed: u64,
    /// When the first and the last were acknowledged.
    pub from_ms: u64,
    pub to_ms: u64,
    pub client: String,
    /// The node that acknowledged them.
    pub node: String,
    pub first_key: String,
    pub last_key: String,
    pub cause: Cause,
    pub why: String,
    /// `why` in the plural, whatever the count.
    #[serde(skip)]
    pub why_of_many: String,
    pub copies: Vec<Fate>,
}

/// What became of one node's copy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Fate {
    pub node: String,
    pub fate: String,
}

/// One line of the timeline.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TimelineEntry {
    pub at: Duration,
    pub text: String,
}

impl Outcome {
    /// What every world can say of a run. The caller adds what it knows besides, and then calls
    /// [`judge`](crate::judge).
    pub fn new(
        scenario: &Scenario,
        record: &RunRecord,
        tally: &Tally,
        of_nodes: &[TimelineEntry],
    ) -> Self {
        let name = |node: &NodeId| scenario.node(*node).name.clone();
        Self {
            scenario: scenario.name.clone(),
            seed: scenario.seed,
            server: scenario.server_title(),
            master: record.survivor.read().map(|read| name(&read.node)),
            masters: (record.survivor.read().filter(|_| scenario.cluster.is_some()))
                .map_or(Vec::new(), |read| read.masters.iter().map(name).collect()),
            writes: tally.writes,
            outage: Outage::of(&record.history.services),
            lost_between: tally.window(),
            loss_window_ms: tally.window_ms(),
            has_lost_dataset: (tally.lost.iter().filter_map(|write| write.effect.key()))
                .any(|key| key.name == Dataset::NAME),
            replayed: tally.replayed.clone().map(|it| Breakdown {
                left_over: scenario.clients.iter().map(ClientSpec::left_over).sum(),
                ..it
            }),
            apps: record.apps.clone(),
            simulated_ms: record.at.as_millis() as u64,
            timeline: timeline(scenario, &record.history, of_nodes),
            unchecked: checkable(scenario, record).err(),
            failed_steps: record.failed_steps.clone(),
            laggards: record.laggards.iter().map(name).collect(),
            ..Self::default()
        }
    }

    /// The steps that never took effect, so that the run lacks one of its faults.
    pub fn unfired_steps(&self) -> impl Iterator<Item = &FailedStep> {
        self.failed_steps.iter().filter(|step| !step.took_effect)
    }

    /// A sentence for each failed step, and for each real process that crashed by itself.
    pub fn step_failures(&self) -> impl Iterator<Item = String> {
        let crashes = self.local.iter().flat_map(|local| local.crashes.clone());
        self.failed_steps.iter().map(FailedStep::to_string).chain(crashes)
    }

    pub fn violation_kinds(&self) -> BTreeSet<ViolationKind> {
        self.violations.iter().map(|violation| violation.kind).collect()
    }

    /// The count of losses, such as "300 of 700 acknowledged writes lost (2.00 s to 3.50 s)".
    pub fn headline(&self) -> String {
        let Writes { acknowledged, lost, undecided, .. } = self.writes;
        let writes = if acknowledged == 1 { "write" } else { "writes" };
        let why = self.unchecked.as_deref().unwrap_or_default();
        let count = match (lost, undecided) {
            (None, 0) => return format!("Nothing was checked: {why}"),
            (None, _) => return format!("{acknowledged} acknowledged {writes} not checked: {why}"),
            (Some(0), 1..) => {
                format!(
                    "{undecided} of {acknowledged} acknowledged {writes} undecided, and may be lost"
                )
            }
            (Some(lost), 1..) => {
                let most = lost + undecided;
                format!("{lost} to {most} of {acknowledged} acknowledged {writes} lost")
            }
            (Some(lost), 0) => format!("{lost} of {acknowledged} acknowledged {writes} lost"),
        };
        match self.lost_between {
            Some((first, last)) => format!("{count} ({})", span(first, last)),
            None => count,
        }
    }

    /// What became of the writes and of each application, the outage, and the server's faults.
    pub fn sentences(&self) -> Vec<String> {
        let faults = self.server_faults.iter().map(|ServerFault { fault, node, at_ms, what }| {
            let (server, at) = (&self.server, seconds(Duration::from_millis(*at_ms)));
            format!("A fault of {server} struck {node} at {at} ({fault}). {what}.")
        });
        let apps = self.apps.iter().map(|(name, report)| format!("{name}: {}.", report.sentence));
        let dataset = (self.has_lost_dataset)
            .then(|| "One of the lost writes stands for the whole dataset.".to_owned());
        let outage = self.outage.iter().map(Outage::sentence);
        self.loss_sentences()
            .into_iter()
            .chain(dataset)
            .chain(outage)
            .chain(self.replayed.iter().filter_map(Breakdown::warning))
            .chain(apps)
            .chain(faults)
            .collect()
    }

    /// The headline with its reason or, if there are several, followed by one sentence for each.
    fn loss_sentences(&self) -> Vec<String> {
        let mut groups: Vec<Vec<&Loss>> = Vec::new();
        for loss in &self.losses {
            match groups.iter_mut().find(|group| group[0].why_of_many == loss.why_of_many) {
                Some(group) => group.push(loss),
                None => groups.push(vec![loss]),
            }
        }
        let why = |group: &[&Loss]| match group {
            [only] => only.why.clone(),
            _ => group[0].why_of_many.clone(),
        };
        if let [group] = groups.as_slice() {
            return vec![format!("{}: {}.", self.headline(), why(group))];
        }
        let parts = groups.iter().map(|group| {
            let count: u64 = group.iter().map(|loss| loss.count).sum();
            let window = window(group.iter().copied()).unwrap_or_default();
            format!("{count} of them ({window}): {}.", why(group))
        });
        [format!("{}.", self.headline())].into_iter().chain(parts).collect()
    }
}

fn window<'a>(losses: impl Iterator<Item = &'a Loss> + Clone) -> Option<String> {
    let from = losses.clone().map(|loss| loss.from_ms).min()?;
    let to = losses.map(|loss| loss.to_ms).max()?;
    Some(span(Duration::from_millis(from), Duration::from_millis(to)))
}
