use std::cell::RefCell;
use std::convert::Infallible;
use std::time::Duration;

use lastwrite_scenario::{Overrides, Scenario, Source, Trigger};

use super::*;
use crate::trial::agrees;

fn scenario() -> Scenario {
    let text = "format = 1\nduration = '2s'\nsteps = [
        { at = '0s', pause = 'a' }, { at = '1s', kill = 'a' }, { at = '1001ms', start = 'a' },
        { at = '2s', kill = 'a' }]\n[nodes.a]";
    Source::text("test", text).load(&Overrides::default()).unwrap()
}

fn times(scenario: &Scenario) -> Vec<Duration> {
    let time = |trigger| if let Trigger::At(time) = trigger { time } else { unreachable!() };
    scenario.steps.iter().map(|step| time(step.trigger)).collect()
}

fn prediction(figure: &str, count: impl Fn(&Scenario) -> u64) -> Prediction {
    let simulate =
        |run: &Scenario| Ok::<_, Infallible>(Figures(vec![(figure.to_owned(), count(run))]));
    predict(&scenario(), 20, simulate).unwrap().remove(0)
}

#[test]
fn a_figure_that_timing_cannot_move_must_be_met_exactly() {
    let exact = prediction("lost", |_| 400);
    assert!(agrees(&exact, &[400, 400, 400]) && agrees(&exact, &[400, 399, 400]));
    assert!(!agrees(&exact, &[399, 400, 401]) && !agrees(&exact, &[399, 400]));
}

#[test]
fn one_loss_disagrees_with_a_prediction_of_none() {
    assert!(!agrees(&prediction("lost", |_| 0), &[0, 1, 0]));
    assert!(!agrees(&prediction("confirmed-lost", |_| 0), &[0, 1, 0]));
}

#[test]
fn the_margin_never_excuses_the_absence_of_what_always_happens() {
    let wide = prediction("lost", |run| if run.seed == 1 { 1 } else { 201 });
    assert_eq!(wide.tolerated, Range { min: 1, max: 251 });
}

#[test]
fn slipped_steps_widen_the_tolerance_and_not_the_prediction() {
    let Prediction { range, tolerated, .. } =
        prediction("lost", |run| times(run)[1].as_millis() as u64);
    assert_eq!(range, Range { min: 1000, max: 1000 });
    assert!(
        (970..1000).contains(&tolerated.min) && (1001..=1030).contains(&tolerated.max),
        "{tolerated}"
    );
}

#[test]
fn slipped_steps_keep_their_order_and_stay_within_the_run() {
    let runs = RefCell::new(Vec::new());
    prediction("lost", |run| {
        runs.borrow_mut().push(times(run));
        0
    });
    assert_eq!(runs.borrow().len(), 40);
    for times in runs.take() {
        assert!(times[0].is_zero() && times.is_sorted_by(|a, b| a < b), "{times:?}");
        assert!(times[3] <= Duration::from_secs(2));
    }
}
