//! Where a node stands, for whoever looks at it between turns.

use lastwrite_base::Endpoint;
use lastwrite_store::Snapshot;

use crate::node::Node;
use crate::position::{AofOffset, Position};

pub struct Status {
    pub master: Option<Endpoint>,
    pub link_up: bool,
    pub position: Option<Position>,
    pub online_replicas: usize,
    pub keys: usize,
    pub loading: bool,
    pub unsaved_changes: u64,
    /// `None` while writes are not logged.
    pub aof: Option<AofStatus>,
}

pub struct AofStatus {
    pub logged: AofOffset,
    pub written: AofOffset,
    pub synced: AofOffset,
    pub error: Option<String>,
}

impl Node {
    pub fn status(&self) -> Status {
        Status {
            master: self.upstream.as_ref().map(|upstream| upstream.master.clone()),
            link_up: self.upstream.as_ref().is_some_and(|upstream| upstream.is_up()),
            position: self.history.position(),
            online_replicas: self.replicas.iter().filter(|replica| replica.is_online()).count(),
            keys: self.data.keyspace.key_count(),
            loading: self.data.is_loading(),
            unsaved_changes: self.saves.changes,
            aof: self.aof.is_established().then(|| self.aof.status()),
        }
    }

    /// `None` while a load or a script is halfway through the data.
    pub fn snapshot(&self) -> Option<Snapshot> {
        (!self.is_data_busy()).then(|| self.data.keyspace.snapshot())
    }
}
