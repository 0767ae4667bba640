//! Every directive of Redis 7.2, and how to find one by name.

mod honoured;
mod inert;
mod other_releases;

pub use self::honoured::Config;
pub(crate) use self::other_releases::{Ignoring, ignoring, without_cluster_options};
use crate::directive::Directive;
use crate::syntax::Syntax;

const INT_MAX: i64 = i32::MAX as i64;
const LONG_MAX: u64 = i64::MAX as u64;

const PORT: Syntax = Syntax::Integer(0, u16::MAX as i64);
const COUNT: Syntax = Syntax::Integer(0, INT_MAX);
const POSITIVE: Syntax = Syntax::Integer(1, INT_MAX);
const LONG_COUNT: Syntax = Syntax::Integer(0, i64::MAX);
const SIZE: Syntax = Syntax::Memory(0, LONG_MAX);

pub(crate) const NO_ACLS: &str = "ACL limits are not supported, so they would not be enforced; only the \
     default user is, with a password or nopass, and ~* &* +@all";

/// How alike two names must be, from 0 to 1, for one to be suggested in place of the other.
const MIN_LIKENESS: f64 = 0.5;
/// No name is nearly this long, and comparing costs time in proportion.
const MAX_COMPARED_LEN: usize = 100;

pub(crate) fn all() -> impl Iterator<Item = &'static Directive> {
    honoured::DIRECTIVES.iter().chain(inert::DIRECTIVES)
}

/// Finds a directive by its name, its alias or Valkey's name for it, in any case.
pub(crate) fn find(name: &[u8]) -> Option<&'static Directive> {
    let mut synonyms = other_releases::SYNONYMS.iter();
    let synonym = synonyms.find(|(theirs, _)| name.eq_ignore_ascii_case(theirs.as_bytes()));
    let name = synonym.map_or(name, |(_, ours)| ours.as_bytes());
    all().find(|it| it.names().any(|known| name.eq_ignore_ascii_case(known.as_bytes())))
}

/// The name that an unknown one most resembles, if it resembles any.
pub(crate) fn nearest(unknown: &str) -> Option<&'static str> {
    if unknown.len() > MAX_COMPARED_LEN {
        return None;
    }
    let unknown = unknown.to_ascii_lowercase();
    all()
        .flat_map(Directive::names)
        .chain(["include", "primaryauth"])
        .map(|name| (name, strsim::normalized_damerau_levenshtein(&unknown, name)))
        .filter(|&(_, likeness)| likeness >= MIN_LIKENESS)
        .min_by(|(_, a), (_, b)| b.total_cmp(a))
        .map(|(name, _)| name)
}
