//! A connection's unread input and unsent output.

use lastwrite_base::UnixSeconds;
use lastwrite_config::BufferLimit;
use lastwrite_resp::RequestParser;

use crate::context::Context;
use crate::context::SECOND;

/// An idle connection gives back whatever a large request or reply made it allocate beyond this.
const KEPT_CAPACITY: usize = 256 * 1024;

/// Bytes that are added at the back and taken from the front.
#[derive(Default)]
pub(crate) struct Queue {
    bytes: Vec<u8>,
    taken: usize,
}

impl Queue {
    pub(crate) fn front(&self) -> &[u8] {
        &self.bytes[self.taken..]
    }

    pub(crate) fn len(&self) -> usize {
        self.bytes.len() - self.taken
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The buffer, for appending only.
    pub(crate) fn back(&mut self) -> &mut Vec<u8> {
        // Moving no more than was taken keeps the total cost linear.
        if self.taken > 0 && self.taken >= self.len() {
            self.bytes.drain(..self.taken);
            self.taken = 0;
        }
        &mut self.bytes
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.back().extend_from_slice(bytes);
    }

    pub(crate) fn take(&mut self, count: usize) {
        self.taken += count;
        if self.is_empty() {
            self.taken = 0;
            self.bytes.clear();
            self.bytes.shrink_to(KEPT_CAPACITY);
        }
    }
}

#[derive(Default)]
pub(crate) struct Inbox {
    pub(crate) bytes: Queue,
    pub(crate) parser: RequestParser,
}

/// Applies one class of `client-output-buffer-limit` to one connection.
#[derive(Default)]
pub(crate) struct Overflow {
    above_soft_since: Option<UnixSeconds>,
}

impl Overflow {
    pub(super) fn is_above_soft_limit(&self) -> bool {
        self.above_soft_since.is_some()
    }

    pub(crate) fn check(&mut self, unsent: u64, limit: &BufferLimit, cx: &mut Context) -> bool {
        if limit.hard > 0 && unsent >= limit.hard {
            return true;
        }
        if limit.soft == 0 || unsent < limit.soft {
            self.above_soft_since = None;
            return false;
        }
        // As in Redis, more whole seconds of the clock than the period must have passed.
        let since = *self.above_soft_since.get_or_insert(cx.now.second());
        cx.elapsed(since.start(), limit.soft_period.saturating_add(SECOND))
    }
}
