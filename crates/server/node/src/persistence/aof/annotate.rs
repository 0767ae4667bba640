//! `aof-checksums` and `aof-replication-offsets`: a line after each write to the AOF.

use bytes::BytesMut;
use lastwrite_config::Config;
use lastwrite_format::aof::annotation;
use lastwrite_format::rdb::Replication;

use super::Aof;
use crate::persistence::Source;

/// What the increment in use has been told so far.
#[derive(Default)]
pub(super) struct Annotations {
    /// What precedes the fresh commands is a line of ours, from which a checksum can count.
    is_anchored: bool,
    /// The position that the last line gave.
    pub(super) recorded: Option<Replication>,
    /// How much of the buffer has its lines already, after a write that failed.
    pub(super) sealed_len: usize,
}

/// Where the AOF's data stands in the stream, once all that is logged has been written.
fn repl_position(source: &Source<'_>, config: &Config) -> Option<Replication> {
    source.repl_position.filter(|_| config.aof_replication_offsets && !source.is_ahead_of_log)
}

impl Aof {
    /// Whether the stream has moved on without a write, as it does with a ping. A master that
    /// forgot that would come back behind its replicas.
    pub(super) fn owes_position(&self, source: &Source<'_>, config: &Config) -> bool {
        repl_position(source, config).is_some_and(|it| self.annotations.recorded != Some(it))
    }

    /// Ends the buffer with the lines that the configuration asks for.
    pub(super) fn seal(&mut self, source: &Source<'_>, config: &Config) {
        let (sealed_len, len) = (self.annotations.sealed_len, self.buffer.len());
        if sealed_len == len && !self.owes_position(source, config) {
            return;
        }
        let recorded = repl_position(source, config);
        if config.aof_checksums && sealed_len < len {
            let line = annotation::batch(&self.buffer[sealed_len..], recorded);
            if !self.annotations.is_anchored {
                let fresh = self.buffer.split_off(sealed_len);
                let anchored = [&self.buffer[..], &annotation::mark(None), &fresh].concat();
                self.buffer = BytesMut::from(&anchored[..]);
            }
            self.buffer.extend_from_slice(&line);
        } else if recorded.is_some() {
            self.buffer.extend_from_slice(&annotation::mark(recorded));
        }
        let sealed_len = self.buffer.len();
        self.end.0 += (sealed_len - len) as u64;
        self.annotations = Annotations { is_anchored: sealed_len > len, recorded, sealed_len };
    }
}
