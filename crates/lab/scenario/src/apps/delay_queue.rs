//! Jobs that must wait: a sorted set, scored by when each is due on the node's clock.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use serde::Serialize;

use super::client::{items, number};
use super::jobs::{Event, Job, POLL, Queue, Tally, find_all, queue_settings};
use super::{App, Client, Failure, Load, Site};
use crate::load::Span;

const KEY: &str = "delay-queue:jobs";

queue_settings!(DelayQueue {
    /// How long each job must wait. Default "1s".
    delay: Span = Span::ms(1000),
    /// Whether a job stays in the set until it is done, or leaves it when taken. Default false.
    keep_until_done: bool = false,
});

#[derive(Debug, Default, PartialEq, Eq, Serialize)]
pub(super) struct Figures {
    #[serde(flatten)]
    jobs: Tally,
    early: u64,
}

impl App for DelayQueue {
    type Event = Event;
    type Figures = Figures;

    fn load(&self, seconds: f64) -> Load {
        // A job is added, taken and acknowledged.
        Load::of(f64::from(self.rate) * seconds * 3.0, 0.0)
    }

    async fn run(&self, site: &Site<'_, Event>) {
        self.crew().run(self, site).await;
    }

    async fn inspect(
        &self,
        site: &Site<'_, Event>,
        reader: &mut Client<'_>,
    ) -> Result<(), Failure> {
        find_all(site, reader, "ZRANGE", KEY).await
    }

    fn check(&self, events: &[(Duration, Event)]) -> Figures {
        let (mut due, mut early) = (BTreeMap::new(), BTreeSet::new());
        for (at, event) in events {
            match event {
                Event::Made(id) => _ = due.insert(id, *at + self.delay.0),
                Event::Began(id) if due.get(id).is_some_and(|due| at < due) => _ = early.insert(id),
                _ => {}
            }
        }
        Figures { jobs: Tally::of(events).0, early: early.len() as u64 }
    }
}

impl Queue for DelayQueue {
    async fn put(&self, client: &mut Client<'_>, id: u64) -> Result<(), Failure> {
        let due = node_time(client).await? + self.delay.0;
        client.call(cmd!["ZADD", KEY, due.as_millis(), id]).await.map(drop)
    }

    async fn take(
        &self,
        site: &Site<'_, Event>,
        client: &mut Client<'_>,
        _: u32,
        _: bool,
    ) -> Result<Option<Job>, Failure> {
        let now = node_time(client).await?.as_millis();
        let due = client.call(cmd!["ZRANGE", KEY, "-inf", now, "BYSCORE", "LIMIT", 0, 1]).await?;
        let Some(id) = items(due).first().and_then(number) else {
            site.sleep(POLL).await;
            return Ok(None);
        };
        // Of the consumers that saw it, the job is the one's whose ZREM removes it.
        let is_ours =
            self.keep_until_done || number(&client.call(cmd!["ZREM", KEY, id]).await?) == Some(1);
        Ok(is_ours.then(|| Job { id, handle: id.to_string() }))
    }

    fn receipt(&self, _: u32, job: &Job) -> Option<Vec<String>> {
        self.keep_until_done.then(|| cmd!["ZREM", KEY, job.handle])
    }
}

async fn node_time(client: &mut Client<'_>) -> Result<Duration, Failure> {
    let time = items(client.call(cmd!["TIME"]).await?);
    let part = |index: usize| time.get(index).and_then(number).unwrap_or(0);
    Ok(Duration::from_secs(part(0)) + Duration::from_micros(part(1)))
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {} ran early", self.jobs, self.early)
    }
}

#[cfg(test)]
mod tests {
    use super::Event::*;
    use super::*;
    use crate::apps::timed;

    #[test]
    fn a_job_is_early_if_it_begins_before_its_delay_is_over() {
        let events =
            [(0, Made(1)), (5, Made(2)), (1000, Began(1)), (1001, Began(2)), (1004, Began(2))];
        assert_eq!(DelayQueue::default().check(&timed(events)).early, 1);
    }
}
