//! What a Sentinel tells an observer about itself, as it happens.

use std::time::Duration;

use lastwrite_base::{Endpoint, Quirk};
use lastwrite_config::Epoch;

/// Watches one process from its start to its end.
pub trait Observer {
    fn observe(&mut self, event: &Event<'_>);
}

#[derive(Clone, Debug)]
pub enum Event<'a> {
    Tilted,
    /// It did what Redis does, where that can cost writes.
    FaultStruck(Quirk),
    NotElected {
        epoch: Epoch,
    },
    /// It leads the failover of this epoch. `SENTINEL FAILOVER` needs no votes.
    Leading {
        epoch: Epoch,
        by_vote: bool,
    },
    /// It knew this of the replicas when it chose one to promote, or found none fit.
    Chose {
        replica: Option<&'a Endpoint>,
        among: &'a [Candidate],
        master_down_for: Option<Duration>,
    },
    /// It has told a node to follow this master, or none.
    Ordered {
        node: &'a Endpoint,
        master: Option<&'a Endpoint>,
    },
}

/// What a Sentinel knows of a replica when it chooses.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub address: Endpoint,
    pub is_down: bool,
    pub is_connected: bool,
    /// This counts from its last good answer to `PING`.
    pub silent_for: Duration,
    /// This counts from its last `INFO`, which is where the rest comes from.
    pub info_age: Duration,
    pub link_down_for: Duration,
    pub priority: u64,
    pub offset: u64,
    pub run_id: Option<String>,
}
