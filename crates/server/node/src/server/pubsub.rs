//! `SUBSCRIBE`, `PUBLISH`, `PUBSUB`, and their forms for patterns and shard channels.

use lastwrite_commands::{Error, PubSubCommand};
use lastwrite_resp::{Args, Reply, check_glob, glob_matches};

use super::{Outcome, integer_reply, refuse};
use crate::clients::{Client, ClientId, Peer};
use crate::commit;
use crate::node::Node;
use crate::pubsub::{self, Kind};

pub(super) fn execute(
    node: &mut Node,
    id: ClientId,
    which: PubSubCommand,
    args: Args<'_>,
) -> Outcome {
    use Kind::{Channel, Pattern, ShardChannel};
    use PubSubCommand as Is;
    match which {
        Is::Subscribe => subscribe(node, id, Channel, args),
        Is::PSubscribe => subscribe(node, id, Pattern, args),
        Is::SSubscribe => subscribe(node, id, ShardChannel, args),
        Is::Unsubscribe => unsubscribe(node, id, Channel, args),
        Is::PUnsubscribe => unsubscribe(node, id, Pattern, args),
        Is::SUnsubscribe => unsubscribe(node, id, ShardChannel, args),
        Is::Publish => publish(node, id, Channel, args),
        Is::SPublish => publish(node, id, ShardChannel, args),
        Is::Channels => list(node, id, Channel, args),
        Is::ShardChannels => list(node, id, ShardChannel, args),
        Is::NumSub => count_listeners(node, id, Channel, args),
        Is::ShardNumSub => count_listeners(node, id, ShardChannel, args),
        Is::NumPat => integer_reply(node, id, node.subscribers[Pattern].len() as i64),
    }
}

fn subscribe(node: &mut Node, id: ClientId, kind: Kind, args: Args<'_>) -> Outcome {
    if let Kind::Pattern = kind {
        args.skip(1).iter().try_for_each(|pattern| check_glob(pattern).map(drop))?;
    }
    let client = listener(&mut node.clients[id])?;
    for name in args.skip(1).iter() {
        node.subscribers.add(client, kind, name);
        confirm(client, kind, &args[0], Some(name));
    }
    Ok(())
}

fn unsubscribe(node: &mut Node, id: ClientId, kind: Kind, args: Args<'_>) -> Outcome {
    let client = listener(&mut node.clients[id])?;
    let names: Vec<_> = match args.len() {
        1 => client.subscriptions[kind].iter().cloned().collect(),
        _ => args.skip(1).iter().map(<[u8]>::to_vec).collect(),
    };
    for name in &names {
        node.subscribers.remove(client, kind, name);
        confirm(client, kind, &args[0], Some(name));
    }
    if names.is_empty() {
        confirm(client, kind, &args[0], None);
    }
    Ok(())
}

/// Messages on a replication link would corrupt its stream.
fn listener(client: &mut Client) -> Result<&mut Client, Error> {
    match client.peer_kind {
        Peer::Client => Ok(client),
        Peer::Replica | Peer::Master => refuse("ERR A replication link cannot subscribe"),
    }
}

/// Like a message, a confirmation is sent even after `CLIENT REPLY OFF`.
fn confirm(client: &mut Client, kind: Kind, command: &[u8], name: Option<&[u8]>) {
    let mut reply = Reply::new(client.outbox.back(), client.session.protocol);
    reply.push(3);
    reply.bulk(command.to_ascii_lowercase());
    match name {
        Some(name) => reply.bulk(name),
        None => reply.null(),
    }
    reply.integer(client.subscriptions.count(kind) as i64);
}

fn publish(node: &mut Node, id: ClientId, kind: Kind, args: Args<'_>) -> Outcome {
    let count = pubsub::publish(node, Some(id), kind, &args[1], &args[2]);
    if node.leads() && node.history.has_backlog() {
        commit::prepare(node);
        node.data.effects.log_for_replicas(node.clients[id].session.db, args);
    }
    integer_reply(node, id, count as i64)
}

fn list(node: &mut Node, id: ClientId, kind: Kind, args: Args<'_>) -> Outcome {
    if args.len() > 3 {
        return refuse(format!(
            "ERR unknown subcommand or wrong number of arguments for '{}'. Try PUBSUB HELP.",
            super::shown(&args[1])
        ));
    }
    let pattern = args.get(2).map(check_glob).transpose()?;
    let wanted = |name: &&Vec<u8>| pattern.is_none_or(|pattern| glob_matches(pattern, name, false));
    let names: Vec<_> = node.subscribers[kind].keys().filter(wanted).collect();
    let mut reply = node.clients.reply(id);
    reply.array(names.len());
    names.iter().for_each(|name| reply.bulk(name));
    Ok(())
}

fn count_listeners(node: &mut Node, id: ClientId, kind: Kind, args: Args<'_>) -> Outcome {
    let names = args.skip(2);
    let mut reply = node.clients.reply(id);
    reply.array(2 * names.len());
    for name in names.iter() {
        reply.bulk(name);
        reply.integer(
            node.subscribers[kind].get(name).map_or(0, |listeners| listeners.len() as i64),
        );
    }
    Ok(())
}
