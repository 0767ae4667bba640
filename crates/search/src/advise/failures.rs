//! The standard failures, as scenarios for one configuration.
//!
//! A run is a scale model: it has at most a hundred small writes a second, and every setting that
//! counts writes or bytes is shrunk to match. Times are real, so a loss in seconds carries over.

use std::time::Duration;

use lastwrite_config::{Config, Fsync};
use lastwrite_scenario::{Overrides, Scenario, Source, Status};
use lastwrite_sim::{Evidence, Sight, Witness};
use serde::Serialize;

use super::{Deployment, SEEDS, sizing};
use crate::Spread;
use crate::pool::Leash;

pub(super) const VALUE_BYTES: u64 = 100;
pub(super) const AWAY: Duration = Duration::from_secs(30);
const MOST_WRITES_A_SECOND: u64 = 100;
const WRITES_IN_A_PERIOD: u64 = 1500;
/// The kernel's, for what nobody fsyncs.
const WRITEBACK: Duration = Duration::from_secs(30);
/// Leaves the failure itself room within a scenario's longest duration.
const LATEST_FAULT: Duration = Duration::from_mins(58);
/// After a fault, for the client of a `lossless` group to be writing again.
const UNTIL_ELECTED: Duration = Duration::from_secs(12);
const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Failure {
    Kill,
    PowerCut,
    StalledDisk,
    Restart,
    Partition,
    ReplicaAway,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub failure: Failure,
    pub typical: Loss,
    pub worst: Loss,
    /// In the typical run: writes that were refused, or not confirmed, or could not be sent.
    pub rejected: u64,
    /// In the typical run.
    pub full_syncs: u64,
    #[serde(skip)]
    pub(super) latency_ms: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize)]
pub struct Loss {
    /// Nothing is stored, so the whole dataset goes and the other figures are only those of the run.
    pub everything: bool,
    /// Snapshots are further apart than a run can last, so the real loss may be greater.
    pub at_least: bool,
    /// Of writing at the full rate.
    pub seconds: f64,
    pub writes: u64,
}

/// What one run showed, at full scale.
pub(super) struct Sample {
    loss: Loss,
    rejected: u64,
    full_syncs: u64,
    latency_ms: f64,
}

#[derive(Clone)]
pub(super) struct Setup {
    config: Config,
    deployment: Deployment,
    confirm: Option<String>,
}

impl Failure {
    pub(super) const ALL: [Self; 6] = [
        Self::Kill,
        Self::PowerCut,
        Self::StalledDisk,
        Self::Restart,
        Self::Partition,
        Self::ReplicaAway,
    ];

    pub fn title(self) -> &'static str {
        match self {
            Self::Kill => "The master is killed",
            Self::PowerCut => "The master loses power",
            Self::StalledDisk => "Its disk stalls for 5 s, then power fails",
            Self::Restart => "The master is restarted cleanly",
            Self::Partition => "A 10 s partition, and a failover",
            Self::ReplicaAway => "A replica is away for 30 s",
        }
    }

    pub(super) fn needs_replica(self) -> bool {
        matches!(self, Self::Partition | Self::ReplicaAway)
    }

    /// Its steps from the fault on, and how long the run goes on after the fault.
    fn steps(self, at: Duration, deployment: Deployment) -> (Vec<String>, Duration) {
        let step = |after: u32, action: &str| {
            format!("{{ at = '{}ms', {action} }}", (at + SECOND * after).as_millis())
        };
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
        }
    }
}

impl Setup {
    /// Takes out what ties the configuration to its machine and its dataset, passwords first.
    pub(super) fn new(config: &Config, deployment: Deployment, confirm: Option<String>) -> Self {
        let (mut config, usual) = (config.clone(), Config::default());
        (config.requirepass, config.masterauth, config.masteruser) = (None, None, None);
        (config.control_token, config.replicaof, config.bind_source_addr) = (None, None, None);
        (config.replica_announce_ip, config.replica_announce_port) = (None, 0);
        (config.replica_priority, config.replica_announced) = (usual.replica_priority, true);
        (config.maxmemory, config.maxclients) = (0, usual.maxclients);
        config.imply_lossless();
        Self { config, deployment, confirm }
    }

    /// How long it takes until all that was written is stored, if it ever is.
    fn period(&self) -> Option<Duration> {
        let (config, rate) = (&self.config, self.deployment.rate);
        if config.appendonly {
            return Some(if config.appendfsync == Fsync::No { WRITEBACK } else { SECOND });
        }
        let periods = config.save.iter().map(|point| {
            (point.after + SECOND).max(Duration::from_secs(point.changes.div_ceil(rate)))
        });
        periods.min()
    }

    pub(super) fn sample(
        &self,
        failure: Failure,
        seed: u64,
        leash: &Leash,
    ) -> Result<Sample, String> {
        let is_about_storage = !failure.needs_replica() && failure != Failure::Restart;
        let period = self.period().filter(|_| is_about_storage).unwrap_or(SECOND).min(LATEST_FAULT);
        let first = period.max(SECOND * 2).min(LATEST_FAULT - period);
        let at = first + period * (2 * seed as u32 - 1) / (2 * SEEDS as u32);
        let most = (WRITES_IN_A_PERIOD / period.as_secs()).clamp(1, MOST_WRITES_A_SECOND);
        let rate = self.deployment.rate.min(most);
        let scenario = self.scenario(failure, seed, at, rate)?;

        let mut options = leash.options();
        let client = options.witness(Client { fault: at, latency_ms: 0.0, trusted: 0 });
        let outcome = lastwrite_sim::run_with(&scenario, options).map_err(|it| it.to_string())?;
        let broken = outcome.violations.first().map(|violation| &violation.detail);
        if let Some(why) = outcome.unchecked.as_ref().or(broken) {
            return Err(why.clone());
        }
        let (writes, client) = (outcome.writes, client.borrow());
        let lost = if self.confirm.is_some() {
            writes.exactly_confirmed_lost()
        } else {
            writes.exactly_lost()
        };
        let lost = lost.ok_or_else(|| outcome.headline())?;
        let due = (scenario.duration.as_secs_f64() * rate as f64) as u64;
        let at_scale = |count: u64| count * self.deployment.rate / rate;
        let everything = lost > 0 && !failure.needs_replica() && self.period().is_none();
        let at_least = lost > 0 && is_about_storage && self.period() > Some(LATEST_FAULT);
        Ok(Sample {
            loss: Loss {
                everything,
                at_least,
                seconds: lost as f64 / rate as f64,
                writes: at_scale(lost),
            },
            rejected: at_scale(due.saturating_sub(client.trusted)),
            full_syncs: outcome.syncs.full,
            latency_ms: client.latency_ms,
        })
    }

