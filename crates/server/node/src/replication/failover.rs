//! `FAILOVER`: a master hands its role to a replica, and loses no write.
//!
//! It pauses writes until a replica has acknowledged the whole stream. Then it follows that
//! replica, and asks it in the handshake, with `PSYNC ... FAILOVER`, to become a master.

use std::time::Duration;

use lastwrite_base::{Endpoint, UnixMillis};
use lastwrite_commands::Error;

use super::role;
use crate::node::Node;
use crate::pause::{self, Cause, Scope};
use crate::position::ReplicationId;

pub(crate) struct Failover {
    /// Until there is one, any replica will do.
    target: Option<Endpoint>,
    deadline: Option<UnixMillis>,
    /// At the deadline, hand over to the target even though it is behind.
    force: bool,
    phase: Phase,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    AwaitingReplica,
    /// We follow the target, which has yet to answer our `PSYNC`.
    HandingOver,
}

impl Failover {
    pub(crate) fn new(target: Option<Endpoint>, deadline: Option<UnixMillis>, force: bool) -> Self {
        Self { target, deadline, force, phase: Phase::AwaitingReplica }
    }

    /// The word that `INFO` uses.
    pub(crate) fn state_name(&self) -> &'static str {
        match self.phase {
            Phase::AwaitingReplica => "waiting-for-sync",
            Phase::HandingOver => "failover-in-progress",
        }
    }

    /// As in Redis, only a failover with a timeout does without pings, since one that waited for
    /// ever would leave the replicas to time out.
    pub(super) fn silences_pings(&self) -> bool {
        self.deadline.is_some()
    }

    fn target_name(&self) -> String {
        let name = |target: &Endpoint| format!("{}:{}", target.host, target.port);
        self.target.as_ref().map_or("any replica".to_owned(), name)
    }
}

pub(crate) fn begin(node: &mut Node, failover: Failover) -> Result<(), Error> {
    if let Some(reason) = obstacle(node, &failover) {
        return Err(Error::custom(format!("ERR FAILOVER {reason}.")));
    }
    node.env.notice(format_args!("FAILOVER requested to {}.", failover.target_name()));
    node.pauses.begin(Cause::Failover, Scope::Writes);
    node.failover = Some(failover);
    Ok(())
}

fn obstacle(node: &Node, failover: &Failover) -> Option<&'static str> {
    if node.failover.is_some() {
        return Some("already in progress");
    }
    if node.lossless.is_some() {
        return Some("is not valid under lossless, where SENTINEL FAILOVER loses no write");
    }
    if !node.is_master() {
        return Some("is not valid when server is a replica");
    }
    if node.replicas.is_empty() {
        return Some("requires connected replicas");
    }
    if failover.force && (failover.deadline.is_none() || failover.target.is_none()) {
        return Some("with force option requires both a timeout and target HOST and IP");
    }
    let target = failover.target.as_ref()?;
    match node.replicas.iter().find(|replica| replica.listens_at(target)) {
        None => Some("target HOST and PORT is not a replica"),
        Some(replica) if !replica.is_online() => Some("target replica is not online"),
        Some(_) => None,
    }
}

pub(crate) fn proceed(node: &mut Node) {
    let Some(failover) = &node.failover else { return };
    // A script that began before the pause has writes that are in no stream yet.
    if failover.phase != Phase::AwaitingReplica || node.is_data_busy() {
        return;
    }
    if failover.deadline.is_some_and(|deadline| node.env.elapsed(deadline, Duration::ZERO)) {
        let Some(target) = failover.target.clone().filter(|_| failover.force) else {
            return abort(node, "Replica never caught up before timeout");
        };
        let name = failover.target_name();
        node.env.notice(format_args!("FAILOVER to {name} time out exceeded, failing over."));
        return hand_over(node, target);
    }
    let in_step = node.replicas.iter().find(|replica| {
        replica.received == Some(node.history.offset())
            && failover.target.as_ref().is_none_or(|target| replica.listens_at(target))
    });
    if let Some(replica) = in_step {
        node.env.notice(format_args!("Failover target {replica} is synced, failing over."));
        hand_over(node, Endpoint { host: replica.host.clone(), port: replica.port });
    }
}

fn hand_over(node: &mut Node, target: Endpoint) {
    if let Some(failover) = &mut node.failover {
        (failover.target, failover.phase) = (Some(target.clone()), Phase::HandingOver);
    }
    role::follow(node, target);
}

/// Whether our `PSYNC` asks its receiver to take over.
pub(super) fn is_handing_over(node: &Node) -> bool {
    node.failover.as_ref().is_some_and(|failover| failover.phase == Phase::HandingOver)
}

/// The target has taken over. The writes that waited are now refused, as on any replica.
pub(super) fn finish(node: &mut Node) {
    node.failover = None;
    pause::end(node, Cause::Failover);
}

pub(super) fn on_rejected(node: &mut Node) {
    abort(node, "Failover target rejected psync request");
}

pub(crate) fn abort(node: &mut Node, why: &str) {
    let Some(failover) = &node.failover else { return };
    node.env.notice(format_args!("FAILOVER to {} aborted: {why}", failover.target_name()));
    if is_handing_over(node) {
        role::promote(node);
    }
    finish(node);
}

/// The target's side: `PSYNC ... FAILOVER` from a master whose history is `history`.
pub(crate) fn take_over(node: &mut Node, history: Option<ReplicationId>) -> Result<(), Error> {
    if node.is_master() {
        return Err(Error::custom("ERR PSYNC FAILOVER can't be sent to a master."));
    }
    if node.lossless.is_some() {
        return Err(Error::custom("ERR PSYNC FAILOVER is not valid under lossless."));
    }
    if history != Some(node.history.id()) {
        return Err(Error::custom("ERR PSYNC FAILOVER replid must match my replid."));
    }
    role::promote(node);
    node.env.notice("MASTER MODE enabled (failover request from our master)");
    // A failover of our own has nobody left to hand over to.
    finish(node);
    Ok(())
}
