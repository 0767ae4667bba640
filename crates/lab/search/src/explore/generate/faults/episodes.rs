//! The episodes of any deployment: crashes, faults of disks and links, failovers and commands.

use std::time::Duration;

use lastwrite_base::CrashPoint;
use lastwrite_scenario::builder::{Step, Trigger};
use lastwrite_scenario::{Damage, Named, StoredFile};

use super::{Action, Episode, GAP, LONGEST_AIMED_OUTAGE, Name, Schedule};

/// Each with the share of scenarios, in percent, that may have it.
pub(super) const EPISODES: [(u32, Episode); 24] = [
    (65, |it| it.crash()),
    (50, |it| it.aimed_crash()),
    (30, |it| it.aimed_fault()),
    (25, |it| it.inherit_unsynced()),
    (8, |it| it.change_password()),
    (20, |it| it.shutdown()),
    (10, |it| it.damage()),
    (30, |it| it.flip_under_checksums()),
    (20, |it| it.pause()),
    (15, |it| it.clock()),
    (30, |it| it.disk_fault()),
    (30, |it| it.cut()),
    (45, |it| it.sever()),
    (35, |it| it.failover()),
    (30, |it| it.resync(it.node)),
    (35, |it| it.snapshot()),
    (30, |it| it.command()),
    (15, |it| it.edit()),
    (15, |it| it.slow_down()),
    (25, |it| it.lose_child()),
    (12, |it| it.rolling_restart()),
    (12, |it| it.flap()),
    (20, |it| it.hand_over()),
    (10, |it| it.reload()),
];
const COMMANDS: [&str; 18] = [
    "CLIENT PAUSE 200 WRITE",
    "CLIENT PAUSE 50 ALL",
    "CLIENT PAUSE 500 WRITE",
    "CLIENT KILL TYPE replica",
    "CLIENT KILL TYPE master",
    "CONFIG SET appendonly yes",
    "CONFIG SET appendonly no",
    "CONFIG SET appendfsync always",
    "CONFIG SET appendfsync everysec",
    "CONFIG SET repl-backlog-size 16kb",
    "CONFIG SET repl-diskless-sync no",
    "CONFIG SET aof-use-rdb-preamble no",
    "CLIENT KILL TYPE normal",
    "CLIENT UNPAUSE",
    "BGSAVE SCHEDULE",
    "DEBUG SET-ACTIVE-EXPIRE 0",
    "SAVE",
    "FLUSHALL",
];
/// Commands that change the keys of the first client.
const EDITS: [&str; 6] = [
    "FLUSHALL",
    "FLUSHDB",
    "SWAPDB 0 1",
    "DEL u:3 u:30 u:key:0 u:hash u:count:1",
    "PEXPIRE u:set 300",
    "EVAL \"return redis.call('del', 'u:5', 'u:key:1', 'u:zset')\" 0",
];

