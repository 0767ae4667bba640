//! What every part of a Sentinel shares: who it is, the time, and its ways out to the world.

use std::collections::VecDeque;
use std::fmt::Display;

use fastrand::Rng;
use lastwrite_base::{Bugs, Endpoint, Exit, Level, LogLine, Profile};
use lastwrite_config::{Config, Epoch, LogLevel, SentinelFile, SentinelId, SentinelOptions};

use crate::connections::{ConnectionId, Connections};
use crate::event::{Event, Observer};
use crate::time::{Moment, Periods};

/// What the Sentinel asks of the runtime, in order.
#[derive(Debug)]
pub enum Action {
    /// Answer with `Connections::connected` or `Connections::output_failed`.
    Dial(ConnectionId, Endpoint),
    /// Also gives up dialling.
    Close(ConnectionId),
    /// Make this durable in the configuration file, and call `Sentinel::saved`. No byte may leave
    /// meanwhile.
    Save(Box<SentinelFile>),
    Log(LogLine),
    Exit(Exit),
}

pub(crate) struct Context {
    pub(crate) id: SentinelId,
    pub(crate) epoch: Epoch,
    pub(crate) config: Config,
    pub(crate) bugs: Bugs,
    pub(crate) profile: Profile,
    pub(crate) options: SentinelOptions,
    pub(crate) periods: Periods,
    pub(crate) now: Moment,
    /// While its sense of time is in doubt, it watches but does not act.
    pub(crate) tilted_at: Option<Moment>,
    /// The file is behind, and is written before any more bytes leave.
    pub(crate) must_save: bool,
    pub(crate) rng: Rng,
    pub(crate) connections: Connections,
    pub(crate) actions: VecDeque<Action>,
    /// Channels and messages that subscribers have yet to get.
    pub(crate) announcements: Vec<(&'static str, String)>,
    pub(crate) observer: Option<Box<dyn Observer>>,
}

impl Context {
    pub(crate) fn dial(&mut self, address: &Endpoint) -> ConnectionId {
        let id = self.connections.open(None);
        self.actions.push_back(Action::Dial(id, address.clone()));
        id
    }

    pub(crate) fn close(&mut self, id: ConnectionId) {
        self.connections.remove(id);
        self.actions.push_back(Action::Close(id));
    }

    /// Takes up an epoch that is later than its own.
    pub(crate) fn learn_epoch(&mut self, epoch: Epoch) {
        if epoch > self.epoch {
            (self.epoch, self.must_save) = (epoch, true);
            self.warn("+new-epoch", epoch);
        }
    }

    /// Logs an event, and publishes it on the channel of its name.
    pub(crate) fn announce(&mut self, level: Level, event: &'static str, text: impl Display) {
        self.log(level, format_args!("{event} {text}"));
        self.announcements.push((event, text.to_string()));
    }

    pub(crate) fn warn(&mut self, event: &'static str, text: impl Display) {
        self.announce(Level::Warning, event, text);
    }

    pub(crate) fn notify(&mut self, event: &'static str, text: impl Display) {
        self.announce(Level::Notice, event, text);
    }

    pub(crate) fn log(&mut self, level: Level, text: impl Display) {
        let shown_at = match level {
            Level::Verbose => LogLevel::Verbose,
            Level::Notice => LogLevel::Notice,
            Level::Warning => LogLevel::Warning,
        };
        if self.config.loglevel <= shown_at {
            let line = LogLine { at: self.now.0, level, as_replica: false, text: text.to_string() };
            self.actions.push_back(Action::Log(line));
        }
    }

    pub(crate) fn emit(&mut self, event: &Event<'_>) {
        if let Some(observer) = &mut self.observer {
            observer.observe(event);
        }
    }
}
