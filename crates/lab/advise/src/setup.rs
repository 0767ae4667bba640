//! One run of one failure, on one configuration.
//!
//! A run is a scale model: it has at most a hundred small writes a second, and every setting that
//! counts writes or bytes is shrunk to match. Times are real, so a loss in seconds carries over.

use std::time::Duration;

use lastwrite_base::Profile;
use lastwrite_config::{Config, EvictionPolicy, Fsync};
use lastwrite_history::Status;
use lastwrite_ledger::{FinishedRun, Observer, SimEvent};
use lastwrite_scenario::builder::{
    self, Action, Network, Node, ScenarioBuilder, Sentinels, Step, Time, Trigger,
};
use lastwrite_scenario::{Binaries, Scenario};
use lastwrite_search::{CancelToken, JobError};

use crate::failures::{MASTER, NODES, SECOND};
use crate::finding::{Loss, Sample};
use crate::{Deployment, Failure, SEEDS, sizing};

pub(crate) const VALUE_BYTES: u64 = 100;
const MOST_WRITES_A_SECOND: u64 = 100;
const WRITES_IN_A_PERIOD: u64 = 1500;
/// The kernel's longest, for what nobody fsyncs.
const WRITEBACK: Duration = Duration::from_secs(35);
const EARLIEST_FAULT: Duration = Duration::from_secs(2);
/// Leaves the failure itself room within a scenario's longest duration.
const LATEST_FAULT: Duration = Duration::from_mins(58);
/// After a fault, for the client of a `lossless` group to be writing again.
const UNTIL_ELECTED: Duration = Duration::from_secs(12);
/// However little there is to write, the server notices a child's end only at its next tick.
const SHORTEST_REWRITE: Duration = Duration::from_millis(100);

/// These fill the memory of a run after seven to ten seconds.
mod filling {
    pub(crate) const MAXMEMORY: u64 = 3 << 20;
    pub(crate) const VALUE_BYTES: u64 = 16 << 10;
    pub(crate) const RATE: u64 = 20;
}

#[derive(Clone)]
pub(crate) struct Setup {
    config: Config,
    deployment: Deployment,
    binaries: Binaries,
    confirm: Option<String>,
}

/// When a failure strikes. The seeds go at even steps through a period, or through a rewrite.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Moment {
    pub(crate) seed: u64,
    pub(crate) is_in_rewrite: bool,
}

impl Setup {
    /// Takes out what ties the configuration to its machine and its dataset, passwords first.
    /// `caveats` tells the user of each of these that can change a loss.
    pub(crate) fn new(
        config: &Config,
        deployment: Deployment,
        binaries: &Binaries,
        confirm: Option<String>,
    ) -> Self {
        let (mut config, usual) = (config.clone(), Config::of_redis());
        config.drop_passwords();
        (config.control_token, config.replicaof, config.bind_source_addr) = (None, None, None);
        (config.replica_announce_ip, config.replica_announce_port) = (None, 0);
        (config.replica_priority, config.replica_announced) = (usual.replica_priority, true);
        (config.maxmemory, config.maxclients) = (0, usual.maxclients);
        config.rdb_key_save_delay = usual.rdb_key_save_delay;
        config.key_load_delay = usual.key_load_delay;
        config.imply_lossless();
        // A safeguard can be tried only on our own node.
        let is_ours = crate::profile(&config) == Profile::Lastwrite;
        let binaries = if is_ours { Binaries::default() } else { binaries.clone() };
        // They change no write's fate, and Redis's cannot be simulated.
        config.set_line("io-threads", "1").expect("one thread is the default");
        Self { config, deployment, binaries, confirm }
    }

    pub(crate) fn moments(&self, failure: Failure) -> Vec<Moment> {
        let skips_fsyncs = self.config.appendonly
            && self.config.no_appendfsync_on_rewrite
            && matches!(failure, Failure::PowerCut | Failure::StalledDisk);
        let moments = |is_in_rewrite| (1..=SEEDS).map(move |seed| Moment { seed, is_in_rewrite });
        moments(false).chain(moments(true).filter(|_| skips_fsyncs)).collect()
    }

