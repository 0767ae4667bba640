//! Times, sizes and counts, as scenarios write them.

use std::ops::RangeInclusive;
use std::time::Duration;

use jiff::SignedDuration;
use jiff::fmt::friendly::SpanParser;
use lastwrite_config::parse_memory;

use super::error::{Problem, quoted};
use super::raw::{Amount, Located, Text};
use crate::{CountRange, limits};

type Bounds = RangeInclusive<Duration>;

pub(super) fn time(text: &Text, bounds: Bounds) -> Result<Duration, Problem> {
    bounded(text, signed(text, text)?, &bounds)
}

pub(super) fn time_or(
    text: &Option<Text>,
    default: Duration,
    bounds: Bounds,
) -> Result<Duration, Problem> {
    text.as_ref().map_or(Ok(default), |text| time(text, bounds))
}

/// A time within the run.
pub(super) fn moment(text: &Text, duration: Duration) -> Result<Duration, Problem> {
    no_later_than(duration, time(text, limits::OFFSET)?, text)
}

pub(super) fn no_later_than(
    duration: Duration,
    moment: Duration,
    place: &Text,
) -> Result<Duration, Problem> {
    if moment > duration {
        return Err(place.problem(format!("{moment:?} is past the duration of {duration:?}")));
    }
    Ok(moment)
}

/// `"2ms"` or `"1ms..3ms"`.
pub(super) fn time_range(text: &Text, bounds: Bounds) -> Result<Bounds, Problem> {
    let (low, high) = text.split_once("..").unwrap_or((text, text));
    let low = bounded(text, signed(text, low)?, &bounds)?;
    let high = bounded(text, signed(text, high)?, &bounds)?;
    if low > high {
        return Err(text.problem("the range ends before it starts"));
    }
    Ok(low..=high)
}

pub(super) fn clock_step_ms(text: &Text) -> Result<i64, Problem> {
    let step = signed(text, text)?;
    let size = SignedDuration::try_from(step.unsigned_abs()).unwrap_or(SignedDuration::MAX);
    bounded(text, size, &limits::CLOCK_STEP)?;
    Ok(step.as_millis() as i64)
}

fn signed(place: &Text, text: &str) -> Result<SignedDuration, Problem> {
    // The parser would take the comma of "1,500ms" for a decimal point.
    let parsed = SpanParser::new().parse_duration(text.trim()).ok().filter(|_| !text.contains(','));
    parsed.ok_or_else(|| {
        let problem = place.problem(format!("{} is not a time", quoted(text)));
        problem.help("write a number and a unit (us, ms, s, m or h), such as \"3.5s\"")
    })
}

fn bounded(place: &Text, time: SignedDuration, bounds: &Bounds) -> Result<Duration, Problem> {
    Duration::try_from(time).ok().filter(|time| bounds.contains(time)).ok_or_else(|| {
        let [min, max] = [bounds.start(), bounds.end()]
            .map(|limit| SignedDuration::try_from(*limit).unwrap_or(SignedDuration::MAX));
        place.problem(format!("{} is outside the limits of {min:#} to {max:#}", quoted(place)))
    })
}

/// A number of bytes, with the units of redis.conf.
pub(super) fn size(amount: &Located<Amount>, bounds: RangeInclusive<u64>) -> Result<u64, Problem> {
    let bytes = match &**amount {
        Amount::Number(bytes) => *bytes,
        Amount::Text(text) => parse_memory(text.trim().as_bytes()).ok_or_else(|| {
            let problem = amount.problem(format!("{} is not a size", quoted(text)));
            problem.help("write a whole number, alone or with k, kb, m, mb, g or gb")
        })?,
    };
    if !bounds.contains(&bytes) {
        let (min, max) = bounds.into_inner();
        return Err(
            amount.problem(format!("{bytes} is outside the limits of {min} to {max} bytes"))
        );
    }
    Ok(bytes)
}

/// `3`, `"1..400"`, `"1.."` or `"..400"`.
pub(super) fn count_range(amount: &Located<Amount>) -> Result<CountRange, Problem> {
    let text = match &**amount {
        Amount::Number(count) => return Ok(CountRange { min: *count, max: Some(*count) }),
        Amount::Text(text) => text,
    };
    let malformed = || {
        let problem = amount.problem(format!("{} is not a count or a range", quoted(text)));
        problem.help("write a whole number, or an inclusive range such as \"1..400\" or \"1..\"")
    };
    let bound = |text: &str| match text.trim() {
        "" => Ok(None),
        digits => digits.parse().map(Some).map_err(|_| malformed()),
    };
    let (low, high) = text.split_once("..").unwrap_or((text, text));
    match (bound(low)?, bound(high)?) {
        (None, None) => Err(malformed()),
        (Some(min), Some(max)) if min > max => {
            Err(amount.problem("the range ends before it starts"))
        }
        (min, max) => Ok(CountRange { min: min.unwrap_or(0), max }),
    }
}
