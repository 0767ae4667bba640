//! Takes parts out of a failing scenario for as long as it fails in the same way.

use std::ops::Range;
use std::time::Duration;

use lastwrite_base::Bugs;
use lastwrite_scenario::builder::{Document, Time};
use lastwrite_scenario::{Scenario, Trigger};
use lastwrite_verdict::{Outcome, Violation};
use toml::{Table, Value};

use super::{Subject, Symptom};
use crate::pool::CancelToken;

/// Counted in tries and not in time, so that a violation shrinks alike on every machine.
const MOST_TRIES: usize = 1500;
/// Each of these takes dozens of runs.
const MOST_TRIES_OF_A_DIFFERENCE: usize = 50;
/// A list of commands is cut into at most so many parts at a time.
const FINEST_CUT: usize = 64;
const REQUIRED: [&str; 6] = ["format", "server", "seed", "duration", "tick", "steps"];

/// Lists the drafts that are simpler in one respect, boldest first.
type Pass = fn(&Document, &Scenario) -> Vec<Document>;
const PASSES: [Pass; 6] =
    [fewer_steps, shorter, fewer_keys, fewer_commands, slower_clients, rounder_times];

struct Shrinker<'a> {
    subject: &'a Subject,
    symptom: &'a Symptom,
    token: &'a CancelToken,
}

struct Failing {
    draft: Document,
    scenario: Scenario,
    violation: Violation,
    /// The run without any planted bug.
    sound: Outcome,
}

/// Tells `improved` of each simpler scenario. There is none if the draft does not fail so.
pub(super) fn shrink(
    draft: Document,
    subject: &Subject,
    symptom: &Symptom,
    token: &CancelToken,
    improved: impl Fn((Document, Violation)),
) {
    let shrinker = Shrinker { subject, symptom, token };
    let (Some(mut best), mut tries) = (shrinker.judge(draft), 0) else { return };
    let most_tries = if subject.is_held_to_node { MOST_TRIES_OF_A_DIFFERENCE } else { MOST_TRIES };
    let mut simplify = |best: &mut Failing, pass: Pass| {
        // After a success the list is made anew, and what has just failed is not tried again.
        let (mut candidates, mut next) = (pass(&best.draft, &best.scenario), 0);
        while next < candidates.len() && tries < most_tries && !token.is_cancelled() {
            tries += 1;
            match shrinker.judge(candidates[next].clone()) {
                Some(simpler) if simpler.defects() <= best.defects() => {
                    candidates = pass(&simpler.draft, &simpler.scenario);
                    *best = simpler;
                    improved(best.finish(subject.bugs));
                }
                _ => next += 1,
            }
        }
    };
    improved(best.finish(subject.bugs));
    let mut before = None;
    while before.replace(best.draft.clone()).as_ref() != Some(&best.draft) {
        PASSES.into_iter().for_each(|pass| simplify(&mut best, pass));
    }
    simplify(&mut best, usual_tick);
}

impl Shrinker<'_> {
    fn judge(&self, draft: Document) -> Option<Failing> {
        let outcome = self.run(&draft.with_bugs(self.subject.bugs))?;
        let violation =
            self.subject.finds(&draft, &outcome, self.token).ok()?.remove(self.symptom)?;
        let sound = if self.subject.bugs.is_empty() { outcome } else { self.run(&draft)? };
        let scenario = draft.load_with(&self.subject.binaries).ok()?;
        Some(Failing { draft, scenario, violation, sound })
    }

    fn run(&self, draft: &Document) -> Option<Outcome> {
        let scenario = draft.load_with(&self.subject.binaries).ok()?;
        lastwrite_sim::run_with(&scenario, self.token.options()).ok()
    }
}

impl Failing {
    /// What would keep the scenario from passing once the fault is fixed.
    fn defects(&self) -> usize {
        let is_master_down = self.sound.master.is_none() && self.sound.refused.is_empty();
        self.sound.failed_steps.len() + usize::from(is_master_down)
    }

    fn finish(&self, bugs: Bugs) -> (Document, Violation) {
        let mut expect = Table::new();
        // Without a planted bug, a refusal may be the very fault.
        if !self.sound.refused.is_empty() && !bugs.is_empty() {
            expect.insert("refused".into(), self.sound.refused.clone().into());
        }
        if self.sound.master.is_none() && self.sound.refused.is_empty() {
            expect.insert("master".into(), "none".into());
        }
        (self.draft.with("expect", expect), self.violation.clone())
    }
}

/// Without a run of steps, or a step and a later one that undoes it.
fn fewer_steps(draft: &Document, _: &Scenario) -> Vec<Document> {
    let steps = draft.steps();
    let without = |is_dropped: &dyn Fn(usize) -> bool| {
        let kept = steps.iter().enumerate().filter(|(index, _)| !is_dropped(*index));
        draft.with("steps", kept.map(|(_, step)| step.clone()).collect::<Vec<_>>())
    };
    let pairs = (0..steps.len()).filter_map(|first| {
        let undoes = |later: &usize| {
            let node = ["start", "resume"].iter().find_map(|key| steps[*later].get(key));
            let values = steps[first].as_table().into_iter().flat_map(Table::values);
            node.is_some_and(|node| values.into_iter().any(|value| value == node))
        };
        Some([first, (first + 1..steps.len()).find(undoes)?])
    });
    let runs = runs_in(steps.len()).map(|run| without(&|index| run.contains(&index)));
    runs.chain(pairs.map(|pair| without(&|index| pair.contains(&index)))).collect()
}

