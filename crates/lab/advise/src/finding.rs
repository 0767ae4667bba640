//! What the runs of one failure come to, at full scale.

use std::sync::Arc;
use std::time::Duration;

use lastwrite_config::Fsync;
use lastwrite_scenario::Dataset;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use crate::Failure;
use crate::failures::saves_on_sigterm;
use crate::moments::{Moment, STOPPING};
use crate::runs::Run;
use crate::script::{RECONFIGURING, table};
use crate::setup::{FILE_HEADING, SECOND, Setup};

#[derive(Clone, Debug)]
pub struct Finding {
    pub failure: Failure,
    /// The error says why they are not known.
    pub figures: Result<Figures, String>,
}

#[derive(Clone, Debug)]
pub struct Figures {
    pub typical: Loss,
    pub worst: Loss,
    pub outage: Outage,
    /// In the typical run: writes that were refused, or not confirmed, or could not be sent.
    pub rejected: u64,
    /// In the typical run.
    pub full_syncs: u64,
    pub remark: Option<&'static str>,
    /// The scenario of the worst run.
    pub evidence: String,
    pub(crate) latency_ms: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize)]
pub struct Loss {
    /// The whole dataset goes, and the other figures are only those of the run.
    pub everything: bool,
    /// The loss goes on for longer than the run.
    pub at_least: bool,
    /// Of writing at the full rate.
    pub seconds: f64,
    pub writes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize)]
pub struct Outage {
    /// Writes were still down at the end of the run.
    pub at_least: bool,
    pub seconds: f64,
}

impl Figures {
    /// The first of the `runs` is the typical one.
    pub(crate) fn of(
        setup: &Setup,
        failure: Failure,
        runs: &[(Moment, Arc<Run>)],
    ) -> Result<Self, String> {
        let (first, usual) = &runs[0];
        let typical = Loss::of(setup, failure, *first, usual)?;
        let (mut worst, mut moment, mut run) = (typical, first, usual);
        let mut outage = Outage::of(setup, failure, usual, typical);
        for (at, other) in &runs[1..] {
            let loss = Loss::of(setup, failure, *at, other)?;
            if loss > worst {
                (worst, moment, run) = (loss, at, other);
            }
            let own = Outage::of(setup, failure, other, loss);
            outage = if own > outage { own } else { outage };
        }
        let full_syncs = usual.outcome.syncs.full;
        let remark = match failure {
            Failure::ReplicaAway if full_syncs == 0 => Some("it resumes"),
            Failure::ReplicaAway if full_syncs == 1 => Some("it needs a full resync"),
            Failure::ReplicaAway => Some("its full resync starts again and again"),
            Failure::MemoryFull if worst.writes > 0 => Some("keys are evicted"),
            Failure::MemoryFull => Some("writes are refused"),
            Failure::PowerCutInSnapshot => None,
            _ if run.outcome.master.as_ref() != setup.deployment.node_names().first() => matches!(
                failure,
                Failure::Kill
                    | Failure::PowerCut
                    | Failure::StalledDisk
                    | Failure::Restart
                    | Failure::LostVolume
            )
            .then_some("a replica takes over"),
            _ => (moment.is_in_rewrite && worst.writes > 0).then_some("worst during a rewrite"),
        };
        Ok(Self {
            typical,
            worst: worst.with_timers_of(setup, failure),
            outage,
            rejected: usual.client.turned_away * setup.deployment.rate / setup.scale(failure).rate,
            full_syncs,
            remark,
            evidence: evidence(setup, failure, *moment, run),
            latency_ms: usual.client.latency_ms,
        })
    }

    pub(crate) fn or_worse(self, other: Self) -> Self {
        let outage = if other.outage > self.outage { other.outage } else { self.outage };
        Self { outage, ..if other.worst > self.worst { other } else { self } }
    }
}

