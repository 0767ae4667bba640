//! The subcommands of `CLIENT`.

use std::fmt::Write;

use lastwrite_base::{Now, UnixMillis};
use lastwrite_commands::{ClientCommand, Error, integer};
use lastwrite_resp::{Args, Protocol, parse_i64};

use super::connection::USER;
use super::{Handled, integer_reply, keyword, ok, pairs, refuse, shown, timeout, word};
use crate::action::ClientId;
use crate::clients::{Client, Clients, Kind, PauseCause, PauseScope, Peer, Replies, Status};
use crate::context::Context;
use crate::persistence::Aof;
use crate::replication::Replication;

pub(super) fn execute(
    clients: &mut Clients,
    id: ClientId,
    which: ClientCommand,
    args: Args<'_>,
    replication: &Replication,
    aof: &Aof,
    cx: &mut Context,
) -> Handled {
    let (name, args) = (args.at(1), args.skip(2));
    let client = &mut clients[id];
    match which {
        ClientCommand::Id => return integer_reply(clients, id, id.number as i64),
        ClientCommand::GetRedir => return integer_reply(clients, id, -1),
        ClientCommand::GetName => return get_name(clients, id),
        ClientCommand::Info => return describe(clients, id, &[Filter::Number(id.number)], cx.now),
        ClientCommand::List => return list(clients, id, args, cx.now),
        ClientCommand::Kill => return kill(clients, id, args),
        ClientCommand::Unblock => return unblock(clients, id, args, replication, aof, cx),
        ClientCommand::Pause => pause(clients, name, args, cx)?,
        ClientCommand::Unpause => clients.unpause(PauseCause::Command, cx),
        ClientCommand::SetName => client.session.name = parse_name(&args[0])?,
        ClientCommand::NoEvict => client.session.no_evict = on_or_off(&args[0])?,
        ClientCommand::NoTouch => client.session.no_touch = on_or_off(&args[0])?,
        ClientCommand::SetInfo => match keyword(&args[0]).as_str() {
            "lib-name" => client.library_name = word(&args[1], &shown(&args[0]))?,
            "lib-ver" => client.library_version = word(&args[1], &shown(&args[0]))?,
            _ => return refuse(format!("ERR Unrecognized option '{}'", shown(&args[0]))),
        },
        ClientCommand::Reply => match keyword(&args[0]).as_str() {
            "on" => client.session.replies = Replies::On,
            "off" => client.session.replies = Replies::Off,
            "skip" if client.session.replies == Replies::Off => {}
            "skip" => {
                client.session.replies = Replies::Skip(client.requests + 1);
                return Ok(());
            }
            _ => return Err(Error::Syntax),
        },
    }
    ok(clients, id)
}

/// An empty name takes the name away.
pub(super) fn parse_name(arg: &[u8]) -> Result<Option<String>, Error> {
    Ok(Some(word(arg, "Client names")?).filter(|name| !name.is_empty()))
}

pub(super) fn protocol_number(protocol: Protocol) -> i64 {
    match protocol {
        Protocol::Resp2 => 2,
        Protocol::Resp3 => 3,
    }
}

fn on_or_off(arg: &[u8]) -> Result<bool, Error> {
    match keyword(arg).as_str() {
        "on" => Ok(true),
        "off" => Ok(false),
        _ => Err(Error::Syntax),
    }
}

fn pause(clients: &mut Clients, name: &[u8], args: Args<'_>, cx: &Context) -> Handled {
    let scope = match args.get(1).map(keyword).as_deref() {
        _ if args.len() > 2 => {
            return refuse(format!(
                "ERR unknown subcommand or wrong number of arguments for '{}'. Try CLIENT HELP.",
                shown(name)
            ));
        }
        None | Some("all") => PauseScope::All,
        Some("write") => PauseScope::Writes,
        Some(_) => return refuse("ERR CLIENT PAUSE mode must be WRITE or ALL"),
    };
    let span_ms = timeout(&args[0], cx)?.as_millis() as i64;
    clients.pause_until(scope, UnixMillis(cx.now.wall.0 + span_ms));
    Ok(())
}

