//! `EVAL`, `EVALSHA`, their read-only forms, and `SCRIPT`.

use lastwrite_commands::{Error, ScriptCommand, integer};
use lastwrite_resp::Args;
use lastwrite_script::{Invocation, ScriptId};

use super::{Handled, keyword, ok, refuse};
use crate::action::ClientId;
use crate::clients::Peer;
use crate::node::{Node, scripts};

pub(super) fn execute(
    node: &mut Node,
    id: ClientId,
    which: ScriptCommand,
    args: Args<'_>,
) -> Handled {
    match which {
        ScriptCommand::Eval
        | ScriptCommand::EvalRo
        | ScriptCommand::EvalSha
        | ScriptCommand::EvalShaRo => eval(node, id, which, args),
        ScriptCommand::Kill => node.scripts.kill().and_then(|()| ok(&mut node.clients, id)),
        ScriptCommand::Flush => match (args.get(2).map(keyword).as_deref(), args.len()) {
            (None, _) | (Some("sync" | "async"), 3) => {
                node.scripts.flush();
                ok(&mut node.clients, id)
            }
            _ => refuse("ERR SCRIPT FLUSH only support SYNC|ASYNC option"),
        },
        ScriptCommand::Load => {
            let script = node.scripts.interpreter()?.load(&args[2]).map_err(Error::custom)?;
            node.clients.reply(id).bulk(script.to_string());
            Ok(())
        }
        ScriptCommand::Exists => {
            let (interpreter, mut reply) = (node.scripts.interpreter()?, node.clients.reply(id));
            reply.array(args.len() - 2);
            for name in args.skip(2).iter() {
                reply.integer(
                    ScriptId::parse(name)
                        .and_then(|script| interpreter.find(script))
                        .is_some()
                        .into(),
                );
            }
            Ok(())
        }
    }
}

fn eval(node: &mut Node, id: ClientId, which: ScriptCommand, args: Args<'_>) -> Handled {
    if node.clients[id].peer_kind != Peer::Client {
        return refuse(
            "ERR Scripts are replicated by their effects, and cannot run on a replication link",
        );
    }
    // Before the commands that it calls.
    node.clients.show_monitors(id, args.iter(), &mut node.cx);
    let (key_count, args_after) = (integer(&args[2])?, args.skip(3));
    let key_count = match usize::try_from(key_count) {
        Ok(count) if count <= args_after.len() => count,
        Ok(_) => return refuse("ERR Number of keys can't be greater than number of args"),
        Err(_) => return refuse("ERR Number of keys can't be negative"),
    };
    let interpreter = node.scripts.interpreter()?;
    let script = match which {
        ScriptCommand::Eval | ScriptCommand::EvalRo => {
            Some(interpreter.load(&args[1]).map_err(Error::custom)?)
        }
        _ => ScriptId::parse(&args[1]),
    };
    let Some((script, declared)) =
        script.and_then(|script| Some((script, interpreter.find(script)?)))
    else {
        return refuse("NOSCRIPT No matching script. Please use EVAL.");
    };
    let permits = scripts::check(
        node,
        declared,
        matches!(which, ScriptCommand::EvalRo | ScriptCommand::EvalShaRo),
    )?;
    let invocation = Invocation {
        script,
        args: args_after.into(),
        key_count,
        seed: node.cx.rng.u64(..),
        hides_heap: node.cx.host.hides_lua_heap,
    };
    scripts::start(node, id, invocation, permits)
}
