//! All that the ledger knows about one node, across its processes.

use std::net::IpAddr;
use std::ops::Range;
use std::time::Duration;

use lastwrite_base::Profile;
use lastwrite_config::Config;
use lastwrite_node::{AofOffset, LoadSource};
use lastwrite_scenario::{Damage, NodeId, NodeSpec, StoredFile};

use super::fingerprint::{Fingerprint, Shadow};
use super::storage::{Files, MarkId, Storage};
use super::{Lineage, Site};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct State {
    pub(crate) fingerprint: Fingerprint,
    pub(crate) lineage: Lineage,
    pub(crate) taint: Option<Taint>,
}

/// Why data may differ from what its lineage implies. It passes to every copy of the data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Taint {
    /// A write to a writable replica, or by `DEBUG`.
    Local,
    /// A tear left a gap between two increments.
    Gap,
    /// A violation, which need not be reported again for each write that follows.
    Reported,
    Damage,
}

/// The time from one load to the next, or to the end of the process. Within it writes only gather.
pub(crate) struct Era {
    pub(crate) opening: Opening,
    pub(crate) began: Duration,
    pub(crate) marks: Range<usize>,
    pub(crate) end: Option<(Duration, Stop)>,
}

#[derive(Clone, Copy)]
pub(crate) enum Opening {
    Boot(Restart),
    /// From this node, if it is one of the scenario's.
    Resync(Option<NodeId>),
    /// `DEBUG RELOAD` or `DEBUG LOADAOF`.
    Reload,
}

/// What a boot found.
#[derive(Clone, Copy)]
pub(crate) struct Restart {
    pub(crate) source: LoadSource,
    pub(crate) appendonly: bool,
    pub(crate) files: Files,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    Killed,
    PowerCut,
    ShutDown,
    Failed,
    Resync,
    Reload,
}

/// A time during which a replica applied its master's stream.
pub(crate) struct Link {
    pub(crate) master: Option<NodeId>,
    pub(crate) span: Range<Duration>,
}

/// A configuration that the node booted with, or that a step asked it to take.
pub(crate) struct Setup {
    pub(crate) at: Duration,
    pub(crate) config: Config,
    /// The `CONFIG SET`, unless it is a boot's.
    pub(crate) command: Option<Vec<Vec<u8>>>,
}

pub(crate) struct Record {
    pub(crate) name: String,
    pub(super) host: String,
    pub(super) address: Option<IpAddr>,
    /// Whether its disk began with an RDB of unknown contents.
    pub(super) seeded: bool,
    /// The writes in that RDB: the preloaded keys, if it is the file that has them.
    pub(super) seed: Lineage,
    pub(super) shadow: Shadow,
    /// Every state that it has been in, and since when.
    trail: Vec<(Duration, State)>,
    pub(crate) eras: Vec<Era>,
    pub(crate) storage: Storage,
    /// Never empty.
    pub(crate) setups: Vec<Setup>,
    /// `Some(None)` follows a host that is not in the scenario.
    following: Option<Option<NodeId>>,
    pub(crate) promoted: Option<Duration>,
    pub(crate) links: Vec<Link>,
    pub(crate) refused: bool,
    /// It has refused a rollback, and has neither had a link nor been given a role since.
    pub(crate) holds_out: bool,
    /// Its disk was wiped, and it has not said since that it counts as a `lossless` member again.
    pub(crate) is_blank: bool,
    pub(crate) peak_bytes: u64,
    pub(crate) stream_bytes: u64,
}

impl Record {
    pub(super) fn new(spec: &NodeSpec, site: Site, server: Profile) -> Self {
        Self {
            name: spec.name.clone(),
            host: site.host,
            address: None,
            seeded: spec.rdb.is_some(),
            seed: Lineage::default(),
            shadow: Shadow::new(server),
            trail: vec![(Duration::ZERO, State::default())],
            eras: Vec::new(),
            storage: Storage::new(site.disk),
            setups: vec![Setup { at: Duration::ZERO, config: spec.config.clone(), command: None }],
            following: None,
            promoted: None,
            links: Vec::new(),
            refused: false,
            holds_out: false,
            is_blank: false,
            peak_bytes: 0,
            stream_bytes: 0,
        }
    }

    pub(crate) fn config(&self) -> &Config {
        &self.setups[self.setups.len() - 1].config
    }

    /// What its last process started with. A `CONFIG SET` during the boot does not change what it loads.
    pub(super) fn boot_setup(&self) -> &Setup {
        self.setups.iter().rfind(|setup| setup.command.is_none()).expect("the first is a boot's")
    }

    pub(crate) fn is_replica(&self) -> bool {
        self.following.is_some()
    }

    pub(crate) fn master(&self) -> Option<NodeId> {
        self.following.flatten()
    }

