//! Checks what `AUTH` is given.

use crate::Config;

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
