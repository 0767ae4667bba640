//! All that the ledger knows about one node, across its processes.

use std::net::IpAddr;
use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use lastwrite_config::Config;
use lastwrite_node::{AofOffset, LoadSource};
use lastwrite_scenario::{Damage, NodeId, NodeSpec, Scenario, StoredFile};
use lastwrite_store::Keyspace;
use lastwrite_verdict::Excuse;
use lastwrite_verdict::words::count;

use super::due_snapshots::DueSnapshots;
use super::fingerprint::{Fingerprint, KeyHashes};
use super::histories::KnownHistory;
use super::offers::Offers;
use super::storage::{Files, MarkId, Storage};
use super::upkeep::Upkeep;
use super::{Lineage, NodeHost};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct State {
    pub(crate) fingerprint: Fingerprint,
    pub(crate) lineage: Lineage,
    pub(crate) taint: Option<Taint>,
}

impl State {
    /// This is a real binary without any data.
    pub(super) const UNSEEN: Self =
        Self { fingerprint: Fingerprint::UNSEEN, lineage: Lineage::ROOT, taint: None };

    /// The same data, held by a real binary.
    pub(super) fn unseen(self) -> Self {
        Self { fingerprint: Fingerprint::UNSEEN, ..self }
    }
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

impl Taint {
    pub(crate) fn excuse(self) -> Excuse {
        match self {
            Self::Local => Excuse::LocalWrite,
            Self::Gap => Excuse::TornFile,
            Self::Reported => Excuse::AlreadyReported,
            Self::Damage => Excuse::DamagedFile,
        }
    }
}

/// The time from one load to the next, or to the end of the process. Within it writes only gather.
pub(crate) struct Incarnation {
    pub(crate) load: LoadKind,
    pub(crate) began: Duration,
    pub(crate) marks: Range<usize>,
    pub(crate) end: Option<(Duration, Stop)>,
}

#[derive(Clone, Copy)]
pub(crate) enum LoadKind {
    Boot(Restart),
    /// A full resync came from this node, if it is one of the scenario's.
    Resync(Option<NodeId>),
    /// It has dropped its data for a snapshot that it then could not store or load.
    FailedResync,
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
pub(crate) struct ConfigChange {
    pub(crate) at: Duration,
    pub(crate) config: Config,
    /// The `CONFIG SET`, unless it is a boot's.
    pub(crate) command: Option<Vec<Vec<u8>>>,
}

pub(crate) struct NodeRecord {
    pub(crate) name: String,
    pub(super) host: String,
    /// It has had each of these.
    pub(super) addresses: Vec<IpAddr>,
    /// Whether its disk began with an RDB of unknown contents.
    pub(super) seeded: bool,
    /// The writes in that RDB: the preloaded keys, if it is the file that has them.
    pub(super) seed: Lineage,
    pub(super) key_hashes: KeyHashes,
    pub(super) offers: Offers,
    /// Every state that it has been in, and since when.
    trail: Vec<(Duration, State)>,
    pub(crate) incarnations: Vec<Incarnation>,
    pub(crate) storage: Storage,
    /// There is always at least one.
    pub(crate) configs: Vec<ConfigChange>,
    /// `Some(None)` follows a host that is not in the scenario.
    following: Option<Option<NodeId>>,
    /// Each change of its role, with the master that it follows from then on.
    pub(crate) roles: Vec<(Duration, Option<NodeId>)>,
    pub(crate) promoted: Option<Duration>,
    pub(crate) links: Vec<Link>,
    /// When it dropped a replica for being too far behind.
    pub(crate) overflows: Vec<Duration>,
    /// When a script kept it from its timers.
    pub(crate) script_slices: Vec<Duration>,
    pub(super) history: KnownHistory,
    /// It has a process, which may be paused.
    pub(crate) is_up: bool,
    pub(crate) upkeep: Upkeep,
    pub(crate) due_snapshots: DueSnapshots,
    pub(crate) refused: bool,
    /// It has refused a rollback, and has neither had a link nor been given a role since.
    pub(crate) refuses_resync: bool,
    /// Its disk was wiped, and it has not said since that it counts as a `lossless` member again.
    pub(crate) is_wiped: bool,
    /// Its process is a real binary, whose data nobody can look at.
    pub(crate) is_opaque: bool,
    pub(super) has_changed_program: bool,
    /// A real binary's last boot found an increment torn that was not its last.
    pub(super) has_early_tear: bool,
    /// Its master's snapshot has a format that it does not know, as these words of its log say.
    pub(crate) unreadable_snapshot: Option<String>,
    /// Its data has come by `SYNC`, which tells no position.
    pub(crate) has_no_offset: bool,
    pub(crate) peak_bytes: u64,
    pub(crate) stream_bytes: u64,
}

impl NodeRecord {
    pub(super) fn new(spec: &NodeSpec, site: NodeHost, scenario: &Scenario) -> Self {
        let mut trail =
            Vec::with_capacity(if spec.is_sentinel() { 1 } else { scenario.expected_writes() });
        trail.push((Duration::ZERO, State::default()));
        Self {
            name: spec.name.clone(),
            host: site.host,
            addresses: Vec::new(),
            seeded: spec.rdb.is_some(),
            seed: Lineage::default(),
            key_hashes: KeyHashes::new(scenario.server),
            offers: Offers::new(scenario),
            trail,
            incarnations: Vec::new(),
            storage: Storage::new(site.disk),
            configs: vec![ConfigChange {
                at: Duration::ZERO,
                config: spec.config.clone(),
                command: None,
            }],
            following: None,
            roles: Vec::new(),
            promoted: None,
            links: Vec::new(),
            overflows: Vec::new(),
            script_slices: Vec::new(),
            history: KnownHistory::default(),
            is_up: false,
            upkeep: Upkeep::default(),
            due_snapshots: DueSnapshots::default(),
            refused: false,
            refuses_resync: false,
            is_wiped: false,
            is_opaque: false,
            has_changed_program: false,
            has_early_tear: false,
            unreadable_snapshot: None,
            has_no_offset: false,
            peak_bytes: 0,
            stream_bytes: 0,
        }
    }

