//! One direction of the path between two endpoints: its delay, its rate, and what is on it.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::time::Duration;

use fastrand::Rng;
use lastwrite_scenario::Slowdown;
use lastwrite_scenario::tcp::PACKET_BYTES;

use super::socket::End;
use crate::clock::SimTime;

/// Linux lets a connection's two buffers hold this even on a slow link. It depends on how the
/// congestion window has grown, so each link draws its own.
const LEAST_WINDOW_BYTES: RangeInclusive<u64> = 256 << 10..=1 << 20;
const LARGEST_WINDOW_BYTES: u64 = 6 << 20;
/// A segment ranges from one Ethernet frame to what a network card takes at once.
const SEGMENT_BYTES: (u64, u64) = (PACKET_BYTES as u64, 64 << 10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LinkSpec {
    pub(crate) min_latency: Duration,
    pub(crate) max_latency: Duration,
    pub(crate) bytes_per_second: u64,
}

impl LinkSpec {
    /// The harness's own connections use this, so that a command takes effect at its step's time.
    pub(crate) const INSTANT: Self = Self {
        min_latency: Duration::ZERO,
        max_latency: Duration::ZERO,
        bytes_per_second: u64::MAX,
    };

    /// Linux tunes its buffers to keep the link busy.
    fn window(self, tick: Duration, least: u64) -> usize {
        self.bytes_in(self.max_latency.max(tick) * 2, (least, LARGEST_WINDOW_BYTES))
    }

    fn bytes_in(self, span: Duration, (least, most): (u64, u64)) -> usize {
        let bytes = u128::from(self.bytes_per_second).saturating_mul(span.as_micros()) / 1_000_000;
        bytes.clamp(least.into(), most.into()) as usize
    }

    fn time_for(self, bytes: usize) -> Duration {
        Duration::from_nanos(bytes as u64 * 1_000_000_000 / self.bytes_per_second)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Payload {
    Bytes(usize),
    /// It takes the time of the bytes that one mark of a dataset stands for, and delivers nothing.
    Bulk(usize),
    Fin,
    Reset,
}

impl Payload {
    pub(super) fn len(self) -> usize {
        if let Self::Bytes(len) = self { len } else { 0 }
    }

    fn len_on_wire(self) -> usize {
        if let Self::Bulk(len) = self { len } else { self.len() }
    }
}

pub(super) struct Segment {
    pub(super) to: End,
    pub(super) payload: Payload,
    /// Its last byte leaves the sender at this time.
    pub(super) departs: SimTime,
    arrives: SimTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LinkState {
    Open,
    Cut,
    Severed,
}

pub(super) struct Link {
    pub(super) state: LinkState,
    link_spec: LinkSpec,
    /// It has this unless it is slowed down.
    usual_spec: LinkSpec,
    tick: Duration,
    least_window: u64,
    /// A connection may have written this many bytes that its peer has not read.
    pub(super) window: usize,
    rng: Rng,
    segments: VecDeque<Segment>,
}

impl Link {
    pub(super) fn new(link_spec: LinkSpec, tick: Duration, mut rng: Rng) -> Self {
        let least_window = rng.u64(LEAST_WINDOW_BYTES);
        let (state, window) = (LinkState::Open, link_spec.window(tick, least_window));
        let (usual_spec, segments) = (link_spec, VecDeque::new());
        Self { state, link_spec, usual_spec, tick, least_window, window, rng, segments }
    }

    /// What has not left yet goes at the new pace.
    pub(super) fn slow_down(&mut self, slowdown: Option<&Slowdown>, now: SimTime) {
        let mut spec = self.usual_spec;
        if let Some(latency) = slowdown.and_then(|it| it.latency.clone()) {
            (spec.min_latency, spec.max_latency) = latency.into_inner();
        }
        spec.bytes_per_second =
            slowdown.and_then(|it| it.bytes_per_second).unwrap_or(spec.bytes_per_second);
        if std::mem::replace(&mut self.link_spec, spec) != spec {
            self.window = spec.window(self.tick, self.least_window);
            let departed = self.segments.partition_point(|segment| segment.departs <= now);
            for segment in self.segments.split_off(departed) {
                self.push(segment.to, segment.payload, now);
            }
        }
    }

    /// Draws a latency, in whole ticks.
    pub(super) fn latency(&mut self) -> Duration {
        let LinkSpec { min_latency, max_latency, .. } = self.link_spec;
        if max_latency.is_zero() {
            return Duration::ZERO;
        }
        let drawn = self.rng.u128(min_latency.as_nanos()..=max_latency.as_nanos());
        let tick = self.tick.as_nanos();
        Duration::from_nanos_u128(((drawn + tick / 2) / tick).max(1) * tick)
    }

    /// Returns the mean, which is what a sender's estimate settles on.
    pub(super) fn round_trip(&self) -> Duration {
        self.link_spec.min_latency + self.link_spec.max_latency
    }

    /// Splits a write into segments.
    pub(super) fn split(&self, len: usize) -> impl Iterator<Item = Payload> + use<> {
        let most = self.link_spec.bytes_in(self.tick, SEGMENT_BYTES);
        (0..len).step_by(most).map(move |start| Payload::Bytes(most.min(len - start)))
    }

    pub(super) fn push(&mut self, to: End, payload: Payload, now: SimTime) {
        let ahead = self.segments.back().map(|last| (last.departs, last.arrives));
        let (free_at, not_before) = ahead.unwrap_or((now, now));
        let departs = free_at.max(now) + self.link_spec.time_for(payload.len_on_wire());
        // Time moves in ticks, and a few microseconds on the wire must not cost a whole one.
        let ticks_queued = departs.since(now).as_nanos() / self.tick.as_nanos();
        let queued = Duration::from_nanos_u128(ticks_queued * self.tick.as_nanos());
        let arrives = (now + queued + self.latency()).max(not_before);
        self.segments.push_back(Segment { to, payload, departs, arrives });
    }

    pub(super) fn next_arrival(&self) -> Option<SimTime> {
        self.segments.front().map(|first| first.arrives)
    }

    pub(super) fn take_arrived(&mut self, now: SimTime) -> Option<Segment> {
        self.next_arrival().filter(|arrives| *arrives <= now)?;
        self.segments.pop_front()
    }

    /// Drops what was still in the sender's memory.
    pub(super) fn lose_unsent(&mut self, now: SimTime) {
        let open = self.state != LinkState::Cut;
        self.segments.retain(|segment| open && segment.departs < now);
    }

    /// Takes back what is bound for an end. Other connections' segments that were queued behind it
    /// move up.
    pub(super) fn withdraw(&mut self, to: &End, now: SimTime) -> Vec<Payload> {
        let (taken, others): (Vec<_>, Vec<_>) =
            self.segments.drain(..).partition(|segment| segment.to.is(to));
        for segment in others {
            if taken.is_empty() || segment.departs <= now {
                self.segments.push_back(segment);
            } else {
                self.push(segment.to, segment.payload, now);
            }
        }
        taken.into_iter().map(|segment| segment.payload).collect()
    }

    /// Empties the link, and returns the bytes that got through first: up to any byte of those on
    /// their way.
    pub(super) fn sever(&mut self, now: SimTime) -> Vec<(End, usize)> {
        self.lose_unsent(now);
        self.state = LinkState::Severed;
        let mut passed: Vec<_> = (self.segments.drain(..))
            .filter_map(|segment| match segment.payload {
                Payload::Bytes(len) => Some((segment.to, len)),
                Payload::Bulk(_) | Payload::Fin | Payload::Reset => None,
            })
            .collect();
        let mut left =
            self.rng.u64(..=passed.iter().map(|(_, len)| *len as u64).sum::<u64>()) as usize;
        for (_, len) in &mut passed {
            *len = left.min(*len);
            left -= *len;
        }
        passed
    }
}
