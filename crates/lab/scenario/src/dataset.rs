//! A big dataset in little memory.
//!
//! The servers really hold it, as keys of 1 kB that each stand for 4 MiB. Every such value starts
//! with a mark, and the simulator charges time for each mark that is saved, sent or loaded. So it
//! needs no account of who has the dataset, and a real binary needs no help.

use std::time::Duration;

use memchr::memmem;

const MARK: &[u8] = b"\xf5:4MiB:\xf5";
const VALUE_BYTES: usize = 1000;

/// The size is that of `used_memory`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dataset {
    pub bytes: u64,
}

impl Dataset {
    /// No client can have this name, which its keys start with.
    pub const NAME: &str = "(dataset)";
    const BYTES_PER_MARK: u64 = 4 << 20;
    /// `docs/benchmarks.md` has the measurements behind these three.
    pub const SAVING_A_MARK: Duration = Duration::from_micros(27_300);
    pub const LOADING_A_MARK: Duration = Duration::from_micros(17_200);
    pub const ENCODED_BYTES_PER_MARK: usize = 2_680_000;
    /// A server must handle no more of a snapshot at once, or seconds would pass in one step.
    pub const BLOCK_BYTES: usize = 4 << 10;

    pub fn keys(self) -> u32 {
        self.bytes.div_ceil(Self::BYTES_PER_MARK) as u32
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
        let sending = Self::ENCODED_BYTES_PER_MARK as f64 / bytes_per_second as f64;
        (Self::SAVING_A_MARK + Duration::from_secs_f64(sending) + Self::LOADING_A_MARK)
            * self.keys()
    }
}
