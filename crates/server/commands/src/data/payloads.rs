//! `DUMP` and `RESTORE`: one value, in the encoding of an RDB.

use lastwrite_base::UnixMillis;
use lastwrite_resp::Args;
use lastwrite_store::Entry;

use super::timing::Timing;
use crate::arguments::{Keyword, operand};
use crate::{Call, Error, Topic, integer};

pub(crate) fn dump(call: &mut Call) -> Result<(), Error> {
    let compress = call.settings.compress;
    match call.read_for_reply(call.args.at(1)) {
        (Some(entry), reply) => reply.bulk(lastwrite_format::dump(entry.value(), compress)),
        (None, reply) => reply.null(),
    }
    Ok(())
}

struct Options {
    replaces: bool,
    timing: Timing,
    usage: Option<Usage>,
}

/// How much the key was used where it came from.
#[derive(Clone, Copy)]
enum Usage {
    IdleSeconds(i64),
    /// Means something only under an LFU eviction policy.
    Frequency(u8),
}

impl Options {
    fn parse(args: Args) -> Result<Self, Error> {
        let mut options = Self { replaces: false, timing: Timing::Px, usage: None };
        let mut rest = args.iter();
        while let Some(option) = rest.next() {
            match (Keyword::new(option).as_bytes(), options.usage) {
                (b"REPLACE", _) => options.replaces = true,
                (b"ABSTTL", _) => options.timing = Timing::PxAt,
                (b"IDLETIME", None | Some(Usage::IdleSeconds(_))) => {
                    match integer(operand(&mut rest)?)? {
                        seconds @ 0.. => options.usage = Some(Usage::IdleSeconds(seconds)),
                        _ => return Err(Error::custom("ERR Invalid IDLETIME value, must be >= 0")),
                    }
                }
                (b"FREQ", None | Some(Usage::Frequency(_))) => {
                    match integer(operand(&mut rest)?)? {
                        count @ 0..=255 => options.usage = Some(Usage::Frequency(count as u8)),
                        _ => {
                            return Err(Error::custom(
                                "ERR Invalid FREQ value, must be >= 0 and <= 255",
                            ));
                        }
                    }
                }
                _ => return Err(Error::Syntax),
            }
        }
        Ok(options)
    }

    fn note_usage(&self, entry: &Entry, now: UnixMillis) {
        match self.usage {
            Some(Usage::IdleSeconds(seconds)) => {
                entry.touch(UnixMillis(now.0.saturating_sub(seconds.saturating_mul(1000))));
            }
            Some(Usage::Frequency(count)) => entry.usage().set(now, count),
            None => entry.touch(now),
        }
    }
}

pub(crate) fn restore(call: &mut Call) -> Result<(), Error> {
    let (key, now) = (call.args.at(1), call.now);
    let options = Options::parse(call.args.skip(4))?;
    if !options.replaces && call.write(key).get().is_some() {
        return Err(Error::custom("BUSYKEY Target key name already exists."));
    }
    let ttl = integer(&call.args[2])?;
    if ttl < 0 {
        return Err(Error::custom("ERR Invalid TTL value, must be >= 0"));
    }
    let restored = lastwrite_format::restore(call.args.at(3), call.keyspace.layout());
    let restored = restored.map_err(|error| Error::custom(error.to_string()))?;
    let deadline = match ttl {
        0 => None,
        _ => Some(options.timing.deadline(ttl, now).ok_or(Error::ExpireTime("restore"))?),
    };
    if !deadline.is_some_and(|deadline| call.has_passed(deadline)) {
        let db = call.keyspace.db_mut(call.db);
        options.note_usage(db.set(key, restored.value(), deadline), now);
        if options.replaces {
            call.notify(key, Topic::NEW, "new");
        }
        call.wrote(key, Topic::GENERIC, "restore", 1);
        match deadline {
            Some(deadline) if options.timing == Timing::Px => log_with_deadline(call, deadline),
            _ => call.log(),
        }
    } else if call.keyspace.db(call.db).get(key).is_some() {
        call.delete(key);
    }
    call.reply.ok();
    Ok(())
}

fn log_with_deadline(call: &mut Call, deadline: UnixMillis) {
    let mut digits = itoa::Buffer::new();
    let mut args: Vec<_> = call.args.iter().chain([b"ABSTTL".as_slice()]).collect();
    args[2] = digits.format(deadline.0).as_bytes();
    call.log_as(&args);
}
