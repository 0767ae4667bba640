//! A series of samples, kept twice: as a hash with a sorted set for ranges, and by `TS.ADD`.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use lastwrite_history::CallError;
use lastwrite_resp::Frame;
use lastwrite_scenario::apps as spec;
use serde::Serialize;

use super::App;
use crate::client::{Client, items, number};
use crate::workload::{Checked, Workload};

const VALUES: &str = "time-series:values";
const INDEX: &str = "time-series:index";
const SERIES: &str = "time-series:series";
const PAGE: u64 = 1000;

/// Each names a sample by its timestamp, which is its number from 1.
#[derive(Clone, Copy)]
pub(super) enum Event {
    PairStored(u64),
    SeriesStored(u64),
    InHash(u64),
    InIndex(u64),
    InSeries(u64),
}

#[derive(Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Figures {
    samples: u64,
    lost_from_pair: u64,
    lost_from_series: u64,
    halves: u64,
    disagreeing: u64,
}

fn reading(timestamp: u64) -> u64 {
    timestamp * 37 % 1000
}

pub(super) type TimeSeries<'a> = App<'a, spec::TimeSeries, Event>;

#[async_trait(?Send)]
impl Workload for TimeSeries<'_> {
    async fn run(&mut self) {
        let mut client = self.client("sensor");
        for (due, timestamp) in self.ticks(self.spec.rate).zip(1..) {
            self.sleep_until(due).await;
            if self.now() >= self.end() {
                return;
            }
            if self.store_pair(&mut client, timestamp).await.is_ok() && client.confirm().await {
                self.record(Event::PairStored(timestamp));
            }
            let added = client.call(cmd!["TS.ADD", SERIES, timestamp, reading(timestamp)]).await;
            if added.is_ok() && client.confirm().await {
                self.record(Event::SeriesStored(timestamp));
            }
        }
    }

    async fn check(&mut self) -> Checked {
        let reader = &mut self.final_reader();
        let has_series = number(&reader.call(cmd!["EXISTS", SERIES]).await?) == Some(1);
        let most = (self.until().as_secs() + 1) * u64::from(self.spec.rate);
        for first in (1..=most).step_by(PAGE as usize) {
            let (last, page) = (first + PAGE - 1, first..first + PAGE);
            let fetch =
                cmd!["HMGET", VALUES].into_iter().chain(page.clone().map(|t| t.to_string()));
            let values = page.zip(items(reader.call(fetch.collect()).await?));
            let right =
                values.filter(|(timestamp, value)| number(value) == Some(reading(*timestamp)));
            right.for_each(|(timestamp, _)| self.record(Event::InHash(timestamp)));

            let index = items(reader.call(cmd!["ZRANGE", INDEX, first, last, "BYSCORE"]).await?);
            index
                .iter()
                .filter_map(number)
                .for_each(|timestamp| self.record(Event::InIndex(timestamp)));
            if has_series {
                let samples = items(reader.call(cmd!["TS.RANGE", SERIES, first, last]).await?);
                let right = samples.into_iter().filter_map(right_sample);
                right.for_each(|timestamp| self.record(Event::InSeries(timestamp)));
            }
        }
        Ok(Some(self.report(figures)))
    }
}

fn figures(events: &[(Duration, Event)]) -> Figures {
    let [mut pairs_stored, mut series_stored, mut hash, mut index, mut series] =
        [const { BTreeSet::new() }; 5];
    for (_, event) in events {
        match *event {
            Event::PairStored(timestamp) => pairs_stored.insert(timestamp),
            Event::SeriesStored(timestamp) => series_stored.insert(timestamp),
            Event::InHash(timestamp) => hash.insert(timestamp),
            Event::InIndex(timestamp) => index.insert(timestamp),
            Event::InSeries(timestamp) => series.insert(timestamp),
        };
    }
    let pairs = &hash & &index;
    let count = |timestamps: BTreeSet<u64>| timestamps.len() as u64;
    Figures {
        samples: count(&pairs_stored | &series_stored),
        lost_from_pair: count(&pairs_stored - &pairs),
        lost_from_series: count(&series_stored - &series),
        halves: count(&hash ^ &index),
        disagreeing: count(&pairs ^ &series),
    }
}

impl TimeSeries<'_> {
    async fn store_pair(&self, client: &mut Client<'_>, timestamp: u64) -> Result<(), CallError> {
        let value = cmd!["HSET", VALUES, timestamp, reading(timestamp)];
        let index = cmd!["ZADD", INDEX, timestamp, timestamp];
        if self.spec.transaction {
            return client.transaction([value, index]).await.map(drop);
        }
        client.call(value).await?;
        client.call(index).await.map(drop)
    }
}

/// The timestamp of a sample of `TS.RANGE`, if it has the value that was written.
fn right_sample(sample: Frame) -> Option<u64> {
    let [timestamp, value] = <[Frame; 2]>::try_from(items(sample)).ok()?;
    let timestamp = number(&timestamp)?;
    let value = match value {
        Frame::Simple(text) => text.parse().ok(),
        other => number(&other),
    };
    (value == Some(reading(timestamp))).then_some(timestamp)
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { samples, lost_from_pair, lost_from_series, halves, disagreeing } = self;
        write!(
            f,
            "of {samples} samples, the hash and sorted set lost {lost_from_pair} and the series \
             {lost_from_series}; the two disagree on {disagreeing}, and the hash and the sorted \
             set on {halves}"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::Event::*;
    use super::*;
    use crate::apps::timed;

    fn check(events: impl IntoIterator<Item = Event>) -> Figures {
        figures(&timed(events.into_iter().map(|event| (0, event))))
    }

    #[test]
    fn half_a_pair_is_a_lost_sample_that_the_series_disagrees_with() {
        let whole = [PairStored(1), SeriesStored(1), InHash(1), InIndex(1), InSeries(1)];
        assert_eq!(check(whole), Figures { samples: 1, ..Figures::default() });
        let harmed = [PairStored(2), SeriesStored(2), InHash(2), InSeries(2), SeriesStored(3)];
        assert_eq!(
            check(whole.into_iter().chain(harmed)),
            Figures {
                samples: 3,
                lost_from_pair: 1,
                lost_from_series: 1,
                halves: 1,
                disagreeing: 1
            }
        );
    }
}