    pub(crate) fn config(&self) -> &Config {
        &self.configs[self.configs.len() - 1].config
    }

    /// What its last process started with. A `CONFIG SET` during the boot does not change what it loads.
    pub(crate) fn boot_config(&self) -> &ConfigChange {
        self.configs.iter().rfind(|change| change.command.is_none()).expect("the first is a boot's")
    }

    pub(crate) fn key_count(&self) -> u64 {
        self.key_hashes.key_count()
    }

    /// Gives " (3 keys)", unless that is not known.
    pub(super) fn key_count_in_brackets(&self) -> String {
        let keys = count(self.key_count(), "key");
        if self.is_opaque { String::new() } else { format!(" ({keys})") }
    }

    pub(crate) fn is_replica(&self) -> bool {
        self.following.is_some()
    }

    /// Whether it was a replica at any time in the span.
    pub(crate) fn follows_in(&self, span: RangeInclusive<Duration>) -> bool {
        let later = self.roles.partition_point(|(at, _)| at < span.start());
        let roles = self.roles[later.saturating_sub(1)..].iter();
        // A boot as a master leaves no entry.
        let mut boots = self.configs.iter().filter(|it| it.command.is_none());
        let booted = boots.rfind(|it| it.at < *span.start()).map_or(Duration::ZERO, |it| it.at);
        roles.filter(|(at, _)| (booted..=*span.end()).contains(at)).any(|(_, it)| it.is_some())
    }

    pub(crate) fn first_promotion(&self) -> Option<Duration> {
        self.roles.iter().find(|(_, master)| master.is_none()).map(|(at, _)| *at)
    }

    pub(super) fn note_memory(&mut self, at: Duration, bytes: u64, has_evicted: bool) {
        self.peak_bytes = self.peak_bytes.max(bytes);
        self.upkeep.note_memory(at, bytes, self.config().maxmemory, has_evicted);
    }

