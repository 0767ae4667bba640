//! What real processes can carry out, and which of it is emulated.

use std::ops::RangeInclusive;
use std::time::Duration;

use lastwrite_config::{Config, Fsync, is_reserved, is_safeguard};
use lastwrite_scenario::{Action, DiskSpec, Impairment, NodeId, Scenario, Trigger, printable};
use lastwrite_verdict::Emulated;

use crate::Server;

/// The simulator's default, which stands for any healthy disk.
const HEALTHY_FSYNC: Duration = Duration::from_millis(2);
const DISK_LAYER: &str = "the server's own disk layer plays it";
const NO_DISK_FAULTS: &str = "only Lastwrite's server takes disk faults";
const NO_SAFEGUARDS: &str = "only Lastwrite's server has this safeguard";

/// The first part of a scenario that a server cannot carry out.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{part}: {reason}")]
pub struct Unsupported {
    /// This is a phrase such as "step 2 (a loses power)".
    pub part: String,
    pub reason: String,
}

/// Gives the steps that would be emulated.
pub fn check(scenario: &Scenario, server: &Server) -> Result<Vec<Emulated>, Unsupported> {
    let lacks_cluster = scenario.cluster.is_some() && server.is_ours();
    let replays = scenario.clients.iter().any(|client| client.traffic.is_some());
    let obstacles = [
        (lacks_cluster, "[cluster]", "Lastwrite's server has no cluster mode"),
        (!scenario.bugs.is_empty(), "bugs", "only the simulator can plant a bug"),
        (scenario.dataset.is_some(), "dataset", "only the simulator has data that takes no memory"),
        (replays, "the workloads replay and commands", "a script could reach anything from there"),
        (scenario.hostnames, "network.hostnames", "only the simulator has a name service"),
    ];
    if let Some((_, part, reason)) = obstacles.into_iter().find(|(is_used, ..)| *is_used) {
        return Err(Unsupported { part: part.to_owned(), reason: reason.to_owned() });
    }
    let mut emulated = Vec::new();
    for (index, written) in scenario.steps.iter().enumerate() {
        let (step, what) = (index + 1, printable(&written.describe(scenario)));
        let refuse = |reason: &str| Unsupported {
            part: format!("step {step} ({what})"),
            reason: reason.to_owned(),
        };
        let waiting = match written.trigger {
            Trigger::When(..) if server.is_ours() => Some("the server waits at the crash point"),
            Trigger::When(..) => return Err(refuse("only Lastwrite's server has crash points")),
            Trigger::At(_) | Trigger::Once(..) | Trigger::After(_) => None,
        };
        let ways = written.actions().map(|action| emulation(scenario, server, index, action));
        let ways = ways.collect::<Result<Vec<_>, _>>().map_err(refuse)?;
        let emulation = ways.into_iter().flatten().next().or(waiting);
        emulated.extend(emulation.map(|how| Emulated { step: Some(step), what, how }));
    }
    if let Some(delay) = fsync_delay(scenario) {
        if !server.is_ours() {
            return Err(Unsupported {
                part: "disk.fsync".to_owned(),
                reason: NO_DISK_FAULTS.to_owned(),
            });
        }
        let what = format!("each fsync takes {} ms longer", delay.as_millis());
        emulated.push(Emulated { step: None, what, how: DISK_LAYER });
    }
    if scenario.disk.writeback != DiskSpec::LINUX_WRITEBACK {
        let reason = "only the simulator can tune the kernel's writeback".to_owned();
        return Err(Unsupported { part: "disk.writeback".to_owned(), reason });
    }
    if let Some(part) = safeguard(scenario).filter(|_| !server.is_ours()) {
        let reason = NO_SAFEGUARDS.to_owned();
        return Err(Unsupported { part: part.to_owned(), reason });
    }
    match scenario.apps.needed_module().filter(|_| !server.is_ours()) {
        Some((app, commands)) => Err(Unsupported {
            part: format!("apps.{app}"),
            reason: format!("it needs {commands}, and no module is loaded"),
        }),
        None => Ok(emulated),
    }
}

