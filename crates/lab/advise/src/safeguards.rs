//! What another server than Redis could do for a configuration.

use lastwrite_scenario::{Binaries, Vendor};
use lastwrite_search::Interrupted;
use serde::Serialize;

use crate::remedies::Remedy;
use crate::runs::Runs;
use crate::setup::Setup;
use crate::{Change, Failure, Finding, changes};

const OURS: &[&str] = &["Lastwrite"];

#[derive(Debug, Serialize)]
pub struct Safeguard {
    /// A line for redis.conf, or a command.
    pub line: &'static str,
    pub why: &'static str,
    pub servers: &'static [&'static str],
    /// The built-in scenarios that show a failure without it, and with it.
    pub scenarios: [&'static str; 2],
    pub trial: Change,
}

struct Offer {
    line: &'static str,
    servers: &'static [&'static str],
    scenarios: [&'static str; 2],
    remedy: Remedy,
}

/// Those that are not on, and that help in a run.
pub(crate) fn offers(
    runs: &mut Runs<'_>,
    present: &Setup,
    before: &[Finding],
) -> Result<Vec<Safeguard>, Interrupted> {
    let on_our_node = Setup { binaries: Binaries::default(), ..present.clone() };
    let release = present.binaries.unnamed.as_ref().map(|binary| &binary.release);
    let is_valkey_9 = release.is_some_and(|it| it.vendor == Vendor::Valkey && it.major() >= 9);
    let mut safeguards = Vec::new();
    for Offer { line, servers, scenarios, remedy } in candidates(present, before) {
        let setup = if remedy.is_coordinated && is_valkey_9 { present } else { &on_our_node };
        let trial =
            changes::try_each(runs, "trying safeguards", setup, vec![remedy], before)?.pop();
        let offer = |trial: Change| Safeguard { line, why: trial.why, servers, scenarios, trial };
        safeguards.extend(trial.map(offer));
    }
    Ok(safeguards)
}

fn candidates(Setup { master: config, deployment, .. }: &Setup, before: &[Finding]) -> Vec<Offer> {
    let losing =
        before.iter().filter(|it| it.figures.as_ref().is_ok_and(|it| it.worst.is_something()));
    // Its runs are slow, so one failure each stands for the disk, the links and the volume.
    let is_distinct =
        |it: &Failure| matches!(it, Failure::PowerCut | Failure::Partition | Failure::LostVolume);
    let losing = Vec::from_iter(losing.map(|it| it.failure).filter(is_distinct));
    let switch = |line: &'static str, why, on: &[Failure], scenarios| {
        let (name, value) = line.split_once(' ').expect("it is a directive");
        Offer {
            line,
            servers: OURS,
            scenarios,
            remedy: Remedy::of(config, &[(name, value)], why, on),
        }
    };
    let mut resume = switch(
        "aof-replication-offsets yes",
        "Resume after a restart from the AOF, instead of copying the whole dataset.",
        &[Failure::Restart],
        ["master-restart-aof", "master-restart-aof-resumes"],
    );
    resume.remedy.is_for_resyncs = true;
    let refuse = switch(
        "replica-refuse-rollback yes",
        "Have replicas keep their data when the master comes back with less, and replace it.",
        &[Failure::LostVolume],
        ["sentinel-master-returns-empty", "sentinel-replaces-empty-master"],
    );
    let why = "Pause the old master in a planned failover, so that no write is lost.";
    let coordinate = Offer {
        line: "SENTINEL FAILOVER NAME COORDINATED",
        servers: &["Lastwrite", "Valkey 9"],
        scenarios: ["sentinel-manual-failover", "sentinel-coordinated-failover"],
        remedy: Remedy {
            is_coordinated: true,
            ..Remedy::of(config, &[], why, &[Failure::RollingRestart])
        },
    };
    let why =
        "Wait for a majority's fsync. Each node also needs lossless-members and lossless-self.";
    let lines = [("appendonly", "yes"), ("maxmemory-policy", "noeviction"), ("lossless", "yes")];
    let lossless = Offer {
        line: "lossless yes",
        servers: OURS,
        scenarios: ["sentinel-split-brain", "lossless-split-brain"],
        remedy: Remedy::of(config, &lines, why, &losing),
    };
    let has_sentinels = deployment.sentinels > 0;
    let all = [
        (config.appendonly && deployment.replicas > 0 && !config.aof_replication_offsets, resume),
        (has_sentinels && !config.replica_refuse_rollback, refuse),
        (has_sentinels && !deployment.watch.is_coordinated, coordinate),
        (deployment.suits_lossless(), lossless),
    ];
    let is_open = !config.lossless && deployment.shards.is_none();
    all.into_iter().filter_map(|(applies, offer)| (applies && is_open).then_some(offer)).collect()
}

#[cfg(test)]
mod tests {
    use lastwrite_config::Config;
    use lastwrite_scenario::Builtin;

    use super::*;
    use crate::Deployment;

    #[test]
    fn only_the_second_scenario_of_each_has_the_safeguard() {
        let (mut master, deployment) = (Config::of_redis(), Deployment::of(2, 3, 1, [1, 1]));
        master.appendonly = true;
        let setup =
            Setup { replica: master.clone(), master, deployment, binaries: Binaries::default() };
        let offers = candidates(&setup, &[]);
        assert_eq!(offers.len(), 4);
        for offer in offers {
            let word = offer.line.split(' ').rfind(|word| *word != "yes").unwrap();
            let has_it = offer.scenarios.map(|name| {
                Builtin::all().iter().find(|it| it.name == name).unwrap().text.contains(word)
            });
            assert_eq!(has_it, [false, true], "{word}");
        }
    }
}
