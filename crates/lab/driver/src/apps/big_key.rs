//! One huge hash is removed, while a bystander times the node's replies.

use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use lastwrite_history::CallError;
use lastwrite_resp::Frame;
use lastwrite_scenario::apps::{self as spec, Removal};
use serde::Serialize;

use super::App;
use crate::client::{Client, items, number};
use crate::workload::{Checked, Workload};

const KEY: &str = "big-key:hash";
/// How long the bystander watches before and after the removal.
const MARGIN: Duration = Duration::from_millis(200);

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

pub(super) type BigKey<'a> = App<'a, spec::BigKey, Event>;

#[async_trait(?Send)]
impl Workload for BigKey<'_> {
    async fn run(&mut self) {
        let mut client = self.client("owner");
        if self.before(self.until(), self.build(&mut client)).await.is_none() {
            return;
        }
        let removal = async {
            self.sleep(MARGIN).await;
            self.record(Event::Removing);
            while self.remove(&mut client).await.is_err() {}
            self.record(Event::Removed);
            self.sleep(MARGIN).await;
        };
        tokio::select! {
            biased;
            _ = self.before(self.end(), removal) => {}
            () = self.time_replies() => {}
        }
    }

    async fn check(&mut self) -> Checked {
        Ok(Some(self.report(|events| figures(self.spec, events))))
    }
}

fn figures(spec: &spec::BigKey, events: &[(Duration, Event)]) -> Figures {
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
        removed: took.map_or(0, |_| spec.fields.into()),
        removal_ms: took.unwrap_or_default().as_millis() as u64,
        stall_ms: longest.saturating_sub(usual).as_millis() as u64,
    }
}

impl BigKey<'_> {
    /// The bystander pings the node without end.
    async fn time_replies(&self) {
        let mut client = self.client("bystander");
        // The first call also pays for the connection.
        let _ = client.call(cmd!["PING"]).await;
        loop {
            let asked = self.now();
            let _ = client.call(cmd!["PING"]).await;
            self.record(Event::Waited(self.now() - asked));
        }
    }

    async fn build(&self, client: &mut Client<'_>) {
        for first in (0..self.spec.fields).step_by(spec::BigKey::FIELDS_PER_BATCH) {
            let fields = (first..self.spec.fields).take(spec::BigKey::FIELDS_PER_BATCH);
            let mut set = cmd!["HSET", KEY];
            set.extend(fields.flat_map(|field| cmd![field, format_args!("value:{field:026}")]));
            while client.call(set.clone()).await.is_err() {}
        }
    }

    async fn remove(&self, client: &mut Client<'_>) -> Result<(), CallError> {
        match self.spec.removal {
            Removal::Del => client.call(cmd!["DEL", KEY]).await.map(drop),
            Removal::Unlink => client.call(cmd!["UNLINK", KEY]).await.map(drop),
            Removal::Batches => remove_in_batches(client).await,
        }
    }
}

async fn remove_in_batches(client: &mut Client<'_>) -> Result<(), CallError> {
    let mut cursor = "0".to_owned();
    loop {
        let reply = client
            .call(cmd!["HSCAN", KEY, cursor, "COUNT", spec::BigKey::FIELDS_PER_BATCH])
            .await?;
        let [Frame::Bulk(next), Frame::Array(pairs)] = &items(reply)[..] else {
            return Err(CallError::Unanswered);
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
        let expected = Figures { removed: 100_000, removal_ms: 50, stall_ms: 43 };
        assert_eq!(figures(&spec::BigKey::default(), &events), expected);
    }
}
