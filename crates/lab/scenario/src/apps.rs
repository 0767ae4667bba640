//! Applications: programs that use Redis as real ones do, and say in their own terms what a failure
//! did to them.
//!
//! Each records events of its own type while it runs and when it reads the surviving master. Its
//! checker sees only those, so it works against any server.

/// The words of a command, from anything that can be displayed.
macro_rules! cmd {
    ($($word:expr),+ $(,)?) => { vec![$($word.to_string()),+] };
}

mod active_users;
mod big_key;
mod cache;
mod chat;
mod client;
mod delay_queue;
pub(crate) mod guest;
mod jobs;
mod list_queue;
mod lock;
mod producer;
mod session;
mod site;
mod stream_queue;
mod time_series;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::client::{Client, Failure};
use self::site::Site;
use crate::driver::RunContext;
use crate::footprint::Load;
use crate::history::OperationId;
use crate::load::Text;
use crate::model::{Confirm, Target};

/// Implemented by the settings that `[apps.NAME]` gives.
trait App {
    type Event;
    /// A struct of counts. It displays as a sentence without its full stop.
    type Figures: Default + Serialize + Display;

    /// At most what it writes in so many seconds.
    fn load(&self, seconds: f64) -> Load;

    /// Runs every role. Each stops by itself, at about `site.end()`.
    async fn run(&self, site: &Site<'_, Self::Event>);

    /// Records what the surviving master holds, once the replicas have settled.
    async fn inspect(
        &self,
        _site: &Site<'_, Self::Event>,
        _reader: &mut Client<'_>,
    ) -> Result<(), Failure> {
        Ok(())
    }

    /// Whether the final read shows each write, for those that leave a trace of their own.
    fn traces(&self, _events: &[(Duration, Self::Event)]) -> Vec<(OperationId, bool)> {
        Vec::new()
    }

    /// The events come with their times, in the order in which they happened.
    fn check(&self, events: &[(Duration, Self::Event)]) -> Self::Figures;
}

/// The `[apps]` table.
#[derive(Clone, Debug)]
pub struct Apps {
    pub(crate) target: Target,
    pub(crate) until: Duration,
    pub(crate) timeout: Duration,
    pub(crate) confirm: Option<Confirm>,
    pub(crate) chosen: Vec<AnyApp>,
}

impl Apps {
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.chosen.iter().map(AnyApp::name)
    }
}

/// What a run did to one application.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct AppReport {
    pub figures: BTreeMap<String, u64>,
    #[serde(skip)]
    pub sentence: String,
}

/// By the application's name.
pub type AppReports = BTreeMap<&'static str, AppReport>;

macro_rules! apps {
    ($($(#[$doc:meta])* $field:ident = $name:literal: $variant:ident,)*) => {
        /// Applications, and how all of them connect.
        #[derive(Default, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub(crate) struct Table {
            /// A node's name, "master" or "sentinel", as for a client.
            pub(crate) to: Option<Text>,
            /// When the applications stop taking on new work. Default: the duration.
            pub(crate) until: Option<Text>,
            /// How long they wait for a reply before they reconnect. Default "1s".
            pub(crate) timeout: Option<Text>,
            /// Sent after each write that they rely on, such as "WAIT 1 100".
            pub(crate) confirm: Option<Text>,
            $($(#[$doc])* #[serde(rename = $name)] $field: Option<$field::$variant>,)*
        }

        impl Table {
            pub(crate) fn chosen(&self) -> Vec<AnyApp> {
                [$(self.$field.clone().map(AnyApp::$variant)),*].into_iter().flatten().collect()
            }
        }

        #[derive(Clone, Debug)]
        pub(crate) enum AnyApp {
            $($variant($field::$variant),)*
        }

        impl AnyApp {
            pub(crate) fn name(&self) -> &'static str {
                match self { $(Self::$variant(_) => $name,)* }
            }

            pub(crate) fn figure_names(&self) -> Vec<String> {
                match self { $(Self::$variant(app) => figure_names(app),)* }
            }

            pub(crate) fn load(&self, span: Duration) -> Load {
                match self { $(Self::$variant(app) => app.load(span.as_secs_f64()),)* }
            }

            /// Runs to the end, and gives what is left to do once the replicas have settled.
            pub(crate) async fn run<'a>(&'a self, context: &'a RunContext<'a>) -> Inquiry<'a> {
                match self { $(Self::$variant(app) => run(app, Site::new(context, $name)).await,)* }
            }
        }
    };
}

apps! {
    /// Clients that take turns with a lock that expires.
    lock = "lock": Lock,
    /// A producer that buffers what it cannot deliver, and retries.
    producer = "producer": Producer,
    /// A chat room on pub/sub, with its history in a sorted set.
    chat = "chat": Chat,
    /// A cache with a Bloom filter in front.
    cache = "cache": Cache,
    /// A huge hash that is removed while others wait.
    big_key = "big-key": BigKey,
    /// A job queue on a list.
    list_queue = "list-queue": ListQueue,
    /// A job queue on a stream, with a consumer group.
    stream_queue = "stream-queue": StreamQueue,
    /// Jobs that wait in a sorted set until they are due.
    delay_queue = "delay-queue": DelayQueue,
    /// Daily and weekly active users, by set, bitmap and HyperLogLog.
    active_users = "active-users": ActiveUsers,
    /// Samples in a hash and a sorted set, and in a time series.
    time_series = "time-series": TimeSeries,
}

/// Reads the surviving master and checks the events. The error says why it could not be read.
pub(crate) type Inquiry<'a> = futures_util::future::LocalBoxFuture<'a, Result<AppReport, String>>;

async fn run<'a, A: App>(app: &'a A, site: Site<'a, A::Event>) -> Inquiry<'a> {
    app.run(&site).await;
    Box::pin(async move {
        app.inspect(&site, &mut site.final_reader()).await.map_err(|why| why.to_string())?;
        let (history, events) = (&site.context.history, site.into_events());
        for (write, was_found) in app.traces(&events) {
            history.borrow_mut().note_found(write, was_found);
        }
        let figures = app.check(&events);
        Ok(AppReport { figures: by_name(&figures), sentence: figures.to_string() })
    })
}

fn figure_names<A: App>(_: &A) -> Vec<String> {
    by_name(&A::Figures::default()).into_keys().collect()
}

fn by_name(figures: &impl Serialize) -> BTreeMap<String, u64> {
    serde_json::to_value(figures).and_then(serde_json::from_value).expect("figures are counts")
}

#[cfg(test)]
fn timed<E>(events: impl IntoIterator<Item = (u64, E)>) -> Vec<(Duration, E)> {
    events.into_iter().map(|(ms, event)| (Duration::from_millis(ms), event)).collect()
}
