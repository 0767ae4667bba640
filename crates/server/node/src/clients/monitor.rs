//! `MONITOR`: showing each command to the clients that have asked.

use lastwrite_commands::{Command, Flags};
use lastwrite_resp::{Args, quote};

use super::{ClientId, Clients, Peer};
use crate::context::Context;

impl Clients {
    /// Returns false for a replica or a second request, which Redis does not answer.
    pub(crate) fn add_monitor(&mut self, id: ClientId) -> bool {
        let is_added = self[id].peer_kind == Peer::Client && self.monitors.insert(id);
        self[id].session.monitors |= is_added;
        is_added
    }

    #[inline]
    pub(crate) fn feed_monitors(
        &mut self,
        id: ClientId,
        command: &Command,
        args: Args<'_>,
        cx: &mut Context,
    ) {
        let hidden = Flags::ADMIN | Flags::SKIP_MONITOR;
        if !self.monitors.is_empty()
            && !command.flags.intersects(hidden)
            && !self.blocking.is_waiting(id)
        {
            self.show_monitors(id, without_secrets(args).into_iter(), cx);
        }
    }

    pub(crate) fn show_monitors<'a>(
        &mut self,
        id: ClientId,
        args: impl Iterator<Item = &'a [u8]>,
        cx: &mut Context,
    ) {
        if self.monitors.is_empty() {
            return;
        }
        let (client, now) = (&self[id], cx.now.wall.0);
        let (seconds, micros) = (now.div_euclid(1000), now.rem_euclid(1000) * 1000);
        let words = args.map(quote).collect::<Vec<_>>().join(" ");
        let source = if client.capture.is_some() { "lua".into() } else { client.peer.to_string() };
        let line = format!("+{seconds}.{micros:06} [{} {source}] {words}\r\n", client.session.db.0);
        for monitor in self.monitors.clone() {
            if monitor == id {
                self[id].deferred.extend(line.as_bytes());
            } else {
                self.send(monitor, line.as_bytes());
                self.enforce_output_limit(monitor, cx);
            }
        }
    }
}

/// The arguments, with user names and passwords struck out.
pub(super) fn without_secrets(args: Args<'_>) -> Vec<&[u8]> {
    lastwrite_config::without_secrets(&args.iter().collect::<Vec<_>>())
}