    fn scenario(
        &self,
        failure: Failure,
        seed: u64,
        at: Duration,
        rate: u64,
    ) -> Result<Scenario, String> {
        let Deployment { replicas, sentinels, .. } = self.deployment;
        let (steps, mut lasts) = failure.steps(at, self.deployment);
        if self.config.lossless {
            lasts = lasts.max(UNTIL_ELECTED);
        }
        let mut lines = vec![
            format!("format = 1\nseed = {seed}\nduration = '{}ms'", (at + lasts).as_millis()),
            format!("settle = '10s'\nnetwork.latency = '1ms'\nsteps = [{}]", steps.join(", ")),
            format!(
                "clients.w.rate = {rate}\nclients.w.value-size = {VALUE_BYTES}\nnodes.n0 = {{}}"
            ),
        ];
        lines.extend((1..=replicas).map(|n| format!("nodes.n{n}.replicaof = 'n0'")));
        lines.extend(self.confirm.iter().map(|it| format!("clients.w.confirm = '{it}'")));
        // A master that is back within a second is not missed, unless it must be elected again.
        let is_watched = self.config.lossless || (failure == Failure::Partition && sentinels > 0);
        lines.push(match is_watched {
            true => format!("sentinel = {{ count = {sentinels}, down-after = '5s' }}"),
            false => "clients.w.to = 'n0'".to_owned(),
        });
        let source = Source::text("advice", &lines.join("\n"));
        let mut scenario = source.load(&Overrides::default()).map_err(|it| it.to_string())?;
        let config = self.scaled_down(self.deployment.rate as f64 / rate as f64);
        scenario.nodes.iter_mut().take(replicas + 1).for_each(|node| node.config = config.clone());
        Ok(scenario)
    }

    /// The settings for a run in which one write stands for `writes`.
    fn scaled_down(&self, writes: f64) -> Config {
        let mut config = self.config.clone();
        let shrink = |count: &mut u64, by: f64| *count = (*count as f64 / by).ceil() as u64;
        config.save.iter_mut().for_each(|point| shrink(&mut point.changes, writes));
        let buffer = &mut config.client_output_buffer_limit.replica;
        for bytes in [
            &mut buffer.hard,
            &mut buffer.soft,
            &mut config.repl_backlog_size,
            &mut config.auto_aof_rewrite_min_size,
        ] {
            shrink(bytes, writes * sizing::byte_scale(self.deployment));
        }
        config
    }
}

/// The run as its client saw it.
struct Client {
    fault: Duration,
    /// The mean, before the fault.
    latency_ms: f64,
    /// The writes that were acknowledged, and confirmed if it asked for that.
    trusted: u64,
}

impl Witness for Client {
    fn see(&mut self, _: &Scenario, _: Duration, _: Sight<'_>) {}

    fn conclude(&mut self, evidence: &Evidence<'_>) {
        let writes =
            evidence.history.operations().iter().filter(|it| it.status() == Status::Acknowledged);
        let trusted = writes.filter(|write| write.confirmation.is_none() || write.is_confirmed());
        self.trusted = trusted.clone().count() as u64;
        let waits = trusted.filter_map(|write| {
            let last = write.confirmation.as_ref().map_or(&write.answer, |it| &it.answer);
            let at = last.as_ref()?.stamp.at;
            (at < self.fault).then(|| (at - write.sent.at).as_secs_f64() * 1000.0)
        });
        self.latency_ms = waits.clone().sum::<f64>() / waits.count().max(1) as f64;
    }
}

impl Finding {
    pub(super) fn of(failure: Failure, samples: &[Sample]) -> Self {
        let mut losses: Vec<_> = samples.iter().map(|sample| sample.loss).collect();
        losses.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        let typical = |count: fn(&Sample) -> u64| {
            Spread::of(samples.iter().map(count)).map_or(0, |it| it.p50)
        };
        Self {
            failure,
            typical: losses[(losses.len() - 1) / 2],
            worst: losses[losses.len() - 1],
            rejected: typical(|sample| sample.rejected),
            full_syncs: typical(|sample| sample.full_syncs),
            latency_ms: samples.iter().map(|it| it.latency_ms).sum::<f64>() / samples.len() as f64,
        }
    }

    /// The finding about the same failure.
    pub fn counterpart<'a>(&self, others: &'a [Self]) -> Option<&'a Self> {
        others.iter().find(|other| other.failure == self.failure)
    }

    /// By more than the seeds' own scatter.
    pub(super) fn improves_on(&self, old: &Self) -> bool {
        let is_spared = self.failure == Failure::ReplicaAway && self.full_syncs < old.full_syncs;
        is_spared || self.worst < Loss { seconds: old.worst.seconds * 0.9, writes: 0, ..old.worst }
    }
}
