//! The `server` keys that choose a real binary, and what such a binary cannot do.

use lastwrite_base::Profile;
use lastwrite_config::Config;

use super::error::{Problem, quoted};
use super::profile;
use super::raw::{self, Text};
use crate::{Action, Binaries, Binary, Program, Scenario, Vendor};

/// Gives each node its program, and each `start` that names one.
pub(super) fn assign(
    raw: &raw::Scenario,
    binaries: &Binaries,
    scenario: &mut Scenario,
) -> Result<(), Problem> {
    let unnamed = binaries.unnamed.clone().map_or(Program::Own, Program::Binary);
    let profile = scenario.server;
    let find = |name: &Text| match (binaries.named.get(&**name), Profile::from_name(name)) {
        (Some(binary), _) => Ok(Program::Binary(binary.clone())),
        (None, Some(named)) if named == profile || unnamed != Program::Own => Ok(unnamed.clone()),
        (None, Some(_)) => {
            let problem = name.problem("our node cannot behave as two servers in one run");
            Err(problem.help(format!("write server = {} at the top as well", quoted(name))))
        }
        (None, None) => Err(unknown(name, binaries)),
    };
    let usual = raw.server.as_ref().map_or(Ok(unnamed.clone()), find)?;
    for (index, node) in scenario.nodes.iter_mut().enumerate() {
        let name = raw.nodes.0.get(index).and_then(|(_, node)| node.server.as_ref());
        node.program = name.map_or(Ok(usual.clone()), find)?;
    }
    for (raw, step) in raw.steps.iter().flatten().zip(&mut scenario.steps) {
        for action in step.actions_mut() {
            if let (Some(name), Action::Start { program, .. }) = (&raw.server, action) {
                *program = Some(find(name)?);
            }
        }
    }
    // A binary that nothing runs would leave the user believing that it had been tried.
    let is_unused = |binary: &Binary| scenario.binaries().all(|it| !std::ptr::eq(it, binary));
    match binaries.iter().find(|(name, binary)| name.is_some() && is_unused(binary)) {
        Some((Some(name), binary)) => {
            let cause = format!("no node runs {}, which --server-bin names", binary.release);
            let help = format!("write server = \"{name}\" at the top, in a node or in a `start`");
            Err(raw.nodes.problem(cause).help(help))
        }
        _ => Ok(()),
    }
}

pub(super) fn unknown(name: &Text, binaries: &Binaries) -> Problem {
    let named = binaries.named.keys().map(String::as_str);
    let valid: Vec<_> = Profile::ALL.iter().map(|profile| profile.name()).chain(named).collect();
    let help = format!(
        "use one of {}, or give a binary this name with --server-bin NAME=PATH",
        valid.join(", ")
    );
    name.problem(format!("unknown server {}", quoted(name))).help(help)
}

/// `as_redis` is the scenario as it loads with Redis's defaults.
pub(super) fn check(
    raw: &raw::Scenario,
    as_redis: &Scenario,
    scenario: &Scenario,
) -> Result<(), Problem> {
    let refuse = |cause: String, help| Err(raw.nodes.problem(cause).help(help));
    for Binary { release, .. } in scenario.binaries() {
        if let Some(what) = profile::safeguard_or_bugs(as_redis) {
            return refuse(format!("{release} does not have {what}"), "leave out --server-bin");
        }
        if let Some((app, commands)) = scenario.apps.needed_module() {
            let cause = format!("apps.{app} needs {commands}, and {release} loads no module here");
            return refuse(cause, "leave out --server-bin");
        }
        if release.vendor == Vendor::Redis && scenario.may_have(has_io_threads) {
            let cause = format!("the io-threads of {release} spin, so they cannot be simulated");
            return refuse(cause, "add --set config.io-threads=1, which changes no write's fate");
        }
    }
    Ok(())
}

fn has_io_threads(config: &Config) -> bool {
    config.get([b"io-threads".as_slice()].into_iter()).iter().any(|(_, count)| count != b"1")
}
