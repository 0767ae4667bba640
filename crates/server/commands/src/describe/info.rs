//! `COMMAND INFO`, `COUNT` and `LIST`.

use lastwrite_resp::{Reply, glob_matches};

use super::{named, reply_field, reply_words, top_level};
use crate::arguments::Keyword;
use crate::command::{Extent, KeySpec};
use crate::table::subcommands;
use crate::{Call, Command, Error, Flags, all};

/// In the order in which Redis lists them.
const CATEGORIES: &str = "keyspace read write set sortedset list hash string bitmap hyperloglog geo \
    stream pubsub admin fast slow blocking dangerous connection transaction scripting";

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
    let mut fixed = specs.iter().filter(|spec| !spec.is_movable());
    let Some(first) = fixed.next() else { return [0; 3] };
    let last = fixed.next_back().unwrap_or(first);
    let end = match last_key(last.extent) {
        from_end @ ..0 => from_end,
        offset => last.first as i64 + offset,
    };
    [first.first as i64, end, first.step as i64]
}

/// Counted from the first key or, if negative, from the end of the request.
fn last_key(extent: Extent) -> i64 {
    match extent {
        Extent::Fixed(len) => len as i64 - 1,
        Extent::AllBut(spared) => -1 - spared as i64,
        Extent::Half | Extent::Counted | Extent::Unknown => -1,
    }
}

fn reply_key_spec(reply: &mut Reply, spec: &KeySpec) {
    let (first, step) = (spec.first as i64, ("keystep", spec.step as i64));
    reply.map(3);
    reply.bulk("flags");
    reply_words(reply, spec.flags.split_whitespace());
    reply.bulk("begin_search");
    match (spec.extent, spec.keyword) {
        (Extent::Unknown, _) => reply_search(reply, "unknown", None, &[]),
        (_, None) => reply_search(reply, "index", None, &[("index", first)]),
        (_, keyword) => reply_search(reply, "keyword", keyword, &[("startfrom", first)]),
    }
    reply.bulk("find_keys");
    let range = |limit| [("lastkey", last_key(spec.extent)), step, ("limit", limit)];
    let (kind, numbers): (_, &[_]) = match spec.extent {
        Extent::Unknown => ("unknown", &[]),
        Extent::Counted => ("keynum", &[("keynumidx", 0), ("firstkey", 1), step]),
        Extent::Half => ("range", &range(2)),
        Extent::Fixed(_) | Extent::AllBut(_) => ("range", &range(0)),
    };
    reply_search(reply, kind, None, numbers);
}

fn reply_search(reply: &mut Reply, kind: &str, keyword: Option<&str>, numbers: &[(&str, i64)]) {
    reply.map(2);
    reply_field(reply, "type", kind);
    reply.bulk("spec");
    reply.map(usize::from(keyword.is_some()) + numbers.len());
    if let Some(keyword) = keyword {
        reply_field(reply, "keyword", keyword);
    }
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
        "generic" if !named.contains("connection") && !named.contains("list") => "keyspace",
        "transactions" => "transaction",
        "sorted-set" => "sortedset",
        group => group,
    };
    CATEGORIES.split(' ').filter(move |&category| {
        let implied = match category {
            "read" => has(Flags::READONLY),
            "write" => has(Flags::WRITE),
            "admin" | "dangerous" => has(Flags::ADMIN),
            "blocking" => has(Flags::BLOCKING),
            "pubsub" => has(Flags::PUBSUB),
            "fast" => has(Flags::FAST),
            "slow" => !has(Flags::FAST),
            _ => category == of_group,
        };
        implied || named.split_whitespace().any(|name| name == category)
    })
}