/// The first safeguard that the scenario turns on, at any time.
fn safeguard(scenario: &Scenario) -> Option<&'static str> {
    let in_step = |action: &Action| match action {
        Action::Start { config: Some(config), .. } => config.safeguards().next(),
        Action::Send { command, .. } => match &command[..] {
            [_, verb, _, manner]
                if verb.eq_ignore_ascii_case(b"failover")
                    && manner.eq_ignore_ascii_case(b"coordinated") =>
            {
                Some("SENTINEL FAILOVER ... COORDINATED")
            }
            _ => Config::default().after_command(command)?.safeguards().next(),
        },
        _ => None,
    };
    let at_first = scenario.nodes.iter().find_map(|node| node.config.safeguards().next());
    at_first.or_else(|| scenario.actions().find_map(in_step))
}

/// What a slow disk adds to each real fsync: the middle of its range.
pub(super) fn fsync_delay(scenario: &Scenario) -> Option<Duration> {
    (*scenario.disk.fsync.end() > HEALTHY_FSYNC).then(|| middle(&scenario.disk.fsync))
}

pub(super) fn middle(range: &RangeInclusive<Duration>) -> Duration {
    (*range.start() + *range.end()) / 2
}

/// How a step is emulated, if it is, or else why it cannot be carried out.
fn emulation(
    scenario: &Scenario,
    server: &Server,
    index: usize,
    action: &Action,
) -> Result<Option<&'static str>, &'static str> {
    Ok(Some(match *action {
        Action::SlowLink(..) => "a proxy delays the bytes",
        Action::Start { address: Some(_), .. } => return Err("only the simulator can move a host"),
        Action::KillChild(_) if server.is_ours() => return Err("Lastwrite's server has no child"),
        Action::Impair(_, Impairment::FailFork) => {
            return Err("only the simulator can make a fork fail");
        }
        Action::Impair(..) if !server.is_ours() => return Err(NO_DISK_FAULTS),
        Action::Impair(..) => DISK_LAYER,
        Action::Cut { .. } | Action::Isolate(_) => {
            "a proxy holds the bytes until TCP would send them again"
        }
        Action::Sever(..) => "a proxy resets the connections",
        Action::PowerOff { .. } if server.is_ours() => {
            "silence and SIGKILL; what was not fsynced is taken off the files"
        }
        Action::PowerOff { node, .. } if !starts_again(scenario, node, index) => {
            "silence and SIGKILL; its files are never read again"
        }
        Action::PowerOff { node, .. } if fsyncs_all_it_writes(scenario, node) => {
            "silence and SIGKILL; its files stay, as its settings have it fsync all that it writes"
        }
        Action::PowerOff { .. } => return Err("only Lastwrite's server tells what it has fsynced"),
        Action::DiskFault { .. } if !server.is_ours() => return Err(NO_DISK_FAULTS),
        Action::Clock { .. } if !server.is_ours() => {
            return Err("only Lastwrite's server can step its clock");
        }
        Action::DiskFault { node, .. } | Action::Clock { node, .. }
            if is_halted(scenario, node, index) =>
        {
            return Err("the server plays this fault itself, and is not running then");
        }
        Action::DiskFault { .. } => DISK_LAYER,
        Action::Clock { .. } => "the server adds an offset to its clock",
        Action::Send { ref command, .. }
            if !server.is_ours() && directives_set(command).any(is_safeguard) =>
        {
            return Err(NO_SAFEGUARDS);
        }
        Action::Send { ref command, .. } => return why_it_escapes(command).map_or(Ok(None), Err),
        Action::Kill(_)
        | Action::Shutdown(_)
        | Action::Start { .. }
        | Action::Pause(_)
        | Action::Resume(_)
        | Action::KillChild(_)
        | Action::Relieve(..)
        | Action::StopClient(_)
        | Action::StartClient(_)
        | Action::Reshard { .. }
        | Action::Heal(..)
        | Action::HealAll
        | Action::Corrupt { .. }
        | Action::WipeDisk(_)
        | Action::Promote(_)
        | Action::Follow { .. } => return Ok(None),
    }))
}

