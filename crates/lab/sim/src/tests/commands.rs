use lastwrite_verdict::Promise;

use super::*;

fn sending(name: &str, rate: u32, commands: &str) -> String {
    format!("[clients.{name}]\nrate = {rate}\ncommands = [{commands}]\n")
}

#[test]
fn reads_are_sent_but_only_writes_count() {
    let client = sending("w", 10, "'SET k 1', 'GET k', 'SELECT 1', ['INCR k', 'GET k'], 'TTL k'");
    let steps = "{ at = '1s', on = 'a', send = 'DBSIZE', reply = 1 }";
    assert_eq!(passes(steps, &[ALONE, &client]).writes.acknowledged, 2);
}

#[test]
fn a_blocking_command_waits_past_the_clients_timeout_and_is_no_outage() {
    let taker = sending("taker", 100, "'BLMOVE jobs done LEFT LEFT 0', 'RPUSH done after'");
    let giver = sending("giver", 1, "'PING', 'PING', 'PING', 'RPUSH jobs one'");
    let steps = "{ at = '4s', on = 'a', send = 'LRANGE done 0 -1', reply = ['one', 'after'] }";
    let outcome = passes(steps, &[ALONE, &taker, &giver]);
    assert_eq!((outcome.writes.acknowledged, outcome.writes.unknown), (3, 0));
    assert_eq!(outcome.checks[&Promise::BlockedClients].made, 1);
    assert_eq!(outcome.outage.unwrap().of_all.longest_ms, 0);
}

#[test]
fn only_a_write_that_is_missed_is_an_outage_and_it_ends_with_the_list() {
    let longest = |rate, commands| {
        let steps = "{ at = '1s', kill = 'a', for = '500ms' }";
        let outcome = passes(steps, &[ALONE, &sending("w", rate, commands)]);
        outcome.outage.unwrap().of_all.longest_ms
    };
    assert_eq!(longest(2, "'SET a 1', 'GET a', 'GET a', 'GET a', 'GET a', 'SET b 1'"), 0);
    assert_within(longest(100, "'SET a 1', 'BLPOP jobs 0', 'SET done 1'"), 500..=650);
}

#[test]
fn a_flush_in_a_transaction_or_another_database_is_told_from_a_loss() {
    let kill = "{ at = '2s', kill = 'a', for = '100ms' }";
    let cases = [("['GET k', 'FLUSHALL']", "", 0), ("'SELECT 1', 'FLUSHDB'", kill, 100)];
    for (commands, steps, lost) in cases {
        let flusher = sending("f", 10, commands) + "from = '3s'\n";
        let outcome = passes(steps, &["save = ''\n", ALONE, WRITER, "until = '1s'\n", &flusher]);
        assert_eq!((outcome.writes.lost, outcome.writes.undecided), (Some(lost), 0), "{commands}");
    }
}

#[test]
fn a_write_that_leaves_the_data_as_it_was_cannot_be_lost() {
    let client = sending("w", 10, "'HSETEX k PXAT 1 FIELDS 1 f v'");
    let outcome =
        passes("{ at = '1s', kill = 'a' }, { at = '2s', promote = 'b' }", &[PAIR, &client]);
    assert_eq!((outcome.writes.acknowledged, outcome.writes.lost), (1, Some(0)));
}

#[test]
fn what_changes_nothing_needs_no_fsync() {
    let client = sending("w", 10, "['PUBLISH news 1', 'DEL absent'], 'SET k 1'");
    passes("", &[ALWAYS, PAIR, &client, "confirm = 'WAITAOF 1 1 3000'"]);
}
