//! The steps as they fired, merged with what the nodes made of them.

use lastwrite_scenario::{FiredStep, History, Scenario, Trigger};

use crate::ledger::Ledger;
use crate::outcome::Happening;

pub(crate) fn timeline(scenario: &Scenario, history: &History, ledger: &Ledger) -> Vec<Happening> {
    let is_timed =
        |fired: &&FiredStep| !matches!(scenario.steps[fired.index].trigger, Trigger::When(..));
    let (timed, at_points): (Vec<_>, Vec<_>) = history.steps().iter().partition(is_timed);
    // In any one instant, a step at a crash point follows from what the nodes did.
    let steps = |steps: Vec<&FiredStep>| steps.iter().map(|fired| step(scenario, fired)).collect();
    let mut timeline = [steps(timed), ledger.happenings.clone(), steps(at_points)].concat();
    timeline.sort_by_key(|happening| happening.at);
    timeline
}

fn step(scenario: &Scenario, fired: &FiredStep) -> Happening {
    let step = &scenario.steps[fired.index];
    let action = step.action.describe(scenario);
    let text = match step.trigger {
        Trigger::When(node, point) => {
            format!("{action} as {} reaches {point}", scenario.node(node).name)
        }
        Trigger::At(_) | Trigger::After(_) => action,
    };
    Happening { at: fired.at, text }
}
