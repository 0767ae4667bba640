//! The nodes' wall clocks, worked out from the steps that fired.

use std::ops::RangeInclusive;
use std::time::Duration;

use lastwrite_history::{Effect, History, Operation};
use lastwrite_scenario::{Action, NodeId};

/// Milliseconds on a wall clock that read zero at time zero.
pub(crate) type WallMs = i128;

pub struct Clocks(Vec<Jump>);

struct Jump {
    node: NodeId,
    at: Duration,
    by: WallMs,
}

impl Clocks {
    pub fn of(history: &History) -> Self {
        let jumps = history.actions().filter_map(|(step, action)| match *action {
            Action::Clock { node, by_ms } => Some(Jump { node, at: step.at, by: by_ms.into() }),
            _ => None,
        });
        Self(jumps.collect())
    }

    /// The least and the greatest that the node's clock can have read during a span.
    pub fn readings(&self, node: NodeId, from: Duration, to: Duration) -> RangeInclusive<WallMs> {
        let jumps = self.0.iter().filter(|jump| jump.node == node && jump.at <= to);
        let mut offset: WallMs =
            jumps.clone().filter(|jump| jump.at < from).map(|jump| jump.by).sum();
        let (mut least, mut greatest) = (ms(from) + offset, WallMs::MIN);
        for jump in jumps.filter(|jump| from <= jump.at) {
            greatest = greatest.max(ms(jump.at) + offset);
            offset += jump.by;
            least = least.min(ms(jump.at) + offset);
        }
        // Time zero need not fall on a whole millisecond of the clock.
        least..=greatest.max(ms(to) + offset) + 1
    }

    /// The earliest and the latest deadline that an answered write can have given its key.
    pub fn deadline(&self, history: &History, write: &Operation) -> Option<RangeInclusive<WallMs>> {
        let Effect::SetExpiring { lifetime, .. } = write.effect else { return None };
        let now = self.readings(history.node_of(write), write.sent.at, write.answered()?.at);
        Some(now.start() + ms(lifetime)..=now.end() + ms(lifetime))
    }
}

fn ms(span: Duration) -> WallMs {
    span.as_millis().cast_signed()
}
