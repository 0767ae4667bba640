//! A lock that expires: `SET NX PX` with an owner's token, released and renewed by script.

use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use lastwrite_resp::Frame;
use lastwrite_scenario::apps as spec;
use serde::Serialize;

use super::App;
use crate::all;
use crate::client::Client;
use crate::workload::{Checked, Workload};

const KEY: &str = "lock:owner";
const RELEASE: &str = "return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1])";
const RENEW: &str =
    "return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('PEXPIRE', KEYS[1], ARGV[2])";
const PAUSE_MS: std::ops::RangeInclusive<u64> = 10..=50;

pub(super) enum Event {
    Entered,
    Left,
}

#[derive(Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Figures {
    acquisitions: u64,
    overlaps: u64,
    two_holders_ms: u64,
}

pub(super) type Lock<'a> = App<'a, spec::Lock, Event>;

#[async_trait(?Send)]
impl Workload for Lock<'_> {
    async fn run(&mut self) {
        all((0..self.spec.contenders).map(|contender| self.contend(contender))).await;
    }

    async fn check(&mut self) -> Checked {
        Ok(Some(self.report(figures)))
    }
}

fn figures(events: &[(Duration, Event)]) -> Figures {
    let mut figures = Figures::default();
    let (mut holders, mut since, mut shared) = (0, Duration::ZERO, Duration::ZERO);
    for (at, event) in events {
        if holders > 1 {
            shared += *at - since;
        }
        since = *at;
        match event {
            Event::Entered => {
                figures.acquisitions += 1;
                figures.overlaps += u64::from(holders > 0);
                holders += 1;
            }
            Event::Left => holders -= 1,
        }
    }
    Figures { two_holders_ms: shared.as_millis() as u64, ..figures }
}

impl Lock<'_> {
    async fn contend(&self, contender: u32) {
        let (mut client, mut rng) = (self.client(contender), self.rng(contender));
        while self.now() < self.until() {
            let (token, asked) = (format!("{:016x}", rng.u64(..)), self.now());
            let set =
                client.call(cmd!["SET", KEY, token, "NX", "PX", self.spec.lease.0.as_millis()]);
            if let Ok(Frame::Simple(_)) = set.await {
                if client.confirm().await {
                    self.record(Event::Entered);
                    let done = self.end().min(self.now() + self.spec.hold.0);
                    self.before(done, self.keep(&mut client, &token, asked)).await;
                    self.record(Event::Left);
                }
                // A lock that cannot be released expires.
                let _ = client.call(cmd!["EVAL", RELEASE, 1, KEY, token]).await;
            }
            self.sleep(Duration::from_millis(rng.u64(PAUSE_MS))).await;
        }
    }

    /// Ends when the holder knows that the lock is no longer its own. A lease counts from the
    /// request, because the node may have granted it at any time since.
    async fn keep(&self, client: &mut Client<'_>, token: &str, mut leased: Duration) {
        if !self.spec.renew {
            return std::future::pending().await;
        }
        let lease = self.spec.lease.0;
        while self.now() < leased + lease {
            self.sleep_until(leased + lease / 3).await;
            let asked = self.now();
            let renewal = async {
                let reply =
                    client.call(cmd!["EVAL", RENEW, 1, KEY, token, lease.as_millis()]).await;
                match reply {
                    Ok(Frame::Integer(1)) => client.confirm().await.then_some(true),
                    Ok(_) => Some(false),
                    Err(_) => None,
                }
            };
            match self.before(leased + lease, renewal).await.flatten() {
                Some(true) => leased = asked,
                Some(false) => return,
                None => {}
            }
        }
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { acquisitions, overlaps, two_holders_ms } = self;
        write!(f, "{overlaps} of {acquisitions} acquisitions found another holder at work")?;
        if *overlaps > 0 { write!(f, ", for {two_holders_ms} ms in all") } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::Event::{Entered, Left};
    use super::*;
    use crate::apps::timed;

    #[test]
    fn holders_that_take_turns_do_not_overlap() {
        let events = timed([(0, Entered), (10, Left), (10, Entered), (20, Left)]);
        assert_eq!(figures(&events), Figures { acquisitions: 2, ..Figures::default() });
    }

    #[test]
    fn time_with_several_holders_counts_once() {
        let events =
            timed([(0, Entered), (10, Entered), (15, Entered), (20, Left), (40, Left), (90, Left)]);
        let expected = Figures { acquisitions: 3, overlaps: 2, two_holders_ms: 30 };
        assert_eq!(figures(&events), expected);
    }
}
