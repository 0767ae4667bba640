//! The `dataset` key.

use super::error::Problem;
use super::quantity::size;
use super::raw;
use crate::{Dataset, Scenario, limits};

/// Sets the dataset, and gives a default `settle` the time that its syncs take.
pub(super) fn resolve(raw: &raw::Scenario, scenario: &mut Scenario) -> Result<(), Problem> {
    let (amount, value_bytes) = match (&raw.dataset, &raw.dataset_value_size) {
        (None, None) => return Ok(()),
        (None, Some(alone)) => return Err(alone.problem("there is no `dataset`")),
        (Some(amount), None) => (amount, Dataset::USUAL_VALUE_BYTES),
        (Some(amount), Some(value)) => (amount, size(value, limits::VALUE_BYTES)?),
    };
    let bytes = size(amount, limits::DATASET_BYTES)?;
    let needed = bytes + scenario.footprint().node;
    if scenario.may_have(|config| (1..needed).contains(&config.maxmemory)) {
        let problem = amount.problem("the dataset takes no memory, so it cannot fill `maxmemory`");
        return Err(problem.help(format!("remove one, or raise maxmemory to {needed} or more")));
    }
    if let Some(old) = scenario.binaries().find(|it| it.release.is_redis_before(7, 0)) {
        let cause = format!("{} would not answer while it loads a `dataset`", old.release);
        return Err(amount.problem(cause).help("use Redis 7 or later, or Valkey"));
    }
    scenario.dataset = Some(Dataset { bytes, value_bytes });
    if raw.settle.is_none() {
        // A replica may have to see a doomed sync out, and then wait for another's.
        scenario.settle =
            (scenario.settle + scenario.dataset_sync() * 3).min(*limits::OFFSET.end());
    }
    Ok(())
}
