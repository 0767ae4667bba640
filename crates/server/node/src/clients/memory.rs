//! The memory that clients' buffers take, and `maxmemory-clients`.

use lastwrite_base::Quirk;

use super::{Client, ClientId, Clients, Peer, Status};
use crate::env::Env;

/// What Redis keeps for a connection that is in use, even while it has nothing to read or send.
const REDIS_PER_CONNECTION: u64 = 22_400;

fn per_connection(env: &Env) -> u64 {
    if env.profile.has(Quirk::RedisMemoryLayout) { REDIS_PER_CONNECTION } else { 0 }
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
    pub(crate) fn memory(&self, env: &Env) -> u64 {
        self.buffered + self.count() as u64 * per_connection(env)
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
    pub(crate) fn enforce_memory_limit(&mut self, env: &mut Env) {
        if let Some(limit) = env.config.maxmemory_clients.bytes(env.config.maxmemory) {
            while self.memory(env) >= limit && self.evict_largest(env) {}
        }
    }

    /// Returns false if closing a client would free nothing.
    #[cold]
    fn evict_largest(&mut self, env: &mut Env) -> bool {
        let may_go = |client: &&Client| {
            client.peer_kind == Peer::Client
                && !client.session.no_evict
                && client.counted + per_connection(env) > 0
        };
        let Some(&Client { id, peer, counted, .. }) =
            self.iter().filter(may_go).max_by_key(|client| client.counted)
        else {
            return false;
        };
        env.notice(format_args!(
            "Evicting client: id={id} addr={peer}, whose buffers take {counted} bytes. Clients \
             have reached maxmemory-clients"
        ));
        self.evicted += 1;
        self.close(id);
        true
    }
}
