//! A deployment with its settings, and the scenario in which one failure strikes it.

use std::time::Duration;

use lastwrite_base::Profile;
use lastwrite_config::{Config, Fsync};
use lastwrite_scenario::Binaries;
use lastwrite_scenario::builder::Document;
use toml::{Table, Value};

use crate::deployment::Work;
use crate::moments::Moment;
use crate::scale::{self, Scale};
use crate::script::{Script, table, time};
use crate::{Deployment, Failure, Question};

pub const FILE_HEADING: &str = "# Written by `lastwrite advise`.";
pub(crate) const SECOND: Duration = Duration::from_secs(1);
/// The kernel's longest, for what nobody fsyncs.
pub(crate) const WRITEBACK: Duration = Duration::from_secs(35);
pub(crate) const EARLIEST_FAULT: Duration = Duration::from_secs(2);
/// The work on more data would not fit into a run, so that part is calculated.
const LARGEST_DATASET: u64 = 16 << 30;
const SMALLEST_DATASET: u64 = 4 << 20;
/// So many make a loss exact to well within a hundredth.
const WRITES_IN_A_PERIOD: u64 = 600;

#[derive(Clone)]
pub(crate) struct Setup {
    pub(crate) master: Config,
    pub(crate) replica: Config,
    pub(crate) deployment: Deployment,
    pub(crate) binaries: Binaries,
}

impl Setup {
    /// `caveats` tells the user of each setting that is reset here and can change a loss.
    pub(crate) fn new(question: &Question) -> Self {
        let [master, replica] = [&question.master, &question.replica].map(|config| {
            let (mut config, usual) = (config.clone(), Config::of_redis());
            (config.replica_priority, config.replica_announced) = (usual.replica_priority, true);
            (config.maxclients, config.loglevel) = (usual.maxclients, usual.loglevel);
            config.rdb_key_save_delay = usual.rdb_key_save_delay;
            config.key_load_delay = usual.key_load_delay;
            config.imply_lossless();
            // They change no write's fate, and Redis's cannot be simulated.
            config.set_line("io-threads", "1").expect("one thread is the default");
            config
        });
        let (deployment, binaries) = (question.deployment.clone(), question.binaries.clone());
        Self { master, replica, deployment, binaries }
    }

    pub(crate) fn server(&self) -> String {
        let release = self.binaries.unnamed.as_ref().map(|binary| binary.release.to_string());
        release.unwrap_or_else(|| self.profile().title().to_owned())
    }

    /// Only our server has the safeguards.
    fn profile(&self) -> Profile {
        let has_safeguard = self.master.safeguards().chain(self.replica.safeguards()).count() > 0;
        match has_safeguard || self.deployment.watch.is_coordinated {
            true => Profile::Lastwrite,
            false => Profile::Redis72,
        }
    }

    pub(crate) fn needs_a_replica(&self) -> bool {
        self.limits_lag() || self.master.lossless || self.deployment.confirm.is_some()
    }

    pub(crate) fn limits_lag(&self) -> bool {
        self.master.min_replicas_to_write > 0 && !self.master.min_replicas_max_lag.is_zero()
    }

    /// How much of the data a run has. It is 0 where a scenario can have no `dataset`.
    pub(crate) fn simulated_bytes(&self) -> u64 {
        let is_old = self.binaries.unnamed.iter().any(|it| it.release.is_redis_before(7, 0));
        match is_old || self.deployment.shards.is_some() {
            true => 0,
            false => self.deployment.dataset_bytes.clamp(SMALLEST_DATASET, LARGEST_DATASET),
        }
    }

    pub(crate) fn work(&self) -> Work {
        Work::on(self.simulated_bytes(), &self.deployment)
    }

    pub(crate) fn unseen_work(&self) -> Work {
        Work::on(
            self.deployment.dataset_bytes.saturating_sub(self.simulated_bytes()),
            &self.deployment,
        )
    }

    /// About how long it is from one finished snapshot or fsync to the next. There is none if
    /// nothing is stored, or every write at once.
    pub(crate) fn period(&self) -> Option<Duration> {
        let (config, deployment) = (&self.master, &self.deployment);
        if config.appendonly {
            let wait = if config.appendfsync == Fsync::No { WRITEBACK } else { SECOND };
            let can_wait = config.appendfsync != Fsync::Always || config.no_appendfsync_on_rewrite;
            return can_wait.then_some(wait + deployment.fsync);
        }
        let periods = config.save.iter().map(|point| {
            let by_count = Duration::from_secs(point.changes.div_ceil(deployment.rate));
            (point.after + self.unseen_work().save + SECOND).max(by_count)
        });
        periods.min().map(|wait| wait + self.work().save + deployment.fsync * 2)
    }

