//! `REPLICAOF`, `ROLE`, `PSYNC`, `REPLCONF`, `WAIT` and `WAITAOF`.

use lastwrite_base::Endpoint;
use lastwrite_commands::{Error, integer};
use lastwrite_resp::{Args, parse_i64};

use super::{Handled, Pair, keyword, non_negative, ok, pairs, refuse, shown, status, word};
use crate::action::ClientId;
use crate::clients::{Client, Clients, Goal, Peer, Waiter};
use crate::context::Context;
use crate::data::Data;
use crate::event::{Event, Refusal};
use crate::node::{Node, commit};
use crate::persistence::Aof;
use crate::position::{Position, ReplicationId, StreamOffset};
use crate::replication::{Replication, Request, local_aof_is_off};

const LONGEST_HOST: usize = 255;

pub(super) fn replicaof(node: &mut Node, id: ClientId, args: Args<'_>) -> Handled {
    if node.replication.failover().is_some() {
        return refuse("ERR REPLICAOF not allowed while failing over.");
    }
    // Writes earlier in a transaction belong to the role that they were made in.
    commit::commit_for(node, id);
    let Node { replication, clients, cx, .. } = node;
    if keyword(&args[1]) == "no" && keyword(&args[2]) == "one" {
        if replication.is_member() && !replication.leads() {
            let warning = replication.lead_by_hand(clients, cx);
            return status(clients, id, warning);
        }
        if !replication.is_master() {
            replication.promote(clients, cx);
            cx.notice(format_args!("MASTER MODE enabled (user request from 'id={id}')"));
        }
        return ok(clients, id);
    }
    if clients[id].peer_kind == Peer::Replica {
        return refuse("ERR Command is not valid when client is a replica.");
    }
    let port = parse_port(&args[2]).ok_or_else(|| Error::custom("ERR Invalid master port"))?;
    let master = Endpoint { host: word(&args[1], "Host names")?, port };
    if replication.upstream().is_some_and(|upstream| upstream.is_settled_on(&master)) {
        return status(clients, id, "OK Already connected to specified master");
    }
    cx.notice(format_args!(
        "REPLICAOF {}:{port} enabled (user request from 'id={id}')",
        master.host
    ));
    replication.follow(master, clients, cx);
    ok(clients, id)
}

fn parse_port(arg: &[u8]) -> Option<u16> {
    parse_i64(arg)?.try_into().ok()
}

pub(super) fn role(
    clients: &mut Clients,
    id: ClientId,
    replication: &Replication,
    data: &Data,
    cx: &mut Context,
) -> Handled {
    // In the middle of a transaction, the data is ahead of the position.
    if data.effects().is_empty() {
        let position = replication.log().position();
        cx.emit_with(data.keyspace(), &Event::RoleReported { position });
    }
    replication.write_role(&mut clients.reply(id));
    Ok(())
}

pub(super) fn psync(
    clients: &mut Clients,
    id: ClientId,
    args: Args<'_>,
    replication: &mut Replication,
    cx: &mut Context,
) -> Handled {
    // The replica names the first byte that it lacks, counting from 1.
    let offset = u64::try_from(integer(&args[2])?.saturating_sub(1)).map(StreamOffset);
    let history = ReplicationId::parse(&args[1]);
    if args.get(3).is_some_and(|option| keyword(option) == "failover")
        && clients[id].peer_kind == Peer::Client
    {
        replication.take_over(history, offset.ok(), clients, cx)?;
    }
    let position = match (history, offset) {
        (Some(id), Ok(offset)) => Ok(Position { id, offset }),
        _ if &args[1] == b"?" => Err(Refusal::NotAsked),
        _ => Err(Refusal::UnknownId),
    };
    replication.serve_sync(id, Request::Psync(position), clients, cx)
}

pub(super) fn replconf(
    clients: &mut Clients,
    id: ClientId,
    args: Args<'_>,
    replication: &mut Replication,
    aof: &Aof,
    cx: &Context,
) -> Handled {
    let options = pairs(args.skip(1))?;
    for &(option, value) in &options {
        let announced = &mut clients[id].announced;
        match (keyword(option).as_str(), keyword(value).as_str()) {
            ("listening-port", _) => announced.port = parse_port(value).ok_or(Error::NotInteger)?,
            ("ip-address", _) if value.len() > LONGEST_HOST => {
                return refuse(format!(
                    "ERR REPLCONF ip-address provided by replica instance is too long: {} bytes",
                    value.len()
                ));
            }
            ("ip-address", _) => announced.host = Some(word(value, "Host names")?),
            ("capa", "eof") => announced.reads_diskless = true,
            ("capa", "psync2") => announced.follows_new_id = true,
            ("capa", _) => {}
            ("version", _) if cx.profile == lastwrite_base::Profile::Lastwrite => {}
            ("rdb-only", _) => announced.wants_only_snapshot = zero_or_one(value)?,
            // These two are never answered.
            ("ack", _) => {
                note_ack(&clients[id], &options, replication, cx);
                return Ok(());
            }
            ("getack", _) => {
                replication.acknowledge(aof, clients);
                return Ok(());
            }
            _ => return refuse(format!("ERR Unrecognized REPLCONF option: {}", shown(option))),
        }
    }
    ok(clients, id)
}

fn note_ack(client: &Client, options: &[Pair<'_>], replication: &mut Replication, cx: &Context) {
    let offset = |name| {
        let (_, value) = options.iter().find(|(option, _)| keyword(option) == name)?;
        StreamOffset::parse(value)
    };
    let Some(received) = offset("ack") else { return };
    // Redis reports 0 while its AOF is still being created.
    let fsynced = offset("fack").filter(|offset| offset.0 > 0);
    replication.on_ack(client.id, received, fsynced, cx.now);
    if let Some(stored) = offset("stored") {
        replication.on_stored(client, stored);
    }
}

fn zero_or_one(arg: &[u8]) -> Result<bool, Error> {
    match integer(arg)? {
        0 => Ok(false),
        1 => Ok(true),
        _ => refuse("ERR value is out of range, value must between 0 and 1"),
    }
}

pub(super) fn wait(
    client: &Client,
    args: Args<'_>,
    is_master: bool,
    cx: &Context,
) -> Result<Waiter, Error> {
    if !is_master {
        return refuse(
            "ERR WAIT cannot be used with replica instances. Please also note that since Redis \
             4.0 if a replica is configured to be writable (which is not the default) writes to \
             replicas are just local and are not propagated.",
        );
    }
    let goal = Goal::Received { replicas: integer(&args[1])? };
    waiter(client, goal, &args[2], cx)
}

pub(super) fn waitaof(
    client: &Client,
    args: Args<'_>,
    is_master: bool,
    cx: &Context,
) -> Result<Waiter, Error> {
    let locally = zero_or_one(&args[1])?;
    let waiter =
        waiter(client, Goal::Fsynced { locally, replicas: non_negative(&args[2])? }, &args[3], cx)?;
    if !is_master {
        return refuse(
            "ERR WAITAOF cannot be used with replica instances. Please also note that writes to \
             replicas are just local and are not propagated.",
        );
    }
    if locally && !cx.config.appendonly {
        return Err(local_aof_is_off());
    }
    Ok(waiter)
}

fn waiter(client: &Client, goal: Goal, timeout: &[u8], cx: &Context) -> Result<Waiter, Error> {
    let timeout = super::timeout(timeout, cx)?;
    let deadline = (!timeout.is_zero()).then(|| cx.now.uptime + timeout);
    Ok(Waiter { goal, write: client.noted_write(), deadline })
}