    pub(super) fn era(&self) -> usize {
        self.eras.len().saturating_sub(1)
    }

    pub(super) fn mark(&self) -> MarkId {
        MarkId(self.trail.len() - 1)
    }

    pub(crate) fn state(&self) -> State {
        self.state_at(self.mark())
    }

    pub(crate) fn state_at(&self, mark: MarkId) -> State {
        self.trail[mark.0].1
    }

    /// The latest point of the trail with this data.
    pub(super) fn find(&self, fingerprint: Fingerprint) -> Option<MarkId> {
        self.trail.iter().rposition(|(_, state)| state.fingerprint == fingerprint).map(MarkId)
    }

    /// The worst taint from a point of the trail on.
    pub(super) fn taint_since(&self, mark: MarkId) -> Option<Taint> {
        self.trail[mark.0..].iter().filter_map(|(_, state)| state.taint).max()
    }

    /// How far the era had got by a time, if it had begun.
    pub(crate) fn mark_by(&self, era: &Era, at: Duration) -> Option<MarkId> {
        let reached = self.trail[era.marks.clone()].partition_point(|(since, _)| *since <= at);
        reached.checked_sub(1).map(|index| MarkId(era.marks.start + index))
    }

    pub(super) fn boot(&mut self, at: Duration, config: &Config) {
        self.configure(Setup { at, config: config.clone(), command: None });
        self.following = None;
    }

    /// Follows a `CONFIG SET`. Whether and when the node took it, only the reply can say.
    pub(super) fn reconfigure(&mut self, at: Duration, command: &[Vec<u8>]) {
        if let Some(config) = self.config().after_command(command) {
            self.configure(Setup { at, config, command: Some(command.to_vec()) });
        }
    }

    fn configure(&mut self, setup: Setup) {
        let (old, new) = (&self.setups[self.setups.len() - 1].config, &setup.config);
        let files = &mut self.storage.files;
        files.rdb.astray |= old.dbfilename != new.dbfilename || new.rdb_del_sync_files;
        files.aof.astray |=
            old.appendfilename != new.appendfilename || old.appenddirname != new.appenddirname;
        self.setups.push(setup);
    }

    pub(super) fn open_era(&mut self, at: Duration, opening: Opening, state: State) {
        let stop = if matches!(opening, Opening::Reload) { Stop::Reload } else { Stop::Resync };
        self.close_era(at, stop);
        let start = self.trail.len();
        self.eras.push(Era { opening, began: at, marks: start..start, end: None });
        self.advance(at, state, None);
    }

    fn close_era(&mut self, at: Duration, stop: Stop) {
        if let Some(era) = self.eras.last_mut() {
            era.end.get_or_insert((at, stop));
        }
    }

    pub(super) fn advance(&mut self, at: Duration, state: State, logged: Option<AofOffset>) {
        self.trail.push((at, state));
        if let Some(era) = self.eras.last_mut() {
            era.marks.end = self.trail.len();
        }
        if let Some(end) = logged {
            self.storage.on_logged(end, self.mark());
        }
    }

    pub(super) fn stop(&mut self, at: Duration, stop: Stop) {
        self.close_era(at, stop);
        self.link_down(at);
        self.storage.end_process(at);
    }

    pub(super) fn corrupt(&mut self, file: StoredFile, how: Damage) {
        let mark = self.mark();
        let files = &mut self.storage.files;
        match file {
            StoredFile::Rdb => files.rdb.harm(Some(how), mark),
            StoredFile::Aof => files.aof.harm(Some(how), mark),
            // Whatever is done to it, the manifest may list other files than the right ones.
            StoredFile::Manifest => files.aof.harm(Some(Damage::Garbage), mark),
        }
    }

    pub(super) fn wipe(&mut self) {
        self.is_blank = true;
        let mark = self.mark();
        self.storage.files.rdb.harm(None, mark);
        self.storage.files.aof.harm(None, mark);
    }

    pub(super) fn change_role(&mut self, at: Duration, following: Option<Option<NodeId>>) {
        if self.is_replica() && following.is_none() {
            self.promoted = Some(at);
        }
        if self.following != following {
            self.link_down(at);
        }
        (self.following, self.holds_out) = (following, false);
    }

    pub(super) fn link_up(&mut self, at: Duration) {
        self.link_down(at);
        self.holds_out = false;
        self.links.push(Link { master: self.master(), span: at..Duration::MAX });
    }

    pub(super) fn link_down(&mut self, at: Duration) {
        if let Some(link) = self.links.last_mut() {
            link.span.end = link.span.end.min(at);
        }
    }
}

impl Era {
    pub(crate) fn first(&self) -> MarkId {
        MarkId(self.marks.start)
    }

    pub(crate) fn last(&self) -> MarkId {
        MarkId(self.marks.end - 1)
    }
}
