//! Once nothing hinders them, replicas catch up and waiters return.

use std::time::Duration;

use lastwrite_base::Quirk;
use lastwrite_config::{Config, Fsync, KeyDelay};
use lastwrite_history::Operation;
use lastwrite_scenario::{Action, Confirm, NodeId, ViolationKind};
use lastwrite_verdict::words::{count, seconds};
use lastwrite_verdict::{Check, Excuse};

use super::confirmation::copy_in_incarnation;
use super::durability::was_blocked;
use super::{CheckedRun, has_word, until_violated};
use crate::ledger::{Applied, FaultKind, NodeRecord};

/// A replica must notice, reconnect and shake hands, and each of those waits for a whole second.
const TO_RECONNECT: Duration = Duration::from_secs(4);
/// The round trips and fsyncs of a handshake, a save and a load, generously counted.
const STEPS_IN_A_RESYNC: u32 = 32;
const STEPS_IN_A_SAVE: u32 = 4;
/// A replica acknowledges every second, even unasked.
const TO_WAKE_A_WAITER: Duration = Duration::from_secs(2);
/// A failed rewrite is tried again within a second.
const TO_START_AN_AOF: Duration = Duration::from_secs(2);
const TO_ASK_A_REPLICA: Duration = Duration::from_millis(300);

pub(super) fn replicas(run: &CheckedRun) -> Vec<Check> {
    let stuck = run.laggards.iter().filter_map(|&replica| {
        let master = run.ledger.nodes[replica.0].master()?;
        if let Some(why) = &run.ledger.nodes[replica.0].unreadable_snapshot {
            let (name, master) = (run.name(replica), run.name(master));
            let detail = format!("{name} cannot load the snapshots of {master}: {why}");
            return Some(Check::violated(ViolationKind::Progress, replica, run.end, detail));
        }
        let calm = match calm_since(run, replica, master) {
            Ok(calm) => calm,
            Err(excuse) => return Some(Check::Excused(excuse)),
        };
        let resyncs =
            run.ledger.resyncs.iter().filter(|grant| grant.master == master && calm <= grant.at);
        let detail = format!(
            "{} had not caught up with {} by {}, with nothing in its way since {} ({} granted)",
            run.name(replica),
            run.name(master),
            seconds(run.end),
            seconds(calm),
            count(resyncs.count() as u64, "resync"),
        );
        Some(Check::violated(ViolationKind::Progress, replica, run.end, detail))
    });
    let has_caught_up =
        |node: NodeId| run.ledger.nodes[node.0].is_linked() && !run.laggards.contains(&node);
    run.scenario
        .data_nodes()
        .any(has_caught_up)
        .then_some(Check::Held)
        .into_iter()
        .chain(stuck)
        .collect()
}

/// When the last thing that could keep the replica behind was over, if that was long
/// enough before the end.
fn calm_since(run: &CheckedRun, replica: NodeId, master: NodeId) -> Result<Duration, Excuse> {
    let (ours, theirs) =
        (run.ledger.nodes[replica.0].config(), run.ledger.nodes[master.0].config());
    let fits = ours.can_log_in_to(theirs) && can_apply_stream(ours, theirs);
    // A member that does not lead serves no other, and only a Sentinel can redirect that one.
    let is_stranded = theirs.lossless
        && run.ledger.nodes[master.0].is_replica()
        && run.scenario.sentinels().any(|sentinel| {
            run.ledger.faults.over_at(replica, |kind| kind == FaultKind::Link(sentinel.into()))
                > run.end
        });
    let obstacles = [
        (is_stranded, Excuse::Fault),
        (!fits || may_be_full(run, master), Excuse::Settings),
        (run.ledger.nodes[replica.0].has_no_offset, Excuse::AlreadyReported),
        (may_refuse_rollback(run, replica, master), Excuse::RollbackRefused),
        (may_refuse_pings(run, master), Excuse::Fault),
        (run.laggards.contains(&master), Excuse::MasterBehind),
    ];
    if let Some(excuse) = Excuse::first_of(obstacles) {
        return Err(excuse);
    }
    let faults = &run.ledger.faults;
    let over = run.scenario.data_nodes().map(|node| {
        let hinders = |kind| match kind {
            FaultKind::SlowLink(peer) => peer.node().is_some(),
            FaultKind::Disk | FaultKind::SlowDisk | FaultKind::Child | FaultKind::ClockBack => true,
            FaultKind::ClientPause => node != master || run.ledger.nodes[node.0].is_replica(),
            FaultKind::Link(_) | FaultKind::Pause | FaultKind::Vanished => false,
        };
        // A connection whose other end lost power stays open until it times out.
        let is_cut = |kind| kind == FaultKind::Vanished;
        let was_cut = faults.touched(node, Duration::ZERO..=run.end, is_cut);
        let timeout =
            if was_cut { ours.repl_timeout.max(theirs.repl_timeout) } else { Duration::ZERO };
        faults.over_at(node, hinders).max(faults.over_at(node, is_cut).saturating_add(timeout))
    });
    let last_step = run.history.steps().last().map(|step| step.at);
    let retried = run.outages.over_among(|node| !run.scenario.is_sentinel(node));
    let others = [retried, run.scenario.duration, run.ledger.failovers.last_order];
    match over.chain(last_step).chain(others).fold(Duration::ZERO, Duration::max) {
        calm if calm > run.end => Err(Excuse::Fault),
        calm if run.end - calm < allowance(run) => Err(Excuse::TooLittleTime),
        calm => Ok(calm),
    }
}

