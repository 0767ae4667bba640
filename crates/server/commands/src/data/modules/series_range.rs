//! `TS.RANGE` and `TS.REVRANGE`.

use std::ops::RangeInclusive;

use lastwrite_base::UnixMillis;
use lastwrite_resp::Args;
use lastwrite_store::{Sample, Series};

use super::buckets::{Aggregator, Buckets, Stamp};
use super::number;
use super::series::{millis, no_series, refusal, reply_sample, times};
use crate::arguments::Keyword;
use crate::{Call, Error, double};

pub(crate) fn range(call: &mut Call) -> Result<(), Error> {
    answer(call, |series, query| query.run(series.range(query.times.clone())))
}

pub(crate) fn revrange(call: &mut Call) -> Result<(), Error> {
    answer(call, |series, query| query.run(series.range(query.times.clone()).rev()))
}

fn answer(
    call: &mut Call,
    run: fn(&Series, &Query) -> Result<Vec<Sample>, Error>,
) -> Result<(), Error> {
    let args = call.args;
    let (series, reply) = call.read_as(args.at(1))?;
    let samples = run(series.ok_or_else(no_series)?, &Query::parse(args)?)?;
    reply.array(samples.len());
    samples.into_iter().for_each(|sample| reply_sample(reply, sample));
    Ok(())
}

struct Query {
    times: RangeInclusive<UnixMillis>,
    /// In order. Empty lets every time through.
    only_times: Vec<i64>,
    values: RangeInclusive<f64>,
    count: usize,
    buckets: Option<Buckets>,
}

impl Query {
    fn parse(args: Args) -> Result<Self, Error> {
        let (values, count) = (f64::MIN..=f64::MAX, usize::MAX);
        let mut query =
            Self { times: times(args)?, only_times: Vec::new(), values, count, buckets: None };
        let (mut rest, mut origin) = (args.skip(4).iter().peekable(), None);
        while let Some(option) = rest.next() {
            match (Keyword::new(option).as_bytes(), &mut query.buckets) {
                // It concerns only compactions.
                (b"LATEST", _) => {}
                (b"FILTER_BY_TS", _) => {
                    let times =
                        std::iter::from_fn(|| rest.next_if(|&time| millis(Some(time)).is_some()));
                    query.only_times = times.filter_map(|time| millis(Some(time))).collect();
                    query.only_times.sort_unstable();
                    if query.only_times.is_empty() {
                        return Err(refusal("FILTER_BY_TS one or more arguments are missing"));
                    }
                }
                (b"FILTER_BY_VALUE", _) => {
                    let mut bound =
                        |cause| rest.next().and_then(double::parse).ok_or_else(|| refusal(cause));
                    query.values = bound("Couldn't parse MIN")?..=bound("Couldn't parse MAX")?;
                }
                (b"COUNT", _) => {
                    let count = number(rest.next()).filter(|&count| count > 0);
                    query.count = count.ok_or_else(|| refusal("Invalid COUNT value"))?;
                }
                (b"ALIGN", _) => origin = Some(alignment(rest.next().unwrap_or_default(), args)?),
                (b"AGGREGATION", buckets) => {
                    *buckets = Some(aggregation(rest.next(), rest.next())?)
                }
                (b"BUCKETTIMESTAMP", Some(buckets)) => buckets.stamp = stamp(rest.next())?,
                (b"EMPTY", Some(buckets)) => buckets.reports_empty = true,
                _ => return Err(Error::Syntax),
            }
        }
        if let Some(origin) = origin {
            let alone = || refusal("ALIGN parameter can only be used with AGGREGATION");
            query.buckets.as_mut().ok_or_else(alone)?.origin = origin;
        }
        Ok(query)
    }

    fn run(&self, samples: impl Iterator<Item = Sample>) -> Result<Vec<Sample>, Error> {
        let wanted = samples.filter(|Sample { time, value }| {
            let is_listed =
                self.only_times.is_empty() || self.only_times.binary_search(&time.0).is_ok();
            is_listed && self.values.contains(value)
        });
        match &self.buckets {
            Some(buckets) => buckets.aggregate(wanted, self.count),
            None => Ok(wanted.take(self.count).collect()),
        }
    }
}

fn alignment(operand: &[u8], args: Args) -> Result<i64, Error> {
    let (time, cause) = match Keyword::new(operand).as_bytes() {
        b"START" | b"-" => {
            (&args[2], "start alignment can only be used with explicit start timestamp")
        }
        b"END" | b"+" => (&args[3], "end alignment can only be used with explicit end timestamp"),
        _ => (operand, "unknown ALIGN parameter"),
    };
    millis(Some(time)).ok_or_else(|| refusal(cause))
}

fn aggregation(name: Option<&[u8]>, width: Option<&[u8]>) -> Result<Buckets, Error> {
    let (name, width_ms) =
        name.zip(number(width)).ok_or_else(|| refusal("Couldn't parse AGGREGATION"))?;
    let aggregator = Aggregator::named(name).ok_or_else(|| refusal("Unknown aggregation type"))?;
    if width_ms <= 0 {
        return Err(refusal("bucketDuration must be greater than zero"));
    }
    Ok(Buckets { aggregator, width_ms, origin: 0, stamp: Stamp::Start, reports_empty: false })
}

fn stamp(operand: Option<&[u8]>) -> Result<Stamp, Error> {
    match Keyword::new(operand.unwrap_or_default()).as_bytes() {
        b"-" | b"LOW" | b"START" => Ok(Stamp::Start),
        b"~" | b"MID" => Ok(Stamp::Middle),
        b"+" | b"HIGH" | b"END" => Ok(Stamp::End),
        _ => Err(refusal("unknown BUCKETTIMESTAMP parameter")),
    }
}
