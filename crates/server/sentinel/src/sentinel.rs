//! The Sentinel: its parts, and the calls through which the runtime drives them.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use fastrand::Rng;
use lastwrite_base::{Bugs, Exit, Level, Now, Profile, Quirk, Uptime};
use lastwrite_config::{Config, SentinelFile, SentinelId};

use crate::clients::{self, Clients};
use crate::connections::{ConnectionId, Connections};
use crate::context::{Action, Context};
use crate::event::{Event, Observer};
use crate::group::Group;
use crate::hello::Hello;
use crate::time::{Moment, Periods};

const NOT_SAVED: &str = "WARNING: Sentinel was not able to save the new configuration on disk!!!";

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

pub struct Sentinel {
    pub(crate) context: Context,
    pub(crate) groups: BTreeMap<String, Group>,
    pub(crate) clients: Clients,
    pub(crate) process_id: u32,
    /// Unlike its id, new at every start.
    pub(crate) run_id: SentinelId,
    pub(crate) uptime: Uptime,
    next_tick: Uptime,
    last_tick: Moment,
    has_saved: bool,
}

impl Sentinel {
    pub fn new(
        Boot { mut config, entropy, process_id, observer, bugs, profile }: Boot,
        now: Now,
    ) -> Self {
        let file = config.sentinel.take().unwrap_or_default();
        let mut rng =
            Rng::with_seed(u64::from_le_bytes(std::array::from_fn(|at| entropy[24 + at])));
        let run_id = SentinelId::new(std::array::from_fn(|_| rng.u8(..)));
        let mut context = Context {
            id: file.id.unwrap_or_else(|| SentinelId::new(std::array::from_fn(|at| entropy[at]))),
            epoch: file.current_epoch,
            config,
            options: file.options,
            periods: Periods::default(),
            now: Moment(now.wall),
            tilted_at: None,
            must_save: true,
            rng,
            connections: Connections::default(),
            actions: Default::default(),
            announcements: Vec::new(),
            observer,
            bugs,
            profile,
        };
        let groups = file.groups.into_iter().filter_map(|(name, record)| {
            Some((name.clone(), Group::new(name, record.master.clone()?, record, &mut context)))
        });
        Self {
            groups: groups.collect(),
            clients: Clients::default(),
            process_id,
            run_id,
            uptime: now.uptime,
            next_tick: now.uptime,
            last_tick: context.now,
            has_saved: false,
            context,
        }
    }

    /// Does all that can be done at `now`.
    pub fn advance(&mut self, now: Now) {
        (self.context.now, self.uptime) = (Moment(now.wall), now.uptime);
        let is_tick = now.uptime >= self.next_tick;
        // Before any reply is believed, since it may have waited through a pause.
        if is_tick {
            self.check_time();
        }
        self.listen();
        clients::serve(self);
        if is_tick {
            self.tick();
        }
        self.clients.deliver_announcements(&mut self.context);
        if std::mem::take(&mut self.context.must_save) {
            self.context.actions.push_back(Action::Save(Box::new(self.file())));
        }
    }

    pub fn poll_action(&mut self) -> Option<Action> {
        self.context.actions.pop_front()
    }

    /// When to `advance` if nothing else happens first.
    pub fn next_deadline(&self) -> Uptime {
        if self.context.connections.any_stirred() { self.uptime } else { self.next_tick }
    }

    pub fn connections(&mut self) -> &mut Connections {
        &mut self.context.connections
    }

    pub fn accepted(&mut self, peer: SocketAddr, local: SocketAddr) -> ConnectionId {
        self.clients.open(peer, local, &mut self.context)
    }

    /// How the last `Action::Save` went.
    pub fn saved(&mut self, result: io::Result<()>) {
        let context = &mut self.context;
        match &result {
            Ok(()) => {
                self.groups.values_mut().for_each(|group| group.ballot.is_cast = true);
                context.log(Level::Notice, "Sentinel new configuration saved on disk");
                if !std::mem::replace(&mut self.has_saved, true) {
                    context.log(Level::Notice, format!("Sentinel ID is {}", context.id));
                }
            }
            Err(error) if context.profile.has(Quirk::UnsavedVote) => {
                context.log(Level::Warning, format_args!("{NOT_SAVED}: {error}"));
                for group in self.groups.values_mut().filter(|group| !group.ballot.is_cast) {
                    group.ballot.is_cast = true;
                    context.emit(&Event::FaultStruck(Quirk::UnsavedVote));
                }
            }
            Err(error) if self.has_saved => context.log(
                Level::Warning,
                format_args!("{NOT_SAVED}: {error}. It casts no vote until it can."),
            ),
            Err(error) => {
                let file = context.config.file.clone().unwrap_or_default();
                let why = format!(
                    "Sentinel config file {} is not writable: {error}. Exiting...",
                    file.display()
                );
                context.log(Level::Warning, &why);
                context.actions.push_back(Action::Exit(Exit::RefusedToBoot(why)));
            }
        }
        clients::answer_after_save(self, result.is_ok());
    }

    /// SIGTERM, or `SHUTDOWN`. The file is always up to date.
    pub fn terminate(&mut self) {
        self.context.log(Level::Notice, "User requested shutdown...");
        self.context.log(Level::Warning, "Sentinel is now ready to exit, bye bye...");
        self.context.actions.push_back(Action::Exit(Exit::Clean));
    }

    pub(crate) fn on_hello(&mut self, message: &[u8]) {
        let context = &mut self.context;
        if let Some(hello) = Hello::parse(message)
            && hello.id != context.id
            && [&hello.address, &hello.master].iter().all(|at| context.options.admits(&at.host))
            && let Some(group) = self.groups.get_mut(&hello.group)
        {
            group.on_hello(hello, context);
        }
    }

    fn listen(&mut self) {
        let mut hellos = Vec::new();
        self.groups.values_mut().for_each(|group| group.listen(&mut hellos, &mut self.context));
        hellos.iter().for_each(|hello| self.on_hello(hello));
    }

    fn check_time(&mut self) {
        let context = &mut self.context;
        let last_tick = std::mem::replace(&mut self.last_tick, context.now);
        if context.now < last_tick || context.now.since(last_tick) > context.periods.tilt_trigger {
            context.tilted_at = Some(context.now);
            context.warn("+tilt", "#tilt mode entered");
            context.emit(&Event::Tilted);
        } else if context
            .tilted_at
            .take_if(|at| context.now.since(*at) >= context.periods.tilt)
            .is_some()
        {
            context.warn("-tilt", "#tilt mode exited");
        }
    }

    /// Each gap is random, so that Sentinels started together do not all stand for election at once.
    fn tick(&mut self) {
        self.groups.values_mut().for_each(|group| group.tick(&mut self.context));
        self.next_tick = self.uptime + Duration::from_millis(1000 / self.context.rng.u64(10..20));
    }

    fn file(&self) -> SentinelFile {
        let groups = self.groups.iter().map(|(name, group)| (name.clone(), group.record()));
        SentinelFile {
            id: Some(self.context.id.clone()),
            current_epoch: self.context.epoch,
            options: self.context.options.clone(),
            groups: groups.collect(),
        }
    }
}
