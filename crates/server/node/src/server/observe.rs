//! `MONITOR` and `SLOWLOG`.

use lastwrite_commands::SlowlogCommand;
use lastwrite_resp::{Args, parse_i64};

use super::{Outcome, integer_reply, ok, refuse};
use crate::clients::{ClientId, Peer};
use crate::dispatch::Context;
use crate::node::Node;

const DEFAULT_SLOWLOG_COUNT: usize = 10;

pub(super) fn monitor(node: &mut Node, id: ClientId, context: Context) -> Outcome {
    if context != Context::Alone {
        return refuse("ERR MONITOR isn't allowed for DENY BLOCKING client");
    }
    // Redis answers neither a replica nor a second request.
    if node.clients[id].peer_kind != Peer::Client || !node.monitors.insert(id) {
        return Ok(());
    }
    node.clients[id].session.monitors = true;
    ok(node, id)
}

/// `args` starts after the subcommand's name.
pub(super) fn slowlog(
    node: &mut Node,
    id: ClientId,
    which: SlowlogCommand,
    args: Args<'_>,
) -> Outcome {
    match which {
        SlowlogCommand::Len => integer_reply(node, id, node.slowlog.entries.len() as i64),
        SlowlogCommand::Reset => {
            node.slowlog.entries.clear();
            ok(node, id)
        }
        SlowlogCommand::Get => {
            let count = match args.get(0).map(parse_i64) {
                _ if args.len() > 1 => {
                    return refuse(
                        "ERR unknown subcommand or wrong number of arguments for 'GET'. Try \
                         SLOWLOG HELP.",
                    );
                }
                None => DEFAULT_SLOWLOG_COUNT,
                Some(Some(count @ -1..)) => usize::try_from(count).unwrap_or(usize::MAX),
                Some(_) => return refuse("ERR count should be greater than or equal to -1"),
            };
            let entries = node.slowlog.entries.iter().take(count);
            let mut reply = node.clients.reply(id);
            reply.array(entries.len());
            entries.for_each(|entry| entry.write(&mut reply));
            Ok(())
        }
    }
}
