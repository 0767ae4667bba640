//! A fingerprint of everything that happens in a run.

use std::cell::RefCell;
use std::hash::Hasher;

use siphasher::sip::SipHasher13;

use crate::clock::SimTime;

#[derive(Default)]
pub(crate) struct TraceHash(RefCell<SipHasher13>);

impl TraceHash {
    /// Numbers go in with a fixed width and byte order, so that every platform gives one hash.
    pub(crate) fn record(&self, at: SimTime, fields: &[&[u8]]) {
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
