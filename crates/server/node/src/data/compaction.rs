//! `maxmemory` counts the data, but the process also holds the allocator's half-empty pages. When it
//! grows past the limit, the values are moved together.

use std::mem;
use std::time::Duration;

use lastwrite_base::Uptime;
use lastwrite_store::Compaction;

use super::Data;
use crate::context::Context;

const MEASURE_EVERY: Duration = Duration::from_millis(10);
/// What the process takes besides its data, when none of its pages is half empty.
const OVERHEAD_BYTES: u64 = 16 << 20;
const OVERHEAD_DIVISOR: u64 = 20;
/// A round keeps pace with the making of holes. It visits so many keys for each, and for each turn,
/// times the percentage of the limit by which the process is too large.
const KEYS_PER_HOLE: u64 = 10;
/// An eviction leaves a hole, and so does a value that outgrows its block.
const INPUT_BYTES_PER_HOLE: u64 = 512;
const HIGHEST_PERCENT: u64 = 12;
const KEYS_PER_TURN: u64 = 128;

#[derive(Default)]
pub(super) struct Compactor {
    round: Option<Compaction>,
    rounds: usize,
    /// Unless the process grows again, more rounds than this would find nothing to gain.
    last_round: usize,
    measured_at: Uptime,
    excess_bytes: u64,
    excess_between_rounds: u64,
    /// Growth counts only if clients have sent something since, so an idle node comes to rest.
    input_bytes: u64,
    /// The count at the last turn.
    holes: u64,
    has_small_pages: bool,
}

impl Data {
    /// No snapshot may share the data, since that would be copied.
    pub(crate) fn compact(&mut self, cx: &mut Context) {
        let compactor = &mut self.compactor;
        // A huge page also holds the ends of the allocator's pages, which no value fits. For large
        // values that is a quarter more, and moving them does not help.
        if !mem::replace(&mut compactor.has_small_pages, true) {
            cx.host.forgo_huge_pages.inspect(|forgo| forgo());
        }
        let holes = cx.stats.evicted_keys + cx.stats.input.bytes / INPUT_BYTES_PER_HOLE;
        let new = holes.saturating_sub(mem::replace(&mut compactor.holes, holes));
        if cx.now.uptime.since(compactor.measured_at) >= MEASURE_EVERY {
            compactor.measure(cx);
        }
        let percent =
            (compactor.excess_bytes * 100 / cx.config.maxmemory).clamp(1, HIGHEST_PERCENT);
        let keys = (percent * (KEYS_PER_TURN + KEYS_PER_HOLE * new)) as usize;
        if compactor.round.take_if(|round| !round.advance(&mut self.keyspace, keys)).is_some() {
            cx.host.release_memory.inspect(|release| release());
            compactor.measure(cx);
        }
        if compactor.round.is_some() {
            cx.wake_now();
        }
    }

    pub(crate) fn is_compacting(&self) -> bool {
        self.compactor.round.is_some()
    }

    /// Gives back what a round holds.
    pub(crate) fn stop_compacting(&mut self) {
        self.compactor.round = None;
    }
}

impl Compactor {
    /// Begins a round if one is called for.
    fn measure(&mut self, cx: &Context) {
        self.measured_at = cx.now.uptime;
        let Some(usage) = cx.host.measure() else { return };
        let limit = cx.config.maxmemory;
        let allowed = limit.saturating_add(limit / OVERHEAD_DIVISOR + OVERHEAD_BYTES);
        let excess = usage.resident_bytes.saturating_sub(allowed);
        self.excess_bytes = excess;
        // A round itself makes the process grow, until it ends.
        if self.round.is_some() {
            return;
        }
        let has_input =
            mem::replace(&mut self.input_bytes, cx.stats.input.bytes) != self.input_bytes;
        if excess > mem::replace(&mut self.excess_between_rounds, excess) && has_input {
            self.last_round = self.rounds + Compaction::ROUNDS;
        }
        if excess > 0 && self.rounds < self.last_round {
            self.rounds += 1;
            self.round = Some(Compaction::new(self.rounds));
        }
    }
}
