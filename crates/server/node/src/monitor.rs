//! `MONITOR`: showing each command to the clients that have asked.

use lastwrite_commands::{Command, Flags};
use lastwrite_resp::{Args, quote};

use crate::clients::ClientId;
use crate::node::Node;

#[inline]
pub(crate) fn feed(node: &mut Node, id: ClientId, command: &Command, args: Args<'_>) {
    let hidden = Flags::ADMIN | Flags::SKIP_MONITOR;
    if !node.monitors.is_empty()
        && !command.flags.intersects(hidden)
        && !node.data.blocking.is_waiting(id)
    {
        show(node, id, without_secrets(args).into_iter());
    }
}

pub(crate) fn show<'a>(node: &mut Node, id: ClientId, args: impl Iterator<Item = &'a [u8]>) {
    if node.monitors.is_empty() {
        return;
    }
    let (client, now) = (&node.clients[id], node.env.now.wall.0);
    let (seconds, micros) = (now.div_euclid(1000), now.rem_euclid(1000) * 1000);
    let words = args.map(quote).collect::<Vec<_>>().join(" ");
    let source = if client.capture.is_some() { "lua".to_owned() } else { client.peer.to_string() };
    let line = format!("+{seconds}.{micros:06} [{} {source}] {words}\r\n", client.session.db.0);
    for &monitor in &node.monitors {
        if monitor == id {
            node.clients[id].deferred.extend(line.as_bytes());
        } else {
            node.clients.send(monitor, line.as_bytes());
            node.clients.enforce_output_limit(monitor, &mut node.env);
        }
    }
}

/// The arguments, with user names and passwords struck out.
pub(crate) fn without_secrets(args: Args<'_>) -> Vec<&[u8]> {
    lastwrite_config::without_secrets(&args.iter().collect::<Vec<_>>())
}
