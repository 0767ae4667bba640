//! The `user default ...` line, in which `CONFIG REWRITE` stores the password as a hash.

use std::fmt;

use sha2::{Digest, Sha256};

use crate::table::NO_ACLS;

const BAD_HASH: &str = "The password hash must be exactly 64 characters and contain only lowercase hexadecimal characters";

/// The SHA-256 of a password, in hexadecimal digits.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct PasswordHash(String);

impl PasswordHash {
    pub(crate) fn of(password: &[u8]) -> Self {
        Self(Sha256::digest(password).iter().map(|byte| format!("{byte:02x}")).collect())
    }

    fn parse(digits: &[u8]) -> Result<Self, &'static str> {
        let is_digit = |byte: &u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        let is_hash = digits.len() == 64 && digits.iter().all(is_digit);
        is_hash.then(|| Self(String::from_utf8_lossy(digits).into_owned())).ok_or(BAD_HASH)
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

/// A weak password can be found from its hash.
impl fmt::Debug for PasswordHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(crate::REDACTED)
    }
}

/// The passwords that the words after `user` give, which are none for `nopass`. A line is refused
/// unless it lets the default user do everything, since no other limit is enforced.
pub(crate) fn parse(words: &[Vec<u8>]) -> Result<Vec<PasswordHash>, &'static str> {
    let Some((_, rules)) = words.split_first().filter(|(user, _)| *user == b"default") else {
        return Err(NO_ACLS);
    };
    let mut user = User::default();
    for rule in rules {
        user.apply(rule)?;
    }
    let can_log_in = user.is_on && (user.is_open || !user.passwords.is_empty());
    let is_unlimited =
        user.has_keys && user.has_commands && !user.lacks_channels && !user.lacks_databases;
    (can_log_in && is_unlimited).then_some(user.passwords).ok_or(NO_ACLS)
}

pub(crate) fn line(passwords: &[PasswordHash]) -> Vec<u8> {
    let hashes: String = passwords.iter().map(|hash| format!("#{} ", hash.0)).collect();
    let passwords = if hashes.is_empty() { "nopass " } else { &hashes };
    format!("user default on {passwords}~* &* +@all").into_bytes()
}

/// Redis 6.0 writes no rule for channels, and only Valkey writes one for databases. So a user has
/// those until a rule takes them away.
#[derive(Default)]
struct User {
    is_on: bool,
    is_open: bool,
    passwords: Vec<PasswordHash>,
    has_keys: bool,
    has_commands: bool,
    lacks_channels: bool,
    lacks_databases: bool,
}

impl User {
    fn apply(&mut self, rule: &[u8]) -> Result<(), &'static str> {
        match rule {
            [b'>', password @ ..] => self.add(PasswordHash::of(password)),
            [b'#', digits @ ..] => self.add(PasswordHash::parse(digits)?),
            [b'<', password @ ..] => self.remove(&PasswordHash::of(password)),
            [b'!', digits @ ..] => self.remove(&PasswordHash::parse(digits)?),
            _ => match rule.to_ascii_lowercase().as_slice() {
                b"on" => self.is_on = true,
                b"off" => self.is_on = false,
                b"nopass" => (self.is_open, self.passwords) = (true, Vec::new()),
                b"resetpass" => (self.is_open, self.passwords) = (false, Vec::new()),
                b"~*" | b"%rw~*" | b"allkeys" => self.has_keys = true,
                b"resetkeys" => self.has_keys = false,
                b"+@all" | b"allcommands" => self.has_commands = true,
                b"-@all" | b"nocommands" => self.has_commands = false,
                b"&*" | b"allchannels" => self.lacks_channels = false,
                b"resetchannels" => self.lacks_channels = true,
                b"alldbs" => self.lacks_databases = false,
                b"resetdbs" => self.lacks_databases = true,
                b"reset" => *self = Self { lacks_channels: true, ..Self::default() },
                // Every payload is checked here, whichever of the two is given.
                b"sanitize-payload" | b"skip-sanitize-payload" => {}
                _ => return Err(NO_ACLS),
            },
        }
        Ok(())
    }

    fn add(&mut self, hash: PasswordHash) {
        self.remove(&hash);
        self.passwords.push(hash);
        self.is_open = false;
    }

    fn remove(&mut self, hash: &PasswordHash) {
        self.passwords.retain(|other| other != hash);
    }
}
