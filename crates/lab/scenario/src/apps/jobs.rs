//! What the three job queues share: a producer, consumers that crash, and the tally.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use serde::Serialize;

use super::client::{items, number};
use super::{Client, Failure, Site};
use crate::driver::all;

/// How long a consumer blocks, or sleeps between polls, before it looks up from the queue.
pub(super) const POLL: Duration = Duration::from_millis(50);
/// How long a consumer that crashed takes to come back.
const RESTART: Duration = Duration::from_millis(100);
const PAGE: usize = 1000;

/// Declares a queue's settings: those that all have, and then its own with their defaults.
macro_rules! queue_settings {
    ($queue:ident { $($(#[$doc:meta])* $field:ident: $type:ty = $default:expr,)* }) => {
        #[derive(Clone, Debug, serde::Deserialize, schemars::JsonSchema)]
        #[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
        pub(crate) struct $queue {
            /// Jobs a second. Default 20.
            #[schemars(range(min = 1, max = 1000))]
            rate: u32,
            /// How many consumers share the queue. Default 1.
            #[schemars(range(min = 1, max = 16))]
            consumers: u32,
            /// How long a job takes. Default "10ms".
            work: $crate::load::Span,
            /// Every so many jobs, one crashes the first consumer to take it. Default: none does.
            #[schemars(range(min = 1))]
            crash_every: Option<u64>,
            /// When the consumer crashes. Default "before-work".
            crash: $crate::apps::jobs::Crash,
            $($(#[$doc])* $field: $type,)*
        }

        impl Default for $queue {
            fn default() -> Self {
                Self {
                    rate: 20,
                    consumers: 1,
                    work: $crate::load::Span::ms(10),
                    crash_every: None,
                    crash: $crate::apps::jobs::Crash::BeforeWork,
                    $($field: $default,)*
                }
            }
        }

        impl $queue {
            fn crew(&self) -> $crate::apps::jobs::Crew {
                let Self { rate, consumers, work, crash_every, crash, .. } = *self;
                $crate::apps::jobs::Crew { rate, consumers, work: work.0, crash_every, crash }
            }
        }
    };
}

pub(super) use queue_settings;

crate::names::named! {
    /// When a consumer crashes.
    pub(super) Crash, "crash" {
        BeforeWork = "before-work",
        AfterWork = "after-work",
    }
}

/// Jobs are numbered from 1, in the order in which they are made.
#[derive(Clone, Copy)]
pub(super) enum Event {
    Made(u64),
    /// Acknowledged, and confirmed if the scenario asks for that.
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
    async fn put(&self, client: &mut Client<'_>, id: u64) -> Result<(), Failure>;

    /// `recovering` is set at the start, and after a crash or a failure.
    async fn take(
        &self,
        site: &Site<'_, Event>,
        client: &mut Client<'_>,
        consumer: u32,
        recovering: bool,
    ) -> Result<Option<Job>, Failure>;

    /// The command that tells the queue that the job is done, if it needs telling.
    fn receipt(&self, consumer: u32, job: &Job) -> Option<Vec<String>>;
}

pub(super) struct Crew {
    pub(super) rate: u32,
    pub(super) consumers: u32,
    pub(super) work: Duration,
    pub(super) crash_every: Option<u64>,
    pub(super) crash: Crash,
}

impl Crew {
    pub(super) async fn run(&self, queue: &impl Queue, site: &Site<'_, Event>) {
        let crashed = RefCell::default();
        let consumers = (0..self.consumers).map(|name| self.consume(queue, site, name, &crashed));
        tokio::join!(biased; self.produce(queue, site), all(consumers));
    }

    /// A job that fails is not offered again, so that every repeat is the queue's doing.
    async fn produce(&self, queue: &impl Queue, site: &Site<'_, Event>) {
        let mut client = site.client("producer");
        for (due, id) in site.ticks(self.rate).zip(1..) {
            site.sleep_until(due).await;
            if site.now() >= site.end() {
                return;
            }
            site.record(Event::Made(id));
            if queue.put(&mut client, id).await.is_ok() && client.confirm().await {
                site.record(Event::Queued(id));
            }
        }
    }

    /// `crashed` is the jobs that have had their crash.
    async fn consume(
        &self,
        queue: &impl Queue,
        site: &Site<'_, Event>,
        consumer: u32,
        crashed: &RefCell<BTreeSet<u64>>,
    ) {
        let (mut client, mut recovering) = (site.client(consumer), true);
        while site.now() < site.end() {
            let taken = queue.take(site, &mut client, consumer, recovering).await;
            recovering = taken.is_err();
            let Ok(Some(job)) = taken else { continue };
            let crashes = self.crash_every.is_some_and(|every| job.id % every == 0)
                && crashed.borrow_mut().insert(job.id);
            if !crashes || self.crash == Crash::AfterWork {
                site.record(Event::Began(job.id));
                site.sleep(self.work).await;
                site.record(Event::Ran(job.id));
            }
            if crashes {
                client.disconnect();
                site.sleep(RESTART).await;
                recovering = true;
            } else if let Some(receipt) = queue.receipt(consumer, &job) {
                recovering = client.call(receipt).await.is_err();
            }
        }
    }
}

/// Records the jobs in a list or a sorted set. `range` is `LRANGE` or `ZRANGE`.
pub(super) async fn find_all(
    site: &Site<'_, Event>,
    reader: &mut Client<'_>,
    range: &str,
    key: &str,
) -> Result<(), Failure> {
    let mut first = 0;
    loop {
        let page = items(reader.call(cmd![range, key, first, first + PAGE - 1]).await?);
        if page.is_empty() {
            return Ok(());
        }
        page.iter().filter_map(number).for_each(|id| site.record(Event::Found(id)));
        first += PAGE;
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
