//! Our server's boot destroys nothing: what it does not load, it keeps under another name.

use std::time::Duration;

use lastwrite_base::Quirk;
use lastwrite_node::LoadSource;
use lastwrite_scenario::NodeId;
use lastwrite_verdict::{Excuse, Promise};

use super::{Ledger, LoadKind, Restart};

impl Ledger {
    pub(super) fn check_set_aside(&mut self, node: NodeId, at: Duration, restart: Restart) {
        match restart.source {
            LoadSource::Aof { cut_bytes: 1.. } => {
                self.check_growth(node, at, 0, "the tail that it cut off its AOF");
            }
            LoadSource::Nothing { passed_over_rdb: true } => {
                // A step may have emptied it.
                let least = restart.files.rdb.corruption.is_none().into();
                self.check_growth(node, at, least, "the RDB that it did not load");
            }
            _ => {}
        }
    }

    /// A boot without a manifest makes a new AOF, whose names may be those of the old files.
    pub(super) fn check_unlisted_kept(&mut self, node: NodeId, at: Duration) {
        let storage = &mut self.nodes[node.0].storage;
        let is_first = !std::mem::replace(&mut storage.has_opened_aof, true);
        let load = self.nodes[node.0].incarnations.last().filter(|_| is_first).map(|it| it.load);
        if let Some(LoadKind::Boot(Restart {
            source: LoadSource::Nothing { .. },
            appendonly: true,
            ..
        })) = load
        {
            self.check_growth(node, at, 0, "the AOF files that no manifest listed");
        }
    }

    fn check_growth(&mut self, node: NodeId, at: Duration, least: u64, what: &str) {
        let record = &self.nodes[node.0];
        if record.is_opaque || self.server.has(Quirk::NothingSetAside) {
            return;
        }
        let (storage, files) = (&record.storage, record.storage.files);
        let mut damage = [files.aof, files.rdb].into_iter().filter_map(|it| it.corruption);
        if storage.disk.bytes_used() >= storage.bytes_at_start + least {
            self.uphold(Promise::Boot);
        } else if damage.any(|it| !it.predates_boot) {
            self.excuse(Promise::Boot, Excuse::DamagedFile);
        } else {
            self.violate(Promise::Boot, node, at, &format!("kept no copy of {what}"));
        }
    }
}
