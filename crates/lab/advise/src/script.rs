//! The steps of each failure, and how long a run must go on to see its end.

use std::time::Duration;

use lastwrite_config::Fsync;
use lastwrite_scenario::builder::Time;
use toml::Table;

use crate::Failure;
use crate::failures::saves_on_sigterm;
use crate::setup::{SECOND, Setup};

pub(crate) const AWAY: Duration = Duration::from_secs(30);
const STALL: Duration = Duration::from_secs(5);
/// Sentinels take this long to agree on a new master, or to demote an old one that they can reach.
pub(crate) const RECONFIGURING: Duration = Duration::from_secs(13);
/// From missing a master until every Sentinel names its successor.
const SPREADING: Duration = Duration::from_secs(4);
/// A client is writing again this long after it could.
const RECONNECTING: Duration = Duration::from_secs(3);

macro_rules! table {
    ($($key:literal => $value:expr),*) => {
        toml::Table::from_iter([$((String::from($key), toml::Value::from($value))),*])
    };
}
pub(crate) use table;

pub(crate) struct Script {
    /// The first has no trigger yet, and the others count from it.
    pub(crate) steps: Vec<Table>,
    pub(crate) lasts: Duration,
}

pub(crate) fn time(span: Duration) -> String {
    Time(span).to_string()
}

impl Setup {
    pub(crate) fn script(&self, failure: Failure) -> Script {
        let (deployment, names) = (&self.deployment, self.deployment.node_names());
        let master = &*names[0];
        let back = self.silence(failure) + self.work().load + self.recovery(failure);
        let then_start = |steps: &[Table]| ([steps, &self.start_again(&names)].concat(), back);
        let (steps, lasts) = match failure {
            Failure::Kill => then_start(&[table!("kill" => master)]),
            Failure::PowerCut | Failure::PowerCutInSnapshot => {
                then_start(&[table!("power-off" => master)])
            }
            Failure::StalledDisk => then_start(&[
                table!("stall-fsync" => master, "for" => time(STALL + SECOND / 100)),
                table!("after" => time(STALL), "power-off" => master),
            ]),
            Failure::LostVolume => then_start(&[
                table!("kill" => master),
                table!("after" => "0s", "wipe-disk" => master),
            ]),
            Failure::Restart => (self.clean_restart(master, Table::new()), back),
            Failure::RollingRestart => return self.rolling_restart(&names),
            Failure::HostDies => {
                let cut = |it: &String| table!("after" => "0s", "cut" => vec![master, it]);
                let mut steps = Vec::from_iter(names[1..].iter().map(cut));
                steps[0].remove("after");
                steps.push(table!("after" => time(deployment.replica_lag), "power-off" => master));
                steps.extend(self.promotion_by_hand(&names));
                (steps, deployment.replica_lag + self.detection() + self.recovery(failure))
            }
            Failure::Partition => return self.partition(&names),
            Failure::ReplicaAway => {
                let sever = table!("sever" => vec![master, &names[1]], "for" => time(AWAY));
                (vec![sever], AWAY + self.resync() + RECONNECTING)
            }
            Failure::MemoryFull => (Vec::new(), SECOND * 14),
        };
        Script { steps, lasts }
    }

    /// Sentinels cost much time, so they are left out of a run in which they would only look on.
    pub(crate) fn needs_sentinels(&self, failure: Failure) -> bool {
        let (config, deployment) = (&self.master, &self.deployment);
        // After a power cut, TCP may stay silent for as long again.
        let missed_for = self.silence(failure) + deployment.restart_time + SECOND * 2;
        let has_failover = match failure {
            Failure::Partition | Failure::HostDies | Failure::RollingRestart => true,
            Failure::ReplicaAway | Failure::MemoryFull => false,
            _ => {
                missed_for >= deployment.watch.down_after
                    || deployment.watch.reboot_down_after.is_some()
                    || config.replica_refuse_rollback
            }
        };
        deployment.sentinels > 0 && (has_failover || config.lossless)
    }

    /// For how long the master may give no answer.
    fn silence(&self, failure: Failure) -> Duration {
        let saving = self.work().save * saves_on_sigterm(&self.master).into();
        self.deployment.restart_time
            + match failure {
                Failure::StalledDisk => STALL,
                Failure::Restart | Failure::RollingRestart => saving + self.deployment.fsync * 3,
                _ => Duration::ZERO,
            }
    }

    /// A Cluster's nodes may need half a timeout more to tell each other.
    fn detection(&self) -> Duration {
        let down_after = self.deployment.watch.down_after;
        down_after + down_after / 2 * self.deployment.shards.is_some().into()
    }

    fn resync(&self) -> Duration {
        self.master.repl_diskless_sync_delay
            + self.work().sync
            + self.deployment.fsync * 8
            + SECOND * 2
    }

