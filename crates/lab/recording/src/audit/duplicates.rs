//! Writes that a client has sent again because no reply had reached it.
//!
//! Nothing marks a request as a repeat. But libraries send what was unanswered first on their next
//! connection, so a request counts as one if it comes there and has the same words.

use std::collections::{HashMap, VecDeque};

use super::effects::{Change, Effect};
use super::load::{Recording, Status, WriteId};
use super::presence::{History, Presence};
use super::witness::Fate;

/// Lists the repeats that took effect beside their first attempt, where twice is not the same as once.
/// A repeat that is lost counts as kept if that attempt was.
pub(super) fn find(
    recording: &Recording<'_>,
    history: &History<'_>,
    fates: &mut [Fate],
) -> Vec<WriteId> {
    let writes = &recording.writes;
    let is_open = |status| matches!(status, Status::Unanswered | Status::Undelivered);
    let mut unanswered = vec![0; recording.connections.len()];
    writes.all.iter().for_each(|it| unanswered[it.connection] += usize::from(is_open(it.status)));
    let mut sent = vec![0; recording.connections.len()];
    let (mut attempts, mut duplicates) = (HashMap::<_, VecDeque<WriteId>>::new(), Vec::new());
    for (id, write) in writes.iter() {
        sent[write.connection] += 1;
        let has_run =
            history.is_found[id.0] || (write.reply.is_some() && write.effect == Effect::Sure);
        if is_open(write.status) && has_run && history.presences[id.0] == Presence::Held {
            attempts.entry(write.digest).or_default().push_back(id);
        }
        let is_repeated = |first: &mut WriteId| {
            let first = &writes[*first];
            first.sent < recording.connections[write.connection].opened
                && sent[write.connection] <= unanswered[first.connection]
        };
        let earlier = attempts.get_mut(&write.digest).filter(|_| fates[id.0] != Fate::Uncounted);
        if earlier.and_then(|it| it.pop_front_if(is_repeated)).is_none() {
            continue;
        }
        let adds_up =
            write.is_script || writes.targets(write).iter().any(|it| it.change == Change::Modifies);
        match (history.presences[id.0], fates[id.0]) {
            (Presence::Held, _) => duplicates.extend(adds_up.then_some(id)),
            // Such a pop has given the client another element than its first attempt took.
            (_, Fate::Lost(_)) if write.is_script || write.rank.is_none() => {}
            (Presence::Dropped(_), _) => fates[id.0] = Fate::Kept,
            _ => {}
        }
    }
    duplicates
}