    /// The time from one snapshot or fsync to the next, if there are any.
    fn period(&self) -> Option<Duration> {
        let (config, rate) = (&self.config, self.deployment.rate);
        if config.appendonly {
            return Some(if config.appendfsync == Fsync::No { WRITEBACK } else { SECOND });
        }
        let periods = config.save.iter().map(|point| {
            let by_time = point.after + self.whole_seconds_of_a_save() + SECOND;
            by_time.max(Duration::from_secs(point.changes.div_ceil(rate)))
        });
        periods.min()
    }

    fn whole_seconds_of_a_save(&self) -> Duration {
        Duration::from_secs(sizing::save_time(self.deployment).as_secs_f64().round() as u64)
    }

    /// When the fault strikes, and at what rate the run writes.
    fn schedule(&self, failure: Failure, moment: Moment) -> (Duration, u64) {
        let seed = moment.seed as u32;
        let (at, period) = if moment.is_in_rewrite {
            let rewrite = sizing::save_time(self.deployment).clamp(SHORTEST_REWRITE, WRITEBACK);
            (EARLIEST_FAULT + rewrite * seed / SEEDS as u32, rewrite.max(SECOND))
        } else {
            let period = self.period().filter(|_| failure.tests_storage(&self.config));
            let period = period.unwrap_or(SECOND).min(LATEST_FAULT);
            let first = period.max(EARLIEST_FAULT).min(LATEST_FAULT - period);
            (first + period * (2 * seed - 1) / (2 * SEEDS as u32), period)
        };
        let most = (WRITES_IN_A_PERIOD / period.as_secs()).clamp(1, MOST_WRITES_A_SECOND);
        match failure {
            Failure::MemoryFull => (at, filling::RATE),
            _ => (at, self.deployment.rate.min(most)),
        }
    }

    /// A run that was not checked, or whose fault did not strike, gives a reason instead of a sample.
    pub(crate) fn sample(
        &self,
        failure: Failure,
        moment: Moment,
        token: &CancelToken,
    ) -> Result<Result<Sample, String>, JobError> {
        let (at, rate) = self.schedule(failure, moment);
        let scenario = self.scenario(failure, moment, at, rate)?;
        let mut options = token.options();
        let client = options.observer(Client { fault: at, latency_ms: 0.0, trusted: 0 });
        let outcome = lastwrite_sim::run_with(&scenario, options)?;
        let broken = outcome.violations.first().map(|violation| &violation.detail);
        let unfired = outcome.unfired_steps().next().map(ToString::to_string);
        if let Some(why) = unfired.as_ref().or(outcome.unchecked.as_ref()).or(broken) {
            return Ok(Err(why.clone()));
        }
        let lost = match self.confirm {
            Some(_) => outcome.writes.exactly_confirmed_lost(),
            None => outcome.writes.exactly_lost(),
        };
        let Some(lost) = lost else { return Ok(Err(outcome.headline())) };
        let loss = self.loss(failure, lost, rate);
        let due = (scenario.duration.as_secs_f64() * rate as f64) as u64;
        let Client { trusted, latency_ms, .. } = *client.borrow();
        let rejected = due.saturating_sub(trusted) * self.deployment.rate / rate;
        Ok(Ok(Sample { moment, loss, rejected, full_syncs: outcome.syncs.full, latency_ms }))
    }

    /// What `lost` writes of a run at `rate` stand for.
    fn loss(&self, failure: Failure, lost: u64, rate: u64) -> Loss {
        let (is_lost, period) = (lost > 0, self.period());
        let is_unstored = is_lost && failure.tests_storage(&self.config);
        // A run's snapshots take no time, but a real one is that much older once it is on disk.
        let is_from_snapshot = is_unstored && !self.config.appendonly && period.is_some();
        let age =
            if is_from_snapshot { sizing::save_time(self.deployment) } else { Duration::ZERO };
        let full_rate = self.deployment.rate;
        Loss {
            everything: is_lost && period.is_none() && failure.restarts_master(),
            at_least: (is_unstored && period > Some(LATEST_FAULT))
                || (is_lost && failure == Failure::MemoryFull),
            seconds: lost as f64 / rate as f64 + age.as_secs_f64(),
            writes: (lost * full_rate).div_ceil(rate)
                + (age.as_secs_f64() * full_rate as f64) as u64,
        }
    }

