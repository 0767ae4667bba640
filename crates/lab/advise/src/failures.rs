//! The standard failures, as the steps of a scenario.

use std::time::Duration;

use lastwrite_config::Config;
use lastwrite_scenario::builder::{Action, Step, Trigger};
use serde::Serialize;

use crate::Deployment;

/// The master comes first.
pub(crate) const NODES: [&str; 16] = [
    "n0", "n1", "n2", "n3", "n4", "n5", "n6", "n7", "n8", "n9", "n10", "n11", "n12", "n13", "n14",
    "n15",
];
pub(crate) const MASTER: &str = NODES[0];
const REPLICA: &str = NODES[1];
pub(crate) const AWAY: Duration = Duration::from_secs(30);
pub(crate) const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Failure {
    Kill,
    PowerCut,
    StalledDisk,
    Restart,
    Partition,
    ReplicaAway,
    MemoryFull,
}

impl Failure {
    pub(crate) const ALL: [Self; 7] = [
        Self::Kill,
        Self::PowerCut,
        Self::StalledDisk,
        Self::Restart,
        Self::Partition,
        Self::ReplicaAway,
        Self::MemoryFull,
    ];

    pub fn title(self) -> &'static str {
        match self {
            Self::Kill => "The master is killed",
            Self::PowerCut => "The master loses power",
            Self::StalledDisk => "Its disk stalls for 5 s, then power fails",
            Self::Restart => "The master is restarted cleanly",
            Self::Partition => "A 10 s partition, and a failover",
            Self::ReplicaAway => "A replica is away for 30 s",
            Self::MemoryFull => "Memory fills up, and writing goes on",
        }
    }

    pub(crate) fn can_strike(self, config: &Config, deployment: Deployment) -> bool {
        match self {
            Self::Partition | Self::ReplicaAway => deployment.replicas > 0,
            Self::MemoryFull => config.maxmemory > 0,
            _ => true,
        }
    }

    pub(crate) fn restarts_master(self) -> bool {
        matches!(self, Self::Kill | Self::PowerCut | Self::StalledDisk | Self::Restart)
    }

    /// Whether the master comes back with only what it had stored before the failure.
    pub(crate) fn tests_storage(self, config: &Config) -> bool {
        match self {
            Self::Kill | Self::PowerCut | Self::StalledDisk => true,
            Self::Restart => !config.appendonly && config.shutdown_on_sigterm.save == Some(false),
            Self::Partition | Self::ReplicaAway | Self::MemoryFull => false,
        }
    }

    /// Its steps from the fault on, and how long the run goes on after the fault.
    pub(crate) fn steps(
        self,
        at: Duration,
        deployment: Deployment,
    ) -> (Vec<Step<'static>>, Duration) {
        let step = |after: u32, action| Step(Trigger::At(at + SECOND * after), action);
        let (start, isolate) = (Action::Start(MASTER), Action::Isolate(MASTER));
        let restart = |stop| (vec![step(0, stop), step(1, start)], SECOND * 2);
        match self {
            Self::Kill => restart(Action::Kill(MASTER)),
            Self::PowerCut => restart(Action::PowerOff(MASTER)),
            Self::Restart => restart(Action::Shutdown(MASTER)),
            Self::StalledDisk => {
                let stall = step(0, Action::StallFsync(MASTER, Duration::from_millis(5100)));
                (vec![stall, step(5, Action::PowerOff(MASTER)), step(6, start)], SECOND * 7)
            }
            Self::Partition if deployment.sentinels > 0 => {
                (vec![step(0, isolate), step(10, Action::HealAll)], SECOND * 30)
            }
            Self::Partition => {
                let follow = |node| Action::Follow { node, master: REPLICA };
                let mut steps = vec![step(0, isolate), step(5, Action::Promote(REPLICA))];
                steps.extend((2..=deployment.replicas).map(|n| step(5, follow(NODES[n]))));
                steps.extend([step(10, Action::HealAll), step(10, follow(MASTER))]);
                (steps, SECOND * 10)
            }
            Self::ReplicaAway => {
                let back = step(AWAY.as_secs() as u32, Action::HealAll);
                (vec![step(0, Action::Sever([MASTER, REPLICA])), back], AWAY + SECOND * 2)
            }
            Self::MemoryFull => (Vec::new(), SECOND * 12),
        }
    }
}
