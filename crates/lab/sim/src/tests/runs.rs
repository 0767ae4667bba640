use std::time::Duration;

use super::*;

fn eventful(seed: u64) -> Scenario {
    let steps = "
        { at = '1s', sever = ['a', 'c'] },
        { at = '2s', power-off = 'a', tear = true },
        { at = '2.5s', promote = 'b' },
        { at = '2.5s', follow = ['c', 'b'] },";
    let writer = "[clients.w]\nto = 'master'\nworkload = 'mixed'\nrate = 100";
    let mut scenario = scenario(steps, &["appendonly = true\n", TRIO, writer]);
    scenario.network.latency = Duration::from_millis(1)..=Duration::from_millis(5);
    scenario.seed = seed;
    scenario
}

#[test]
fn one_seed_gives_one_run_on_any_thread() {
    let run = |seed| format!("{:?}", outcome(&eventful(seed)));
    assert_eq!(run(1), std::thread::spawn(move || run(1)).join().unwrap());
}

#[test]
fn the_trace_hash_tells_runs_apart() {
    assert_ne!(outcome(&eventful(1)).trace_hash, outcome(&eventful(2)).trace_hash);
    let echo = |word| passes(&format!("{{ at = '5s', on = 'a', send = 'ECHO {word}' }}"), &[ALONE]);
    assert_ne!(echo("x").trace_hash, echo("y").trace_hash);
}

#[test]
fn a_fault_leaves_the_draws_of_other_nodes_alone() {
    let lines_of_b = |steps| {
        let mut scenario = scenario(steps, &[TRIO, WRITER]);
        scenario.network.latency = Duration::from_millis(1)..=Duration::from_millis(50);
        let log = super::run_with_log(&scenario).1.to_string();
        log.lines().filter(|line| line.contains("  b  ")).map(String::from).collect::<Vec<_>>()
    };
    let restart = "{ at = '2s', shutdown = 'b' }, { at = '3s', start = 'b' },";
    let calm = lines_of_b(restart);
    assert!(calm.len() > 5);
    assert_eq!(calm, lines_of_b(&["{ at = '1s', cut = ['a', 'c'] },", restart].concat()));
}

#[test]
fn time_zero_comes_after_the_first_sync_of_a_whole_chain() {
    let chain = "[nodes.a]\n[nodes.b]\nreplicaof = 'a'\n[nodes.c]\nreplicaof = 'b'\n";
    let steps = "
        { at = '0s', on = 'a', send = 'SET k v' },
        { at = '3ms', on = 'c', send = 'GET k', reply = 'v' },";
    assert_eq!(passes(steps, &[chain]).syncs.full, 0);
}

#[test]
fn a_replica_that_can_never_sync_is_an_error() {
    let error = crate::run(&scenario("", &["requirepass = 'secret'\n", PAIR])).unwrap_err();
    let text = "b was not ready 10 minutes after the first boot: it has not synced with a";
    assert_eq!(error.to_string(), text);
}

#[test]
fn a_refusal_at_the_first_boot_is_an_error_unless_it_is_expected() {
    let with_bad_rdb = |expect| {
        let mut scenario = scenario("", &[PAIR, expect]);
        scenario.nodes[0].rdb = Some(b"not an RDB".as_slice().into());
        crate::run(&scenario)
    };
    let error = with_bad_rdb("").unwrap_err().to_string();
    assert!(error.starts_with("a stopped before time zero: it refused to boot"), "{error}");
    assert!(with_bad_rdb("[expect]\nrefused = ['a']").unwrap().passed);
}

#[test]
fn the_seed_moves_the_once_a_second_fsync() {
    let steps = "{ at = '3s', power-off = 'a' }, { at = '5s', start = 'a' }";
    let mut cut = scenario(steps, &["appendonly = true\n", ALONE, WRITER]);
    let lost = (1..=12).map(|seed| {
        cut.seed = seed;
        outcome(&cut).writes.lost.unwrap()
    });
    let lost: Vec<_> = lost.collect();
    assert!(lost.iter().any(|lost| *lost < 40) && lost.iter().any(|lost| *lost > 60), "{lost:?}");
}
