//! `AUTH`, `HELLO`, `QUIT` and `RESET`.

use lastwrite_base::REDIS_VERSION;
use lastwrite_resp::{Args, Protocol, parse_i64};

use super::{Handled, client, keyword, ok, refuse, shown, status};
use crate::action::ClientId;
use crate::clients::{Clients, Peer};
use crate::context::Context;

/// There are no access lists, so this is the only user.
pub(super) const USER: &str = "default";

pub(super) fn auth(clients: &mut Clients, id: ClientId, args: Args<'_>, cx: &Context) -> Handled {
    match args.len() {
        2 if !cx.config.needs_password() => {
            return refuse(
                "ERR AUTH <password> called without any password configured for the default user. \
                 Are you sure your configuration is correct?",
            );
        }
        2 => authenticate(clients, id, USER.as_bytes(), &args[1], cx)?,
        3 => authenticate(clients, id, &args[1], &args[2], cx)?,
        _ => return Err(lastwrite_commands::Error::Syntax),
    }
    ok(clients, id)
}

fn authenticate(
    clients: &mut Clients,
    id: ClientId,
    user: &[u8],
    password: &[u8],
    cx: &Context,
) -> Handled {
    if !cx.config.admits(user, password) {
        return refuse("WRONGPASS invalid username-password pair or user is disabled.");
    }
    clients[id].session.authenticated = true;
    Ok(())
}

pub(super) fn hello(
    clients: &mut Clients,
    id: ClientId,
    args: Args<'_>,
    is_master: bool,
    cx: &Context,
) -> Handled {
    let protocol = match args.get(1).map(parse_i64) {
        None => clients[id].session.protocol,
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
        authenticate(clients, id, user, password, cx)?;
    }
    if clients[id].must_authenticate(&cx.config) {
        return refuse(
            "NOAUTH HELLO must be called with the client already authenticated, otherwise the \
             HELLO <proto> AUTH <user> <pass> option can be used to authenticate the client and \
             select the RESP protocol version at the same time",
        );
    }
    let session = &mut clients[id].session;
    session.protocol = protocol;
    if let Some(name) = name {
        session.name = name;
    }
    describe_server(clients, id, protocol, is_master);
    Ok(())
}

fn describe_server(clients: &mut Clients, id: ClientId, protocol: Protocol, is_master: bool) {
    let role = if is_master { "master" } else { "replica" };
    let mut reply = clients.reply(id);
    reply.map(7);
    ["server", "redis", "version", REDIS_VERSION, "proto"].iter().for_each(|word| reply.bulk(word));
    reply.integer(client::protocol_number(protocol));
    reply.bulk("id");
    reply.integer(id.number as i64);
    ["mode", "standalone", "role", role, "modules"].iter().for_each(|word| reply.bulk(word));
    reply.array(0);
}

pub(super) fn quit(clients: &mut Clients, id: ClientId) -> Handled {
    ok(clients, id)?;
    clients.close_after_replies(id);
    Ok(())
}

pub(super) fn reset(clients: &mut Clients, id: ClientId, cx: &Context) -> Handled {
    if clients[id].peer_kind != Peer::Client {
        return refuse("ERR can only reset normal client connections");
    }
    clients.reset(id, cx);
    status(clients, id, "RESET")
}
