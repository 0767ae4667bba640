//! The commands that concern only the caller's own connection.

use lastwrite_base::REDIS_VERSION;
use lastwrite_resp::{Protocol, Reply, parse_i64};

use super::{Answer, Call, Outcome, keyword, shown};
use crate::clients::Client;

/// In RESP2 a reply could not be told from a message.
pub(super) fn is_subscriber_only(client: &Client) -> bool {
    client.protocol == Protocol::Resp2 && client.subscriptions() > 0
}

pub(super) fn ping(call: &mut Call<'_>) -> Answer {
    let (text, is_subscriber_only) = (call.args.get(0), is_subscriber_only(call.client));
    call.answer(|reply| match text {
        _ if is_subscriber_only => {
            reply.array(2);
            reply.bulk("pong");
            reply.bulk(text.unwrap_or_default());
        }
        Some(text) => reply.bulk(text),
        None => reply.simple("PONG"),
    })
}

pub(super) fn auth(call: &mut Call<'_>) -> Answer {
    match call.args.iter().collect::<Vec<_>>()[..] {
        [_] if !call.sentinel.cx.config.needs_password() => {
            return Err("ERR AUTH <password> called without any password configured for the \
                        default user. Are you sure your configuration is correct?"
                .to_owned());
        }
        [password] => authenticate(call, b"default", password)?,
        [user, password] => authenticate(call, user, password)?,
        _ => return Err("ERR syntax error".to_owned()),
    }
    call.ok()
}

fn authenticate(call: &mut Call<'_>, user: &[u8], password: &[u8]) -> Result<(), String> {
    if !call.sentinel.cx.config.admits(user, password) {
        return Err("WRONGPASS invalid username-password pair or user is disabled.".to_owned());
    }
    call.client.is_authenticated = true;
    Ok(())
}

pub(super) fn hello(call: &mut Call<'_>) -> Answer {
    let protocol = match call.args.get(0).map(parse_i64) {
        None => call.client.protocol,
        Some(Some(2)) => Protocol::Resp2,
        Some(Some(3)) => Protocol::Resp3,
        Some(Some(_)) => return Err("NOPROTO unsupported protocol version".to_owned()),
        Some(None) => return Err("ERR Protocol version is not an integer or out of range".into()),
    };
    let (mut options, mut name) = (call.args.skip(1), call.client.name.clone());
    while let Some(option) = options.get(0) {
        options = match (keyword(option).as_str(), options.get(1), options.get(2)) {
            ("auth", Some(user), Some(password)) => {
                authenticate(call, user, password)?;
                options.skip(3)
            }
            ("setname", Some(text), _) => {
                name = parse_name(text)?;
                options.skip(2)
            }
            _ => return Err(format!("ERR Syntax error in HELLO option '{}'", shown(option))),
        };
    }
    if !call.client.is_authenticated {
        return Err("NOAUTH HELLO must be called with the client already authenticated".to_owned());
    }
    (call.client.protocol, call.client.name) = (protocol, name);
    let id = call.client.id.number;
    call.answer(|reply| {
        reply.map(6);
        ["server", "redis", "version", REDIS_VERSION, "proto"].iter().for_each(|it| reply.bulk(it));
        reply.integer(if protocol == Protocol::Resp2 { 2 } else { 3 });
        reply.bulk("id");
        reply.integer(id as i64);
        ["mode", "sentinel", "modules"].iter().for_each(|word| reply.bulk(word));
        reply.array(0);
    })
}

/// An empty name takes the name away.
fn parse_name(text: &[u8]) -> Result<Option<String>, String> {
    if !text.iter().all(u8::is_ascii_graphic) {
        return Err(
            "ERR Client names cannot contain spaces, newlines or special characters.".into()
        );
    }
    Ok(Some(String::from_utf8_lossy(text).into_owned()).filter(|name| !name.is_empty()))
}

pub(super) fn set_name(call: &mut Call<'_>) -> Answer {
    call.client.name = parse_name(&call.args[0])?;
    call.ok()
}

pub(super) fn get_name(call: &mut Call<'_>) -> Answer {
    let name = call.client.name.clone();
    call.answer(|reply| reply.bulk_or_null(name))
}

pub(super) fn id(call: &mut Call<'_>) -> Answer {
    let id = call.client.id.number;
    call.answer(|reply| reply.integer(id as i64))
}

pub(super) fn list(call: &mut Call<'_>) -> Answer {
    let line = |Client { id, peer, name, channels, patterns, .. }: &Client| {
        let (id, name) = (id.number, name.as_deref().unwrap_or_default());
        format!("id={id} addr={peer} name={name} sub={} psub={}\n", channels.len(), patterns.len())
    };
    let text: String = call.sentinel.clients.iter().chain([&*call.client]).map(line).collect();
    call.answer(|reply| reply.verbatim(&text))
}

/// `SUBSCRIBE`, `UNSUBSCRIBE` and their forms for patterns.
pub(super) fn subscribe(call: &mut Call<'_>) -> Answer {
    let Client { channels, patterns, protocol, .. } = call.client;
    let (own, other) =
        if call.name.starts_with('p') { (patterns, channels) } else { (channels, patterns) };
    let names: Vec<_> = match call.args.len() {
        0 => own.iter().cloned().collect(),
        _ => call.args.iter().map(Vec::from).collect(),
    };
    let mut reply = Reply::new(call.out, *protocol);
    let mut confirm = |name: Option<&[u8]>, count: usize| {
        reply.push(3);
        reply.bulk(call.name);
        reply.bulk_or_null(name);
        reply.integer(count as i64);
    };
    for name in &names {
        _ = if call.name.contains("un") { own.remove(name) } else { own.insert(name.clone()) };
        confirm(Some(name), own.len() + other.len());
    }
    if names.is_empty() {
        confirm(None, other.len());
    }
    Ok(Outcome::Answered)
}
