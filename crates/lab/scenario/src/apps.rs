//! The `[apps]` table: each application's settings, and the figures that it reports.
//!
//! The comments on the settings are also the JSON Schema. The programs are in the driver.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::footprint::Load;
pub use crate::load::Span;
use crate::load::Text;
use crate::model::{Confirm, Target};
use crate::names::named;

/// The applications of a scenario, and how all of them connect.
#[derive(Clone, Debug)]
pub struct Apps {
    pub target: Target,
    pub until: Duration,
    pub timeout: Duration,
    pub confirm: Option<Confirm>,
    pub chosen: Vec<AppSpec>,
}

impl Apps {
    /// An application that needs a module's commands, and those commands.
    pub fn needed_module(&self) -> Option<(&'static str, &'static str)> {
        let needs = [("cache", "BF.*"), ("time-series", "TS.*")];
        needs.into_iter().find(|(app, _)| self.names().any(|name| name == *app))
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.chosen.iter().map(AppSpec::name)
    }
}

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
            $($(#[$doc])* #[serde(rename = $name)] $field: Option<$variant>,)*
        }

        impl Table {
            pub(crate) fn chosen(&self) -> Vec<AppSpec> {
                [$(self.$field.clone().map(AppSpec::$variant)),*].into_iter().flatten().collect()
            }
        }

        #[derive(Clone, Debug)]
        pub enum AppSpec {
            $($variant($variant),)*
        }

        impl AppSpec {
            pub fn name(&self) -> &'static str {
                match self { $(Self::$variant(_) => $name,)* }
            }

            /// The figures that `[expect]` may name, in alphabetical order.
            pub fn figure_names(&self) -> &'static [&'static str] {
                match self { $(Self::$variant(_) => $variant::FIGURES,)* }
            }

            /// The most that the application writes in this time.
            pub(crate) fn load(&self, span: Duration) -> Load {
                match self { $(Self::$variant(app) => app.load(span.as_secs_f64()),)* }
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

/// Declares an application's settings, each with its default.
macro_rules! settings {
    ($app:ident { $($(#[$doc:meta])* $field:ident: $type:ty = $default:expr,)* }) => {
        #[derive(Clone, Debug, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
        pub struct $app {
            $($(#[$doc])* pub $field: $type,)*
        }

        impl Default for $app {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }
    };
}

settings!(Lock {
    /// How many compete for the lock. Default 2.
    #[schemars(range(min = 1, max = 16))]
    contenders: u32 = 2,
    /// When the lock expires. Default "2s".
    lease: Span = Span::ms(2000),
    /// How long a holder works. Default "500ms".
    hold: Span = Span::ms(500),
    /// Whether a holder renews its lease, and stops working once it has lost it. Default false.
    renew: bool = false,
});

impl Lock {
    const FIGURES: &[&str] = &["acquisitions", "overlaps", "two-holders-ms"];

    fn load(&self, seconds: f64) -> Load {
        // It is taken and released in turn, while the others try in vain.
        let turns =
            seconds / self.hold.0.as_secs_f64().min(self.lease.0.as_secs_f64() / 3.0).max(0.004);
        Load {
            writes: turns * 2.0 + f64::from(self.contenders) * seconds * 35.0,
            ..Load::default()
        }
    }
}

settings!(Producer {
    /// Messages a second. Default 100.
    #[schemars(range(min = 1, max = 1000))]
    rate: u32 = 100,
    /// How many messages may wait. Those that find no room are dropped. Default 10000.
    #[schemars(range(min = 1))]
    buffer: usize = 10_000,
    /// Whether messages go to a sorted set, where a retry changes nothing, or to a list. Default false.
    idempotent: bool = false,
});

impl Producer {
    const FIGURES: &[&str] = &["delivered", "dropped", "duplicated", "lost", "retries", "waiting"];

    fn load(&self, seconds: f64) -> Load {
        Load::of(f64::from(self.rate) * seconds, 0.0)
    }
}

settings!(Chat {
    /// Messages a second. Default 20.
    #[schemars(range(min = 1, max = 1000))]
    rate: u32 = 20,
    /// How many subscribe. Default 2.
    #[schemars(range(min = 1, max = 16))]
    readers: u32 = 2,
    /// How many messages the history keeps. Default 100.
    #[schemars(range(min = 1, max = 10_000))]
    history: u32 = 100,
    /// When the readers go offline, such as "2s". Default: never.
    away_at: Option<Span> = None,
    /// With away-at: for how long. Default "1s".
    away_for: Span = Span::ms(1000),
});

impl Chat {
    const FIGURES: &[&str] = &["missed-live", "never-seen", "recovered", "sent"];

    fn load(&self, seconds: f64) -> Load {
        // A message is stored and published, and each reader notes it.
        Load::of(f64::from(self.rate) * seconds * (2.0 + f64::from(self.readers) / 8.0), 0.0)
    }
}

settings!(Cache {
    /// Lookups a second, at most. Default 200.
    #[schemars(range(min = 1, max = 1000))]
    rate: u32 = 200,
    /// How many records the database holds at first. Default 2000.
    #[schemars(range(min = 1, max = 100_000))]
    records: u64 = 2000,
    /// New records a second. Default 5.
    #[schemars(range(min = 1, max = 100))]
    inserts: u32 = 5,
});

impl Cache {
    pub const VALUE_BYTES: usize = 1000;

    const FIGURES: &[&str] =
        &["errors", "false-negatives", "false-positives", "hit-percent", "lookups"];

    fn load(&self, seconds: f64) -> Load {
        let records = self.records as f64 + f64::from(self.inserts) * seconds;
        let lookups = Load::of(f64::from(self.rate) * seconds, Self::VALUE_BYTES as f64);
        Load {
            stored_bytes: lookups.stored_bytes.min(records * Self::VALUE_BYTES as f64),
            ..lookups
        }
    }
}

settings!(BigKey {
    /// How many fields the hash has. Default 100000.
    #[schemars(range(min = 1, max = 2_000_000))]
    fields: u32 = 100_000,
    /// How it is removed. Default "del".
    removal: Removal = Removal::Del,
});

named! {
    /// How a big key is removed.
    pub Removal, "removal" {
        Del = "del",
        Unlink = "unlink",
        Batches = "batches",
    }
}

impl BigKey {
    pub const FIELDS_PER_BATCH: usize = 1000;

    const FIGURES: &[&str] = &["removal-ms", "removed", "stall-ms"];

    fn load(&self, _: f64) -> Load {
        let batches = f64::from(self.fields) / Self::FIELDS_PER_BATCH as f64;
        Load { entries: self.fields.into(), ..Load::of(batches * 2.0, 0.0) }
    }
}

/// Declares a queue's settings: those that all have, and then its own with their defaults.
macro_rules! queue_settings {
    ($queue:ident { $($own:tt)* }) => {
        settings!($queue {
            /// Jobs a second. Default 20.
            #[schemars(range(min = 1, max = 1000))]
            rate: u32 = 20,
            /// How many consumers share the queue. Default 1.
            #[schemars(range(min = 1, max = 16))]
            consumers: u32 = 1,
            /// How long a job takes. Default "10ms".
            work: Span = Span::ms(10),
            /// Every so many jobs, one crashes the first consumer to take it. Default: none does.
            #[schemars(range(min = 1))]
            crash_every: Option<u64> = None,
            /// When the consumer crashes. Default "before-work".
            crash: Crash = Crash::BeforeWork,
            $($own)*
        });

        impl $queue {
            pub fn workers(&self) -> Workers {
                let Self { rate, consumers, work, crash_every, crash, .. } = *self;
                Workers { rate, consumers, work: work.0, crash_every, crash }
            }

            fn load(&self, seconds: f64) -> Load {
                // A job is added, taken and acknowledged.
                Load::of(f64::from(self.rate) * seconds * 3.0, 0.0)
            }
        }
    };
}

named! {
    /// When a consumer crashes.
    pub Crash, "crash" {
        BeforeWork = "before-work",
        AfterWork = "after-work",
    }
}

/// The settings that all three queues have.
#[derive(Clone, Copy)]
pub struct Workers {
    pub rate: u32,
    pub consumers: u32,
    pub work: Duration,
    pub crash_every: Option<u64>,
    pub crash: Crash,
}

queue_settings!(ListQueue {
    /// Whether a job stays in its consumer's backup list until it is done. Default false.
    backup: bool = false,
});

impl ListQueue {
    const FIGURES: &[&str] = &["lost", "out-of-order", "queued", "repeated", "waiting"];
}

queue_settings!(StreamQueue {
    /// How long a job may be pending before any consumer claims it. Default "500ms".
    reclaim_after: Span = Span::ms(500),
    /// The length that each XADD trims the stream to. Default: no trimming.
    #[schemars(range(min = 1))]
    max_len: Option<u32> = None,
});

impl StreamQueue {
    const FIGURES: &[&str] = &["lost", "out-of-order", "queued", "repeated", "trimmed", "waiting"];
}

queue_settings!(DelayQueue {
    /// How long each job must wait. Default "1s".
    delay: Span = Span::ms(1000),
    /// Whether a job stays in the set until it is done, or leaves it when taken. Default false.
    keep_until_done: bool = false,
});

impl DelayQueue {
    const FIGURES: &[&str] = &["early", "lost", "out-of-order", "queued", "repeated", "waiting"];
}

settings!(ActiveUsers {
    /// How many users there are. Their ids start at 400000. Default 100000.
    #[schemars(range(min = 1, max = 1_000_000))]
    users: u32 = 100_000,
    /// Visits a second, each by a random user. Default 2000.
    #[schemars(range(min = 20, max = 20_000))]
    rate: u32 = 2000,
});

impl ActiveUsers {
    pub const BATCHES_PER_SECOND: u32 = 20;

    const FIGURES: &[&str] = &[
        "bitmap-bytes",
        "bitmap-daily-error",
        "bitmap-error",
        "hll-bytes",
        "hll-daily-error",
        "hll-error",
        "set-bytes",
        "set-daily-error",
        "set-error",
        "users",
    ];

    fn load(&self, seconds: f64) -> Load {
        // A visit may add to the sets of its day and of the week, in batches.
        Load {
            entries: f64::from(self.rate) * seconds * 2.0,
            ..Load::of(f64::from(Self::BATCHES_PER_SECOND) * seconds * 6.0, 0.0)
        }
    }
}

settings!(TimeSeries {
    /// Samples a second. Default 20.
    #[schemars(range(min = 1, max = 1000))]
    rate: u32 = 20,
    /// Whether the hash and the sorted set are written in one transaction. Default true.
    transaction: bool = true,
});

impl TimeSeries {
    const FIGURES: &[&str] =
        &["disagreeing", "halves", "lost-from-pair", "lost-from-series", "samples"];

    fn load(&self, seconds: f64) -> Load {
        // A sample goes into a hash, a sorted set and a series.
        Load::of(f64::from(self.rate) * seconds * 3.0, 0.0)
    }
}
