//! What is wrong with a scenario, where, and what its author probably meant.

use std::fmt::Display;
use std::ops::Range;
use std::path::Path;

use lastwrite_config::may_hold_password;
use miette::{Diagnostic, NamedSource, SourceSpan};

use super::Setting;

/// A longer line is not worth showing.
const EXCERPT_WIDTH: usize = 400;

#[derive(Debug, thiserror::Error, Diagnostic)]
#[error("{message}")]
pub struct LoadError {
    message: String,
    #[help]
    help: Option<String>,
    #[source_code]
    file: Option<std::sync::Arc<NamedSource<String>>>,
    #[label]
    place: Option<SourceSpan>,
}

impl LoadError {
    pub(super) fn new(message: String, help: Option<String>) -> Self {
        let help = help.as_deref().map(printable);
        Self { message: printable(&message), help, file: None, place: None }
    }
}

/// A mistake at a range of bytes, before we know which file or flag those are in.
#[derive(Debug)]
pub(super) struct Problem {
    pub(super) span: Range<usize>,
    cause: String,
    help: Option<String>,
}

impl Problem {
    pub(super) fn new(span: Range<usize>, cause: impl Display) -> Self {
        Self { span, cause: cause.to_string(), help: None }
    }

    pub(super) fn help(self, help: impl Display) -> Self {
        Self { help: Some(help.to_string()), ..self }
    }

    /// Suggests the nearest of the `valid` names or, if none is near, all of them.
    pub(super) fn unknown<'a>(
        span: Range<usize>,
        kind: &str,
        name: &str,
        valid: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let valid: Vec<_> = valid.into_iter().collect();
        let help = did_you_mean(name, valid.iter().copied())
            .or_else(|| (!valid.is_empty()).then(|| format!("choose from {}", valid.join(", "))));
        Self { help, ..Self::new(span, format!("unknown {kind} {}", quoted(name))) }
    }

    /// Gives the problem as one string, for callers that can pass on only one message.
    pub(super) fn in_words(self) -> String {
        [self.cause].into_iter().chain(self.help).collect::<Vec<_>>().join("; ")
    }

    pub(super) fn in_flag(self, path: &Path, setting: &Setting) -> LoadError {
        LoadError::new(format!("{}: --set {setting}: {}", path.display(), self.cause), self.help)
    }

    pub(super) fn in_file(self, path: &Path, text: &str) -> LoadError {
        let before = &text.as_bytes()[..self.span.start.min(text.len())];
        let line = 1 + before.iter().filter(|&&byte| byte == b'\n').count();
        let message = format!("{}:{line}: {}", path.display(), self.cause);
        let help = self.help.or_else(|| odd_space(text.get(self.span.clone())?));
        let mut error = LoadError::new(message, help);
        let is_whole_file = self.span == (0..0);
        let is_fit = |line: &str| line.len() <= EXCERPT_WIDTH && !may_hold_password(line);
        if !is_whole_file && text.lines().all(is_fit) {
            let name = printable(&path.to_string_lossy());
            error.file = Some(NamedSource::new(name, without_controls(text)).into());
            error.place = Some(self.span.into());
        }
        error
    }
}

/// Text that was copied from a page can hold spaces that only look like the usual one.
fn odd_space(text: &str) -> Option<String> {
    let space = text.chars().find(|c| c.is_whitespace() && !c.is_ascii())?;
    Some(format!("the space here is U+{:04X}; type a plain one", u32::from(space)))
}

impl From<toml::de::Error> for Problem {
    fn from(error: toml::de::Error) -> Self {
        Self::new(error.span().unwrap_or_default(), error.message())
    }
}

pub(super) fn did_you_mean<'a>(name: &str, valid: impl Iterator<Item = &'a str>) -> Option<String> {
    let name = name.to_lowercase();
    let likeness = |other: &str| strsim::jaro_winkler(&name, &other.to_lowercase());
    let nearest = valid.max_by(|a, b| likeness(a).total_cmp(&likeness(b)))?;
    (likeness(nearest) > 0.75).then(|| format!("did you mean `{nearest}`?"))
}

/// A user's word as a message shows it, cut short if it is long.
pub(super) fn quoted(word: &str) -> String {
    match word.char_indices().nth(60) {
        Some((end, _)) => format!("`{}...`", &word[..end]),
        None => format!("`{word}`"),
    }
}

/// Spells out control characters, which a terminal would obey.
pub fn printable(text: &str) -> String {
    let spell = |c: char| if c.is_control() { c.escape_debug().to_string() } else { c.into() };
    text.chars().map(spell).collect()
}

/// Masks control characters byte for byte, so that spans still fit the text.
fn without_controls(text: &str) -> String {
    let is_harmless = |c: char| !c.is_control() || matches!(c, '\n' | '\r' | '\t');
    text.chars().map(|c| if is_harmless(c) { c.into() } else { "?".repeat(c.len_utf8()) }).collect()
}
