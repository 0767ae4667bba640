//! What one configuration loses in a standard set of failures, and what would help.
//!
//! Internal to Lastwrite: this interface may change in any release.

mod assumptions;
mod caveats;
mod changes;
mod deployment;
mod error;
mod failures;
mod finding;
mod moments;
mod remedies;
mod runs;
mod safeguards;
mod scale;
mod script;
mod setup;
mod sizing;
mod verdict;

use std::time::Duration;

use lastwrite_config::Config;
use lastwrite_scenario::Binaries;
use lastwrite_search::{FORMAT, Pool};
use serde::Serialize;

pub use crate::assumptions::Assumption;
pub use crate::caveats::Caveat;
pub use crate::changes::Change;
pub use crate::deployment::{Deployment, Watch};
pub use crate::error::Error;
pub use crate::failures::Failure;
pub use crate::finding::{Figures, Finding, Loss, Outage};
use crate::runs::Runs;
pub use crate::safeguards::Safeguard;
pub use crate::setup::FILE_HEADING;
use crate::setup::Setup;
pub use crate::sizing::{Size, Sizing};
pub use crate::verdict::Verdict;

pub struct Question {
    pub master: Config,
    pub replica: Config,
    pub deployment: Deployment,
    /// It has at most one, without a name.
    pub binaries: Binaries,
    pub skipped: Vec<Failure>,
    pub budget: Option<Duration>,
}

#[derive(Debug, Serialize)]
pub struct Advice {
    format: u32,
    /// The server whose behaviour the failures show.
    pub server: String,
    pub verdict: Verdict,
    pub deployment: Deployment,
    pub assumptions: Vec<Assumption>,
    /// The directives that play no part.
    pub passed_over: Vec<String>,
    /// The settings that can make the real losses differ from `failures`.
    pub not_simulated: Vec<Caveat>,
    pub failures: Vec<Finding>,
    /// The best of `changes` that a file can hold, tried together on every failure.
    pub recommended: Option<Change>,
    pub changes: Vec<Change>,
    /// Redis has none of these.
    pub safeguards: Vec<Safeguard>,
    /// Absent without replicas.
    pub sizing: Option<Sizing>,
}

pub fn advise(question: &Question, pool: &Pool<'_>) -> Result<Advice, Error> {
    let Question { master, replica, deployment, binaries, .. } = question;
    error::check(question)?;
    let (present, mut runs) = (Setup::new(question), Runs::new(pool));
    let asked = |it: &Failure| it.can_strike(deployment) && !question.skipped.contains(it);
    let asked = Vec::from_iter(Failure::ALL.into_iter().filter(asked));
    if asked.is_empty() {
        return Err(Error::NoFailure);
    }
    let failures = runs.measure("simulating", &[(present.clone(), asked)])?.remove(0);

    let sizing = (deployment.replicas > 0).then(|| Sizing::of(master, deployment));
    let remedies = remedies::all(master, deployment, sizing.as_ref());
    let changes = changes::try_each(&mut runs, "trying changes", &present, remedies, &failures)?;
    let recommended = changes::try_together(&mut runs, &present, &changes, &failures)?;
    let safeguards = safeguards::offers(&mut runs, &present, &failures)?;
    let (passed_over, not_simulated) = caveats::of(master, replica, deployment, binaries);
    Ok(Advice {
        format: FORMAT,
        server: present.server(),
        verdict: Verdict::of(&failures, question.budget),
        deployment: deployment.clone(),
        assumptions: assumptions::of(&present, &question.skipped),
        passed_over,
        not_simulated,
        failures,
        recommended,
        changes,
        safeguards,
        sizing,
    })
}
