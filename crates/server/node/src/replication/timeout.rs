//! `repl-timeout`: when a silent peer is given up.

use lastwrite_base::{Quirk, UnixMillis};

use crate::context::{Beat, Context, SECOND};

/// How this turn judges the silence of a peer.
#[derive(Clone, Copy)]
pub(super) enum Timeout {
    /// It waits a second longer than it is told, as Redis does on average.
    Exact,
    /// Redis compares whole seconds of the clock, and only once a second.
    WholeSeconds { is_due: bool },
}

impl Timeout {
    /// `last_check` keeps when Redis would last have looked.
    pub(super) fn of_turn(last_check: &mut Beat, cx: &mut Context) -> Self {
        match cx.profile.has(Quirk::TimeoutCheckedOnceASecond) {
            true => Self::WholeSeconds { is_due: cx.every(SECOND, last_check) },
            false => Self::Exact,
        }
    }

    pub(super) fn has_passed(self, last_heard: UnixMillis, cx: &mut Context) -> bool {
        let limit = cx.config.repl_timeout;
        match self {
            Self::Exact => cx.silent_for(last_heard, limit + SECOND),
            Self::WholeSeconds { is_due } => {
                is_due && whole_seconds_since(last_heard, cx) > limit.as_secs() as i64
            }
        }
    }
}

pub(super) fn whole_seconds_since(time: UnixMillis, cx: &Context) -> i64 {
    cx.now.second().0 - time.0.div_euclid(1000)
}
