//! What every part of a Sentinel shares: who it is, the time, and its ways out to the world.

use std::array::from_fn;
use std::collections::VecDeque;
use std::fmt::Display;

use fastrand::Rng;
use lastwrite_base::{Bugs, Endpoint, Exit, Level, LogLine, Profile};
use lastwrite_config::{Config, Epoch, LogLevel, SentinelFile, SentinelId, SentinelOptions};

use crate::connections::{ConnectionId, Connections};
use crate::event::{Event, Observer};
use crate::state_file::StateFile;
use crate::time::{Moment, Periods};

/// What the Sentinel asks of the runtime, in order.
#[derive(Debug)]
pub enum Action {
    /// Answer with `Connections::connected` or `Connections::output_failed`.
    Dial(ConnectionId, Endpoint),
    /// This also gives up dialling.
    Close(ConnectionId),
    /// Make this durable in the configuration file, and call `Sentinel::saved`. No byte may leave
    /// meanwhile.
    Save(Box<SentinelFile>),
    Log(LogLine),
    Exit(Exit),
}

/// What a process starts with.
pub struct Boot {
    pub config: Config,
    pub entropy: [u8; 32],
    pub process_id: u32,
    pub observer: Option<Box<dyn Observer>>,
    /// Only the simulator plants any.
    pub bugs: Bugs,
    pub profile: Profile,
}

pub(crate) struct Context {
    pub(crate) id: SentinelId,
    /// Unlike the id, this is new at every start.
    pub(crate) run_id: SentinelId,
    pub(crate) process_id: u32,
    pub(crate) config: Config,
    pub(crate) bugs: Bugs,
    pub(crate) profile: Profile,
    pub(crate) options: SentinelOptions,
    pub(crate) periods: Periods,
    pub(crate) now: Moment,
    pub(crate) rng: Rng,
    pub(crate) connections: Connections,
    pub(crate) state_file: StateFile,
    epoch: Epoch,
    last_tick: Moment,
    tilted_at: Option<Moment>,
    actions: VecDeque<Action>,
    /// Subscribers have yet to get these channels' messages.
    messages: Vec<(&'static str, String)>,
    observer: Option<Box<dyn Observer>>,
}

impl Context {
    pub(crate) fn new(boot: Boot, file: &SentinelFile, now: Moment) -> Self {
        let Boot { config, entropy, process_id, observer, bugs, profile } = boot;
        let mut rng = Rng::with_seed(u64::from_le_bytes(from_fn(|at| entropy[24 + at])));
        Self {
            id: file.id.clone().unwrap_or_else(|| SentinelId::new(from_fn(|at| entropy[at]))),
            run_id: SentinelId::new(from_fn(|_| rng.u8(..))),
            process_id,
            config,
            bugs,
            profile,
            options: file.options.clone(),
            periods: Periods::default(),
            now,
            rng,
            connections: Connections::default(),
            state_file: StateFile::default(),
            epoch: file.current_epoch,
            last_tick: now,
            tilted_at: None,
            actions: VecDeque::new(),
            messages: Vec::new(),
            observer,
        }
    }

    pub(crate) fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    pub(crate) fn save(&mut self, file: SentinelFile) {
        self.state_file.begin_save(&file);
        self.actions.push_back(Action::Save(Box::new(file)));
    }

    pub(crate) fn exit(&mut self, exit: Exit) {
        self.actions.push_back(Action::Exit(exit));
    }

    pub(crate) fn dial(&mut self, address: &Endpoint) -> ConnectionId {
        let id = self.connections.open(None);
        self.actions.push_back(Action::Dial(id, address.clone()));
        id
    }

    pub(crate) fn close(&mut self, id: ConnectionId) {
        self.connections.remove(id);
        self.actions.push_back(Action::Close(id));
    }

    pub(crate) fn epoch(&self) -> Epoch {
        self.epoch
    }

    /// Takes up an epoch that is later than its own.
    pub(crate) fn learn_epoch(&mut self, epoch: Epoch) {
        if epoch > self.epoch {
            self.epoch = epoch;
            self.state_file.mark_stale();
            self.warn("+new-epoch", epoch);
        }
    }

    /// While its sense of time is in doubt, a Sentinel watches but does not act.
    pub(crate) fn tilted_at(&self) -> Option<Moment> {
        self.tilted_at
    }

    pub(crate) fn check_tilt(&mut self) {
        let (now, last_tick) = (self.now, std::mem::replace(&mut self.last_tick, self.now));
        if now < last_tick || now.since(last_tick) > self.periods.tilt_trigger {
            self.tilted_at = Some(now);
            self.warn("+tilt", "#tilt mode entered");
            self.emit(&Event::Tilted);
        } else if self.tilted_at.take_if(|at| now.since(*at) >= self.periods.tilt).is_some() {
            self.warn("-tilt", "#tilt mode exited");
        }
    }

    pub(crate) fn take_messages(&mut self) -> Vec<(&'static str, String)> {
        std::mem::take(&mut self.messages)
    }

    /// Logs an event, and publishes it on the channel of its name.
    pub(crate) fn publish(&mut self, level: Level, event: &'static str, text: impl Display) {
        self.log(level, format_args!("{event} {text}"));
        self.messages.push((event, text.to_string()));
    }

    pub(crate) fn warn(&mut self, event: &'static str, text: impl Display) {
        self.publish(Level::Warning, event, text);
    }

    pub(crate) fn notify(&mut self, event: &'static str, text: impl Display) {
        self.publish(Level::Notice, event, text);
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
