//! `CBF.*`: counting Bloom filters. They cannot grow, so each is reserved at a chosen size.

use lastwrite_store::{Collection, CountingBloom};

use super::filters::{self, not_found, reply_added};
use super::reply_figures;
use crate::{Call, Error};

fn add_item(filter: &mut CountingBloom, item: &[u8]) -> Result<bool, Error> {
    filter.add(item)?;
    Ok(true)
}

pub(crate) fn reserve(call: &mut Call) -> Result<(), Error> {
    let shape = filters::shape(call.args)?;
    filters::reserve(call, "cbf.reserve", || Ok(CountingBloom::new(shape)?))
}

pub(crate) fn add(call: &mut Call) -> Result<(), Error> {
    filters::add_one(call, "cbf.add", || Err(not_found()), add_item)
}

pub(crate) fn madd(call: &mut Call) -> Result<(), Error> {
    filters::add_each(
        call,
        "cbf.madd",
        call.args.skip(2),
        || Err(not_found()),
        |filter, item, reply| reply_added(reply, add_item(filter, item)),
    )
}

pub(crate) fn del(call: &mut Call) -> Result<(), Error> {
    filters::remove(call, "cbf.del", CountingBloom::remove)
}

pub(crate) fn count(call: &mut Call) -> Result<(), Error> {
    let item = call.args.at(2);
    filters::count(call, |filter: &CountingBloom| filter.count(item))
}

pub(crate) fn info(call: &mut Call) -> Result<(), Error> {
    let (filter, reply) = call.read_as::<CountingBloom>(call.args.at(1))?;
    let filter = filter.ok_or_else(not_found)?;
    let figures = [
        ("Capacity", filter.capacity()),
        ("Size", filter.footprint() as u64),
        ("Number of items inserted", filter.item_count()),
    ];
    reply.map(figures.len());
    reply_figures(reply, &figures);
    Ok(())
}
