//! The drawing of a run: a lane for each node, and below them the offsets of each copy.

use std::fmt::Write;
use std::time::Duration;

use lastwrite_ledger::{FinishedRun, Observer, SimEvent};
use lastwrite_scenario::Scenario;
use minijinja::{Value, context};

use super::lanes::{Lane, Lanes};
use super::scale::Scale;

const LEFT: f64 = 70.0;
const RIGHT: f64 = 980.0;
const LANE_HEIGHT: f64 = 50.0;
const PLOT_HEIGHT: f64 = 130.0;
const PLOT_GAP: f64 = 34.0;
const SAMPLES: u32 = 900;
/// Wide enough to be clicked.
const NARROWEST_LOSS: f64 = 6.0;

/// Watches a run, to draw it at the end.
#[derive(Default)]
pub struct Chart {
    zero: Duration,
    lanes: Lanes,
    pub(super) drawing: Option<Value>,
}

impl Observer for Chart {
    fn observe(&mut self, scenario: &Scenario, at: Duration, event: SimEvent<'_>) {
        if let SimEvent::TimeZero = event {
            self.zero = at;
            scenario.sentinels().for_each(|node| self.lanes.take_role(node, at, "sentinel"));
        }
        self.lanes.observe(scenario, at, event);
    }

    fn finish(&mut self, run: &FinishedRun<'_>) {
        let FinishedRun { scenario, outcome, .. } = *run;
        let end = Duration::from_millis(outcome.simulated_ms);
        let x = Scale { max: end.as_secs_f64(), from: LEFT, to: RIGHT };
        let lanes = self.lanes.0.iter().zip(0..).map(|((node, lane), index)| {
            context! { name => scenario.node(*node).name, y => f64::from(index) * LANE_HEIGHT, ..self.lane(lane, x) }
        });
        let losses = outcome.losses.iter().map(|loss| {
            let [from, to] = [loss.from_ms, loss.to_ms].map(|ms| x.place(ms as f64 / 1000.0));
            context! { x => from, width => (to - from).round().max(NARROWEST_LOSS), count => loss.count }
        });
        let top = self.lanes.0.len() as f64 * LANE_HEIGHT;
        let plots = plots(run, top, end, x);
        self.drawing = Some(context! {
            left => LEFT,
            right => RIGHT,
            height => top + plots.len() as f64 * (PLOT_GAP + PLOT_HEIGHT),
            ticks => x.ticks(0.001, " s"),
            lanes => lanes.collect::<Vec<_>>(),
            losses => losses.collect::<Vec<_>>(),
            plots,
        });
    }
}

impl Chart {
    fn lane(&self, lane: &Lane, x: Scale) -> Value {
        let seconds = |at: Duration| at.saturating_sub(self.zero).as_secs_f64();
        let span = |from, until, text: &str| {
            let (from, to) = (x.place(seconds(from)), x.place(seconds(until)));
            (to > from)
                .then(|| context! { x => from, width => ((to - from) * 10.0).round() / 10.0, text })
        };
        let ends = lane.roles.iter().skip(1).map(|(at, _)| *at).chain([Duration::MAX]);
        let roles = lane
            .roles
            .iter()
            .zip(ends)
            .filter_map(|((from, role), until)| span(*from, until, role));
        let faults =
            lane.faults.iter().filter_map(|fault| span(fault.from, fault.until, &fault.text));
        let marks = lane.marks.iter().filter(|mark| mark.at >= self.zero).map(|mark| {
            let text = format!("{:.2} s: {}", seconds(mark.at), mark.text);
            context! { x => x.place(seconds(mark.at)), symbol => mark.symbol, text }
        });
        context! {
            roles => roles.collect::<Vec<_>>(),
            faults => faults.collect::<Vec<_>>(),
            marks => marks.collect::<Vec<_>>(),
        }
    }
}

/// One for each master and replica, all on one scale, and each with what clients were told.
fn plots(run: &FinishedRun<'_>, top: f64, end: Duration, x: Scale) -> Vec<Value> {
    let FinishedRun { scenario, history, ledger, .. } = *run;
    let times: Vec<_> = (0..=SAMPLES).map(|index| end * index / SAMPLES).collect();
    let sample = |offset: &dyn Fn(Duration) -> Option<u64>| -> Vec<_> {
        times.iter().map(|at| offset(*at)).collect()
    };
    let replies = ledger.acknowledged_offsets(history);
    let acknowledged =
        sample(&|at| Some(replies[..replies.partition_point(|it| it.0 <= at)].last()?.1));
    let copies = scenario.data_nodes().map(|node| {
        (
            node,
            sample(&|at| ledger.held_offset(node, at)),
            sample(&|at| ledger.fsynced_offset(node, at)),
        )
    });
    let copies: Vec<_> = copies.collect();
    let highest = copies.iter().flat_map(|(_, held, _)| held).chain(&acknowledged).flatten().max();

    let plot = |((node, held, fsynced), index): (&(_, Vec<_>, Vec<_>), u32)| {
        let bottom = top + f64::from(index) * (PLOT_GAP + PLOT_HEIGHT);
        let y = Scale {
            max: highest.map_or(0.0, |it| *it as f64),
            from: bottom,
            to: bottom - PLOT_HEIGHT,
        };
        let line =
            |offsets: &[Option<u64>]| {
                let points = times.iter().zip(offsets);
                path(points.map(|(at, offset)| {
                    Some((x.place(at.as_secs_f64()), y.place((*offset)? as f64)))
                }))
            };
        context! {
            name => scenario.node(*node).name,
            top => y.to,
            ticks => y.ticks((y.max / 4.0).max(1.0), ""),
            acknowledged => line(&acknowledged),
            held => line(held),
            fsynced => line(fsynced),
        }
    };
    copies.iter().zip(1..).map(plot).collect()
}

/// An SVG path, with a gap wherever a point is missing.
fn path(points: impl Iterator<Item = Option<(f64, f64)>>) -> String {
    let (mut path, mut is_drawing) = (String::new(), false);
    for point in points {
        if let Some((x, y)) = point {
            _ = write!(path, "{}{x} {y}", if is_drawing { 'L' } else { 'M' });
        }
        is_drawing = point.is_some();
    }
    path
}