    pub(crate) fn scale(&self, failure: Failure) -> Scale {
        let deployment = &self.deployment;
        let rate = match (failure, self.period()) {
            (Failure::MemoryFull, _) => return Scale::FILLING,
            (Failure::HostDies, _) => {
                (2000 / deployment.replica_lag.as_millis().max(1)).clamp(10, 100) as u64
            }
            (Failure::Partition, _) => (300 / deployment.partition().as_secs()).clamp(5, 10),
            (Failure::ReplicaAway, _) => 5,
            (_, Some(period)) if failure.tests_storage(&self.master) => {
                (WRITES_IN_A_PERIOD / period.as_secs()).clamp(1, 100)
            }
            _ => 10,
        };
        Scale::at_most(rate, deployment)
    }

    pub(crate) fn scenario(&self, failure: Failure, moment: Moment) -> Document {
        let Script { mut steps, lasts } = self.script(failure);
        steps.iter_mut().take(1).for_each(|step| step.extend(table!("at" => time(moment.at))));
        steps.splice(..0, self.prelude(failure, moment));
        let mut document = self.without_fault(failure, moment.at + lasts, steps);
        if failure == Failure::Partition && !self.deployment.fails_over_by_itself() {
            // The application stays with the old master for as long as that is cut off.
            let moved = time(moment.at + self.deployment.partition());
            let [mut before, mut after] = [(); 2].map(|()| self.client(failure));
            before.extend(table!("to" => &*self.deployment.node_names()[0], "until" => &*moved));
            after.extend(table!("from" => moved));
            document = document.with("clients", table!("app" => before, "app-moved" => after));
        }
        document
    }

    /// A run with the same `failure` is the same as this one until its fault.
    pub(crate) fn without_fault(
        &self,
        failure: Failure,
        end: Duration,
        steps: Vec<Table>,
    ) -> Document {
        let (deployment, names) = (&self.deployment, self.deployment.node_names());
        let disk = table!("fsync" => time(deployment.fsync), "writeback" => time(WRITEBACK));
        let mut file = table!(
            "format" => 1, "server" => self.profile().name(), "duration" => time(end),
            "settle" => "2s", "steps" => steps, "disk" => disk,
            "network" => table!("latency" => time(deployment.latency)),
            "clients" => table!("app" => self.client(failure))
        );
        let [master, replica] = [&self.master, &self.replica].map(|it| self.settings(it, failure));
        if let Some(shards) = deployment.shards {
            let timeout = time(deployment.watch.down_after);
            let (shards, replicas) = (shards as i64, deployment.replicas as i64);
            let cluster =
                table!("shards" => shards, "replicas" => replicas, "node-timeout" => timeout);
            return Document(file).with("cluster", cluster).with("config", master);
        }
        let node = |name: &String| {
            let is_master = *name == names[0];
            let mut node = if is_master { Table::new() } else { table!("replicaof" => &*names[0]) };
            if master != replica {
                node.extend(table!("config" => if is_master { &master } else { &replica }.clone()));
            }
            (name.clone(), Value::from(node))
        };
        file.extend(table!("nodes" => Table::from_iter(names.iter().map(node))));
        if master == replica {
            file.extend(table!("config" => master));
        }
        if self.simulated_bytes() > 0 && failure != Failure::MemoryFull {
            let (bytes, value) = (self.simulated_bytes(), self.deployment.value_bytes);
            file.extend(table!("dataset" => bytes as i64, "dataset-value-size" => value as i64));
        }
        if self.needs_sentinels(failure) {
            file.extend(table!("sentinel" => self.sentinels()));
        }
        Document(file)
    }

    fn settings(&self, config: &Config, failure: Failure) -> Table {
        let config = match failure {
            Failure::MemoryFull => scale::with_little_memory(config),
            _ => self.scale(failure).shrink(config, &self.deployment, self.unseen_work().save),
        };
        let settings = config.settings(self.binaries.unnamed.is_some());
        settings.into_iter().map(|(name, value)| (name, value.into())).collect()
    }

    fn client(&self, failure: Failure) -> Table {
        let (Scale { rate, value_bytes }, deployment) = (self.scale(failure), &self.deployment);
        let rate = rate * deployment.shards.unwrap_or(1) as u64;
        let timeout = time(SECOND + deployment.latency * 4 + deployment.fsync * 3);
        let mut client =
            table!("rate" => rate as i64, "value-size" => value_bytes as i64, "timeout" => timeout);
        client.extend(deployment.confirm.clone().map(|it| ("confirm".to_owned(), it.into())));
        client
    }

    fn sentinels(&self) -> Table {
        let (watch, count) = (&self.deployment.watch, |it: usize| Value::from(it as i64));
        let all = [
            ("count", Some(count(self.deployment.sentinels))),
            ("quorum", watch.quorum.map(count)),
            ("parallel-syncs", watch.parallel_syncs.map(count)),
            ("down-after", Some(time(watch.down_after).into())),
            ("failover-timeout", watch.failover_timeout.map(|it| time(it).into())),
            ("reboot-down-after", watch.reboot_down_after.map(|it| time(it).into())),
        ];
        all.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
    }
}
