//! Who may delete a key that is due, and the master's search for such keys.
//!
//! Only a master deletes by its own clock, and logs each deletion. A replica hides the key and
//! waits for that `DEL`, so that clocks and lag never make the two differ.

use std::time::Duration;

use lastwrite_base::Uptime;
use lastwrite_commands::{Expiry, expire_key};
use lastwrite_store::{DbIndex, Entry};

use crate::clients::{ClientId, Peer};
use crate::commit;
use crate::event::Origin;
use crate::node::Node;

/// How soon a cycle that ran out of samples is followed by the next.
const CATCH_UP_PERIOD: Duration = Duration::from_millis(2);

#[derive(Default)]
pub(crate) struct ActiveExpiry {
    /// `DEBUG SET-ACTIVE-EXPIRE 0`.
    pub(crate) disabled: bool,
    next_cycle: Uptime,
    /// Where the next cycle starts, so that a busy database cannot starve those after it.
    next_db: u32,
}

/// How hard a cycle tries, which Redis derives from `active-expire-effort` in the same way.
struct Effort {
    sample_len: usize,
    /// A database is sampled again while more of a sample than this was due.
    tolerated_percent: usize,
    /// Bounds the pause that one cycle causes.
    max_samples: usize,
}

impl Effort {
    fn of(directive: usize) -> Self {
        let extra = directive - 1;
        Self {
            sample_len: 20 + 5 * extra,
            tolerated_percent: 10 - extra,
            max_samples: 100 + 8 * extra,
        }
    }
}

pub(crate) fn policy(node: &Node, id: ClientId) -> Expiry {
    if node.leads() {
        if node.pauses.stop_writes() { Expiry::Hide } else { Expiry::Delete }
    } else if node.clients[id].peer_kind == Peer::Master {
        Expiry::Ignore
    } else if node.env.config.replica_read_only {
        Expiry::Hide
    } else {
        Expiry::HideUnlessWriting
    }
}

fn is_active(node: &Node) -> bool {
    node.may_delete() && !node.expiry.disabled
}

/// Runs `hz` cycles a second, but only while a key may be due.
pub(crate) fn sample(node: &mut Node) {
    if !is_active(node) {
        return;
    }
    let Some(earliest) = node.data.keyspace.earliest_deadline() else { return };
    if !node.env.elapsed(earliest, Duration::from_millis(1))
        || !node.env.reached(node.expiry.next_cycle)
    {
        return;
    }
    let period = if cycle(node) {
        Duration::from_secs(1) / node.env.config.hz.max(1)
    } else {
        CATCH_UP_PERIOD
    };
    node.expiry.next_cycle = node.env.now.uptime + period;
    node.env.wake_at(node.expiry.next_cycle);
}

/// Returns false if it had to stop early.
fn cycle(node: &mut Node) -> bool {
    let databases = node.data.keyspace.databases();
    let (effort, mut samples) = (Effort::of(node.env.config.active_expire_effort), 0);
    for _ in 0..databases {
        let db = DbIndex(node.expiry.next_db);
        node.expiry.next_db = (db.0 + 1) % databases;
        while node.data.keyspace.db(db).deadline_count() > 0 {
            if samples == effort.max_samples {
                return false;
            }
            samples += 1;
            let mut sample = node.data.keyspace.db_mut(db).sample_deadlines(effort.sample_len);
            let seen = sample.len();
            sample.retain(|entry| entry.is_due(node.env.now.wall));
            delete(node, db, &sample);
            if sample.len() * 100 <= seen * effort.tolerated_percent {
                break;
            }
        }
    }
    true
}

/// Deletes up to `limit` due keys ahead of a snapshot. Returns whether none is left.
pub(crate) fn sweep(node: &mut Node, limit: usize) -> bool {
    !is_active(node) || delete_due(node, limit) < limit
}

/// Returns how many keys it deleted.
pub(crate) fn delete_due(node: &mut Node, limit: usize) -> usize {
    let mut deleted = 0;
    for db in (0..node.data.keyspace.databases()).map(DbIndex) {
        while deleted < limit && node.data.keyspace.db(db).may_have_due(node.env.now.wall) {
            let due = node.data.keyspace.db_mut(db).due(node.env.now.wall, limit - deleted);
            delete(node, db, &due);
            deleted += due.len();
        }
    }
    deleted
}

fn delete(node: &mut Node, db: DbIndex, entries: &[Entry]) {
    for entry in entries {
        commit::prepare(node);
        expire_key(&mut node.data.keyspace, db, entry.key(), &mut node.data.effects);
        node.data.counters.expired += 1;
        commit::commit_unasked(node, Origin::Expiry);
    }
}
