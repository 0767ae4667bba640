//! `FAILOVER`.

use lastwrite_base::{Endpoint, UnixMillis};
use lastwrite_commands::{Error, integer};
use lastwrite_resp::Args;

use super::{Handled, keyword, ok, refuse};
use crate::action::ClientId;
use crate::clients::Clients;
use crate::context::Context;
use crate::replication::{Failover, Replication};

pub(super) fn execute(
    clients: &mut Clients,
    id: ClientId,
    args: Args<'_>,
    replication: &mut Replication,
    cx: &mut Context,
) -> Handled {
    if args.len() == 2 && keyword(&args[1]) == "abort" {
        if replication.failover().is_none() {
            return refuse("ERR No failover in progress.");
        }
        replication.abort_failover("Failover manually aborted", clients, cx);
    } else {
        let request = parse(args.skip(1), cx.now.wall)?;
        replication.begin_failover(request, clients, cx)?;
    }
    ok(clients, id)
}

fn parse(mut args: Args<'_>, now: UnixMillis) -> Result<Failover, Error> {
    let (mut target, mut deadline, mut force) = (None, None, false);
    while let Some(option) = args.get(0) {
        let taken = match (keyword(option).as_str(), args.len()) {
            ("timeout", 2..) if deadline.is_none() => {
                let timeout_ms @ 1.. = integer(&args[1])? else {
                    return refuse("ERR FAILOVER timeout must be greater than 0");
                };
                deadline = Some(UnixMillis(now.0.saturating_add(timeout_ms)));
                2
            }
            ("to", 3..) if target.is_none() => {
                target = Some(match u16::try_from(integer(&args[2])?) {
                    Ok(port) => Endpoint { host: String::from_utf8_lossy(&args[1]).into(), port },
                    Err(_) => return refuse("ERR FAILOVER target HOST and PORT is not a replica."),
                });
                3
            }
            ("force", _) if !force => {
                force = true;
                1
            }
            _ => return Err(Error::Syntax),
        };
        args = args.skip(taken);
    }
    Ok(Failover::new(target, deadline, force))
}
