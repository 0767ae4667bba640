//! A chat room: messages go out by pub/sub, and the latest are kept in a sorted set.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use futures_util::future::join_all;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::client::{items, number};
use super::{App, Client, Failure, Load, Site};
use crate::driver::all;
use crate::load::Span;

const CHANNEL: &str = "chat:room";
const HISTORY: &str = "chat:history";
/// How long readers stay after the writer has stopped.
const LINGER: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Chat {
    /// Messages a second. Default 20.
    #[schemars(range(min = 1, max = 1000))]
    rate: u32,
    /// How many subscribe. Default 2.
    #[schemars(range(min = 1, max = 16))]
    readers: u32,
    /// How many messages the history keeps. Default 100.
    #[schemars(range(min = 1, max = 10_000))]
    history: u32,
    /// When the readers go offline, such as "2s". Default: never.
    away_at: Option<Span>,
    /// With away-at: for how long. Default "1s".
    away_for: Span,
}

impl Default for Chat {
    fn default() -> Self {
        Self { rate: 20, readers: 2, history: 100, away_at: None, away_for: Span::ms(1000) }
    }
}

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

impl App for Chat {
    type Event = Event;
    type Figures = Figures;

    fn load(&self, seconds: f64) -> Load {
        // A message is stored and published, and each reader notes it.
        Load::of(f64::from(self.rate) * seconds * (2.0 + f64::from(self.readers) / 8.0), 0.0)
    }

    async fn run(&self, site: &Site<'_, Event>) {
        let readers = join_all((0..self.readers).map(|id| Reader::join(site, id))).await;
        let reading = all(readers.into_iter().map(|reader| self.read(site, reader)));
        tokio::select! {
            biased;
            () = async {
                self.write(site).await;
                site.sleep_until(site.now().max(site.end()) + LINGER).await;
            } => {}
            () = reading => {}
        }
    }

    fn check(&self, events: &[(Duration, Event)]) -> Figures {
        let (mut sent, mut heard, mut fetched) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
        for (_, event) in events {
            match *event {
                Event::Sent(message) => sent.push(message),
                Event::Heard { reader, message } => heard.extend([(reader, message)]),
                Event::Fetched { reader, message } => fetched.extend([(reader, message)]),
            }
        }
        let owed = (0..self.readers).flat_map(|reader| sent.iter().map(move |id| (reader, *id)));
        let missed = owed.filter(|copy| !heard.contains(copy));
        let missed_live = missed.clone().count() as u64;
        let recovered = missed.filter(|copy| fetched.contains(copy)).count() as u64;
        Figures {
            sent: sent.len() as u64,
            missed_live,
            recovered,
            never_seen: missed_live - recovered,
        }
    }
}

impl Chat {
    /// A message that fails is not sent again.
    async fn write(&self, site: &Site<'_, Event>) {
        let mut client = site.client("writer");
        for (due, id) in site.ticks(self.rate).zip(1..).take_while(|_| site.now() < site.end()) {
            site.sleep_until(due).await;
            let post = client.transaction([
                cmd!["ZADD", HISTORY, id, id],
                cmd!["ZREMRANGEBYRANK", HISTORY, 0, -1 - i64::from(self.history)],
                cmd!["PUBLISH", CHANNEL, id],
            ]);
            if post.await.is_ok() && client.confirm().await {
                site.record(Event::Sent(id));
            }
        }
    }

    async fn read(&self, site: &Site<'_, Event>, mut reader: Reader<'_>) {
        if let Some(Span(away_at)) = self.away_at {
            site.before(away_at, reader.follow(site)).await;
            reader.subscriber.disconnect();
            site.sleep(self.away_for.0).await;
        }
        reader.follow(site).await;
    }
}

struct Reader<'a> {
    id: u32,
    subscriber: Client<'a>,
    fetcher: Client<'a>,
}

impl<'a> Reader<'a> {
    /// Tries once to subscribe, so that the first message finds the readers there.
    async fn join(site: &Site<'a, Event>, id: u32) -> Self {
        let client = || site.client(format_args!("reader {id}"));
        let mut reader = Self { id, subscriber: client(), fetcher: client() };
        let _ = reader.subscribe(site).await;
        reader
    }

    /// Never ends.
    async fn follow(&mut self, site: &Site<'_, Event>) {
        loop {
            let Ok(frame) = self.subscriber.listen().await else {
                let _ = self.subscribe(site).await;
                continue;
            };
            if let Some(message) = items(frame).get(2).and_then(number) {
                site.record(Event::Heard { reader: self.id, message });
            }
        }
    }

    /// The history is read second, so that no message falls between the two.
    async fn subscribe(&mut self, site: &Site<'_, Event>) -> Result<(), Failure> {
        let kept = async {
            self.subscriber.call(cmd!["SUBSCRIBE", CHANNEL]).await?;
            self.fetcher.call(cmd!["ZRANGE", HISTORY, 0, -1]).await
        };
        let kept = items(kept.await.inspect_err(|_| self.subscriber.disconnect())?);
        self.fetcher.disconnect();
        for message in kept.iter().filter_map(number) {
            site.record(Event::Fetched { reader: self.id, message });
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
            Chat::default().check(&timed(events.map(|event| (0, event)))),
            Figures { sent: 2, missed_live: 3, recovered: 1, never_seen: 2 }
        );
    }
}
