//! How long clients wanted to write, and no write was acknowledged.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use lastwrite_history::Service;
use serde::Serialize;

use crate::words::{seconds, span};

type Span = Range<Duration>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Outage {
    /// This is the time in which no client got through. In a Cluster, it counts if one shard is down.
    #[serde(flatten)]
    pub of_all: Downtime,
    pub clients: BTreeMap<String, Downtime>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Downtime {
    pub longest_ms: u64,
    pub total_ms: u64,
    /// A period ended only because the clients stopped.
    pub ongoing: bool,
    /// They are in order, and apart.
    #[serde(skip)]
    pub periods: Vec<Span>,
}

impl Outage {
    /// There is none if nobody wanted to write.
    pub(crate) fn of(services: &[Service]) -> Option<Self> {
        let has_tried = |it: &&Service| !(it.acknowledgements.is_empty() && it.outages.is_empty());
        let services = Vec::from_iter(services.iter().filter(has_tried));
        let ends = services.iter().filter(|it| it.is_down).filter_map(|it| it.outages.last());
        let open_ends = BTreeSet::from_iter(ends.map(|outage| outage.end));
        let mut shards = BTreeMap::<_, Vec<_>>::new();
        let mut clients = BTreeMap::<_, Vec<&Service>>::new();
        for service in &services {
            shards.entry(service.shard).or_default().push(*service);
            clients.entry(service.client.clone()).or_default().push(service);
        }
        let periods = union(shards.values().flat_map(|services| shared_outages(services)));
        // Another client may take over just as one stops.
        let is_served = |it: &&Service, end| {
            let next = it.acknowledgements.get(it.acknowledgements.partition_point(|at| *at < end));
            next.is_some_and(|at| *at <= end + it.grace)
        };
        let ongoing =
            periods.iter().map(|it| it.end).filter(|it| open_ends.contains(it)).any(|end| {
                let is_down = |shard: &Vec<&Service>| shard.iter().any(|it| it.is_down);
                shards.values().any(|all| is_down(all) && !all.iter().any(|it| is_served(it, end)))
            });
        let own = |(name, services): (String, Vec<&Service>)| {
            let periods = union(services.iter().flat_map(|it| it.outages.clone()));
            (name, Downtime::of(periods, services.iter().any(|it| it.is_down)))
        };
        let clients = BTreeMap::from_iter(clients.into_iter().map(own));
        (!services.is_empty()).then(|| Self { of_all: Downtime::of(periods, ongoing), clients })
    }

    /// For clients that cannot be told apart. The periods may overlap.
    pub fn of_periods(periods: Vec<Span>, ongoing: bool) -> Self {
        Self { of_all: Downtime::of(union(periods.into_iter()), ongoing), clients: BTreeMap::new() }
    }

    /// A client that fared much worse than the rest gets a sentence of its own.
    pub fn sentence(&self) -> String {
        const NOTABLY_LONGER_MS: u64 = 1000;
        let is_worse = |it: &Downtime| it.total_ms > self.of_all.total_ms + NOTABLY_LONGER_MS;
        let worse = self.clients.iter().filter(|(_, downtime)| is_worse(downtime));
        let own = worse.map(|(name, it)| format!("Those of {name} were down {}.", it.tell()));
        let own = Vec::from_iter(own);
        let first = match (self.of_all.periods.is_empty(), own.is_empty()) {
            (true, true) => "Writes were never down.".to_owned(),
            (true, false) => "Some client's writes were always acknowledged.".to_owned(),
            (false, _) => format!("Writes were down {}.", self.of_all.tell()),
        };
        Vec::from_iter([first].into_iter().chain(own)).join(" ")
    }
}

impl Downtime {
    fn of(periods: Vec<Span>, ongoing: bool) -> Self {
        let lengths =
            periods.iter().map(|it| (it.end - it.start).as_micros().div_ceil(1000) as u64);
        let (longest_ms, total_ms) = (lengths.clone().max().unwrap_or(0), lengths.sum());
        Self { longest_ms, total_ms, ongoing, periods }
    }

    fn tell(&self) -> String {
        let longest = self.periods.iter().rev().max_by_key(|it| it.end - it.start);
        let when = longest.map(|it| span(it.start, it.end)).unwrap_or_default();
        let [longest, total] =
            [self.longest_ms, self.total_ms].map(|ms| seconds(Duration::from_millis(ms)));
        let still = if self.ongoing { ", and still were when the clients stopped" } else { "" };
        match self.periods.len() {
            1 => format!("for {longest} ({when}){still}"),
            times => {
                format!("{times} times, for {total} in all and {longest} at most ({when}){still}")
            }
        }
    }
}

/// Takes out of the clients' outages the times in which another client was being served.
fn shared_outages(services: &[&Service]) -> Vec<Span> {
    let grace = services.iter().map(|it| it.grace).max().unwrap_or_default();
    // The clients of one outage come back a few retries apart, which leaves slivers.
    let counts = |piece: &Span| {
        let is_down = |it: &&Service| overlapping(&it.outages, piece).is_some();
        !piece.is_empty() && (piece.end - piece.start > grace || services.iter().all(is_down))
    };
    let mut pieces = Vec::new();
    for stretch in union(services.iter().flat_map(|it| it.outages.clone())) {
        let mut from = stretch.start;
        for served in union(services.iter().flat_map(|it| served_within(it, &stretch))) {
            pieces.push(from..served.start);
            from = served.end;
        }
        pieces.push(from..stretch.end);
    }
    pieces.into_iter().filter(counts).collect()
}

/// Each span goes from an acknowledgement to the next, unless the client had an outage between them.
fn served_within(service: &Service, stretch: &Span) -> impl Iterator<Item = Span> {
    let all = &service.acknowledgements;
    let times = &all[all.partition_point(|at| *at < stretch.start)..];
    let times = &times[..times.partition_point(|at| *at <= stretch.end)];
    times.iter().enumerate().map(|(index, &at)| {
        let onward = times.get(index + 1).map(|next| at..*next);
        onward.filter(|span| overlapping(&service.outages, span).is_none()).unwrap_or(at..at)
    })
}

fn overlapping<'a>(sorted: &'a [Span], span: &Span) -> Option<&'a Span> {
    let next = sorted.get(sorted.partition_point(|it| it.end <= span.start));
    next.filter(|it| it.start < span.end)
}

