//! What a master sends after `PSYNC`: its answer, perhaps a snapshot, and then the stream.

use std::collections::BTreeMap;

use lastwrite_node::{Position, ReplicationId, StreamOffset};
use lastwrite_resp::Args;

use super::units::{Commands, Unit, Units, is};

const MARK_LEN: usize = 40;

#[derive(Clone, Copy)]
pub(super) struct Psync {
    /// The replica has everything up to here.
    pub(super) position: Option<Position>,
    /// The sender has been the master, and hands that role over.
    pub(super) is_failover: bool,
}

pub(super) enum Piece {
    Continued,
    FullResync(Position),
    /// The connection goes back to requests and replies.
    Refused,
    /// So it does here, and Valkey sends a snapshot on another. The replica then asks to go on from
    /// that snapshot, which is no partial resync.
    Deferred,
    SnapshotBegan,
    SnapshotEnded,
    /// The unit ends at this position.
    Unit(Unit, Position),
}

pub(super) struct Feed {
    pub(super) asked: Psync,
    /// Where a snapshot comes over a second connection, only the answer there gives this.
    pub(super) position: Option<Position>,
    phase: Phase,
    /// This is the unfinished line, or the end of the snapshot so far.
    tail: Vec<u8>,
    commands: Commands,
    units: Units,
}

/// The database that is selected from each position on. A stream that continues does not repeat it.
#[derive(Default)]
pub(in crate::ledger) struct Selections(BTreeMap<Position, u32>);

impl Selections {
    fn at(&self, position: Position) -> Option<u32> {
        let (found, db) = self.0.range(..=position).next_back()?;
        (found.id == position.id).then_some(*db)
    }
}

enum Phase {
    Answer,
    Length,
    Counted(u64),
    Marked(Vec<u8>),
    Stream,
}

fn position(id: &str, offset: &str) -> Option<Position> {
    let (id, offset) = (ReplicationId::parse(id.as_bytes())?, offset.parse().ok()?);
    Some(Position { id, offset: StreamOffset(offset) })
}

impl Psync {
    pub(super) fn parse(args: Args<'_>) -> Option<Self> {
        let word = |index| str::from_utf8(args.get(index)?).ok();
        let next = word(1).zip(word(2)).and_then(|(id, offset)| position(id, offset));
        let position =
            next.map(|it| Position { offset: StreamOffset(it.offset.0.saturating_sub(1)), ..it });
        (is(args, &["psync"]) || is(args, &["sync"]))
            .then_some(Self { position, is_failover: args.len() > 3 })
    }
}

impl Feed {
    pub(super) fn new(asked: Psync) -> Self {
        let (tail, commands, units) = Default::default();
        Self { asked, position: None, phase: Phase::Answer, tail, commands, units }
    }

    pub(super) fn awaits_position(&self) -> bool {
        matches!(self.phase, Phase::Stream) && self.position.is_none()
    }

    pub(super) fn read(&mut self, mut bytes: &[u8], selections: &mut Selections) -> Vec<Piece> {
        let mut pieces = Vec::new();
        while !bytes.is_empty() {
            let taken = match &mut self.phase {
                Phase::Answer | Phase::Length => {
                    let line = bytes.split_inclusive(|byte| *byte == b'\n').next().unwrap_or(bytes);
                    self.tail.extend_from_slice(line);
                    if line.ends_with(b"\n") {
                        let line = std::mem::take(&mut self.tail);
                        pieces.extend(self.on_line(String::from_utf8_lossy(&line).trim_end()));
                        self.resume_selection(selections);
                    }
                    line.len()
                }
                Phase::Counted(left) => {
                    let taken = bytes.len().min(usize::try_from(*left).unwrap_or(usize::MAX));
                    *left -= taken as u64;
                    pieces.extend((*left == 0).then(|| self.end_snapshot()));
                    taken
                }
                // A master sends nothing behind the mark until the replica has acknowledged.
                Phase::Marked(mark) => {
                    self.tail.extend_from_slice(&bytes[bytes.len().saturating_sub(MARK_LEN)..]);
                    self.tail.drain(..self.tail.len().saturating_sub(MARK_LEN));
                    pieces.extend((self.tail == *mark).then(|| self.end_snapshot()));
                    bytes.len()
                }
                Phase::Stream => {
                    self.read_stream(bytes, selections, &mut pieces);
                    bytes.len()
                }
            };
            bytes = &bytes[taken..];
        }
        pieces
    }

