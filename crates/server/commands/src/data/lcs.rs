//! `LCS`: the longest common subsequence of two strings.

use lastwrite_resp::{Args, Reply};

use super::string;
use crate::arguments::{Keyword, operand};
use crate::{Call, Error, integer};

#[derive(Default)]
struct Options {
    only_len: bool,
    positions: bool,
    with_run_len: bool,
    min_run_len: i64,
}

impl Options {
    fn parse(args: Args) -> Result<Self, Error> {
        let (mut options, mut rest) = (Self::default(), args.iter());
        while let Some(option) = rest.next() {
            match Keyword::new(option).as_bytes() {
                b"LEN" => options.only_len = true,
                b"IDX" => options.positions = true,
                b"WITHMATCHLEN" => options.with_run_len = true,
                b"MINMATCHLEN" => options.min_run_len = integer(operand(&mut rest)?)?,
                _ => return Err(Error::Syntax),
            }
        }
        if options.only_len && options.positions {
            return Err(Error::custom(
                "ERR If you want both the length and indexes, please just use IDX.",
            ));
        }
        Ok(options)
    }
}

/// A part of the subsequence that is unbroken in both strings.
struct Run {
    start_in_a: usize,
    start_in_b: usize,
    len: usize,
}

pub(crate) fn lcs(call: &mut Call) -> Result<(), Error> {
    let entries = [1, 2].map(|position| call.read(call.args.at(position)).cloned());
    let [Ok(a), Ok(b)] = entries.each_ref().map(|entry| string(entry.as_ref())) else {
        return Err(Error::custom("ERR The specified keys must contain string values"));
    };
    let (strings, options) = ([a, b], Options::parse(call.args.skip(3))?);
    // The limit is on the table of lengths that Redis fills, and so also bounds the time.
    let sides = strings.map(|string| string.map_or(0, |string| string.len()) + 1);
    if sides.into_iter().fold(size_of::<u32>(), usize::saturating_mul) > call.settings.max_bulk_len
    {
        return Err(Error::custom(
            "ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len",
        ));
    }
    let [a, b] = strings.map(|string| string.map(|string| string.to_bytes()).unwrap_or_default());
    let runs = common_runs(&a, &b);
    let len = runs.iter().map(|run| run.len).sum();
    if options.positions {
        call.reply.map(2);
        call.reply.bulk("matches");
        reply_runs(&mut call.reply, &runs, &options);
        call.reply.bulk("len");
    }
    if options.positions || options.only_len {
        call.reply_count(len);
    } else {
        let parts = runs.iter().rev().flat_map(|run| &a[run.start_in_a..][..run.len]);
        call.reply.bulk_with(len, |out| out.extend(parts));
    }
    Ok(())
}

fn reply_runs(reply: &mut Reply, runs: &[Run], options: &Options) {
    let listed = runs.iter().filter(|run| run.len as i64 >= options.min_run_len);
    reply.array(listed.clone().count());
    for run in listed {
        reply.array(2 + usize::from(options.with_run_len));
        for start in [run.start_in_a, run.start_in_b] {
            reply.array(2);
            reply.integer(start as i64);
            reply.integer((start + run.len - 1) as i64);
        }
        if options.with_run_len {
            reply.integer(run.len as i64);
        }
    }
}

/// The last run first. Of equally long subsequences, this is the one that Redis finds.
fn common_runs(a: &[u8], b: &[u8]) -> Vec<Run> {
    let shortens_a = choices(a, b);
    let (mut i, mut j, mut runs) = (a.len(), b.len(), Vec::new());
    while i > 0 && j > 0 {
        let pairs = a[..i].iter().rev().zip(b[..j].iter().rev());
        let len = pairs.take_while(|(x, y)| x == y).count();
        if len > 0 {
            (i, j) = (i - len, j - len);
            runs.push(Run { start_in_a: i, start_in_b: j, len });
        } else if shortens_a[(i - 1) * b.len() + (j - 1)] {
            i -= 1;
        } else {
            j -= 1;
        }
    }
    runs
}

/// For each pair of prefixes, whether dropping the last byte of `a` leaves a longer common
/// subsequence than dropping that of `b`.
fn choices(a: &[u8], b: &[u8]) -> Vec<bool> {
    let mut choices = Vec::with_capacity(a.len() * b.len());
    let mut row = vec![0u32; b.len()];
    for x in a {
        let (mut diagonal, mut left) = (0, 0);
        choices.extend(b.iter().zip(&mut row).map(|(y, cell)| {
            let (above, choice) = (*cell, *cell > left);
            left = if x == y { diagonal + 1 } else { above.max(left) };
            (*cell, diagonal) = (left, above);
            choice
        }));
    }
    choices
}
