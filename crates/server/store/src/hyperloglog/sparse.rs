//! The sparse form: runs of registers with one rank. Lengths and ranks are stored less one.
//!
//! | Bits | Run |
//! |---|---|
//! | `00llllll` | up to 64 empty registers |
//! | `01llllll llllllll` | up to 16,384 empty registers |
//! | `1rrrrrll` | up to 4 registers with a rank of up to 32 |

use std::ops::Range;

use super::{HEADER_LEN, REGISTERS};

const MAX_SHORT_GAP: usize = 64;
const MAX_RANK: u8 = 32;
const MAX_RANKED_LEN: usize = 4;
/// How far Redis looks for runs to join after a change. Looking further would give other bytes.
const JOIN_STEPS: usize = 5;

#[derive(Clone, Copy)]
struct Run {
    rank: u8,
    len: usize,
}

impl Run {
    /// The run that starts the bytes, and how many of them it takes.
    #[inline]
    fn read(bytes: &[u8]) -> Option<(Self, usize)> {
        let (rank, len, size) = match *bytes {
            [byte @ 0x80..=0xff, ..] => ((byte >> 2 & 0x1f) + 1, u16::from(byte & 3), 1),
            [byte @ 0..=0x3f, ..] => (0, u16::from(byte), 1),
            [high, low, ..] => (0, u16::from_be_bytes([high & 0x3f, low]), 2),
            _ => return None,
        };
        Some((Self { rank, len: usize::from(len) + 1 }, size))
    }

    fn bytes(self) -> impl Iterator<Item = u8> + Clone {
        let [high, low] = (self.len.saturating_sub(1) as u16).to_be_bytes();
        let (bytes, size) = match (self.rank, self.len) {
            (_, 0) => ([0, 0], 0),
            (0, ..=MAX_SHORT_GAP) => ([low, 0], 1),
            (0, _) => ([0x40 | high, low], 2),
            (rank, _) => ([0x80 | (rank - 1) << 2 | low, 0], 1),
        };
        bytes.into_iter().take(size)
    }
}

/// A run, with its first register and its bytes in the body.
struct Span {
    run: Run,
    first: usize,
    bytes: Range<usize>,
}

fn spans(body: &[u8]) -> impl Iterator<Item = Span> {
    let (mut first, mut offset) = (0, 0);
    std::iter::from_fn(move || {
        let (run, size) = Run::read(&body[offset..])?;
        let span = Span { run, first, bytes: offset..offset + size };
        (first, offset) = (first + run.len, offset + size);
        Some(span)
    })
}

pub(super) fn empty() -> impl Iterator<Item = u8> {
    Run { rank: 0, len: REGISTERS }.bytes()
}

/// Whether the runs cover every register, with nothing after them.
pub(super) fn is_whole(body: &[u8]) -> bool {
    let last = spans(body).find(|span| span.first + span.run.len >= REGISTERS);
    last.is_some_and(|last| last.first + last.run.len == REGISTERS && last.bytes.end == body.len())
}

/// The index and the rank of each register that is not empty.
pub(super) fn occupied(body: &[u8]) -> impl Iterator<Item = (usize, u8)> {
    spans(body).filter(|span| span.run.rank > 0).flat_map(|Span { run, first, .. }| {
        (first..first + run.len).map(move |index| (index, run.rank))
    })
}

/// Where a register is.
pub(super) struct Place {
    index: usize,
    span: Span,
    /// The offset of the run before, or else of this one.
    previous: usize,
}

impl Place {
    pub(super) fn of(body: &[u8], index: usize) -> Self {
        let mut previous = 0;
        for span in spans(body) {
            if index < span.first + span.run.len {
                return Self { index, span, previous };
            }
            previous = span.bytes.start;
        }
        unreachable!("the runs were checked to cover every register")
    }

    pub(super) fn rank(&self) -> u8 {
        self.span.run.rank
    }

    /// Changes the register in the whole string. False if that takes the dense form.
    pub(super) fn set(self, string: &mut Vec<u8>, rank: u8, max_len: usize) -> bool {
        if rank > MAX_RANK {
            return false;
        }
        let Span { run, first, bytes } = self.span;
        let before = Run { len: self.index - first, ..run };
        let after = Run { len: run.len - before.len - 1, ..run };
        let split = [before, Run { rank, len: 1 }, after].into_iter().flat_map(Run::bytes);
        let growth = split.clone().count().saturating_sub(bytes.len());
        if growth > 0 && string.len() + growth > max_len {
            return false;
        }
        string.splice(HEADER_LEN + bytes.start..HEADER_LEN + bytes.end, split);
        join_runs(string, HEADER_LEN + self.previous);
        true
    }
}

fn join_runs(string: &mut Vec<u8>, mut offset: usize) {
    for _ in 0..JOIN_STEPS {
        let Some((run, size)) = Run::read(&string[offset..]) else { return };
        let next = Run::read(&string[offset + size..]).map(|(next, _)| next);
        let joined = next
            .filter(|next| run.rank > 0 && next.rank == run.rank)
            .map(|next| Run { len: run.len + next.len, ..run })
            .filter(|joined| joined.len <= MAX_RANKED_LEN);
        match joined {
            Some(joined) => drop(string.splice(offset..offset + 2, joined.bytes())),
            None => offset += size,
        }
    }
}
