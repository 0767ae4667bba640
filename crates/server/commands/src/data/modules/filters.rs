//! What the commands of every filter have in common.

use lastwrite_format::Restored;
use lastwrite_resp::{Args, Reply};
use lastwrite_store::{Filter, Layer, NoRoom, Shape, Value};

use super::{edit_or_create, number};
use crate::{Call, Error, Topic, double, integer};

/// Whether adding an item changed the filter.
pub(super) type Added = Result<bool, NoRoom>;

impl From<NoRoom> for Error {
    fn from(cause: NoRoom) -> Self {
        match cause {
            NoRoom::Full => Self::custom("ERR filter is full"),
            NoRoom::TooLarge => {
                let limit = Layer::MAX_TOTAL_LEN >> 20;
                Self::custom(format!("ERR filter would exceed the limit of {limit} MiB"))
            }
        }
    }
}

pub(super) fn not_found() -> Error {
    Error::custom("ERR not found")
}

pub(super) fn error_rate(operand: Option<&[u8]>) -> Result<f64, Error> {
    match operand.and_then(double::parse) {
        Some(rate) if rate > 0.0 && rate < 1.0 => Ok(rate),
        Some(_) => Err(Error::custom("ERR (0 < error rate range < 1)")),
        None => Err(Error::custom("ERR bad error rate")),
    }
}

pub(super) fn capacity(operand: Option<&[u8]>) -> Result<u64, Error> {
    match number::<i64>(operand) {
        Some(capacity @ 1..) => Ok(capacity.cast_unsigned()),
        Some(_) => Err(Error::custom("ERR (capacity should be larger than 0)")),
        None => Err(Error::custom("ERR bad capacity")),
    }
}

/// From `key error_rate capacity`.
pub(super) fn shape(args: Args) -> Result<Shape, Error> {
    let error_rate = error_rate(args.get(2))?;
    Ok(Shape::new(capacity(args.get(3))?, error_rate))
}

/// Gives a filter to a key that must be free.
pub(super) fn reserve<T: Filter>(
    call: &mut Call,
    event: &'static str,
    create: impl FnOnce() -> Result<T, Error>,
) -> Result<(), Error> {
    let (key, now) = (call.args.at(1), call.now);
    let cell = call.write(key);
    if let Some(entry) = cell.get() {
        entry.get::<T>()?;
        return Err(Error::custom("ERR item exists"));
    }
    cell.set_object(create()?.into(), None).touch(now);
    finish(call, event, 1);
    call.reply.ok();
    Ok(())
}

/// Adds the item that follows the key.
pub(super) fn add_one<T: Filter>(
    call: &mut Call,
    event: &'static str,
    create: impl FnOnce() -> Result<T, Error>,
    add: impl FnOnce(&mut T, &[u8]) -> Result<bool, Error>,
) -> Result<(), Error> {
    let item = call.args.at(2);
    let added = edit_or_create(call, create, |filter, _| add(filter, item))??;
    finish(call, event, added.into());
    call.reply.boolean(added);
    Ok(())
}

/// Adds several items. `add` replies for each, and says whether it changed the filter.
pub(super) fn add_each<T: Filter>(
    call: &mut Call,
    event: &'static str,
    items: Args,
    create: impl FnOnce() -> Result<T, Error>,
    add: impl Fn(&mut T, &[u8], &mut Reply) -> bool,
) -> Result<(), Error> {
    if items.is_empty() {
        return Err(Error::Arity(event));
    }
    let changes = edit_or_create(call, create, |filter, reply| {
        reply.array(items.len());
        items.iter().filter(|item| add(filter, item, reply)).count()
    })?;
    finish(call, event, changes);
    Ok(())
}

/// Replies for one of several items, and says whether it was added.
pub(super) fn reply_added(reply: &mut Reply, added: Result<bool, Error>) -> bool {
    match &added {
        Ok(added) => reply.boolean(*added),
        Err(error) => reply.error(error),
    }
    added == Ok(true)
}

pub(super) fn remove<T: Filter>(
    call: &mut Call,
    event: &'static str,
    remove: fn(&mut T, &[u8]) -> bool,
) -> Result<(), Error> {
    let (key, item) = (call.args.at(1), call.args.at(2));
    let removed = call.edit(key, |filter, _| remove(filter, item))?.ok_or_else(not_found)?;
    finish(call, event, removed.into());
    call.reply.boolean(removed);
    Ok(())
}

fn finish(call: &mut Call, event: &'static str, changes: usize) {
    if changes > 0 {
        call.wrote(call.args.at(1), Topic::MODULE, event, changes);
        call.log();
    }
}

/// Replies with a figure, which is zero if there is no filter.
pub(super) fn count<T: Filter>(
    call: &mut Call,
    count: impl FnOnce(&T) -> u64,
) -> Result<(), Error> {
    let (filter, reply) = call.read_as(call.args.at(1))?;
    reply.integer(filter.map_or(0, count) as i64);
    Ok(())
}

pub(crate) fn exists<T: Filter>(call: &mut Call) -> Result<(), Error> {
    let item = call.args.at(2);
    let (filter, reply) = call.read_as::<T>(call.args.at(1))?;
    reply.boolean(filter.is_some_and(|filter| filter.contains(item)));
    Ok(())
}

pub(crate) fn mexists<T: Filter>(call: &mut Call) -> Result<(), Error> {
    let items = call.args.skip(2);
    let (filter, reply) = call.read_as::<T>(call.args.at(1))?;
    reply.array(items.len());
    items.iter().for_each(|item| reply.boolean(filter.is_some_and(|filter| filter.contains(item))));
    Ok(())
}

/// A filter is small enough to go as one chunk, which is its `DUMP`.
pub(crate) fn scandump<T: Filter>(call: &mut Call) -> Result<(), Error> {
    let (is_first, compress) = (integer(&call.args[2])? == 0, call.settings.compress);
    let (filter, reply) = call.read_as::<T>(call.args.at(1))?;
    let filter = filter.ok_or_else(not_found)?;
    let dump = || lastwrite_format::dump(Value::Object(&filter.clone().into()), compress);
    reply.array(2);
    reply.integer(is_first.into());
    reply.bulk(if is_first { dump() } else { Vec::new() });
    Ok(())
}

pub(crate) fn loadchunk<T: Filter>(call: &mut Call) -> Result<(), Error> {
    let (cursor, chunk) = (integer(&call.args[2])?, call.args.at(3));
    let filter = match lastwrite_format::restore(chunk, call.keyspace.layout()) {
        Ok(Restored::Object(object)) if cursor == 1 => T::of(&object).cloned(),
        _ => None,
    };
    reserve(call, "loadchunk", || filter.ok_or_else(|| Error::custom("ERR received bad data")))
}
