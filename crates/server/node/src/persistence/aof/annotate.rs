//! `aof-checksums` and `aof-replication-offsets`: a line after each write to the AOF.

use bytes::BytesMut;
use lastwrite_config::Config;
use lastwrite_format::aof::annotation;
use lastwrite_format::rdb::Replication;

use crate::node::Node;

/// What the increment in use has been told so far.
#[derive(Default)]
pub(super) struct Annotations {
    /// What precedes the fresh commands is a line of ours, from which a checksum can count.
    is_anchored: bool,
    /// The place that the last line gave.
    pub(super) recorded: Option<Replication>,
    /// How much of the buffer has its lines already, after a write that failed.
    pub(super) sealed_len: usize,
}

pub(crate) fn annotates(config: &Config) -> bool {
    config.aof_checksums || config.aof_replication_offsets
}

/// Where the AOF's data stands in the stream, once all that is logged has been written.
fn place(node: &Node) -> Option<Replication> {
    // A replica has counted its master's script, whose effects are not logged yet.
    // A member's master sends only effects.
    let is_ahead_of_log =
        node.scripts.is_suspended() && !node.is_master() && node.lossless.is_none();
    let is_wanted = node.env.config.aof_replication_offsets && !is_ahead_of_log;
    is_wanted.then(|| node.history.place()).flatten()
}

/// Whether the stream has moved on without a write, as it does with a ping. A master that forgot
/// that would come back behind its replicas.
pub(super) fn owes_place(node: &Node) -> bool {
    place(node).is_some_and(|place| node.aof.annotations.recorded != Some(place))
}

/// Ends the buffer with the lines that the configuration asks for.
pub(super) fn seal(node: &mut Node) {
    let (place, owes_place) = (place(node), owes_place(node));
    let (aof, config) = (&mut node.aof, &node.env.config);
    let (sealed_len, len) = (aof.annotations.sealed_len, aof.buffer.len());
    if sealed_len == len && !owes_place {
        return;
    }
    if config.aof_checksums && sealed_len < len {
        let line = annotation::batch(&aof.buffer[sealed_len..], place);
        if !aof.annotations.is_anchored {
            let fresh = aof.buffer.split_off(sealed_len);
            aof.buffer =
                BytesMut::from(&[&aof.buffer[..], &annotation::mark(None), &fresh].concat()[..]);
        }
        aof.buffer.extend_from_slice(&line);
    } else if place.is_some() {
        aof.buffer.extend_from_slice(&annotation::mark(place));
    }
    let added = aof.buffer.len() - len;
    aof.count_logged(added);
    aof.annotations =
        Annotations { is_anchored: added > 0, recorded: place, sealed_len: aof.buffer.len() };
}
