//! Latency and bandwidth. Each direction between two parties is one wire, which their connections share.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use fastrand::Rng;
use lastwrite_scenario::{NetworkSpec, Slowdown};

use super::{BUFFER_BYTES, Party, SEGMENT_BYTES};

/// The most that Linux lets a connection have under way, roughly.
const LARGEST_WINDOW: u32 = 6 << 20;
/// A wire is given as much at once as it sends in this time.
const SLICE: Duration = Duration::from_millis(1);

pub(super) struct Shaper {
    network: Option<NetworkSpec>,
    /// When each wire will have sent all that it was given.
    free_at: BTreeMap<(Party, Party), Instant>,
    slowed: BTreeMap<(Party, Party), Slowdown>,
    rng: Rng,
}

impl Shaper {
    pub(super) fn new(network: Option<NetworkSpec>) -> Self {
        Self { network, free_at: BTreeMap::new(), slowed: BTreeMap::new(), rng: Rng::with_seed(0) }
    }

    pub(super) fn slow_down(&mut self, a: Party, b: Party, slowdown: &Slowdown) {
        self.slowed.extend([(a.clone(), b.clone()), (b, a)].map(|link| (link, slowdown.clone())));
    }

    pub(super) fn heal(&mut self, is_healed: impl Fn(&(Party, Party)) -> bool) {
        for (link, _) in self.slowed.extract_if(.., |link, _| is_healed(link)) {
            self.free_at.remove(&link);
        }
    }

    /// How many bytes a connection may have on the wire: enough to keep it busy.
    pub(super) fn window(&self) -> usize {
        let round_trip = self.network.as_ref().map_or(SLICE, |network| *network.latency.end() * 2);
        self.bytes_in(round_trip).unwrap_or(0).clamp(BUFFER_BYTES, LARGEST_WINDOW) as usize
    }

    /// The receive buffer that faces a member. Linux sizes the member's send buffer by how much
    /// that takes at once, so it must be no larger than a slow link would let through.
    pub(super) fn intake(&self) -> u32 {
        self.bytes_in(SLICE * 4).unwrap_or(u32::MAX).clamp(SEGMENT_BYTES * 4, BUFFER_BYTES)
    }

    /// How many bytes may arrive together.
    pub(super) fn slice(&self) -> usize {
        self.bytes_in(SLICE).unwrap_or(u32::MAX).clamp(SEGMENT_BYTES, BUFFER_BYTES) as usize
    }

    pub(super) fn round_trip(&mut self, caller: &Party, callee: &Party) -> Duration {
        let link = (caller.clone(), callee.clone());
        self.latency(&link) + self.latency(&link)
    }

    pub(super) fn is_slow(&self, from: &Party, to: &Party) -> bool {
        self.slowed.contains_key(&(from.clone(), to.clone()))
    }

    /// What a sender's estimate of the round trip settles on.
    pub(super) fn mean_round_trip(&self) -> Duration {
        let latency = self.network.as_ref().map(|network| &network.latency);
        latency.map_or(Duration::ZERO, |latency| *latency.start() + *latency.end())
    }

    /// Puts bytes on a wire, and says when they arrive.
    pub(super) fn send(&mut self, from: &Party, to: &Party, bytes: usize) -> Instant {
        let (now, link) = (Instant::now(), (from.clone(), to.clone()));
        let slowed = self.slowed.get(&link).and_then(|it| it.bytes_per_second);
        let Some(rate) = slowed.or(self.network_of(&link).map(|it| it.bytes_per_second)) else {
            return now + self.latency(&link);
        };
        let free_at = self.free_at.entry(link.clone()).or_insert(now);
        *free_at = now.max(*free_at) + Duration::from_secs_f64(bytes as f64 / rate as f64);
        *free_at + self.latency(&link)
    }

    fn network_of(&self, (from, to): &(Party, Party)) -> Option<&NetworkSpec> {
        self.network.as_ref().filter(|_| ![from, to].contains(&&Party::Outsider))
    }

    fn latency(&mut self, link: &(Party, Party)) -> Duration {
        let slowed = self.slowed.get(link).and_then(|it| it.latency.as_ref());
        let Some(latency) = slowed.or(self.network_of(link).map(|it| &it.latency)).cloned() else {
            return Duration::ZERO;
        };
        Duration::from_nanos_u128(
            self.rng.u128(latency.start().as_nanos()..=latency.end().as_nanos()),
        )
    }

    fn bytes_in(&self, span: Duration) -> Option<u32> {
        Some((self.network.as_ref()?.bytes_per_second as f64 * span.as_secs_f64()) as u32)
    }
}
