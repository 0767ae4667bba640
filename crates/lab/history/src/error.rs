//! The ways in which a request, a step or the final read can fail. Nodes are given by name.

use std::time::Duration;

use lastwrite_base::CrashPoint;
use lastwrite_scenario::{Expected, NodeState, seconds};
use thiserror::Error;

/// Why a request got no useful reply.
#[derive(Clone, Debug, PartialEq, Eq, Error)]
pub enum CallError {
    #[error("it cannot be reached")]
    Unsent,
    #[error("it answers {0:?}")]
    Rejected(String),
    /// The command may or may not have taken effect.
    #[error("it does not answer")]
    Unanswered,
    #[error("it answers INFO with {0}")]
    NotInfo(String),
    #[error("it is paused")]
    Paused,
    #[error("it refused to boot: {0}")]
    Refused(String),
    /// The process or the connection is gone, in the world's words.
    #[error("{0}")]
    Down(String),
}

impl From<std::io::Error> for CallError {
    fn from(error: std::io::Error) -> Self {
        Self::Down(error.to_string())
    }
}

/// Why no surviving master was read.
#[derive(Clone, Debug, PartialEq, Eq, Error)]
pub enum ReadError {
    #[error("the surviving master, {master}, cannot be read: {why}")]
    Call { master: String, why: CallError },
    #[error("{master} is still the master of some slots, and cannot be read: {why}")]
    Shard { master: String, why: CallError },
    #[error("the surviving master, {0}, cannot be read: no majority confirms that it leads")]
    Leaderless(String),
    #[error("there is no master: {0} is a replica, and so is each node that it follows")]
    OnlyReplicas(String),
    #[error("{down} is down, and both {one} and {other} are masters")]
    TwoMasters { down: String, one: String, other: String },
    #[error("after {}, the Sentinels have yet to replace {master}", seconds(*waited))]
    FailoverPending { master: String, waited: Duration },
    #[error("the Sentinels name {0} at an address that it no longer has")]
    Moved(String),
    #[error("no node of the Cluster serves slot {0}")]
    Unserved(u16),
    #[error("{0}")]
    NoTimeZero(String),
}

/// A step that went wrong.
#[derive(Clone, Debug, PartialEq, Eq, Error)]
#[error("step {} ({action}): {error}", index + 1)]
pub struct FailedStep {
    /// An index into the scenario's steps.
    pub index: usize,
    pub action: String,
    pub error: StepError,
    /// If it did not, the run lacks one of its faults. If it did, only a reply was wrong or missing.
    pub took_effect: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Error)]
pub enum StepError {
    #[error("{node} never reached {point}")]
    NeverReached { node: String, point: CrashPoint },
    #[error("{node} never became {state}; at the last look, {found}")]
    NeverTrue { node: String, state: NodeState, found: String },
    #[error("no node was master then")]
    NoMaster,
    #[error("the master was then {0}, which the step also names")]
    MasterIsOther(String),
    #[error("{0}")]
    CannotReshard(String),
    #[error("it was not due within the {} of the run", seconds(*.0))]
    NotDue(Duration),
    #[error("the step before it never finished")]
    Blocked,
    #[error("it was stopped already")]
    AlreadyStopped,
    #[error("it is running already")]
    AlreadyRunning,
    #[error("its shutdown never finished")]
    StillShuttingDown,
    #[error("it had not moved them all when the run ended: raise `duration`, or lower `slots`")]
    StillResharding,
    #[error("it got no reply")]
    Unanswered,
    #[error("REPLICAOF got {0}")]
    RoleRefused(String),
    #[error("the server does not take this command: {0}")]
    NotUnderstood(String),
    #[error("expected {expected}, got {got}")]
    WrongReply { expected: Expected, got: String },
    #[error("expected {expected}, got no reply: {why}")]
    MissingReply { expected: Expected, why: CallError },
    /// The world could not inject the fault, and says why.
    #[error("{0}")]
    World(String),
}
