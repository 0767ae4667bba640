use super::*;

const NEVER_FSYNC: &str = "appendonly = true\nappendfsync = 'no'\n";

#[test]
fn a_kill_spares_the_page_cache() {
    let steps = "{ at = '2.005s', kill = 'a' }, { at = '3s', start = 'a' }";
    let writes = passes(steps, &[NEVER_FSYNC, ALONE, WRITER]).writes;
    assert_eq!((writes.lost, writes.unknown), (Some(0), 0));
    assert_within(writes.acknowledged, 390..=402);
}

#[test]
fn a_power_cut_takes_the_page_cache_even_after_a_kill() {
    let steps = "
        { at = '2.005s', kill = 'a' },
        { at = '2.5s', power-off = 'a' },
        { at = '3s', start = 'a' },";
    assert_eq!(passes(steps, &[NEVER_FSYNC, ALONE, WRITER]).writes.lost, Some(201));
}

#[test]
fn the_kernel_writes_back_after_thirty_seconds() {
    let steps = "{ at = '5s', power-off = 'a' }, { at = '5s', start = 'a' }";
    let mut long = scenario(steps, &[NEVER_FSYNC, ALONE, WRITER]);
    long.duration *= 7;
    for step in &mut long.steps {
        step.trigger = lastwrite_scenario::Trigger::At(long.duration);
    }
    let writes = outcome(&long).writes;
    assert_eq!((writes.acknowledged, writes.lost), (500, Some(0)));
}

#[test]
fn a_shutdown_saves_and_a_start_waits_for_it() {
    let steps = "
        { at = '1s', stall-fsync = 'a', for = '2s' },
        { at = '2.005s', shutdown = 'a' },
        { at = '2.5s', start = 'a' },
        { at = '2.5s', on = 'a', send = 'DBSIZE', reply = 201 },";
    assert_eq!(passes(steps, &[ALONE, WRITER, "until = '2.005s'"]).writes.lost, Some(0));
}

#[test]
fn a_node_that_cannot_save_keeps_running_and_cannot_be_started() {
    let steps = "
        { at = '1s', fail-fsync = 'a' },
        { at = '1s', shutdown = 'a' },
        { at = '2s', start = 'a' },";
    assert_eq!(failures(steps, &[ALONE]), ["step 3 (a starts): its shutdown never finished"]);
}

#[test]
fn a_fault_does_not_wait_for_a_boot() {
    let steps = "
        { at = '1s', shutdown = 'a' },
        { at = '2s', start = 'a' },
        { at = '2s', pause = 'a' },
        { at = '2.001s', resume = 'a' },";
    assert_eq!(passes(steps, &[ALONE, WRITER]).writes.lost, Some(0));
}

#[test]
fn a_node_starts_in_the_role_it_was_last_given() {
    let steps = "
        { at = '1s', promote = 'b' },
        { at = '1s', kill = 'b' },
        { at = '1s', kill = 'a' },
        { at = '1s', follow = ['a', 'b'] },
        { at = '2s', start = 'b' },
        { at = '2s', start = 'a' },
        { at = '2s', on = 'b', send = 'SET k v', reply = 'OK' },
        { at = '4s', on = 'a', send = 'GET k', reply = 'v' },";
    passes(steps, &[PAIR]);
}

#[test]
fn new_settings_last_for_later_starts() {
    let steps = "
        { at = '1s', kill = 'a' },
        { at = '1s', start = 'a', config = { requirepass = 'secret' } },
        { at = '2s', kill = 'a' },
        { at = '2s', start = 'a' },
        { at = '2s', on = 'a', send = 'CONFIG GET requirepass', reply = ['requirepass', 'secret'] },";
    passes(steps, &[ALONE]);
}

#[test]
fn a_paused_node_answers_once_it_resumes() {
    let steps = "
        { at = '1s', pause = 'b' },
        { at = '1s', on = 'a', send = 'SET k v' },
        { at = '1s', on = 'a', send = 'WAIT 1 1000', reply = 0 },
        { at = '2.5s', on = 'a', send = 'WAIT 1 1000', reply = 1 },
        { at = '3s', resume = 'b' },";
    assert_eq!(passes(steps, &[PAIR]).syncs.partial, 0);
}

#[test]
fn a_clock_step_moves_one_nodes_wall_clock() {
    let steps = "
        { at = '1s', on = 'a', send = 'SET k v EX 100' },
        { at = '2s', clock = 'b', by = '-30s' },
        { at = '2s', on = 'b', send = 'TTL k', reply = 129 },
        { at = '2s', on = 'a', send = 'TTL k', reply = 99 },
        { at = '3s', clock = 'a', by = '100s' },
        { at = '4s', on = 'b', send = 'DBSIZE', reply = 0 },";
    passes(steps, &[PAIR]);
}

#[test]
fn a_master_that_is_down_at_the_end_fails_the_run() {
    let failure = "the surviving master, a, cannot be read: it lost power";
    assert_eq!(failures("{ at = '1s', power-off = 'a' }", &[ALONE, WRITER]), [failure]);
}

#[test]
fn a_running_node_cannot_be_started() {
    let steps = "
        { at = '1s', on = 'a', send = 'BGSAVE' },
        { when = 'a: save.finished', start = 'a' },";
    assert_eq!(failures(steps, &[ALONE]), ["step 2 (a starts): it is running already"]);
}
