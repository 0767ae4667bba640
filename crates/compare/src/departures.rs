//! The listed departures from Redis that show in a figure. Each goes by what a scenario does, and
//! not by its name, so that it holds for users' scenarios too.

use std::time::Duration;

use lastwrite_scenario::{Action, Damage, Scenario, StoredFile, WorkloadKind};

use crate::figures::{CONFIRMED_LOST, LOST};

// Each is in the words of `docs/departures.md`.
const TORN_EXEC: &str = "An AOF torn inside `EXEC` is cut back to before its `MULTI`";
const MAXMEMORY: &str = "`maxmemory` counts only the dataset";
const MEMORY_USAGE: &str = "`MEMORY USAGE` counts our own layout";
const SECOND_FAILOVER: &str = "After a failover, a Sentinel connects to the new master at once";
const SPEED: &str = "In the simulator, commands take a fixed time or none";

/// The departure that can make a server give another value for the figure. Our own server is the
/// simulator's node, so only the speed of the machine excuses it.
pub(crate) fn find(scenario: &Scenario, figure: &str, is_ours: bool) -> Option<&'static str> {
    let is_loss = [LOST, CONFIRMED_LOST].contains(&figure);
    let is_about_writes = is_loss || ["acknowledged", "rejected"].contains(&figure);
    if ["big-key.removal-ms", "big-key.stall-ms"].contains(&figure) {
        Some(SPEED)
    } else if is_ours {
        None
    } else if is_loss && tears_a_transaction(scenario) {
        Some(TORN_EXEC)
    } else if is_about_writes && scenario.nodes.iter().any(|node| node.config.maxmemory > 0) {
        Some(MAXMEMORY)
    } else {
        figure.ends_with("-bytes").then_some(MEMORY_USAGE)
    }
}

/// The departure that can make a minority of Redis's runs lose writes.
pub(crate) fn find_rare(scenario: &Scenario) -> Option<&'static str> {
    let down_after = scenario.sentinel.as_ref()?.options.down_after;
    (down_after <= Duration::from_secs(1)).then_some(SECOND_FAILOVER)
}

fn tears_a_transaction(scenario: &Scenario) -> bool {
    let tears = |action: &Action| {
        matches!(action, Action::Corrupt { file: StoredFile::Aof, how: Damage::Truncate, .. })
    };
    scenario.clients.iter().any(|client| client.workload == WorkloadKind::Transfer)
        && scenario.steps.iter().any(|step| tears(&step.action))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_departure_that_excuses_a_figure() {
        let manual = std::fs::read_to_string("../../docs/departures.md").unwrap();
        for departure in [TORN_EXEC, MAXMEMORY, MEMORY_USAGE, SECOND_FAILOVER, SPEED] {
            assert!(manual.contains(departure), "{departure}");
        }
    }
}
