//! The built-in scenarios and the manual's, through the public library.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use lastwrite::Scenario;
use lastwrite_scenario::{Builtin, Cause, Named, WorkloadKind};
use rayon::prelude::*;

const MANUAL: &str =
    concat!(include_str!("../docs/scenarios.md"), include_str!("../docs/applications.md"));

/// Why the scenario does not pass, if it does not.
fn complaint(scenario: &Scenario) -> Option<String> {
    match scenario.run() {
        Ok(outcome) if outcome.passed() => None,
        Ok(outcome) => {
            let failed: Vec<_> = outcome.failed_expectations().collect();
            Some(format!("{failed:?} {:?}", outcome.violations().collect::<Vec<_>>()))
        }
        Err(error) => Some(error.to_string()),
    }
}

/// Every word of the built-in scenarios, comments aside.
fn words_in_use() -> BTreeSet<&'static str> {
    let lines = Builtin::all().into_iter().flat_map(|builtin| builtin.text.lines());
    let lines = lines.filter(|line| !line.trim().starts_with('#') && !line.starts_with("about"));
    lines.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '-')).collect()
}

/// Every key and every fixed word that a schema allows.
fn vocabulary(schema: &serde_json::Value) -> Vec<String> {
    let Some(keywords) = schema.as_object() else { return Vec::new() };
    let keys = schema["properties"].as_object().into_iter().flat_map(|keys| keys.keys().cloned());
    let words = schema["enum"].as_array().into_iter().flatten();
    let words = words.filter_map(|word| word.as_str().map(str::to_owned));
    keys.chain(words).chain(keywords.values().flat_map(vocabulary)).collect()
}

#[test]
fn every_builtin_passes_on_five_seeds() {
    assert_every_builtin_passes(1..=5);
}

#[test]
#[ignore = "takes minutes"]
fn every_builtin_passes_on_fifteen_more_seeds() {
    assert_every_builtin_passes(6..=20);
}

fn assert_every_builtin_passes(seeds: RangeInclusive<u64>) {
    let names =
        Builtin::all().into_iter().filter(|it| !it.needs_binary).map(|builtin| builtin.name);
    let runs: Vec<_> = names.flat_map(|name| seeds.clone().map(move |seed| (name, seed))).collect();
    assert!(!runs.is_empty());
    let complaints: Vec<_> = runs
        .into_par_iter()
        .filter_map(|(name, seed)| {
            let complaint = complaint(&Scenario::builtin(name).unwrap().with_seed(seed))?;
            Some(format!("{name} --seed {seed}: {complaint}"))
        })
        .collect();
    assert!(complaints.is_empty(), "{}", complaints.join("\n"));
}

#[test]
fn every_builtin_has_a_name_of_its_own_and_explains_itself() {
    let mut names = BTreeSet::new();
    for Builtin { name, text, .. } in Builtin::all() {
        assert!(names.insert(name), "two scenarios are named {name}");
        assert!(text.starts_with("# ") && text.contains("\nabout = "), "{name}");
    }
}

#[test]
fn the_builtins_show_every_step_workload_and_cause() {
    let schema = lastwrite_scenario::json_schema();
    let step_keys = schema["properties"]["steps"]["items"]["properties"].as_object().unwrap();
    // `unique` is the default, and `replay` needs a file, which a built-in cannot have. An unexplained
    // loss is a fault in Lastwrite.
    let left_out = [WorkloadKind::Unique, WorkloadKind::Replay];
    let workloads = WorkloadKind::ALL.iter().filter(|kind| !left_out.contains(kind));
    let causes = Cause::ALL.iter().filter(|&&cause| cause != Cause::Unexplained);

    let used = words_in_use();
    let missing: Vec<_> = (step_keys.keys().map(String::as_str))
        .chain(workloads.map(|kind| kind.name()))
        .chain(causes.map(|cause| cause.name()))
        .filter(|word| !used.contains(word))
        .collect();
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn the_manuals_examples_pass() {
    let blocks = MANUAL.split("```toml").skip(1).filter_map(|rest| rest.split("```").next());
    let examples: Vec<_> = blocks.filter(|block| block.contains("format = 1")).collect();
    assert!(!examples.is_empty());
    for example in examples {
        assert_eq!(complaint(&Scenario::from_toml("example", example).unwrap()), None, "{example}");
    }
}

#[test]
fn the_manual_names_every_key_word_and_crash_point() {
    let points = lastwrite_base::CrashPoint::ALL.iter().map(|point| point.name().to_owned());
    let is_named = |word: &String| {
        let forms = [format!("`{word}`"), format!("`{word} ="), format!("`[{word}")];
        forms.iter().any(|form| MANUAL.contains(form))
    };
    let words = vocabulary(&lastwrite_scenario::json_schema()).into_iter().chain(points);
    let missing: Vec<_> = words.filter(|word| !is_named(word)).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn a_wrong_scenario_is_an_error_with_its_line_and_the_nearest_name() {
    let error = Scenario::from_toml("typo", "format = 1\nduraton = \"1s\"").unwrap_err();
    assert_eq!(error.to_string(), "typo:2: unknown key `duraton` (did you mean `duration`?)");

    let scenario = Scenario::builtin("replica-behind").unwrap();
    let error = scenario.with_setting("clients.writer.rate", "0").unwrap_err();
    assert!(error.to_string().contains("`rate` must be at least 1"), "{error}");
}
