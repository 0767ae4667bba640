//! A cache for the records of a database, behind a Bloom filter of the ids that exist.

use std::cell::Cell;
use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use fastrand::Rng;
use lastwrite_history::{CallError, Payload};
use lastwrite_resp::Frame;
use lastwrite_scenario::apps as spec;
use serde::Serialize;

use super::App;
use crate::all;
use crate::client::Client;
use crate::workload::{Checked, Workload};

const FILTER: &str = "cache:ids";
const ERROR_RATE: &str = "0.01";
const WORKERS: u32 = 4;
const IDS_PER_BATCH: usize = 1000;
/// One lookup in this many is for an id that does not exist.
const UNKNOWN_ONE_IN: u8 = 10;
const FIRST_UNKNOWN_ID: u64 = 1 << 32;
/// The volatile policies evict only keys that have a deadline.
const LIFETIME_SECONDS: u32 = 3600;

pub(super) enum Event {
    Lookup {
        exists: bool,
        found: Found,
    },
    /// The node did not store a record in the cache, or did not answer a lookup.
    Failed,
}

pub(super) enum Found {
    NotInFilter,
    InCache,
    OnlyInFilter,
}

#[derive(Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Figures {
    lookups: u64,
    hit_percent: u64,
    false_negatives: u64,
    false_positives: u64,
    errors: u64,
}

pub(super) type Cache<'a> = App<'a, spec::Cache, Event>;

#[async_trait(?Send)]
impl Workload for Cache<'_> {
    async fn run(&mut self) {
        let mut client = self.client("writer");
        if self.before(self.until(), self.fill_filter(&mut client)).await.is_none() {
            return;
        }
        // A record exists for the workers only once the filter has acknowledged its id.
        let records = Cell::new(self.spec.records);
        let inserting = async {
            for due in self.ticks(self.spec.inserts) {
                self.sleep_until(due).await;
                retry(&mut client, cmd!["BF.ADD", FILTER, records.get()]).await;
                records.update(|records| records + 1);
            }
        };
        let working = all((0..WORKERS).map(|worker| self.work(worker, &records)));
        self.before(self.end(), async { tokio::join!(biased; inserting, working) }).await;
    }

    async fn check(&mut self) -> Checked {
        Ok(Some(self.report(figures)))
    }
}

fn figures(events: &[(Duration, Event)]) -> Figures {
    let (mut figures, mut hits, mut real) = (Figures::default(), 0, 0);
    for (_, event) in events {
        let Event::Lookup { exists, found } = event else {
            figures.errors += 1;
            continue;
        };
        figures.lookups += 1;
        real += u64::from(*exists);
        match (exists, found) {
            (true, Found::InCache) => hits += 1,
            (true, Found::NotInFilter) => figures.false_negatives += 1,
            (false, Found::InCache | Found::OnlyInFilter) => figures.false_positives += 1,
            (true, Found::OnlyInFilter) | (false, Found::NotInFilter) => {}
        }
    }
    Figures { hit_percent: 100 * hits / real.max(1), ..figures }
}

impl Cache<'_> {
    async fn fill_filter(&self, client: &mut Client<'_>) {
        let capacity = self.spec.records + (self.until() * self.spec.inserts).as_secs();
        for first in (0..self.spec.records).step_by(IDS_PER_BATCH) {
            let mut insert =
                cmd!["BF.INSERT", FILTER, "CAPACITY", capacity, "ERROR", ERROR_RATE, "ITEMS"];
            insert.extend((first..self.spec.records).take(IDS_PER_BATCH).map(|id| id.to_string()));
            retry(client, insert).await;
        }
    }

    async fn work(&self, worker: u32, records: &Cell<u64>) {
        let (mut client, mut rng) = (self.client(worker), self.rng(worker));
        for due in self.ticks(self.spec.rate).skip(worker as usize).step_by(WORKERS as usize) {
            self.sleep_until(due).await;
            let exists = rng.u8(..UNKNOWN_ONE_IN) > 0;
            let id =
                if exists { popular(records.get(), &mut rng) } else { rng.u64(FIRST_UNKNOWN_ID..) };
            if look_up(self, &mut client, id, exists).await.is_err() {
                self.record(Event::Failed);
            }
        }
    }
}

async fn retry(client: &mut Client<'_>, command: Vec<String>) {
    while !(client.call(command.clone()).await.is_ok() && client.confirm().await) {}
}

async fn look_up(
    cache: &Cache<'_>,
    client: &mut Client<'_>,
    id: u64,
    exists: bool,
) -> Result<(), CallError> {
    let key = format!("cache:record:{id}");
    let found = if client.call(cmd!["BF.EXISTS", FILTER, id]).await? == Frame::Integer(0) {
        Found::NotInFilter
    } else if client.call(cmd!["GET", key]).await? == Frame::Null {
        Found::OnlyInFilter
    } else {
        Found::InCache
    };
    let is_missing = exists && matches!(found, Found::OnlyInFilter);
    cache.record(Event::Lookup { exists, found });
    if is_missing {
        let record = Payload { number: id, size: spec::Cache::VALUE_BYTES }.bytes();
        client.call(cmd!["SET", key, record.escape_ascii(), "EX", LIFETIME_SECONDS]).await?;
    }
    Ok(())
}

/// The newest record is asked for as often as the two before it, the four before those, and so on.
fn popular(records: u64, rng: &mut Rng) -> u64 {
    let newest_of_band = 1 << rng.u32(..=records.ilog2());
    records - rng.u64(newest_of_band..=records.min(2 * newest_of_band - 1))
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { lookups, hit_percent, false_negatives, errors, .. } = self;
        write!(
            f,
            "{lookups} lookups with a hit rate of {hit_percent}%; the filter denied a record that \
             exists in {false_negatives}; {errors} errors"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::Found::*;
    use super::*;
    use crate::apps::timed;

    #[test]
    fn the_filter_can_err_both_ways_and_only_real_records_count_for_hits() {
        let real = [InCache, OnlyInFilter, NotInFilter, NotInFilter].map(|found| (true, found));
        let unknown = [NotInFilter, OnlyInFilter].map(|found| (false, found));
        let lookups =
            real.into_iter().chain(unknown).map(|(exists, found)| Event::Lookup { exists, found });
        assert_eq!(
            figures(&timed(lookups.chain([Event::Failed]).map(|event| (0, event)))),
            Figures {
                lookups: 6,
                hit_percent: 25,
                false_negatives: 2,
                false_positives: 1,
                errors: 1
            }
        );
    }

    #[test]
    fn every_record_and_no_other_is_looked_up() {
        let mut rng = Rng::with_seed(1);
        for records in [1, 4, 6] {
            let ids: std::collections::BTreeSet<_> =
                (0..200).map(|_| popular(records, &mut rng)).collect();
            assert!(ids.into_iter().eq(0..records));
        }
    }
}