/// A replica hangs up at a command that it cannot apply.
pub(super) fn can_apply_stream(replica: &Config, master: &Config) -> bool {
    let has_room = replica.replica_ignore_maxmemory || replica.maxmemory == 0;
    has_room && replica.databases >= master.databases
}

/// A replica has no reason to refuse a master that has kept its data and its role since their last link.
fn may_refuse_rollback(run: &CheckedRun, replica: NodeId, master: NodeId) -> bool {
    let (ours, theirs) = (&run.ledger.nodes[replica.0], &run.ledger.nodes[master.0]);
    let is_unchanged = |record: &NodeRecord, since| {
        record.keeps_its_data(since..run.end) && record.roles.iter().all(|(at, _)| *at <= since)
    };
    let link = ours.links.last().filter(|link| link.master == Some(master));
    let since = link.map(|_| ours.last_granted_after()).filter(|_| !theirs.is_replica());
    let keeps_its_id = theirs.config().replica_refuse_rollback;
    ours.refuses_resync
        && !since
            .is_some_and(|it| keeps_its_id && is_unchanged(ours, it) && is_unchanged(theirs, it))
}

/// After a save has failed, and until one succeeds, `MISCONF` answers the handshake's `PING` too.
pub(super) fn may_refuse_pings(run: &CheckedRun, master: NodeId) -> bool {
    let record = &run.ledger.nodes[master.0];
    let (booted_at, saved_at) = (record.boot_config().at, record.storage.saved_at);
    // A node that is busy learns late that it can fork again.
    let forked_at = saved_at.saturating_sub(run.slowest_step() * STEPS_IN_A_SAVE);
    let struck = |fault, since: Duration| {
        run.ledger.faults.touched(master, since.max(booted_at)..=run.end, |kind| kind == fault)
    };
    let may_have_failed_save = record.config().stop_writes_on_bgsave_error
        && !record.config().save.is_empty()
        && (struck(FaultKind::Disk, saved_at) || struck(FaultKind::Child, forked_at));
    // The same goes for an AOF whose folder is gone, and so cannot be fsynced.
    let is_wiped = run.history.actions().any(|(step, action)| {
        booted_at <= step.at && matches!(action, Action::WipeDisk(node) if *node == master)
    });
    may_have_failed_save || (is_wiped && record.config().appendonly)
}

/// Whether `maxclients` may have turned a replica or a Sentinel away.
pub(super) fn may_be_full(run: &CheckedRun, node: NodeId) -> bool {
    // A Sentinel has two connections. So may a replica, while a dead one lingers.
    let most = run.history.connection_count() + run.scenario.nodes.len() * 2;
    run.ledger.nodes[node.0].configs.iter().any(|change| change.config.maxclients <= most)
}

