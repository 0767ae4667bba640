//! A job queue on a list, taken from by `BRPOP`, or by `BRPOPLPUSH` with a backup list.

use std::time::Duration;

use super::client::{items, number};
use super::jobs::{Event, Job, POLL, Queue, Tally, find_all, queue_settings};
use super::{App, Client, Failure, Load, Site};

const KEY: &str = "list-queue:jobs";

queue_settings!(ListQueue {
    /// Whether a job stays in its consumer's backup list until it is done. Default false.
    backup: bool = false,
});

fn backup_of(consumer: u32) -> String {
    format!("list-queue:backup:{consumer}")
}

impl App for ListQueue {
    type Event = Event;
    type Figures = Tally;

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
        for list in (0..self.consumers).map(backup_of).chain([KEY.to_owned()]) {
            find_all(site, reader, "LRANGE", &list).await?;
        }
        Ok(())
    }

    fn check(&self, events: &[(Duration, Event)]) -> Tally {
        Tally::of(events).0
    }
}

impl Queue for ListQueue {
    async fn put(&self, client: &mut Client<'_>, id: u64) -> Result<(), Failure> {
        client.call(cmd!["LPUSH", KEY, id]).await.map(drop)
    }

    async fn take(
        &self,
        _: &Site<'_, Event>,
        client: &mut Client<'_>,
        consumer: u32,
        recovering: bool,
    ) -> Result<Option<Job>, Failure> {
        let (backup, seconds) = (backup_of(consumer), POLL.as_secs_f64());
        if self.backup && recovering {
            // What it left unfinished goes back to the front of the queue, the oldest foremost.
            let give_back = || cmd!["LMOVE", backup, KEY, "LEFT", "RIGHT"];
            while number(&client.call(give_back()).await?).is_some() {}
        }
        let job = if self.backup {
            Some(client.call_blocking(cmd!["BRPOPLPUSH", KEY, backup, seconds], POLL).await?)
        } else {
            items(client.call_blocking(cmd!["BRPOP", KEY, seconds], POLL).await?).pop()
        };
        Ok(job.as_ref().and_then(number).map(|id| Job { id, handle: id.to_string() }))
    }

    fn receipt(&self, consumer: u32, job: &Job) -> Option<Vec<String>> {
        self.backup.then(|| cmd!["LREM", backup_of(consumer), 1, job.handle])
    }
}
