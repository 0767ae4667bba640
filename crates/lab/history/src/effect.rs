//! What an operation is meant to do, and the commands that do it.

use std::sync::Arc;
use std::time::Duration;

use lastwrite_resp::encode_command;
use lastwrite_scenario::{RecordedWrite, StoredKey};

use crate::Key;

/// A value that names the write that stored it. The history keeps this and not the bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Payload {
    pub number: u64,
    pub size: usize,
}

impl Payload {
    /// The number, then letters that do not compress. A size too small for the number is exceeded.
    pub fn bytes(self) -> Vec<u8> {
        let mut bytes = self.number.to_string().into_bytes();
        let mut rng = fastrand::Rng::with_seed(self.number);
        bytes.resize_with(self.size.max(bytes.len()), || rng.alphabetic() as u8);
        bytes
    }

    pub fn is(self, value: &[u8]) -> bool {
        value.starts_with(self.number.to_string().as_bytes()) && self.bytes() == value
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    Set {
        key: Key,
        value: Payload,
    },
    /// Sets a key that nothing has set before.
    SetExpiring {
        key: Key,
        value: Payload,
        lifetime: Duration,
    },
    Persist(Key),
    Delete(Key),
    Increment(Key),
    /// A transaction. Its receipt is a new key, which tells whether this very one survived.
    Transfer {
        from: Box<Key>,
        to: Box<Key>,
        amount: i64,
        receipt: Key,
        value: Payload,
    },
    /// Looks for a key that has a deadline.
    Read(Key),
    /// The command of a `send` step, or one that is no write from a user of the library.
    Command(Vec<Vec<u8>>),
    /// An application's write.
    Call(Call),
    /// A key that was on disk at the start.
    Preloaded(Key, Box<StoredKey>),
}

/// A command or transaction whose trace in the data only its application knows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Call {
    pub keys: Vec<Key>,
    /// An eviction cannot undo a call that adds no data, such as a pop.
    pub adds_data: bool,
    /// The words are kept only if a user of the library wrote them.
    pub words: Option<Vec<Vec<u8>>>,
    /// The history can send only such a call.
    pub recorded: Option<Arc<RecordedWrite>>,
}

impl Effect {
    /// Whether it is meant to store something that the outcome counts.
    pub fn is_write(&self) -> bool {
        !matches!(self, Self::Read(_) | Self::Command(_))
            && self.recorded().is_none_or(|it| !it.only_reads)
    }

    /// The key whose final state tells whether the operation survived.
    pub fn key(&self) -> Option<&Key> {
        match self {
            Self::Set { key, .. }
            | Self::SetExpiring { key, .. }
            | Self::Persist(key)
            | Self::Delete(key)
            | Self::Increment(key)
            | Self::Transfer { receipt: key, .. }
            | Self::Read(key)
            | Self::Preloaded(key, _) => Some(key),
            Self::Call(call) => call.keys.first(),
            Self::Command(_) => None,
        }
    }

    /// The same as `key`, except that an application's call can have several.
    pub fn keys(&self) -> &[Key] {
        match self {
            Self::Call(call) => &call.keys,
            _ => self.key().map_or(&[], std::slice::from_ref),
        }
    }

    /// The words of a command that a user wrote, and that can therefore change any key.
    pub fn words(&self) -> Option<&[Vec<u8>]> {
        match self {
            Self::Command(words) | Self::Call(Call { words: Some(words), .. }) => Some(words),
            _ => None,
        }
    }

    pub fn recorded(&self) -> Option<&RecordedWrite> {
        if let Self::Call(call) = self { call.recorded.as_deref() } else { None }
    }

    /// Appends the commands, and gives their number. `selected` is the connection's database.
    pub(crate) fn encode(&self, selected: &mut u32, out: &mut Vec<u8>) -> u64 {
        let mut count = 0;
        let mut command = |args: &[&[u8]]| {
            encode_command(out, args);
            count += 1;
        };
        let [first, last] = match self.recorded() {
            Some(write) => write.dbs,
            None => [self.key().map_or(*selected, |key| key.db); 2],
        };
        if std::mem::replace(selected, last) != first {
            command(&[b"SELECT", first.to_string().as_bytes()]);
        }
        self.commands(command);
        count
    }

    fn commands(&self, mut command: impl FnMut(&[&[u8]])) {
        match self {
            Self::Set { key, value } => key.set(&value.bytes(), command),
            Self::SetExpiring { key, value, lifetime } => {
                let ms = lifetime.as_millis().to_string();
                command(&[b"SET", key.name.as_bytes(), &value.bytes(), b"PX", ms.as_bytes()]);
            }
            Self::Persist(key) => command(&[b"PERSIST", key.name.as_bytes()]),
            Self::Delete(key) => key.delete(command),
            Self::Increment(key) => command(&[b"INCR", key.name.as_bytes()]),
            Self::Transfer { from, to, amount, receipt, value } => {
                let amount = amount.to_string();
                command(&[b"MULTI"]);
                command(&[b"DECRBY", from.name.as_bytes(), amount.as_bytes()]);
                command(&[b"SET", receipt.name.as_bytes(), &value.bytes()]);
                command(&[b"INCRBY", to.name.as_bytes(), amount.as_bytes()]);
                command(&[b"EXEC"]);
            }
            Self::Read(key) => command(&[b"EXISTS", key.name.as_bytes()]),
            Self::Command(args) => command(&args.iter().map(Vec::as_slice).collect::<Vec<_>>()),
            Self::Call(Call { recorded: Some(write), .. }) => {
                write
                    .commands
                    .iter()
                    .for_each(|it| command(&Vec::from_iter(it.iter().map(Vec::as_slice))));
            }
            Self::Call(_) | Self::Preloaded(..) => unreachable!("the history does not send these"),
        }
    }
}
