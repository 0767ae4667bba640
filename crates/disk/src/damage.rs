//! Where in a file each kind of damage lands.
//!
//! The place is seeded, but chosen so that the damage is what its name says: a flipped value leaves
//! a log of commands well-formed, and garbage does not hide inside a value. Each kind returns
//! `None`, and changes nothing, if the file has no place for it.

use std::ops::Range;

use fastrand::Rng;
use lastwrite_resp::Frame;

const GARBAGE: &[u8] = b"\xde\xad\xbe\xef\xde\xad\xbe\xef";
const RDB_MAGIC: &[u8] = b"REDIS";
const RDB_CHECKSUM_BYTES: usize = 8;

pub fn flip_value(bytes: &mut [u8], rng: &mut Rng) -> Option<()> {
    let commands = commands(bytes);
    let places: Vec<_> = if commands.is_empty() {
        let in_text = |at: &usize| bytes[at - 1..=at + 1].iter().all(u8::is_ascii_alphanumeric);
        second_half(bytes).filter(in_text).collect()
    } else {
        commands.iter().filter_map(|command| Some(command.value_end? - 1)).collect()
    };
    // Only the lowest bit changes, so that a digit stays a digit.
    bytes[*pick(&places, rng)?] ^= 1;
    Some(())
}

pub fn write_garbage(bytes: &mut [u8], rng: &mut Rng) -> Option<()> {
    let at = match pick(&commands(bytes), rng) {
        Some(command) => command.span.start,
        None => within(second_half(bytes), rng)?,
    };
    bytes[at..].iter_mut().zip(GARBAGE).for_each(|(byte, garbage)| *byte = *garbage);
    Some(())
}

pub fn zero_tail(bytes: &mut [u8], rng: &mut Rng) -> Option<()> {
    let last = commands(bytes).pop().map(|last| last.span.start);
    let at = last.or_else(|| within(second_half(bytes), rng))?;
    bytes[at..].fill(0);
    Some(())
}

pub fn truncate(bytes: &mut Vec<u8>, rng: &mut Rng) -> Option<()> {
    let last = commands(bytes).pop().map(|last| last.span.start + 1..last.span.end);
    bytes.truncate(within(last.unwrap_or_else(|| second_half(bytes)), rng)?);
    Some(())
}

/// Damage to an RDB or a manifest lands here. That is past the header of an RDB that has keys.
fn second_half(bytes: &[u8]) -> Range<usize> {
    let trailer = if bytes.starts_with(RDB_MAGIC) { RDB_CHECKSUM_BYTES } else { 1 };
    bytes.len() / 2..bytes.len().saturating_sub(trailer)
}

struct Command {
    span: Range<usize>,
    /// Where the argument after its key ends, if there is one.
    value_end: Option<usize>,
}

fn past_annotations(bytes: &[u8], start: usize) -> usize {
    let lines = bytes[start..].split_inclusive(|&byte| byte == b'\n');
    start + lines.take_while(|line| line.starts_with(b"#")).map(<[u8]>::len).sum::<usize>()
}

/// Lists the whole commands that the file starts with.
fn commands(bytes: &[u8]) -> Vec<Command> {
    let mut commands = Vec::new();
    let mut start = past_annotations(bytes, 0);
    while let Ok(Some((Frame::Array(words), len))) = Frame::parse(&bytes[start..]) {
        let encoded_len = |word: &Frame| match word {
            Frame::Bulk(text) => format!("${}\r\n\r\n", text.len()).len() + text.len(),
            _ => 0,
        };
        let end = start + len;
        let has_value = matches!(words.get(2), Some(Frame::Bulk(value)) if !value.is_empty());
        let after_value: usize = words.iter().skip(3).map(encoded_len).sum();
        let value_end = has_value.then(|| end - after_value - "\r\n".len());
        commands.push(Command { span: start..end, value_end });
        start = past_annotations(bytes, end);
    }
    commands
}

/// Draws a `u64`, whose sequence does not depend on the width of `usize`.
fn within(range: Range<usize>, rng: &mut Rng) -> Option<usize> {
    (!range.is_empty()).then(|| rng.u64(range.start as u64..range.end as u64) as usize)
}

fn pick<'a, T>(items: &'a [T], rng: &mut Rng) -> Option<&'a T> {
    Some(&items[within(0..items.len(), rng)?])
}
