use std::cell::RefCell;
use std::convert::Infallible;
use std::time::Duration;

use lastwrite_base::Profile;
use lastwrite_scenario::{Overrides, Scenario, Source, Trigger};

use super::trial::measure;
use super::*;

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

fn figures(name: &str, count: Option<u64>) -> Figures {
    Figures { counts: vec![(name.to_owned(), count)], ..Figures::default() }
}

fn predict_for(
    scenario: &Scenario,
    figure: &str,
    count: impl Fn(&Scenario) -> Option<u64>,
) -> Prediction {
    let simulate = |run: &Scenario| Ok::<_, Infallible>(figures(figure, count(run)));
    predict(scenario, 20, simulate).unwrap().remove(0)
}

fn prediction(figure: &str, count: impl Fn(&Scenario) -> u64) -> Prediction {
    predict_for(&scenario(), figure, |run| Some(count(run)))
}

fn range(min: u64, max: u64) -> Range {
    Range::of([Some(min), Some(max)].into_iter())
}

/// Each run is its count, and how late it was.
fn verdict(prediction: &Prediction, server: Profile, runs: &[(Option<u64>, u64)]) -> Verdict {
    let run = |&(count, late_ms): &(_, _)| RealRun {
        figures: figures(&prediction.figure, count),
        late_ms,
    };
    measure(prediction, server, &runs.iter().map(run).collect::<Vec<_>>()).verdict
}

fn agrees(prediction: &Prediction, counts: &[u64]) -> bool {
    let runs: Vec<_> = counts.iter().map(|count| (Some(*count), 0)).collect();
    verdict(prediction, Profile::Redis72, &runs) == Verdict::Agrees
}

#[test]
fn a_run_that_could_not_keep_time_decides_nothing_against_the_simulator() {
    let judge = |predicted, runs: [(u64, u64); 3]| {
        let runs = runs.map(|(count, late_ms)| (Some(count), late_ms));
        verdict(&prediction("lost", |_| predicted), Profile::Redis72, &runs)
    };
    assert_eq!(judge(400, [(390, 21), (390, 90), (400, 0)]), Verdict::Inconclusive);
    assert_eq!(judge(400, [(390, 20), (390, 0), (400, 90)]), Verdict::Disagrees);
    assert_eq!(judge(400, [(400, 90), (400, 90), (390, 90)]), Verdict::Agrees);
    assert_eq!(judge(0, [(0, 0), (0, 0), (1, 90)]), Verdict::Inconclusive);
    assert_eq!(judge(0, [(0, 90), (0, 90), (1, 0)]), Verdict::Disagrees);
}

#[test]
fn a_figure_that_is_not_known_is_not_zero() {
    let judge = |predicted: Option<u64>, real| {
        verdict(&predict_for(&scenario(), "lost", |_| predicted), Profile::Redis72, &[(real, 0)])
    };
    assert_eq!(judge(Some(0), None), Verdict::Disagrees);
    assert_eq!(judge(None, Some(0)), Verdict::Disagrees);
    assert_eq!(judge(None, None), Verdict::Agrees);
    let at_times = predict_for(&scenario(), "lost", |run| (run.seed > 1).then_some(7));
    assert_eq!(at_times.range.to_string(), "7 or unknown");
}

#[test]
fn undecided_writes_make_a_real_run_a_range() {
    let judge = |undecided| {
        let run =
            RealRun { figures: Figures { undecided, ..figures("lost", Some(90)) }, late_ms: 0 };
        let measured = measure(&prediction("lost", |_| 100), Profile::Redis72, &[run]);
        (measured.verdict, measured.ranges().collect::<Vec<_>>())
    };
    assert_eq!(judge(10), (Verdict::Agrees, vec![range(90, 100)]));
    assert_eq!(judge(9), (Verdict::Disagrees, vec![range(90, 99)]));
}

#[test]
fn a_loss_that_the_simulator_shows_rarely_may_strike_a_minority_of_real_runs() {
    let text = "format = 1\nduration = '2s'\nnodes.a = {}\nsentinel.down-after = '1s'";
    let mut scenario = Source::text("test", text).load(&Overrides::default()).unwrap();
    scenario.server = Profile::Redis72;
    let rare = predict_for(&scenario, "lost", |run| Some(if run.seed == 70 { 750 } else { 0 }));
    assert!(agrees(&rare, &[0, 750, 0]) && !agrees(&rare, &[0, 750, 750]));
    assert!(!agrees(&predict_for(&scenario, "lost", |_| Some(0)), &[0, 750, 0]));
}

#[test]
fn maxmemory_excuses_only_what_another_layout_would_evict() {
    let judge = |maxmemory: u64, server, real| {
        let mut scenario = scenario();
        (scenario.server, scenario.nodes[0].config.maxmemory) = (server, maxmemory);
        // Of 1,000 writes, as many fit as the limit has bytes.
        let evicted = |run: &Scenario| Some(1000u64.saturating_sub(run.nodes[0].config.maxmemory));
        verdict(&predict_for(&scenario, "lost", evicted), server, &[(Some(real), 0)])
    };
    assert_eq!(judge(400, Profile::Redis72, 700), Verdict::Departs);
    assert_eq!(judge(400, Profile::Redis72, 701), Verdict::Disagrees);
    assert_eq!(judge(400, Profile::Redis72, 0), Verdict::Disagrees);
    assert_eq!(judge(400, Profile::Lastwrite, 601), Verdict::Disagrees);
    assert_eq!(judge(1 << 30, Profile::Redis72, 1), Verdict::Disagrees);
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
    assert_eq!(wide.tolerated, range(1, 251));
}

#[test]
fn slipped_steps_widen_the_tolerance_and_not_the_prediction() {
    let Prediction { range: on_time, tolerated, .. } =
        prediction("lost", |run| times(run)[1].as_millis() as u64);
    assert_eq!(on_time, range(1000, 1000));
    assert!(
        (970..1000).contains(&tolerated.min.unwrap())
            && (1001..=1030).contains(&tolerated.max.unwrap()),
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