    pub(crate) fn master(&self) -> Option<NodeId> {
        self.following.flatten()
    }

    pub(super) fn incarnation(&self) -> usize {
        self.incarnations.len().saturating_sub(1)
    }

    pub(crate) fn mark(&self) -> MarkId {
        MarkId(self.trail.len() - 1)
    }

    pub(crate) fn state(&self) -> State {
        self.state_at(self.mark())
    }

    pub(crate) fn state_at(&self, mark: MarkId) -> State {
        self.trail[mark.0].1
    }

    /// The latest point of the trail that surely had this data, or else that may have had it.
    pub(super) fn find(&self, fingerprint: Fingerprint, from: Option<MarkId>) -> Option<MarkId> {
        let marks = (0..self.trail.len()).map(MarkId);
        let mut alike = marks.filter(|mark| self.state_at(*mark).fingerprint.matches(fingerprint));
        let is_sure = |mark: &MarkId| self.state_at(*mark).fingerprint.covers_all();
        let mut late_enough = alike.clone().filter(|mark| Some(*mark) >= from);
        // Where the elements cannot tell, no later write is taken to have survived.
        (late_enough.clone().rfind(is_sure).or_else(|| late_enough.next()))
            .or_else(|| alike.next_back())
    }

    /// A snapshot will be compared in full, so its state gets the hashes that the budget left out.
    pub(super) fn complete_fingerprint(&mut self, data: &Keyspace) {
        self.key_hashes.complete(data);
        let (_, state) = self.trail.last_mut().expect("a trail has a start");
        state.fingerprint = self.key_hashes.fingerprint();
    }

    /// It neither stops nor loads anything during the span.
    pub(crate) fn keeps_its_data(&self, span: Range<Duration>) -> bool {
        let covers = |it: &Incarnation| it.end.is_none_or(|(end, _)| span.end < end);
        self.incarnations.iter().any(|it| it.began <= span.start && covers(it))
    }

    /// The state that it had reached by a time.
    pub(crate) fn state_by(&self, at: Duration) -> Option<State> {
        let mark = self.incarnations.iter().rev().find_map(|it| self.mark_by(it, at))?;
        Some(self.state_at(mark))
    }

    /// Its last link was granted no earlier than this. A snapshot can arrive long after it was sent.
    pub(crate) fn last_granted_after(&self) -> Duration {
        self.links.iter().nth_back(1).map_or(Duration::ZERO, |link| link.span.end)
    }

    /// An idle node may notice that a time has come only this much later.
    pub(crate) fn longest_tick(&self) -> Duration {
        let slowest = self.configs.iter().map(|change| change.config.hz).min();
        Duration::from_secs(1) / slowest.unwrap_or_default().max(1)
    }

    pub(crate) fn is_linked(&self) -> bool {
        self.links.last().is_some_and(|link| link.span.end == Duration::MAX)
    }

    /// The worst taint from a point of the trail on.
    pub(super) fn taint_since(&self, mark: MarkId) -> Option<Taint> {
        self.trail[mark.0..].iter().filter_map(|(_, state)| state.taint).max()
    }

    /// How far the incarnation had got by a time, if it had begun.
    pub(crate) fn mark_by(&self, incarnation: &Incarnation, at: Duration) -> Option<MarkId> {
        let reached =
            self.trail[incarnation.marks.clone()].partition_point(|(since, _)| *since <= at);
        reached.checked_sub(1).map(|index| MarkId(incarnation.marks.start + index))
    }

    pub(super) fn boot(&mut self, at: Duration, config: &Config) {
        self.configure(ConfigChange { at, config: config.clone(), command: None });
        (self.following, self.is_up) = (None, true);
        self.storage.begin_process();
    }

    /// Follows a `CONFIG SET`. Whether and when the node took it, only the reply can say.
    pub(super) fn reconfigure(&mut self, at: Duration, command: &[Vec<u8>]) {
        if let Some(config) = self.config().after_command(command) {
            self.configure(ConfigChange { at, config, command: Some(command.to_vec()) });
        }
    }

