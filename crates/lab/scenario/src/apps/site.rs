//! What an application has to work with: a clock, clients, random streams and its record.

use std::cell::RefCell;
use std::fmt::Display;
use std::time::Duration;

use fastrand::Rng;

use super::client::Client;
use crate::driver::{Pace, Seed, Stage, World};
use crate::model::Target;

pub(super) struct Site<'a, W, E> {
    pub(super) stage: &'a Stage<'a, W>,
    name: &'static str,
    events: RefCell<Vec<(Duration, E)>>,
}

impl<'a, W: World, E> Site<'a, W, E> {
    pub(super) fn new(stage: &'a Stage<'a, W>, name: &'static str) -> Self {
        Self { stage, name, events: RefCell::default() }
    }

    /// Since time zero.
    pub(super) fn now(&self) -> Duration {
        self.stage.now()
    }

    /// When to stop taking on new work.
    pub(super) fn until(&self) -> Duration {
        self.stage.scenario.apps.until
    }

    /// When to stop finishing the work taken on.
    pub(super) fn end(&self) -> Duration {
        self.stage.scenario.duration
    }

    pub(super) async fn sleep(&self, span: Duration) {
        self.stage.sleep(span).await;
    }

    pub(super) async fn sleep_until(&self, deadline: Duration) {
        self.stage.sleep_until(deadline).await;
    }

    /// `None` if the deadline comes first. A client that is cut short in a call reconnects.
    pub(super) async fn before<F: Future>(&self, deadline: Duration, work: F) -> Option<F::Output> {
        self.stage.before(deadline, work).await
    }

    /// Evenly spaced times from now until [`Self::until`], `rate` of them in a second.
    pub(super) fn beats(&self, rate: u32) -> impl Iterator<Item = Duration> + use<W, E> {
        let until = self.until();
        Pace::new(self.now(), rate).take_while(move |due| *due < until)
    }

    /// Each role has links of its own.
    pub(super) fn client(&self, role: impl Display) -> Client<'a, W> {
        let name = format!("{} {role}", self.name);
        Client::new(self.stage, Some(name), self.stage.scenario.apps.target)
    }

    pub(super) fn final_reader(&self) -> Client<'a, W> {
        Client::new(self.stage, None, Target::Master)
    }

    pub(super) fn rng(&self, role: impl Display) -> Rng {
        Seed(self.stage.scenario.seed).stream(&format!("app {} {role}", self.name))
    }

    pub(super) fn record(&self, event: E) {
        self.events.borrow_mut().push((self.now(), event));
    }

    pub(super) fn into_events(self) -> Vec<(Duration, E)> {
        self.events.into_inner()
    }
}
