//! The scenarios that a command is given, with the changes that its flags make to them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use lastwrite_scenario::{Action, Overrides, Scenario, Setting, Source};

use crate::failure::{Failure, shown};
use crate::{find, output};

#[derive(clap::Args)]
pub(crate) struct Selection {
    /// Scenario files, folders of them, or names from `lastwrite list`
    #[arg(required = true, value_name = "SCENARIO")]
    scenarios: Vec<PathBuf>,
    #[command(flatten)]
    pub(crate) changes: Changes,
}

#[derive(clap::Args)]
pub(crate) struct Changes {
    /// Use this seed instead of the scenario's own
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Override a key by its dotted path, such as config.appendfsync=always; repeatable
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = parse_setting)]
    pub(crate) settings: Vec<Setting>,
}

pub(crate) struct Job {
    pub(crate) origin: PathBuf,
    pub(crate) scenario: Scenario,
}

fn parse_setting(text: &str) -> Result<Setting, &'static str> {
    let (key, value) =
        text.split_once('=').ok_or("write KEY=VALUE, such as config.appendfsync=always")?;
    Ok(Setting { key: key.to_owned(), value: value.to_owned() })
}

impl Changes {
    pub(crate) fn overrides(&self) -> Overrides {
        Overrides { seed: self.seed, settings: self.settings.clone() }
    }
}

impl Selection {
    pub(crate) fn load(&self) -> Result<Vec<Job>, Failure> {
        let mut jobs = Vec::new();
        for source in self.sources()? {
            let scenario = source.load(&self.changes.overrides())?;
            warn_of_inert_directives(source.origin(), [&scenario]);
            jobs.push(Job { origin: source.origin().to_owned(), scenario });
        }
        Ok(jobs)
    }

    pub(crate) fn sources(&self) -> Result<Vec<Source>, Failure> {
        let sources = self.scenarios.iter().map(|argument| find::sources(argument));
        Ok(sources.collect::<Result<Vec<_>, _>>()?.concat())
    }
}

/// A prediction that silently left out a directive would mislead.
pub(crate) fn warn_of_inert_directives<'a>(
    origin: &Path,
    scenarios: impl IntoIterator<Item = &'a Scenario>,
) {
    let configs = scenarios.into_iter().flat_map(|scenario| {
        let later = scenario.steps.iter().filter_map(|step| match &step.action {
            Action::Start { config, .. } => config.as_deref(),
            _ => None,
        });
        scenario.nodes.iter().map(|node| &node.config).chain(later)
    });
    let inert: BTreeSet<_> = configs.flat_map(|config| config.inert()).collect();
    if !inert.is_empty() {
        let (origin, names) = (shown(origin), Vec::from_iter(inert).join(", "));
        output::warn(&format!("warning: {origin}: these directives have no effect: {names}\n"));
    }
}
