//! `BF.*`: scalable Bloom filters.

use std::num::NonZero;

use lastwrite_resp::{Args, Protocol};
use lastwrite_store::{Bloom, Collection, Filter, NoRoom, Shape};

use super::filters::{self, not_found, reply_added};
use super::number;
use crate::arguments::Keyword;
use crate::{Call, Error};

const DEFAULT_CAPACITY: u64 = 100;
const DEFAULT_ERROR_RATE: f64 = 0.01;
const DEFAULT_EXPANSION: u16 = 2;

/// What `EXPANSION` and `NONSCALING` ask for.
#[derive(Default)]
struct Growth {
    expansion: Option<u16>,
    is_fixed: bool,
}

impl Growth {
    fn parse_option<'a>(
        &mut self,
        option: &[u8],
        rest: &mut impl Iterator<Item = &'a [u8]>,
    ) -> Result<(), Error> {
        match option {
            b"NONSCALING" => self.is_fixed = true,
            b"EXPANSION" => {
                let expansion = number(rest.next()).filter(|&expansion| expansion <= 1 << 15);
                self.expansion = Some(expansion.ok_or_else(|| Error::custom("ERR bad expansion"))?);
            }
            _ => return Err(Error::Syntax),
        }
        if self.is_fixed && self.expansion > Some(0) {
            return Err(Error::custom("ERR Nonscaling filters cannot expand"));
        }
        Ok(())
    }

    fn create(&self, shape: Shape) -> Result<Bloom, Error> {
        let expansion = NonZero::new(self.expansion.unwrap_or(DEFAULT_EXPANSION));
        Ok(Bloom::new(shape, expansion.filter(|_| !self.is_fixed))?)
    }
}

fn create_default() -> Result<Bloom, Error> {
    Growth::default().create(Shape::new(DEFAULT_CAPACITY, DEFAULT_ERROR_RATE))
}

fn add_item(filter: &mut Bloom, item: &[u8]) -> Result<bool, Error> {
    filter.add(item).map_err(|cause| match (cause, filter.expansion()) {
        (NoRoom::Full, None) => Error::custom("ERR non scaling filter is full"),
        _ => cause.into(),
    })
}

pub(crate) fn reserve(call: &mut Call) -> Result<(), Error> {
    let (shape, mut growth) = (filters::shape(call.args)?, Growth::default());
    let mut rest = call.args.skip(4).iter();
    while let Some(option) = rest.next() {
        growth.parse_option(Keyword::new(option).as_bytes(), &mut rest)?;
    }
    filters::reserve(call, "bf.reserve", || growth.create(shape))
}

pub(crate) fn add(call: &mut Call) -> Result<(), Error> {
    filters::add_one(call, "bf.add", create_default, add_item)
}

pub(crate) fn madd(call: &mut Call) -> Result<(), Error> {
    add_each(call, "bf.madd", call.args.skip(2), create_default)
}

pub(crate) fn insert(call: &mut Call) -> Result<(), Error> {
    let (mut capacity, mut error_rate) = (DEFAULT_CAPACITY, DEFAULT_ERROR_RATE);
    let (mut growth, mut creates) = (Growth::default(), true);
    let mut rest = call.args.skip(2).iter();
    while let Some(option) = rest.next() {
        match Keyword::new(option).as_bytes() {
            b"ITEMS" => break,
            b"CAPACITY" => capacity = filters::capacity(rest.next())?,
            b"ERROR" => error_rate = filters::error_rate(rest.next())?,
            b"NOCREATE" => creates = false,
            other => growth.parse_option(other, &mut rest)?,
        }
    }
    let create =
        || if creates { growth.create(Shape::new(capacity, error_rate)) } else { Err(not_found()) };
    add_each(call, "bf.insert", call.args.skip(call.args.len() - rest.len()), create)
}

fn add_each(
    call: &mut Call,
    event: &'static str,
    items: Args,
    create: impl FnOnce() -> Result<Bloom, Error>,
) -> Result<(), Error> {
    filters::add_each(call, event, items, create, |filter, item, reply| {
        reply_added(reply, add_item(filter, item))
    })
}

pub(crate) fn card(call: &mut Call) -> Result<(), Error> {
    filters::count(call, Bloom::item_count)
}

pub(crate) fn info(call: &mut Call) -> Result<(), Error> {
    if call.args.len() > 3 {
        return Err(Error::Arity("bf.info"));
    }
    let only = call.args.get(2);
    let (filter, reply) = call.read_as::<Bloom>(call.args.at(1))?;
    let filter = filter.ok_or_else(not_found)?;
    let mut figures = vec![
        ("CAPACITY", "Capacity", Some(filter.capacity())),
        ("SIZE", "Size", Some(filter.footprint() as u64)),
        ("FILTERS", "Number of filters", Some(filter.layers().len() as u64)),
        ("ITEMS", "Number of items inserted", Some(filter.item_count())),
        ("EXPANSION", "Expansion rate", filter.expansion().map(|rate| rate.get().into())),
    ];
    figures.retain(|(option, ..)| {
        only.is_none_or(|only| only.eq_ignore_ascii_case(option.as_bytes()))
    });
    if figures.is_empty() {
        return Err(Error::custom("ERR Invalid information value"));
    }
    let is_named = only.is_none() || reply.protocol() == Protocol::Resp3;
    if is_named {
        reply.map(figures.len())
    } else {
        reply.array(1)
    }
    for (_, name, figure) in figures {
        if is_named {
            reply.simple(name);
        }
        match figure {
            Some(figure) => reply.integer(figure as i64),
            None => reply.null(),
        }
    }
    Ok(())
}
