//! `MONITOR` and `SLOWLOG`.

use lastwrite_commands::SlowlogCommand;
use lastwrite_resp::{Args, parse_i64};

use super::{Handled, integer_reply, ok, refuse};
use crate::action::ClientId;
use crate::clients::Clients;
use crate::node::dispatch::Nesting;

const DEFAULT_SLOWLOG_COUNT: usize = 10;

pub(super) fn monitor(clients: &mut Clients, id: ClientId, nesting: Nesting) -> Handled {
    if nesting != Nesting::Alone {
        return refuse("ERR MONITOR isn't allowed for DENY BLOCKING client");
    }
    if clients.add_monitor(id) { ok(clients, id) } else { Ok(()) }
}

/// `args` starts after the subcommand's name.
pub(super) fn slowlog(
    clients: &mut Clients,
    id: ClientId,
    which: SlowlogCommand,
    args: Args<'_>,
) -> Handled {
    match which {
        SlowlogCommand::Len => integer_reply(clients, id, clients.slowlog_len() as i64),
        SlowlogCommand::Reset => {
            clients.reset_slowlog();
            ok(clients, id)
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
            clients.reply_slowlog(id, count);
            Ok(())
        }
    }
}