    fn scenario(
        &self,
        failure: Failure,
        Moment { seed, is_in_rewrite }: Moment,
        at: Duration,
        rate: u64,
    ) -> Result<Scenario, JobError> {
        let Deployment { replicas, sentinels, .. } = self.deployment;
        let (mut steps, mut lasts) = failure.steps(at, self.deployment);
        if self.config.lossless {
            lasts = lasts.max(UNTIL_ELECTED);
        }
        let (mut config, value_size) = match failure {
            Failure::MemoryFull => (self.with_little_memory(), filling::VALUE_BYTES),
            _ => (self.scaled_down(self.deployment.rate as f64 / rate as f64), VALUE_BYTES),
        };
        if is_in_rewrite {
            // This rewrite is the only child, and a minute for each key makes it outlast the fault.
            (config.save, config.auto_aof_rewrite_percentage) = (Vec::new(), 0);
            let commands = ["CONFIG SET rdb-key-save-delay 60000000", "BGREWRITEAOF"];
            let send =
                |command| Step(Trigger::At(EARLIEST_FAULT), Action::Send { to: MASTER, command });
            steps.splice(..0, commands.map(send));
        }
        // A master that is back within a second is not missed, unless it must be elected again.
        let is_watched = self.config.lossless || (failure == Failure::Partition && sentinels > 0);
        let (to, confirm) = ((!is_watched).then_some(MASTER), self.confirm.clone());
        let client = builder::Client { rate, value_size, to, confirm, ..Default::default() };
        let node = |name| Node { replicaof: (name != MASTER).then_some(MASTER), config: None };
        let builder = ScenarioBuilder {
            server: crate::profile(&config),
            seed,
            duration: Time(at + lasts),
            settle: Some(Time(SECOND * 10)),
            network: Network { latency: Some("1ms"), bandwidth: None },
            nodes: NODES[..=replicas].iter().map(|&name| (name, node(name))).collect(),
            sentinel: is_watched.then(|| Sentinels {
                count: Some(sentinels),
                down_after: Some(Time(SECOND * 5)),
                ..Sentinels::default()
            }),
            clients: [("w", client)].into(),
            steps,
            ..ScenarioBuilder::default()
        };
        let mut scenario = builder.document().load_with(&self.binaries)?;
        scenario.nodes.iter_mut().take(replicas + 1).for_each(|node| node.config = config.clone());
        Ok(scenario)
    }

    /// The settings for a run in which one write stands for `writes`.
    fn scaled_down(&self, writes: f64) -> Config {
        let mut config = self.config.clone();
        let shrink = |count: &mut u64, by: f64| *count = (*count as f64 / by).ceil() as u64;
        for point in &mut config.save {
            shrink(&mut point.changes, writes);
            // A save point counts from the end of the last save.
            point.after += self.whole_seconds_of_a_save();
        }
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

    /// The run's keys have no deadlines, so a `volatile` policy is run as if they all had one.
    fn with_little_memory(&self) -> Config {
        let mut config = self.config.clone();
        (config.maxmemory, config.repl_backlog_size) = (filling::MAXMEMORY, filling::VALUE_BYTES);
        config.maxmemory_clients = Config::default().maxmemory_clients;
        if crate::caveats::evicts_only_keys_with_deadlines(&config) {
            config.maxmemory_policy = EvictionPolicy::AllKeysLru;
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

impl Observer for Client {
    fn observe(&mut self, _: &Scenario, _: Duration, _: SimEvent<'_>) {}

    fn finish(&mut self, run: &FinishedRun<'_>) {
        let writes =
            run.history.operations().iter().filter(|it| it.status() == Status::Acknowledged);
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
