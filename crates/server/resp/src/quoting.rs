//! Words and quotes, as inline commands and `redis.conf` write them.

use std::fmt::Write;

use crate::OwnedArgs;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a quote is not closed, or its closing quote is not followed by a space")]
pub struct UnbalancedQuotes;

/// Splits a line into words. Double quotes allow `\n`, `\xff` and the like; single quotes, `\'`.
pub fn split_args(line: &[u8]) -> Result<Vec<Vec<u8>>, UnbalancedQuotes> {
    let mut words = OwnedArgs::default();
    split_into(line, &mut words)?;
    Ok(words.args().iter().map(<[u8]>::to_vec).collect())
}

pub(crate) fn split_into(mut line: &[u8], words: &mut OwnedArgs) -> Result<(), UnbalancedQuotes> {
    while let Some(start) = line.iter().position(|&byte| !is_space(byte)) {
        line = words.push_with(|word| read_word(&line[start..], word))?;
    }
    Ok(())
}

fn is_space(byte: u8) -> bool {
    byte.is_ascii_whitespace() || byte == b'\x0b'
}

/// Appends the word that `text` starts with, and gives what follows it.
fn read_word<'a>(mut text: &'a [u8], word: &mut Vec<u8>) -> Result<&'a [u8], UnbalancedQuotes> {
    loop {
        match text {
            [] | [b' ' | b'\t' | b'\r' | b'\n', ..] => return Ok(text),
            [mark @ (b'"' | b'\''), rest @ ..] => return read_quoted(rest, *mark, word),
            [byte, rest @ ..] => {
                word.push(*byte);
                text = rest;
            }
        }
    }
}

fn read_quoted<'a>(
    mut text: &'a [u8],
    mark: u8,
    word: &mut Vec<u8>,
) -> Result<&'a [u8], UnbalancedQuotes> {
    loop {
        let (byte, rest) = match text {
            [] => return Err(UnbalancedQuotes),
            [b'\\', escaped, rest @ ..] if mark == b'"' => unescape(*escaped, rest),
            [b'\\', b'\'', rest @ ..] => (b'\'', rest),
            [byte, rest @ ..] if *byte != mark => (*byte, rest),
            [_, next, ..] if !is_space(*next) => return Err(UnbalancedQuotes),
            [_, rest @ ..] => return Ok(rest),
        };
        word.push(byte);
        text = rest;
    }
}

fn unescape(escaped: u8, rest: &[u8]) -> (u8, &[u8]) {
    let hex = |digit: &u8| char::from(*digit).to_digit(16);
    if let (b'x', [high, low, rest @ ..]) = (escaped, rest)
        && let (Some(high), Some(low)) = (hex(high), hex(low))
    {
        return ((high * 16 + low) as u8, rest);
    }
    let byte = match escaped {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => b'\x08',
        b'a' => b'\x07',
        other => other,
    };
    (byte, rest)
}

/// Writes any bytes as one word of printable ASCII, in double quotes, that `split_args` reads back.
pub fn quote(word: &[u8]) -> String {
    let mut text = String::from('"');
    for &byte in word {
        match byte {
            b'"' | b'\\' => text.extend(['\\', char::from(byte)]),
            b'\n' => text.push_str("\\n"),
            b'\r' => text.push_str("\\r"),
            b'\t' => text.push_str("\\t"),
            b'\x08' => text.push_str("\\b"),
            b'\x07' => text.push_str("\\a"),
            b' '..=b'~' => text.push(char::from(byte)),
            _ => write!(text, "\\x{byte:02x}").expect("a String accepts every write"),
        }
    }
    text.push('"');
    text
}
