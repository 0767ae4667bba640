//! The listed departures from Redis that show in a figure. Each goes by what a scenario does, and
//! not by its name, so that it holds for users' scenarios too.

use lastwrite_base::Profile;
use lastwrite_config::{Config, parse_memory};
use lastwrite_scenario::{Action, Scenario};

use super::prediction::Prediction;
use super::range::Range;

// Each is in the words of `docs/departures.md`.
const MEMORY_USAGE: &str = "`MEMORY USAGE` counts our own layout";
const SPEED: &str = "In the simulator, commands take a fixed time or none";
// This one is in the words of `docs/compare.md`.
const LAYOUT: &str = "Another memory layout fits another number of keys under `maxmemory`";

/// Another layout is taken to act as a `maxmemory` of these percentages would.
const LAYOUT_PERCENT: [u64; 2] = [75, 125];

/// The departure that can move the figure, and the values that it explains. Our own server is the
/// simulator's node, so only the speed of the machine excuses it.
pub(crate) fn find(prediction: &Prediction, server: Profile) -> Option<(&'static str, Range)> {
    let any_count = Range { min: Some(0), max: Some(u64::MAX), ..prediction.tolerated };
    let figure = prediction.figure.as_str();
    if ["big-key.removal-ms", "big-key.stall-ms"].contains(&figure) {
        Some((SPEED, any_count))
    } else if server == Profile::Lastwrite {
        None
    } else if figure.ends_with("-bytes") {
        Some((MEMORY_USAGE, any_count))
    } else {
        prediction.by_layout.map(|range| (LAYOUT, range))
    }
}

/// The scenario as a leaner and as a fatter layout would see it, if that can matter.
pub(crate) fn other_layouts(scenario: &Scenario) -> Vec<Scenario> {
    let layouts = LAYOUT_PERCENT.into_iter().filter(|_| scenario.server != Profile::Lastwrite);
    layouts.filter_map(|percent| scale_maxmemory(scenario.clone(), percent)).collect()
}

/// `None` if the scenario never sets a limit.
fn scale_maxmemory(mut scenario: Scenario, percent: u64) -> Option<Scenario> {
    let mut has_limit = false;
    let mut scale = |bytes: u64| {
        has_limit |= bytes > 0;
        bytes.saturating_mul(percent).div_ceil(100)
    };
    let mut configs: Vec<&mut Config> =
        scenario.nodes.iter_mut().map(|it| &mut it.config).collect();
    for action in scenario.steps.iter_mut().flat_map(|step| step.actions_mut()) {
        match action {
            Action::Start { config: Some(config), .. } => configs.push(config),
            Action::Send { command, .. } if command[0].eq_ignore_ascii_case(b"config") => {
                for [name, value] in command.as_chunks_mut().0 {
                    if name.eq_ignore_ascii_case(b"maxmemory")
                        && let Some(bytes) = parse_memory(value)
                    {
                        *value = scale(bytes).to_string().into_bytes();
                    }
                }
            }
            _ => {}
        }
    }
    configs.into_iter().for_each(|config| config.maxmemory = scale(config.maxmemory));
    has_limit.then_some(scenario)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_departure_that_excuses_a_figure() {
        for (page, departure) in
            [("departures", MEMORY_USAGE), ("departures", SPEED), ("compare", LAYOUT)]
        {
            let manual = std::fs::read_to_string(format!("../../../docs/{page}.md")).unwrap();
            assert!(manual.contains(departure), "{departure}");
        }
    }
}
