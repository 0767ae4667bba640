//! What the three job queues share: a producer, consumers that crash, and the tally.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use lastwrite_history::CallError;
use lastwrite_scenario::apps::{Crash, Workers};
use serde::Serialize;

use super::App;
use crate::all;
use crate::client::{Client, items, number};

/// How long a consumer blocks, or sleeps between polls, before it looks up from the queue.
pub(super) const POLL: Duration = Duration::from_millis(50);
/// How long a consumer that crashed takes to come back.
const RESTART: Duration = Duration::from_millis(100);
const PAGE: usize = 1000;

/// Jobs are numbered from 1, in the order in which they are made.
#[derive(Clone, Copy)]
pub(super) enum Event {
    Made(u64),
    /// The job was acknowledged, and confirmed if the scenario asks for that.
    Queued(u64),
    Began(u64),
    Ran(u64),
    /// The surviving master still has it.
    Found(u64),
    /// The surviving master took it in at some time.
    Admitted(u64),
}

/// A job in a consumer's hands.
pub(super) struct Job {
    pub(super) id: u64,
    /// What the queue knows it by.
    pub(super) handle: String,
}

/// One way to keep jobs in Redis.
pub(super) trait Queue {
    async fn put(&self, client: &mut Client<'_>, id: u64) -> Result<(), CallError>;

    /// `recovering` is set at the start, and after a crash or a failure.
    async fn take(
        &self,
        client: &mut Client<'_>,
        consumer: u32,
        recovering: bool,
    ) -> Result<Option<Job>, CallError>;

    /// The command that tells the queue that the job is done, if it needs telling.
    fn receipt(&self, consumer: u32, job: &Job) -> Option<Vec<String>>;
}

impl<S> App<'_, S, Event>
where
    Self: Queue,
{
    pub(super) async fn run_queue(&self, workers: Workers) {
        let crashed = RefCell::default();
        let consumers = (0..workers.consumers).map(|name| self.consume(workers, name, &crashed));
        tokio::join!(biased; self.produce(workers), all(consumers));
    }

    /// A job that fails is not offered again, so that every repeat is the queue's doing.
    async fn produce(&self, workers: Workers) {
        let mut client = self.client("producer");
        for (due, id) in self.ticks(workers.rate).zip(1..) {
            self.sleep_until(due).await;
            if self.now() >= self.end() {
                return;
            }
            self.record(Event::Made(id));
            if self.put(&mut client, id).await.is_ok() && client.confirm().await {
                self.record(Event::Queued(id));
            }
        }
    }

    /// `crashed` is the jobs that have had their crash.
    async fn consume(&self, workers: Workers, consumer: u32, crashed: &RefCell<BTreeSet<u64>>) {
        let (mut client, mut recovering) = (self.client(consumer), true);
        while self.now() < self.end() {
            let taken = self.take(&mut client, consumer, recovering).await;
            recovering = taken.is_err();
            let Ok(Some(job)) = taken else { continue };
            let crashes = workers.crash_every.is_some_and(|every| job.id % every == 0)
                && crashed.borrow_mut().insert(job.id);
            if !crashes || workers.crash == Crash::AfterWork {
                self.record(Event::Began(job.id));
                self.sleep(workers.work).await;
                self.record(Event::Ran(job.id));
            }
            if crashes {
                client.disconnect();
                self.sleep(RESTART).await;
                recovering = true;
            } else if let Some(receipt) = self.receipt(consumer, &job) {
                recovering = client.call(receipt).await.is_err();
            }
        }
    }

    /// Records the jobs in a list or a sorted set. `range` is `LRANGE` or `ZRANGE`.
    pub(super) async fn find_all(
        &self,
        reader: &mut Client<'_>,
        range: &str,
        key: &str,
    ) -> Result<(), CallError> {
        let mut first = 0;
        loop {
            let page = items(reader.call(cmd![range, key, first, first + PAGE - 1]).await?);
            if page.is_empty() {
                return Ok(());
            }
            page.iter().filter_map(number).for_each(|id| self.record(Event::Found(id)));
            first += PAGE;
        }
    }
}

#[derive(Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Tally {
    pub(super) queued: u64,
    pub(super) lost: u64,
    pub(super) repeated: u64,
    pub(super) out_of_order: u64,
    pub(super) waiting: u64,
}

impl Tally {
    /// Also gives the jobs that it counts as lost.
    pub(super) fn of(events: &[(Duration, Event)]) -> (Self, BTreeSet<u64>) {
        let (mut queued, mut found) = (BTreeSet::new(), BTreeSet::new());
        let (mut runs, mut out_of_order) = (BTreeMap::<u64, u64>::new(), 0);
        for (_, event) in events {
            match *event {
                Event::Queued(id) => _ = queued.insert(id),
                Event::Found(id) => _ = found.insert(id),
                Event::Ran(id) => {
                    let is_overtaken = runs.last_key_value().is_some_and(|(last, _)| id < *last);
                    let count = runs.entry(id).or_default();
                    out_of_order += u64::from(is_overtaken && *count == 0);
                    *count += 1;
                }
                Event::Made(_) | Event::Began(_) | Event::Admitted(_) => {}
            }
        }
        let not_run = queued.iter().filter(|id| !runs.contains_key(id));
        let (waiting, lost): (BTreeSet<u64>, _) = not_run.partition(|id| found.contains(id));
        let tally = Self {
            queued: queued.len() as u64,
            lost: lost.len() as u64,
            repeated: runs.values().filter(|count| **count > 1).count() as u64,
            out_of_order,
            waiting: waiting.len() as u64,
        };
        (tally, lost)
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { queued, lost, repeated, out_of_order, waiting } = self;
        write!(
            f,
            "{lost} of {queued} jobs vanished, {repeated} ran more than once, \
             {out_of_order} ran out of order, {waiting} still wait"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::Event::*;
    use super::*;
    use crate::apps::timed;

    fn tally(events: &[Event]) -> Tally {
        Tally::of(&timed(events.iter().map(|event| (0, *event)))).0
    }

    #[test]
    fn a_job_is_lost_only_if_it_was_queued_and_neither_ran_nor_waits() {
        let events = [Queued(1), Ran(1), Queued(2), Began(2), Queued(3), Found(3), Made(4)];
        assert_eq!(tally(&events), Tally { queued: 3, lost: 1, waiting: 1, ..Tally::default() });
    }

    #[test]
    fn a_repeat_is_not_also_out_of_order() {
        assert_eq!(tally(&[Ran(1), Ran(2), Ran(3)]), Tally::default());
        let events = [Ran(1), Ran(3), Ran(1), Ran(1), Ran(2), Ran(4)];
        assert_eq!(tally(&events), Tally { repeated: 1, out_of_order: 1, ..Tally::default() });
    }
}
