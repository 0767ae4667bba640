//! The arguments of the commands that name `FIELDS count field...`.

use lastwrite_base::UnixMillis;
use lastwrite_resp::{Args, parse_i64};
use lastwrite_store::Hash;

use crate::arguments::Keyword;
use crate::data::timing::Timing;
use crate::error::excerpt;
use crate::{Call, Error, Expiry, integer};

/// Redis takes no later deadline from a client.
const LATEST_FROM_A_CLIENT: UnixMillis = UnixMillis((1 << 46) - 1);

/// Reads a command that has nothing but its key and its fields.
pub(super) fn only_fields(args: Args<'_>, expiry: Expiry) -> Result<Args<'_>, Error> {
    let refuse = |text| Err(Error::custom(text));
    match parse_i64(&args[3]) {
        // Valkey takes any word here, and logs it.
        _ if !args[2].eq_ignore_ascii_case(b"FIELDS") && expiry != Expiry::Ignore => {
            refuse("ERR Mandatory argument FIELDS is missing or not at the right position")
        }
        None | Some(..1) => refuse("ERR Number of fields must be a positive integer"),
        Some(count) if count as usize == args.len() - 4 => Ok(args.skip(4)),
        Some(_) => refuse("ERR The `numfields` parameter must match the number of arguments"),
    }
}

/// Reads fields of `width` words each, and the options that may stand on either side of them.
/// `option` takes its operands from what follows it, and says whether it knows the word.
pub(super) fn fields_and_options<'a>(
    args: Args<'a>,
    width: usize,
    bad_count: &str,
    mut option: impl FnMut(&[u8], &mut dyn Iterator<Item = &'a [u8]>) -> Result<bool, Error>,
) -> Result<Vec<&'a [u8]>, Error> {
    let refuse = |text: &str| Err(Error::custom(format!("ERR {text}")));
    let (mut fields, mut rest) = (Vec::new(), args.iter());
    while let Some(word) = rest.next() {
        match Keyword::new(word).as_bytes() {
            b"FIELDS" if !fields.is_empty() => {
                return refuse("FIELDS keyword specified multiple times");
            }
            b"FIELDS" if rest.len() < 2 => {
                return refuse("FIELDS requires at least numfields and one field argument");
            }
            b"FIELDS" => match rest.next().and_then(parse_i64) {
                None | Some(..1) => return refuse(bad_count),
                Some(count) if count as usize > rest.len() / width => {
                    return refuse("wrong number of arguments");
                }
                Some(count) => fields.extend(rest.by_ref().take(count as usize * width)),
            },
            name if option(name, &mut rest)? => {}
            _ => return refuse(&format!("unknown argument: {}", excerpt(word, word.len()))),
        }
    }
    if fields.is_empty() { refuse("missing FIELDS argument") } else { Ok(fields) }
}

/// What an option of `HGETEX` or `HSETEX` does to the deadlines.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lifetime {
    Keep,
    Forever,
    Until(UnixMillis),
}

/// Reads the times that one command is given.
#[derive(Clone, Copy)]
pub(super) struct Clock {
    now: UnixMillis,
    latest: UnixMillis,
    command: &'static str,
}

impl Clock {
    pub(super) fn of(call: &Call, command: &'static str) -> Self {
        // Valkey's log may have later ones.
        let is_logged = call.expiry == Expiry::Ignore;
        let latest = if is_logged { Hash::LATEST_DEADLINE } else { LATEST_FROM_A_CLIENT };
        Self { now: call.now, latest, command }
    }

    pub(super) fn deadline(self, timing: Timing, amount: &[u8]) -> Result<UnixMillis, Error> {
        let amount @ 0.. = integer(amount)? else {
            return Err(Error::custom("ERR invalid expire time, must be >= 0"));
        };
        match timing.deadline(amount, self.now).filter(|it| (0..=self.latest.0).contains(&it.0)) {
            Some(deadline) => Ok(deadline),
            None if self.latest == LATEST_FROM_A_CLIENT => Err(Error::ExpireTime(self.command)),
            None => Err(Error::Unsupported("a field's deadline beyond the year 10889")),
        }
    }

    /// Fills `choice` if `name` is a time's unit or the word that stands for `other`.
    pub(super) fn choose(
        self,
        name: &[u8],
        rest: &mut dyn Iterator<Item = &[u8]>,
        (word, other): (&str, Lifetime),
        choice: &mut Option<Lifetime>,
    ) -> Result<bool, Error> {
        let timing = Timing::named(name);
        if timing.is_none() && name != word.as_bytes() {
            return Ok(false);
        } else if choice.is_some() {
            let options = format!("EX, PX, EXAT, PXAT or {word}");
            return Err(Error::custom(format!(
                "ERR Only one of {options} arguments can be specified"
            )));
        }
        *choice = Some(match timing {
            None => other,
            Some(timing) => {
                let amount = rest.next().ok_or_else(|| Error::custom("ERR missing expire time"))?;
                Lifetime::Until(self.deadline(timing, amount)?)
            }
        });
        Ok(true)
    }
}
