//! `TS.*`: creating, changing and describing time series.

use std::ops::RangeInclusive;

use lastwrite_base::UnixMillis;
use lastwrite_resp::{Args, DoubleText, Protocol, Reply};
use lastwrite_store::{Collection, DuplicatePolicy, Rejection, Sample, Series, SeriesOptions};

use super::{edit_or_create, number, reply_figures};
use crate::arguments::Keyword;
use crate::{Call, Error, Topic, double};

pub(super) fn refusal(cause: &str) -> Error {
    Error::custom(format!("ERR TSDB: {cause}"))
}

pub(super) fn no_series() -> Error {
    refusal("the key does not exist")
}

impl From<Rejection> for Error {
    fn from(rejection: Rejection) -> Self {
        refusal(match rejection {
            Rejection::TooOld => "Timestamp is older than retention",
            Rejection::Duplicate => {
                "Error at upsert, update is not supported when DUPLICATE_POLICY is set to BLOCK mode"
            }
            Rejection::Overflow => "the sum is too large",
        })
    }
}

/// A time or a length of time.
pub(super) fn millis(operand: Option<&[u8]>) -> Option<i64> {
    number(operand).filter(|&millis| millis >= 0)
}

/// From `key from to`.
pub(super) fn times(args: Args) -> Result<RangeInclusive<UnixMillis>, Error> {
    let from = if &args[2] == b"-" { Some(0) } else { millis(args.get(2)) };
    let to = if &args[3] == b"+" { Some(i64::MAX) } else { millis(args.get(3)) };
    let from = from.ok_or_else(|| refusal("wrong fromTimestamp"))?;
    Ok(UnixMillis(from)..=UnixMillis(to.ok_or_else(|| refusal("wrong toTimestamp"))?))
}

fn sample(time: &[u8], value: &[u8], now: UnixMillis) -> Result<Sample, Error> {
    let value = double::parse(value).filter(|value| value.is_finite());
    let value = value.ok_or_else(|| refusal("invalid value"))?;
    match if time == b"*" { Some(now.0) } else { number(Some(time)) } {
        Some(time @ 0..) => Ok(Sample { time: UnixMillis(time), value }),
        Some(_) => Err(refusal("invalid timestamp, must be a nonnegative integer")),
        None => Err(refusal("invalid timestamp")),
    }
}

/// Those of a new series, and `ON_DUPLICATE`.
fn options(args: Args) -> Result<(SeriesOptions, Option<DuplicatePolicy>), Error> {
    let (mut options, mut on_duplicate) = (SeriesOptions::default(), None);
    let policy = |name: Option<&[u8]>| {
        name.and_then(DuplicatePolicy::named).ok_or_else(|| refusal("Unknown DUPLICATE_POLICY"))
    };
    let mut rest = args.iter();
    while let Some(option) = rest.next() {
        match Keyword::new(option).as_bytes() {
            b"RETENTION" => {
                options.retention_ms =
                    millis(rest.next()).ok_or_else(|| refusal("Couldn't parse RETENTION"))?;
            }
            b"DUPLICATE_POLICY" => options.duplicates = policy(rest.next())?,
            b"ON_DUPLICATE" => on_duplicate = Some(policy(rest.next())?),
            b"LABELS" => {
                while let Some(name) = rest.next() {
                    let value = rest.next().ok_or_else(|| refusal("Couldn't parse LABELS"))?;
                    options.labels.push([name.to_vec(), value.to_vec()]);
                }
            }
            // Samples are stored in one way, whatever these ask.
            b"UNCOMPRESSED" => {}
            b"ENCODING" => match Keyword::new(rest.next().unwrap_or_default()).as_bytes() {
                b"COMPRESSED" | b"UNCOMPRESSED" => {}
                _ => return Err(refusal("unknown ENCODING parameter")),
            },
            b"CHUNK_SIZE" => {
                _ = number::<u32>(rest.next())
                    .ok_or_else(|| refusal("Couldn't parse CHUNK_SIZE"))?
            }
            _ => return Err(Error::Syntax),
        }
    }
    Ok((options, on_duplicate))
}

pub(crate) fn create(call: &mut Call) -> Result<(), Error> {
    let key = call.args.at(1);
    let (options, None) = options(call.args.skip(2))? else { return Err(Error::Syntax) };
    if call.write(key).get().is_some() {
        return Err(refusal("key already exists"));
    }
    call.store(key, Series::new(options), Topic::MODULE, "ts.create");
    call.log();
    call.reply.ok();
    Ok(())
}