impl Schedule<'_> {
    pub(super) fn crash(&mut self) {
        let process = self.process();
        let fault = self.any_crash(process);
        self.outage(process, fault);
    }

    /// Sets background work going. Gives one of its boundaries, and the node that will reach it.
    fn aim(&mut self) -> Option<(Name, CrashPoint)> {
        let point = self.rng.pick(CrashPoint::ALL);
        let mut node =
            if point.name().starts_with("full-sync") { self.replica() } else { self.node };
        let is_senders =
            [CrashPoint::SyncSnapshotTaken, CrashPoint::SyncSending, CrashPoint::SyncSent];
        match (point.name().split('.').next(), self.masters.get(node).copied()) {
            (Some("save"), _) => _ = self.send(node, "BGSAVE"),
            // A replica rewrites its AOF after a full resync.
            (Some("aof-rewrite"), Some(_)) if self.rng.chance(50) => self.resync(node),
            (Some("aof-rewrite"), _) => _ = self.send(node, "BGREWRITEAOF"),
            (_, Some(master)) => {
                self.resync(node);
                node = if is_senders.contains(&point) { master } else { node };
            }
            (_, None) => return None,
        }
        Some((node, point))
    }

    pub(super) fn aimed_crash(&mut self) {
        let Some((node, point)) = self.aim() else { return self.crash() };
        // Mostly the node itself; else the failure of a peer finds it in that state.
        let victim = if self.rng.chance(85) { node } else { self.rng.pick(self.deployment.nodes) };
        let crash = Step(Trigger::When(node, point), self.any_crash(victim));
        let outage = self.rng.millis(10..=LONGEST_AIMED_OUTAGE.as_millis() as u64);
        self.aimed.extend([crash, Step(Trigger::After(outage), Action::Start(victim))]);
    }

    /// A kill leaves unsynced files to the next process, and a power cut shows what it did about them.
    pub(super) fn inherit_unsynced(&mut self) {
        let node = self.node;
        if !self.deployment.has_aof {
            return self.crash();
        }
        let span = self.span();
        let hinder = self.rng.maybe(70, &[Action::FailFsync, Action::StallFsync]);
        hinder.into_iter().for_each(|fault| self.add(self.now, fault(node, span)));
        if self.rng.chance(50) {
            self.now += self.rng.millis(0..=span.as_millis() as u64);
            self.send(node, "BGREWRITEAOF");
        }
        self.now += self.rng.millis(0..=span.as_millis() as u64);
        self.outage(node, Action::Kill(node));
        let longest = self.rng.pick(&[300, 2500]);
        self.now = self.free_at[node] + self.rng.millis(20..=longest);
        let cut = self.rng.pick(&[Action::PowerOff, Action::TornPowerOff])(node);
        self.outage(node, cut);
    }

    /// The node lives on, and must get out of its half-done work by itself.
    pub(super) fn aimed_fault(&mut self) {
        let Some((node, point)) = self.aim() else { return self.disk_fault() };
        let span = self.rng.millis(10..=LONGEST_AIMED_OUTAGE.as_millis() as u64);
        let peer = self.rng.maybe(100, &self.others(node)).map(|peer| [node, peer]);
        // A new name that cannot be fsynced leaves two states of the disk to reckon with.
        let fails_name = point.name().ends_with("renamed") && self.rng.chance(60);
        let (fault, undo) = match (if fails_name { 0 } else { self.rng.below(8) }, peer) {
            (0 | 1, _) => (Action::FailFsync(node, span), Some(Action::Start(node))),
            (2, _) => (Action::FillDisk(node, span), Some(Action::Start(node))),
            (3, _) => (Action::Shutdown(node), Some(Action::Start(node))),
            (4, Some(ends)) => (Action::Sever(ends), Some(Action::Heal(ends))),
            (4 | 5, _) => (Action::StallFsync(node, span), None),
            (6, _) => (Action::KillChild(node), None),
            _ => (Action::Send { to: node, command: self.rng.pick(&COMMANDS) }, None),
        };
        self.aimed.push(Step(Trigger::When(node, point), fault));
        self.aimed.extend(undo.map(|undo| Step(Trigger::After(span), undo)));
        // A retry would soon mend what the fault has left on the disk.
        if self.rng.chance(50) {
            let crash = Step(Trigger::After(self.rng.millis(10..=100)), self.any_crash(node));
            self.aimed.extend([crash, Step(Trigger::After(GAP), Action::Start(node))]);
        }
        self.node = node;
        let at = self.now + self.rng.millis(100..=900);
        self.perhaps_promote(node, at);
    }

    /// An operator may promote a replica whose work has just failed, before it has tried again.
    fn perhaps_promote(&mut self, node: Name, at: Duration) {
        let is_operated = self.deployment.sentinels.is_empty() && self.masters.contains_key(node);
        if is_operated && self.rng.chance(35) {
            self.promote(node, at);
            // The run must last for long enough to show what became of it.
            self.now += Duration::from_secs(3);
            self.add(self.now, Action::HealAll);
        }
    }

    /// What the faults have made of a node's files shows only at a boot.
    pub(super) fn boot_last(&mut self) {
        let last = self.timed.iter().map(|(at, _)| *at).fold(self.now, Duration::max);
        self.now = last + self.rng.millis(20..=1500);
        self.node = self.rng.pick(&[self.node, self.master]);
        let fault = self.any_crash(self.node);
        self.outage(self.node, fault);
    }

    pub(super) fn shutdown(&mut self) {
        let process = self.process();
        self.outage(process, Action::Shutdown(process));
        if !self.deployment.has_aof && process == self.node && self.rng.chance(40) {
            let (_, start) = self.timed.last_mut().expect("an outage ends with a start");
            *start = Action::StartWith { node: process, directive: "appendonly", value: "yes" };
        }
    }

    fn damage(&mut self) {
        let (node, file, how) =
            (self.node, self.rng.pick(StoredFile::ALL), self.rng.pick(Damage::ALL));
        // A node that is running finds out only when it next reads the file.
        let at = if self.rng.chance(70) { self.outage(node, Action::Kill(node)) } else { self.now };
        match self.rng.chance(40) {
            true => self.add(at, Action::WipeDisk(node)),
            false => self.add(at, Action::Corrupt(node, file, how)),
        }
    }

    /// Other damage excuses whatever a boot makes of it, so this kind is drawn more often.
    fn flip_under_checksums(&mut self) {
        let config = &self.deployment.scenario.config;
        if !self.deployment.has_aof || !config.contains_key("aof-checksums") {
            return self.crash();
        }
        let at = self.outage(self.node, Action::Kill(self.node));
        self.add(at, Action::Corrupt(self.node, StoredFile::Aof, Damage::FlipValue));
    }

    pub(super) fn pause(&mut self) {
        let (process, span) = (self.process(), self.span());
        let at = self.occupy(process, span);
        self.add(at, Action::Pause(process));
        self.add(at + span, Action::Resume(process));
    }

    pub(super) fn clock(&mut self) {
        let (process, by) =
            (self.process(), self.rng.pick(&["-3s", "-300ms", "300ms", "3s", "1m"]));
        self.add(self.now, Action::Clock { node: process, by });
    }

    pub(super) fn disk_fault(&mut self) {
        let (process, span) = (self.process(), self.span());
        let fault = self.rng.pick(&[Action::StallFsync, Action::FailFsync, Action::FillDisk])(
            process, span,
        );
        self.add(self.now, fault);
        if !matches!(fault, Action::StallFsync(..)) {
            // Under `always`, it will have exited.
            self.add(self.now + span + GAP, Action::Start(process));
        }
        let over = self.now + span;
        match self.rng.below(10) {
            // A snapshot that begins meanwhile meets writes that the AOF has not taken.
            0..3 => {
                self.now += self.rng.millis(0..=span.as_millis() as u64);
                self.snapshot();
            }
            3..6 if !self.deployment.is_lossless => {
                self.resync(self.node);
                self.perhaps_promote(self.node, over.max(self.now + GAP));
            }
            _ => {}
        }
    }

    pub(super) fn cut(&mut self) {
        let one_way = self.rng.chance(25);
        self.break_links(if one_way { Action::CutOneWay } else { Action::Cut });
    }

    pub(super) fn sever(&mut self) {
        self.break_links(Action::Sever);
    }

    fn failover(&mut self) {
        let (old, sentinels) = (self.master, self.deployment.sentinels);
        if self.masters.is_empty() {
            return self.crash();
        }
        if !sentinels.is_empty() {
            return self.provoke_sentinels();
        }
        let new = self.rng.pick(&self.others(old));
        if self.rng.chance(60) {
            let fault = self.any_crash(old);
            self.outage(old, fault);
        }
        let at = self.now + self.rng.millis(0..=200);
        self.promote(new, at);
    }

    /// Makes all the others follow the node, each a little late.
    pub(super) fn promote(&mut self, new: Name, at: Duration) {
        self.add(at, Action::Promote(new));
        self.masters.clear();
        for node in self.others(new) {
            let late = self.rng.millis(0..=300);
            self.add(at + late, Action::Follow { node, master: new });
            self.masters.insert(node, new);
        }
        (self.master, self.now) = (new, at + Duration::from_millis(300));
    }

    pub(super) fn provoke_sentinels(&mut self) {
        if self.rng.chance(25) {
            let sentinel = self.rng.pick(self.deployment.sentinels);
            let is_coordinated = self.deployment.has_safeguards && self.rng.chance(50);
            let command = match is_coordinated {
                true => "SENTINEL FAILOVER mymaster COORDINATED",
                false => "SENTINEL FAILOVER mymaster",
            };
            let command = self.rng.maybe(10, &["SENTINEL RESET mymaster"]).unwrap_or(command);
            self.send(sentinel, command);
        } else {
            let healed = self.now + self.rng.millis(1000..=4000);
            self.add(self.now, Action::Isolate(self.node));
            self.add(healed, Action::HealAll);
        }
    }

    /// The master, or a Sentinel, is away for longer than a whole failover takes.
    pub(super) fn long_outage(&mut self) {
        let (master, sentinel) = (self.master, self.rng.pick(self.deployment.sentinels));
        let (fault, undo) = match self.rng.below(6) {
            0 => (Action::Isolate(sentinel), Action::HealAll),
            1 => (Action::Cut([sentinel, master]), Action::HealAll),
            2 => (Action::Isolate(master), Action::HealAll),
            3 => (Action::Pause(master), Action::Resume(master)),
            _ => (self.any_crash(master), Action::Start(master)),
        };
        self.add(self.now, fault);
        self.now += self.rng.millis(6000..=11_000);
        self.add(self.now, undo);
        self.now += GAP;
    }

    /// The master's replicas are silent for much longer than `min-replicas-max-lag 1` allows.
    pub(super) fn outlast_lag(&mut self) {
        self.add(self.now, Action::Isolate(self.master));
        self.now += self.rng.millis(4000..=6000);
        self.add(self.now, Action::HealAll);
        self.now += GAP;
    }

    /// A replica that has been a master, however briefly, needs a full resync.
    pub(super) fn resync(&mut self, node: Name) {
        let Some(master) = self.masters.get(node).copied() else { return self.snapshot() };
        if self.deployment.is_lossless {
            return self.lose_disk(node);
        }
        let at = self.send(node, "REPLICAOF NO ONE");
        self.add(at, Action::Follow { node, master });
        self.now = at;
    }

    pub(super) fn snapshot(&mut self) {
        let command = self.rng.pick(&["BGSAVE", "BGREWRITEAOF"]);
        self.send(self.node, command);
    }

    pub(super) fn command(&mut self) {
        self.send_any(&COMMANDS);
    }

    fn edit(&mut self) {
        self.send_any(&EDITS);
    }

    fn send_any(&mut self, commands: &[&'static str]) {
        let command = self.rng.pick(commands);
        let node = if self.rng.chance(50) { self.master } else { self.node };
        self.send(node, command);
    }
}
