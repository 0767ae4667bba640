//! The values of the directives about shutting down, and about slowing a save or a load.

use std::time::Duration;

use crate::setting::Setting;
use crate::syntax::{Refusal, not_one_of};

/// The options of `SHUTDOWN`, which `shutdown-on-sigterm` and `shutdown-on-sigint` give to a signal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ShutdownFlags {
    /// `SAVE` or `NOSAVE`. Without either, the node saves if it has save points.
    pub save: Option<bool>,
    /// The node does not wait for its replicas.
    pub now: bool,
    /// The node exits even if the data cannot be persisted.
    pub force: bool,
}

impl Setting for ShutdownFlags {
    fn assign(&mut self, value: &[u8]) -> Result<(), Refusal> {
        let mut flags = Self::default();
        for word in value.to_ascii_lowercase().split(|&byte| byte == b' ') {
            match word {
                b"default" => {}
                b"save" if flags.save != Some(false) => flags.save = Some(true),
                b"nosave" if flags.save != Some(true) => flags.save = Some(false),
                b"save" | b"nosave" => {
                    return Err(
                        "shutdown options SAVE and NOSAVE can't be used simultaneously".into()
                    );
                }
                b"now" => flags.now = true,
                b"force" => flags.force = true,
                _ => return Err(not_one_of(&["default", "save", "nosave", "now", "force"])),
            }
        }
        *self = flags;
        Ok(())
    }

    fn render(&self) -> Vec<u8> {
        let save = self.save.map(|save| if save { "save" } else { "nosave" });
        let words = [save, self.now.then_some("now"), self.force.then_some("force")];
        let words: Vec<_> = words.into_iter().flatten().collect();
        if words.is_empty() { "default".into() } else { words.join(" ").into() }
    }
}

/// A pause for each key, in microseconds. The value -n means one microsecond for every n keys.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KeyDelay(i32);

impl KeyDelay {
    pub fn for_keys(self, keys: u64) -> Duration {
        let number = u64::from(self.0.unsigned_abs());
        Duration::from_micros(if self.0 < 0 { keys / number } else { keys.saturating_mul(number) })
    }
}

impl Setting for KeyDelay {
    fn assign(&mut self, value: &[u8]) -> Result<(), Refusal> {
        self.0.assign(value)
    }

    fn render(&self) -> Vec<u8> {
        self.0.render()
    }
}