    fn on_line(&mut self, line: &str) -> Option<Piece> {
        let is_answer = matches!(self.phase, Phase::Answer);
        let full = match line.split([' ', ':']).collect::<Vec<_>>()[..] {
            // A master that is busy with the snapshot sends empty lines.
            [""] => return None,
            ["+FULLRESYNC", id, offset] | ["$ENDOFF", offset, id, ..] => position(id, offset),
            ["+CONTINUE", ref new_id @ ..] => {
                let new_id = new_id.first().and_then(|id| ReplicationId::parse(id.as_bytes()));
                let renamed = |it: Position| Position { id: new_id.unwrap_or(it.id), ..it };
                (self.phase, self.position) = (Phase::Stream, self.asked.position.map(renamed));
                return Some(Piece::Continued);
            }
            ["+RDBCHANNELSYNC", ..] => {
                self.phase = Phase::Stream;
                return None;
            }
            ["+DUALCHANNELSYNC"] => return Some(Piece::Deferred),
            ["$EOF", mark] if !is_answer => {
                self.phase = Phase::Marked(mark.into());
                return Some(Piece::SnapshotBegan);
            }
            [length] if !is_answer => {
                let length = length.strip_prefix('$').and_then(|digits| digits.parse().ok());
                self.phase = length.map_or(Phase::Answer, Phase::Counted);
                return Some(if length.is_some() { Piece::SnapshotBegan } else { Piece::Refused });
            }
            _ => None,
        };
        (self.phase, self.position) = (Phase::Length, full);
        Some(full.map_or(Piece::Refused, Piece::FullResync))
    }

    /// After a promotion, the stream goes on under another id than the one that was asked for.
    fn resume_selection(&mut self, selections: &mut Selections) {
        let Some(position) = self.position else { return };
        let asked = self.asked.position.filter(|it| it.offset == position.offset);
        if let Some(db) = selections.at(position).or_else(|| selections.at(asked?)) {
            self.units.db = db;
            selections.0.insert(position, db);
        }
    }

    fn end_snapshot(&mut self) -> Piece {
        self.phase = Phase::Stream;
        Piece::SnapshotEnded
    }

    fn read_stream(&mut self, bytes: &[u8], selections: &mut Selections, pieces: &mut Vec<Piece>) {
        let Self { position: Some(position), commands, units, .. } = self else { return };
        commands.feed(bytes, |args, len| {
            position.offset = position.offset + len;
            pieces.extend(units.add(args).map(|unit| Piece::Unit(unit, *position)));
            if is(args, &["select"]) {
                selections.0.insert(*position, units.db);
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: &str = "0123456789012345678901234567890123456789";
    const SET: &str = "*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$1\r\nv\r\n";

    /// Each part is fed in pieces of every size, which must make no difference.
    fn read(asked: Option<Position>, parts: &[&str]) -> Vec<String> {
        let name = |piece| match piece {
            Piece::Continued => "continued".to_owned(),
            Piece::FullResync(it) => format!("full {}", it.offset),
            Piece::Refused | Piece::Deferred => "refused".to_owned(),
            Piece::SnapshotBegan => "began".to_owned(),
            Piece::SnapshotEnded => "ended".to_owned(),
            Piece::Unit(_, it) => format!("unit {}", it.offset),
        };
        let in_pieces = |size| -> Vec<_> {
            let mut feed = Feed::new(Psync { position: asked, is_failover: false });
            let chunks = parts.iter().flat_map(|part| part.as_bytes().chunks(size));
            chunks
                .flat_map(|chunk| feed.read(chunk, &mut Selections::default()))
                .map(name)
                .collect()
        };
        (1..100).for_each(|size| assert_eq!(in_pieces(size), in_pieces(1000), "{size}"));
        in_pieces(1000)
    }

    #[test]
    fn the_stream_follows_a_snapshot_of_either_framing() {
        let (answer, expected) =
            (format!("\n+FULLRESYNC {ID} 100\r\n\n"), ["full 100", "began", "ended", "unit 127"]);
        assert_eq!(read(None, &[&format!("{answer}$5\r\nREDIS{SET}")]), expected);
        assert_eq!(read(None, &[&format!("{answer}$EOF:{ID}\r\nREDIS{ID}"), SET]), expected);
    }

    #[test]
    fn a_transaction_ends_at_its_exec() {
        let stream = format!("+CONTINUE\r\n*1\r\n$5\r\nMULTI\r\n{SET}{SET}*1\r\n$4\r\nEXEC\r\n");
        assert_eq!(read(position(ID, "10"), &[&stream]), ["continued", "unit 93"]);
    }

    #[test]
    fn a_stream_that_continues_stays_in_its_database() {
        let mut selections = Selections::default();
        let mut last_keys = |id, offset, stream: String| {
            let mut feed = Feed::new(Psync { position: position(id, offset), is_failover: false });
            let Some(Piece::Unit(unit, _)) = feed.read(stream.as_bytes(), &mut selections).pop()
            else {
                panic!("no unit in {stream:?}");
            };
            Vec::from_iter(unit.keys())
        };
        let (select, new_id) = ("*2\r\n$6\r\nSELECT\r\n$1\r\n5\r\n", "f".repeat(MARK_LEN));
        let in_five = last_keys(ID, "10", format!("+CONTINUE\r\n{select}{SET}"));
        assert!(last_keys(ID, "60", format!("+CONTINUE {new_id}\r\n{SET}")) == in_five);
        assert!(last_keys(&new_id, "87", format!("+CONTINUE\r\n{SET}")) == in_five);
        assert!(last_keys(ID, "5", format!("+CONTINUE\r\n{SET}")) != in_five);
    }

    #[test]
    fn an_error_is_a_refusal() {
        assert_eq!(read(None, &["-LOADING Redis is loading\r\n"]), ["refused"]);
    }
}