    /// From when a master is there again until its client is done with the failure.
    fn recovery(&self, failure: Failure) -> Duration {
        let (config, deployment) = (&self.master, &self.deployment);
        let may_fail_over = self.needs_sentinels(failure) || deployment.shards.is_some();
        let is_refused = config.lossless || config.replica_refuse_rollback;
        let is_replaced = matches!(failure, Failure::HostDies | Failure::Partition);
        // A replica that follows the new master needs no full sync.
        let has_spare = is_replaced && deployment.replicas > config.min_replicas_to_write.max(1);
        let reconfiguring = match failure {
            Failure::HostDies => SPREADING,
            _ => RECONFIGURING * may_fail_over.into(),
        };
        let electing = self.detection() * (is_refused && !is_replaced).into();
        let syncing = self.resync() * 3 / 2 * (self.needs_a_replica() && !has_spare).into();
        RECONNECTING
            + deployment.fsync * 6
            + (reconfiguring + electing).max(syncing + reconfiguring / 2)
    }

    /// An operator replaces a master that is down for too long, and has it return as a replica.
    fn start_again(&self, names: &[String]) -> Vec<Table> {
        let (deployment, master) = (&self.deployment, &*names[0]);
        let (mut steps, mut wait) = (Vec::new(), deployment.restart_time);
        let is_by_hand = deployment.replicas > 0 && !deployment.fails_over_by_itself();
        if is_by_hand && wait > deployment.watch.down_after {
            steps = self.promotion_by_hand(names);
            steps.push(table!("after" => "0s", "follow" => vec![master, &names[1]]));
            wait -= deployment.watch.down_after;
        }
        steps.push(table!("after" => time(wait), "start" => master));
        steps
    }

    /// Whether the master may come back either before its failover, or in the middle of it.
    pub(crate) fn races_a_failover(&self, failure: Failure) -> bool {
        let (config, deployment) = (&self.master, &self.deployment);
        let is_blocked = config.appendonly && config.appendfsync == Fsync::Always;
        let (silence, redialling) = match failure {
            Failure::Kill | Failure::LostVolume | Failure::Restart => {
                (self.silence(failure), Duration::ZERO)
            }
            Failure::StalledDisk if is_blocked => (self.silence(failure), deployment.restart_time),
            Failure::StalledDisk | Failure::PowerCut | Failure::PowerCutInSnapshot => {
                (deployment.restart_time, deployment.restart_time)
            }
            _ => return false,
        };
        deployment.fails_over_by_itself()
            && !config.lossless
            && silence + redialling + SECOND > deployment.watch.down_after
            && silence < self.detection() + SPREADING
    }

    /// Gives this deployment, and after it any in which the master surely wins that race.
    pub(crate) fn outcomes(&self, failure: Failure) -> Vec<Self> {
        let mut all = vec![self.clone()];
        if self.races_a_failover(failure)
            && self.silence(failure) < self.detection() + SPREADING / 2
        {
            all.push(self.clone());
            all[1].deployment.watch.down_after += self.silence(failure) * 2 + SPREADING;
        }
        all
    }

    fn clean_restart(&self, node: &str, mut trigger: Table) -> Vec<Table> {
        let (down, restart) = (format!("{node}: down"), time(self.deployment.restart_time));
        trigger.extend(table!("shutdown" => node));
        vec![trigger, table!("once" => down, "after" => restart, "start" => node)]
    }

    /// One replica stands for them all.
    fn rolling_restart(&self, names: &[String]) -> Script {
        let (deployment, failure) = (&self.deployment, Failure::RollingRestart);
        let (master, replica) = (&*names[0], &*names[1]);
        let mut steps = self.clean_restart(replica, Table::new());
        let mut trigger = table!("once" => format!("{replica}: synced"), "after" => "3s");
        if deployment.fails_over_by_itself() {
            let mode = if deployment.watch.is_coordinated { " COORDINATED" } else { "" };
            let (to, command) = match deployment.shards {
                Some(_) => (replica, "CLUSTER FAILOVER".to_owned()),
                None => ("s1", format!("SENTINEL FAILOVER mymaster{mode}")),
            };
            trigger.extend(table!("on" => to, "send" => command, "reply" => "OK"));
            steps.push(trigger);
            trigger = table!("once" => format!("{master}: replica"), "after" => "1s");
        }
        steps.extend(self.clean_restart(master, trigger));
        let one_node = self.silence(failure) + self.work().load;
        Script { steps, lasts: one_node * 2 + self.resync() + SECOND * 4 + self.recovery(failure) }
    }

    fn partition(&self, names: &[String]) -> Script {
        let (deployment, master) = (&self.deployment, &*names[0]);
        let span = deployment.partition();
        let mut steps = vec![table!("isolate" => master, "for" => time(span))];
        steps.extend(self.promotion_by_hand(names));
        if !deployment.fails_over_by_itself() {
            let rest = time(span - deployment.watch.down_after);
            steps.push(table!("after" => rest, "follow" => vec![master, &names[1]]));
        }
        // A Sentinel's attempt to connect may wait this long for its next SYN.
        let redialling = SECOND * 6 * (deployment.sentinels > 0).into();
        Script { steps, lasts: span + redialling + self.recovery(Failure::Partition) }
    }

    fn promotion_by_hand(&self, names: &[String]) -> Vec<Table> {
        let (wait, successor) = (time(self.deployment.watch.down_after), &*names[1]);
        let follow = |it: &String| table!("after" => "0s", "follow" => vec![it, successor]);
        let steps = [table!("after" => wait, "promote" => successor)].into_iter();
        let steps = steps.chain(names[2..].iter().map(follow));
        steps.filter(|_| !self.deployment.fails_over_by_itself()).collect()
    }
}
