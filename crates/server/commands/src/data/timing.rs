//! The four ways in which a command gives a time.

use lastwrite_base::UnixMillis;

use crate::{Error, integer};

/// Named after the options of `SET`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Timing {
    /// Seconds from now.
    Ex,
    /// Milliseconds from now.
    Px,
    /// Unix seconds.
    ExAt,
    /// Unix milliseconds.
    PxAt,
}

impl Timing {
    pub(super) fn named(keyword: &[u8]) -> Option<Self> {
        match keyword {
            b"EX" => Some(Self::Ex),
            b"PX" => Some(Self::Px),
            b"EXAT" => Some(Self::ExAt),
            b"PXAT" => Some(Self::PxAt),
            _ => None,
        }
    }

    fn unit_ms(self) -> i64 {
        match self {
            Self::Ex | Self::ExAt => 1000,
            Self::Px | Self::PxAt => 1,
        }
    }

    fn origin(self, now: UnixMillis) -> i64 {
        match self {
            Self::Ex | Self::Px => now.0,
            Self::ExAt | Self::PxAt => 0,
        }
    }

    /// `None` on overflow.
    pub(super) fn deadline(self, amount: i64, now: UnixMillis) -> Option<UnixMillis> {
        amount.checked_mul(self.unit_ms())?.checked_add(self.origin(now)).map(UnixMillis)
    }

    /// The deadline that an argument gives, which must be above zero.
    pub(super) fn parse(
        self,
        argument: &[u8],
        now: UnixMillis,
        command: &'static str,
    ) -> Result<UnixMillis, Error> {
        let amount = integer(argument)?;
        self.deadline(amount, now).filter(|_| amount > 0).ok_or(Error::ExpireTime(command))
    }

    fn millis_until(self, deadline: UnixMillis, now: UnixMillis) -> i64 {
        deadline.0.saturating_sub(self.origin(now)).max(0)
    }

    /// A deadline in this form, to the nearest unit and never below zero.
    pub(super) fn express(self, deadline: UnixMillis, now: UnixMillis) -> i64 {
        let (millis, unit) = (self.millis_until(deadline, now), self.unit_ms());
        millis / unit + i64::from(millis % unit * 2 >= unit)
    }

    /// Like `express`, as Redis rounds the deadlines of fields.
    pub(super) fn express_rounded_up(self, deadline: UnixMillis, now: UnixMillis) -> i64 {
        let (millis, unit) = (self.millis_until(deadline, now), self.unit_ms());
        millis / unit + i64::from(millis % unit > 0)
    }
}

/// What an option of `SET` or `GETEX` does to the key's deadline.
#[derive(Clone, Copy)]
pub(super) enum Lifetime<'a> {
    Keep,
    Forever,
    Until(Timing, &'a [u8]),
}

impl Lifetime<'_> {
    /// Fills `choice`. An option may be repeated, but not mixed with another.
    pub(super) fn choose(self, choice: &mut Option<Self>) -> Result<(), Error> {
        match (choice.replace(self), self) {
            (None, _) | (Some(Self::Keep), Self::Keep) | (Some(Self::Forever), Self::Forever) => {
                Ok(())
            }
            (Some(Self::Until(earlier, _)), Self::Until(later, _)) if earlier == later => Ok(()),
            _ => Err(Error::Syntax),
        }
    }
}
