//! What the Sentinels did, and the two rules that they must keep in doing it.

mod fitness;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use lastwrite_base::Endpoint;
use lastwrite_config::Epoch;
use lastwrite_scenario::{Action, NodeId, Scenario};
use lastwrite_sentinel::{Candidate, Event};
use lastwrite_verdict::words::seconds;
use lastwrite_verdict::{Excuse, Promise};

use super::Ledger;

/// How long a Sentinel stands aside after a step of its clock or a pause.
pub(crate) const TILT: Duration = Duration::from_secs(30);
/// A replica must have answered `PING` this recently, and `INFO` too if the master is down.
const FRESH: Duration = Duration::from_secs(5);
const INFO_FRESH_WHILE_MASTER_IS_UP: Duration = Duration::from_secs(30);
/// Its link may have been down for this many `down-after` periods longer than the master has.
const STALE_AFTER_PERIODS: u32 = 10;

#[derive(Default)]
pub(crate) struct Failovers {
    sentinels: Vec<NodeId>,
    down_after: Duration,
    /// A reply may be this old when it arrives, if nothing is in its way.
    slowest_reply: Duration,
    leaders: BTreeMap<Epoch, NodeId>,
    /// A step has made a Sentinel forget its vote or the other voters.
    are_votes_void: bool,
    /// A step has changed the periods that the choice of a replica rests on.
    are_periods_changed: bool,
    /// A step has changed either of those, or whom a Sentinel watches and when it acts.
    pub(crate) has_changed_rules: bool,
    /// When a Sentinel last changed a node's role.
    pub(crate) last_order: Duration,
    /// When a Sentinel first promoted a node, which lets all of them try again at once.
    pub(crate) first_promotion: Option<Duration>,
    /// When each Sentinel last went into TILT.
    tilts: BTreeMap<NodeId, Duration>,
    pub(crate) decisions: Vec<Decided>,
}

pub(crate) struct Decided {
    pub(crate) sentinel: NodeId,
    pub(crate) at: Duration,
    pub(crate) decision: Decision,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Decision {
    Elected,
    NotElected,
    /// It leads a failover at an operator's word.
    Forced,
    NoFitReplica,
}

impl Decision {
    fn of(event: &Event<'_>) -> Option<Self> {
        match event {
            Event::Leading { by_vote: true, .. } => Some(Self::Elected),
            Event::Leading { by_vote: false, .. } => Some(Self::Forced),
            Event::NotElected { .. } => Some(Self::NotElected),
            Event::Chose { replica: None, .. } => Some(Self::NoFitReplica),
            _ => None,
        }
    }
}

impl Failovers {
    pub(super) fn new(scenario: &Scenario) -> Self {
        let down_after = scenario.sentinel.as_ref().map(|spec| spec.options.down_after);
        let (sentinels, down_after) =
            (scenario.sentinels().collect(), down_after.unwrap_or_default());
        let slowest_reply =
            *scenario.network.latency.end() + *scenario.disk.fsync.end() + scenario.tick;
        Self { sentinels, down_after, slowest_reply, ..Self::default() }
    }

    pub(crate) fn is_sentinel(&self, node: NodeId) -> bool {
        self.sentinels.contains(&node)
    }

    pub(crate) fn last_tilt(&self) -> Option<Duration> {
        self.tilts.values().max().copied()
    }

    fn has_led(&self, sentinel: NodeId) -> bool {
        let leads = |it: &Decided| matches!(it.decision, Decision::Elected | Decision::Forced);
        self.decisions.iter().any(|it| it.sentinel == sentinel && leads(it))
    }

    pub(super) fn act(&mut self, action: &Action) {
        match action {
            Action::WipeDisk(node) if self.is_sentinel(*node) => self.are_votes_void = true,
            Action::Send { node, command, .. } if self.is_sentinel(*node) => {
                let has = |words: &[&str]| {
                    let is = |it: &[u8]| {
                        words.iter().any(|word| it.eq_ignore_ascii_case(word.as_bytes()))
                    };
                    command.iter().any(|it| is(it))
                };
                self.are_votes_void |= has(&["reset", "monitor"]);
                self.are_periods_changed |= has(&["debug", "monitor", "down-after-milliseconds"]);
                self.has_changed_rules |= has(&["remove", "failover-timeout", "quorum"]);
            }
            _ => {}
        }
        self.has_changed_rules |= self.are_votes_void || self.are_periods_changed;
    }

    /// Why the rules leave a replica out, if they do.
    fn unfit(&self, it: &Candidate, master_down_for: Option<Duration>) -> Option<&'static str> {
        let info_fresh = master_down_for.map_or(INFO_FRESH_WHILE_MASTER_IS_UP, |_| FRESH);
        let stale = master_down_for.unwrap_or_default() + self.down_after * STALE_AFTER_PERIODS;
        let flaws = [
            (it.priority == 0, "its priority is 0"),
            (it.is_down || !it.is_connected || it.silent_for > FRESH, "it does not answer"),
            (it.info_age > info_fresh, "its INFO is out of date"),
            (it.link_down_for > stale, "it lost its master too long ago"),
        ];
        flaws.into_iter().find(|(has, _)| *has).map(|(_, flaw)| flaw)
    }
}

