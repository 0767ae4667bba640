use super::*;

#[test]
fn sends_to_one_node_share_a_connection() {
    let steps = "
        { at = '1s', on = 'a', send = 'SELECT 3', reply = 'OK' },
        { at = '1s', on = 'a', send = 'SET k v', reply = 'OK' },
        { at = '2s', on = 'a', send = 'MGET k other', reply = ['v', '(nil)'] },
        { at = '2s', on = 'b', send = 'EXISTS k', reply = 0 },
        { at = '2s', on = 'b', send = 'SET k v', error = 'READONLY' },";
    passes(steps, &[PAIR]);
}

#[test]
fn a_connection_that_the_node_has_closed_is_replaced() {
    let steps = "
        { at = '1s', on = 'a', send = 'QUIT', reply = 'OK' },
        { at = '2s', on = 'a', send = 'PING', reply = 'PONG' },
        { at = '3s', power-off = 'a' },
        { at = '3s', start = 'a' },
        { at = '3s', on = 'a', send = 'PING', reply = 'PONG' },";
    passes(steps, &[ALONE]);
}

#[test]
fn a_blocked_send_holds_up_no_later_step() {
    let steps = "
        { at = '1s', cut = ['a', 'b'] },
        { at = '1s', on = 'a', send = 'SET k v' },
        { at = '1s', on = 'a', send = 'WAIT 1 0', reply = 1 },
        { at = '1s', on = 'b', send = 'GET k', reply = 'v' },
        { at = '2s', on = 'b', send = 'GET k', reply = '(nil)' },
        { at = '2s', on = 'a', send = 'PING', reply = 'PONG' },
        { at = '3s', heal = 'all' },";
    passes(steps, &[PAIR]);
}

#[test]
fn a_wrong_reply_fails_the_run_and_is_quoted() {
    let failures = failures("{ at = '1s', on = 'a', send = 'GET k', reply = 'v' }", &[ALONE]);
    assert_eq!(failures, [r#"step 1 (a is sent GET k): expected "v", got (nil)"#]);
}

#[test]
fn a_missing_reply_fails_the_run_and_is_explained() {
    let steps = "
        { at = '1s', on = 'b', send = 'DBSIZE', reply = 0 },
        { at = '2s', pause = 'b' },
        { at = '3s', on = 'b', send = 'DBSIZE', reply = 0 },
        { at = '4s', power-off = 'b' },";
    let failure = "step 3 (b is sent DBSIZE): expected 0, got no reply: the node stopped";
    assert_eq!(failures(steps, &[PAIR]), [failure]);
}

#[test]
fn a_command_that_no_server_would_understand_fails_its_step() {
    for command in
        ["BGSAEV", "GET", "SET k v PLEASE", "CONFIG SET appendonly maybe", "CONFIG SET a b"]
    {
        let failures =
            failures(&format!("{{ at = '1s', on = 'a', send = '{command}' }}"), &[ALONE]);
        assert!(failures[0].contains("does not take this command"), "{failures:?}");
    }
    passes("{ at = '1s', on = 'b', send = 'SET k v' }", &[PAIR]);
}
