//! Looks the targets of writes up on the present masters.

use std::collections::{HashMap, HashSet};

use lastwrite_resp::Frame;
use lastwrite_wire::Commands;

use crate::audit::effects::{self, Change, Collection, Touch, hash, hash_of_score};
use crate::audit::load::{Recording, Target, WriteId};
use crate::audit::{Masters, Query};
use crate::file::{Error, Fetcher, Reader};
use crate::record::{Moment, Record};

/// A batch's replies are about as long as the writes that it asks about. They should fit into a
/// connection's own buffer, or a node at its `maxmemory` would evict keys to make room for them.
const BATCH_BYTES: usize = 14 << 10;

pub(super) struct Question<'a> {
    /// Its reading goes here.
    pub(super) index: usize,
    pub(super) write: WriteId,
    pub(super) target: &'a Target,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reading {
    None,
    AsWritten,
    /// The write has set it, and it is not there.
    Absent,
    Different,
}

/// What the application has done between the cut and the end of the lookups.
pub(super) struct Meanwhile {
    pub(super) keys: HashSet<u64>,
    pub(super) is_sweeping: bool,
    pub(super) now: Moment,
}

/// Gives `count` readings.
pub(super) fn read(
    recording: &Recording<'_>,
    mut questions: Vec<Question<'_>>,
    count: usize,
    masters: &mut dyn Masters,
) -> Result<(Vec<Reading>, Meanwhile), Error> {
    questions.sort_unstable_by_key(|it| it.write);
    let (mut readings, mut fetcher) = (vec![Reading::None; count], Fetcher::new(recording.folder));
    let (mut queries, mut asked, mut bytes) = (Vec::new(), Vec::new(), 0);
    let mut writes = questions.chunk_by(|a, b| a.write == b.write).peekable();
    while let Some(of_write) = writes.next() {
        let request = fetcher.fetch(recording.writes[of_write[0].write].request)?;
        let Record::Sent { commands, .. } = request else { continue };
        let mut wanted = HashMap::<_, Vec<_>>::new();
        of_write
            .iter()
            .for_each(|it| wanted.entry((it.target.key, it.target.part)).or_default().push(it));
        Commands::default().feed(commands, |args, _| {
            for touch in effects::touches(args) {
                let name = (hash(touch.key), touch.part.map(|(_, name)| hash(name)));
                for question in wanted.remove(&name).unwrap_or_default() {
                    queries.push(query(&touch, question.target));
                    asked.push((question, touch.part.map(|(kind, _)| kind)));
                }
            }
        });
        bytes += commands.len();
        if bytes + commands.len() > BATCH_BYTES || writes.peek().is_none() {
            let replies = masters.ask(&std::mem::take(&mut queries)).map_err(Error::Master)?;
            for ((question, kind), reply) in asked.drain(..).zip(replies) {
                readings[question.index] = reading(question.target.change, kind, reply);
            }
            bytes = 0;
        }
    }
    Ok((readings, meanwhile(recording, masters)?))
}

fn query(touch: &Touch<'_>, target: &Target) -> Query {
    let name: &[u8] = match touch.part {
        None if target.change == Change::Removes => b"EXISTS",
        None => b"GET",
        Some((Collection::Hash, _)) => b"HGET",
        Some((Collection::Set, _)) => b"SISMEMBER",
        Some((Collection::SortedSet, _)) => b"ZSCORE",
    };
    let words = [name, touch.key].into_iter().chain(touch.part.map(|(_, name)| name));
    Query { db: target.db, words: words.map(<[u8]>::to_vec).collect() }
}

fn reading(change: Change, kind: Option<Collection>, reply: Frame) -> Reading {
    let found = match reply {
        Frame::Null | Frame::Integer(0) => None,
        Frame::Integer(_) => Some(hash(b"")),
        Frame::Bulk(score) if kind == Some(Collection::SortedSet) => hash_of_score(&score),
        Frame::Bulk(value) => Some(hash(&value)),
        Frame::Error(text) if text.starts_with("WRONGTYPE") && change != Change::Removes => {
            return Reading::Different;
        }
        _ => return Reading::None,
    };
    match (change, found) {
        (Change::Removes, None) => Reading::AsWritten,
        (Change::Sets { value, .. }, Some(found)) if value == found => Reading::AsWritten,
        (_, None) => Reading::Absent,
        (_, Some(_)) => Reading::Different,
    }
}

fn meanwhile(recording: &Recording<'_>, masters: &mut dyn Masters) -> Result<Meanwhile, Error> {
    let cut = masters.cut().map_err(Error::Master)?;
    let (now, mut keys) = (recording.now(&cut), HashSet::new());
    let mut is_sweeping = cut.run != recording.cut.run || cut.failure.is_some();
    if is_sweeping {
        return Ok(Meanwhile { keys, is_sweeping, now });
    }
    let mut reader = Reader::between(recording.folder, recording.cut, &cut)?;
    while let Some((.., record)) = reader.next()? {
        match record {
            Record::Sent { commands, .. } => Commands::default().feed(commands, |args, _| {
                is_sweeping |= effects::is_sweeping(effects::name(args));
                keys.extend(effects::touches(args).iter().map(|touch| hash(touch.key)));
            }),
            Record::Resync { is_full, .. } => is_sweeping |= is_full,
            Record::Started { .. } | Record::Unseen { .. } => is_sweeping = true,
            _ => {}
        }
    }
    Ok(Meanwhile { keys, is_sweeping, now })
}
