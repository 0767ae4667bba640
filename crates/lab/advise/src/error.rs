//! Why there is no advice. A deployment that cannot work loses nothing, and that is no all-clear.

use lastwrite_search::Interrupted;

use crate::Failure;

const NO_WRITE: &str = "this deployment accepts no write at all";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} does not have {1}; leave out --server-bin, or that directive")]
    NoSafeguard(lastwrite_scenario::Release, &'static str),
    #[error("{0}")]
    LosslessConflict(&'static str),
    #[error("lossless needs two replicas or more, and Sentinels; add --replicas and --sentinels")]
    TooSmallForLossless,
    #[error("{NO_WRITE}: min-replicas-to-write is {least}, and --replicas is {replicas}")]
    TooFewReplicas { least: usize, replicas: usize },
    #[error("{NO_WRITE}: --value-size is above proto-max-bulk-len or client-query-buffer-limit")]
    ValueTooLarge,
    /// A run failed or was not checked, for the reason that the text gives.
    #[error("the loss is not known for '{}': {}", .0.title(), .1)]
    NotKnown(Failure, String),
    #[error(transparent)]
    Interrupted(#[from] Interrupted),
}
