//! Holding a leader's replies until a majority has all that they could show.

use std::collections::VecDeque;
use std::time::Duration;

use lastwrite_commands::{Command, Error, Flags};

use super::{Lossless, member};
use crate::clients::{ClientId, Peer};
use crate::incident::Incident;
use crate::node::Node;
use crate::position::StreamOffset;

/// Longer than members take to join a new leader, so that writes wait for that instead of failing.
const PATIENCE: Duration = Duration::from_secs(2);

/// Says how much of one connection's output may leave.
#[derive(Default)]
pub(crate) struct Gate {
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
    Sealed {
        writes_after: Option<StreamOffset>,
    },
    Committed(StreamOffset),
}

impl Gate {
    #[inline]
    pub(crate) fn open_part<'a>(&self, output: &'a [u8]) -> &'a [u8] {
        self.holds.front().map_or(output, |hold| &output[..(hold.from - self.passed) as usize])
    }

    #[inline]
    pub(crate) fn pass(&mut self, bytes: usize) {
        self.passed += bytes as u64;
    }
}

pub(crate) fn check_may_write(node: &Node) -> Result<(), Error> {
    match node.lossless.as_ref().map(Lossless::term) {
        Some(None) if node.is_master() => {
            Err(Error::custom("READONLY This member is fenced until the Sentinels elect it."))
        }
        Some(Some(term)) if term.cut_off_for(node.env.now) >= PATIENCE => {
            Err(Error::custom("NOREPLICAS No majority of lossless-members is in touch."))
        }
        _ => Ok(()),
    }
}

/// Comes before each command of a member, those of transactions and scripts too.
pub(crate) fn guard(node: &mut Node, id: ClientId, command: &Command) -> Result<(), Error> {
    let writes = command.flags.contains(Flags::WRITE);
    if node.clients[id].peer_kind == Peer::Master {
        return Ok(());
    }
    if node.leads() && (writes || command.flags.contains(Flags::READONLY)) {
        hold(node, id, writes);
    } else if writes {
        // An earlier command of its transaction has ended the leadership.
        return Err(Error::custom("READONLY You can't write against a read only replica."));
    }
    Ok(())
}

/// Holds the reply that is about to be written, and all after it.
pub(super) fn hold(node: &mut Node, id: ClientId, writes: bool) {
    let (client, after) = (&mut node.clients[id], writes.then(|| node.history.offset()));
    let gate = &mut client.gate;
    if let Some(Hold { until: Until::Sealed { writes_after }, .. }) = gate.holds.back_mut() {
        *writes_after = writes_after.or(after);
        return;
    }
    let is_first = gate.holds.is_empty();
    let from = gate.passed + client.outbox.len() as u64;
    gate.holds.push_back(Hold { from, until: Until::Sealed { writes_after: after } });
    member(node).gated.extend(is_first.then_some(id));
}

/// The request has finished, and its effects are in the stream.
pub(crate) fn seal(node: &mut Node, id: ClientId) {
    let leads = node.leads() && !node.scripts.is_suspended();
    let Some(hold) = node.clients[id].gate.holds.back_mut().filter(|_| leads) else { return };
    let Until::Sealed { writes_after } = hold.until else { return };
    // That it had nothing to do is true only if we still lead, which a majority must confirm.
    if writes_after == Some(node.history.offset()) {
        node.history.ping();
    }
    hold.until = Until::Committed(node.history.offset());
}

pub(super) fn release(node: &mut Node) {
    let Node { lossless: Some(lossless), clients, .. } = node else { return };
    let Some(committed) = lossless.term().and_then(|term| term.committed) else { return };
    let is_due = |hold: &mut Hold| matches!(hold.until, Until::Committed(end) if end <= committed);
    lossless.gated.retain(|&id| {
        let Some(client) = clients.get_mut(id) else { return false };
        let holds = &mut client.gate.holds;
        let released = std::iter::from_fn(|| holds.pop_front_if(is_due)).count();
        let has_more = !holds.is_empty();
        if released > 0 {
            clients.write_soon(id);
        }
        has_more
    });
}

/// Neither an OK nor an error would be true, since the next leader may or may not have the write.
pub(super) fn abandon(node: &mut Node) {
    let gated = std::mem::take(&mut member(node).gated);
    if gated.iter().any(|id| node.clients.get(*id).is_some()) {
        node.note(Incident::RepliesAbandoned);
    }
    gated.into_iter().for_each(|id| node.clients.close(id));
}