/// Spans that only touch stay apart, since a write was acknowledged between them.
fn union(spans: impl Iterator<Item = Span>) -> Vec<Span> {
    let mut spans = Vec::from_iter(spans);
    spans.sort_by_key(|span| (span.start, span.end));
    spans.dedup_by(|next, last| {
        let overlaps = next.start < last.end;
        last.end = last.end.max(if overlaps { next.end } else { last.end });
        overlaps
    });
    spans
}

#[cfg(test)]
mod tests {
    use super::*;

    const END_MS: u64 = 10_000;

    /// A client that writes at this interval, and whose writes fail during `down`.
    fn client(name: &str, shard: usize, every_ms: usize, down: Range<u64>) -> Service {
        let ms = Duration::from_millis;
        let mut service = Service::new(name, shard, ms(100));
        for due in (0..END_MS).step_by(every_ms) {
            service.want(ms(due));
            if down.contains(&due) {
                service.fail(ms(due))
            } else {
                service.acknowledge(ms(due + 4))
            }
        }
        service.stop(ms(END_MS));
        service
    }

    fn figures(services: &[Service]) -> (u64, u64, bool) {
        let Downtime { longest_ms, total_ms, ongoing, .. } = Outage::of(services).unwrap().of_all;
        (longest_ms, total_ms, ongoing)
    }

    #[test]
    fn the_time_between_a_slow_clients_writes_is_no_outage() {
        assert_eq!(figures(&[client("x", 0, 1000, 0..0)]), (0, 0, false));
        assert_eq!(Outage::of(&[Service::new("idle", 0, Duration::ZERO)]), None);
    }

    #[test]
    fn an_outage_lasts_from_the_first_write_that_fails_to_the_next_acknowledgement() {
        assert_eq!(figures(&[client("x", 0, 10, 2000..5000)]), (3004, 3004, false));
        assert_eq!(figures(&[client("x", 0, 10, 2000..2020)]), (24, 24, false));
        assert_eq!(figures(&[client("x", 0, 10, 7000..END_MS)]), (3000, 3000, true));
    }

    #[test]
    fn a_client_that_gets_through_ends_the_outage_but_not_the_other_clients() {
        let services = [client("x", 0, 10, 2000..4000), client("y", 0, 10, 2000..END_MS)];
        assert_eq!(figures(&services), (2004, 2004, false));
        let own = &Outage::of(&services).unwrap().clients["y"];
        assert_eq!((own.longest_ms, own.ongoing), (8000, true));
        assert_eq!(figures(&[client("x", 0, 10, 0..0), client("y", 0, 10, 2000..9000)]).1, 0);
    }

    #[test]
    fn a_slow_client_does_not_hide_an_outage_between_two_of_its_writes() {
        assert_eq!(figures(&[client("x", 0, 1000, 0..0), client("y", 0, 10, 2100..2600)]).0, 504);
    }

    #[test]
    fn a_write_that_fails_behind_the_last_acknowledgement_is_an_outage_without_an_end() {
        let ms = Duration::from_millis;
        let mut service = Service::new("x", 0, ms(100));
        service.want(ms(950));
        service.acknowledge(ms(1020));
        service.fail(ms(990));
        service.finish(ms(1000), ms(1060));
        assert_eq!(figures(&[service]), (40, 40, true));
    }

    #[test]
    fn one_shard_that_is_down_is_an_outage() {
        assert_eq!(figures(&[client("x", 0, 10, 0..0), client("x", 1, 10, 2000..5000)]).0, 3004);
    }
}
