//! The scenarios that a command is given, with the changes that its flags make to them.

use std::path::{Path, PathBuf};

use lastwrite::{Error, Scenario};

#[derive(clap::Args)]
pub(crate) struct Selection {
    /// Scenario files, folders of them, or names from `lastwrite list`
    #[arg(required = true, value_name = "SCENARIO")]
    scenarios: Vec<PathBuf>,
    #[command(flatten)]
    changes: Changes,
}

#[derive(clap::Args)]
pub(crate) struct Changes {
    /// Use this seed instead of the scenario's own
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Override a key by its dotted path, such as config.appendfsync=always; repeatable
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = parse_setting)]
    settings: Vec<(String, String)>,
}

fn parse_setting(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) =
        text.split_once('=').ok_or("write KEY=VALUE, such as config.appendfsync=always")?;
    Ok((key.to_owned(), value.to_owned()))
}

impl Changes {
    /// For a command that takes one scenario.
    pub(crate) fn find(&self, argument: &Path) -> Result<Scenario, Error> {
        Ok(self.seeded(Scenario::find(argument, &self.settings)?))
    }

    fn seeded(&self, scenario: Scenario) -> Scenario {
        self.seed.map(|seed| scenario.with_seed(seed)).unwrap_or(scenario)
    }
}

impl Selection {
    pub(crate) fn scenarios(&self) -> Result<Vec<Scenario>, Error> {
        let mut all = Vec::new();
        for argument in &self.scenarios {
            let found = Scenario::find_all(argument, &self.changes.settings)?;
            all.extend(found.into_iter().map(|scenario| self.changes.seeded(scenario)));
        }
        Ok(all)
    }
}
