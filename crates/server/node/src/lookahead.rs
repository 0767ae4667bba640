//! Warming the keys of the requests that wait behind the current one.

use lastwrite_resp::Args;
use lastwrite_store::{Db, WARMED_AT_ONCE};

#[derive(Default)]
pub(crate) struct Lookahead {
    passed: usize,
}

impl Lookahead {
    /// Call this before each request of a pipeline or a file.
    #[inline]
    pub(crate) fn pass(&mut self, args: Args<'_>, db: &Db) {
        if self.passed.is_multiple_of(WARMED_AT_ONCE) {
            db.warm(args.keys_ahead());
        }
        self.passed += 1;
    }
}
