//! How many random elements `HRANDFIELD`, `SRANDMEMBER` and `ZRANDMEMBER` give.

use lastwrite_resp::Args;
use lastwrite_store::Collection;

use crate::arguments::negatable;
use crate::{Error, Settings};

/// About what the protocol adds to each element.
const FRAMING_LEN: usize = 16;

#[derive(Clone, Copy)]
pub(crate) enum Count {
    /// Up to this many, all different.
    Distinct(usize),
    /// Exactly this many, each drawn from the whole.
    Repeating(usize),
}

impl Count {
    pub(crate) fn parse(argument: &[u8]) -> Result<Self, Error> {
        let size = |count: i64| count.unsigned_abs().try_into().unwrap_or(usize::MAX);
        match negatable(argument)? {
            count @ 0.. => Ok(Self::Distinct(size(count))),
            count => Ok(Self::Repeating(size(count))),
        }
    }

    /// Reads `count [OPTION]`, and says whether the option that doubles the reply is there.
    pub(crate) fn parse_with(args: Args, option: &str) -> Result<(Self, bool), Error> {
        let count @ (Self::Distinct(size) | Self::Repeating(size)) = Self::parse(&args[0])?;
        match args.len() {
            1 => Ok((count, false)),
            2 if !args[1].eq_ignore_ascii_case(option.as_bytes()) => Err(Error::Syntax),
            2 if size as u64 > i64::MAX as u64 / 2 => {
                Err(Error::custom("ERR value is out of range"))
            }
            2 => Ok((count, true)),
            _ => Err(Error::Syntax),
        }
    }

    /// Refuses a count whose reply would exhaust the memory, as it does Redis's.
    pub(crate) fn check(
        self,
        from: Option<&impl Collection>,
        settings: &Settings,
    ) -> Result<Self, Error> {
        let Some(from) = from else { return Ok(self) };
        let mean_len = from.footprint() / from.element_count() + FRAMING_LEN;
        match self {
            Self::Repeating(count) if count > settings.max_bulk_len / mean_len => {
                Err(Error::custom(
                    "ERR value is out of range, the reply would exceed proto-max-bulk-len",
                ))
            }
            _ => Ok(self),
        }
    }
}
