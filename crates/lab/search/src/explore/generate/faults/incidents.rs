//! The episodes that operators meet: what is slow instead of down, what comes and goes, and their
//! own maintenance.

use std::time::Duration;

use lastwrite_base::CrashPoint;
use lastwrite_scenario::builder::{Step, Trigger};

use super::{Action, Schedule};

/// Each node's hand-over, as it is asked for and as it is forced. A master lists its replicas by
/// address, and without a timeout it may rightly wait for ever.
const FAILOVERS_TO: [[&str; 2]; 4] = [
    ["FAILOVER TO 10.0.0.1 6379 TIMEOUT 2000", "FAILOVER TO 10.0.0.1 6379 TIMEOUT 100 FORCE"],
    ["FAILOVER TO 10.0.0.2 6379 TIMEOUT 2000", "FAILOVER TO 10.0.0.2 6379 TIMEOUT 100 FORCE"],
    ["FAILOVER TO 10.0.0.3 6379 TIMEOUT 2000", "FAILOVER TO 10.0.0.3 6379 TIMEOUT 100 FORCE"],
    ["FAILOVER TO 10.0.0.4 6379 TIMEOUT 2000", "FAILOVER TO 10.0.0.4 6379 TIMEOUT 100 FORCE"],
];

impl Schedule<'_> {
    pub(super) fn slow_down(&mut self) {
        let (node, span) = (self.node, self.span());
        let fault = match self.rng.chance(50) {
            true => Action::SlowDisk { node, fsync: self.rng.pick(&["300ms", "2500ms"]), span },
            false => {
                let limit = self.rng.pick(&[["latency", "200ms"], ["bandwidth", "10kb"]]);
                Action::SlowLink { node, limit, span }
            }
        };
        self.add(self.now, fault);
    }

    /// The child of a save, a rewrite or a full sync dies, or cannot start.
    pub(super) fn lose_child(&mut self) {
        let work = [
            (CrashPoint::SaveWriting, Some("BGSAVE")),
            (CrashPoint::RewriteWriting, Some("BGREWRITEAOF")),
            (CrashPoint::SaveWriting, None),
            (CrashPoint::SyncSending, None),
        ];
        let (point, command) = self.rng.pick(&work);
        let replica = self.replica();
        let master = self.masters.get(replica).copied().filter(|_| command.is_none());
        let parent = master.unwrap_or(self.node);
        if self.rng.chance(50) {
            self.aimed.push(Step(Trigger::When(parent, point), Action::KillChild(parent)));
        } else {
            let span = self.span();
            self.add(self.now, Action::FailFork(parent, span));
        }
        match command {
            Some(command) => _ = self.send(parent, command),
            None => self.resync(replica),
        }
    }

    /// Each node in turn is shut down and started, the master last.
    pub(super) fn rolling_restart(&mut self) {
        for node in self.deployment.nodes.iter().rev() {
            self.outage(node, Action::Shutdown(node));
            self.now = self.free_at[node] + self.rng.millis(0..=400);
        }
    }

    /// A node's links break again and again.
    pub(super) fn flap(&mut self) {
        let (down, up) = (self.rng.millis(30..=600), self.rng.millis(10..=400));
        for _ in 0..2 + self.rng.below(3) {
            self.add(self.now, Action::Isolate(self.node));
            self.add(self.now + down, Action::HealAll);
            self.now += down + up;
        }
    }

    /// The master gets `FAILOVER`. The operator then calls it off, or tells the others of its successor.
    pub(super) fn hand_over(&mut self) {
        let (old, nodes) = (self.master, self.deployment.nodes);
        let replicas = (0..nodes.len()).filter(|it| self.masters.get(nodes[*it]) == Some(&old));
        let replicas = Vec::from_iter(replicas);
        if replicas.is_empty() {
            return self.crash();
        }
        let index = self.rng.pick(&replicas);
        let [asked, forced] = FAILOVERS_TO[index];
        let command = self.rng.pick(&[asked, forced, "FAILOVER TIMEOUT 500"]);
        // A replica that is behind makes the master wait for it.
        if self.rng.chance(40) {
            self.node = nodes[index];
            self.pause();
            self.now += Duration::from_millis(30);
        }
        let longest = self.rng.pick(&[700, 700, 3000]);
        self.now = self.send(old, command) + self.rng.millis(20..=longest);
        let at = self.send(old, "FAILOVER ABORT");
        if self.deployment.sentinels.is_empty() {
            let new = if self.rng.chance(75) { nodes[index] } else { old };
            self.promote(new, at);
        }
    }

    /// For a while, a replica has a password that its master does not know.
    pub(super) fn change_password(&mut self) {
        let has_password = self.deployment.scenario.config.contains_key("requirepass");
        self.send(self.node, "CONFIG SET masterauth wrong");
        self.send(self.node, "CLIENT KILL TYPE master");
        let span = self.span();
        self.now += span;
        let right =
            if has_password { "CONFIG SET masterauth drawn" } else { "CONFIG SET masterauth ''" };
        self.send(self.node, right);
    }

    /// A node loads what it has stored, without a restart.
    pub(super) fn reload(&mut self) {
        // A real master then drops the keys that are due, and does not tell its replicas.
        if self.deployment.is_binary {
            return self.snapshot();
        }
        let loads_aof = self.deployment.has_aof && self.node == self.deployment.nodes[0];
        let command =
            if loads_aof && self.rng.chance(50) { "DEBUG LOADAOF" } else { "DEBUG RELOAD" };
        self.send(self.node, command);
    }
}
