//! Checks what `AUTH` is given, and keeps passwords out of what is shown.

use crate::Config;
use crate::default_user::PasswordHash;

pub const REDACTED: &str = "(redacted)";

/// The settings of a node or a Sentinel whose values are not to be shown.
const SECRET_SETTINGS: [&str; 10] = [
    "requirepass",
    "masterauth",
    "masteruser",
    "primaryauth",
    "primaryuser",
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

/// Takes text of any form. If it may hold a password, it should not be repeated.
pub fn may_hold_password(text: &str) -> bool {
    let mut words = text.split(|c: char| !c.is_ascii_alphabetic() && c != '-').map(str::as_bytes);
    words.any(|word| is_secret_setting(word) || is_among(word, &["auth"]))
}

/// The words of a command, with user names and passwords redacted.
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
    /// Whether a client must log in.
    pub fn needs_password(&self) -> bool {
        self.requirepass.is_some() || !self.password_hashes.is_empty()
    }

    /// There are no access lists, so `default` is the only user. As in Redis, the passwords of a
    /// `user` line count instead of `requirepass`, wherever the two lines stand.
    pub fn admits(&self, user: &[u8], password: &[u8]) -> bool {
        let is_right = if self.password_hashes.is_empty() {
            self.requirepass.as_deref().is_none_or(|required| is_same_secret(required, password))
        } else {
            let guess = PasswordHash::of(password);
            self.password_hashes
                .iter()
                .any(|hash| is_same_secret(hash.as_bytes(), guess.as_bytes()))
        };
        user == b"default" && is_right
    }

    /// Whether a replica with these settings gets past its master's `AUTH`.
    pub fn can_log_in_to(&self, master: &Self) -> bool {
        let user = self.masteruser.as_deref().unwrap_or(b"default");
        self.masterauth.as_deref().map_or(!master.needs_password(), |password| {
            master.needs_password() && master.admits(user, password)
        })
    }

    /// Whether there is a password, and `requirepass` does not give it.
    pub fn has_only_hashes(&self) -> bool {
        let is_given = self.requirepass.as_deref().is_some_and(|it| self.admits(b"default", it));
        self.needs_password() && !is_given
    }

    /// Adds a password to those that it has.
    pub fn admit_also(&mut self, password: &[u8]) {
        self.password_hashes = self.hashes_in_force();
        self.password_hashes.push(PasswordHash::of(password));
    }

    /// Lets everyone in, and logs in nowhere.
    pub fn drop_passwords(&mut self) {
        (self.requirepass, self.masterauth, self.masteruser) = (None, None, None);
        self.password_hashes.clear();
    }

    pub(crate) fn hashes_in_force(&self) -> Vec<PasswordHash> {
        match &self.requirepass {
            Some(password) if self.password_hashes.is_empty() => vec![PasswordHash::of(password)],
            _ => self.password_hashes.clone(),
        }
    }

    /// As in Redis, a change of `requirepass` ends every other password.
    pub(crate) fn drop_hashes_unless_requirepass_is(&mut self, former: Option<&[u8]>) {
        if self.requirepass.as_deref() != former {
            self.password_hashes.clear();
        }
    }
}

/// Takes a time that depends on the length of the guess alone.
fn is_same_secret(secret: &[u8], guess: &[u8]) -> bool {
    let pairs = guess.iter().zip(secret.iter().cycle());
    pairs.fold(secret.len() ^ guess.len(), |differences, (a, b)| {
        std::hint::black_box(differences | usize::from(a ^ b))
    }) == 0
}
