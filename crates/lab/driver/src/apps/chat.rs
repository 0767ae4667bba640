//! A chat room: messages go out by pub/sub, and the latest are kept in a sorted set.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::join_all;
use lastwrite_history::CallError;
use lastwrite_scenario::apps as spec;
use serde::Serialize;

use super::App;
use crate::all;
use crate::client::{Client, items, number};
use crate::workload::{Checked, Workload};

const CHANNEL: &str = "chat:room";
const HISTORY: &str = "chat:history";
/// How long readers stay after the writer has stopped.
const LINGER: Duration = Duration::from_secs(1);

pub(super) enum Event {
    Sent(u64),
    Heard { reader: u32, message: u64 },
    Fetched { reader: u32, message: u64 },
}

/// Apart from `sent`, a message counts once for each reader.
#[derive(Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Figures {
    sent: u64,
    missed_live: u64,
    recovered: u64,
    never_seen: u64,
}

pub(super) type Chat<'a> = App<'a, spec::Chat, Event>;

#[async_trait(?Send)]
impl Workload for Chat<'_> {
    async fn run(&mut self) {
        let readers = join_all((0..self.spec.readers).map(|id| Reader::join(self, id))).await;
        let reading = all(readers.into_iter().map(|reader| self.read(reader)));
        tokio::select! {
            biased;
            () = async {
                self.write().await;
                self.sleep_until(self.now().max(self.end()) + LINGER).await;
            } => {}
            () = reading => {}
        }
    }

    async fn check(&mut self) -> Checked {
        Ok(Some(self.report(|events| figures(self.spec, events))))
    }
}

fn figures(spec: &spec::Chat, events: &[(Duration, Event)]) -> Figures {
    let (mut sent, mut heard, mut fetched) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    for (_, event) in events {
        match *event {
            Event::Sent(message) => sent.push(message),
            Event::Heard { reader, message } => heard.extend([(reader, message)]),
            Event::Fetched { reader, message } => fetched.extend([(reader, message)]),
        }
    }
    let owed = (0..spec.readers).flat_map(|reader| sent.iter().map(move |id| (reader, *id)));
    let missed = owed.filter(|copy| !heard.contains(copy));
    let missed_live = missed.clone().count() as u64;
    let recovered = missed.filter(|copy| fetched.contains(copy)).count() as u64;
    Figures { sent: sent.len() as u64, missed_live, recovered, never_seen: missed_live - recovered }
}

impl Chat<'_> {
    /// A message that fails is not sent again.
    async fn write(&self) {
        let mut client = self.client("writer");
        for (due, id) in self.ticks(self.spec.rate).zip(1..).take_while(|_| self.now() < self.end())
        {
            self.sleep_until(due).await;
            let post = client.transaction([
                cmd!["ZADD", HISTORY, id, id],
                cmd!["ZREMRANGEBYRANK", HISTORY, 0, -1 - i64::from(self.spec.history)],
                cmd!["PUBLISH", CHANNEL, id],
            ]);
            if post.await.is_ok() && client.confirm().await {
                self.record(Event::Sent(id));
            }
        }
    }

    async fn read(&self, mut reader: Reader<'_>) {
        if let Some(spec::Span(away_at)) = self.spec.away_at {
            self.before(away_at, reader.follow()).await;
            reader.subscriber.disconnect();
            self.sleep(self.spec.away_for.0).await;
        }
        reader.follow().await;
    }
}

struct Reader<'a> {
    chat: &'a Chat<'a>,
    id: u32,
    subscriber: Client<'a>,
    fetcher: Client<'a>,
}

impl<'a> Reader<'a> {
    /// Tries once to subscribe, so that the first message finds the readers there.
    async fn join(chat: &'a Chat<'a>, id: u32) -> Self {
        let client = || chat.client(format_args!("reader {id}"));
        let mut reader = Self { chat, id, subscriber: client(), fetcher: client() };
        let _ = reader.subscribe().await;
        reader
    }

    /// Listens without end, and subscribes again after each failure.
    async fn follow(&mut self) {
        loop {
            let Ok(frame) = self.subscriber.listen().await else {
                let _ = self.subscribe().await;
                continue;
            };
            if let Some(message) = items(frame).get(2).and_then(number) {
                self.chat.record(Event::Heard { reader: self.id, message });
            }
        }
    }

    /// The history is read second, so that no message falls between the two.
    async fn subscribe(&mut self) -> Result<(), CallError> {
        let kept = async {
            self.subscriber.call(cmd!["SUBSCRIBE", CHANNEL]).await?;
            self.fetcher.call(cmd!["ZRANGE", HISTORY, 0, -1]).await
        };
        let kept = items(kept.await.inspect_err(|_| self.subscriber.disconnect())?);
        self.fetcher.disconnect();
        for message in kept.iter().filter_map(number) {
            self.chat.record(Event::Fetched { reader: self.id, message });
        }
        Ok(())
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { sent, missed_live, recovered, never_seen } = self;
        write!(
            f,
            "{sent} messages sent; readers missed {missed_live} deliveries, recovered {recovered} \
             from the history and never saw {never_seen}"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::Event::*;
    use super::*;
    use crate::apps::timed;

    #[test]
    fn each_reader_misses_and_recovers_for_itself() {
        let events = [
            Heard { reader: 0, message: 1 },
            Sent(1),
            Sent(2),
            Fetched { reader: 0, message: 1 },
            Fetched { reader: 1, message: 2 },
            Fetched { reader: 1, message: 3 },
        ];
        assert_eq!(
            figures(&spec::Chat::default(), &timed(events.map(|event| (0, event)))),
            Figures { sent: 2, missed_live: 3, recovered: 1, never_seen: 2 }
        );
    }
}
