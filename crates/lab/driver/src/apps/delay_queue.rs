//! Jobs that must wait: a sorted set, scored by when each is due on the node's clock.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use lastwrite_history::CallError;
use lastwrite_scenario::apps as spec;
use serde::Serialize;

use super::App;
use super::jobs::{Event, Job, POLL, Queue, Tally};
use crate::client::{Client, items, number};
use crate::workload::{Checked, Workload};

const KEY: &str = "delay-queue:jobs";

#[derive(Debug, Default, PartialEq, Eq, Serialize)]
pub(super) struct Figures {
    #[serde(flatten)]
    jobs: Tally,
    early: u64,
}

pub(super) type DelayQueue<'a> = App<'a, spec::DelayQueue, Event>;

#[async_trait(?Send)]
impl Workload for DelayQueue<'_> {
    async fn run(&mut self) {
        self.run_queue(self.spec.workers()).await;
    }

    async fn check(&mut self) -> Checked {
        let reader = &mut self.final_reader();
        self.find_all(reader, "ZRANGE", KEY).await?;
        Ok(Some(self.report(|events| figures(self.spec, events))))
    }
}

fn figures(spec: &spec::DelayQueue, events: &[(Duration, Event)]) -> Figures {
    let (mut due, mut early) = (BTreeMap::new(), BTreeSet::new());
    for (at, event) in events {
        match event {
            Event::Made(id) => _ = due.insert(id, *at + spec.delay.0),
            Event::Began(id) if due.get(id).is_some_and(|due| at < due) => _ = early.insert(id),
            _ => {}
        }
    }
    Figures { jobs: Tally::of(events).0, early: early.len() as u64 }
}

impl Queue for DelayQueue<'_> {
    async fn put(&self, client: &mut Client<'_>, id: u64) -> Result<(), CallError> {
        let due = node_time(client).await? + self.spec.delay.0;
        client.call(cmd!["ZADD", KEY, due.as_millis(), id]).await.map(drop)
    }

    async fn take(
        &self,
        client: &mut Client<'_>,
        _: u32,
        _: bool,
    ) -> Result<Option<Job>, CallError> {
        let now = node_time(client).await?.as_millis();
        let due = client.call(cmd!["ZRANGE", KEY, "-inf", now, "BYSCORE", "LIMIT", 0, 1]).await?;
        let Some(id) = items(due).first().and_then(number) else {
            self.sleep(POLL).await;
            return Ok(None);
        };
        // Of the consumers that saw it, the one whose ZREM removes it gets the job.
        let is_ours = self.spec.keep_until_done
            || number(&client.call(cmd!["ZREM", KEY, id]).await?) == Some(1);
        Ok(is_ours.then(|| Job { id, handle: id.to_string() }))
    }

    fn receipt(&self, _: u32, job: &Job) -> Option<Vec<String>> {
        self.spec.keep_until_done.then(|| cmd!["ZREM", KEY, job.handle])
    }
}

async fn node_time(client: &mut Client<'_>) -> Result<Duration, CallError> {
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
        assert_eq!(figures(&spec::DelayQueue::default(), &timed(events)).early, 1);
    }
}
