//! Tries remedies, first alone and then the best together, and says what they cost.

use lastwrite_config::Config;
use lastwrite_search::Interrupted;
use serde::Serialize;

use crate::remedies::Remedy;
use crate::runs::Runs;
use crate::setup::Setup;
use crate::{Failure, Figures, Finding};

#[derive(Debug, Serialize)]
pub struct Change {
    /// Lines for redis.conf.
    pub directives: Vec<String>,
    /// What clients must send after each write. Only the writes that it confirms then count.
    pub confirm: Option<String>,
    /// How long a stopped node must stay down.
    pub restart_seconds: Option<f64>,
    pub why: &'static str,
    /// The failures that it bears on, simulated again.
    pub failures: Vec<Finding>,
    /// For each write, while nothing has failed.
    pub extra_latency_ms: f64,
    /// The backlog and the replicas' buffer may take this much more on a node.
    pub extra_memory_bytes: u64,
    /// The failures that then lose more, or are no longer known.
    pub greater_losses: Vec<Failure>,
    pub longer_outages: Vec<Failure>,
    #[serde(skip)]
    pub(crate) remedy: Remedy,
}

/// Keeps those that help in some failure.
pub(crate) fn try_each(
    runs: &mut Runs<'_>,
    activity: &str,
    present: &Setup,
    remedies: Vec<Remedy>,
    before: &[Finding],
) -> Result<Vec<Change>, Interrupted> {
    let trial = |remedy: &Remedy| {
        let failures = before.iter().map(|it| it.failure).filter(|it| remedy.bears_on.contains(it));
        (remedy.apply(present), failures.collect())
    };
    let findings = runs.measure(activity, &Vec::from_iter(remedies.iter().map(trial)))?;
    let changes = remedies.into_iter().zip(findings);
    let changes = changes.map(|(remedy, after)| Change::new(present, remedy, before, after));
    Ok(changes.filter(|change| change.helps(before)).collect())
}

/// Takes the changes that a file can hold, unless they lose more or stop writes for good.
pub(crate) fn try_together(
    runs: &mut Runs<'_>,
    present: &Setup,
    changes: &[Change],
    before: &[Finding],
) -> Result<Option<Change>, Interrupted> {
    // A master whose memory is full must either evict or refuse.
    let stops_writes = |(failure, old, new): (Failure, &Figures, &Figures)| {
        new.outage.at_least && !old.outage.at_least && failure != Failure::MemoryFull
    };
    let sound = changes.iter().filter(|it| it.greater_losses.is_empty());
    let sound = sound.filter(|it| !pairs(before, &it.failures).any(stops_writes));
    let (storage, others): (Vec<_>, Vec<_>) =
        sound.map(|it| &it.remedy).partition(|it| it.is_for_storage);
    let chosen = storage.last().into_iter().chain(&others);
    let mut directives = Vec::from_iter(chosen.flat_map(|remedy| remedy.directives.clone()));
    // With a backlog that is large enough, the replica of that failure needs no full sync.
    if directives.iter().any(|(name, _)| *name == "repl-backlog-size") {
        directives.retain(|(name, _)| *name != "client-output-buffer-limit");
    }
    if directives.is_empty() {
        return Ok(None);
    }
    let why = "The best of the changes that a file can hold, tried together on every failure.";
    let (bears_on, is_for_resyncs) = (Failure::ALL.into(), true);
    let remedy = Remedy { directives, why, bears_on, is_for_resyncs, ..Remedy::default() };
    Ok(try_each(runs, "trying them together", present, vec![remedy], before)?.pop())
}

fn pairs<'a>(
    before: &'a [Finding],
    after: &'a [Finding],
) -> impl Iterator<Item = (Failure, &'a Figures, &'a Figures)> + Clone {
    after
        .iter()
        .filter_map(|it| Some((it.failure, it.counterpart(before)?, it.figures.as_ref().ok()?)))
}

impl Change {
    fn new(present: &Setup, remedy: Remedy, before: &[Finding], after: Vec<Finding>) -> Self {
        let pairs = pairs(before, &after);
        let extra = pairs.clone().map(|(_, old, new)| new.latency_ms - old.latency_ms);
        let extra = extra.clone().sum::<f64>() / extra.count().max(1) as f64;
        let loses_more = |it: &&Finding| {
            let is_worse = |old: &Figures| {
                it.figures.as_ref().map_or(true, |new| new.worst.exceeds(old.worst))
            };
            it.counterpart(before).is_some_and(is_worse)
        };
        let longer = pairs.filter(|(_, old, new)| new.outage.exceeds(old.outage));
        let buffers = |it: &Config| {
            it.repl_backlog_size.saturating_add(it.client_output_buffer_limit.replica.hard)
        };
        Self {
            directives: remedy
                .directives
                .iter()
                .map(|(name, value)| format!("{name} {value}"))
                .collect(),
            confirm: remedy.confirm.clone(),
            restart_seconds: remedy.restart_time.map(|it| it.as_secs_f64()),
            why: remedy.why,
            extra_latency_ms: (extra * 10.0).round().max(0.0) / 10.0,
            extra_memory_bytes: buffers(&remedy.apply(present).master)
                .saturating_sub(buffers(&present.master)),
            greater_losses: after.iter().filter(loses_more).map(|it| it.failure).collect(),
            longer_outages: longer.map(|(failure, ..)| failure).collect(),
            failures: after,
            remedy,
        }
    }

    fn helps(&self, before: &[Finding]) -> bool {
        pairs(before, &self.failures).any(|(_, old, new)| {
            old.worst.exceeds(new.worst)
                || (self.remedy.is_for_resyncs && new.full_syncs < old.full_syncs)
        })
    }

    /// A server that boots with this and finds no AOF starts empty.
    pub fn turns_the_aof_on(&self) -> bool {
        self.remedy.directives.iter().any(|(name, _)| *name == "appendonly")
    }
}
