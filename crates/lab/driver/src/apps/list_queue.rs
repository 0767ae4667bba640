//! A job queue on a list, taken from by `BRPOP`, or by `BRPOPLPUSH` with a backup list.

use async_trait::async_trait;
use lastwrite_history::CallError;
use lastwrite_scenario::apps as spec;

use super::App;
use super::jobs::{Event, Job, POLL, Queue, Tally};
use crate::client::{Client, items, number};
use crate::workload::{Checked, Workload};

const KEY: &str = "list-queue:jobs";

fn backup_of(consumer: u32) -> String {
    format!("list-queue:backup:{consumer}")
}

pub(super) type ListQueue<'a> = App<'a, spec::ListQueue, Event>;

#[async_trait(?Send)]
impl Workload for ListQueue<'_> {
    async fn run(&mut self) {
        self.run_queue(self.spec.workers()).await;
    }

    async fn check(&mut self) -> Checked {
        let reader = &mut self.final_reader();
        for list in (0..self.spec.consumers).map(backup_of).chain([KEY.to_owned()]) {
            self.find_all(reader, "LRANGE", &list).await?;
        }
        Ok(Some(self.report(|events| Tally::of(events).0)))
    }
}

impl Queue for ListQueue<'_> {
    async fn put(&self, client: &mut Client<'_>, id: u64) -> Result<(), CallError> {
        client.call(cmd!["LPUSH", KEY, id]).await.map(drop)
    }

    async fn take(
        &self,
        client: &mut Client<'_>,
        consumer: u32,
        recovering: bool,
    ) -> Result<Option<Job>, CallError> {
        let (backup, seconds) = (backup_of(consumer), POLL.as_secs_f64());
        if self.spec.backup && recovering {
            // What it left unfinished goes back to the front of the queue, the oldest foremost.
            let give_back = || cmd!["LMOVE", backup, KEY, "LEFT", "RIGHT"];
            while number(&client.call(give_back()).await?).is_some() {}
        }
        let job = if self.spec.backup {
            Some(client.call_blocking(cmd!["BRPOPLPUSH", KEY, backup, seconds], POLL).await?)
        } else {
            items(client.call_blocking(cmd!["BRPOP", KEY, seconds], POLL).await?).pop()
        };
        Ok(job.as_ref().and_then(number).map(|id| Job { id, handle: id.to_string() }))
    }

    fn receipt(&self, consumer: u32, job: &Job) -> Option<Vec<String>> {
        self.spec.backup.then(|| cmd!["LREM", backup_of(consumer), 1, job.handle])
    }
}
