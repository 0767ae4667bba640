use super::*;

const WATCHED: &str = "[sentinel]\ndown-after = '500ms'\nfailover-timeout = '1s'\n";

#[test]
fn a_vote_survives_a_power_cut_right_after_it_is_told() {
    let ask = "on = 's1', send = 'SENTINEL IS-MASTER-DOWN-BY-ADDR 10.0.0.1 6379 5";
    let (a, b) = ("a".repeat(40), "b".repeat(40));
    let steps = format!(
        "{{ at = '1s', {ask} {a}', reply = [0, '{a}', 5] }},
         {{ at = '1s', power-off = 's1' }},
         {{ at = '2s', start = 's1' }},
         {{ at = '2s', {ask} {b}', reply = [0, '*', 5] }},"
    );
    passes(&steps, &[PAIR, WATCHED]);
}

#[test]
fn a_vote_that_cannot_be_stored_is_withheld_until_it_can() {
    let a = "a".repeat(40);
    let ask = format!("on = 's1', send = 'SENTINEL IS-MASTER-DOWN-BY-ADDR 10.0.0.1 6379 5 {a}'");
    let steps = format!(
        "{{ at = '1s', fail-fsync = 's1', for = '1s' }},
         {{ at = '1s', {ask}, reply = [0, '*', 5] }},
         {{ at = '1.5s', on = 's1', send = 'SENTINEL FLUSHCONFIG', error = 'ERR Failed to save' }},
         {{ at = '3s', {ask}, reply = [0, '{a}', 5] }},"
    );
    let mut scenario = scenario(&steps, &[PAIR, WATCHED]);
    scenario.server = lastwrite_base::Profile::Lastwrite;
    assert_passed(&outcome(&scenario));
}

#[test]
fn a_restart_keeps_the_roles_that_the_sentinels_gave() {
    let steps = "
        { at = '0s', kill = 'a' },
        { at = '6s', start = 'a' },
        { at = '20s', kill = 'a' },
        { at = '20s', start = 'a' },
        { at = '20s', on = 'a', send = 'SET k v', error = 'READONLY' },
        { at = '20s', power-off = 'b' },
        { at = '20s', start = 'b' },
        { at = '20s', on = 'b', send = 'SET k v', reply = 'OK' },";
    assert_passed(&outcome(&lasting("21s", steps, &[PAIR, WATCHED])));
}

#[test]
fn a_replica_that_strays_is_sent_back() {
    let steps = "
        { at = '0s', follow = ['c', 'b'] },
        { at = '22s', on = 'c', send = 'CONFIG GET replicaof', reply = ['replicaof', '10.0.0.1 6379'] },";
    assert_passed(&outcome(&lasting("22s", steps, &[TRIO, WATCHED])));
}

#[test]
fn a_replica_that_lost_its_master_long_ago_is_never_promoted() {
    // Ten times down-after is 5 s.
    let steps = "
        { at = '0s', sever = ['a', 'b'] },
        { at = '8s', kill = 'a' },
        { at = '15s', on = 'b', send = 'SET k v', error = 'READONLY' },
        { at = '15s', start = 'a' },";
    let outcome = outcome(&lasting("16s", steps, &[PAIR, WATCHED]));
    assert_passed(&outcome);
    assert!(outcome.timeline.iter().any(|line| line.text.ends_with("no replica fit to promote")));
}

#[test]
fn parallel_syncs_says_how_many_replicas_move_at_once() {
    let nodes = format!("{TRIO}[nodes.d]\nreplicaof = 'a'\n");
    let gap_ms = |settings: &str| {
        let scenario = lasting("12s", "{ at = '0s', kill = 'a' }", &[&nodes, WATCHED, settings]);
        let timeline = outcome(&scenario).timeline;
        let orders: Vec<_> =
            timeline.iter().filter(|line| line.text.contains("to follow")).collect();
        (orders[1].at - orders[0].at).as_millis()
    };
    assert_eq!(gap_ms("parallel-syncs = 2"), 0);
    // The first must report its link up, and INFO comes once a second.
    assert!(gap_ms("parallel-syncs = 1") > 500);
}

#[test]
fn a_clock_that_goes_back_starts_tilt_mode() {
    let steps = "{ at = '1s', clock = 's2', by = '-1s' }";
    let timeline = passes(steps, &[PAIR, WATCHED]).timeline;
    let tilted = timeline.iter().filter(|line| line.text.contains("TILT"));
    assert_eq!(tilted.map(|line| &line.text[..2]).collect::<Vec<_>>(), ["s2"]);
}

#[test]
fn a_prediction_sometimes_fails_over_twice_with_a_down_after_of_one_second() {
    let watched = "[sentinel]\ndown-after = '1s'\nfailover-timeout = '3s'\n";
    let scenario = lasting("8s", "{ at = '3s', kill = 'a' }", &[TRIO, watched]);
    let fails_over_twice = |seed| {
        let timeline = outcome(&scenario.with_seed(seed)).timeline;
        timeline.iter().filter(|line| line.text.contains("promotes")).count() > 1
    };
    assert!((1..=100).any(fails_over_twice));
}