fn get_name(clients: &mut Clients, id: ClientId) -> Handled {
    match clients[id].session.name.clone() {
        Some(name) => clients.reply(id).bulk(name),
        None => clients.reply(id).null(),
    }
    Ok(())
}

enum Filter<'a> {
    Number(u64),
    Numbers(Vec<i64>),
    Kind(Peer),
    Subscriber,
    Address(&'a [u8]),
    LocalAddress(&'a [u8]),
    Not(ClientId),
}

impl Filter<'_> {
    fn kind(name: &[u8]) -> Result<Self, Error> {
        Ok(Self::Kind(match keyword(name).as_str() {
            "normal" => Peer::Client,
            "replica" | "slave" => Peer::Replica,
            "master" => Peer::Master,
            "pubsub" => return Ok(Self::Subscriber),
            _ => return refuse(format!("ERR Unknown client type '{}'", shown(name))),
        }))
    }

    fn admits(&self, client: &Client) -> bool {
        match self {
            Self::Number(number) => client.id.number == *number,
            Self::Numbers(numbers) => numbers.contains(&(client.id.number as i64)),
            Self::Kind(kind) => client.peer_kind == *kind && !client.subscriptions.any(),
            Self::Subscriber => client.subscriptions.any(),
            Self::Address(address) => client.peer.to_string().as_bytes() == *address,
            Self::LocalAddress(address) => client.local.to_string().as_bytes() == *address,
            Self::Not(id) => client.id != *id,
        }
    }
}

