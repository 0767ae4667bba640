//! How large the backlog and a replica's buffer must be for a write rate.

use lastwrite_config::Config;
use serde::Serialize;

use super::Deployment;
use super::failures::{AWAY, VALUE_BYTES};

/// What `SET` and a short key add to a value in the replication stream.
const FRAMING_BYTES: u64 = 50;
const MB: u64 = 1 << 20;
/// Saving, sending and loading one after another, at the simulator's 200, 100 and 200 MB a second.
const SYNC_BYTES_PER_SECOND: u64 = 50 * MB;
const HEADROOM: u64 = 2;

#[derive(Debug, Serialize)]
pub struct Sizing {
    pub stream_bytes_per_second: u64,
    /// `repl-backlog-size`, for a replica that is away.
    pub backlog: Size,
    /// The lower limit of `client-output-buffer-limit replica`, for a full sync.
    pub replica_buffer: Size,
}

#[derive(Debug, Serialize)]
pub struct Size {
    /// The time that it must cover, with headroom.
    pub seconds: u64,
    pub needed_bytes: u64,
    /// Absent if there is no limit.
    pub configured_bytes: Option<u64>,
}

impl Sizing {
    pub(super) fn of(config: &Config, deployment: Deployment) -> Self {
        let per_second = deployment.rate * (deployment.value_bytes + FRAMING_BYTES);
        let size = |seconds: u64, configured_bytes| {
            let seconds = seconds * HEADROOM;
            Size { seconds, needed_bytes: seconds.saturating_mul(per_second), configured_bytes }
        };
        let sync_seconds = deployment.dataset_bytes.div_ceil(SYNC_BYTES_PER_SECOND).max(1);
        let limit = config.client_output_buffer_limit.replica;
        // The soft limit bites only if the buffer can stay above it for its whole period.
        let soft =
            if limit.soft_period.as_secs() < sync_seconds * HEADROOM { limit.soft } else { 0 };
        let hard = if limit.hard == 0 { 0 } else { limit.hard.max(config.repl_backlog_size) };
        Self {
            stream_bytes_per_second: per_second,
            backlog: size(AWAY.as_secs(), Some(config.repl_backlog_size)),
            replica_buffer: size(sync_seconds, [hard, soft].into_iter().filter(|it| *it > 0).min()),
        }
    }
}

impl Size {
    pub fn is_enough(&self) -> bool {
        self.configured_bytes.is_none_or(|configured| configured >= self.needed_bytes)
    }

    pub fn needed_mb(&self) -> u64 {
        self.needed_bytes.div_ceil(MB)
    }
}

/// How many bytes of the real stream one simulated byte stands for, if each write stood for one.
pub(super) fn byte_scale(deployment: Deployment) -> f64 {
    (deployment.value_bytes + FRAMING_BYTES) as f64 / (VALUE_BYTES + FRAMING_BYTES) as f64
}
