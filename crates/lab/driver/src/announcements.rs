//! A client with `failover = "on-event"` listens to every Sentinel for `+switch-master`.

use std::cell::Cell;
use std::io;
use std::time::Duration;

use lastwrite_resp::Frame;
use lastwrite_scenario::NodeId;
use tokio::sync::Notify;

use crate::all;
use crate::context::RunContext;
use crate::sentinels::GROUP;
use crate::world::Caller;

/// After this much silence the client pings, and after as much again it gives the connection up.
const SILENCE: Duration = Duration::from_secs(3);
const BEFORE_RECONNECTING: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(crate) struct Announcements {
    /// The client has not acted on this one yet.
    master: Cell<Option<NodeId>>,
    heard: Notify,
}

impl Announcements {
    pub(crate) fn take(&self) -> Option<NodeId> {
        self.master.take()
    }

    /// Each Sentinel announces the same switch, and the later ones are no news.
    pub(crate) async fn names_other_than(&self, node: NodeId) {
        while self.master.get().is_none_or(|master| master == node) {
            self.master.take();
            self.heard.notified().await;
        }
    }

    /// It never ends.
    pub(crate) async fn listen(&self, context: &RunContext<'_>, client: &str) {
        let listen_to = async |sentinel| {
            loop {
                let _ = self.subscribe(context, Caller::ByName(client), sentinel).await;
                context.sleep(BEFORE_RECONNECTING).await;
            }
        };
        all(context.scenario.sentinels().map(listen_to)).await;
    }

    async fn subscribe(
        &self,
        context: &RunContext<'_>,
        caller: Caller<'_>,
        sentinel: NodeId,
    ) -> io::Result<()> {
        let silence = SILENCE + context.handshake();
        let connecting = context.within(silence, context.connect(caller, sentinel));
        let mut connection = connecting.await.map_err(io::Error::other)?;
        let mut command: &[&[u8]] = &[b"SUBSCRIBE", b"+switch-master"];
        while let Ok(mut frame) = context.within(silence, connection.call(command)).await {
            loop {
                if let Some(master) = new_master(context, &frame) {
                    self.master.set(Some(master));
                    self.heard.notify_waiters();
                }
                match context.before(context.now() + silence, connection.receive()).await {
                    Some(next) => frame = next?,
                    None => break,
                }
            }
            command = &[b"PING"];
        }
        Ok(())
    }
}

fn new_master(context: &RunContext<'_>, frame: &Frame) -> Option<NodeId> {
    let Frame::Array(parts) = frame else { return None };
    let [_, _, Frame::Bulk(message)] = &parts[..] else { return None };
    match Vec::from_iter(str::from_utf8(message).ok()?.split(' '))[..] {
        [GROUP, _, _, host, port] => context.node_at(host, port),
        _ => None,
    }
}