/// Lists the whole, its halves, their halves and so on.
fn runs_in(len: usize) -> impl Iterator<Item = Range<usize>> {
    let sizes =
        std::iter::successors(Some(len), |size| Some(size / 2)).take_while(|size| *size > 0);
    sizes
        .flat_map(move |size| (0..len).step_by(size).map(move |start| start..len.min(start + size)))
}

/// Without a run of a client's commands, or with a part of a transaction.
fn fewer_commands(draft: &Document, scenario: &Scenario) -> Vec<Document> {
    let mut all = Vec::new();
    for client in &scenario.clients {
        let commands = draft.0["clients"][&client.name].get("commands").and_then(Value::as_array);
        let Some(commands) = commands else { continue };
        let mut replace = |run: Range<usize>, by: Option<Value>, rate: u32| {
            let (mut simpler, mut fewer) = (draft.clone(), commands.clone());
            fewer.splice(run, by);
            let own = simpler.0["clients"][&client.name].as_table_mut().expect("it has commands");
            own.insert("commands".into(), fewer.into());
            own.extend((rate != client.rate).then(|| ("rate".into(), rate.into())));
            all.push(simpler);
        };
        let runs = runs_in(commands.len()).skip(1);
        for run in runs.filter(|run| run.len() >= commands.len() / FINEST_CUT) {
            // The later commands come earlier, unless the client slows down in step.
            let slower = client.rate as usize * (commands.len() - run.len()) / commands.len();
            replace(run.clone(), None, client.rate);
            replace(run, None, slower.max(1) as u32);
        }
        for (index, request) in commands.iter().enumerate().filter(|_| commands.len() < FINEST_CUT)
        {
            let lines = request.as_array().map_or(&[][..], Vec::as_slice);
            for dropped in 0..lines.len() {
                let rest = match lines {
                    [only] => only.clone(),
                    _ => [&lines[..dropped], &lines[dropped + 1..]].concat().into(),
                };
                replace(index..index + 1, Some(rest), client.rate);
            }
        }
    }
    all
}

/// Without one node, client, setting or option of a step.
fn fewer_keys(draft: &Document, _: &Scenario) -> Vec<Document> {
    let simpler = without_one_key(&draft.0).into_iter().map(Document);
    let simpler =
        simpler.filter(|it| REQUIRED.iter().all(|key| it.0.get(*key) == draft.0.get(*key)));
    let untorn =
        edit_each_step(draft, |step| step.remove("tear").or(step.remove("one-way")).is_some());
    simpler.filter(|simpler| simpler.toml() != draft.toml()).chain(untorn).collect()
}

fn without_one_key(table: &Table) -> Vec<Table> {
    let mut all = Vec::new();
    for (key, value) in table.iter().rev() {
        let mut smaller = table.clone();
        smaller.remove(key);
        all.push(smaller.clone());
        for inner in value.as_table().map(without_one_key).unwrap_or_default() {
            smaller.insert(key.clone(), inner.into());
            all.push(smaller.clone());
        }
    }
    all
}

/// This comes last, since a run with a finer tick takes longer.
fn usual_tick(draft: &Document, _: &Scenario) -> Vec<Document> {
    let mut simpler = draft.clone();
    Vec::from_iter(simpler.0.remove("tick").map(|_| simpler))
}

fn shorter(draft: &Document, scenario: &Scenario) -> Vec<Document> {
    let seconds = (1..).map(Duration::from_secs).take_while(|span| *span < scenario.duration);
    seconds.map(|span| draft.with("duration", Time(span).to_string())).collect()
}

fn slower_clients(draft: &Document, _: &Scenario) -> Vec<Document> {
    let clients = draft.0.get("clients").and_then(Value::as_table);
    let slower = clients.into_iter().flatten().filter_map(|(name, client)| {
        let rate = client.get("rate")?.as_integer().filter(|rate| *rate > 100)?;
        let mut slower = draft.clone();
        slower.0["clients"][name]["rate"] = (rate / 2).into();
        Some(slower)
    });
    slower.collect()
}

fn rounder_times(draft: &Document, scenario: &Scenario) -> Vec<Document> {
    let mut all = Vec::new();
    for (index, step) in scenario.steps.iter().enumerate() {
        let (key, span) = match step.trigger {
            Trigger::At(at) if draft.steps()[index].get("at").is_some() => ("at", at),
            Trigger::After(delay) => ("after", delay),
            _ => continue,
        };
        let ms = span.as_millis() as u64;
        for unit in [1000, 100].into_iter().filter(|unit| !ms.is_multiple_of(*unit)) {
            let mut rounder = draft.clone();
            let rounded = Duration::from_millis((ms + unit / 2) / unit * unit);
            rounder.0["steps"][index][key] = Time(rounded).to_string().into();
            all.push(rounder);
        }
    }
    all
}

/// A draft for each step that `edit` changes.
fn edit_each_step(
    draft: &Document,
    edit: impl Fn(&mut Table) -> bool,
) -> impl Iterator<Item = Document> {
    (0..draft.steps().len()).filter_map(move |index| {
        let mut edited = draft.clone();
        edit(edited.0["steps"][index].as_table_mut()?).then_some(edited)
    })
}
