//! The short way through a request that has arrived whole and is spelt in the usual way.

use std::ops::Range;

/// Gives `note` the place of each argument, and returns the length of the request. `None` says
/// nothing about the input: only `RequestParser` can tell a malformed request from half of one.
#[inline]
pub(crate) fn read(input: &[u8], mut note: impl FnMut(Range<usize>)) -> Option<usize> {
    let (count, mut rest) = header(b'*', input)?;
    for _ in 0..count {
        let (len, body) = header(b'$', rest)?;
        rest = body.get(len..)?.strip_prefix(b"\r\n")?;
        let start = input.len() - body.len();
        note(start..start + len);
    }
    Some(input.len() - rest.len())
}

/// A line such as `$16`, with a number from 1 to 9999, and what follows it.
#[inline]
fn header(marker: u8, input: &[u8]) -> Option<(usize, &[u8])> {
    let [first, leading @ b'1'..=b'9', rest @ ..] = input else { return None };
    let (mut number, mut rest) = (usize::from(leading - b'0'), rest);
    while let [digit @ b'0'..=b'9', more @ ..] = rest
        && number < 1000
    {
        (number, rest) = (number * 10 + usize::from(digit - b'0'), more);
    }
    Some((number, rest.strip_prefix(b"\r\n").filter(|_| *first == marker)?))
}

/// The word after the command's name in each request that `input` starts with, or else its name.
pub(crate) fn likely_keys(mut input: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (mut key, mut seen) = (0..0, 0);
        let len = read(input, |span| {
            if seen < 2 {
                key = span;
            }
            seen += 1;
        })?;
        Some(&input.split_off(..len)?[key])
    })
}
