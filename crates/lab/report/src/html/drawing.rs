//! Lays a chart out: steps, a lane for each node, the clients, and below them the offsets of each copy.

use std::fmt::Write;
use std::ops::Range;
use std::time::Duration;

use lastwrite_verdict::words::seconds;
use minijinja::{Value, context};

use super::lanes::Lane;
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

type Span = Range<Duration>;

/// Its times count from `zero`, but for those of the lanes.
#[derive(Default)]
pub(super) struct Drawing<'a> {
    pub(super) zero: Duration,
    pub(super) end: Duration,
    pub(super) groups: Vec<Value>,
    /// Each has its text, and a span for each time that it fired.
    pub(super) steps: Vec<(String, Vec<Span>)>,
    pub(super) lanes: Vec<(&'a str, &'a Lane)>,
    /// Each has its name, the time in which it wrote, and its outages.
    pub(super) clients: Vec<(&'a str, Span, Vec<Span>)>,
    pub(super) losses: Vec<(Span, u64)>,
    /// What offsets count.
    pub(super) unit: &'static str,
    /// Each has the offsets that were acknowledged, held and fsynced. A line has a value for each of
    /// [`Self::times`], or several such runs.
    pub(super) copies: Vec<(&'a str, [Vec<Option<u64>>; 3])>,
}

impl Drawing<'_> {
    pub(super) fn times(end: Duration) -> Vec<Duration> {
        (0..=SAMPLES).map(|index| end * index / SAMPLES).collect()
    }

    pub(super) fn draw(&self) -> Value {
        let x = Scale { max: self.end.as_secs_f64(), from: LEFT, to: RIGHT };
        let steps =
            self.steps.iter().zip(0..).take(MOST_STEPS).map_while(|((text, spans), row)| {
                let first = x.place(spans.first()?.start.as_secs_f64());
                let (bars, is_late) = (bars(spans, x), first > f64::midpoint(LEFT, RIGHT));
                Some(
                    context! { y => f64::from(row) * STEP_HEIGHT, x => first, is_late, text, bars },
                )
            });
        let steps = Vec::from_iter(steps);
        let lanes_top = steps.len() as f64 * STEP_HEIGHT;
        let lanes = self.lanes.iter().zip(0..).map(|((name, own), row)| {
            context! { name, y => lanes_top + f64::from(row) * LANE_HEIGHT, ..lane(own, self.zero, x) }
        });
        let clients_top = lanes_top + self.lanes.len() as f64 * LANE_HEIGHT;
        let clients = self.clients.iter().zip(0..).map(|((name, active, outages), row)| {
            let y = clients_top + f64::from(row) * CLIENT_HEIGHT;
            context! { name, y, active => bar(active.clone(), x), outages => bars(outages, x) }
        });
        let losses = self.losses.iter().map(|(span, count)| {
            let [from, to] = [span.start, span.end].map(|at| x.place(at.as_secs_f64()));
            context! { x => from, width => (to - from).round().max(NARROWEST_LOSS), count }
        });
        let top = clients_top + self.clients.len() as f64 * CLIENT_HEIGHT;
        context! {
            left => LEFT,
            right => RIGHT,
            height => top + self.copies.len() as f64 * (PLOT_GAP + PLOT_HEIGHT),
            ticks => x.ticks(0.001, " s"),
            lanes => Vec::from_iter(lanes),
            losses => Vec::from_iter(losses),
            groups => self.groups,
            steps,
            clients => Vec::from_iter(clients),
            unit => self.unit,
            plots => self.plots(top, x),
        }
    }

    /// They all have one scale.
    fn plots(&self, top: f64, x: Scale) -> Vec<Value> {
        let (times, copies) = (Self::times(self.end), &self.copies);
        let highest = copies.iter().flat_map(|(_, lines)| lines).flatten().flatten().max();

        let plot = |((name, [acknowledged, held, fsynced]), index): (&(_, [Vec<_>; 3]), u32)| {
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
                offsets
                    .chunks(times.len())
                    .map(|it| path(times.iter().zip(it).map(point)))
                    .collect()
            };
            context! {
                name,
                top => y.to,
                ticks => y.ticks((y.max / 4.0).max(1.0), ""),
                acknowledged => line(acknowledged),
                held => line(held),
                fsynced => line(fsynced),
            }
        };
        copies.iter().zip(1..).map(plot).collect()
    }
}

fn lane(lane: &Lane, zero: Duration, x: Scale) -> Value {
    let seconds = |at: Duration| at.saturating_sub(zero).as_secs_f64();
    let span = |from, until, text: &str| {
        let (from, to) = (x.place(seconds(from)), x.place(seconds(until)));
        (to > from)
            .then(|| context! { x => from, width => ((to - from) * 10.0).round() / 10.0, text })
    };
    let ends = lane.roles.iter().skip(1).map(|(at, _)| *at).chain([Duration::MAX]);
    let roles =
        lane.roles.iter().zip(ends).filter_map(|((from, role), until)| span(*from, until, role));
    // A step that strikes many links gets one bar.
    let faults = lane.faults.chunk_by(|a, b| (a.from, a.until) == (b.from, b.until));
    let faults = faults.filter_map(|alike| {
        let mut texts = Vec::from_iter(alike.iter().map(|fault| fault.text.as_str()));
        texts.dedup();
        span(alike[0].from, alike[0].until, &texts.join("; "))
    });
    let marks = lane.marks.iter().filter(|mark| mark.at >= zero).map(|mark| {
        let text = format!("{:.2} s: {}", seconds(mark.at), mark.text);
        context! { x => x.place(seconds(mark.at)), symbol => mark.symbol, text }
    });
    context! {
        roles => roles.collect::<Vec<_>>(),
        faults => faults.collect::<Vec<_>>(),
        marks => marks.collect::<Vec<_>>(),
    }
}

fn bars(spans: &[Span], x: Scale) -> Vec<Value> {
    spans.iter().map(|span| bar(span.clone(), x)).collect()
}

fn bar(span: Range<Duration>, x: Scale) -> Value {
    const NARROWEST: f64 = 2.0;
    let [from, to] = [span.start, span.end].map(|at| x.place(at.as_secs_f64()));
    let length = seconds(span.end - span.start);
    context! { x => from, width => (to - from).round().max(NARROWEST), length }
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
