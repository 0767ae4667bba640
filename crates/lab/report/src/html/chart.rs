//! The drawing of a run: a lane for each node, and below them the offsets of each copy.

use std::fmt::Write;
use std::ops::Range;
use std::time::Duration;

use lastwrite_ledger::{FinishedRun, Observer, SimEvent};
use lastwrite_scenario::{Party, Scenario, Step};
use lastwrite_verdict::Downtime;
use lastwrite_verdict::words::seconds;
use minijinja::{Value, context};

use super::lanes::{Lane, Lanes};
use super::scale::Scale;

const LEFT: f64 = 70.0;
const RIGHT: f64 = 980.0;
const LANE_HEIGHT: f64 = 50.0;
const STEP_HEIGHT: f64 = 22.0;
const CLIENT_HEIGHT: f64 = 28.0;
/// The timeline below the chart has all the steps.
const MOST_STEPS: usize = 8;
const PLOT_HEIGHT: f64 = 130.0;
const PLOT_GAP: f64 = 34.0;
const SAMPLES: u32 = 900;
/// Wide enough to be clicked.
const NARROWEST_LOSS: f64 = 6.0;

/// When a node acknowledged each write, with its offset.
type Replies = [(Duration, u64)];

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
        let steps = steps(run, x);
        let lanes_top = steps.len() as f64 * STEP_HEIGHT;
        let lanes = self.lanes.0.iter().zip(0..).map(|((node, lane), index)| {
            context! { name => scenario.node(*node).name, y => lanes_top + f64::from(index) * LANE_HEIGHT, ..self.lane(lane, x) }
        });
        let losses = outcome.losses.iter().map(|loss| {
            let [from, to] = [loss.from_ms, loss.to_ms].map(|ms| x.place(ms as f64 / 1000.0));
            context! { x => from, width => (to - from).round().max(NARROWEST_LOSS), count => loss.count }
        });
        let clients_top = lanes_top + self.lanes.0.len() as f64 * LANE_HEIGHT;
        let clients = clients(run, clients_top, x);
        let top = clients_top + clients.len() as f64 * CLIENT_HEIGHT;
        let plots = plots(run, top, end, x);
        self.drawing = Some(context! {
            left => LEFT,
            right => RIGHT,
            height => top + plots.len() as f64 * (PLOT_GAP + PLOT_HEIGHT),
            ticks => x.ticks(0.001, " s"),
            lanes => lanes.collect::<Vec<_>>(),
            losses => losses.collect::<Vec<_>>(),
            groups => groups(scenario),
            steps,
            clients,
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
        // A step that strikes many links gets one bar.
        let faults = lane.faults.chunk_by(|a, b| (a.from, a.until) == (b.from, b.until));
        let faults = faults.filter_map(|alike| {
            let mut texts = Vec::from_iter(alike.iter().map(|fault| fault.text.as_str()));
            texts.dedup();
            span(alike[0].from, alike[0].until, &texts.join("; "))
        });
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

fn groups(scenario: &Scenario) -> Vec<Value> {
    let group = |(name, members): &(String, Vec<Party>)| {
        context! { name, members => Vec::from_iter(members.iter().map(|it| scenario.name_of(*it))) }
    };
    scenario.groups.iter().map(group).collect()
}

/// A row for each step, with a bar for each time that it fired.
fn steps(run: &FinishedRun<'_>, x: Scale) -> Vec<Value> {
    let row = |((index, step), row): ((usize, &Step), u32)| {
        let fired = run.history.steps().iter().filter(|it| it.index == index && !it.is_undo);
        let first = x.place(fired.clone().next()?.at.as_secs_f64());
        let bars = fired.map(|it| bar(it.at..it.at + step.lasts.unwrap_or_default(), x));
        let (bars, text) = (Vec::from_iter(bars), step.describe(run.scenario));
        let is_late = first > f64::midpoint(LEFT, RIGHT);
        Some(context! { y => f64::from(row) * STEP_HEIGHT, x => first, is_late, text, bars })
    };
    run.scenario.steps.iter().enumerate().zip(0..).take(MOST_STEPS).map_while(row).collect()
}

/// A row for each client, with a bar for each of its outages.
fn clients(run: &FinishedRun<'_>, top: f64, x: Scale) -> Vec<Value> {
    let row = |((name, downtime), row): ((&String, &Downtime), u32)| {
        let spec = run.scenario.clients.iter().find(|client| client.name == *name);
        let active = spec.map_or(Duration::ZERO..run.scenario.duration, |it| it.from..it.until);
        let outages = Vec::from_iter(downtime.periods.iter().map(|period| bar(period.clone(), x)));
        context! { name, y => top + f64::from(row) * CLIENT_HEIGHT, active => bar(active, x), outages }
    };
    run.outcome.outage.iter().flat_map(|outage| &outage.clients).zip(0..).map(row).collect()
}

fn bar(span: Range<Duration>, x: Scale) -> Value {
    const NARROWEST: f64 = 2.0;
    let [from, to] = [span.start, span.end].map(|at| x.place(at.as_secs_f64()));
    let length = seconds(span.end - span.start);
    context! { x => from, width => (to - from).round().max(NARROWEST), length }
}

/// One for each master and replica, all on one scale, and each with what clients were told.
fn plots(run: &FinishedRun<'_>, top: f64, end: Duration, x: Scale) -> Vec<Value> {
    let FinishedRun { scenario, history, ledger, .. } = *run;
    let times: Vec<_> = (0..=SAMPLES).map(|index| end * index / SAMPLES).collect();
    let sample = |offset: &dyn Fn(Duration) -> Option<u64>| -> Vec<_> {
        times.iter().map(|at| offset(*at)).collect()
    };
    let replies = scenario.data_nodes().map(|it| (it, ledger.acknowledged_offsets(history, it)));
    let replies = Vec::from_iter(replies);
    let shard = |node| scenario.cluster.map(|cluster| cluster.shard_of(node));
    let copies = scenario.data_nodes().map(|node| {
        let near = replies.iter().filter(|(other, _)| shard(*other) == shard(node));
        let near = Vec::from_iter(near.map(|(_, replies)| &replies[..]));
        // Each master has a stretch of its own, or a split brain would draw a smear.
        let stretches = near.iter().flat_map(|own| sample(&|at| acknowledged(own, &near, at)));
        let held = sample(&|at| ledger.held_offset(node, at));
        (node, [stretches.collect(), held, sample(&|at| ledger.fsynced_offset(node, at))])
    });
    let copies: Vec<_> = copies.collect();
    let highest = copies.iter().flat_map(|(_, lines)| lines).flatten().flatten().max();

    let plot = |((node, [acknowledged, held, fsynced]), index): (&(_, [Vec<_>; 3]), u32)| {
        let bottom = top + f64::from(index) * (PLOT_GAP + PLOT_HEIGHT);
        let y = Scale {
            max: highest.map_or(0.0, |it| *it as f64),
            from: bottom,
            to: bottom - PLOT_HEIGHT,
        };
        let point = |(at, offset): (&Duration, &Option<u64>)| {
            Some((x.place(at.as_secs_f64()), y.place((*offset)? as f64)))
        };
        let line = |offsets: &[Option<u64>]| -> String {
            offsets.chunks(times.len()).map(|it| path(times.iter().zip(it).map(point))).collect()
        };
        context! {
            name => scenario.node(*node).name,
            top => y.to,
            ticks => y.ticks((y.max / 4.0).max(1.0), ""),
            acknowledged => line(acknowledged),
            held => line(held),
            fsynced => line(fsynced),
        }
    };
    copies.iter().zip(1..).map(plot).collect()
}

/// The offset that a master has last acknowledged, until another has taken its place.
fn acknowledged(own: &Replies, all: &[&Replies], at: Duration) -> Option<u64> {
    const BRIEF_PAUSE: Duration = Duration::from_secs(1);
    let count = |replies: &Replies| replies.partition_point(|it| it.0 <= at);
    let (before, after) = own.split_at(count(own));
    let &(last, offset) = before.last()?;
    let is_latest = all.iter().all(|it| it[..count(it)].last().is_none_or(|it| it.0 <= last));
    (is_latest || after.first().is_some_and(|next| next.0 - last <= BRIEF_PAUSE)).then_some(offset)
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
