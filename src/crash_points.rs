use lastwrite_report::{crashpoints, json};
use lastwrite_search::crashpoints::crash_everywhere;

use crate::error::Kind;
use crate::{Error, Report, Runner, Scenario, Status};

impl Runner<'_> {
    /// Crashes in each way at each crash point that a scenario reaches, like `lastwrite crashpoints`.
    pub fn crash_points(&self, scenario: &Scenario) -> Result<Report, Error> {
        let matrix = crash_everywhere(&self.load(scenario)?, &self.pool()?)?;
        if matrix.points.is_empty() {
            return Err(Kind::NoCrashPoint(scenario.source.origin().to_owned()).into());
        }
        let is_broken = matrix.runs().any(|(_, run)| !run.violations.is_empty());
        let status = Status::of(is_broken, matrix.runs().any(|(_, run)| run.error.is_some()));
        Ok(Report::new(status, crashpoints::text(&matrix), json::pretty(&matrix)))
    }
}
