//! The steps. They come in episodes, such as a crash and a restart, which overlap and tend to strike
//! the node that was struck last. Every episode ends, so that the nodes are expected to recover,
//! unless the run itself ends in the middle of one.

mod episodes;
mod incidents;
mod lossless;

use std::collections::BTreeMap;
use std::time::Duration;

use lastwrite_scenario::builder::{self, Step, Trigger};

use super::deployment::{Deployment, Name};
use super::rng::Rng;

type Action = builder::Action<'static>;
type Episode = fn(&mut Schedule<'_>);

/// Keeps a step clear of the one before it on the same process.
const GAP: Duration = Duration::from_millis(20);
/// No run is shorter, since a delay must fit into the duration.
const LONGEST_AIMED_OUTAGE: Duration = Duration::from_millis(500);

struct Schedule<'a> {
    rng: &'a mut Rng,
    deployment: &'a Deployment,
    /// When the episode begins, and whom it is about.
    now: Duration,
    node: Name,
    master: Name,
    /// Whom each replica follows, as far as the steps decide that.
    masters: BTreeMap<Name, Name>,
    /// When each process can take a command again.
    free_at: BTreeMap<Name, Duration>,
    timed: Vec<(Duration, Action)>,
    aimed: Vec<Step<'static>>,
}

/// Also gives the duration.
pub(super) fn draw(
    rng: &mut Rng,
    deployment: &Deployment,
    ends_abruptly: bool,
) -> (Vec<Step<'static>>, Duration) {
    let mut episodes = Vec::new();
    let menu: &[_] = if deployment.is_lossless { &lossless::EPISODES } else { &episodes::EPISODES };
    while episodes.is_empty() {
        episodes.extend(menu.iter().filter(|(percent, _)| rng.chance(*percent)).map(|it| it.1));
    }
    let nodes = deployment.nodes;
    let follows = nodes.iter().zip(&deployment.masters);
    let mut schedule = Schedule {
        now: rng.millis(100..=1500),
        node: rng.pick(nodes),
        master: nodes[0],
        masters: follows.filter_map(|(node, master)| Some((*node, nodes[(*master)?]))).collect(),
        rng,
        deployment,
        free_at: BTreeMap::new(),
        timed: Vec::new(),
        aimed: Vec::new(),
    };
    if deployment.has_plain_sentinels() && schedule.rng.chance(40) {
        schedule.long_outage();
    }
    if deployment.scenario.config.contains_key("min-replicas-to-write") && schedule.rng.chance(40) {
        schedule.outlast_lag();
    }
    for _ in 0..=schedule.rng.below(7) {
        schedule.rng.pick(&episodes)(&mut schedule);
        schedule.move_on();
    }
    if schedule.rng.chance(35) {
        schedule.boot_last();
    }
    if deployment.is_lossless {
        schedule.lose_a_minority();
    }
    schedule.finish(ends_abruptly)
}

impl Schedule<'_> {
    fn move_on(&mut self) {
        let longest = self.rng.pick(&[20, 300, 1500]);
        self.now += self.rng.millis(0..=longest);
        if self.rng.chance(50) {
            self.node = self.rng.pick(self.deployment.nodes);
        }
    }

    fn finish(mut self, ends_abruptly: bool) -> (Vec<Step<'static>>, Duration) {
        self.timed.sort_by_key(|(at, _)| *at);
        let last = self.timed.last().map_or(self.now, |(at, _)| *at);
        let to_fail_over =
            Duration::from_secs(if self.deployment.sentinels.is_empty() { 0 } else { 3 });
        let mut duration = last + to_fail_over + self.rng.millis(1200..=2000);
        if ends_abruptly {
            let times: Vec<_> = self.timed.iter().map(|(at, _)| *at).chain([last]).collect();
            let longest = self.rng.pick(&[0, 20, 300, 1500]);
            duration =
                LONGEST_AIMED_OUTAGE.max(self.rng.pick(&times) + self.rng.millis(0..=longest));
            self.timed.retain(|(at, _)| *at <= duration);
        }
        let timed = self.timed.into_iter().map(|(at, action)| Step(Trigger::At(at), action));
        (timed.chain(self.aimed).collect(), duration)
    }

    fn add(&mut self, at: Duration, step: Action) {
        self.timed.push((at, step));
    }

    fn span(&mut self) -> Duration {
        let longest = self.rng.pick(&[100, 700, 700, 3500]);
        self.rng.millis(10..=longest)
    }

    /// The episode's node, or now and then a Sentinel.
    fn process(&mut self) -> Name {
        let sentinels = self.deployment.sentinels;
        if !sentinels.is_empty() && self.rng.chance(35) {
            self.rng.pick(sentinels)
        } else {
            self.node
        }
    }

    /// The episode's node if it is a replica, or else any replica that there is.
    fn replica(&mut self) -> Name {
        let replicas = Vec::from_iter(self.masters.keys().copied());
        let other = self.rng.maybe(100, &replicas).filter(|_| !replicas.contains(&self.node));
        other.unwrap_or(self.node)
    }

    /// Reserves a process for a span from the first time that it is free.
    fn occupy(&mut self, process: Name, span: Duration) -> Duration {
        let free_at = self.free_at.entry(process).or_default();
        let from = self.now.max(*free_at);
        *free_at = from + span + GAP;
        from
    }

    fn send(&mut self, process: Name, command: &'static str) -> Duration {
        let at = self.occupy(process, Duration::ZERO);
        self.add(at, Action::Send { to: process, command });
        at
    }

    /// Takes a process down, and starts it again. Gives the time at which it goes down.
    fn outage(&mut self, process: Name, step: Action) -> Duration {
        let span = self.span();
        let at = self.occupy(process, span);
        self.add(at, step);
        let start = match self.deployment.scenario.network.hostnames.is_some()
            && self.rng.chance(40)
        {
            true => {
                Action::StartElsewhere { node: process, resolves: self.rng.pick(&["0s", "500ms"]) }
            }
            false => Action::Start(process),
        };
        self.add(at + span, start);
        at
    }

    fn any_crash(&mut self, process: Name) -> Action {
        self.rng.pick(&[Action::Kill, Action::PowerOff, Action::TornPowerOff])(process)
    }

    fn others(&self, process: Name) -> Vec<Name> {
        let Deployment { nodes, sentinels, .. } = self.deployment;
        nodes.iter().chain(*sentinels).copied().filter(|other| *other != process).collect()
    }

    /// Breaks the link to one peer, or to all.
    fn break_links(&mut self, step: fn([Name; 2]) -> Action) {
        let process = self.process();
        let mut peers = self.others(process);
        if !peers.is_empty() && self.rng.chance(50) {
            peers = vec![self.rng.pick(&peers)];
        }
        let span = self.span();
        for peer in peers {
            let healed = self.now + span + self.rng.millis(0..=30);
            self.add(self.now, step([process, peer]));
            self.add(healed, Action::Heal([process, peer]));
        }
    }
}
