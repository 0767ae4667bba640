//! `AUTH`, `HELLO`, `QUIT` and `RESET`.

use lastwrite_base::REDIS_VERSION;
use lastwrite_resp::{Args, Protocol, parse_i64};

use super::{Outcome, client, keyword, ok, refuse, shown, status};
use crate::admission;
use crate::clients::{ClientId, Peer, Session};
use crate::node::Node;

/// There are no access lists, so this is the only user.
pub(super) const USER: &str = "default";

pub(super) fn auth(node: &mut Node, id: ClientId, args: Args<'_>) -> Outcome {
    match args.len() {
        2 if !node.env.config.needs_password() => {
            return refuse(
                "ERR AUTH <password> called without any password configured for the default user. \
                 Are you sure your configuration is correct?",
            );
        }
        2 => authenticate(node, id, USER.as_bytes(), &args[1])?,
        3 => authenticate(node, id, &args[1], &args[2])?,
        _ => return Err(lastwrite_commands::Error::Syntax),
    }
    ok(node, id)
}

fn authenticate(node: &mut Node, id: ClientId, user: &[u8], password: &[u8]) -> Outcome {
    if !node.env.config.admits(user, password) {
        return refuse("WRONGPASS invalid username-password pair or user is disabled.");
    }
    node.clients[id].session.authenticated = true;
    Ok(())
}

pub(super) fn hello(node: &mut Node, id: ClientId, args: Args<'_>) -> Outcome {
    let protocol = match args.get(1).map(parse_i64) {
        None => node.clients[id].session.protocol,
        Some(Some(2)) => Protocol::Resp2,
        Some(Some(3)) => Protocol::Resp3,
        Some(Some(_)) => return refuse("NOPROTO unsupported protocol version"),
        Some(None) => return refuse("ERR Protocol version is not an integer or out of range"),
    };
    let (mut options, mut credentials, mut name) = (args.skip(2), None, None);
    while let Some(option) = options.get(0) {
        options = match (keyword(option).as_str(), options.get(1), options.get(2)) {
            ("auth", Some(user), Some(password)) => {
                credentials = Some((user, password));
                options.skip(3)
            }
            ("setname", Some(text), _) => {
                name = Some(client::parse_name(text)?);
                options.skip(2)
            }
            _ => return refuse(format!("ERR Syntax error in HELLO option '{}'", shown(option))),
        };
    }
    if let Some((user, password)) = credentials {
        authenticate(node, id, user, password)?;
    }
    if admission::must_authenticate(node, id) {
        return refuse(
            "NOAUTH HELLO must be called with the client already authenticated, otherwise the \
             HELLO <proto> AUTH <user> <pass> option can be used to authenticate the client and \
             select the RESP protocol version at the same time",
        );
    }
    let session = &mut node.clients[id].session;
    session.protocol = protocol;
    if let Some(name) = name {
        session.name = name;
    }
    describe_server(node, id, protocol);
    Ok(())
}

fn describe_server(node: &mut Node, id: ClientId, protocol: Protocol) {
    let role = if node.is_master() { "master" } else { "replica" };
    let mut reply = node.clients.reply(id);
    reply.map(7);
    ["server", "redis", "version", REDIS_VERSION, "proto"].iter().for_each(|word| reply.bulk(word));
    reply.integer(client::protocol_number(protocol));
    reply.bulk("id");
    reply.integer(id.number as i64);
    ["mode", "standalone", "role", role, "modules"].iter().for_each(|word| reply.bulk(word));
    reply.array(0);
}

pub(super) fn quit(node: &mut Node, id: ClientId) -> Outcome {
    ok(node, id)?;
    node.clients.close_after_replies(id);
    Ok(())
}

pub(super) fn reset(node: &mut Node, id: ClientId) -> Outcome {
    if node.clients[id].peer_kind != Peer::Client {
        return refuse("ERR can only reset normal client connections");
    }
    node.clients[id].session = Session::new(!node.env.config.needs_password());
    node.data.watches.forget(id);
    node.subscribers.forget(&mut node.clients[id]);
    node.monitors.remove(&id);
    status(node, id, "RESET")
}
