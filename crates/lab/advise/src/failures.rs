//! The standard failures, as the steps of a scenario.

use std::time::Duration;

use lastwrite_config::Config;
use serde::Serialize;

use crate::Deployment;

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
    pub(crate) fn steps(self, at: Duration, deployment: Deployment) -> (Vec<String>, Duration) {
        let step = |after: u32, action: &str| step_at(at + SECOND * after, action);
        let restart = |how| (vec![step(0, how), step(1, "start = 'n0'")], SECOND * 2);
        match self {
            Self::Kill => restart("kill = 'n0'"),
            Self::PowerCut => restart("power-off = 'n0'"),
            Self::Restart => restart("shutdown = 'n0'"),
            Self::StalledDisk => {
                let stall = step(0, "stall-fsync = 'n0', for = '5100ms'");
                (vec![stall, step(5, "power-off = 'n0'"), step(6, "start = 'n0'")], SECOND * 7)
            }
            Self::Partition if deployment.sentinels > 0 => {
                (vec![step(0, "isolate = 'n0'"), step(10, "heal = 'all'")], SECOND * 30)
            }
            Self::Partition => {
                let mut steps = vec![step(0, "isolate = 'n0'"), step(5, "promote = 'n1'")];
                steps.extend(
                    (2..=deployment.replicas).map(|n| step(5, &format!("follow = ['n{n}', 'n1']"))),
                );
                steps.extend([step(10, "heal = 'all'"), step(10, "follow = ['n0', 'n1']")]);
                (steps, SECOND * 10)
            }
            Self::ReplicaAway => {
                let back = step(AWAY.as_secs() as u32, "heal = 'all'");
                (vec![step(0, "sever = ['n0', 'n1']"), back], AWAY + SECOND * 2)
            }
            Self::MemoryFull => (Vec::new(), SECOND * 12),
        }
    }
}

pub(crate) fn step_at(at: Duration, action: &str) -> String {
    format!("{{ at = '{}ms', {action} }}", at.as_millis())
}