pub(crate) fn add(call: &mut Call) -> Result<(), Error> {
    let args = call.args;
    let sample = sample(&args[2], &args[3], call.now)?;
    let (options, on_duplicate) = options(args.skip(4))?;
    edit_or_create(
        call,
        || Ok(Series::new(options)),
        |series, _| series.add(sample, on_duplicate.unwrap_or(series.options().duplicates)),
    )??;
    call.wrote(&args[1], Topic::MODULE, "ts.add", 1);
    let (mut logged, mut time) = (args.iter().collect::<Vec<_>>(), itoa::Buffer::new());
    logged[2] = time.format(sample.time.0).as_bytes();
    call.log_as(&logged);
    call.reply.integer(sample.time.0);
    Ok(())
}

/// Each sample succeeds or fails by itself, and only those that succeed are logged.
pub(crate) fn madd(call: &mut Call) -> Result<(), Error> {
    let args: Vec<_> = call.args.iter().collect();
    let (triples, []) = args[1..].as_chunks() else { return Err(Error::Arity("ts.madd")) };
    let (mut logged, now) = (vec![args[0]], call.now.0.to_string());
    call.reply.array(triples.len());
    for &[key, time, value] in triples {
        match sample(time, value, call.now).and_then(|sample| add_to_existing(call, key, sample)) {
            Ok(()) => logged.extend([key, if time == b"*" { now.as_bytes() } else { time }, value]),
            Err(error) => call.reply.error(error),
        }
    }
    if logged.len() > 1 {
        call.log_as(&logged);
    }
    Ok(())
}

fn add_to_existing(call: &mut Call, key: &[u8], sample: Sample) -> Result<(), Error> {
    let add = |series: &mut Series, _: &mut Reply| series.add(sample, series.options().duplicates);
    call.edit(key, add)?.ok_or_else(no_series)??;
    call.wrote(key, Topic::MODULE, "ts.add", 1);
    call.reply.integer(sample.time.0);
    Ok(())
}

pub(crate) fn del(call: &mut Call) -> Result<(), Error> {
    let (key, times) = (call.args.at(1), times(call.args)?);
    let removed =
        call.edit(key, |series: &mut Series, _| series.remove(times))?.ok_or_else(no_series)?;
    if removed > 0 {
        call.wrote(key, Topic::MODULE, "ts.del", removed);
        call.log();
    }
    call.reply_count(removed);
    Ok(())
}

pub(crate) fn get(call: &mut Call) -> Result<(), Error> {
    // `LATEST` concerns only compactions.
    if call.args.len() > 3
        || call.args.get(2).is_some_and(|word| !word.eq_ignore_ascii_case(b"LATEST"))
    {
        return Err(Error::Syntax);
    }
    let (series, reply) = call.read_as::<Series>(call.args.at(1))?;
    match series.ok_or_else(no_series)?.newest() {
        Some(sample) => reply_sample(reply, sample),
        None => reply.array(0),
    }
    Ok(())
}

pub(super) fn reply_sample(reply: &mut Reply, Sample { time, value }: Sample) {
    reply.array(2);
    reply.integer(time.0);
    match reply.protocol() {
        Protocol::Resp2 if value.is_nan() => reply.simple("NaN"),
        Protocol::Resp2 => reply.simple(&String::from_utf8_lossy(DoubleText::new(value).as_ref())),
        Protocol::Resp3 => reply.double(value),
    }
}

pub(crate) fn info(call: &mut Call) -> Result<(), Error> {
    let (series, reply) = call.read_as::<Series>(call.args.at(1))?;
    let series = series.ok_or_else(no_series)?;
    let SeriesOptions { retention_ms, duplicates, labels } = series.options();
    let time = |sample: Option<Sample>| sample.map_or(0, |sample| sample.time.0.cast_unsigned());
    let figures = [
        ("totalSamples", series.sample_count() as u64),
        ("memoryUsage", series.footprint() as u64),
        ("firstTimestamp", time(series.oldest())),
        ("lastTimestamp", time(series.newest())),
        ("retentionTime", retention_ms.cast_unsigned()),
        ("chunkCount", series.chunks().len() as u64),
        ("chunkSize", Series::CHUNK_SIZE as u64),
    ];
    reply.map(figures.len() + 5);
    reply_figures(reply, &figures);
    let words = ["chunkType", "uncompressed", "duplicatePolicy", duplicates.name(), "labels"];
    words.into_iter().for_each(|word| reply.simple(word));
    reply_labels(reply, labels);
    reply.simple("sourceKey");
    reply.null();
    reply.simple("rules");
    reply.map(0);
    Ok(())
}

fn reply_labels(reply: &mut Reply, labels: &[[Vec<u8>; 2]]) {
    let in_pairs = reply.protocol() == Protocol::Resp2;
    if in_pairs {
        reply.array(labels.len())
    } else {
        reply.map(labels.len())
    }
    for label in labels {
        if in_pairs {
            reply.array(2);
        }
        label.iter().for_each(|text| reply.bulk(text));
    }
}
