//! What only Lastwrite's server could do for a configuration.

use lastwrite_config::Config;
use serde::Serialize;

use crate::{Change, Deployment};

pub(crate) const LOSSLESS: &str = "lossless yes";

#[derive(Debug, Serialize)]
pub struct Safeguard {
    /// A line for redis.conf, or a command.
    pub line: &'static str,
    pub why: &'static str,
    /// The built-in scenarios that show a failure without it, and with it.
    pub scenarios: [&'static str; 2],
    /// Only `lossless` is simulated.
    pub trial: Option<Change>,
}

/// Those that apply, and are not on.
pub(crate) fn offers(
    config: &Config,
    deployment: Deployment,
    mut lossless: Option<Change>,
) -> Vec<Safeguard> {
    if config.lossless {
        return Vec::new();
    }
    let has_replicas = deployment.replicas > 0;
    let all = [
        (
            config.appendonly && has_replicas && !config.aof_replication_offsets,
            "aof-replication-offsets yes",
            "Resume after a restart from the AOF, instead of copying the whole dataset.",
            ["master-restart-aof", "master-restart-aof-resumes"],
        ),
        (
            config.appendonly && !config.aof_checksums,
            "aof-checksums yes",
            "Refuse an AOF that is damaged, and start from one that a power cut has zero-filled.",
            ["aof-flipped-value", "aof-flipped-value-caught"],
        ),
        (
            !config.appendonly && !config.aof_adopt_rdb,
            "aof-adopt-rdb yes",
            "Keep the RDB's data if a server is one day started with appendonly yes.",
            ["aof-enabled-at-boot", "aof-adopts-rdb"],
        ),
        (
            has_replicas && !config.replica_refuse_rollback,
            "replica-refuse-rollback yes",
            "Have replicas keep their data when the master comes back with less.",
            ["sentinel-master-returns-empty", "sentinel-replaces-empty-master"],
        ),
        (
            has_replicas && deployment.sentinels > 0,
            "SENTINEL FAILOVER NAME COORDINATED",
            "Lose no write in a planned failover.",
            ["sentinel-manual-failover", "sentinel-coordinated-failover"],
        ),
        (
            deployment.suits_lossless(),
            LOSSLESS,
            "Lose no acknowledged write at all, by waiting for a majority's fsync.",
            ["sentinel-split-brain", "lossless-split-brain"],
        ),
    ];
    let offers = all.into_iter().filter(|(applies, ..)| *applies);
    let offers = offers.map(|(_, line, why, scenarios)| Safeguard {
        line,
        why,
        scenarios,
        trial: lossless.take_if(|_| line == LOSSLESS),
    });
    offers.collect()
}

#[cfg(test)]
mod tests {
    use lastwrite_scenario::Builtin;

    use super::*;

    #[test]
    fn only_the_second_scenario_of_each_has_the_safeguard() {
        let deployment =
            Deployment { replicas: 2, sentinels: 3, rate: 1, value_bytes: 1, dataset_bytes: 1 };
        let mut logging = Config::of_redis();
        logging.appendonly = true;
        for offer in
            [Config::of_redis(), logging].iter().flat_map(|it| offers(it, deployment, None))
        {
            let word = offer.line.split(' ').rfind(|word| *word != "yes").unwrap();
            let has_it = offer.scenarios.map(|name| {
                Builtin::all().iter().find(|it| it.name == name).unwrap().text.contains(word)
            });
            assert_eq!(has_it, [false, true], "{word}");
        }
    }
}
