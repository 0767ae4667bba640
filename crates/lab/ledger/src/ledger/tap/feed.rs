//! A replica's feed, with its stream cut into units.

use std::collections::BTreeMap;

use lastwrite_node::Position;
pub(super) use lastwrite_wire::Psync;
use lastwrite_wire::{Commands, is};

use super::units::{Unit, Units};

/// A unit comes with the position at which it ends.
pub(super) type Piece = lastwrite_wire::Piece<(Unit, Position)>;

pub(super) struct Feed {
    pub(super) wire: lastwrite_wire::Feed,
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

impl Feed {
    pub(super) fn new(asked: Psync) -> Self {
        let (commands, units) = Default::default();
        Self { wire: lastwrite_wire::Feed::new(asked), commands, units }
    }

    pub(super) fn read(&mut self, mut bytes: &[u8], selections: &mut Selections) -> Vec<Piece> {
        let mut pieces = Vec::new();
        while let Some(piece) = self.wire.next(&mut bytes) {
            match piece.unless_stream() {
                Ok(piece) => {
                    self.resume_selection(selections);
                    pieces.push(piece);
                }
                Err(stream) => self.read_stream(stream, selections, &mut pieces),
            }
        }
        pieces
    }

    /// After a promotion, the stream goes on under another id than the one that was asked for.
    fn resume_selection(&mut self, selections: &mut Selections) {
        let Some(position) = self.wire.position else { return };
        let asked = self.wire.asked.position.filter(|it| it.offset == position.offset);
        if let Some(db) = selections.at(position).or_else(|| selections.at(asked?)) {
            self.units.db = db;
            selections.0.insert(position, db);
        }
    }

    fn read_stream(&mut self, bytes: &[u8], selections: &mut Selections, pieces: &mut Vec<Piece>) {
        let Self { wire, commands, units } = self;
        let Some(position) = &mut wire.position else { return };
        commands.feed(bytes, |args, bytes| {
            position.offset = position.offset + bytes.len();
            pieces.extend(units.add(args).map(|unit| Piece::Stream((unit, *position))));
            if is(args, &["select"]) {
                selections.0.insert(*position, units.db);
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use lastwrite_node::{ReplicationId, StreamOffset};

    use super::*;

    const ID: &str = "0123456789012345678901234567890123456789";
    const SET: &str = "*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$1\r\nv\r\n";

    fn position(id: &str, offset: &str) -> Option<Position> {
        let offset = StreamOffset(offset.parse().ok()?);
        Some(Position { id: ReplicationId::parse(id.as_bytes())?, offset })
    }

    /// Each part is fed in pieces of every size, which must make no difference.
    fn read(asked: Option<Position>, parts: &[&str]) -> Vec<String> {
        let name = |piece| match piece {
            Piece::Continued => "continued".to_owned(),
            Piece::FullResync(it) => format!("full {}", it.offset),
            Piece::Refused | Piece::Deferred => "refused".to_owned(),
            Piece::SnapshotBegan => "began".to_owned(),
            Piece::SnapshotEnded => "ended".to_owned(),
            Piece::Stream((_, it)) => format!("unit {}", it.offset),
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
            let Some(Piece::Stream((unit, _))) =
                feed.read(stream.as_bytes(), &mut selections).pop()
            else {
                panic!("no unit in {stream:?}");
            };
            Vec::from_iter(unit.keys())
        };
        let (select, new_id) = ("*2\r\n$6\r\nSELECT\r\n$1\r\n5\r\n", "f".repeat(ID.len()));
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
