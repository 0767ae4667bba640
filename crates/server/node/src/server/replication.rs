//! `REPLICAOF`, `ROLE`, `SYNC`, `PSYNC`, `REPLCONF`, `WAIT` and `WAITAOF`.

use lastwrite_base::Endpoint;
use lastwrite_commands::{Error, integer};
use lastwrite_resp::{Args, parse_i64};

use super::{Outcome, Pair, keyword, non_negative, ok, pairs, refuse, shown, status, word};
use crate::clients::{ClientId, Peer};
use crate::dispatch::{self, Context};
use crate::event::{Event, Refusal};
use crate::lossless;
use crate::node::Node;
use crate::position::{Position, ReplicationId, StreamOffset};
use crate::replication::{self, Request, failover};
use crate::waiters::{self, Goal, Waiter};

const LONGEST_HOST: usize = 255;

pub(super) fn replicaof(node: &mut Node, id: ClientId, args: Args<'_>) -> Outcome {
    if node.failover.is_some() {
        return refuse("ERR REPLICAOF not allowed while failing over.");
    }
    // Writes earlier in a transaction belong to the role that they were made in.
    dispatch::commit_for(node, id);
    if keyword(&args[1]) == "no" && keyword(&args[2]) == "one" {
        if node.lossless.is_some() && !node.leads() {
            let warning = lossless::lead_by_hand(node);
            return status(node, id, warning);
        }
        if !node.is_master() {
            replication::promote(node);
            node.env.notice(format_args!("MASTER MODE enabled (user request from 'id={id}')"));
        }
        return ok(node, id);
    }
    if node.clients[id].peer_kind == Peer::Replica {
        return refuse("ERR Command is not valid when client is a replica.");
    }
    let port = parse_port(&args[2]).ok_or_else(|| Error::custom("ERR Invalid master port"))?;
    let master = Endpoint { host: word(&args[1], "Host names")?, port };
    let is_same = |old: &Endpoint| old.host.eq_ignore_ascii_case(&master.host) && old.port == port;
    if node.upstream.as_ref().is_some_and(|it| is_same(&it.master) && !it.refuses_rollback) {
        return status(node, id, "OK Already connected to specified master");
    }
    node.env.notice(format_args!(
        "REPLICAOF {}:{port} enabled (user request from 'id={id}')",
        master.host
    ));
    replication::follow(node, master);
    ok(node, id)
}

fn parse_port(arg: &[u8]) -> Option<u16> {
    parse_i64(arg)?.try_into().ok()
}

pub(super) fn role(node: &mut Node, id: ClientId) -> Outcome {
    node.emit(&Event::RoleReported { position: node.history.position() });
    let offset = node.history.offset().0 as i64;
    let mut reply = node.clients.reply(id);
    if let Some(upstream) = &node.upstream {
        reply.array(5);
        reply.bulk("slave");
        reply.bulk(&upstream.master.host);
        reply.integer(upstream.master.port.into());
        reply.bulk(upstream.state_name());
        reply.integer(if upstream.is_up() { offset } else { -1 });
        return Ok(());
    }
    let online = || node.replicas.iter().filter(|replica| replica.is_online());
    reply.array(3);
    reply.bulk("master");
    reply.integer(offset);
    reply.array(online().count());
    for replica in online() {
        reply.array(3);
        reply.bulk(&replica.host);
        reply.bulk(replica.port.to_string());
        reply.bulk(replica.received.unwrap_or_default().to_string());
    }
    Ok(())
}

pub(super) fn sync(node: &mut Node, id: ClientId) -> Outcome {
    replication::serve_sync(node, id, Request::Sync)
}

pub(super) fn psync(node: &mut Node, id: ClientId, args: Args<'_>) -> Outcome {
    // The replica names the first byte that it lacks, counting from 1.
    let offset = u64::try_from(integer(&args[2])?.saturating_sub(1)).map(StreamOffset);
    let history = ReplicationId::parse(&args[1]);
    if args.get(3).is_some_and(|option| keyword(option) == "failover")
        && node.clients[id].peer_kind == Peer::Client
    {
        failover::take_over(node, history)?;
    }
    let position = match (history, offset) {
        (Some(id), Ok(offset)) => Ok(Position { id, offset }),
        _ if &args[1] == b"?" => Err(Refusal::NotAsked),
        _ => Err(Refusal::UnknownId),
    };
    replication::serve_sync(node, id, Request::Psync(position))
}

pub(super) fn replconf(node: &mut Node, id: ClientId, args: Args<'_>) -> Outcome {
    let options = pairs(args.skip(1))?;
    for &(option, value) in &options {
        let announced = &mut node.clients[id].announced;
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
            ("rdb-only", _) => announced.wants_only_snapshot = zero_or_one(value)?,
            // These two are never answered.
            ("ack", _) => {
                note_ack(node, id, &options);
                return Ok(());
            }
            ("getack", _) => {
                replication::acknowledge(node);
                return Ok(());
            }
            _ => return refuse(format!("ERR Unrecognized REPLCONF option: {}", shown(option))),
        }
    }
    ok(node, id)
}

fn note_ack(node: &mut Node, id: ClientId, options: &[Pair<'_>]) {
    let offset = |name| {
        let (_, value) = options.iter().find(|(option, _)| keyword(option) == name)?;
        StreamOffset::parse(value)
    };
    let Some(received) = offset("ack") else { return };
    // Redis reports 0 while its AOF is still being created.
    let fsynced = offset("fack").filter(|offset| offset.0 > 0);
    node.replicas.acknowledged(id, received, fsynced, node.env.now);
    if let Some(stored) = offset("stored") {
        lossless::on_stored(node, id, stored);
    }
}

fn zero_or_one(arg: &[u8]) -> Result<bool, Error> {
    match integer(arg)? {
        0 => Ok(false),
        1 => Ok(true),
        _ => refuse("ERR value is out of range, value must between 0 and 1"),
    }
}

pub(super) fn wait(node: &mut Node, id: ClientId, args: Args<'_>, context: Context) -> Outcome {
    if !node.is_master() {
        return refuse(
            "ERR WAIT cannot be used with replica instances. Please also note that since Redis \
             4.0 if a replica is configured to be writable (which is not the default) writes to \
             replicas are just local and are not propagated.",
        );
    }
    let goal = Goal::Received { replicas: integer(&args[1])? };
    let waiter = waiter(node, id, goal, &args[2])?;
    waiters::begin(node, id, waiter, context);
    Ok(())
}

pub(super) fn waitaof(node: &mut Node, id: ClientId, args: Args<'_>, context: Context) -> Outcome {
    let locally = zero_or_one(&args[1])?;
    let waiter =
        waiter(node, id, Goal::Fsynced { locally, replicas: non_negative(&args[2])? }, &args[3])?;
    if !node.is_master() {
        return refuse(
            "ERR WAITAOF cannot be used with replica instances. Please also note that writes to \
             replicas are just local and are not propagated.",
        );
    }
    if locally && !node.env.config.appendonly {
        return Err(waiters::local_aof_is_off());
    }
    waiters::begin(node, id, waiter, context);
    Ok(())
}

fn waiter(node: &Node, id: ClientId, goal: Goal, timeout: &[u8]) -> Result<Waiter, Error> {
    let timeout = super::timeout(node, timeout)?;
    let deadline = (!timeout.is_zero()).then(|| node.env.now.uptime + timeout);
    Ok(Waiter { goal, write: node.clients[id].noted_write(), deadline })
}
