//! The functions that the sandbox gets from Rust.

use lastwrite_resp::{Frame, OwnedArgs, Protocol};
use mlua::{BString, Lua, MultiValue, Scope, Table, Value, Variadic};

use crate::fiber::{Failed, Host, current_line, error_text, raise};
use crate::interpreter::Pause;
use crate::source::ScriptId;
use crate::{bit, convert, json, msgpack, structs};

pub(crate) fn functions<'scope>(
    lua: &Lua,
    scope: &'scope Scope<'scope, '_>,
    host: &'scope Host<'_>,
) -> mlua::Result<Table> {
    let table = lua.create_table()?;
    macro_rules! offer {
        ($($name:literal => $function:expr,)*) => {
            $(table.set($name, scope.create_function($function)?)?;)*
        };
    }
    offer! {
        "call" => |lua, args| match call(host, args)? {
            Frame::Error(text) => raise(text),
            reply => convert::to_lua(lua, reply, host.protocol.get()),
        },
        "pcall" => |lua, args| convert::to_lua(lua, call(host, args)?, host.protocol.get()),
        "log" => |_, (level, words)| log(host, level, &words),
        "setresp" => |_, version| set_protocol(host, version),
        "set_repl" => |_, flags| set_propagation(host, flags),
        "sha1hex" => |_, text: BString| Ok(ScriptId::of(&text).to_string()),
        "error_reply" => |lua, text| convert::to_lua(lua, error_reply(&text), Protocol::Resp2),
        "status_reply" => |lua, text| convert::to_lua(lua, status_reply(&text), Protocol::Resp2),
        "random" => |_, bounds| random(host, bounds),
        "randomseed" => |_, seed: f64| {
            host.rng.borrow_mut().seed(seed.to_bits());
            Ok(())
        },
        "hides_heap" => |_, ()| Ok(host.hides_heap.get()),
        "caught" => |lua, failure| caught(lua, host, failure),
        "describe_failure" => |lua, failure| describe_failure(lua, &failure),
    }
    table.set("bit", bit::module(lua)?)?;
    table.set("cjson", json::module(lua)?)?;
    table.set("cmsgpack", msgpack::module(lua)?)?;
    table.set("struct", structs::module(lua)?)?;
    Ok(table)
}

fn call(host: &Host<'_>, values: MultiValue) -> mlua::Result<Frame> {
    let refuse = |text: &str| Ok(Frame::Error(text.to_owned()));
    match values.iter().map(convert::to_argument).collect::<Option<OwnedArgs>>() {
        None => refuse("ERR Lua redis lib command arguments must be strings or integers"),
        Some(_) if values.is_empty() => {
            refuse("ERR Please specify at least one argument for this redis lib call")
        }
        Some(args) => {
            Ok(host.pause(Pause::Call(args, host.protocol.get()))?.unwrap_or(Frame::Null))
        }
    }
}

fn log(host: &Host<'_>, level: i64, words: &Variadic<BString>) -> mlua::Result<()> {
    let Ok(level @ 0..=3) = u8::try_from(level) else { return raise("ERR Invalid debug level.") };
    let words: Vec<_> = words.iter().map(|word| word.escape_ascii().to_string()).collect();
    host.pause(Pause::Log(level, words.join(" "))).map(drop)
}

fn set_protocol(host: &Host<'_>, version: i64) -> mlua::Result<()> {
    host.protocol.set(match version {
        2 => Protocol::Resp2,
        3 => Protocol::Resp3,
        _ => return raise("ERR RESP version must be 2 or 3."),
    });
    Ok(())
}

fn set_propagation(host: &Host<'_>, flags: Option<i64>) -> mlua::Result<()> {
    match flags {
        None => raise("ERR redis.set_repl() requires one argument."),
        Some(flags @ 0..=3) => {
            let (to_aof, to_replicas) = (flags & 1 != 0, flags & 2 != 0);
            match host.pause(Pause::Propagate { to_aof, to_replicas })? {
                Some(Frame::Error(text)) => raise(text),
                _ => Ok(()),
            }
        }
        Some(_) => raise(
            "ERR Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.",
        ),
    }
}

const BAD_REPLY: &str = "ERR wrong number or type of arguments";

/// A text of one word is taken to lack its code.
fn error_reply(text: &Value) -> Frame {
    let text = text.as_string().map_or(BAD_REPLY.to_owned(), |text| text.to_string_lossy());
    let text = text.strip_prefix('-').unwrap_or(&text);
    Frame::Error(if text.contains(' ') { text.to_owned() } else { format!("ERR {text}") })
}

fn status_reply(text: &Value) -> Frame {
    text.as_string()
        .map_or(Frame::Error(BAD_REPLY.to_owned()), |text| Frame::Simple(text.to_string_lossy()))
}

fn random(host: &Host<'_>, bounds: (Option<i64>, Option<i64>)) -> mlua::Result<f64> {
    let mut rng = host.rng.borrow_mut();
    let (low, high) = match bounds {
        (None, _) => return Ok(rng.f64()),
        (Some(high), None) => (1, high),
        (Some(low), Some(high)) => (low, high),
    };
    if low > high {
        raise("ERR bad argument to 'random' (interval is empty)")
    } else {
        Ok(rng.i64(low..=high) as f64)
    }
}

/// The text of an error that is a reply: one that the host raised, or a table with `err`.
fn reply_text(failure: &Value) -> Option<String> {
    match failure {
        Value::Error(error) => Some(error_text(error)),
        Value::Table(table) => convert::text_field(table, "err"),
        _ => None,
    }
}

fn caught(lua: &Lua, host: &Host<'_>, failure: Value) -> mlua::Result<Value> {
    host.check_alive()?;
    let of_library =
        failure.as_error().and_then(|it| it.chain().find_map(|it| it.downcast_ref::<Failed>()));
    of_library
        .map(Failed::to_string)
        .or_else(|| reply_text(&failure))
        .map_or(Ok(failure), |text| lua.create_string(text).map(Value::String))
}

/// Runs where the error was raised, which is the only place that knows the line.
fn describe_failure(lua: &Lua, failure: &Value) -> mlua::Result<Table> {
    let text = match (reply_text(failure), lua.coerce_string(failure.clone())?) {
        (Some(text), _) => text,
        (None, Some(text)) => format!("ERR {}", text.to_string_lossy()),
        (None, None) => format!("ERR {}", failure.type_name()),
    };
    let description = lua.create_sequence_from([text])?;
    description.raw_set(2, current_line(lua))?;
    Ok(description)
}
