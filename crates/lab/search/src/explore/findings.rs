//! What a search came to. As JSON, it is also a shard to merge.

use std::path::{Path, PathBuf};

use lastwrite_base::Profile;
use lastwrite_scenario::ViolationKind;
use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;

use super::{Exploration, Extent, Tally, coverage, generate};
use crate::shard::{Part, check_whole};
use crate::{FORMAT, FileError, MergeError, RELEASE, Shard};

const MOST_SEEDS: usize = 20;

#[derive(Debug, Serialize, Deserialize)]
pub struct Findings {
    format: u32,
    pub plan: Plan,
    pub shard: Shard,
    pub runs: u64,
    /// Ctrl-C has cut the search, or the shrinking, short.
    #[serde(default)]
    pub interrupted: bool,
    #[serde(flatten)]
    pub tally: Tally,
    /// The first of each kind, and of each fault of the server.
    pub violations: Vec<Counterexample>,
    /// The seeds of the runs in which our node and a binary differ only by a race.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub races: Vec<u64>,
    pub errors: Vec<RunError>,
    pub unreached: Vec<String>,
    /// The write commands that changed nothing in any run, without those that a binary lacks.
    #[serde(default)]
    pub idle_commands: Vec<String>,
}

/// What decides the runs.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    release: String,
    pub seed: u64,
    /// In all shards together, unless the search went by time.
    runs: Option<u64>,
    #[serde(default = "our_server")]
    pub server: String,
    /// Each has its release and its SHA-256, so that shards of two builds are not joined.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub binaries: Vec<String>,
    pub bugs: Vec<String>,
    #[serde(default)]
    lossless: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub differences: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cluster: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    unshrunk: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Counterexample {
    pub kind: ViolationKind,
    /// The first of Redis's own faults that struck in the run.
    pub server_fault: Option<String>,
    /// How a real binary's fault shows, without the names and numbers of any one run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mechanism: Option<String>,
    pub seed: u64,
    pub scenario: PathBuf,
    pub detail: String,
    /// Of the shrunk scenario.
    pub steps: usize,
    /// The number of the run, from 0.
    pub run: u64,
    /// How many runs had a violation of this kind.
    pub runs: u64,
    /// The lowest of their seeds.
    #[serde(default)]
    pub seeds: Vec<u64>,
    /// The text that belongs in `scenario`.
    pub toml: String,
}

/// A run that could not be carried out.
#[derive(Debug, Serialize, Deserialize)]
pub struct RunError {
    pub(super) run: u64,
    pub seed: u64,
    pub error: String,
    #[serde(default)]
    pub scenario: PathBuf,
    /// The text that belongs in `scenario`, as it was drawn.
    #[serde(default)]
    pub toml: String,
}

impl RunError {
    pub(super) fn path(out: &Path, seed: u64) -> PathBuf {
        out.join(format!("error-{seed}.toml"))
    }
}

fn our_server() -> String {
    Profile::Lastwrite.name().to_owned()
}

impl Counterexample {
    pub(super) fn path(
        out: &Path,
        kind: ViolationKind,
        seed: u64,
        mechanism: &Option<String>,
    ) -> PathBuf {
        // One run can show two mechanisms of one kind.
        let hash = mechanism.as_ref().map(|it| SipHasher13::new().hash(it.as_bytes()) as u16);
        let tag = hash.map(|hash| format!("-{hash:04x}")).unwrap_or_default();
        out.join(format!("{kind}{tag}-{seed}.toml"))
    }

    fn symptom(&self) -> (ViolationKind, Option<String>, Option<String>) {
        (self.kind, self.server_fault.clone(), self.mechanism.clone())
    }
}

