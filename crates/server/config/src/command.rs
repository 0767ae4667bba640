//! `CONFIG GET` and `CONFIG SET`.

use std::collections::BTreeSet;

use lastwrite_resp::glob_matches;

use crate::directive::{Change, Directive, Shown};
use crate::{Config, table};

/// Redis raises a backlog to this size when `CONFIG SET` resizes it, though not at start-up.
const MIN_RESIZED_BACKLOG: u64 = 16 * 1024;

/// Why `CONFIG SET` changed nothing. It displays as the whole error reply.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SetError {
    #[error("ERR Unknown option or number of arguments for CONFIG SET - '{name}'")]
    Unknown { name: String },
    #[error("ERR CONFIG SET failed (possibly related to argument '{name}') - {reason}")]
    Refused { name: String, reason: String },
}

impl Config {
    /// The configuration after a command, if that is a `CONFIG SET` which can succeed.
    pub fn after_command(&self, command: &[Vec<u8>]) -> Option<Self> {
        let [name, verb, changes @ ..] = command else { return None };
        let pairs: Vec<_> = changes.chunks_exact(2).map(|it| (&it[0][..], &it[1][..])).collect();
        let is_set = name.eq_ignore_ascii_case(b"CONFIG") && verb.eq_ignore_ascii_case(b"SET");
        is_set.then(|| self.with_changes(&pairs, true).ok())?
    }

    /// The names and values of the directives that match any of the glob patterns, each once.
    pub fn get<'a>(&self, patterns: impl Iterator<Item = &'a [u8]>) -> Vec<(String, Vec<u8>)> {
        let mut seen = BTreeSet::new();
        patterns
            .flat_map(matching)
            .filter(|(name, _)| seen.insert(name.to_ascii_lowercase()))
            .map(|(name, directive)| (name, directive.get(self)))
            .collect()
    }

    /// This configuration with every pair of name and value applied, or else the first fault.
    pub fn with_changes(
        &self,
        pairs: &[(&[u8], &[u8])],
        may_set_protected: bool,
    ) -> Result<Self, SetError> {
        let directives = changeable(pairs, may_set_protected)?;
        let mut changed = self.clone();
        for (directive, (name, value)) in directives.into_iter().zip(pairs) {
            directive.set(&mut changed, value).map_err(|reason| SetError::Refused {
                name: one_line(name).to_ascii_lowercase(),
                reason,
            })?;
        }
        changed.drop_hashes_unless_requirepass_is(self.requirepass.as_deref());
        if changed.repl_backlog_size != self.repl_backlog_size {
            changed.repl_backlog_size = changed.repl_backlog_size.max(MIN_RESIZED_BACKLOG);
        }
        match changed.lossless_objection() {
            Some((name, why)) => Err(SetError::Refused { name: name.into(), reason: why.into() }),
            None => Ok(changed),
        }
    }
}

/// The directives that one pattern selects. A plain name is echoed in the case it was given.
fn matching(pattern: &[u8]) -> Vec<(String, &'static Directive)> {
    if !pattern.iter().any(|byte| b"*?[".contains(byte)) {
        let found = table::find(pattern).filter(|found| found.shown != Shown::Never);
        return found.map(|found| (one_line(pattern), found)).into_iter().collect();
    }
    table::all()
        .filter(|directive| directive.shown == Shown::Always)
        .flat_map(|directive| directive.names().map(move |name| (name, directive)))
        .filter(|(name, _)| glob_matches(pattern, name.as_bytes(), true))
        .map(|(name, directive)| (name.to_owned(), directive))
        .collect()
}

/// Looks up every name. Redis reports a bad name before it looks at any value.
fn changeable(
    pairs: &[(&[u8], &[u8])],
    may_set_protected: bool,
) -> Result<Vec<&'static Directive>, SetError> {
    let mut seen = BTreeSet::new();
    let look_up = |&(name, _): &(&[u8], &[u8])| {
        let directive =
            table::find(name).ok_or_else(|| SetError::Unknown { name: one_line(name) })?;
        let reason = match directive.change {
            Change::Never => "can't set immutable config",
            Change::Protected if !may_set_protected => "can't set protected config",
            _ if !seen.insert(name.to_ascii_lowercase()) => "duplicate parameter",
            _ => return Ok(directive),
        };
        Err(SetError::Refused { name: one_line(name), reason: reason.into() })
    };
    pairs.iter().map(look_up).collect()
}

/// A line break would end an error reply early.
fn one_line(name: &[u8]) -> String {
    String::from_utf8_lossy(name).replace(['\r', '\n'], " ")
}
