//! The episodes for a `lossless` group. None voids its promise, and many provoke elections.

use std::time::Duration;

use super::{Action, Episode, Name, Schedule};

pub(super) const EPISODES: [(u32, Episode); 22] = [
    (50, |it| it.crash()),
    (35, |it| it.aimed_crash()),
    (20, |it| it.aimed_fault()),
    (15, |it| it.shutdown()),
    (25, |it| it.lose_disk(it.node)),
    (25, |it| it.pause()),
    (15, |it| it.clock()),
    (25, |it| it.disk_fault()),
    (30, |it| it.cut()),
    (25, |it| it.sever()),
    (40, |it| it.provoke_sentinels()),
    (25, |it| it.snapshot()),
    (20, |it| it.command()),
    (35, |it| it.blackout()),
    (45, |it| it.split()),
    (35, |it| it.tangle()),
    (40, |it| it.relay()),
    (15, |it| it.slow_down()),
    (10, |it| it.lose_child()),
    (10, |it| it.rolling_restart()),
    (15, |it| it.flap()),
    // An election takes longer than most episodes.
    (60, |it| it.now += it.rng.millis(1000..=4000)),
];

impl Schedule<'_> {
    fn processes(&self) -> Vec<Name> {
        [self.deployment.nodes, self.deployment.sentinels].concat()
    }

    fn long_enough_to_elect(&mut self) -> Duration {
        self.rng.millis(1000..=6000)
    }

    pub(super) fn lose_disk(&mut self, node: Name) {
        let at = self.outage(node, Action::Kill(node));
        self.add(at, Action::WipeDisk(node));
    }

    /// Torn power cuts of all nodes at once, and sometimes of the Sentinels too.
    fn blackout(&mut self) {
        let struck =
            if self.rng.chance(30) { self.processes() } else { self.deployment.nodes.into() };
        let free = struck.iter().filter_map(|process| self.free_at.get(process).copied());
        self.now = free.fold(self.now, Duration::max);
        for process in struck {
            self.outage(process, Action::TornPowerOff(process));
        }
    }

    /// Two sides that do not hear each other.
    fn split(&mut self) {
        let (left, right): (Vec<_>, Vec<_>) =
            self.processes().into_iter().partition(|_| self.rng.chance(40));
        self.cut_pairs(left.iter().flat_map(|a| right.iter().map(move |b| [*a, *b])).collect());
    }

    /// The episode's node loses most of its links, so the others disagree on whether it is down.
    fn tangle(&mut self) {
        let pairs = self.others(self.node).into_iter().map(|other| [self.node, other]);
        let pairs = pairs.collect::<Vec<_>>().into_iter().filter(|_| self.rng.chance(70)).collect();
        self.cut_pairs(pairs);
    }

    fn cut_pairs(&mut self, pairs: Vec<[Name; 2]>) {
        let healed = self.now + self.long_enough_to_elect();
        for ends in pairs {
            self.add(self.now, Action::Cut(ends));
            self.add(healed, Action::Heal(ends));
        }
    }

    /// One node after another is away, and each leaves as the last comes back.
    fn relay(&mut self) {
        for _ in 0..2 + self.rng.below(3) {
            let from = self.now;
            self.now = from + self.long_enough_to_elect();
            self.add(from, Action::Isolate(self.node));
            self.add(self.now, Action::HealAll);
            self.node = self.rng.pick(self.deployment.nodes);
        }
    }

    /// Writes must resume even if a node and a Sentinel never come back.
    pub(super) fn lose_a_minority(&mut self) {
        let last = self.timed.iter().map(|(at, _)| *at).fold(self.now, Duration::max);
        self.now = last + self.rng.millis(20..=1000);
        for kind in [self.deployment.nodes, self.deployment.sentinels] {
            if self.rng.chance(30) {
                let process = self.rng.pick(kind);
                let fault = match self.rng.chance(50) {
                    true => Action::PowerOff(process),
                    false => Action::Isolate(process),
                };
                self.add(self.now, fault);
            }
        }
    }
}
