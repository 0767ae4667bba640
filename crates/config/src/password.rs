//! Checks what `AUTH` is given, and keeps passwords out of what is shown.

use crate::Config;

pub const REDACTED: &str = "(redacted)";

/// The settings of a node or a Sentinel whose values are not to be shown.
const SECRET_SETTINGS: [&str; 8] = [
    "requirepass",
    "masterauth",
    "masteruser",
    "auth-pass",
    "sentinel-pass",
    "control-token",
    "tls-key-file-pass",
    "tls-client-key-file-pass",
];

fn is_among(word: &[u8], names: &[&str]) -> bool {
    names.iter().any(|name| word.eq_ignore_ascii_case(name.as_bytes()))
}

pub fn is_secret_setting(name: &[u8]) -> bool {
    is_among(name, &SECRET_SETTINGS)
}

/// For text of any form, which is then better not repeated.
pub fn may_hold_password(text: &str) -> bool {
    let mut words = text.split(|c: char| !c.is_ascii_alphabetic() && c != '-').map(str::as_bytes);
    words.any(|word| is_secret_setting(word) || is_among(word, &["auth"]))
}

/// The words of a command, with user names and passwords struck out.
pub fn without_secrets<'a>(words: &[&'a [u8]]) -> Vec<&'a [u8]> {
    let is = |position: Option<usize>, names: &[&str]| {
        position.and_then(|it| words.get(it)).is_some_and(|word| is_among(word, names))
    };
    let is_secret = |position: usize| {
        let follows = |distance, names| is(position.checked_sub(distance), names);
        if is(Some(0), &["auth"]) {
            position > 0
        } else if is(Some(0), &["hello"]) {
            follows(1, &["auth"]) || follows(2, &["auth"])
        } else {
            let sets = is(Some(0), &["config", "sentinel"]) && !is(Some(1), &["get"]);
            sets && follows(1, &SECRET_SETTINGS)
        }
    };
    let shown = |position| if is_secret(position) { REDACTED.as_bytes() } else { words[position] };
    (0..words.len()).map(shown).collect()
}

impl Config {
    /// There are no access lists, so `default` is the only user.
    pub fn admits(&self, user: &[u8], password: &[u8]) -> bool {
        let required = self.requirepass.as_deref();
        user == b"default" && required.is_none_or(|required| is_same_secret(required, password))
    }
}

/// Takes a time that depends on the length of the guess alone.
fn is_same_secret(secret: &[u8], guess: &[u8]) -> bool {
    let pairs = guess.iter().zip(secret.iter().cycle());
    pairs.fold(secret.len() ^ guess.len(), |differences, (a, b)| {
        std::hint::black_box(differences | usize::from(a ^ b))
    }) == 0
}
