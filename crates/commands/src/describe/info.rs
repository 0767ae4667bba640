//! `COMMAND INFO`, `COUNT` and `LIST`.

use lastwrite_resp::{Reply, glob_matches};

use super::{named, reply_field, reply_words, top_level};
use crate::arguments::Keyword;
use crate::command::KeySpec;
use crate::table::subcommands;
use crate::{Call, Command, Error, Flags, all};

/// In the order in which Redis lists them.
const CATEGORIES: [&str; 10] = [
    "keyspace",
    "read",
    "write",
    "string",
    "admin",
    "fast",
    "slow",
    "dangerous",
    "connection",
    "transaction",
];

pub(crate) fn count(call: &mut Call) -> Result<(), Error> {
    call.reply_count(top_level().count());
    Ok(())
}

pub(crate) fn list(call: &mut Call) -> Result<(), Error> {
    let mut listed: Vec<_> = all().iter().collect();
    match call.args.skip(2).iter().collect::<Vec<_>>()[..] {
        [] => {}
        [option, kind, wanted] if option.eq_ignore_ascii_case(b"FILTERBY") => {
            match Keyword::new(kind).as_bytes() {
                b"MODULE" => listed.clear(),
                b"ACLCAT" => listed.retain(|command| {
                    categories(command).any(|name| name.as_bytes().eq_ignore_ascii_case(wanted))
                }),
                b"PATTERN" => {
                    listed.retain(|command| glob_matches(wanted, command.name.as_bytes(), true))
                }
                _ => return Err(Error::Syntax),
            }
        }
        _ => return Err(Error::Syntax),
    }
    call.reply.array(listed.len());
    listed.iter().for_each(|command| call.reply.bulk(command.name));
    Ok(())
}

pub(crate) fn info(call: &mut Call) -> Result<(), Error> {
    let commands: Vec<_> = match call.args.skip(2) {
        names if names.is_empty() => top_level().map(Some).collect(),
        names => names.iter().map(named).collect(),
    };
    call.reply.array(commands.len());
    for command in commands {
        match command {
            Some(command) => reply_info(&mut call.reply, command),
            None => call.reply.null(),
        }
    }
    Ok(())
}

fn reply_info(reply: &mut Reply, command: &Command) {
    reply.array(10);
    reply.bulk(command.name);
    reply.integer(command.arity.into());
    reply_words(reply, command.flags.iter_names().map(|(name, _)| name.to_ascii_lowercase()));
    key_range(command.about.keys).into_iter().for_each(|number| reply.integer(number));
    reply_words(reply, categories(command).map(|name| format!("@{name}")));
    reply.set(command.about.tips.split_whitespace().count());
    command.about.tips.split_whitespace().for_each(|tip| reply.bulk(tip));
    reply.set(command.about.keys.len());
    command.about.keys.iter().for_each(|spec| reply_key_spec(reply, spec));
    match subcommands(command) {
        [] => reply.set(0),
        subcommands => {
            reply.array(subcommands.len());
            subcommands.iter().for_each(|subcommand| reply_info(reply, subcommand));
        }
    }
}

/// The first key, the last key and the step, for clients that predate key specifications.
fn key_range(specs: &[KeySpec]) -> [i64; 3] {
    let Some((first, last)) = specs.first().zip(specs.last()) else { return [0; 3] };
    [first.first as i64, last.last.map_or(-1, |last| last as i64), first.step as i64]
}

fn reply_key_spec(reply: &mut Reply, spec: &KeySpec) {
    reply.map(3);
    reply.bulk("flags");
    reply_words(reply, spec.flags.split_whitespace());
    reply.bulk("begin_search");
    reply_search(reply, "index", &[("index", spec.first as i64)]);
    reply.bulk("find_keys");
    let last = spec.last.map_or(-1, |last| (last - spec.first) as i64);
    reply_search(reply, "range", &[("lastkey", last), ("keystep", spec.step as i64), ("limit", 0)]);
}

fn reply_search(reply: &mut Reply, kind: &str, numbers: &[(&str, i64)]) {
    reply.map(2);
    reply_field(reply, "type", kind);
    reply.bulk("spec");
    reply.map(numbers.len());
    for (name, number) in numbers {
        reply.bulk(name);
        reply.integer(*number);
    }
}

/// The ACL categories: those that follow from the flags and the group, and those that the row names.
fn categories(command: &Command) -> impl Iterator<Item = &'static str> {
    let has = |flag| command.flags.contains(flag);
    let named = command.about.categories;
    let of_group = match command.about.group {
        _ if !subcommands(command).is_empty() => "",
        "generic" if !named.contains("connection") => "keyspace",
        "transactions" => "transaction",
        group => group,
    };
    CATEGORIES.into_iter().filter(move |&category| {
        let implied = match category {
            "read" => has(Flags::READONLY),
            "write" => has(Flags::WRITE),
            "admin" | "dangerous" => has(Flags::ADMIN),
            "fast" => has(Flags::FAST),
            "slow" => !has(Flags::FAST),
            _ => category == of_group,
        };
        implied || named.split_whitespace().any(|name| name == category)
    })
}
