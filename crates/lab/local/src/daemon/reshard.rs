//! Moves slots one by one, with the commands that `redis-cli --cluster reshard` sends.

use lastwrite_resp::Frame;

use super::cluster::Cluster;
use super::present::{Claim, claims};
use super::probe::Link;
use super::problem::{Problem, Result};
use super::promote::run_command;
use crate::supervisor::Member;

const KEYS_AT_ONCE: &str = "10";
const MIGRATE_TIMEOUT_MS: &str = "5000";

/// As the real tool does, it stops at the first error and leaves that slot half moved.
pub(super) async fn reshard(
    cluster: &Cluster,
    from: &Member,
    to: &Member,
    count: u16,
) -> Result<String> {
    let claims = if cluster.shards.is_some() { claims(cluster).await } else { Vec::new() };
    let claim_of = |member: &Member| claims.iter().find(|it| it.node == member.index);
    let ends = claim_of(from).zip(claim_of(to)).filter(|_| from.index != to.index);
    let Some((source, target)) = ends.filter(|(it, _)| it.slots.len() >= count.into()) else {
        let cause = format!("{} cannot give {count} slots to {}", from.name, to.name);
        return Err(Problem::new(
            cause,
            "name two masters of a Redis Cluster, the first with that many slots",
        ));
    };
    for slot in source.slots.iter().take(count.into()).map(u16::to_string) {
        let set = async |member, state, claim: &Claim| {
            run_command(member, &["CLUSTER", "SETSLOT", &slot, state, &claim.id]).await
        };
        set(to, "IMPORTING", source).await?;
        set(from, "MIGRATING", target).await?;
        while migrate(from, to, &slot).await? {}
        let others = claims.iter().map(|it| &cluster.members()[it.node]);
        let others =
            others.filter(|it| it.is_running() && ![from.index, to.index].contains(&it.index));
        for member in [to, from].into_iter().chain(others) {
            set(member, "NODE", target).await?;
        }
    }
    Ok(format!("Moved {count} slots from {} to {}.", from.name, to.name))
}

/// Returns whether there were keys to move.
async fn migrate(from: &Member, to: &Member, slot: &str) -> Result<bool> {
    let keys = match run_command(from, &["CLUSTER", "GETKEYSINSLOT", slot, KEYS_AT_ONCE]).await? {
        Frame::Array(keys) if !keys.is_empty() => keys,
        _ => return Ok(false),
    };
    let (host, port) = (to.endpoint().host, to.endpoint().port.to_string());
    let mut command =
        Vec::from(["MIGRATE", &host, &port, "", "0", MIGRATE_TIMEOUT_MS].map(str::as_bytes));
    command.extend(to.folder.password.iter().flat_map(|password| [b"AUTH", &password[..]]));
    command.push(b"KEYS");
    command.extend(
        keys.iter()
            .filter_map(|key| if let Frame::Bulk(name) = key { Some(&name[..]) } else { None }),
    );
    let why = match async { Link::open(from).await?.call(&command).await }.await {
        Ok(Frame::Error(why)) => why,
        Ok(_) => return Ok(true),
        Err(cause) => cause.to_string(),
    };
    let cause = format!("{} could not move the keys of slot {slot}: {why}", from.name);
    Err(Problem::new(cause, "the slot is half moved; `redis-cli --cluster fix` finishes that"))
}
