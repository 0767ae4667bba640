use super::*;

#[test]
fn a_healed_cut_needs_no_resync() {
    let steps = "
        { at = '1.005s', cut = ['a', 'b'] },
        { at = '2.005s', on = 'b', send = 'DBSIZE', reply = 101 },
        { at = '2.005s', heal = ['b', 'a'] },
        { at = '2.009s', on = 'b', send = 'DBSIZE', reply = 201 },";
    let syncs = passes(steps, &[PAIR, WRITER]).syncs;
    assert_eq!((syncs.full, syncs.partial), (0, 0));
}

#[test]
fn a_one_way_cut_stops_acknowledgements_but_not_writes() {
    let steps = "
        { at = '1s', cut = ['b', 'a'], one-way = true },
        { at = '2s', on = 'a', send = 'SET k v' },
        { at = '2s', on = 'a', send = 'WAIT 1 500', reply = 0 },
        { at = '2s', on = 'b', send = 'GET k', reply = 'v' },";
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
    assert_eq!((outcome.writes.acknowledged, outcome.writes.lost), (500, 299));
    assert_eq!((outcome.syncs.full, outcome.syncs.partial), (0, 1));
}

#[test]
fn the_run_waits_only_for_replicas_that_can_catch_up() {
    let cut = "{ at = '1s', sever = ['a', 'b'] },";
    assert_within(passes(cut, &[PAIR, WRITER]).simulated_ms, 5000..5050);
    let healed = passes(&[cut, "{ at = '5s', heal = 'all' }"].concat(), &[PAIR, WRITER]);
    assert_eq!(healed.syncs.partial, 1);
}
