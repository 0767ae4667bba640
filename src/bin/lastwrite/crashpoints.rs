//! `crashpoints`: a crash of each kind at each crash point that a scenario reaches.

use std::path::PathBuf;
use std::process::ExitCode;

use lastwrite_report::json;
use lastwrite_search::crashpoints::survey;

use crate::failure::Failure;
use crate::selection::{Changes, warn_of_inert_directives};
use crate::supervisor::Effort;
use crate::{find, output};

#[derive(clap::Args)]
#[command(after_help = "Example: lastwrite crashpoints during-rewrite")]
pub(crate) struct Arguments {
    /// A scenario file, or a name from `lastwrite list`
    scenario: PathBuf,
    #[command(flatten)]
    changes: Changes,
    /// Print one JSON document instead of text
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    effort: Effort,
}

pub(crate) fn crashpoints(arguments: &Arguments) -> Result<ExitCode, Failure> {
    let source = find::source(&arguments.scenario)?;
    let scenario = source.load(&arguments.changes.overrides())?;
    warn_of_inert_directives(source.origin(), [&scenario]);
    let survey = arguments.effort.supervise(|pool| survey(&scenario, pool))?;
    let survey = survey.ok_or(Failure::Interrupted)?.map_err(Failure::Search)?;
    if survey.points.is_empty() {
        return Err(Failure::NoCrashPoint(source.origin().to_owned()));
    }
    output::print(&match arguments.json {
        true => json::pretty(&survey),
        false => lastwrite_report::crashpoints::text(&survey),
    })?;
    let is_broken = survey.trials().any(|(_, trial)| !trial.violations.is_empty());
    Ok(output::status(is_broken, survey.trials().any(|(_, trial)| trial.error.is_some())))
}