impl Loss {
    fn of(setup: &Setup, failure: Failure, moment: Moment, run: &Run) -> Result<Self, String> {
        let (config, deployment, outcome) = (&setup.master, &setup.deployment, &run.outcome);
        let lost = match deployment.confirm {
            Some(_) if outcome.writes.confirmed == 0 => return Err("no write was confirmed".into()),
            Some(_) => outcome.writes.exactly_confirmed_lost(),
            None => outcome.writes.exactly_lost(),
        };
        let lost = lost.ok_or_else(|| outcome.headline())?;
        let gap = 1.0 / setup.scale(failure).rate as f64;
        let own = outcome.losses.iter().filter(|it| it.client != Dataset::NAME);
        let span = own.clone().map(|it| it.from_ms).min().zip(own.map(|it| it.to_ms).max());
        let span =
            span.filter(|_| lost > 0).map(|it| <[_; 2]>::from(it).map(Duration::from_millis));
        let seconds = match span {
            // A shard gets a random share of the writes, so their times say more than their count.
            Some([from, to]) if deployment.shards.is_some() => (to - from).as_secs_f64() + gap,
            _ => lost as f64 * gap,
        };
        let is_unstored =
            span.is_some_and(|[from, _]| from < moment.at) && failure.tests_storage(config);
        let has_only_snapshots = is_unstored && !config.appendonly;
        // A snapshot is older by the time that it took to write.
        let seconds =
            seconds + setup.unseen_work().save.as_secs_f64() * f64::from(has_only_snapshots);
        let has_no_file =
            failure == Failure::LostVolume || (has_only_snapshots && config.save.is_empty());
        let is_from_start = span.is_some_and(|[from, _]| from < moment.at / 2);
        let goes_on = span.is_some_and(|[_, to]| to + SECOND * 2 > run.client.stopped_at);
        Ok(Self {
            everything: outcome.has_lost_dataset || (has_no_file && is_from_start),
            at_least: (is_unstored && moment.is_too_early)
                || (lost > 0 && (goes_on || failure == Failure::MemoryFull)),
            ..Self::lasting(seconds, setup)
        })
    }

    fn lasting(seconds: f64, setup: &Setup) -> Self {
        let seconds = (seconds * 1000.0).round() / 1000.0;
        let writes = (seconds * setup.deployment.rate as f64 - 1e-6).ceil() as u64;
        Self { everything: false, at_least: false, seconds, writes }
    }

    /// One run shows only one phase of the timers that end a loss, so their worst is added.
    fn with_timers_of(self, setup: &Setup, failure: Failure) -> Self {
        let (config, deployment) = (&setup.master, &setup.deployment);
        if self.everything || self.at_least || config.lossless {
            return self;
        }
        let fsyncs = |policy| config.appendonly && config.appendfsync == policy;
        let (own, is_unconfirmed) =
            (Duration::from_secs_f64(self.seconds), deployment.confirm.is_none());
        // A master counts a replica's lag in whole seconds, and looks once a second.
        let lag = config.min_replicas_max_lag + SECOND * 2;
        let can_split = deployment.sentinels > 0 && !setup.needs_a_replica();
        let worst = match failure {
            // A client that is sent to the old master writes there until that is demoted.
            _ if can_split && setup.races_a_failover(failure) => own.max(RECONFIGURING),
            // A write waits in memory while an fsync runs, and a rewrite has four in a row.
            Failure::Kill if fsyncs(Fsync::Everysec) && is_unconfirmed => {
                own.max(deployment.fsync * 4 + SECOND / 100)
            }
            // The writes of one fsync are acknowledged together.
            Failure::HostDies
                if is_unconfirmed && !(setup.limits_lag() && lag < deployment.replica_lag) =>
            {
                own.max(deployment.replica_lag + deployment.fsync * fsyncs(Fsync::Always).into())
            }
            _ if self.writes == 0 => own,
            Failure::Partition if setup.limits_lag() && (own..own + SECOND * 4).contains(&lag) => {
                lag
            }
            Failure::Partition | Failure::RollingRestart if deployment.fails_over_by_itself() => {
                own + SECOND
            }
            Failure::Restart => own + STOPPING,
            _ => own,
        };
        Self::lasting(worst.as_secs_f64(), setup)
    }

