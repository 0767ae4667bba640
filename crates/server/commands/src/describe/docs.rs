//! `COMMAND DOCS`.

use lastwrite_resp::Reply;

use super::usage::{self, Argument, Kind};
use super::{named, reply_field, reply_words, top_level};
use crate::table::subcommands;
use crate::{Call, Command, Error};

pub(crate) fn docs(call: &mut Call) -> Result<(), Error> {
    let commands: Vec<_> = match call.args.skip(2) {
        names if names.is_empty() => top_level().collect(),
        names => names.iter().filter_map(named).collect(),
    };
    reply_docs(&mut call.reply, commands.into_iter());
    Ok(())
}

fn reply_docs(reply: &mut Reply, commands: impl ExactSizeIterator<Item = &'static Command>) {
    reply.map(commands.len());
    for command in commands {
        let (about, subcommands) = (command.about, subcommands(command));
        let arguments = usage::parse(about.usage);
        reply.bulk(command.name);
        reply.map(3 + usize::from(!arguments.is_empty()) + usize::from(!subcommands.is_empty()));
        reply_field(reply, "summary", about.summary);
        reply_field(reply, "since", about.since);
        reply_field(reply, "group", about.group);
        if !arguments.is_empty() {
            reply_arguments(reply, &arguments);
        }
        if !subcommands.is_empty() {
            reply.bulk("subcommands");
            reply_docs(reply, subcommands.iter());
        }
    }
}

fn reply_arguments(reply: &mut Reply, arguments: &[Argument]) {
    reply.bulk("arguments");
    reply.array(arguments.len());
    arguments.iter().for_each(|argument| reply_argument(reply, argument));
}

fn reply_argument(reply: &mut Reply, argument: &Argument) {
    let word = argument.token.map(str::to_ascii_lowercase);
    let (name, type_name, members) = match &argument.kind {
        Kind::Token => (word.as_deref().unwrap_or_default(), "pure-token", None),
        Kind::Value(name) => (*name, type_of(name), None),
        Kind::OneOf(members) => ("choice", "oneof", Some(members)),
        Kind::Block(members) => ("group", "block", Some(members)),
    };
    let key_spec = key_spec_index(name).filter(|_| type_name == "key");
    let flags = [argument.optional.then_some("optional"), argument.repeats.then_some("multiple")];
    let has_flags = flags.iter().any(Option::is_some);
    let extras = [key_spec.is_some(), argument.token.is_some(), has_flags];
    reply.map(3 + extras.into_iter().map(usize::from).sum::<usize>());
    reply_field(reply, "name", name);
    reply_field(reply, "type", type_name);
    if let Some(index) = key_spec {
        reply.bulk("key_spec_index");
        reply.integer(index);
    }
    if let Some(token) = argument.token {
        reply_field(reply, "token", token);
    }
    if has_flags {
        reply.bulk("flags");
        reply_words(reply, flags.into_iter().flatten());
    }
    match members {
        Some(members) => reply_arguments(reply, members),
        None => reply_field(reply, "display_text", name),
    }
}

/// Usage lines give one name to one kind of value throughout.
fn type_of(name: &str) -> &'static str {
    match name {
        _ if key_spec_index(name).is_some() => "key",
        "unix-time-seconds" | "unix-time-milliseconds" => "unix-time",
        "pattern" => "pattern",
        "amount" | "height" | "latitude" | "longitude" | "radius" | "rate" | "score"
        | "wait-seconds" | "weight" | "width" => "double",
        "bit" | "count" | "cursor" | "decrement" | "end" | "factor" | "frequency" | "id"
        | "increment" | "index" | "length" | "milliseconds" | "numlocal" | "numreplicas"
        | "offset" | "port" | "protover" | "rank" | "seconds" | "start" | "timeout" | "ttl" => {
            "integer"
        }
        _ => "string",
    }
}

fn key_spec_index(name: &str) -> Option<i64> {
    match name {
        "destkey" | "key" | "key1" | "key2" | "source" => Some(0),
        "newkey" | "destination" | "sourcekey" => Some(1),
        _ => None,
    }
}
