//! Sound commands, from which the seeds are made.

use lastwrite_commands::{Handler, lookup};
use lastwrite_resp::{OwnedArgs, encode_command, split_args};
use lastwrite_testkit::grammar::Grammar;

/// Lines of commands, as an AOF holds them.
pub(crate) fn encoded(lines: &str) -> Vec<u8> {
    let commands = lines.lines().map(|line| split_args(line.as_bytes()).unwrap());
    commands.flat_map(|words| request(&words.into_iter().collect())).collect()
}

pub(crate) fn request(command: &OwnedArgs) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_command(&mut bytes, &command.args().iter().collect::<Vec<_>>());
    bytes
}

/// One log that makes a key of every type, and many short ones at random.
pub(crate) fn logs() -> Vec<Vec<u8>> {
    let grammar = Grammar::load();
    let mut logs = vec![encoded(include_str!("../../tests/stored/commands.txt"))];
    // These two are made of the commands of other topics.
    for topic in grammar.topics().filter(|topic| !["transactions", "watch"].contains(topic)) {
        let mut generator = grammar.generator(&[topic], fastrand::Rng::with_seed(1));
        for _ in 0..20 {
            let commands = (0..12).flat_map(|_| generator.commands("$command"));
            logs.push(commands.filter(works_on_data).flat_map(|it| request(&it)).collect());
        }
    }
    logs
}

fn works_on_data(command: &OwnedArgs) -> bool {
    lookup(command.args()).is_ok_and(|command| matches!(command.handler, Handler::Data(_)))
}

/// A write far into a string makes a value of gigabytes, as it should. That is no fault of a
/// parser, and would only meet the cap on memory.
pub(crate) fn may_ask_for_gigabytes(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input).to_ascii_uppercase();
    ["SETRANGE", "SETBIT", "BITFIELD"].iter().any(|name| text.contains(name))
        && input.windows(7).any(|window| window.iter().all(u8::is_ascii_digit))
}
