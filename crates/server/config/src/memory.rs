//! The settings of eviction and of keyspace notifications.

use crate::setting::Setting;
use crate::syntax::Refusal;

/// `maxmemory-policy`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EvictionPolicy {
    VolatileLru,
    VolatileLfu,
    VolatileRandom,
    VolatileTtl,
    AllKeysLru,
    AllKeysLfu,
    AllKeysRandom,
    NoEviction,
}

/// The keys that may be evicted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Candidates {
    All,
    WithDeadline,
}

/// Which of them goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    LeastRecent,
    LeastFrequent,
    Random,
    SoonestDue,
}

impl EvictionPolicy {
    pub fn rule(self) -> Option<(Candidates, Choice)> {
        Some(match self {
            Self::VolatileLru => (Candidates::WithDeadline, Choice::LeastRecent),
            Self::VolatileLfu => (Candidates::WithDeadline, Choice::LeastFrequent),
            Self::VolatileRandom => (Candidates::WithDeadline, Choice::Random),
            Self::VolatileTtl => (Candidates::WithDeadline, Choice::SoonestDue),
            Self::AllKeysLru => (Candidates::All, Choice::LeastRecent),
            Self::AllKeysLfu => (Candidates::All, Choice::LeastFrequent),
            Self::AllKeysRandom => (Candidates::All, Choice::Random),
            Self::NoEviction => return None,
        })
    }

    #[inline]
    pub fn counts_uses(self) -> bool {
        matches!(self, Self::VolatileLfu | Self::AllKeysLfu)
    }

    pub fn name(self) -> String {
        String::from_utf8_lossy(&self.render()).into_owned()
    }
}

/// `maxmemory-clients`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientMemoryLimit {
    Bytes(u64),
    PercentOfMaxmemory(u64),
}

impl ClientMemoryLimit {
    /// As in Redis, a limit is at least this, so that someone can still connect to raise it.
    const MIN_BYTES: u64 = 128 << 10;

    /// Gives `None` if there is no limit.
    #[inline]
    pub fn bytes(self, maxmemory: u64) -> Option<u64> {
        let bytes = match self {
            Self::Bytes(bytes) => bytes,
            Self::PercentOfMaxmemory(percent) => maxmemory.saturating_mul(percent) / 100,
        };
        (bytes > 0).then_some(bytes.max(Self::MIN_BYTES))
    }
}

impl Setting for ClientMemoryLimit {
    fn assign(&mut self, value: &[u8]) -> Result<(), Refusal> {
        let (digits, mut number) = (value.strip_suffix(b"%"), 0u64);
        number.assign(digits.unwrap_or(value))?;
        *self = digits.map_or(Self::Bytes(number), |_| Self::PercentOfMaxmemory(number));
        Ok(())
    }

    fn render(&self) -> Vec<u8> {
        match self {
            Self::Bytes(bytes) => bytes.render(),
            Self::PercentOfMaxmemory(percent) => format!("{percent}%").into_bytes(),
        }
    }
}

/// `notify-keyspace-events`, spelt as `CONFIG GET` shows it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KeyspaceEvents(String);

impl KeyspaceEvents {
    pub fn letters(&self) -> &str {
        &self.0
    }
}

impl Setting for KeyspaceEvents {
    fn assign(&mut self, value: &[u8]) -> Result<(), Refusal> {
        /// The classes that `A` stands for.
        const USUAL: &str = "g$lshzxetd";
        const ALLOWED: &str = "Ag$lshzxeKEtmdn";
        if !value.iter().all(|letter| ALLOWED.as_bytes().contains(letter)) {
            return Err(format!("Invalid event class character. Use '{ALLOWED}'."));
        }
        let given = |letter: &char| value.contains(&(*letter as u8));
        let all = given(&'A') || USUAL.chars().all(|letter| given(&letter));
        let classes = if all { "A".to_owned() } else { USUAL.chars().filter(given).collect() };
        self.0 = classes.chars().chain("nKEm".chars().filter(given)).collect();
        Ok(())
    }

    fn render(&self) -> Vec<u8> {
        self.0.clone().into_bytes()
    }
}
