//! A save point, `FLUSHALL` or the growth of the AOF starts its snapshot.

use std::ops::Range;
use std::time::Duration;

use lastwrite_config::{Config, DisklessLoad};
use lastwrite_node::Purpose;
use lastwrite_resp::Frame;
use lastwrite_scenario::{NodeId, ViolationKind};
use lastwrite_verdict::words::seconds;
use lastwrite_verdict::{Check, Excuse};

use super::durability::was_blocked;
use super::{CheckedRun, commands, until_violated};
use crate::ledger::FaultKind;

const SPARE_TICKS: u32 = 3;
const SPARE_STEPS: u32 = 16;

pub(super) fn pace(run: &CheckedRun) -> Vec<Check> {
    let of_node = |node: NodeId| {
        let waits = run.ledger.nodes[node.0].due_snapshots.waits.iter();
        until_violated(waits.filter_map(move |(purpose, wait)| check(run, node, *purpose, wait)))
    };
    run.scenario.data_nodes().flat_map(of_node).collect()
}

/// With save points, `FLUSHALL` saves before it answers. Else a restart would bring the data back.
pub(super) fn after_flushall(run: &CheckedRun) -> Vec<Check> {
    let flushes = commands(run.history).filter(|(command, words)| {
        words[0].eq_ignore_ascii_case(b"flushall")
            && matches!(command.reply(), Some(Frame::Simple(it)) if it == "OK")
    });
    until_violated(flushes.filter_map(|(command, _)| {
        let (node, sent, at) =
            (run.history.node_of(command), command.sent.at, command.answered()?.at);
        let record = &run.ledger.nodes[node.0];
        if record.is_opaque || !run.settings.always(node, sent..=at, |it| !it.save.is_empty()) {
            return None;
        } else if record.storage.has_stored_rdb_in(sent..=at) {
            return Some(Check::Held);
        }
        let excuse = Excuse::first_of([
            (run.ledger.faults.touched(node, sent..=at, |it| it == FaultKind::Disk), Excuse::Fault),
            (run.damages(node), Excuse::DamagedFile),
        ]);
        Some(excuse.map(Check::Excused).unwrap_or_else(|| {
            let (when, name) = (seconds(at), run.name(node));
            let detail = format!("at {when}, {name} answered FLUSHALL, and kept its old RDB");
            Check::violated(ViolationKind::Durability, node, at, detail)
        }))
    }))
}

fn check(
    run: &CheckedRun,
    node: NodeId,
    purpose: Purpose,
    wait: &Range<Duration>,
) -> Option<Check> {
    let record = &run.ledger.nodes[node.0];
    let due = wait.start + record.longest_tick() * SPARE_TICKS + run.slowest_step() * SPARE_STEPS;
    if wait.end <= due {
        return Some(Check::Held);
    } else if run.end <= due {
        return None;
    }
    let triggers = |it: &Config| {
        (it.save.clone(), it.auto_aof_rewrite_percentage, it.auto_aof_rewrite_min_size)
    };
    let is_unchanged = |config: &Config| triggers(config) == triggers(record.config());
    // A snapshot that has failed is tried again only after a delay.
    let may_fail = |kind| matches!(kind, FaultKind::Disk | FaultKind::Child);
    let holds_up = |kind| matches!(kind, FaultKind::Pause | FaultKind::SlowDisk);
    let faults = &run.ledger.faults;
    // As in Redis, a replica takes no snapshot while it loads from its master's socket.
    let may_load = record.follows_in(wait.start..=due)
        && !record.links.iter().any(|link| link.span.start <= wait.start && due < link.span.end)
        && !run
            .settings
            .always(node, wait.start..=due, |it| it.repl_diskless_load == DisklessLoad::Disabled);
    let excuse = Excuse::first_of([
        (!run.settings.always(node, Duration::ZERO..=due, is_unchanged), Excuse::Settings),
        (may_load, Excuse::Settings),
        (faults.touched(node, Duration::ZERO..=due, may_fail), Excuse::Fault),
        (faults.touched(node, wait.start..=due, holds_up), Excuse::Fault),
        (run.moves_clock(node), Excuse::Fault),
        (run.damages(node), Excuse::DamagedFile),
        (was_blocked(run, node, wait.start, due), Excuse::UserCommand),
    ]);
    Some(excuse.map(Check::Excused).unwrap_or_else(|| {
        let (kind, what) = match purpose {
            Purpose::Save => (ViolationKind::Durability, "the save that its save point called for"),
            _ => (ViolationKind::Progress, "the rewrite that its AOF's growth called for"),
        };
        let (name, by, since) = (run.name(node), seconds(due), seconds(wait.start));
        Check::violated(kind, node, due, format!("by {by}, {name} had not begun {what} at {since}"))
    }))
}
