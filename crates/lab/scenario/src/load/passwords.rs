//! A password for the nodes whose files hold only its hash.

use crate::NodeSpec;

const STAND_IN: &[u8] = b"lastwrite-stand-in";

/// Clients and Sentinels log in with a node's `requirepass`, and replicas with their `masterauth`.
/// Where a file gives neither, they get a stand-in, which every node then admits beside its own.
pub(super) fn supply_stand_in(nodes: &mut [NodeSpec]) {
    let is_unknown: Vec<_> = nodes.iter().map(|node| node.config.has_only_hashes()).collect();
    if !is_unknown.contains(&true) {
        return;
    }
    for (index, node) in nodes.iter_mut().enumerate() {
        if node.config.needs_password() {
            node.config.admit_also(STAND_IN);
        }
        if is_unknown[index] {
            node.config.requirepass = Some(STAND_IN.to_vec());
        }
        // Without a master, it may still be told to follow a node that has the same file.
        if is_unknown[node.master.map_or(index, |master| master.0)] {
            node.config.masterauth.get_or_insert_with(|| STAND_IN.to_vec());
        }
    }
}
