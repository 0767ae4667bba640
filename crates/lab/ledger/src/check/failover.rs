//! The Sentinels fail over when they must, neither sooner nor later, and then reunite the nodes.

use std::time::Duration;

use lastwrite_base::Quirk;
use lastwrite_config::{DisklessLoad, GroupOptions};
use lastwrite_scenario::{Action, NodeId, ViolationKind};
use lastwrite_verdict::words::{count, seconds};
use lastwrite_verdict::{Check, Excuse};

use super::CheckedRun;
use super::durability::was_blocked;
use super::progress::{key_delays, may_be_full, may_refuse_pings};
use crate::ledger::{Decision, FaultKind, TILT};

/// A Sentinel sends `PING` at least this often, and asks its peers again after as long.
const PING_PERIOD: Duration = Duration::from_secs(1);
/// On top of `down-after`, it takes a `PING`, a second question to the peers, and some ticks.
const TO_ELECT: Duration = Duration::from_secs(3);
const LONGEST_ELECTION: Duration = Duration::from_secs(10);
/// The leader chooses and promotes in the next two ticks, each up to 200 ms.
const TO_PROMOTE: Duration = Duration::from_secs(1);
/// The leader learns of the promotion by the next `INFO`, and acts in the next tick.
const TO_SEE_A_PROMOTION: Duration = Duration::from_secs(2);
/// A stray node is sent back at the first `INFO` after four hellos, or after `failover-timeout`.
/// One `INFO` before that tells of it, and a link to it may have to be dialled again.
const TO_REUNITE: Duration = Duration::from_secs(10 + 8 + 10 + 5);
/// A Sentinel keeps a silent link for this long.
const SHORTEST_LINK: Duration = Duration::from_secs(15);
/// The round trips and saved files of one phase of a failover, generously counted.
pub(super) const STEPS_IN_A_PHASE: u32 = 16;

/// A `lossless` group has other rules, and a dataset's loads have a pace of their own.
pub(super) fn options<'a>(run: &CheckedRun<'a>) -> Option<&'a GroupOptions> {
    let is_plain = !run.scenario.is_lossless() && run.scenario.dataset.is_none();
    Some(&run.scenario.sentinel.as_ref().filter(|_| is_plain)?.options)
}

/// If a run begins with the loss of the master and nothing else, each phase of the failover is on time.
pub(super) fn pace(run: &CheckedRun) -> Vec<Check> {
    let (master, mut actions) = (run.scenario.first_master(), run.history.actions());
    let Some((options, (step, first))) = options(run).zip(actions.next()) else {
        return Vec::new();
    };
    let (Action::Kill(node)
    | Action::PowerOff { node, .. }
    | Action::Pause(node)
    | Action::Isolate(node)) = *first
    else {
        return Vec::new();
    };
    let quiet_until = actions.next().map_or(run.end, |(step, _)| step.at);
    let was_calm = run.ledger.failovers.decisions.first().is_none_or(|it| step.at < it.at);
    let applies = node == master && was_calm && options.quorum <= run.scenario.sentinels().count();
    let loss = LostMaster { run, options, master, at: step.at, quiet_until };
    Vec::from_iter(applies.then(|| loss.phases().err().unwrap_or(Check::Held)))
}

struct LostMaster<'a> {
    run: &'a CheckedRun<'a>,
    options: &'a GroupOptions,
    master: NodeId,
    at: Duration,
    /// The next step fired then.
    quiet_until: Duration,
}

