use super::*;

#[test]
fn a_healed_cut_resumes_at_the_next_retransmission_with_no_resync() {
    let steps = "
        { at = '1.005s', cut = ['a', 'b'] },
        { at = '2.005s', heal = ['b', 'a'] },
        { at = '2.505s', on = 'b', send = 'DBSIZE', reply = 101 },
        { at = '2.609s', on = 'b', send = 'DBSIZE', reply = 261 },";
    let syncs = passes(steps, &[PAIR, WRITER]).syncs;
    assert_eq!((syncs.full, syncs.partial), (0, 0));
}

#[test]
fn a_one_way_cut_lets_the_first_write_through_and_then_stops_the_stream() {
    let steps = "
        { at = '1s', cut = ['b', 'a'], one-way = true },
        { at = '2s', on = 'a', send = 'SET k v' },
        { at = '2s', on = 'a', send = 'WAIT 1 500', reply = 0 },
        { at = '2s', on = 'b', send = 'GET k', reply = 'v' },
        { at = '3s', on = 'a', send = 'SET k w' },
        { at = '4s', on = 'b', send = 'GET k', reply = 'v' },";
    passes(steps, &[PAIR]);
}

#[test]
fn a_severed_link_resumes_from_the_backlog_wherever_it_broke() {
    let steps = "{ at = '1s', sever = ['a', 'b'] }, { at = '2s', heal = 'all' }";
    let busy = "[clients.w]\nto = 'a'\nworkload = 'transfer'\nrate = 1000\nuntil = '1.1s'";
    let mut scenario = scenario(steps, &[PAIR, busy]);
    for seed in 1..=10 {
        scenario.seed = seed;
        let outcome = outcome(&scenario);
        assert!(outcome.passed, "seed {seed}: {:?}", outcome.violations);
        assert_eq!((outcome.syncs.full, outcome.syncs.partial), (0, 1));
    }
}

#[test]
fn an_isolated_master_keeps_its_clients_and_loses_their_writes() {
    let steps = "
        { at = '2.005s', isolate = 'a' },
        { at = '3s', promote = 'b' },
        { at = '3s', follow = ['c', 'b'] },";
    let outcome = passes(steps, &[TRIO, WRITER]);
    assert_eq!((outcome.writes.acknowledged, outcome.writes.lost), (500, Some(299)));
    assert_eq!((outcome.syncs.full, outcome.syncs.partial), (0, 1));
}

#[test]
fn the_run_waits_only_for_replicas_that_can_catch_up() {
    let cut = "{ at = '1s', sever = ['a', 'b'] },";
    assert_within(passes(cut, &[PAIR, WRITER]).simulated_ms, 5000..5050);
    let healed = passes(&[cut, "{ at = '5s', heal = 'all' }"].concat(), &[PAIR, WRITER]);
    assert_eq!(healed.syncs.partial, 1);
}

#[test]
fn the_wait_for_a_retransmission_does_not_use_up_the_time_to_settle() {
    let steps = "{ at = '1s', cut = ['a', 'b'] }, { at = '5s', heal = 'all' }";
    let mut scenario = scenario(steps, &[PAIR, WRITER]);
    scenario.settle = std::time::Duration::from_millis(500);
    let outcome = outcome(&scenario);
    // The fifth retransmission comes 6.65 s after the cut.
    assert_within(outcome.simulated_ms, 7650..7750);
    assert!(outcome.passed && outcome.laggards.is_empty());
}
