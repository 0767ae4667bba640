//! A fingerprint of everything that happens in a run.

use std::cell::RefCell;
use std::hash::Hasher;

use siphasher::sip::SipHasher13;

use crate::timeline::Moment;

#[derive(Default)]
pub(crate) struct Trace(RefCell<SipHasher13>);

impl Trace {
    /// Numbers go in with a fixed width and byte order, so that every platform gives one hash.
    pub(crate) fn record(&self, at: Moment, fields: &[&[u8]]) {
        let mut hasher = self.0.borrow_mut();
        hasher.write(&at.0.as_nanos().to_le_bytes());
        for field in fields {
            hasher.write(&(field.len() as u64).to_le_bytes());
            hasher.write(field);
        }
    }

    pub(crate) fn hash(&self) -> u64 {
        self.0.borrow().finish()
    }
}