/// What `key-load-delay` and `rdb-key-save-delay` add to a save and a load.
pub(super) fn key_delays(run: &CheckedRun) -> Duration {
    let nodes = || run.scenario.data_nodes().map(|node| &run.ledger.nodes[node.0]);
    // Nobody can count a binary's keys, but each write of a client makes few.
    let count = |it: &NodeRecord| match it.is_opaque {
        true => run.history.operations().len() as u64,
        false => it.key_count(),
    };
    let keys = nodes().map(count).max().unwrap_or(0);
    let slowest = |delay: fn(&Config) -> KeyDelay| {
        nodes().map(|it| delay(it.config()).for_keys(keys)).max().unwrap_or_default()
    };
    slowest(|it| it.key_load_delay).saturating_add(slowest(|it| it.rdb_key_save_delay))
}

/// Enough for every replica in turn to finish a resync that was doomed, and then another.
pub(super) fn allowance(run: &CheckedRun) -> Duration {
    let nodes = &run.ledger.nodes;
    let bytes = nodes.iter().map(|node| node.peak_bytes + node.stream_bytes).max().unwrap_or(0);
    let transfer = Duration::from_secs(bytes / run.scenario.network.bytes_per_second + 1)
        + (run.scenario.dataset_sync() + key_delays(run)) * 2;
    let delay = nodes.iter().map(|node| node.config().repl_diskless_sync_delay).max();
    let resync = delay.unwrap_or_default() + transfer + run.slowest_step() * STEPS_IN_A_RESYNC;
    let depth = |node: &NodeId| {
        let masters = std::iter::successors(Some(*node), |node| nodes[node.0].master());
        masters.take(nodes.len()).count() as u32
    };
    TO_RECONNECT + resync.saturating_mul(run.laggards.iter().map(depth).max().unwrap_or(1))
}

/// No durability is promised while there is no AOF, so that must not last. Redis may wait an hour.
pub(super) fn aofs(run: &CheckedRun) -> Vec<Check> {
    let check = |node: NodeId| {
        let record = &run.ledger.nodes[node.0];
        let began = record.incarnations.last().filter(|it| it.end.is_none())?.began;
        let since = [record.promoted, record.configs.last().map(|it| it.at)].into_iter().flatten();
        let since = since.fold(began.max(record.storage.unlogged_since), Duration::max);
        let is_wanted = run.settings.always(node, since..=run.end, |config| config.appendonly);
        if !is_wanted || record.is_replica() || run.scenario.server.has(Quirk::FirstAofBacksOff) {
            return None;
        }
        let hinders = |kind: FaultKind| kind.peer().is_none();
        let calm = since.max(run.ledger.faults.over_at(node, hinders));
        // A snapshot that is slowed down on purpose may take any time.
        let is_slow = record.config().rdb_key_save_delay != Default::default()
            || run.scenario.dataset.is_some();
        Some(match calm.checked_add(TO_START_AN_AOF + run.slowest_step() * STEPS_IN_A_RESYNC) {
            _ if record.storage.is_logging() => Check::Held,
            _ if is_slow => Check::Excused(Excuse::Settings),
            _ if run.damages(node) => Check::Excused(Excuse::DamagedFile),
            Some(due) if due <= run.end => {
                let (name, end, calm) = (run.name(node), seconds(run.end), seconds(calm));
                let detail =
                    format!("{name} had no AOF by {end}, with nothing in its way since {calm}");
                Check::violated(ViolationKind::Progress, node, run.end, detail)
            }
            _ => Check::Excused(Excuse::TooLittleTime),
        })
    };
    run.scenario.data_nodes().filter_map(check).collect()
}

pub(super) fn waiters(run: &CheckedRun) -> Vec<Check> {
    until_violated(run.acknowledged_writes().filter_map(|write| waiter(run, write)))
}

/// A confirmation that reports too few copies has waited for its whole timeout.
pub(super) fn patience(run: &CheckedRun) -> Vec<Check> {
    let is_short = |write: &&Operation| !write.is_confirmed();
    until_violated(run.acknowledged_writes().filter(is_short).filter_map(|write| {
        let confirmation = write.confirmation.as_ref()?;
        let at = confirmation.reported().and(confirmation.answer.as_ref())?.stamp.at;
        let (asked, node) = (confirmation.asked, run.history.node_of(write));
        let (Confirm::Wait { timeout_ms, .. } | Confirm::WaitAof { timeout_ms, .. }) = asked;
        // The node counts whole milliseconds.
        let waited = (at - write.sent.at).as_millis() + 1;
        if timeout_ms > 0 && waited >= timeout_ms.into() {
            return None;
        }
        let ends_it = |action: &Action| match action {
            Action::Clock { node: stepped, .. } => *stepped == node,
            Action::Send { command, .. } => has_word(command, "unblock"),
            _ => false,
        };
        if run.history.actions().any(|(step, action)| step.at <= at && ends_it(action)) {
            return Some(Check::Excused(Excuse::Fault));
        }
        let (when, name, key) = (seconds(at), run.name(node), write.effect.key()?);
        let detail = format!("at {when}, {name} gave up on {asked} for {key} before its timeout");
        Some(Check::violated(ViolationKind::Confirmation, node, at, detail))
    }))
}