/// Where each action of a step comes in the order of firing, unless that depends on the run.
fn firings(scenario: &Scenario, index: usize) -> Vec<(Option<(Duration, usize)>, &Action)> {
    let step = &scenario.steps[index];
    match step.timetable() {
        Some(timed) => timed.into_iter().map(|(time, it)| (Some((time, index)), it)).collect(),
        None => step.actions().map(|action| (None, action)).collect(),
    }
}

fn all_firings(scenario: &Scenario) -> impl Iterator<Item = (Option<(Duration, usize)>, &Action)> {
    (0..scenario.steps.len()).flat_map(|index| firings(scenario, index))
}

/// Whether the node is sure to be down or paused when a step first fires.
fn is_halted(scenario: &Scenario, node: NodeId, at: usize) -> bool {
    let changes = all_firings(scenario).filter_map(|(order, action)| {
        let (subject, halts) = match *action {
            Action::Kill(node)
            | Action::Shutdown(node)
            | Action::Pause(node)
            | Action::PowerOff { node, .. } => (node, true),
            Action::Start { node, .. } | Action::Resume(node) => (node, false),
            _ => return None,
        };
        (subject == node).then(|| order.map(|order| (order, halts)))
    });
    let Some(changes) = changes.collect::<Option<Vec<_>>>() else { return false };
    let first = firings(scenario, at)[0].0;
    changes.into_iter().filter(|(change, _)| Some(*change) < first).max().is_some_and(|it| it.1)
}

fn starts_again(scenario: &Scenario, node: NodeId, after: usize) -> bool {
    let first = firings(scenario, after)[0].0;
    all_firings(scenario).any(|(order, action)| {
        let is_earlier = order.is_some() && order < first;
        matches!(*action, Action::Start { node: started, .. } if started == node) && !is_earlier
    })
}

/// Then what SIGKILL leaves is also what a power cut may leave. Snapshots are always fsynced.
fn fsyncs_all_it_writes(scenario: &Scenario, node: NodeId) -> bool {
    let does = |config: &Config| {
        !config.appendonly
            || (config.appendfsync == Fsync::Always && !config.no_appendfsync_on_rewrite)
    };
    let is_about_aof =
        |name: &[u8]| String::from_utf8_lossy(name).to_lowercase().contains("append");
    does(&scenario.node(node).config)
        && scenario.actions().all(|action| match action {
            Action::Start { node: started, config: Some(config), .. } if *started == node => {
                does(config)
            }
            Action::Send { node: to, command, .. } if *to == node => {
                !directives_set(command).any(is_about_aof)
            }
            _ => true,
        })
}

/// Why a command would take a real server out of its folder or its cluster, if it would.
fn why_it_escapes(command: &[Vec<u8>]) -> Option<&'static str> {
    let words: Vec<_> = command.iter().map(|word| word.to_ascii_lowercase()).collect();
    let words: Vec<_> = words.iter().map(Vec::as_slice).collect();
    let names_address = match words[..] {
        [b"replicaof" | b"slaveof", b"no", b"one"] => false,
        [b"replicaof" | b"slaveof" | b"migrate", ..] | [b"sentinel", b"monitor", ..] => true,
        [b"cluster", b"meet", ..] | [b"cluster", b"migrateslots", ..] => true,
        [b"failover", ..] => words.contains(&b"to".as_slice()),
        [b"replconf", ..] => words.contains(&b"ip-address".as_slice()),
        [b"publish", b"__sentinel__:hello", ..] => true,
        [b"sentinel", b"config", b"set", ..] => {
            words.iter().any(|word| word.starts_with(b"announce-"))
        }
        _ => false,
    };
    if names_address {
        return Some("it names an address, and those are the run's to choose; use a `follow` step");
    }
    directives_set(command).any(is_reserved).then_some("the run chooses paths and addresses itself")
}

/// The names in a `CONFIG SET`.
fn directives_set(command: &[Vec<u8>]) -> impl Iterator<Item = &[u8]> {
    let pairs = match command {
        [config, set, pairs @ ..]
            if config.eq_ignore_ascii_case(b"config") && set.eq_ignore_ascii_case(b"set") =>
        {
            pairs
        }
        _ => &[],
    };
    pairs.iter().step_by(2).map(Vec::as_slice)
}
