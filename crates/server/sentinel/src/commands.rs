//! The commands that a Sentinel answers.

mod connection;
mod control;
mod info;
mod query;
mod settings;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use lastwrite_resp::{Args, Reply};

use crate::clients::Client;
use crate::context::Context;
use crate::group::Group;
use crate::sentinel::Sentinel;

const ANY: usize = usize::MAX;
/// How much of a client's word an error repeats.
const SHOWN_LEN: usize = 128;

struct Command {
    /// A subcommand's name is `command|subcommand`.
    name: &'static str,
    /// How many arguments may follow the name.
    arguments: RangeInclusive<usize>,
    run: fn(&mut Call<'_>) -> Answer,
}

const fn command(
    name: &'static str,
    arguments: RangeInclusive<usize>,
    run: fn(&mut Call<'_>) -> Answer,
) -> Command {
    Command { name, arguments, run }
}

const COMMANDS: &[Command] = &[
    command("auth", 1..=ANY, connection::auth),
    command("client|getname", 0..=0, connection::get_name),
    command("client|id", 0..=0, connection::id),
    command("client|list", 0..=0, connection::list),
    command("client|setinfo", 2..=2, |call| call.ok()),
    command("client|setname", 1..=1, connection::set_name),
    command("hello", 0..=ANY, connection::hello),
    command("info", 0..=ANY, info::info),
    command("ping", 0..=1, connection::ping),
    command("psubscribe", 1..=ANY, connection::subscribe),
    command("publish", 2..=2, control::publish),
    command("punsubscribe", 0..=ANY, connection::subscribe),
    command("role", 0..=0, query::role),
    command("sentinel|ckquorum", 1..=1, query::check_quorum),
    command("sentinel|config", 2..=ANY, settings::config),
    command("sentinel|debug", 0..=ANY, settings::debug),
    command("sentinel|failover", 1..=2, control::failover),
    command("sentinel|flushconfig", 0..=0, |_| Ok(Outcome::AfterSave(AfterSave::Ok))),
    command("sentinel|get-master-addr-by-name", 1..=1, query::master_address),
    command("sentinel|help", 0..=0, help),
    command("sentinel|info-cache", 0..=ANY, query::info_cache),
    command("sentinel|is-master-down-by-addr", 4..=4, control::is_master_down),
    command("sentinel|master", 1..=1, query::master),
    command("sentinel|masters", 0..=0, query::masters),
    command("sentinel|monitor", 4..=4, control::monitor),
    command("sentinel|myid", 0..=0, query::id),
    command("sentinel|pending-scripts", 0..=0, |call| call.answer(|reply| reply.array(0))),
    command("sentinel|remove", 1..=1, control::remove),
    command("sentinel|replicas", 1..=1, query::replicas),
    command("sentinel|reset", 1..=1, control::reset),
    command("sentinel|sentinels", 1..=1, query::sentinels),
    command("sentinel|set", 3..=ANY, settings::set),
    command("sentinel|slaves", 1..=1, query::replicas),
    command("shutdown", 0..=ANY, control::shutdown),
    command("subscribe", 1..=ANY, connection::subscribe),
    command("unsubscribe", 0..=ANY, connection::subscribe),
];

struct Call<'a> {
    sentinel: &'a mut Sentinel,
    client: &'a mut Client,
    name: &'static str,
    /// These follow the name.
    args: Args<'a>,
    out: &'a mut Vec<u8>,
}

/// The error is the text of the reply.
type Answer = Result<Outcome, String>;

pub(crate) enum Outcome {
    Answered,
    AfterSave(AfterSave),
}

/// A reply that depends on whether the file could be written.
pub(crate) enum AfterSave {
    Ok,
    Vote { group: String, is_down: bool },
}

impl AfterSave {
    pub(crate) fn write(
        &self,
        is_saved: bool,
        groups: &BTreeMap<String, Group>,
        cx: &Context,
        reply: &mut Reply,
    ) {
        match self {
            Self::Ok if is_saved => reply.ok(),
            Self::Ok => reply.error("ERR Failed to save config file. Check server logs."),
            Self::Vote { group, is_down } => {
                control::write_vote(*is_down, groups.get(group), cx, reply);
            }
        }
    }
}

impl Call<'_> {
    fn answer(&mut self, write: impl FnOnce(&mut Reply<'_>)) -> Answer {
        self.answer_from(|_, reply| write(reply))
    }

    fn answer_from(&mut self, write: impl FnOnce(&Sentinel, &mut Reply<'_>)) -> Answer {
        write(self.sentinel, &mut Reply::new(self.out, self.client.protocol));
        Ok(Outcome::Answered)
    }

    fn ok(&mut self) -> Answer {
        self.answer(|reply| reply.ok())
    }

    /// The first argument names a group.
    fn group(&mut self) -> Result<(&mut Group, &mut Context), String> {
        let Sentinel { groups, cx, .. } = self.sentinel;
        let group = str::from_utf8(&self.args[0]).ok().and_then(|name| groups.get_mut(name));
        Ok((group.ok_or("ERR No such master with that name")?, cx))
    }
}

pub(crate) fn execute(
    sentinel: &mut Sentinel,
    client: &mut Client,
    request: Args<'_>,
    out: &mut Vec<u8>,
) -> Answer {
    if request.is_empty() {
        return Ok(Outcome::Answered);
    }
    let (Command { name, arguments, run }, args) = find(request)?;
    if !arguments.contains(&args.len()) {
        return Err(format!("ERR wrong number of arguments for '{name}' command"));
    }
    if !client.is_authenticated && !["auth", "hello"].contains(name) {
        return Err("NOAUTH Authentication required.".to_owned());
    }
    if connection::is_subscriber_only(client) && !name.ends_with("subscribe") && *name != "ping" {
        return Err(format!(
            "ERR Can't execute '{name}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / \
             RESET are allowed in this context"
        ));
    }
    run(&mut Call { sentinel, client, name, args, out })
}

fn find(request: Args<'_>) -> Result<(&'static Command, Args<'_>), String> {
    let named = |name: &str| COMMANDS.iter().find(|command| command.name == name);
    let first = keyword(&request[0]);
    match (first.as_str(), request.get(1)) {
        ("client" | "sentinel", None) => {
            Err(format!("ERR wrong number of arguments for '{first}' command"))
        }
        ("client" | "sentinel", Some(second)) => {
            let command = named(&format!("{first}|{}", keyword(second))).ok_or_else(|| {
                let (second, first) = (shown(second), first.to_ascii_uppercase());
                format!("ERR unknown subcommand '{second}'. Try {first} HELP.")
            })?;
            Ok((command, request.skip(2)))
        }
        _ => {
            let command = named(&first).filter(|_| !first.contains('|')).ok_or_else(|| {
                let quoted = request.skip(1).iter().take(8).map(|arg| format!("'{}' ", shown(arg)));
                let (name, rest) = (shown(&request[0]), quoted.collect::<String>());
                format!("ERR unknown command '{name}', with args beginning with: {rest}")
            })?;
            Ok((command, request.skip(1)))
        }
    }
}

fn help(call: &mut Call<'_>) -> Answer {
    let names = COMMANDS.iter().filter_map(|command| command.name.strip_prefix("sentinel|"));
    call.answer(|reply| {
        reply.array(1 + names.clone().count());
        reply.simple("SENTINEL <subcommand> [<arg> ...]. Subcommands are:");
        names.for_each(|name| reply.simple(&name.to_ascii_uppercase()));
    })
}

fn shown(word: &[u8]) -> String {
    String::from_utf8_lossy(&word[..word.len().min(SHOWN_LEN)]).into_owned()
}

fn keyword(word: &[u8]) -> String {
    shown(word).to_ascii_lowercase()
}
