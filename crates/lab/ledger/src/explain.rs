//! Why the surviving master lacks a write, and what became of each copy.

use std::time::Duration;

use lastwrite_base::Quirk;
use lastwrite_history::{Effect, FinalRead, History, Operation};
use lastwrite_node::LoadSource;
use lastwrite_scenario::{Cause, Damage, NodeId};
use lastwrite_verdict::words::seconds;

use crate::ledger::{Ledger, LoadKind, Moves, Restart, Stop, Taint, WriteId};

/// Writes that were lost together have equal explanations.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Explanation {
    survivor: NodeId,
    reason: Reason,
    /// There is one for each master and replica. In a Cluster, other shards are left out.
    pub(crate) copies: Vec<(NodeId, CopyState)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Reason {
    NoSnapshot,
    AofIncomplete,
    Reloaded,
    InBuffer,
    InPageCache,
    PromotedWithout,
    NeverReceived,
    Resync {
        at: Duration,
        from: Option<NodeId>,
    },
    SnapshotNotLoaded {
        at: Duration,
    },
    Corrupted {
        file: &'static str,
        how: Option<Damage>,
    },
    /// One of Redis's own faults spoiled the AOF.
    Spoiled(Quirk),
    CorruptedData,
    Skipped {
        file: &'static str,
    },
    /// This node's first boot did not load its RDB.
    NeverLoaded(NodeId),
    Evicted,
    /// The survivor has the write, but this master of another shard has its slot.
    Stranded(NodeId),
    /// The survivor has the write, but no master admits to having its slot.
    Disowned,
    Unexplained,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CopyState {
    Never,
    Kept,
    Evicted,
    /// Which of a real binary's nodes evicted the key cannot be seen.
    MayBeEvicted,
    Until(Duration, Stop),
}

impl Ledger {
    pub(crate) fn explain(
        &self,
        (history, read, moves): (&History, &FinalRead, &Moves),
        lost: &Operation,
    ) -> Explanation {
        let (origin, answered) = (history.node_of(lost), lost.answered().unwrap_or(lost.sent).at);
        // An application's write that changed nothing relied on the data that it found. Any other
        // has no unit only if the node never applied what it acknowledged.
        let found = || self.last_write_by(origin, answered).filter(|_| lost.was_found.is_some());
        let (owner, write) = (read.holder_of(lost), self.unit_of(history, lost).or_else(found));
        let Some(cluster) = self.cluster else {
            return self.explain_on(owner, origin, lost, write);
        };

        let (origin, write) = moves.last_of(lost).map_or((origin, write), |it| (it.0, Some(it.1)));
        let is_of_origin = |node: NodeId| cluster.shard_of(node) == cluster.shard_of(origin);
        let holds = |it: &NodeId| {
            write.is_some_and(|write| self.holds(self.nodes[it.0].state().lineage, write))
        };
        let masters = || [owner].into_iter().chain(read.masters.iter().copied());
        let keeper = masters().find(holds);
        let survivor = keeper.or_else(|| masters().find(|it| is_of_origin(*it))).unwrap_or(owner);
        let mut explanation = self.explain_on(survivor, origin, lost, write);
        // A node has been through the write of a key that it has evicted since.
        let is_evicted =
            |(node, copy): &(_, _)| Some(*node) == keeper && *copy == CopyState::Evicted;
        let keeper = keeper.filter(|_| !explanation.copies.iter().any(is_evicted));
        if keeper.is_some() && read.is_disowned(lost) {
            explanation.reason = Reason::Disowned;
        } else if keeper.is_some_and(|keeper| keeper != owner) {
            explanation.reason = Reason::Stranded(owner);
        }
        explanation.copies.retain(|(node, copy)| is_of_origin(*node) || *copy != CopyState::Never);
        explanation
    }

    /// `origin` is the node that made the `write`.
    fn explain_on(
        &self,
        survivor: NodeId,
        origin: NodeId,
        lost: &Operation,
        write: Option<WriteId>,
    ) -> Explanation {
        let keys = write.map_or(Vec::new(), |write| self.keys_of(lost, write));
        let is_evicted = |node, mark| {
            let evictions = write
                .iter()
                .flat_map(|write| keys.iter().flat_map(|key| self.evictions_after(*write, *key)));
            evictions.into_iter().any(|eviction| self.held(node, Some(mark), *eviction))
        };
        let last_incarnation = |node: NodeId| {
            let incarnations = &self.nodes[node.0].incarnations;
            let write = write?;
            incarnations
                .iter()
                .rposition(|incarnation| self.held(node, Some(incarnation.last()), write))
        };
        // The write is lost, though the survivor's data has been through it and is undamaged.
        let state = self.nodes[survivor.0].state();
        let is_evicted_unseen = self.may_evict_unseen
            && state.taint != Some(Taint::Damage)
            && write.is_some_and(|write| self.holds(state.lineage, write))
            && !is_evicted(survivor, self.nodes[survivor.0].mark());
        let copy = |node: NodeId| {
            let Some(incarnation) = last_incarnation(node)
                .map(|incarnation| &self.nodes[node.0].incarnations[incarnation])
            else {
                return CopyState::Never;
            };
            if is_evicted(node, incarnation.last()) {
                return CopyState::Evicted;
            } else if is_evicted_unseen {
                return if node == survivor { CopyState::Evicted } else { CopyState::MayBeEvicted };
            }
            incarnation.end.map_or(CopyState::Kept, |(at, stop)| CopyState::Until(at, stop))
        };
        let record = &self.nodes[survivor.0];
        let next_incarnation =
            last_incarnation(survivor).map(|incarnation| record.incarnations.get(incarnation + 1));
        let is_preloaded = matches!(lost.effect, Effect::Preloaded(..));
        let reason = match (write, next_incarnation) {
            (None, _) => Reason::Unexplained,
            _ if copy(survivor) == CopyState::Evicted => Reason::Evicted,
            (_, None) if is_preloaded && last_incarnation(origin).is_none() => {
                Reason::NeverLoaded(origin)
            }
            (_, None) if record.promoted.is_some_and(|at| lost.sent.at <= at) => {
                Reason::PromotedWithout
            }
            (_, None) => Reason::NeverReceived,
            (_, Some(None)) if record.state().taint == Some(Taint::Damage) => Reason::CorruptedData,
            (_, Some(None)) => Reason::Unexplained,
            (Some(write), Some(Some(incarnation))) => match incarnation.load {
                LoadKind::Resync(from) => Reason::Resync { at: incarnation.began, from },
                LoadKind::FailedResync => Reason::SnapshotNotLoaded { at: incarnation.began },
                LoadKind::Reload => Reason::Reloaded,
                LoadKind::Boot(restart) => self.lost_in_restart(survivor, write, restart),
            },
        };
        let nodes = (0..self.nodes.len()).map(NodeId).filter(|id| !self.failovers.is_sentinel(*id));
        Explanation { survivor, reason, copies: nodes.map(|node| (node, copy(node))).collect() }
    }

    /// The first place on its way to the disk that the write did not get past.
    fn lost_in_restart(&self, node: NodeId, write: WriteId, restart: Restart) -> Reason {
        let held = |mark| self.held(node, mark, write);
        let (files, (file, floor)) = (restart.files, restart.expected());
        let name = if restart.appendonly { "AOF" } else { "RDB" };
        let passed_over = restart.source == LoadSource::Nothing { passed_over_rdb: true };
        if held(floor) {
            return match file.corruption {
                Some(corruption) => corruption
                    .fault
                    .map_or(Reason::Corrupted { file: name, how: corruption.how }, Reason::Spoiled),
                None if file.may_be_renamed => Reason::Skipped { file: name },
                None => match files.resync.filter(|_| !restart.appendonly) {
                    Some((at, from)) => Reason::Resync { at, from },
                    None => Reason::Unexplained,
                },
            };
        }
        match restart.appendonly {
            false if held(files.written) => Reason::Skipped { file: "AOF" },
            false => Reason::NoSnapshot,
            true if held(files.written) => Reason::InPageCache,
            true if held(files.logged) => Reason::InBuffer,
            true if held(files.rdb.durable) => Reason::Skipped { file: "RDB" },
            true if passed_over || files.logged.is_none() => Reason::NoSnapshot,
            true => Reason::AofIncomplete,
        }
    }
}

impl Explanation {
    pub(crate) fn cause(&self) -> Cause {
        match self.reason {
            Reason::NoSnapshot | Reason::AofIncomplete | Reason::Reloaded => Cause::NotSaved,
            Reason::InBuffer => Cause::NotWritten,
            Reason::InPageCache => Cause::NotFsynced,
            Reason::PromotedWithout | Reason::NeverReceived => Cause::NotReplicated,
            Reason::Resync { .. } => Cause::RolledBack,
            Reason::Corrupted { .. } | Reason::Spoiled(_) | Reason::CorruptedData => Cause::Damaged,
            Reason::Skipped { .. } | Reason::NeverLoaded(_) | Reason::SnapshotNotLoaded { .. } => {
                Cause::NotLoaded
            }
            Reason::Evicted => Cause::Evicted,
            Reason::Stranded(_) | Reason::Disowned => Cause::Stranded,
            Reason::Unexplained => Cause::Unexplained,
        }
    }

    /// The reason, then the other nodes that had a copy. `them` is "them" or "it".
    pub(crate) fn tell(&self, ledger: &Ledger, them: &str) -> String {
        let others = (self.copies.iter().copied())
            .filter(|(node, copy)| *node != self.survivor && *copy != CopyState::Never)
            .map(|(node, copy)| copy.tell(ledger.name(node), them, |_| String::new()));
        [self.tell_reason(ledger, them)].into_iter().chain(others).collect::<Vec<_>>().join("; ")
    }

    fn tell_reason(&self, ledger: &Ledger, them: &str) -> String {
        let what = match self.reason {
            Reason::NoSnapshot => format!("restarted without an AOF, and no snapshot held {them}"),
            Reason::AofIncomplete => {
                format!("restarted from an AOF that had stopped before {them}")
            }
            Reason::Reloaded => format!("reloaded its data from a file that lacked {them}"),
            Reason::InBuffer => format!("died with {them} in its AOF buffer"),
            Reason::InPageCache => format!("lost power with {them} in the page cache"),
            Reason::PromotedWithout => format!("was promoted without {them}"),
            Reason::NeverReceived => format!("was master and never received {them}"),
            Reason::Resync { at, from } => {
                let from = from.map_or("its master", |from| ledger.name(from));
                format!("dropped {them} at {} in a full resync from {from}", seconds(at))
            }
            Reason::SnapshotNotLoaded { at } => {
                format!("dropped {them} at {} for a snapshot that it could not load", seconds(at))
            }
            Reason::Corrupted { file, how } => {
                let what = match how {
                    None => "disk was wiped".to_owned(),
                    Some(Damage::Remove) => format!("{file} was deleted"),
                    Some(Damage::Truncate) => format!("{file} was cut short"),
                    Some(_) => format!("{file} was damaged"),
                };
                format!("had stored {them}, but its {what}")
            }
            Reason::Spoiled(fault) => {
                format!("had stored {them} in an AOF that its fault {} had spoiled", fault.name())
            }
            Reason::CorruptedData => "serves data that came from a damaged file".to_owned(),
            Reason::Skipped { file } => format!("booted without the {file} that held {them}"),
            Reason::NeverLoaded(node) => {
                return format!("{} booted without the RDB that held {them}", ledger.name(node));
            }
            Reason::Evicted => format!("lost {them} to an eviction under maxmemory"),
            Reason::Stranded(owner) => {
                format!(
                    "got {them}, but clients are sent to {}, which has the slot",
                    ledger.name(owner)
                )
            }
            Reason::Disowned => {
                format!("got {them}, but the masters send clients to each other for the slot")
            }
            Reason::Unexplained => format!("lacks {them}, and nothing that happened explains why"),
        };
        format!("{} {what}", ledger.name(self.survivor))
    }
}

impl CopyState {
    /// `when` gives the words that follow the event that ended the copy.
    pub(crate) fn tell(self, node: &str, them: &str, when: impl Fn(Duration) -> String) -> String {
        let (at, stop) = match self {
            Self::Never => return format!("{node} never received {them}"),
            Self::Kept => return format!("{node} still holds {them}"),
            Self::Evicted => return format!("{node} held {them} until the eviction"),
            Self::MayBeEvicted => {
                return format!("{node} received {them}, and may have evicted {them}");
            }
            Self::Until(at, stop) => (at, stop),
        };
        let event = match stop {
            Stop::Killed => "it was killed",
            Stop::PowerCut => "its power failed",
            Stop::ShutDown => "it shut down",
            Stop::Failed => "it exited",
            Stop::Resync => "the full resync",
            Stop::Reload => "it reloaded its data",
        };
        format!("{node} held {them} until {event}{}", when(at))
    }
}