/// The clients that pass every filter, oldest first.
fn select(clients: &Clients, filters: &[Filter<'_>]) -> Vec<ClientId> {
    let chosen = clients.iter().filter(|client| filters.iter().all(|filter| filter.admits(client)));
    let mut ids: Vec<_> = chosen.map(|client| client.id).collect();
    ids.sort_unstable();
    ids
}

fn list(clients: &mut Clients, id: ClientId, args: Args<'_>, now: Now) -> Handled {
    let filter = match (args.get(0).map(keyword).as_deref(), args.len()) {
        (None, _) => None,
        (Some("type"), 2) => Some(Filter::kind(&args[1])?),
        (Some("id"), 2..) => {
            let numbers: Option<_> = args.skip(1).iter().map(parse_i64).collect();
            Some(Filter::Numbers(numbers.ok_or_else(|| Error::custom("ERR Invalid client ID"))?))
        }
        _ => return Err(Error::Syntax),
    };
    describe(clients, id, filter.as_slice(), now)
}

fn describe(clients: &mut Clients, id: ClientId, filters: &[Filter<'_>], now: Now) -> Handled {
    let mut text = String::new();
    for each in select(clients, filters) {
        write_line(&mut text, &clients[each], now).expect("a String accepts every write");
    }
    clients.reply(id).verbatim(&text);
    Ok(())
}

fn write_line(out: &mut String, client: &Client, now: Now) -> std::fmt::Result {
    let Client { id, peer, local, session, library_name, library_version, .. } = client;
    let name = session.name.as_deref().unwrap_or_default();
    let (age, idle) = (now.since(client.opened).as_secs(), now.since(client.last_heard).as_secs());
    let queued =
        session.transaction.as_ref().map_or(-1, |transaction| transaction.queued.len() as i64);
    let (unread, unsent) = (client.inbox.bytes.len(), client.outbox.len());
    let [channels, patterns, shards] = [Kind::Channel, Kind::Pattern, Kind::ShardChannel]
        .map(|kind| client.subscriptions[kind].len());
    let command = client.last_command.map_or("NULL", |command| command.name);
    write!(
        out,
        "id={id} addr={peer} laddr={local} fd={} name={name} age={age} idle={idle} ",
        id.slot()
    )?;
    write!(
        out,
        "flags={} db={} sub={channels} psub={patterns} ssub={shards} multi={queued} ",
        flags(client),
        session.db.0
    )?;
    write!(
        out,
        "qbuf={unread} qbuf-free=0 argv-mem=0 multi-mem=0 rbs=0 rbp=0 obl=0 oll=0 omem={unsent} "
    )?;
    write!(out, "tot-mem={} events=r cmd={command} user={USER} redir=-1 ", unread + unsent)?;
    writeln!(
        out,
        "resp={} lib-name={library_name} lib-ver={library_version}",
        protocol_number(session.protocol)
    )
}

fn flags(client: &Client) -> String {
    let flags = [
        ('O', client.session.monitors),
        ('S', client.peer_kind == Peer::Replica),
        ('M', client.peer_kind == Peer::Master),
        ('P', client.subscriptions.any()),
        ('x', client.session.transaction.is_some()),
        ('b', client.status == Status::Blocked),
        ('c', client.status == Status::Draining),
        ('e', client.session.no_evict),
        ('T', client.session.no_touch),
    ];
    let letters: String = flags.iter().filter(|(_, set)| *set).map(|(letter, _)| letter).collect();
    if letters.is_empty() { "N".to_owned() } else { letters }
}

fn kill(clients: &mut Clients, id: ClientId, args: Args<'_>) -> Handled {
    let by_address_alone = args.len() == 1;
    let filters =
        if by_address_alone { vec![Filter::Address(args.at(0))] } else { kill_filters(id, args)? };
    let victims = select(clients, &filters);
    match (by_address_alone, victims.len()) {
        (true, 0) => return refuse("ERR No such client"),
        (true, _) => ok(clients, id)?,
        (false, count) => integer_reply(clients, id, count as i64)?,
    }
    for victim in victims {
        if victim == id { clients.close_after_replies(id) } else { clients.close(victim) }
    }
    Ok(())
}

fn kill_filters(caller: ClientId, args: Args<'_>) -> Result<Vec<Filter<'_>>, Error> {
    let (mut filters, mut skips_caller) = (Vec::new(), true);
    for (option, value) in pairs(args)? {
        match (keyword(option).as_str(), keyword(value).as_str()) {
            ("id", _) => match parse_i64(value) {
                Some(number @ 1..) => filters.push(Filter::Number(number.unsigned_abs())),
                _ => return refuse("ERR client-id should be greater than 0"),
            },
            ("type", _) => filters.push(Filter::kind(value)?),
            ("addr", _) => filters.push(Filter::Address(value)),
            ("laddr", _) => filters.push(Filter::LocalAddress(value)),
            ("user", _) if value == USER.as_bytes() => {}
            ("user", _) => return refuse(format!("ERR No such user '{}'", shown(value))),
            ("skipme", "yes") => skips_caller = true,
            ("skipme", "no") => skips_caller = false,
            _ => return Err(Error::Syntax),
        }
    }
    filters.extend(skips_caller.then_some(Filter::Not(caller)));
    Ok(filters)
}

fn unblock(
    clients: &mut Clients,
    id: ClientId,
    args: Args<'_>,
    replication: &Replication,
    aof: &Aof,
    cx: &mut Context,
) -> Handled {
    let error = match args.get(1).map(keyword).as_deref() {
        _ if args.len() > 2 => return Err(Error::Syntax),
        None | Some("timeout") => None,
        Some("error") => Some(Error::custom("UNBLOCKED client unblocked via CLIENT UNBLOCK")),
        Some(_) => return refuse("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR"),
    };
    let target = select(clients, &[Filter::Numbers(vec![integer(&args[0])?])]).pop();
    let ended = target.is_some_and(|target| {
        let Some(waiter) = clients.take_waiter(target) else {
            return clients.end_blocked(target, error.as_ref(), cx);
        };
        match &error {
            Some(error) => clients.reply_error(target, error, cx),
            None => replication.answer_waiter(target, waiter, aof, clients, cx),
        }
        true
    });
    integer_reply(clients, id, ended.into())
}