    pub fn is_something(self) -> bool {
        self.everything || self.writes > 0
    }

    /// By more than the scatter of timers.
    pub(crate) fn exceeds(self, other: Self) -> bool {
        match (self.everything, other.everything) {
            (false, false) => self > Self { seconds: other.seconds * 1.1 + 0.02, ..other },
            (own, others) => own && !others,
        }
    }
}

impl Outage {
    fn of(setup: &Setup, failure: Failure, run: &Run, loss: Loss) -> Self {
        let downtime = run.outcome.outage.as_ref().map(|it| it.of_all.clone()).unwrap_or_default();
        let (unseen, config) = (setup.unseen_work(), &setup.master);
        let is_same_master = run.outcome.master.as_ref() == setup.deployment.node_names().first();
        let is_clean = matches!(failure, Failure::Restart | Failure::RollingRestart);
        let unseen = match failure {
            Failure::ReplicaAway | Failure::MemoryFull => Duration::ZERO,
            _ if !is_same_master || loss.everything => Duration::ZERO,
            _ => {
                unseen.load
                    + unseen.save * (is_clean && saves_on_sigterm(config)).into()
                    + unseen.sync * (setup.needs_a_replica() && run.outcome.syncs.full > 0).into()
            }
        };
        let ms = downtime.longest_ms + unseen.as_millis() as u64;
        let down = Self { at_least: downtime.ongoing, seconds: ms as f64 / 1000.0 };
        // A client that needs a confirmation gets nothing done without one.
        let (gap, at_least) = run.client.longest_gap;
        let pause = 2.0 / setup.scale(failure).rate as f64 + 1.0;
        let is_unconfirmed =
            setup.deployment.confirm.is_some() && gap.as_secs_f64() > down.seconds + pause;
        if is_unconfirmed { Self { at_least, seconds: gap.as_secs_f64() } } else { down }
    }

    /// By more than a client's retries can explain.
    pub(crate) fn exceeds(self, other: Self) -> bool {
        !other.at_least && self > Self { seconds: other.seconds * 1.1 + 1.0, ..other }
    }
}

fn evidence(setup: &Setup, failure: Failure, moment: Moment, run: &Run) -> String {
    let (rate, writes) = (setup.scale(failure).rate, &run.outcome.writes);
    let expect = match setup.deployment.confirm {
        Some(_) => table!("confirmed-lost" => writes.confirmed_lost.unwrap_or_default() as i64),
        None => table!("lost" => writes.lost.unwrap_or_default() as i64),
    };
    let scenario = setup.scenario(failure, moment).with("about", failure.title() + ".");
    format!(
        "{FILE_HEADING} It is a scale model of {}: {rate} writes a second\n\
         # stand for {}, and the settings that count writes or bytes are shrunk to match.\n{}",
        setup.server(),
        setup.deployment.rate,
        scenario.with("expect", expect).commented(&setup.binaries)
    )
}

impl Finding {
    /// The figures of the same failure among `others`, if they are there and known.
    pub fn counterpart<'a>(&self, others: &'a [Self]) -> Option<&'a Figures> {
        others.iter().find(|other| other.failure == self.failure)?.figures.as_ref().ok()
    }
}

impl Serialize for Finding {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut map, known) = (serializer.serialize_map(None)?, self.figures.as_ref().ok());
        map.serialize_entry("failure", &self.failure)?;
        map.serialize_entry("typical", &known.map(|it| it.typical))?;
        map.serialize_entry("worst", &known.map(|it| it.worst))?;
        map.serialize_entry("outage_seconds", &known.map(|it| it.outage.seconds))?;
        map.serialize_entry("outage_at_least", &known.map(|it| it.outage.at_least))?;
        map.serialize_entry("rejected", &known.map(|it| it.rejected))?;
        map.serialize_entry("full_syncs", &known.map(|it| it.full_syncs))?;
        map.serialize_entry("not_known", &self.figures.as_ref().err())?;
        map.end()
    }
}
