//! The user's own commands, which the workloads `replay` and `commands` send.

mod aging;
mod block;
mod lines;
mod listing;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use lastwrite_commands::{Flags, resolve, written_keys};
use lastwrite_resp::OwnedArgs;

pub use self::aging::{Aging, Deadline, Move};
pub use self::block::{Awaited, Block, Wanted};
pub(crate) use self::lines::{BadLine, Reader};
pub(crate) use self::listing::Listing;
use crate::key_name;

/// The rarer prefixes are counted together.
const MOST_PREFIXES: usize = 20;
const OTHER_PREFIXES: &str = "(other)";
const NO_KEY: &str = "(no key)";
const LONGEST_PREFIX: usize = 40;
/// These add data to a key, although they need no more memory.
const MOVING: [&str; 4] = ["move", "rename", "renamenx", "smove"];
const SWEEPING: [&str; 3] = ["flushall", "flushdb", "swapdb"];

pub(crate) type Words = Vec<Vec<u8>>;

#[derive(Debug, PartialEq, Eq)]
pub struct Traffic {
    pub writes: Vec<Arc<RecordedWrite>>,
    /// When each is due, from the first on. A file of plain commands has no times.
    pub times: Option<Vec<Duration>>,
    /// The file has so many bytes, and this checksum.
    pub len: u64,
    pub checksum: u64,
    /// This is the number of the first line with a command that our node lacks.
    pub(crate) foreign_line: Option<usize>,
}

/// One command, script or transaction.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct RecordedWrite {
    /// The connection is in this database before it, and in the second after it.
    pub dbs: [u32; 2],
    /// A transaction comes with its `MULTI` and `EXEC`.
    pub commands: Vec<Words>,
    /// Each has its database.
    pub keys: Vec<(u32, Vec<u8>)>,
    /// For each of those, this has which command writes it, not counting `MULTI`, and how.
    pub aging: Vec<(usize, Aging)>,
    pub moves: Vec<Move>,
    pub adds_data: bool,
    /// No reply tells whether it has changed anything.
    pub may_be_idle: bool,
    /// It has a script that may keep writes from the AOF or the replicas.
    pub may_hide_writes: bool,
    /// It may change whole databases.
    pub sweeps: bool,
    /// None of its commands writes, which only `commands` can have.
    pub only_reads: bool,
    /// It is sent outside a transaction, and may wait.
    pub block: Option<Block>,
    /// The outcome counts it under this command, and under this prefix of its first key.
    pub command: String,
    pub prefix: String,
}

impl Traffic {
    fn of(
        mut writes: Vec<RecordedWrite>,
        times: Option<Vec<Duration>>,
        text: &[u8],
        foreign_line: Option<usize>,
    ) -> Self {
        let mut counts = BTreeMap::<_, usize>::new();
        writes.iter().for_each(|write| *counts.entry(write.prefix.clone()).or_default() += 1);
        let mut commonest = Vec::from_iter(counts);
        commonest.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        commonest.truncate(MOST_PREFIXES);
        for write in
            writes.iter_mut().filter(|write| commonest.iter().all(|it| it.0 != write.prefix))
        {
            OTHER_PREFIXES.clone_into(&mut write.prefix);
        }
        let checksum = crc_fast::checksum(crc_fast::CrcAlgorithm::Crc64Redis, text);
        let writes = writes.into_iter().map(Arc::new).collect();
        Self { writes, times, len: text.len() as u64, checksum, foreign_line }
    }
}

impl RecordedWrite {
    pub fn may_swap_databases(&self) -> bool {
        let swaps = |words: &Words| words.iter().take(2).any(|word| mentions(word, "swapdb"));
        self.sweeps && self.commands.iter().any(swaps)
    }

    /// `command` is what the application has called it.
    fn new(command: &str, db: u32, mut commands: Vec<Words>, is_transaction: bool) -> Self {
        let mut write =
            Self { dbs: [db; 2], command: command.to_ascii_uppercase(), ..Self::default() };
        write.only_reads = true;
        for (index, words) in commands.iter().enumerate() {
            let owned = OwnedArgs::from_iter(words);
            let (args, known) = (owned.args(), resolve(owned.args()).ok());
            write.dbs[1] = lines::selection(words).unwrap_or(write.dbs[1]);
            // Most commands of a later release have their key first.
            let keys = known.map_or(Vec::from_iter(args.get(1)), |_| written_keys(args));
            let name = known.map_or("", |it| it.name);
            let aging = Aging::of(name, args);
            write.moves.extend(Move::of(index, name, args, write.dbs[1]));
            write.aging.extend(keys.iter().map(|_| (index, aging)));
            write.keys.extend(keys.into_iter().map(|key| (write.dbs[1], key.to_vec())));
            let may = |flag| known.is_none_or(|it| it.name == "eval" || it.flags.contains(flag));
            write.adds_data |= may(Flags::DENYOOM) || MOVING.contains(&name);
            write.may_be_idle |= ["eval", "getex"].contains(&name);
            write.may_hide_writes |=
                name == "eval" && mentions(args.get(1).unwrap_or_default(), "set_repl");
            write.only_reads &= !may(Flags::WRITE);
            write.sweeps |= known.is_some_and(|it| match it.name {
                "eval" => {
                    SWEEPING.iter().any(|name| mentions(args.get(1).unwrap_or_default(), name))
                }
                name => SWEEPING.contains(&name),
            });
        }
        if is_transaction {
            commands.insert(0, vec![b"MULTI".to_vec()]);
            commands.push(vec![b"EXEC".to_vec()]);
        }
        let prefix =
            write.keys.first().map_or(NO_KEY.to_owned(), |(_, key)| prefix(&key_name(key)));
        Self { commands, prefix, ..write }
    }
}

fn mentions(script: &[u8], command: &str) -> bool {
    script.windows(command.len()).any(|word| word.eq_ignore_ascii_case(command.as_bytes()))
}

/// Keeps at most two of the parts that end in a colon, and nothing from the first digit on.
fn prefix(key: &str) -> String {
    let parts = key.split_inclusive(':').filter(|part| part.ends_with(':')).take(2);
    let parts =
        String::from_iter(parts.take_while(|part| !part.contains(|c: char| c.is_ascii_digit())));
    let start = if parts.is_empty() { key.split([':']).next().unwrap_or(key) } else { &parts };
    let kept =
        String::from_iter(start.chars().take_while(|c| !c.is_ascii_digit()).take(LONGEST_PREFIX));
    if kept == key { kept } else { kept + "*" }
}
