//! Random streams. Each part of the world has its own, so that adding or removing a fault leaves
//! the draws of every other part alone.

use fastrand::Rng;
use siphasher::sip::SipHasher13;

#[derive(Clone, Copy, Debug)]
pub struct Seed(pub u64);

impl Seed {
    pub fn stream(self, name: &str) -> Rng {
        Rng::with_seed(SipHasher13::new_with_keys(self.0, 0).hash(name.as_bytes()))
    }
}