/// A confirmation must not time out, or go unanswered, long after its copies have come to exist.
fn waiter(run: &CheckedRun, operation: &Operation) -> Option<Check> {
    let confirmation = operation.confirmation.as_ref()?;
    let connection = run.history.connection(operation.connection);
    let gave_up = match &confirmation.answer {
        _ if operation.is_confirmed() => return Some(Check::Held),
        Some(answer) => confirmation.reported().map(|_| answer.stamp.at)?,
        None => connection.closed?,
    };
    let master = connection.node;
    // For `WAIT`, a master asks its replicas at once, unless its stream is paused.
    let asks = matches!(confirmation.asked, Confirm::Wait { .. }) && !run.may_be_paused_by(gave_up);
    let linked_by = gave_up.checked_sub(TO_WAKE_A_WAITER + run.slowest_step() * 4);
    let met = if asks {
        gave_up.checked_sub(TO_ASK_A_REPLICA + run.slowest_step() * 8)?
    } else {
        linked_by?
    };
    let linked_by = linked_by.unwrap_or_default();
    let Applied { write, incarnation, .. } = run.ledger.surely_applied(run.history, operation)?;
    let answered = operation.answered()?.at;
    let counts = |node: NodeId| {
        let NodeRecord { incarnations, configs, .. } = &run.ledger.nodes[node.0];
        // Under `no`, a write reaches the disk only by another's fsync, which Redis does not count.
        // Nor does a node tell of an AOF that it has turned off.
        let has_aof = run.settings.always(node, answered..=gave_up, |config| config.appendonly);
        let may_not_know = matches!(confirmation.asked, Confirm::WaitAof { .. })
            && (!has_aof || configs.iter().any(|change| change.config.appendfsync == Fsync::No));
        let incarnation = incarnations.iter().position(|incarnation| {
            incarnation.began <= met && incarnation.end.is_none_or(|end| gave_up < end.0)
        });
        !may_not_know
            && incarnation.is_some_and(|incarnation| {
                copy_in_incarnation(run, node, incarnation, write, confirmation.asked, met)
            })
    };
    let is_quiet = |node: NodeId| {
        !run.ledger.faults.touched(node, linked_by..=gave_up, |_| true)
            && !run.outages.delayed(node, master, linked_by..=gave_up)
            && !was_blocked(run, node, linked_by, gave_up)
    };
    let is_linked = |node: NodeId| {
        let mut links = run.ledger.nodes[node.0].links.iter();
        links.any(|link| {
            link.master == Some(master) && link.span.start <= linked_by && gave_up < link.span.end
        })
    };
    let is_up = run.ledger.nodes[master.0].incarnations[incarnation]
        .end
        .is_none_or(|(end, _)| gave_up < end);
    let replicas =
        run.scenario.node_ids().filter(|node| is_linked(*node) && is_quiet(*node) && counts(*node));
    let wanted = confirmation.wanted();
    let is_met =
        replicas.count() >= wanted.replicas as usize && (wanted.local == 0 || counts(master));
    if answered > met || !is_met {
        return None;
    }
    if !is_up || !is_quiet(master) {
        return Some(Check::Excused(Excuse::Fault));
    }
    let (name, asked) = (run.name(master), confirmation.asked);
    let (key, since) = (operation.effect.key()?, seconds(met));
    let failed = if confirmation.answer.is_some() { "timed out on" } else { "never answered" };
    let detail = format!("{name} {failed} {asked} for {key}, which was met by {since}");
    Some(Check::violated(ViolationKind::Progress, master, gave_up, detail))
}