impl LostMaster<'_> {
    fn phases(&self) -> Result<(), Check> {
        let Self { run, options, master, at, .. } = *self;
        let slack = run.slowest_step() * STEPS_IN_A_PHASE;
        let due = at + options.down_after + TO_ELECT + slack;
        let elected = self.first(Decision::Elected);
        // Only its end shows that an election has failed.
        let shows = due + LONGEST_ELECTION.min(options.failover_timeout) + PING_PERIOD;
        if elected.is_none_or(|it| due < it) {
            return Err(match self.first(Decision::NotElected) {
                Some(_) => Check::Excused(Excuse::SplitVote),
                None => self.late(shows, &format!("no Sentinel was elected by {}", seconds(due))),
            });
        }
        let elected = elected.unwrap_or(due);
        // A master that has come back may be down at once, for its reboot or for a refused rollback.
        let has_rebooted = run.ledger.nodes[master.0]
            .incarnations
            .iter()
            .skip(1)
            .any(|it| (at..=elected).contains(&it.began));
        if !has_rebooted && elected + PING_PERIOD + slack < at + options.down_after {
            let what = format!("a Sentinel was elected at {}, within down-after", seconds(elected));
            return Err(self.violation(ViolationKind::Election, elected, &what));
        }
        let due = elected + TO_PROMOTE + slack;
        let promoted = run.scenario.data_nodes().find_map(|node| {
            Some((node, run.ledger.nodes[node.0].first_promotion().filter(|it| *it <= due)?))
        });
        let Some((new, promoted)) = promoted else {
            return Err(match self.first(Decision::NoFitReplica) {
                Some(_) => Check::Excused(Excuse::Settings),
                None if self.may_be_loading() => Check::Excused(Excuse::Settings),
                None => self.late(due, &format!("no replica was promoted by {}", seconds(due))),
            });
        };
        let mut due = promoted + TO_SEE_A_PROMOTION + options.failover_timeout + slack;
        if run.scenario.server.has(Quirk::LastOrdersDropped) {
            due += TO_REUNITE;
        }
        let is_told = |node: &NodeId| {
            let mut roles = run.ledger.nodes[node.0].roles.iter();
            roles.any(|(since, role)| (promoted..=due).contains(since) && *role != Some(master))
        };
        match watched(run).find(|node| ![master, new].contains(node) && !is_told(node)) {
            None => Ok(()),
            Some(_) if self.may_have_given_up() => Err(Check::Excused(Excuse::Settings)),
            Some(node) => {
                let what = format!("{} still followed it at {}", run.name(node), seconds(due));
                Err(self.late(due, &what))
            }
        }
    }

    /// A short `failover-timeout` can end an attempt before the leader has seen its promotion.
    fn may_have_given_up(&self) -> bool {
        let (timeout, decisions) =
            (self.options.failover_timeout, &self.run.ledger.failovers.decisions);
        let is_tried_again =
            decisions.iter().filter(|it| it.decision == Decision::Elected).count() > 1;
        timeout < PING_PERIOD || (timeout < TO_SEE_A_PROMOTION && is_tried_again)
    }

    /// A replica that was loading from the master's socket takes no order until that times out.
    fn may_be_loading(&self) -> bool {
        watched(self.run).filter(|node| *node != self.master).any(|node| {
            let record = &self.run.ledger.nodes[node.0];
            record.config().repl_diskless_load != DisklessLoad::Disabled
                && record.links.iter().all(|link| !link.span.contains(&self.at))
        })
    }

    fn first(&self, decision: Decision) -> Option<Duration> {
        let mut decisions = self.run.ledger.failovers.decisions.iter();
        decisions.find(|it| it.decision == decision).map(|it| it.at)
    }

    fn late(&self, shows: Duration, what: &str) -> Check {
        let excuses = [
            (self.quiet_until <= shows, Excuse::TooLittleTime),
            (!have_one_password(self.run), Excuse::Settings),
            (self.run.scenario.node_ids().any(|it| may_be_full(self.run, it)), Excuse::Settings),
        ];
        let excuse = Excuse::first_of(excuses).map(Check::Excused);
        excuse.unwrap_or_else(|| self.violation(ViolationKind::Progress, shows, what))
    }

    fn violation(&self, kind: ViolationKind, at: Duration, what: &str) -> Check {
        let (name, lost) = (self.run.name(self.master), seconds(self.at));
        Check::violated(kind, self.master, at, format!("{name} was lost at {lost}, but {what}"))
    }
}

/// While only links have failed, an election takes a quorum without the master, and a majority.
pub(super) fn warrant(run: &CheckedRun) -> Vec<Check> {
    let mut decisions = run.ledger.failovers.decisions.iter();
    let election = decisions.find(|it| it.decision == Decision::Elected);
    let Some((options, election)) = options(run).zip(election) else { return Vec::new() };
    let (master, leader, at) = (run.scenario.first_master(), election.sentinel, election.at);
    let before = || run.history.actions().filter(|(step, _)| step.at <= at);
    let is_about_links = |action: &Action| {
        use Action::{Cut, Heal, HealAll, Isolate, Sever};
        matches!(action, Cut { .. } | Sever(..) | Isolate(_) | Heal(..) | HealAll)
    };
    if !before().all(|(_, action)| is_about_links(action)) {
        return Vec::new();
    }
    // A master that answers slowly seems down with no fault at all.
    if options.down_after < run.slowest_step() * STEPS_IN_A_PHASE
        || was_blocked(run, master, Duration::ZERO, at)
    {
        return vec![Check::Excused(Excuse::Settings)];
    }
    let faults = &run.ledger.faults;
    let link_to = |node: NodeId| move |kind| kind == FaultKind::Link(node.into());
    let misses_master = |it: &NodeId| faults.touched(*it, Duration::ZERO..=at, link_to(master));
    let doubters = run.scenario.sentinels().filter(misses_master).count();
    // No failover began before the first fault, so a link that broke with it has carried no vote.
    let began = before().next().map_or(at, |(step, _)| step.at) + run.scenario.tick;
    let may_vote = |it: &NodeId| !faults.lasts(leader, began..=at, link_to(*it));
    let voters = run.scenario.sentinels().filter(may_vote).count();
    let flaw = if doubters < options.quorum {
        format!("{} had lost the master", count(doubters as u64, "Sentinel"))
    } else if voters <= run.scenario.sentinels().count() / 2 {
        format!("{} could vote for it", count(voters as u64, "Sentinel"))
    } else {
        return vec![Check::Held];
    };
    let detail = format!("at {}, {} was elected, though {flaw}", seconds(at), run.name(leader));
    vec![Check::violated(ViolationKind::Election, leader, at, detail)]
}

