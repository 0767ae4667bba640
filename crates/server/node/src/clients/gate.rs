//! Under `lossless`, holding a leader's replies until a majority has all that they could show.

use std::collections::VecDeque;

use super::{ClientId, Clients};
use crate::context::Context;
use crate::coverage::CoveragePoint;
use crate::position::StreamOffset;

/// Says how much of one connection's output may leave.
#[derive(Default)]
pub(super) struct Gate {
    /// All that has ever left.
    passed: u64,
    holds: VecDeque<Hold>,
}

struct Hold {
    /// Where the reply begins, counted as `passed` is.
    from: u64,
    until: Until,
}

#[derive(Clone, Copy)]
enum Until {
    /// The request has yet to finish. If it writes, the stream ended at this offset before it.
    Finished {
        writes_after: Option<StreamOffset>,
    },
    Committed(StreamOffset),
}

impl Gate {
    #[inline]
    pub(super) fn open_part<'a>(&self, output: &'a [u8]) -> &'a [u8] {
        self.holds.front().map_or(output, |hold| &output[..(hold.from - self.passed) as usize])
    }

    #[inline]
    pub(super) fn pass(&mut self, bytes: usize) {
        self.passed += bytes as u64;
    }
}

impl Clients {
    /// Holds the reply that is about to be written, and all after it.
    pub(crate) fn hold_reply(&mut self, id: ClientId, writes_after: Option<StreamOffset>) {
        let client = &mut self.table[id.slot];
        let gate = &mut client.gate;
        if let Some(Hold { until: Until::Finished { writes_after: held }, .. }) =
            gate.holds.back_mut()
        {
            *held = held.or(writes_after);
            return;
        }
        self.gated.extend(gate.holds.is_empty().then_some(id));
        let from = gate.passed + client.outbox.len() as u64;
        gate.holds.push_back(Hold { from, until: Until::Finished { writes_after } });
    }

    /// The request has finished. `end` gets the offset before its writes, if it is a write, and
    /// gives the offset that a majority must have.
    pub(crate) fn seal_reply(
        &mut self,
        id: ClientId,
        end: impl FnOnce(Option<StreamOffset>) -> StreamOffset,
    ) {
        if let Some(hold) = self[id].gate.holds.back_mut()
            && let Until::Finished { writes_after } = hold.until
        {
            hold.until = Until::Committed(end(writes_after));
        }
    }

    pub(crate) fn release_replies(&mut self, committed: StreamOffset) {
        let is_due =
            |hold: &mut Hold| matches!(hold.until, Until::Committed(end) if end <= committed);
        let mut gated = std::mem::take(&mut self.gated);
        gated.retain(|&id| {
            let Some(client) = self.get_mut(id) else { return false };
            let holds = &mut client.gate.holds;
            let released = std::iter::from_fn(|| holds.pop_front_if(is_due)).count();
            let has_more = !holds.is_empty();
            if released > 0 {
                self.write_soon(id);
            }
            has_more
        });
        self.gated = gated;
    }

    /// Neither an OK nor an error would be true, since the next leader may or may not have the write.
    pub(crate) fn abandon_replies(&mut self, cx: &mut Context) {
        let gated = std::mem::take(&mut self.gated);
        if gated.iter().any(|id| self.get(*id).is_some()) {
            cx.cover(CoveragePoint::RepliesAbandoned);
        }
        gated.into_iter().for_each(|id| self.close(id));
    }
}
