//! What an application has to work with: a clock, clients, random streams and its record.

use std::cell::RefCell;
use std::fmt::Display;
use std::time::Duration;

use fastrand::Rng;

use super::client::Client;
use crate::driver::{Pace, RunContext, Seed};
use crate::model::Target;

pub(super) struct Site<'a, E> {
    pub(super) context: &'a RunContext<'a>,
    name: &'static str,
    events: RefCell<Vec<(Duration, E)>>,
}

impl<'a, E> Site<'a, E> {
    pub(super) fn new(context: &'a RunContext<'a>, name: &'static str) -> Self {
        Self { context, name, events: RefCell::default() }
    }

    /// Since time zero.
    pub(super) fn now(&self) -> Duration {
        self.context.now()
    }

    /// When to stop taking on new work.
    pub(super) fn until(&self) -> Duration {
        self.context.scenario.apps.until
    }

    /// When to stop finishing the work taken on.
    pub(super) fn end(&self) -> Duration {
        self.context.scenario.duration
    }

    pub(super) async fn sleep(&self, span: Duration) {
        self.context.sleep(span).await;
    }

    pub(super) async fn sleep_until(&self, deadline: Duration) {
        self.context.sleep_until(deadline).await;
    }

    /// `None` if the deadline comes first. A client that is cut short in a call reconnects.
    pub(super) async fn before<F: Future>(&self, deadline: Duration, work: F) -> Option<F::Output> {
        self.context.before(deadline, work).await
    }

    /// Evenly spaced times from now until [`Self::until`], `rate` of them in a second.
    pub(super) fn ticks(&self, rate: u32) -> impl Iterator<Item = Duration> + use<E> {
        let until = self.until();
        Pace::new(self.now(), rate).take_while(move |due| *due < until)
    }

    /// Each role has links of its own.
    pub(super) fn client(&self, role: impl Display) -> Client<'a> {
        let name = format!("{} {role}", self.name);
        Client::new(self.context, Some(name), self.context.scenario.apps.target)
    }

    pub(super) fn final_reader(&self) -> Client<'a> {
        Client::new(self.context, None, Target::Master)
    }

    pub(super) fn rng(&self, role: impl Display) -> Rng {
        Seed(self.context.scenario.seed).stream(&format!("app {} {role}", self.name))
    }

    pub(super) fn record(&self, event: E) {
        self.events.borrow_mut().push((self.now(), event));
    }

    pub(super) fn into_events(self) -> Vec<(Duration, E)> {
        self.events.into_inner()
    }
}
