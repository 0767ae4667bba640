//! The settings that can change what is lost, in ways that no run shows.

use std::collections::BTreeMap;

use lastwrite_config::{Config, KeyDelay};
use lastwrite_scenario::Binaries;
use serde::Serialize;

use crate::Deployment;

#[derive(Debug, Serialize)]
pub struct Caveat {
    pub directive: String,
    pub why: &'static str,
}

pub(crate) fn evicts_only_keys_with_deadlines(config: &Config) -> bool {
    config.maxmemory_policy.name().starts_with("volatile")
}

/// Also gives the names of all the directives that play no part.
pub(crate) fn of(
    master: &Config,
    replica: &Config,
    deployment: &Deployment,
    binaries: &Binaries,
) -> (Vec<String>, Vec<Caveat>) {
    // A real binary is given the directives of other releases that are known here.
    let given = [master, replica].map(|it| it.settings(binaries.unnamed.is_some())).concat();
    let left_out = BTreeMap::from_iter(master.left_out().chain(replica.left_out()));
    let left_out = left_out.iter().map(|(name, why)| (*name, *why));
    let left_out = left_out.filter(|(name, _)| given.iter().all(|it| it.0 != *name));
    let risks = left_out.clone().filter_map(|(name, why)| Some((name, why?)));
    let caveats = risks.chain(unseen(master, replica, deployment));
    let caveat = |(name, why): (&str, _)| Caveat { directive: name.to_owned(), why };
    (left_out.map(|(name, _)| name.to_owned()).collect(), caveats.map(caveat).collect())
}

fn unseen<'a>(
    config: &Config,
    replica: &Config,
    deployment: &Deployment,
) -> Vec<(&'a str, &'static str)> {
    let (has_replicas, has_sentinels) = (deployment.replicas > 0, deployment.sentinels > 0);
    let rests_on_snapshots = !config.appendonly && !config.save.is_empty();
    let is_on =
        |name: &str| config.get([name.as_bytes()].into_iter()).iter().any(|it| it.1 == b"yes");
    let all = [
        (
            // Another user's password is in a line that was left out.
            has_replicas
                && [(replica, config), (config, replica)]
                    .iter()
                    .any(|(own, master)| own.masteruser.is_none() && !own.can_log_in_to(master)),
            "masterauth",
            "it does not match the password, so a replica with this file cannot sync; in the runs it can",
        ),
        (
            deployment.watch.is_locked_out,
            "auth-pass",
            "it does not match the password, so these Sentinels never fail over; in the runs they do",
        ),
        (
            has_sentinels && replica.replica_priority == 0,
            "replica-priority",
            "Sentinels never promote a replica with this file; in the runs they do",
        ),
        (
            has_replicas && !replica.replica_read_only,
            "replica-read-only",
            "a replica acknowledges writes that reach no other node; the runs write only to the master",
        ),
        (
            has_replicas && replica.replica_ignore_disk_write_errors,
            "replica-ignore-disk-write-errors",
            "a replica confirms writes that it cannot store; no disk fails in the runs",
        ),
        (
            has_replicas && is_on("repl-disable-tcp-nodelay"),
            "repl-disable-tcp-nodelay",
            "replicas lag by up to 40 ms more than in the runs",
        ),
        (
            config.appendonly && !config.aof_load_truncated,
            "aof-load-truncated",
            "a power cut that tears the last command stops the next boot; those in the runs tear nothing",
        ),
        (
            rests_on_snapshots && !config.stop_writes_on_bgsave_error,
            "stop-writes-on-bgsave-error",
            "while saves fail, what a crash loses grows without limit; no save fails in the runs",
        ),
        (
            !config.appendonly && config.shutdown_on_sigint.save == Some(false),
            "shutdown-on-sigint",
            "Ctrl-C loses as much as a kill; the clean restart in the runs is by SIGTERM",
        ),
        (
            config.maxmemory > 0 && evicts_only_keys_with_deadlines(config),
            "maxmemory-policy",
            "only keys with a deadline are evicted, and then writes are refused; the runs evict any key",
        ),
        (
            config.rdb_key_save_delay != KeyDelay::default(),
            "rdb-key-save-delay",
            "saves and rewrites take longer than in the runs",
        ),
    ];
    all.into_iter().filter_map(|(applies, name, why)| applies.then_some((name, why))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_is_named_only_where_it_can_change_a_loss() {
        let deployment = Deployment::of(1, 3, 1, [1, 1]);
        for (text, expected) in [
            ("", None),
            ("requirepass a", Some("masterauth")),
            ("user default on >a ~* &* +@all\nprimaryauth a", None),
            ("replica-priority 0", Some("replica-priority")),
            ("aof-load-truncated no", None),
            ("aof-load-truncated no\nappendonly yes", Some("aof-load-truncated")),
            ("maxmemory-policy volatile-ttl", None),
            ("maxmemory-policy volatile-ttl\nmaxmemory 1gb", Some("maxmemory-policy")),
            ("rename-command CONFIG x", Some("rename-command")),
            ("repl-disable-tcp-nodelay yes", Some("repl-disable-tcp-nodelay")),
        ] {
            let mut config = Config::of_redis();
            config.load_leniently(text.as_bytes(), "f".as_ref(), |_| unreachable!()).unwrap();
            let (_, caveats) = of(&config, &config, &deployment, &Binaries::default());
            let names = Vec::from_iter(caveats.into_iter().map(|it| it.directive));
            assert_eq!(names, Vec::from_iter(expected), "{text}");
        }
    }
}
