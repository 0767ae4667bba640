//! A Redis Cluster of a real binary: in the simulator, on real processes, and by hand.

use serde_json::{Value, json};

use super::binaries::{redis, valkey};
use crate::cli::{Desk, assert_contains};

const INCIDENTS: [&str; 6] = [
    "cluster-minority",
    "cluster-minority-prevented",
    "cluster-resharding-crash",
    "cluster-resharding-crash-prevented",
    "cluster-restarts-empty",
    "cluster-restarts-empty-prevented",
];

fn run(steps: &str, client: &str, flags: &[&str]) -> Value {
    let text = format!(
        "format = 1\nduration = '6s'\nsteps = [{steps}]\nconfig.repl-diskless-sync-delay = 0\n\
         config.requirepass = 'x'\nconfig.masterauth = 'x'\n\
         cluster.node-timeout = '1s'\nclients.w = {{ {client} }}"
    );
    let arguments = [&["run", "s.toml", "--json"], flags].concat();
    Desk::with(&[("s.toml", &text)]).lastwrite(&arguments).exits(0).json()
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn the_incidents_of_a_cluster_go_as_told_and_the_same_each_time() {
    for server in [redis(), valkey()] {
        let arguments = [&["run", "--json", "--server-bin", &server], &INCIDENTS[..]].concat();
        let outcomes = || Desk::with(&[]).lastwrite(&arguments).exits(0).stdout;
        assert_eq!(outcomes(), outcomes());
    }
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn a_failover_strands_the_keys_of_a_half_moved_slot_only_in_redis() {
    let outcome = |server: &str| {
        let arguments = ["run", "cluster-strands-keys", "--json", "--server-bin", server];
        Desk::with(&[]).lastwrite(&arguments).json()
    };
    let stranded = outcome(&redis());
    assert_eq!(stranded["passed"], true);
    assert_contains(stranded["losses"][0]["why"].as_str().unwrap(), &["b1 got", "sent to a2"]);
    assert_eq!(outcome(&valkey())["writes"]["lost"], 0);
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn an_upgrade_can_be_rolled_back_only_with_a_plain_aof() {
    let (old, new) = (format!("old={}", redis()), format!("new={}", valkey()));
    let names = ["run", "upgrade-rollback", "upgrade-rollback-prevented"];
    let arguments = [&names[..], &["--server-bin", &old, "--server-bin", &new]].concat();
    Desk::with(&[]).lastwrite(&arguments).exits(0);
}

#[test]
#[ignore = "needs Redis"]
fn a_client_follows_its_keys_through_a_resharding_in_both_worlds() {
    for target in ["sim", "local"] {
        let flags = ["--server-bin", &redis(), "--target", target];
        let outcome =
            run("{ at = '1s', reshard = ['a1', 'c2'], slots = 100 }", "rate = 2000", &flags);
        let writes = &outcome["writes"];
        assert_eq!([&writes["acknowledged"], &writes["lost"], &writes["rejected"]], [12000, 0, 0]);
        assert_eq!(outcome["masters"], json!(["a1", "b1", "c1"]));
    }
}

#[test]
#[ignore = "needs Redis"]
fn a_client_of_a_cluster_retries_and_the_audit_finds_its_duplicates() {
    let steps = "{ at = '1s', pause = 'b1', for = '400ms' }";
    let outcome = run(steps, "retry = true, timeout = '200ms'", &["--server-bin", &redis()]);
    assert!(outcome["writes"]["duplicated"].as_u64() > Some(0) && outcome["writes"]["lost"] == 0);
}

#[test]
#[ignore = "needs Redis"]
fn the_slots_that_a_shard_has_given_away_do_not_end_its_outage() {
    let steps = "{ at = '0s', reshard = ['a1', 'b1'], slots = 50 }, { at = '2s', kill = 'a1' }";
    let outage = &run(steps, "rate = 2000", &["--server-bin", &redis()])["outage"];
    assert!(outage["longest_ms"].as_u64() > Some(1500), "{outage}");
}

#[test]
#[ignore = "needs Redis"]
fn neither_a_flush_of_one_shard_nor_an_unmet_wait_is_a_loss_or_an_outage() {
    let steps = "{ at = '2s', on = 'b1', send = 'FLUSHALL' }, { at = '3s', cut = ['c1', 'c2'] }";
    let outcome = run(steps, "confirm = 'WAIT 1 300'", &["--server-bin", &redis()]);
    assert_eq!([&outcome["writes"]["lost"], &outcome["outage"]["total_ms"]], [0, 0]);
}

#[test]
#[ignore = "needs Valkey"]
fn advise_judges_a_cluster_on_a_binary() {
    let desk =
        Desk::with(&[("r.conf", "cluster-enabled yes\ncluster-node-timeout 2000\nappendonly yes")]);
    let skip = "--skip=kill,stalled-disk,restart,replica-away,memory-full,power-cut-in-snapshot";
    let advice = desk.lastwrite(&["advise", "r.conf", skip, "--json", "--server-bin", &valkey()]);
    let advice = advice.exits(0).json();
    let worst = |index: usize| advice["failures"][index]["worst"]["seconds"].as_f64().unwrap();
    assert!((0.9..1.1).contains(&worst(0)) && (2.0..5.0).contains(&worst(1)), "{advice:#}");
    assert_eq!((worst(2), &advice["deployment"]["shards"]), (0.0, &json!(3)));
}