impl Findings {
    pub(super) fn new(exploration: &Exploration<'_>) -> Self {
        let (runs, shard) = match exploration.extent {
            Extent::Runs(total, shard) => (Some(total), shard),
            Extent::Time { .. } => (None, Shard::WHOLE),
        };
        let subject = &exploration.subject;
        let bugs = subject.bugs.iter().map(|bug| bug.name().to_owned()).collect();
        Self {
            format: FORMAT,
            plan: Plan {
                release: RELEASE.to_owned(),
                seed: exploration.seed,
                runs,
                server: subject
                    .release()
                    .map_or(subject.server.name().to_owned(), ToString::to_string),
                binaries: subject.binaries.identities(),
                bugs,
                lossless: exploration.only_lossless,
                differences: subject.is_held_to_node,
                cluster: subject.is_cluster,
                unshrunk: !exploration.shrinks,
            },
            shard,
            runs: 0,
            interrupted: false,
            tally: Tally::default(),
            violations: Vec::new(),
            races: Vec::new(),
            errors: Vec::new(),
            unreached: Vec::new(),
            idle_commands: Vec::new(),
        }
    }

    /// Leaves no trace of the order in which the runs ended.
    pub(super) fn sort(&mut self) {
        self.violations.sort_by_key(|find| (find.symptom(), find.run));
        self.violations.dedup_by(|later, first| {
            let is_alike = later.symptom() == first.symptom();
            first.runs = first.runs.saturating_add(if is_alike { later.runs } else { 0 });
            first.seeds.extend(later.seeds.iter().filter(|_| is_alike));
            is_alike
        });
        for find in &mut self.violations {
            find.seeds.sort_unstable();
            find.seeds.truncate(MOST_SEEDS);
        }
        self.races.sort_unstable();
        self.errors.sort_by_key(|error| error.run);
        let (is_binary, Tally { reached, commands, unknown_commands, .. }) =
            (!self.plan.binaries.is_empty(), &self.tally);
        self.unreached = coverage::all(is_binary).filter(|it| !reached.contains_key(it)).collect();
        let drawn =
            generate::writes(is_binary).filter(|_| !self.plan.differences && !self.plan.cluster);
        let names = drawn.map(|command| command.name.to_owned());
        let known = names.filter(|name| !unknown_commands.contains_key(name));
        self.idle_commands = known.filter(|name| !commands.contains_key(name)).collect();
    }

    /// The scenario files to write, each with its text.
    pub fn files(&self) -> impl Iterator<Item = (&Path, &str)> {
        let finds = self.violations.iter().map(|it| (&*it.scenario, &*it.toml));
        let errors = self.errors.iter().map(|it| (&*it.scenario, &*it.toml));
        finds.chain(errors).filter(|(_, toml)| !toml.is_empty())
    }

    pub fn from_json(text: &str) -> Result<Self, FileError> {
        Ok(serde_json::from_str(text)?)
    }

    /// Each part comes with the name of its file. The scenario files are to go to `out`.
    pub fn merge(parts: Vec<(String, Self)>, out: &Path) -> Result<Self, MergeError> {
        check_whole(&parts)?;
        let whole = parts.into_iter().map(|(_, part)| part).reduce(|mut whole, part| {
            whole.runs += part.runs;
            whole.tally.add(part.tally);
            whole.violations.extend(part.violations);
            whole.races.extend(part.races);
            whole.errors.extend(part.errors);
            whole
        });
        let mut whole = Self { shard: Shard::WHOLE, ..whole.expect("a whole has a part") };
        whole.sort();
        for find in &mut whole.violations {
            find.scenario = Counterexample::path(out, find.kind, find.seed, &find.mechanism);
        }
        for error in &mut whole.errors {
            error.scenario = RunError::path(out, error.seed);
        }
        Ok(whole)
    }
}

impl Part for Findings {
    fn is_of_same_search(&self, other: &Self) -> bool {
        self.plan == other.plan
    }

    fn shard(&self) -> Shard {
        self.shard
    }

    fn is_finished(&self) -> bool {
        !self.interrupted
            && self.plan.runs.is_none_or(|total| self.runs == self.shard.run_count(total))
    }
}
