//! The memory that clients' buffers take, and `maxmemory-clients`.

use lastwrite_base::Quirk;

use super::{Client, ClientId, Clients, Peer, Status};
use crate::context::Context;

/// What Redis keeps for a connection that is in use, even while it has nothing to read or send.
const REDIS_PER_CONNECTION: u64 = 22_400;

fn per_connection(cx: &Context) -> u64 {
    if cx.profile.has(Quirk::RedisMemoryLayout) { REDIS_PER_CONNECTION } else { 0 }
}

impl Client {
    /// A replication link holds parts of a snapshot or of the stream, which do not count.
    #[inline]
    fn buffered(&self) -> u64 {
        if self.peer_kind != Peer::Client || self.status == Status::Closed {
            return 0;
        }
        let queued = self.session.transaction.as_ref().map_or(0, |open| open.bytes);
        queued + (self.inbox.bytes.len() + self.outbox.len()) as u64
    }
}

impl Clients {
    #[inline]
    pub(crate) fn memory(&self, cx: &Context) -> u64 {
        self.buffered + self.count() as u64 * per_connection(cx)
    }

    /// Brings the connection's share of `memory` up to date.
    #[inline]
    pub(crate) fn recount(&mut self, id: ClientId) {
        let client = &mut self.table[id.slot];
        let buffered = client.buffered();
        self.buffered = self.buffered - client.counted + buffered;
        client.counted = buffered;
    }

    #[inline]
    pub(super) fn enforce_memory_limit(&mut self, cx: &mut Context) {
        if let Some(limit) = cx.config.maxmemory_clients.bytes(cx.config.maxmemory) {
            while self.memory(cx) >= limit && self.evict_largest(cx) {}
        }
    }

    /// Returns false if closing a client would free nothing.
    #[cold]
    fn evict_largest(&mut self, cx: &mut Context) -> bool {
        let may_go = |client: &&Client| {
            client.peer_kind == Peer::Client
                && !client.session.no_evict
                && client.counted + per_connection(cx) > 0
        };
        let Some(&Client { id, peer, counted, .. }) =
            self.iter().filter(may_go).max_by_key(|client| client.counted)
        else {
            return false;
        };
        cx.notice(format_args!(
            "Evicting client: id={id} addr={peer}, whose buffers take {counted} bytes. Clients \
             have reached maxmemory-clients"
        ));
        cx.stats.evicted_clients += 1;
        self.close(id);
        true
    }
}
