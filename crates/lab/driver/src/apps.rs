//! Applications: workloads that use Redis as real programs do, and that say in their own terms what
//! a failure did to them.
//!
//! Each records events of its own type while it runs and when it reads the surviving master. Its
//! figures come from those events alone, so it works against any server.

/// The words of a command, from anything that can be displayed.
macro_rules! cmd {
    ($($word:expr),+ $(,)?) => { vec![$($word.to_string()),+] };
}

mod active_users;
mod big_key;
mod cache;
mod chat;
mod delay_queue;
mod jobs;
mod list_queue;
mod lock;
mod producer;
mod stream_queue;
mod time_series;

use std::cell::RefCell;
use std::fmt::Display;
use std::time::Duration;

use fastrand::Rng;
use lastwrite_history::AppReport;
use lastwrite_scenario::apps::AppSpec;
use lastwrite_scenario::{Seed, Target};
use serde::Serialize;

use crate::client::Client;
use crate::context::RunContext;
use crate::pace::Pace;
use crate::workload::Workload;

pub(crate) fn start<'a>(context: &'a RunContext<'a>, app: &'a AppSpec) -> Box<dyn Workload + 'a> {
    match app {
        AppSpec::Lock(spec) => Box::new(lock::Lock::new(context, app, spec)),
        AppSpec::Producer(spec) => Box::new(producer::Producer::new(context, app, spec)),
        AppSpec::Chat(spec) => Box::new(chat::Chat::new(context, app, spec)),
        AppSpec::Cache(spec) => Box::new(cache::Cache::new(context, app, spec)),
        AppSpec::BigKey(spec) => Box::new(big_key::BigKey::new(context, app, spec)),
        AppSpec::ListQueue(spec) => Box::new(list_queue::ListQueue::new(context, app, spec)),
        AppSpec::StreamQueue(spec) => Box::new(stream_queue::StreamQueue::new(context, app, spec)),
        AppSpec::DelayQueue(spec) => Box::new(delay_queue::DelayQueue::new(context, app, spec)),
        AppSpec::ActiveUsers(spec) => Box::new(active_users::ActiveUsers::new(context, app, spec)),
        AppSpec::TimeSeries(spec) => Box::new(time_series::TimeSeries::new(context, app, spec)),
    }
}

/// An application with settings of type `S`, which records events of type `E`.
struct App<'a, S, E> {
    context: &'a RunContext<'a>,
    name: &'static str,
    figure_names: &'static [&'static str],
    spec: &'a S,
    events: RefCell<Vec<(Duration, E)>>,
}

impl<'a, S, E> App<'a, S, E> {
    fn new(context: &'a RunContext<'a>, app: &AppSpec, spec: &'a S) -> Self {
        let (name, figure_names) = (app.name(), app.figure_names());
        Self { context, name, figure_names, spec, events: RefCell::default() }
    }

    /// The time since time zero.
    fn now(&self) -> Duration {
        self.context.now()
    }

    /// When to stop taking on new work.
    fn until(&self) -> Duration {
        self.context.scenario.apps.until
    }

    /// When to stop finishing the work taken on.
    fn end(&self) -> Duration {
        self.context.scenario.duration
    }

    async fn sleep(&self, span: Duration) {
        self.context.sleep(span).await;
    }

    async fn sleep_until(&self, deadline: Duration) {
        self.context.sleep_until(deadline).await;
    }

    /// Gives `None` if the deadline comes first. A client that is cut short in a call reconnects.
    async fn before<F: Future>(&self, deadline: Duration, work: F) -> Option<F::Output> {
        self.context.before(deadline, work).await
    }

    /// Evenly spaced times from now until [`Self::until`], `rate` of them in a second.
    fn ticks(&self, rate: u32) -> impl Iterator<Item = Duration> + use<S, E> {
        let until = self.until();
        Pace::new(self.now(), rate).take_while(move |due| *due < until)
    }

    /// Each role has links of its own.
    fn client(&self, role: impl Display) -> Client<'a> {
        let name = format!("{} {role}", self.name);
        Client::new(self.context, Some(name), self.context.scenario.apps.target)
    }

    fn final_reader(&self) -> Client<'a> {
        Client::new(self.context, None, Target::Master)
    }

    fn rng(&self, role: impl Display) -> Rng {
        Seed(self.context.scenario.seed).stream(&format!("app {} {role}", self.name))
    }

    fn record(&self, event: E) {
        self.events.borrow_mut().push((self.now(), event));
    }

    /// `figures` makes a struct of counts, which displays as a sentence without its full stop.
    fn report<F: Serialize + Display>(
        &self,
        figures: impl FnOnce(&[(Duration, E)]) -> F,
    ) -> AppReport {
        let counts = figures(&self.events.borrow());
        let by_name = serde_json::to_value(&counts).and_then(serde_json::from_value);
        let figures = by_name.expect("figures are counts");
        let report = AppReport { name: self.name, figures, sentence: counts.to_string() };
        assert!(report.figures.keys().eq(self.figure_names), "the format lists other figures");
        report
    }
}

#[cfg(test)]
fn timed<E>(events: impl IntoIterator<Item = (u64, E)>) -> Vec<(Duration, E)> {
    events.into_iter().map(|(ms, event)| (Duration::from_millis(ms), event)).collect()
}
