//! `COMMAND` and the `HELP` subcommands: the table, as clients see it.

pub(crate) mod docs;
pub(crate) mod info;
pub(crate) mod key_positions;
pub mod usage;

use lastwrite_resp::Reply;

use crate::table::subcommands;
use crate::{Call, Command, Error, all};

pub(crate) fn help(call: &mut Call) -> Result<(), Error> {
    let command = named(&call.args[0]).ok_or(Error::Syntax)?;
    let subcommands = subcommands(command);
    call.reply.array(1 + 2 * subcommands.len());
    let name = command.name.to_ascii_uppercase();
    call.reply.simple(&format!("{name} <subcommand> [argument ...]. {}", command.about.summary));
    for Command { name, about, .. } in subcommands {
        let name = name[command.name.len() + 1..].to_ascii_uppercase();
        call.reply.simple(format!("{name} {}", about.usage).trim_end());
        call.reply.simple(&format!("    {}", about.summary));
    }
    Ok(())
}

/// Finds a command by its full name, such as `config|get`.
fn named(name: &[u8]) -> Option<&'static Command> {
    all().iter().find(|command| command.name.as_bytes().eq_ignore_ascii_case(name))
}

fn top_level() -> impl Iterator<Item = &'static Command> {
    all().iter().filter(|command| command.split_name().is_none())
}

fn reply_words(reply: &mut Reply, words: impl IntoIterator<Item = impl AsRef<str>>) {
    let words: Vec<_> = words.into_iter().collect();
    reply.set(words.len());
    words.iter().for_each(|word| reply.simple(word.as_ref()));
}

/// One pair of a map.
fn reply_field(reply: &mut Reply, name: &str, text: &str) {
    reply.bulk(name);
    reply.bulk(text);
}
