//! How long the clients' writes were down.
//!
//! The proxy does not see a write that a client holds back. So an outage runs from the first sign of
//! trouble to the next write that is acknowledged to anyone.

use std::time::Duration;

use lastwrite_verdict::Outage;

use super::effects::Effect;
use super::load::{Recording, Status};
use super::terms::Terms;
use crate::record::Moment;

/// A shorter wait is only latency.
const GRACE: Duration = Duration::from_millis(100);
/// A client that has not tried for so long has nothing to write.
const PATIENCE: Duration = Duration::from_secs(10);

/// Gives `None` if nobody has tried to write since then.
pub(super) fn of(recording: &Recording<'_>, terms: &Terms<'_>, since: Moment) -> Option<Outage> {
    let writes = || recording.writes.all.iter().filter(|it| since <= it.sent);
    writes().next()?;
    let was_master = |at, node| terms.before(node, at).next().is_some_and(|it| it.sample.is_master);
    let (mut periods, mut is_ongoing) = (Vec::new(), false);
    for shard in 0..recording.header.nodes.div_ceil(recording.header.nodes_per_shard) {
        let own = || writes().filter(|it| recording.shard_of(recording.node_of(it)) == shard);
        // A script that has only read may have run on a replica.
        let served = own().filter(|it| {
            it.status == Status::Acknowledged && (it.effect > Effect::None || !it.is_script)
        });
        let mut served = Vec::from_iter(served.map(|it| it.done));
        served.sort_unstable();
        let waits = own().filter_map(|it| match it.status {
            Status::Refused => Some(it.sent..it.done),
            Status::Silent | Status::Rejected | Status::Redirected => None,
            _ if it.may_block => None,
            Status::Acknowledged => (it.sent.after(GRACE) < it.done).then_some(it.sent..it.done),
            _ if recording
                .unseen
                .iter()
                .any(|gap| (it.sent.ms()..=it.done.after(GRACE).ms()).contains(&gap.from_ms)) =>
            {
                None
            }
            Status::Unanswered | Status::Undelivered => Some(it.sent..it.done.min(recording.end)),
        });
        let tries = recording.unreachable.iter().filter(|(at, node)| {
            since <= *at && recording.shard_of(*node) == shard && was_master(*at, *node)
        });
        let mut troubles = Vec::from_iter(waits.chain(tries.map(|(at, _)| *at..*at)));
        troubles.sort_unstable_by_key(|it| it.start);
        let mut troubles = troubles.into_iter().peekable();
        while let Some(mut trouble) = troubles.next() {
            let next = served.get(served.partition_point(|at| *at < trouble.start)).copied();
            let is_part = |it: &std::ops::Range<Moment>, end: Moment| {
                next.is_none_or(|next| it.start <= next) && it.start <= end.after(PATIENCE)
            };
            while let Some(more) = troubles.next_if(|it| is_part(it, trouble.end)) {
                trouble.end = trouble.end.max(more.end);
            }
            let is_near = |at: &Moment| *at <= trouble.end.after(PATIENCE);
            let end = next.filter(is_near).unwrap_or(trouble.end);
            if trouble.start.after(GRACE) < end {
                periods.push(trouble.start.since_start()..end.since_start());
                is_ongoing |= next.is_none();
            }
        }
    }
    Some(Outage::of_periods(periods, is_ongoing))
}