    fn configure(&mut self, change: ConfigChange) {
        let (old, new) = (&self.configs[self.configs.len() - 1].config, &change.config);
        let files = &mut self.storage.files;
        files.rdb.may_be_renamed |= old.dbfilename != new.dbfilename || new.rdb_del_sync_files;
        files.aof.may_be_renamed |=
            old.appendfilename != new.appendfilename || old.appenddirname != new.appenddirname;
        self.configs.push(change);
    }

    pub(super) fn begin_incarnation(&mut self, at: Duration, load: LoadKind, state: State) {
        let stop = if matches!(load, LoadKind::Reload) { Stop::Reload } else { Stop::Resync };
        self.end_incarnation(at, stop);
        self.has_no_offset &= matches!(load, LoadKind::Reload);
        let start = self.trail.len();
        self.incarnations.push(Incarnation { load, began: at, marks: start..start, end: None });
        self.advance(at, state, None);
    }

    fn end_incarnation(&mut self, at: Duration, stop: Stop) {
        if let Some(incarnation) = self.incarnations.last_mut() {
            incarnation.end.get_or_insert((at, stop));
        }
    }

    pub(super) fn advance(&mut self, at: Duration, state: State, logged: Option<AofOffset>) {
        self.trail.push((at, state));
        if let Some(incarnation) = self.incarnations.last_mut() {
            incarnation.marks.end = self.trail.len();
        }
        if let Some(end) = logged {
            self.storage.on_logged(end, self.mark());
        }
    }

    pub(super) fn stop(&mut self, at: Duration, stop: Stop) {
        self.end_incarnation(at, stop);
        self.link_down(at);
        (self.is_up, self.history) = (false, KnownHistory::default());
        self.upkeep.note_unwritten(at, false);
        self.due_snapshots.on_stop(at);
        self.storage.end_process(at, self.boot_config().config.aof_manifest_path());
    }

    pub(super) fn corrupt(&mut self, file: StoredFile, how: Damage) {
        let mark = self.mark();
        self.storage.is_cut_in_use |= (file, how) == (StoredFile::Aof, Damage::Truncate);
        let files = &mut self.storage.files;
        match file {
            StoredFile::Rdb => files.rdb.corrupt(Some(how), mark),
            StoredFile::Aof => files.aof.corrupt(Some(how), mark),
            // Whatever is done to it, the manifest may list other files than the right ones.
            StoredFile::Manifest => files.aof.corrupt(Some(Damage::Garbage), mark),
        }
    }

    pub(super) fn wipe(&mut self) {
        self.is_wiped = true;
        // A snapshot that is being stored may have lost its file without knowing.
        self.storage.snapshots.clear();
        let mark = self.mark();
        self.storage.files.rdb.corrupt(None, mark);
        self.storage.files.aof.corrupt(None, mark);
    }

    pub(super) fn change_role(&mut self, at: Duration, following: Option<Option<NodeId>>) {
        if self.is_replica() && following.is_none() {
            self.promoted = Some(at);
        }
        if self.following != following {
            self.roles.push((at, following.flatten()));
            self.link_down(at);
            self.unreadable_snapshot = None;
        }
        (self.following, self.refuses_resync) = (following, false);
    }

    pub(super) fn link_up(&mut self, at: Duration) {
        self.link_down(at);
        (self.refuses_resync, self.unreadable_snapshot) = (false, None);
        self.links.push(Link { master: self.master(), span: at..Duration::MAX });
    }

    pub(super) fn link_down(&mut self, at: Duration) {
        if let Some(link) = self.links.last_mut() {
            link.span.end = link.span.end.min(at);
        }
    }
}

impl Incarnation {
    pub(crate) fn first(&self) -> MarkId {
        MarkId(self.marks.start)
    }

    pub(crate) fn last(&self) -> MarkId {
        MarkId(self.marks.end - 1)
    }
}
