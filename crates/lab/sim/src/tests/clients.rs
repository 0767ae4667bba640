use std::time::Duration;

use super::*;

#[test]
fn a_client_keeps_its_rate_from_start_to_end() {
    let writes = passes("", &[ALONE, WRITER, "from = '1s'\nuntil = '3s'"]).writes;
    assert_eq!((writes.acknowledged, writes.rejected, writes.unknown), (200, 0, 0));
}

#[test]
fn slow_replies_do_not_lower_the_rate() {
    let mut slow = scenario("", &[ALONE, WRITER]);
    slow.network.latency = Duration::from_millis(200)..=Duration::from_millis(200);
    assert_eq!(outcome(&slow).writes.acknowledged, 500);
}

#[test]
fn a_coarse_tick_does_not_lower_the_rate() {
    let mut coarse = scenario("", &[ALONE, WRITER]);
    coarse.tick = Duration::from_millis(50);
    assert_eq!(outcome(&coarse).writes.acknowledged, 500);
}

#[test]
fn a_confirmation_that_blocks_holds_up_the_next_write() {
    let writes = passes("", &[ALONE, WRITER, "confirm = 'WAIT 1 500'"]).writes;
    assert_eq!(writes.acknowledged, 10);
}

#[test]
fn a_confirmation_without_a_timeout_outlasts_the_clients_own() {
    let steps = "{ at = '1s', pause = 'b' }, { at = '4s', resume = 'b' }";
    let writes = passes(steps, &[PAIR, WRITER, "confirm = 'WAIT 1 0'"]).writes;
    assert_within(writes.acknowledged, 199..=203);
}

#[test]
fn an_error_counts_as_rejected() {
    let writes = passes("", &[PAIR, "[clients.w]\nto = 'b'\nrate = 100"]).writes;
    assert_eq!((writes.acknowledged, writes.rejected), (0, 500));
}

#[test]
fn silence_counts_as_unknown_until_the_client_times_out() {
    let steps = "{ at = '1.005s', power-off = 'a' }, { at = '4s', start = 'a' }";
    let writes = passes(steps, &[ALWAYS, ALONE, WRITER, "timeout = '500ms'"]).writes;
    assert_within(writes.unknown, 50..=51);
    // A SYN that met no power is not answered, so the client is back only with its next attempt,
    // up to its timeout and a pause of 100 ms after the start.
    assert_within(writes.acknowledged, 140..=202);
}

#[test]
fn a_client_of_the_master_follows_a_promotion_at_once() {
    let steps = "{ at = '2.005s', power-off = 'a' }, { at = '2.105s', promote = 'b' }";
    let writes = passes(steps, &[PAIR, "[clients.w]\nto = 'master'\nrate = 100"]).writes;
    assert_eq!((writes.acknowledged, writes.unknown, writes.lost), (490, 10, Some(0)));
}

#[test]
fn clients_and_steps_give_the_password() {
    let passwords = "requirepass = 'secret'\nmasterauth = 'secret'\n";
    let steps = "{ at = '1s', on = 'b', send = 'PING', reply = 'PONG' }";
    assert_eq!(passes(steps, &[passwords, PAIR, WRITER]).writes.acknowledged, 500);
}

#[test]
fn a_password_set_by_a_step_is_used_until_the_next_boot() {
    let set = "{ at = '1s', on = 'a', send = 'config set hz 20 REQUIREPASS new', reply = 'OK' },";
    assert_eq!(passes(set, &[ALONE, WRITER, "from = '4s'"]).writes.acknowledged, 100);
    let restarted = [set, "{ at = '2s', kill = 'a' }, { at = '2s', start = 'a' }"].concat();
    passes(&restarted, &["requirepass = 'old'\n", ALONE, WRITER]);
}

#[test]
fn a_round_trip_longer_than_the_timeout_leaves_writes_unknown() {
    let mut far = scenario("", &[ALONE, WRITER]);
    far.network.latency = Duration::from_millis(600)..=Duration::from_millis(600);
    let writes = outcome(&far).writes;
    assert_eq!(writes.acknowledged, 0);
    assert_within(writes.unknown, 400..=500);
}
