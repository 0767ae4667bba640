//! What a master sends after `PSYNC`: its answer, perhaps a snapshot, and then the stream.

use lastwrite_node::{Position, ReplicationId, StreamOffset};
use lastwrite_resp::Args;

use crate::is;

const MARK_LEN: usize = 40;
/// No line of a master is this long.
const LINE_BYTES: usize = 1024;

#[derive(Clone, Copy)]
pub struct Psync {
    /// The replica has everything up to here.
    pub position: Option<Position>,
    /// The sender has been the master, and hands that role over.
    pub is_failover: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Piece<T> {
    Continued,
    FullResync(Position),
    /// The connection goes back to requests and replies.
    Refused,
    /// So it does here, and Valkey sends a snapshot on another. The replica then asks to go on from
    /// that snapshot, which is no partial resync.
    Deferred,
    SnapshotBegan,
    SnapshotEnded,
    /// It begins at [`Feed::position`], which is for the reader to move on.
    Stream(T),
}

pub struct Feed {
    pub asked: Psync,
    /// Where a snapshot comes over a second connection, only the answer there gives this.
    pub position: Option<Position>,
    phase: Phase,
    /// This is the unfinished line, or the end of the snapshot so far.
    tail: Vec<u8>,
}

enum Phase {
    Answer,
    Length,
    Counted(u64),
    Marked(Vec<u8>),
    Stream,
}

fn position(id: &str, offset: &str) -> Option<Position> {
    let (id, offset) = (ReplicationId::parse(id.as_bytes())?, offset.parse::<i64>().ok()?);
    Some(Position { id, offset: StreamOffset(offset.try_into().ok()?) })
}

impl Psync {
    pub fn parse(args: Args<'_>) -> Option<Self> {
        if !is(args, &["psync"]) && !is(args, &["sync"]) {
            return None;
        }
        let word = |index| str::from_utf8(args.get(index)?).ok();
        let next = word(1).zip(word(2)).and_then(|(id, offset)| position(id, offset));
        let position =
            next.map(|it| Position { offset: StreamOffset(it.offset.0.saturating_sub(1)), ..it });
        Some(Self { position, is_failover: args.len() > 3 })
    }
}

impl Feed {
    pub fn new(asked: Psync) -> Self {
        Self { asked, position: None, phase: Phase::Answer, tail: Vec::new() }
    }

    pub fn awaits_position(&self) -> bool {
        matches!(self.phase, Phase::Stream) && self.position.is_none()
    }

    /// Takes bytes up to the end of the next piece.
    pub fn next<'a>(&mut self, bytes: &mut &'a [u8]) -> Option<Piece<&'a [u8]>> {
        while !bytes.is_empty() {
            let (taken, piece) = match &mut self.phase {
                Phase::Answer | Phase::Length => {
                    let line = bytes.split_inclusive(|byte| *byte == b'\n').next()?;
                    self.tail.extend(line.iter().take(LINE_BYTES - self.tail.len()));
                    let whole = line.ends_with(b"\n").then(|| std::mem::take(&mut self.tail));
                    let text = whole.as_deref().map(String::from_utf8_lossy);
                    (line.len(), text.and_then(|text| self.on_line(text.trim_end())))
                }
                Phase::Counted(left) => {
                    let taken = bytes.len().min(usize::try_from(*left).unwrap_or(usize::MAX));
                    *left -= taken as u64;
                    (taken, (*left == 0).then(|| self.end_snapshot()))
                }
                // A master sends nothing behind the mark until the replica has acknowledged.
                Phase::Marked(mark) => {
                    self.tail.extend_from_slice(&bytes[bytes.len().saturating_sub(MARK_LEN)..]);
                    self.tail.drain(..self.tail.len().saturating_sub(MARK_LEN));
                    (bytes.len(), (self.tail == *mark).then(|| self.end_snapshot()))
                }
                Phase::Stream => (bytes.len(), Some(Piece::Stream(*bytes))),
            };
            *bytes = &bytes[taken..];
            if piece.is_some() {
                return piece;
            }
        }
        None
    }

    fn on_line<T>(&mut self, line: &str) -> Option<Piece<T>> {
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

    fn end_snapshot<T>(&mut self) -> Piece<T> {
        self.phase = Phase::Stream;
        Piece::SnapshotEnded
    }
}

impl<T> Piece<T> {
    /// Gives the piece as one of another type, unless it is a part of the stream.
    pub fn unless_stream<U>(self) -> Result<Piece<U>, T> {
        Ok(match self {
            Self::Continued => Piece::Continued,
            Self::FullResync(position) => Piece::FullResync(position),
            Self::Refused => Piece::Refused,
            Self::Deferred => Piece::Deferred,
            Self::SnapshotBegan => Piece::SnapshotBegan,
            Self::SnapshotEnded => Piece::SnapshotEnded,
            Self::Stream(part) => return Err(part),
        })
    }
}
