//! A job queue on a stream, with a consumer group, `XACK` and reclaiming.

use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use lastwrite_history::CallError;
use lastwrite_resp::Frame;
use lastwrite_scenario::apps as spec;
use serde::Serialize;

use super::App;
use super::jobs::{Event, Job, POLL, Queue, Tally};
use crate::client::{Client, items, number};
use crate::workload::{Checked, Workload};

const KEY: &str = "stream-queue:jobs";
/// A bit for each job that was added, which tells one that was trimmed from one that was lost.
const ADMITTED: &str = "stream-queue:admitted";
const GROUP: &str = "workers";
const PAGE: usize = 1000;

#[derive(Debug, Default, PartialEq, Eq, Serialize)]
pub(super) struct Figures {
    #[serde(flatten)]
    jobs: Tally,
    trimmed: u64,
}

pub(super) type StreamQueue<'a> = App<'a, spec::StreamQueue, Event>;

#[async_trait(?Send)]
impl Workload for StreamQueue<'_> {
    async fn run(&mut self) {
        self.run_queue(self.spec.workers()).await;
    }

    async fn check(&mut self) -> Checked {
        let reader = &mut self.final_reader();
        let mut from = "-".to_owned();
        loop {
            let page = jobs(reader.call(cmd!["XRANGE", KEY, from, "+", "COUNT", PAGE]).await?);
            let Some(last) = page.last() else { break };
            from = format!("({}", last.handle);
            page.iter().for_each(|job| self.record(Event::Found(job.id)));
        }
        if let Frame::Bulk(bits) = reader.call(cmd!["GET", ADMITTED]).await? {
            let is_set = |id: &usize| bits[id / 8] & (0x80 >> (id % 8)) != 0;
            (0..bits.len() * 8)
                .filter(is_set)
                .for_each(|id| self.record(Event::Admitted(id as u64)));
        }
        Ok(Some(self.report(figures)))
    }
}

fn figures(events: &[(Duration, Event)]) -> Figures {
    let (jobs, gone) = Tally::of(events);
    let is_trimmed = |event: &Event| matches!(event, Event::Admitted(id) if gone.contains(id));
    let trimmed = events.iter().filter(|(_, event)| is_trimmed(event)).count() as u64;
    Figures { jobs: Tally { lost: jobs.lost - trimmed, ..jobs }, trimmed }
}

impl Queue for StreamQueue<'_> {
    async fn put(&self, client: &mut Client<'_>, id: u64) -> Result<(), CallError> {
        let Some(max_len) = self.spec.max_len else {
            return client.call(cmd!["XADD", KEY, "*", "job", id]).await.map(drop);
        };
        let add = cmd!["XADD", KEY, "MAXLEN", max_len, "*", "job", id];
        client.transaction([add, cmd!["SETBIT", ADMITTED, id, 1]]).await.map(drop)
    }

    async fn take(
        &self,
        client: &mut Client<'_>,
        consumer: u32,
        recovering: bool,
    ) -> Result<Option<Job>, CallError> {
        // A new master may never have heard of the group.
        if recovering {
            match client.call(cmd!["XGROUP", "CREATE", KEY, GROUP, 0, "MKSTREAM"]).await {
                Err(CallError::Rejected(error)) if error.starts_with("BUSYGROUP") => {}
                other => _ = other?,
            }
        }
        let idle_ms = self.spec.reclaim_after.0.as_millis();
        let claim = cmd!["XAUTOCLAIM", KEY, GROUP, consumer, idle_ms, 0, "COUNT", 1];
        if let Some(job) = items(client.call(claim).await?).into_iter().nth(1).and_then(first_job) {
            return Ok(Some(job));
        }
        let mut read = cmd!["XREADGROUP", "GROUP", GROUP, consumer, "COUNT", 1];
        read.extend(cmd!["BLOCK", POLL.as_millis(), "STREAMS", KEY, ">"]);
        let stream = items(client.call_blocking(read, POLL).await?).pop();
        Ok(stream.and_then(|stream| items(stream).pop()).and_then(first_job))
    }

    fn receipt(&self, _: u32, job: &Job) -> Option<Vec<String>> {
        Some(cmd!["XACK", KEY, GROUP, job.handle])
    }
}

fn first_job(entries: Frame) -> Option<Job> {
    jobs(entries).into_iter().next()
}

fn jobs(entries: Frame) -> Vec<Job> {
    let job = |entry: Frame| match items(entry).as_slice() {
        [Frame::Bulk(handle), Frame::Array(fields)] => {
            let handle = String::from_utf8_lossy(handle).into_owned();
            Some(Job { id: number(fields.last()?)?, handle })
        }
        _ => None,
    };
    items(entries).into_iter().filter_map(job).collect()
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {} were trimmed before they ran", self.jobs, self.trimmed)
    }
}

#[cfg(test)]
mod tests {
    use super::Event::*;
    use super::*;
    use crate::apps::timed;

    #[test]
    fn a_missing_job_was_trimmed_if_the_surviving_master_once_had_it() {
        let queued = (1..=4).map(Queued);
        let events = queued.chain([Ran(1), Found(3), Admitted(1), Admitted(2), Admitted(3)]);
        let jobs = Tally { queued: 4, lost: 1, waiting: 1, ..Tally::default() };
        assert_eq!(figures(&timed(events.map(|event| (0, event)))), Figures { jobs, trimmed: 1 });
    }
}
