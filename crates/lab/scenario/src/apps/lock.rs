//! A lock that expires: `SET NX PX` with an owner's token, released and renewed by script.

use std::fmt;
use std::time::Duration;

use lastwrite_resp::Frame;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{App, Client, Load, Site};
use crate::driver::all;
use crate::load::Span;

const KEY: &str = "lock:owner";
const RELEASE: &str = "return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1])";
const RENEW: &str =
    "return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('PEXPIRE', KEYS[1], ARGV[2])";
const PAUSE_MS: std::ops::RangeInclusive<u64> = 10..=50;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Lock {
    /// How many compete for the lock. Default 2.
    #[schemars(range(min = 1, max = 16))]
    contenders: u32,
    /// When the lock expires. Default "2s".
    lease: Span,
    /// How long a holder works. Default "500ms".
    hold: Span,
    /// Whether a holder renews its lease, and stops working once it has lost it. Default false.
    renew: bool,
}

impl Default for Lock {
    fn default() -> Self {
        Self { contenders: 2, lease: Span::ms(2000), hold: Span::ms(500), renew: false }
    }
}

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

impl App for Lock {
    type Event = Event;
    type Figures = Figures;

    fn load(&self, seconds: f64) -> Load {
        // It is taken and released in turn, while the others try in vain.
        let turns =
            seconds / self.hold.0.as_secs_f64().min(self.lease.0.as_secs_f64() / 3.0).max(0.004);
        Load {
            writes: turns * 2.0 + f64::from(self.contenders) * seconds * 35.0,
            ..Load::default()
        }
    }

    async fn run(&self, site: &Site<'_, Event>) {
        all((0..self.contenders).map(|contender| self.contend(site, contender))).await;
    }

    fn check(&self, events: &[(Duration, Event)]) -> Figures {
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
}

impl Lock {
    async fn contend(&self, site: &Site<'_, Event>, contender: u32) {
        let (mut client, mut rng) = (site.client(contender), site.rng(contender));
        while site.now() < site.until() {
            let (token, asked) = (format!("{:016x}", rng.u64(..)), site.now());
            let set = client.call(cmd!["SET", KEY, token, "NX", "PX", self.lease.0.as_millis()]);
            if let Ok(Frame::Simple(_)) = set.await {
                if client.confirm().await {
                    site.record(Event::Entered);
                    let done = site.end().min(site.now() + self.hold.0);
                    site.before(done, self.keep(site, &mut client, &token, asked)).await;
                    site.record(Event::Left);
                }
                // A lock that cannot be released expires.
                let _ = client.call(cmd!["EVAL", RELEASE, 1, KEY, token]).await;
            }
            site.sleep(Duration::from_millis(rng.u64(PAUSE_MS))).await;
        }
    }

    /// Ends when the holder knows that the lock is no longer its own. A lease counts from the
    /// request, because the node may have granted it at any time since.
    async fn keep(
        &self,
        site: &Site<'_, Event>,
        client: &mut Client<'_>,
        token: &str,
        mut leased: Duration,
    ) {
        if !self.renew {
            return std::future::pending().await;
        }
        let lease = self.lease.0;
        while site.now() < leased + lease {
            site.sleep_until(leased + lease / 3).await;
            let asked = site.now();
            let renewal = async {
                let reply =
                    client.call(cmd!["EVAL", RENEW, 1, KEY, token, lease.as_millis()]).await;
                match reply {
                    Ok(Frame::Integer(1)) => client.confirm().await.then_some(true),
                    Ok(_) => Some(false),
                    Err(_) => None,
                }
            };
            match site.before(leased + lease, renewal).await.flatten() {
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
        assert_eq!(
            Lock::default().check(&events),
            Figures { acquisitions: 2, ..Figures::default() }
        );
    }

    #[test]
    fn time_with_several_holders_counts_once() {
        let events =
            timed([(0, Entered), (10, Entered), (15, Entered), (20, Left), (40, Left), (90, Left)]);
        let figures = Figures { acquisitions: 3, overlaps: 2, two_holders_ms: 30 };
        assert_eq!(Lock::default().check(&events), figures);
    }
}
