//! Daily and weekly active users, counted three ways: by set, by bitmap and by HyperLogLog.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use lastwrite_history::CallError;
use lastwrite_scenario::apps as spec;
use serde::Serialize;

use super::App;
use crate::client::{Command, number};
use crate::workload::{Checked, Workload};

const FIRST_ID: u32 = 400_000;
const DAYS: u32 = 7;
const METHODS: [Method; 3] = [Method::Set, Method::Bitmap, Method::HyperLogLog];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Period {
    Day(u32),
    Week,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Method {
    Set,
    Bitmap,
    HyperLogLog,
}

pub(super) enum Event {
    /// A batch of visits on a day. Unless it was acknowledged, it may or may not count.
    Visited {
        day: u32,
        users: Vec<u32>,
        acknowledged: bool,
    },
    Counted(Method, Period, u64),
    /// The memory of the week's key.
    Measured(Method, u64),
}

#[derive(Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Figures {
    users: u64,
    set_error: u64,
    set_daily_error: u64,
    set_bytes: u64,
    bitmap_error: u64,
    bitmap_daily_error: u64,
    bitmap_bytes: u64,
    hll_error: u64,
    hll_daily_error: u64,
    hll_bytes: u64,
}

impl Method {
    fn key(self, period: Period) -> String {
        let method = match self {
            Self::Set => "set",
            Self::Bitmap => "bitmap",
            Self::HyperLogLog => "hll",
        };
        match period {
            Period::Day(day) => format!("active-users:{method}:day:{day}"),
            Period::Week => format!("active-users:{method}:week"),
        }
    }

    fn add(self, period: Period, users: &[u32]) -> Command {
        let (name, words): (_, fn(&u32) -> Command) = match self {
            Self::Set => ("SADD", |user| cmd![user]),
            Self::Bitmap => ("BITFIELD", |user| cmd!["SET", "u1", user, 1]),
            Self::HyperLogLog => ("PFADD", |user| cmd![user]),
        };
        cmd![name, self.key(period)].into_iter().chain(users.iter().flat_map(words)).collect()
    }

    fn count(self, period: Period) -> Command {
        let name = match self {
            Self::Set => "SCARD",
            Self::Bitmap => "BITCOUNT",
            Self::HyperLogLog => "PFCOUNT",
        };
        cmd![name, self.key(period)]
    }
}

pub(super) type ActiveUsers<'a> = App<'a, spec::ActiveUsers, Event>;

#[async_trait(?Send)]
impl Workload for ActiveUsers<'_> {
    async fn run(&mut self) {
        let (mut client, mut rng) = (self.client("counter"), self.rng("visits"));
        for due in self.ticks(spec::ActiveUsers::BATCHES_PER_SECOND) {
            self.sleep_until(due).await;
            if self.now() >= self.end() {
                return;
            }
            let day = (due.as_nanos() * u128::from(DAYS) / self.until().as_nanos()) as u32;
            let visit = |_| FIRST_ID + rng.u32(..self.spec.users);
            let users: Vec<_> =
                (0..self.spec.rate / spec::ActiveUsers::BATCHES_PER_SECOND).map(visit).collect();
            let adds = [Period::Day(day), Period::Week]
                .map(|period| METHODS.map(|method| method.add(period, &users)));
            let sent = client.transaction(adds.into_iter().flatten()).await;
            let acknowledged = sent.is_ok() && client.confirm().await;
            if matches!(sent, Ok(_) | Err(CallError::Unanswered)) {
                self.record(Event::Visited { day, users, acknowledged });
            }
        }
    }

    async fn check(&mut self) -> Checked {
        let reader = &mut self.final_reader();
        for method in METHODS {
            for period in (0..DAYS).map(Period::Day).chain([Period::Week]) {
                let count = number(&reader.call(method.count(period)).await?);
                self.record(Event::Counted(method, period, count.unwrap_or(0)));
            }
            let usage = cmd!["MEMORY", "USAGE", method.key(Period::Week), "SAMPLES", 0];
            self.record(Event::Measured(method, number(&reader.call(usage).await?).unwrap_or(0)));
        }
        Ok(Some(self.report(figures)))
    }
}

fn figures(events: &[(Duration, Event)]) -> Figures {
    let (mut certain, mut possible) = (Users::default(), Users::default());
    let mut figures = Figures::default();
    for (_, event) in events {
        match *event {
            Event::Visited { day, ref users, acknowledged } => {
                possible.add(day, users);
                certain.add(day, if acknowledged { users } else { &[] });
            }
            Event::Counted(method, period, count) => {
                let nearest = count.clamp(certain.count(period), possible.count(period));
                let [weekly, daily, _] = figures.of_method(method);
                let error = if period == Period::Week { weekly } else { daily };
                *error = count.abs_diff(nearest).max(*error);
            }
            Event::Measured(method, bytes) => *figures.of_method(method)[2] = bytes,
        }
    }
    Figures { users: certain.count(Period::Week), ..figures }
}

#[derive(Default)]
struct Users(BTreeMap<Period, BTreeSet<u32>>);

impl Users {
    fn add(&mut self, day: u32, users: &[u32]) {
        for period in [Period::Day(day), Period::Week] {
            self.0.entry(period).or_default().extend(users);
        }
    }

    fn count(&self, period: Period) -> u64 {
        self.0.get(&period).map_or(0, |users| users.len() as u64)
    }
}

impl Figures {
    /// The method's weekly error, daily error and bytes.
    fn of_method(&mut self, method: Method) -> [&mut u64; 3] {
        match method {
            Method::Set => [&mut self.set_error, &mut self.set_daily_error, &mut self.set_bytes],
            Method::Bitmap => {
                [&mut self.bitmap_error, &mut self.bitmap_daily_error, &mut self.bitmap_bytes]
            }
            Method::HyperLogLog => {
                [&mut self.hll_error, &mut self.hll_daily_error, &mut self.hll_bytes]
            }
        }
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { users, set_error, bitmap_error, hll_error, .. } = self;
        let Self { set_bytes, bitmap_bytes, hll_bytes, .. } = self;
        write!(
            f,
            "of {users} users in the week, the set is off by {set_error} in {set_bytes} bytes, \
             the bitmap by {bitmap_error} in {bitmap_bytes}, \
             the HyperLogLog by {hll_error} in {hll_bytes}"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::Event::*;
    use super::*;
    use crate::apps::timed;

    #[test]
    fn a_count_is_off_by_its_distance_from_what_the_visits_allow() {
        let visited =
            |day, users: &[u32], acknowledged| Visited { day, users: users.into(), acknowledged };
        let events = [
            visited(0, &[1, 2, 2, 3], true),
            visited(1, &[3, 4], true),
            visited(1, &[5], false),
            Counted(Method::Set, Period::Week, 5),
            Counted(Method::Bitmap, Period::Week, 1),
            Counted(Method::HyperLogLog, Period::Week, 7),
            Counted(Method::Set, Period::Day(0), 1),
            Counted(Method::Set, Period::Day(1), 2),
            Measured(Method::Bitmap, 99),
        ];
        let wrong =
            Figures { bitmap_error: 3, hll_error: 2, set_daily_error: 2, ..Figures::default() };
        assert_eq!(
            figures(&timed(events.map(|event| (0, event)))),
            Figures { users: 4, bitmap_bytes: 99, ..wrong }
        );
    }
}
