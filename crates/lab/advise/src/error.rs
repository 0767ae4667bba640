//! Why there is no advice. A deployment that cannot work loses nothing, and that is no all-clear.

use lastwrite_search::Interrupted;

use crate::Question;

const MOST_NODES: usize = 16;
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
    #[error(
        "a Redis Cluster needs a real server: add --server-bin with Redis 7 or later, or Valkey"
    )]
    ClusterNeedsBinary,
    #[error("a Redis Cluster fails over by itself; leave out the Sentinels")]
    ClusterWithSentinels,
    #[error(
        "--shards and --replicas make more than {MOST_NODES} nodes; three shards show the same"
    )]
    ClusterTooLarge,
    #[error("the quorum is {0}, so fewer Sentinels never fail over; raise --sentinels")]
    QuorumTooLarge(usize),
    #[error("every failure is skipped")]
    NoFailure,
    #[error(transparent)]
    Interrupted(#[from] Interrupted),
}

pub(crate) fn check(
    Question { master, replica, deployment, binaries, .. }: &Question,
) -> Result<(), Error> {
    let release = binaries.unnamed.as_ref().map(|binary| &binary.release);
    let (least, replicas) = (master.min_replicas_to_write, deployment.replicas);
    let largest_value = master.proto_max_bulk_len.min(master.client_query_buffer_limit);
    let quorum = deployment.watch.quorum.filter(|quorum| *quorum > deployment.sentinels);
    let safeguard = master.safeguards().chain(replica.safeguards()).next();
    let is_cluster = deployment.shards.is_some();
    if is_cluster && release.is_none_or(|it| it.is_redis_before(7, 0)) {
        Err(Error::ClusterNeedsBinary)
    } else if is_cluster && deployment.sentinels > 0 {
        Err(Error::ClusterWithSentinels)
    } else if deployment.shards.unwrap_or(1) * (replicas + 1) > MOST_NODES {
        Err(Error::ClusterTooLarge)
    } else if let Some((release, safeguard)) = release.zip(safeguard) {
        Err(Error::NoSafeguard(release.clone(), safeguard))
    } else if let Some(quorum) = quorum {
        Err(Error::QuorumTooLarge(quorum))
    } else if let Some((_, why)) = master.lossless_conflict() {
        Err(Error::LosslessConflict(why))
    } else if master.lossless && !deployment.suits_lossless() {
        Err(Error::TooSmallForLossless)
    } else if least > replicas && !master.min_replicas_max_lag.is_zero() {
        Err(Error::TooFewReplicas { least, replicas })
    } else if deployment.value_bytes > largest_value {
        Err(Error::ValueTooLarge)
    } else {
        Ok(())
    }
}
