use lastwrite_commands::{COUNT, ConfigCommand, Handler, ServerCommand, all, lookup, resolve};
use lastwrite_resp::{Frame, Protocol};

use crate::harness::{Harness, check, elements, show, words};

#[test]
fn every_row_is_found_by_its_name_in_either_case() {
    assert_eq!(all().len(), COUNT);
    for (index, command) in all().iter().enumerate() {
        let name = command.name.replace('|', " ");
        for spelling in [name.to_uppercase(), name] {
            assert_eq!(resolve(words(&spelling).args()).unwrap().index(), index, "{spelling}");
        }
    }
    let found = lookup(words("Config Get save").args()).unwrap();
    assert!(matches!(found.handler, Handler::Server(ServerCommand::Config(ConfigCommand::Get))));
}

#[test]
fn a_wrong_request_is_told_what_is_wrong() {
    check(
        "
        gets a b => -ERR unknown command 'gets', with args beginning with: 'a' 'b'
        '' => -ERR unknown command '', with args beginning with:
        config|get x => -ERR unknown command 'config|get', with args beginning with: 'x'
        config fetch => -ERR unknown subcommand 'fetch'. Try CONFIG HELP.
        CONFIG => -ERR wrong number of arguments for 'config' command
        CONFIG GET => -ERR wrong number of arguments for 'config|get' command
        GET a b => -ERR wrong number of arguments for 'get' command
        PING a b => -ERR wrong number of arguments for 'ping' command
    ",
    );
}

#[test]
fn an_error_repeats_only_the_start_of_a_long_request() {
    let (long, start) = ("x".repeat(1000), "x".repeat(128));
    check(&format!(
        "{long} {long} y => -ERR unknown command '{start}', with args beginning with: '{start}'"
    ));
}

#[test]
fn probes_answer() {
    Harness::new()
        .wait(42)
        .check("PING => PONG \n PING a => 'a' \n ECHO b => 'b' \n TIME => ['1000' '42000']");
}

#[test]
fn command_info_describes_a_row() {
    let mut harness = Harness::new();
    harness.protocol = Protocol::Resp3;
    harness.check(
        "COMMAND INFO msetnx nothing => [['msetnx' -3 (write denyoom) 1 -1 2 (@write @string @slow) () \
         ({'flags': (OW insert), 'begin_search': {'type': 'index', 'spec': {'index': 1}}, \
         'find_keys': {'type': 'range', 'spec': {'lastkey': -1, 'keystep': 2, 'limit': 0}}}) ()] nil]
         COMMAND INFO config|get => [['config|get' -3 (admin noscript loading stale) 0 0 0 \
         (@admin @slow @dangerous) () () ()]]",
    );
}

#[test]
fn every_command_is_counted_described_and_documented() {
    let mut harness = Harness::new();
    let count = elements(harness.frame("COMMAND")).len();
    assert_eq!(harness.frame("COMMAND COUNT"), Frame::Integer(count as i64));
    assert_eq!(elements(harness.frame("COMMAND DOCS")).len(), 2 * count);
    assert_eq!(elements(harness.frame("COMMAND LIST")).len(), COUNT);
    harness.check(
        "
        COMMAND LIST FILTERBY PATTERN MSET* => ['mset' 'msetex' 'msetnx']
        COMMAND LIST FILTERBY ACLCAT transaction => ['discard' 'exec' 'multi' 'unwatch' 'watch']
        COMMAND LIST FILTERBY COLOUR red => -ERR syntax error
    ",
    );
}

#[test]
fn command_docs_gives_the_arguments_as_a_tree() {
    let mut harness = Harness::new();
    harness.protocol = Protocol::Resp3;
    let docs = show(&harness.frame("COMMAND DOCS copy mset flushdb"));
    for argument in [
        "{'name': 'destination', 'type': 'key', 'key_spec_index': 1, 'display_text': 'destination'}",
        "{'name': 'index', 'type': 'integer', 'token': 'DB', 'flags': (optional), 'display_text': 'index'}",
        "'type': 'block', 'flags': (multiple), 'arguments': [{'name': 'key',",
        "'type': 'oneof', 'flags': (optional), 'arguments': [{'name': 'async', 'type': 'pure-token', 'token': 'ASYNC',",
    ] {
        assert!(docs.contains(argument), "{argument} is not in {docs}");
    }
}

#[test]
fn getkeys_picks_the_keys_out_of_a_request() {
    check(
        "
        COMMAND GETKEYS MSET a 1 b 2 => ['a' 'b']
        COMMAND GETKEYS LCS a b LEN => ['a' 'b']
        COMMAND GETKEYS OBJECT ENCODING a => ['a']
        COMMAND GETKEYSANDFLAGS RENAME a b => [['a' [RW access delete]] ['b' [OW update]]]
        COMMAND GETKEYSANDFLAGS SET a get => [['a' [OW update]]]
        COMMAND GETKEYSANDFLAGS SET a 1 get => [['a' [RW access update]]]
        COMMAND GETKEYS PING => -ERR The command has no key arguments
        COMMAND GETKEYS GET => -ERR Invalid number of arguments specified for command
        COMMAND GETKEYS NOTHING a => -ERR Invalid command specified
    ",
    );
}

#[test]
fn help_lists_every_subcommand() {
    for (command, subcommand) in all().iter().filter_map(|row| row.name.split_once('|')) {
        let lines = elements(Harness::new().frame(&format!("{command} HELP")));
        let listed = |line| show(line).split(' ').next() == Some(&subcommand.to_uppercase());
        assert!(lines.iter().any(listed), "{command} HELP leaves out {subcommand}");
    }
}
