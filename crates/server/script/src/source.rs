//! A script's name, and what its first line declares.

use std::fmt;

use sha1::{Digest, Sha1};

/// The SHA-1 of the source, in lower-case hex.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ScriptId([u8; 40]);

impl ScriptId {
    pub fn of(source: &[u8]) -> Self {
        let digest = Sha1::digest(source);
        let nibble = |index: usize| digest[index / 2] >> (4 - index % 2 * 4) & 0xf;
        Self(std::array::from_fn(|index| b"0123456789abcdef"[usize::from(nibble(index))]))
    }

    pub fn parse(text: &[u8]) -> Option<Self> {
        let text: [u8; 40] = text.try_into().ok()?;
        Some(Self(text.map(|byte| byte.to_ascii_lowercase())))
    }
}

impl fmt::Display for ScriptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.escape_ascii().fmt(f)
    }
}

/// The flags of a `#!lua` line. A script that has one is checked before it starts, not as it goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Declaration {
    pub no_writes: bool,
    pub allow_oom: bool,
    pub allow_stale: bool,
}

impl Declaration {
    /// `None` unless the source starts with a valid one.
    pub fn of(source: &[u8]) -> Option<Self> {
        split(source).ok()?.0
    }
}

/// The declaration, and the code. That keeps the line break, so that lines keep their numbers.
pub(crate) fn split(source: &[u8]) -> Result<(Option<Declaration>, &[u8]), String> {
    if !source.starts_with(b"#!") {
        return Ok((None, source));
    }
    let end = source.iter().position(|&byte| byte == b'\n').ok_or("ERR Invalid script shebang")?;
    let line = String::from_utf8_lossy(&source[..end]);
    let mut words = line.split_whitespace();
    if let Some(engine) = words.next().filter(|engine| *engine != "#!lua") {
        return Err(format!("ERR Unexpected engine in script shebang: {engine}"));
    }
    let mut declaration = Declaration::default();
    for word in words {
        let flags = word
            .strip_prefix("flags=")
            .ok_or_else(|| format!("ERR Unknown lua shebang option: {word}"))?;
        for flag in flags.split_terminator(',') {
            match flag {
                "no-writes" => declaration.no_writes = true,
                "allow-oom" => declaration.allow_oom = true,
                "allow-stale" => declaration.allow_stale = true,
                "no-cluster" | "allow-cross-slot-keys" => {}
                _ => return Err(format!("ERR Unexpected flag in script shebang: {flag}")),
            }
        }
    }
    Ok((Some(declaration), &source[end..]))
}
