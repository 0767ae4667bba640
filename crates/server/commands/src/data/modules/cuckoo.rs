//! `CF.*`: cuckoo filters.

use std::num::NonZero;

use lastwrite_resp::{Protocol, Reply};
use lastwrite_store::{Collection, Cuckoo, CuckooOptions, Filter};

use super::filters::{self, Added, not_found};
use super::{number, reply_figures};
use crate::arguments::Keyword;
use crate::{Call, Error};

const DEFAULT_CAPACITY: u64 = 1024;
const DEFAULT_OPTIONS: CuckooOptions = CuckooOptions {
    bucket_size: NonZero::new(2).unwrap(),
    max_moves: NonZero::new(20).unwrap(),
    expansion: 1,
};

fn create_default() -> Result<Cuckoo, Error> {
    Ok(Cuckoo::new(DEFAULT_CAPACITY, DEFAULT_OPTIONS)?)
}

fn add_copy(filter: &mut Cuckoo, item: &[u8]) -> Added {
    filter.add(item).map(|()| true)
}

fn add_new(filter: &mut Cuckoo, item: &[u8]) -> Added {
    if filter.contains(item) { Ok(false) } else { add_copy(filter, item) }
}

pub(crate) fn reserve(call: &mut Call) -> Result<(), Error> {
    let (capacity, mut options) = (filters::capacity(call.args.get(2))?, DEFAULT_OPTIONS);
    let mut rest = call.args.skip(3).iter();
    while let Some(option) = rest.next() {
        let bad =
            |name, range| Error::custom(format!("ERR {name}: value must be in the range {range}"));
        match Keyword::new(option).as_bytes() {
            b"BUCKETSIZE" => {
                let size = number(rest.next()).and_then(NonZero::new);
                options.bucket_size = size.ok_or_else(|| bad("BUCKETSIZE", "[1, 255]"))?;
            }
            b"MAXITERATIONS" => {
                let moves = number(rest.next()).and_then(NonZero::new);
                options.max_moves = moves.ok_or_else(|| bad("MAXITERATIONS", "[1, 65535]"))?;
            }
            b"EXPANSION" => {
                let rounded =
                    |rate: u16| if rate == 0 { Some(0) } else { rate.checked_next_power_of_two() };
                let expansion = number(rest.next()).and_then(rounded);
                options.expansion = expansion.ok_or_else(|| bad("EXPANSION", "[0, 32768]"))?;
            }
            _ => return Err(Error::Syntax),
        }
    }
    filters::reserve(call, "cf.reserve", || Ok(Cuckoo::new(capacity, options)?))
}

pub(crate) fn add(call: &mut Call) -> Result<(), Error> {
    filters::add_one(call, "cf.add", create_default, |filter, item| Ok(add_copy(filter, item)?))
}

pub(crate) fn addnx(call: &mut Call) -> Result<(), Error> {
    filters::add_one(call, "cf.addnx", create_default, |filter, item| Ok(add_new(filter, item)?))
}

pub(crate) fn insert(call: &mut Call) -> Result<(), Error> {
    insert_each(call, "cf.insert", add_copy, |reply, added| match reply.protocol() {
        Protocol::Resp2 => reply_outcome(reply, added),
        Protocol::Resp3 => reply.boolean(added.is_ok()),
    })
}

pub(crate) fn insertnx(call: &mut Call) -> Result<(), Error> {
    insert_each(call, "cf.insertnx", add_new, reply_outcome)
}

fn reply_outcome(reply: &mut Reply, added: Added) {
    reply.integer(added.map_or(-1, i64::from));
}

fn insert_each(
    call: &mut Call,
    event: &'static str,
    add: fn(&mut Cuckoo, &[u8]) -> Added,
    reply_with: fn(&mut Reply, Added),
) -> Result<(), Error> {
    let (mut capacity, mut creates) = (DEFAULT_CAPACITY, true);
    let mut rest = call.args.skip(2).iter();
    while let Some(option) = rest.next() {
        match Keyword::new(option).as_bytes() {
            b"ITEMS" => break,
            b"CAPACITY" => capacity = filters::capacity(rest.next())?,
            b"NOCREATE" => creates = false,
            _ => return Err(Error::Syntax),
        }
    }
    let items = call.args.skip(call.args.len() - rest.len());
    let create =
        || if creates { Ok(Cuckoo::new(capacity, DEFAULT_OPTIONS)?) } else { Err(not_found()) };
    filters::add_each(call, event, items, create, |filter, item, reply| {
        let added = add(filter, item);
        reply_with(reply, added);
        added == Ok(true)
    })
}

pub(crate) fn del(call: &mut Call) -> Result<(), Error> {
    filters::remove(call, "cf.del", Cuckoo::remove)
}

pub(crate) fn count(call: &mut Call) -> Result<(), Error> {
    let item = call.args.at(2);
    filters::count(call, |filter: &Cuckoo| filter.count(item))
}

pub(crate) fn info(call: &mut Call) -> Result<(), Error> {
    let (filter, reply) = call.read_as::<Cuckoo>(call.args.at(1))?;
    let filter = filter.ok_or_else(not_found)?;
    let CuckooOptions { bucket_size, max_moves, expansion } = filter.options();
    let figures = [
        ("Size", filter.footprint() as u64),
        ("Number of buckets", filter.bucket_count() as u64),
        ("Number of filters", filter.layers().len() as u64),
        ("Number of items inserted", filter.item_count()),
        ("Number of items deleted", filter.removed_count()),
        ("Bucket size", bucket_size.get().into()),
        ("Expansion rate", expansion.into()),
        ("Max iterations", max_moves.get().into()),
    ];
    reply.map(figures.len());
    reply_figures(reply, &figures);
    Ok(())
}
