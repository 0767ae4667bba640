//! A cache for the records of a database, behind a Bloom filter of the ids that exist.

use std::cell::Cell;
use std::fmt;
use std::time::Duration;

use fastrand::Rng;
use lastwrite_resp::Frame;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{App, Client, Failure, Load, Site};
use crate::driver::all;
use crate::history::Payload;

const FILTER: &str = "cache:ids";
const ERROR_RATE: &str = "0.01";
const WORKERS: u32 = 4;
const IDS_PER_BATCH: usize = 1000;
/// One lookup in this many is for an id that does not exist.
const UNKNOWN_ONE_IN: u8 = 10;
const FIRST_UNKNOWN_ID: u64 = 1 << 32;
/// The volatile policies evict only keys that have a deadline.
const LIFETIME_SECONDS: u32 = 3600;
const VALUE_BYTES: usize = 1000;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Cache {
    /// Lookups a second, at most. Default 200.
    #[schemars(range(min = 1, max = 1000))]
    rate: u32,
    /// How many records the database holds at first. Default 2000.
    #[schemars(range(min = 1, max = 100_000))]
    records: u64,
    /// New records a second. Default 5.
    #[schemars(range(min = 1, max = 100))]
    inserts: u32,
}

impl Default for Cache {
    fn default() -> Self {
        Self { rate: 200, records: 2000, inserts: 5 }
    }
}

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

impl App for Cache {
    type Event = Event;
    type Figures = Figures;

    fn load(&self, seconds: f64) -> Load {
        let records = self.records as f64 + f64::from(self.inserts) * seconds;
        let lookups = Load::of(f64::from(self.rate) * seconds, VALUE_BYTES as f64);
        Load { stored_bytes: lookups.stored_bytes.min(records * VALUE_BYTES as f64), ..lookups }
    }

    async fn run(&self, site: &Site<'_, Event>) {
        let mut client = site.client("writer");
        if site.before(site.until(), self.fill_filter(site, &mut client)).await.is_none() {
            return;
        }
        // A record exists for the workers only once the filter has acknowledged its id.
        let records = Cell::new(self.records);
        let inserting = async {
            for due in site.ticks(self.inserts) {
                site.sleep_until(due).await;
                retry(&mut client, cmd!["BF.ADD", FILTER, records.get()]).await;
                records.update(|records| records + 1);
            }
        };
        let working = all((0..WORKERS).map(|worker| self.work(site, worker, &records)));
        site.before(site.end(), async { tokio::join!(biased; inserting, working) }).await;
    }

    fn check(&self, events: &[(Duration, Event)]) -> Figures {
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
}

impl Cache {
    async fn fill_filter(&self, site: &Site<'_, Event>, client: &mut Client<'_>) {
        let capacity = self.records + (site.until() * self.inserts).as_secs();
        for first in (0..self.records).step_by(IDS_PER_BATCH) {
            let mut insert =
                cmd!["BF.INSERT", FILTER, "CAPACITY", capacity, "ERROR", ERROR_RATE, "ITEMS"];
            insert.extend((first..self.records).take(IDS_PER_BATCH).map(|id| id.to_string()));
            retry(client, insert).await;
        }
    }

    async fn work(&self, site: &Site<'_, Event>, worker: u32, records: &Cell<u64>) {
        let (mut client, mut rng) = (site.client(worker), site.rng(worker));
        for due in site.ticks(self.rate).skip(worker as usize).step_by(WORKERS as usize) {
            site.sleep_until(due).await;
            let exists = rng.u8(..UNKNOWN_ONE_IN) > 0;
            let id =
                if exists { popular(records.get(), &mut rng) } else { rng.u64(FIRST_UNKNOWN_ID..) };
            if look_up(site, &mut client, id, exists).await.is_err() {
                site.record(Event::Failed);
            }
        }
    }
}

async fn retry(client: &mut Client<'_>, command: Vec<String>) {
    while !(client.call(command.clone()).await.is_ok() && client.confirm().await) {}
}

async fn look_up(
    site: &Site<'_, Event>,
    client: &mut Client<'_>,
    id: u64,
    exists: bool,
) -> Result<(), Failure> {
    let key = format!("cache:record:{id}");
    let found = if client.call(cmd!["BF.EXISTS", FILTER, id]).await? == Frame::Integer(0) {
        Found::NotInFilter
    } else if client.call(cmd!["GET", key]).await? == Frame::Null {
        Found::OnlyInFilter
    } else {
        Found::InCache
    };
    let is_missing = exists && matches!(found, Found::OnlyInFilter);
    site.record(Event::Lookup { exists, found });
    if is_missing {
        let record = Payload { number: id, size: VALUE_BYTES }.bytes();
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
            Cache::default().check(&timed(lookups.chain([Event::Failed]).map(|event| (0, event)))),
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