impl Ledger {
    pub fn observe_sentinel(&mut self, sentinel: NodeId, at: Duration, event: &Event<'_>) {
        let at = self.since_zero(at);
        let decided = Decision::of(event).map(|decision| Decided { sentinel, at, decision });
        self.failovers.decisions.extend(decided);
        let what = match *event {
            Event::FaultStruck(fault) => return self.on_server_fault(sentinel, at, fault),
            Event::Tilted => {
                self.failovers.tilts.insert(sentinel, at);
                "distrusts its clock, and stands aside in TILT mode".to_owned()
            }
            Event::NotElected { epoch } => format!("is not elected in epoch {epoch}"),
            Event::Leading { epoch, by_vote: false } => {
                format!("takes epoch {epoch} without a vote")
            }
            Event::Leading { epoch, by_vote: true } => {
                self.check_election(sentinel, at, epoch);
                format!("finds the master down, and is elected in epoch {epoch}")
            }
            Event::Chose { replica, among, master_down_for } => {
                let misjudged = || self.misjudgement(at, replica?, among, master_down_for);
                match self.selection_error(replica, among, master_down_for).or_else(misjudged) {
                    Some(_) if self.failovers.are_periods_changed => {
                        self.excuse(Promise::Selection, Excuse::PromiseVoided)
                    }
                    Some(error) => self.violate(Promise::Selection, sentinel, at, &error),
                    None => self.uphold(Promise::Selection),
                }
                let None = replica else { return };
                "finds no replica fit to promote".to_owned()
            }
            Event::Ordered { node, master } => {
                self.failovers.last_order = at;
                if master.is_none() {
                    self.failovers.first_promotion.get_or_insert(at);
                }
                if let Some(error) = master.and_then(|_| self.hasty_demotion(sentinel, at, node)) {
                    self.violate(Promise::Selection, sentinel, at, &error);
                }
                match master.map(|master| self.name_at(master)) {
                    None => format!("promotes {}", self.name_at(node)),
                    Some(master) => format!("tells {} to follow {master}", self.name_at(node)),
                }
            }
        };
        if self.zero.is_some() {
            self.note(sentinel, at, &what);
        }
    }

    fn check_election(&mut self, leader: NodeId, at: Duration, epoch: Epoch) {
        let rival = *self.failovers.leaders.entry(epoch).or_insert(leader);
        let booted = self.nodes[leader.0].boot_config().at;
        // Small steps of its clock may shorten the time, and a restart ends it.
        let is_lasting = |since: &&Duration| booted < **since && at < **since + TILT / 2;
        let tilted = self.failovers.tilts.get(&leader).filter(is_lasting);
        if let Some(since) = tilted.filter(|_| !self.failovers.are_periods_changed) {
            let what = format!("was elected, though it had been in TILT since {}", seconds(*since));
            self.violate(Promise::Election, leader, at, &what);
        } else if rival != leader && self.failovers.are_votes_void {
            self.excuse(Promise::Election, Excuse::PromiseVoided);
        } else if rival != leader {
            let what = format!("was elected in epoch {epoch}, and so was {}", self.name(rival));
            self.violate(Promise::Election, leader, at, &what);
        } else {
            self.uphold(Promise::Election);
        }
    }

    fn selection_error(
        &self,
        chosen: Option<&Endpoint>,
        among: &[Candidate],
        master_down_for: Option<Duration>,
    ) -> Option<String> {
        let unfit = |candidate| self.failovers.unfit(candidate, master_down_for);
        let mut fit = among.iter().filter(|candidate| unfit(candidate).is_none());
        let Some(address) = chosen else {
            return Some(format!(
                "chose no replica, though {} was fit",
                self.name_at(&fit.next()?.address)
            ));
        };
        let name = self.name_at(address);
        let Some(chosen) = among.iter().find(|candidate| candidate.address == *address) else {
            return Some(format!("chose {name}, which it did not know as a replica"));
        };
        if let Some(flaw) = unfit(chosen) {
            return Some(format!("chose {name}, though {flaw}"));
        }
        let rank = |it: &Candidate| (it.priority, Reverse(it.offset), it.run_id.clone());
        let better = fit.find(|other| other.run_id.is_some() && rank(other) < rank(chosen))?;
        Some(format!(
            "chose {name} (priority {}, offset {}) over {} (priority {}, offset {})",
            chosen.priority,
            chosen.offset,
            self.name_at(&better.address),
            better.priority,
            better.offset
        ))
    }

    fn name_at<'a>(&'a self, address: &'a Endpoint) -> &'a str {
        self.find(&address.host).map_or(&address.host, |node| self.name(node))
    }
}
