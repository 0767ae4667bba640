//! The standard failures.

use lastwrite_config::{Config, Fsync};
use serde::{Serialize, Serializer};

use crate::Deployment;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    Kill,
    PowerCut,
    StalledDisk,
    Restart,
    Partition,
    ReplicaAway,
    MemoryFull,
    PowerCutInSnapshot,
    RollingRestart,
    HostDies,
    LostVolume,
}

impl Failure {
    pub const ALL: [Self; 11] = [
        Self::Kill,
        Self::PowerCut,
        Self::StalledDisk,
        Self::Restart,
        Self::Partition,
        Self::ReplicaAway,
        Self::MemoryFull,
        Self::PowerCutInSnapshot,
        Self::RollingRestart,
        Self::HostDies,
        Self::LostVolume,
    ];

    pub fn name(self) -> &'static str {
        self.words().0
    }

    /// It follows the word "if".
    pub fn clause(self) -> &'static str {
        self.words().1
    }

    pub fn title(self) -> String {
        let (first, rest) = self.clause().split_at(1);
        first.to_uppercase() + rest
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Kill => ("kill", "the master is killed"),
            Self::PowerCut => ("power-cut", "the master loses power"),
            Self::StalledDisk => ("stalled-disk", "the disk stalls, then power fails"),
            Self::Restart => ("restart", "the master is restarted cleanly"),
            Self::Partition => ("partition", "the master is cut off and replaced"),
            Self::ReplicaAway => ("replica-away", "a replica is away for 30 s"),
            Self::MemoryFull => ("memory-full", "memory fills up"),
            Self::PowerCutInSnapshot => ("power-cut-in-snapshot", "power fails during a snapshot"),
            Self::RollingRestart => ("rolling-restart", "the nodes are restarted in turn"),
            Self::HostDies => ("host-dies", "the master's host dies for good"),
            Self::LostVolume => ("lost-volume", "the master returns without its disk"),
        }
    }

    pub(crate) fn can_strike(self, deployment: &Deployment) -> bool {
        deployment.replicas > 0
            || !matches!(self, Self::Partition | Self::ReplicaAway | Self::RollingRestart)
    }

    /// The failure that this one comes to in such a deployment.
    pub(crate) fn in_effect(self, config: &Config, deployment: &Deployment) -> Self {
        match self {
            Self::MemoryFull if config.maxmemory == 0 => Self::Kill,
            // A snapshot makes nothing of such an AOF durable, and a rewrite only shortens the wait.
            Self::PowerCutInSnapshot if config.appendonly && config.appendfsync == Fsync::No => {
                Self::PowerCut
            }
            Self::HostDies if deployment.replicas == 0 => Self::LostVolume,
            Self::RollingRestart
                if !deployment.fails_over_by_itself() && Self::Restart.tests_storage(config) =>
            {
                Self::Restart
            }
            other => other,
        }
    }

    /// Whether the master comes back with only what it had stored before the failure.
    pub(crate) fn tests_storage(self, config: &Config) -> bool {
        let skips_save = !config.appendonly && !saves_on_sigterm(config);
        match self {
            Self::Kill | Self::PowerCut | Self::StalledDisk | Self::PowerCutInSnapshot => true,
            Self::Restart => skips_save,
            _ => false,
        }
    }
}

pub(crate) fn saves_on_sigterm(config: &Config) -> bool {
    config.shutdown_on_sigterm.save.unwrap_or(!config.save.is_empty())
}

impl Serialize for Failure {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
