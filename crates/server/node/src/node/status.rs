//! Where a node stands, for whoever looks at it between turns.

use lastwrite_base::Endpoint;
use lastwrite_store::Snapshot;

use super::Node;
use crate::persistence::AofStatus;
use crate::position::Position;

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

impl Node {
    pub fn status(&self) -> Status {
        let (upstream, aof) = (self.replication.upstream(), self.persistence.aof());
        Status {
            master: upstream.map(|upstream| upstream.master().clone()),
            link_up: upstream.is_some_and(|upstream| upstream.is_up()),
            position: self.replication.log().position(),
            online_replicas: self.replication.online_replicas(),
            keys: self.data.keyspace().key_count(),
            loading: self.is_loading(),
            unsaved_changes: self.persistence.unsaved_changes(),
            aof: aof.is_established().then(|| aof.status()),
        }
    }

    /// `None` while a load or a script is halfway through the data.
    pub fn snapshot(&self) -> Option<Snapshot> {
        (!self.is_data_busy()).then(|| self.data.keyspace().snapshot())
    }
}
