//! A big dataset in little memory.
//!
//! The servers really hold it, as keys of 1 kB that each stand for 4 MiB. Every such value starts
//! with a mark, and the simulator charges time for each mark that is saved, sent or loaded. So it
//! needs no account of who has the dataset, and a real binary needs no help.

use std::time::Duration;

use memchr::memmem;

const MARK: &[u8] = b"\xf5:4MiB:\xf5";
const VALUE_BYTES: usize = 1000;

/// A key takes so much beside its value, in memory and in a snapshot.
const KEY_BYTES_IN_MEMORY: f64 = 88.0;
const KEY_BYTES_ENCODED: f64 = 20.0;

/// `docs/benchmarks.md` has the measurements behind these.
const SAVING: Cost = Cost { seconds_per_gib: 4.7, seconds_per_million_keys: 0.40 };
const LOADING: Cost = Cost { seconds_per_gib: 2.2, seconds_per_million_keys: 0.385 };

struct Cost {
    seconds_per_gib: f64,
    seconds_per_million_keys: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dataset {
    /// As `used_memory` would give it.
    pub bytes: u64,
    /// The size of the strings that it stands for. Small ones take longer, since there are more.
    pub value_bytes: u64,
}

impl Dataset {
    /// No client can have this name, which its keys start with.
    pub const NAME: &str = "(dataset)";
    const BYTES_PER_MARK: u64 = 4 << 20;
    pub const USUAL_VALUE_BYTES: u64 = 100;
    /// A server must handle no more of a snapshot at once, or seconds would pass in one step.
    pub const BLOCK_BYTES: usize = 4 << 10;

    pub fn keys(self) -> u32 {
        self.bytes.div_ceil(Self::BYTES_PER_MARK) as u32
    }

    pub fn saving_a_mark(self) -> Duration {
        self.time_for_a_mark(&SAVING)
    }

    pub fn loading_a_mark(self) -> Duration {
        self.time_for_a_mark(&LOADING)
    }

    pub fn encoded_bytes_per_mark(self) -> usize {
        (self.strings_per_mark() * (self.value_bytes as f64 + KEY_BYTES_ENCODED)) as usize
    }

    fn strings_per_mark(self) -> f64 {
        Self::BYTES_PER_MARK as f64 / (self.value_bytes as f64 + KEY_BYTES_IN_MEMORY)
    }

    fn time_for_a_mark(self, cost: &Cost) -> Duration {
        let gib = Self::BYTES_PER_MARK as f64 / f64::from(1 << 30);
        let million_keys = self.strings_per_mark() / 1e6;
        Duration::from_secs_f64(
            gib * cost.seconds_per_gib + million_keys * cost.seconds_per_million_keys,
        )
    }

    /// The memory that its values really take.
    pub(crate) fn stored_bytes(self) -> u64 {
        u64::from(self.keys()) * VALUE_BYTES as u64
    }

    /// The value is random behind its mark, since compression would hide that.
    pub fn entry(index: u32) -> (String, Vec<u8>) {
        let mut value = vec![0; VALUE_BYTES];
        fastrand::Rng::with_seed(index.into()).fill(&mut value);
        value[..MARK.len()].copy_from_slice(MARK);
        (format!("{}:{index}", Self::NAME), value)
    }

    /// Gives the offset just behind each mark.
    pub fn marks_in(bytes: &[u8]) -> impl Iterator<Item = usize> {
        memmem::find_iter(bytes, MARK).map(|start| start + MARK.len())
    }

    /// How long it takes to save it, to send it and to load it, one after the other.
    pub fn longest_sync(self, bytes_per_second: u64) -> Duration {
        let sending = self.encoded_bytes_per_mark() as f64 / bytes_per_second as f64;
        (self.saving_a_mark() + Duration::from_secs_f64(sending) + self.loading_a_mark())
            * self.keys()
    }
}
