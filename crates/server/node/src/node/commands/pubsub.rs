//! `SUBSCRIBE`, `PUBLISH`, `PUBSUB`, and their forms for patterns and shard channels.

use lastwrite_commands::PubSubCommand;
use lastwrite_resp::{Args, Reply, check_glob, glob_matches};

use super::{Handled, integer_reply, refuse};
use crate::action::ClientId;
use crate::clients::{Client, Clients, Kind, Peer};
use crate::context::Context;

pub(super) fn execute(
    clients: &mut Clients,
    id: ClientId,
    which: PubSubCommand,
    args: Args<'_>,
    cx: &mut Context,
) -> Handled {
    use Kind::{Channel, Pattern, ShardChannel};
    use PubSubCommand as Is;

    match which {
        Is::Subscribe => subscribe(clients, id, Channel, args),
        Is::PSubscribe => subscribe(clients, id, Pattern, args),
        Is::SSubscribe => subscribe(clients, id, ShardChannel, args),
        Is::Unsubscribe => unsubscribe(clients, id, Channel, args),
        Is::PUnsubscribe => unsubscribe(clients, id, Pattern, args),
        Is::SUnsubscribe => unsubscribe(clients, id, ShardChannel, args),
        Is::Publish | Is::SPublish => {
            let kind = if matches!(which, Is::Publish) { Channel } else { ShardChannel };
            let count = clients.publish(Some(id), kind, &args[1], &args[2], cx);
            integer_reply(clients, id, count as i64)
        }
        Is::Channels => list(clients, id, Channel, args),
        Is::ShardChannels => list(clients, id, ShardChannel, args),
        Is::NumSub => count_listeners(clients, id, Channel, args),
        Is::ShardNumSub => count_listeners(clients, id, ShardChannel, args),
        Is::NumPat => integer_reply(clients, id, clients.listeners(Pattern).len() as i64),
    }
}

fn subscribe(clients: &mut Clients, id: ClientId, kind: Kind, args: Args<'_>) -> Handled {
    if let Kind::Pattern = kind {
        args.skip(1).iter().try_for_each(|pattern| check_glob(pattern).map(drop))?;
    }
    check_may_listen(&clients[id])?;
    for name in args.skip(1).iter() {
        clients.subscribe(id, kind, name);
        confirm(&mut clients[id], kind, &args[0], Some(name));
    }
    Ok(())
}

fn unsubscribe(clients: &mut Clients, id: ClientId, kind: Kind, args: Args<'_>) -> Handled {
    check_may_listen(&clients[id])?;
    let names: Vec<_> = match args.len() {
        1 => clients[id].subscriptions[kind].iter().cloned().collect(),
        _ => args.skip(1).iter().map(<[u8]>::to_vec).collect(),
    };
    for name in &names {
        clients.unsubscribe(id, kind, name);
        confirm(&mut clients[id], kind, &args[0], Some(name));
    }
    if names.is_empty() {
        confirm(&mut clients[id], kind, &args[0], None);
    }
    Ok(())
}

/// Messages on a replication link would corrupt its stream.
fn check_may_listen(client: &Client) -> Handled {
    match client.peer_kind {
        Peer::Client => Ok(()),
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

fn list(clients: &mut Clients, id: ClientId, kind: Kind, args: Args<'_>) -> Handled {
    if args.len() > 3 {
        return refuse(format!(
            "ERR unknown subcommand or wrong number of arguments for '{}'. Try PUBSUB HELP.",
            super::shown(&args[1])
        ));
    }
    let pattern = args.get(2).map(check_glob).transpose()?;
    let wanted = |name: &&Vec<u8>| pattern.is_none_or(|pattern| glob_matches(pattern, name, false));
    let names: Vec<_> = clients.listeners(kind).keys().filter(wanted).cloned().collect();
    let mut reply = clients.reply(id);
    reply.array(names.len());
    names.iter().for_each(|name| reply.bulk(name));
    Ok(())
}

fn count_listeners(clients: &mut Clients, id: ClientId, kind: Kind, args: Args<'_>) -> Handled {
    let names = args.skip(2);
    clients.reply(id).array(2 * names.len());
    for name in names.iter() {
        let count = clients.listeners(kind).get(name).map_or(0, |listeners| listeners.len());
        clients.reply(id).bulk(name);
        clients.reply(id).integer(count as i64);
    }
    Ok(())
}
