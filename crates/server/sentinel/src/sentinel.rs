//! The Sentinel: its parts, and the calls through which the runtime drives them.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use lastwrite_base::{Exit, Level, Now, Quirk, Uptime};
use lastwrite_config::SentinelFile;

use crate::clients::{self, Clients};
use crate::connections::{ConnectionId, Connections};
use crate::context::{Action, Boot, Context};
use crate::event::Event;
use crate::group::Group;
use crate::hello::Hello;
use crate::time::Moment;

const NOT_SAVED: &str = "WARNING: Sentinel was not able to save the new configuration on disk!!!";

/// The runtime repeats these steps. No byte leaves before the third, so no vote is told before it
/// is on disk.
///
/// 1. It calls [`Self::advance`].
/// 2. It carries out each [`Self::poll_action`], and answers a save with [`Self::saved`].
/// 3. It writes what [`Self::connections`] have to send.
/// 4. It waits for [`Self::next_deadline`], for input, or for a client ([`Self::accepted`]).
pub struct Sentinel {
    pub(crate) cx: Context,
    pub(crate) groups: BTreeMap<String, Group>,
    pub(crate) clients: Clients,
    pub(crate) uptime: Uptime,
    next_tick: Uptime,
}

impl Sentinel {
    pub fn new(mut boot: Boot, now: Now) -> Self {
        let file = boot.config.sentinel.take().unwrap_or_default();
        let mut cx = Context::new(boot, &file, Moment(now.wall));
        let groups = file.groups.into_iter().filter_map(|(name, record)| {
            Some((name.clone(), Group::new(name, record.master.clone()?, record, &mut cx)))
        });
        let (groups, uptime) = (groups.collect(), now.uptime);
        Self { cx, groups, clients: Clients::default(), uptime, next_tick: uptime }
    }

    /// Does all that can be done at `now`.
    pub fn advance(&mut self, now: Now) {
        assert!(!self.cx.state_file.is_saving(), "a turn begins during a save");
        (self.cx.now, self.uptime) = (Moment(now.wall), now.uptime);
        let is_tick = now.uptime >= self.next_tick;
        // This comes before any reply is believed, since a reply may have waited through a pause.
        if is_tick {
            self.cx.check_tilt();
        }
        self.read_replies();
        clients::serve(self);
        if is_tick {
            self.tick();
        }
        self.clients.deliver_messages(&mut self.cx);
        if self.cx.state_file.is_stale() {
            self.groups.values().for_each(|group| group.assert_invariants(&self.cx));
            self.cx.save(self.file());
        }
    }

    pub fn poll_action(&mut self) -> Option<Action> {
        self.cx.poll_action()
    }

    /// When to `advance` if nothing else happens first.
    pub fn next_deadline(&self) -> Uptime {
        if self.cx.connections.any_ready() { self.uptime } else { self.next_tick }
    }

    pub fn connections(&mut self) -> &mut Connections {
        &mut self.cx.connections
    }

    pub fn accepted(&mut self, peer: SocketAddr, local: SocketAddr) -> ConnectionId {
        self.clients.open(peer, local, &mut self.cx)
    }

    /// Takes the result of the last `Action::Save`.
    pub fn saved(&mut self, result: io::Result<()>) {
        let cx = &mut self.cx;
        let is_booting = !cx.state_file.was_ever_saved();
        cx.state_file.end_save(result.is_ok());
        match &result {
            Ok(()) => {
                self.groups.values_mut().for_each(|group| _ = group.release_vote());
                cx.log(Level::Notice, "Sentinel new configuration saved on disk");
                if is_booting {
                    cx.log(Level::Notice, format!("Sentinel ID is {}", cx.id));
                }
            }
            Err(error) if cx.profile.has(Quirk::UnsavedVote) => {
                cx.log(Level::Warning, format_args!("{NOT_SAVED}: {error}"));
                for group in self.groups.values_mut() {
                    if group.release_vote() {
                        cx.emit(&Event::FaultStruck(Quirk::UnsavedVote));
                    }
                }
            }
            Err(error) if is_booting => {
                let file = cx.config.file.clone().unwrap_or_default();
                let file = file.display();
                let why =
                    format!("Sentinel config file {file} is not writable: {error}. Exiting...");
                cx.log(Level::Warning, &why);
                cx.exit(Exit::RefusedToBoot(why));
            }
            Err(error) => {
                let warning = format!("{NOT_SAVED}: {error}. It casts no vote until it can.");
                cx.log(Level::Warning, warning);
            }
        }
        clients::answer_after_save(self, result.is_ok());
    }

    /// Answers SIGTERM or `SHUTDOWN`. The file is always up to date.
    pub fn terminate(&mut self) {
        self.cx.log(Level::Notice, "User requested shutdown...");
        self.cx.log(Level::Warning, "Sentinel is now ready to exit, bye bye...");
        self.cx.exit(Exit::Clean);
    }

    pub(crate) fn on_hello(&mut self, message: &[u8]) {
        let cx = &mut self.cx;
        if let Some(hello) = Hello::parse(message)
            && hello.id != cx.id
            && [&hello.address, &hello.master].iter().all(|at| cx.options.admits(&at.host))
            && let Some(group) = self.groups.get_mut(&hello.group)
        {
            group.on_hello(hello, cx);
        }
    }

    fn read_replies(&mut self) {
        let (cx, mut hellos) = (&mut self.cx, Vec::new());
        self.groups.values_mut().for_each(|group| group.read_replies(&mut hellos, cx));
        hellos.iter().for_each(|hello| self.on_hello(hello));
    }

    /// Each gap is random, so that Sentinels started together do not all ask for votes at once.
    fn tick(&mut self) {
        self.groups.values_mut().for_each(|group| group.tick(&mut self.cx));
        self.next_tick = self.uptime + Duration::from_millis(1000 / self.cx.rng.u64(10..20));
    }

    fn file(&self) -> SentinelFile {
        let groups = self.groups.iter().map(|(name, group)| (name.clone(), group.record()));
        SentinelFile {
            id: Some(self.cx.id.clone()),
            current_epoch: self.cx.epoch(),
            options: self.cx.options.clone(),
            groups: groups.collect(),
        }
    }
}