/// Long after the last fault, every node that the Sentinels watch follows the master that they name.
pub(super) fn reunion(run: &CheckedRun) -> Vec<Check> {
    let Some((options, read)) = options(run).zip(run.read) else { return Vec::new() };
    let (ledger, master) = (run.ledger, read.node);
    let over = run.scenario.node_ids().map(|node| {
        let vanished = ledger.faults.over_at(node, |kind| kind == FaultKind::Vanished);
        let redialled = vanished.saturating_add(SHORTEST_LINK * u32::from(!vanished.is_zero()));
        ledger.faults.over_at(node, |_| true).max(redialled)
    });
    let last_step = run.history.steps().last().map(|step| step.finished.unwrap_or(step.at));
    let last_decision = ledger.failovers.decisions.last().map(|it| it.at);
    let tilted = ledger.failovers.last_tilt().map(|at| at + TILT);
    let calm = over.chain([last_step, last_decision, tilted].into_iter().flatten());
    let calm = calm.fold(run.outages.over_at(), Duration::max);
    let slack = run.slowest_step() * STEPS_IN_A_PHASE + key_delays(run);
    let enough = TO_REUNITE + options.failover_timeout + slack;
    // A run that ends sooner is not meant to show this, and most do.
    if run.end.saturating_sub(calm) < enough {
        return Vec::new();
    }
    let is_stray = |node: &NodeId| {
        let record = &ledger.nodes[node.0];
        *node != master && record.is_up && record.master() != Some(master)
    };
    let Some(stray) = watched(run).find(is_stray) else { return vec![Check::Held] };
    vec![hindrance(run).map(Check::Excused).unwrap_or_else(|| {
        let (name, master) = (run.name(stray), run.name(master));
        let (end, calm) = (seconds(run.end), seconds(calm));
        let detail = format!(
            "the Sentinels had not made {name} follow {master} by {end}, with nothing in their way since {calm}"
        );
        Check::violated(ViolationKind::Progress, stray, run.end, detail)
    })]
}

/// A failover that is due when the clients stop comes to an end.
pub(super) fn completion(run: &CheckedRun) -> Vec<Check> {
    if options(run).is_none() || !run.is_failover_pending {
        return Vec::new();
    }
    let is_hindered = |node: NodeId| {
        let is_up = |node: NodeId| run.ledger.nodes[node.0].is_up;
        is_up(node) && run.ledger.faults.over_at(node, |_| true) > run.scenario.duration
    };
    let decisions = &run.ledger.failovers.decisions;
    let excuses = [
        (run.scenario.node_ids().any(is_hindered), Excuse::Fault),
        (decisions.iter().any(|it| it.decision == Decision::NoFitReplica), Excuse::Settings),
    ];
    vec![hindrance(run).or(Excuse::first_of(excuses)).map(Check::Excused).unwrap_or_else(|| {
        let detail = format!("the Sentinels had not finished a failover by {}", seconds(run.end));
        Check::violated(ViolationKind::Progress, run.scenario.first_master(), run.end, detail)
    })]
}

/// What can keep the Sentinels from their work for good.
fn hindrance(run: &CheckedRun) -> Option<Excuse> {
    Excuse::first_of([
        (run.ledger.failovers.has_changed_rules, Excuse::PromiseVoided),
        (!have_one_password(run) || run.scenario.has_new_addresses(), Excuse::Settings),
        (run.scenario.node_ids().any(|it| may_be_full(run, it)), Excuse::Settings),
        (run.scenario.data_nodes().any(|it| may_refuse_pings(run, it)), Excuse::Fault),
        (run.scenario.sentinels().any(|it| !run.ledger.nodes[it.0].is_up), Excuse::NoMajority),
    ])
}

/// The Sentinels know the first master and its own replicas from the start.
pub(super) fn watched(run: &CheckedRun) -> impl Iterator<Item = NodeId> {
    let (scenario, master) = (run.scenario, run.scenario.first_master());
    let is_listed = move |node: &NodeId| {
        let spec = scenario.node(*node);
        let links = &run.ledger.nodes[node.0].links;
        let has_synced = links.first().is_some_and(|link| link.span.start.is_zero());
        spec.master == Some(master) && spec.config.replica_announced && has_synced
    };
    [master].into_iter().chain(scenario.data_nodes().filter(is_listed))
}

/// The Sentinels have the first master's password, and no other.
pub(super) fn have_one_password(run: &CheckedRun) -> bool {
    let known = &run.scenario.node(run.scenario.first_master()).config.requirepass;
    let mut configs = run.scenario.data_nodes().flat_map(|it| &run.ledger.nodes[it.0].configs);
    configs.all(|change| change.config.requirepass == *known)
}
