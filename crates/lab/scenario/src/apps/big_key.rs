//! One huge hash is removed, while a bystander times the node's replies.

use std::fmt;
use std::time::Duration;

use lastwrite_resp::Frame;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::client::{items, number};
use super::{App, Client, Failure, Load, Site};

const KEY: &str = "big-key:hash";
const FIELDS_PER_BATCH: usize = 1000;
/// How long the bystander watches before and after the removal.
const MARGIN: Duration = Duration::from_millis(200);

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct BigKey {
    /// How many fields the hash has. Default 100000.
    #[schemars(range(min = 1, max = 2_000_000))]
    fields: u32,
    /// How it is removed. Default "del".
    removal: Removal,
}

crate::names::named! {
    /// How a big key is removed.
    Removal, "removal" {
        Del = "del",
        Unlink = "unlink",
        Batches = "batches",
    }
}

impl Default for BigKey {
    fn default() -> Self {
        Self { fields: 100_000, removal: Removal::Del }
    }
}

pub(super) enum Event {
    Removing,
    Removed,
    /// How long the bystander waited for a reply, or before it gave up.
    Waited(Duration),
}

#[derive(Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Figures {
    removed: u64,
    removal_ms: u64,
    stall_ms: u64,
}

impl App for BigKey {
    type Event = Event;
    type Figures = Figures;

    fn load(&self, _: f64) -> Load {
        let batches = f64::from(self.fields) / FIELDS_PER_BATCH as f64;
        Load { entries: self.fields.into(), ..Load::of(batches * 2.0, 0.0) }
    }

    async fn run(&self, site: &Site<'_, Event>) {
        let mut client = site.client("owner");
        if site.before(site.until(), self.build(&mut client)).await.is_none() {
            return;
        }
        let removal = async {
            site.sleep(MARGIN).await;
            site.record(Event::Removing);
            while self.remove(&mut client).await.is_err() {}
            site.record(Event::Removed);
            site.sleep(MARGIN).await;
        };
        tokio::select! {
            biased;
            _ = site.before(site.end(), removal) => {}
            () = stand_by(site) => {}
        }
    }

    fn check(&self, events: &[(Duration, Event)]) -> Figures {
        let (mut began, mut took) = (None, None);
        let (mut usual, mut longest) = (Duration::ZERO, Duration::ZERO);
        for (at, event) in events {
            match *event {
                Event::Removing => began = Some(*at),
                Event::Removed => took = began.map(|began| *at - began),
                Event::Waited(wait) if began.is_none() => usual = usual.max(wait),
                Event::Waited(wait) => longest = longest.max(wait),
            }
        }
        Figures {
            removed: took.map_or(0, |_| self.fields.into()),
            removal_ms: took.unwrap_or_default().as_millis() as u64,
            stall_ms: longest.saturating_sub(usual).as_millis() as u64,
        }
    }
}

impl BigKey {
    async fn build(&self, client: &mut Client<'_>) {
        for first in (0..self.fields).step_by(FIELDS_PER_BATCH) {
            let fields = (first..self.fields).take(FIELDS_PER_BATCH);
            let mut set = cmd!["HSET", KEY];
            set.extend(fields.flat_map(|field| cmd![field, format_args!("value:{field:026}")]));
            while client.call(set.clone()).await.is_err() {}
        }
    }

    async fn remove(&self, client: &mut Client<'_>) -> Result<(), Failure> {
        match self.removal {
            Removal::Del => client.call(cmd!["DEL", KEY]).await.map(drop),
            Removal::Unlink => client.call(cmd!["UNLINK", KEY]).await.map(drop),
            Removal::Batches => remove_in_batches(client).await,
        }
    }
}

async fn remove_in_batches(client: &mut Client<'_>) -> Result<(), Failure> {
    let mut cursor = "0".to_owned();
    loop {
        let reply = client.call(cmd!["HSCAN", KEY, cursor, "COUNT", FIELDS_PER_BATCH]).await?;
        let [Frame::Bulk(next), Frame::Array(pairs)] = &items(reply)[..] else {
            return Err(Failure::Unanswered);
        };
        if !pairs.is_empty() {
            let fields = pairs.iter().step_by(2).filter_map(number).map(|field| field.to_string());
            client.call(cmd!["HDEL", KEY].into_iter().chain(fields).collect()).await?;
        }
        cursor = String::from_utf8_lossy(next).into_owned();
        if cursor == "0" {
            return Ok(());
        }
    }
}

/// Never ends.
async fn stand_by(site: &Site<'_, Event>) {
    let mut client = site.client("bystander");
    // The first call also pays for the connection.
    let _ = client.call(cmd!["PING"]).await;
    loop {
        let asked = site.now();
        let _ = client.call(cmd!["PING"]).await;
        site.record(Event::Waited(site.now() - asked));
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { removed, removal_ms, stall_ms } = self;
        if *removed == 0 {
            return f.write_str("the run ended before the hash was built and removed");
        }
        write!(
            f,
            "removing {removed} fields took {removal_ms} ms, and stalled others for {stall_ms} ms"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::Event::*;
    use super::*;
    use crate::apps::timed;

    #[test]
    fn a_stall_is_the_longest_wait_beyond_the_usual_even_if_it_ends_last() {
        let waited = |ms| Waited(Duration::from_millis(ms));
        let events =
            timed([(4, waited(4)), (5, Removing), (9, waited(3)), (55, Removed), (56, waited(47))]);
        let figures = Figures { removed: 100_000, removal_ms: 50, stall_ms: 43 };
        assert_eq!(BigKey::default().check(&events), figures);
    }
}
