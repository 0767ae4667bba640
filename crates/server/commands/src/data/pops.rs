//! Taking from an end of a list or a sorted set, and waiting until there is something to take.

use std::time::Duration;

use lastwrite_resp::{Args, Reply};
use lastwrite_store::{End, Packing, Variant};

use crate::arguments::{operand, size};
use crate::{Blocked, Call, Error, Topic, double};

/// A collection that is taken from at its ends.
pub(crate) trait Queue: Variant {
    const TOPIC: Topic;
    const FRONT: Names;
    const BACK: Names;
    /// How many replies make up one element.
    const ELEMENT_WIDTH: usize;

    /// Removes `count` elements, which must be there, and replies with each.
    fn take(&mut self, end: End, count: usize, form: Form, packing: &Packing, reply: &mut Reply);
}

/// What one end of a queue is called.
pub(crate) struct Names {
    pub(super) keyword: &'static str,
    /// The plain command that pops from it.
    pub(super) command: &'static str,
    pub(super) event: &'static str,
}

/// How an element of several parts is given.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    Flat,
    Nested,
}

pub(super) fn names<T: Queue>(end: End) -> Names {
    match end {
        End::Front => T::FRONT,
        End::Back => T::BACK,
    }
}

pub(super) fn parse_end<T: Queue>(argument: &[u8]) -> Result<End, Error> {
    let is_named = |&end: &End| argument.eq_ignore_ascii_case(names::<T>(end).keyword.as_bytes());
    [End::Front, End::Back].into_iter().find(is_named).ok_or(Error::Syntax)
}

/// The count of `LPOP key [count]` and its like.
#[inline]
pub(super) fn optional_count(args: Args) -> Result<Option<usize>, Error> {
    args.get(2).map(|count| size(count, 0, "value is out of range, must be positive")).transpose()
}

/// Takes up to `most` elements. `introduce` starts the reply, given how many there will be. Gives
/// that number, or `None` and no reply if there is no such key. The caller logs the command.
#[inline]
pub(super) fn pop<T: Queue>(
    call: &mut Call,
    key: &[u8],
    (end, most): (End, usize),
    form: Form,
    introduce: impl FnOnce(&mut Reply, usize),
) -> Result<Option<usize>, Error> {
    let packing = call.keyspace.layout().packing;
    let taken = call.edit(key, |queue: &mut T, reply| {
        let count = most.min(queue.element_count());
        introduce(reply, count);
        queue.take(end, count, form, &packing, reply);
        count
    })?;
    if let Some(count @ 1..) = taken {
        call.wrote(key, T::TOPIC, names::<T>(end).event, count);
    }
    Ok(taken)
}

/// `BLPOP key... timeout` and its like.
pub(super) fn pop_one_or_wait<T: Queue>(call: &mut Call, end: End) -> Result<(), Error> {
    let last = call.args.len() - 1;
    let (keys, timeout) = (call.args.iter().take(last).skip(1), timeout(call, last)?);
    for key in keys.clone() {
        let introduce = |reply: &mut Reply, _| {
            reply.array(1 + T::ELEMENT_WIDTH);
            reply.bulk(key);
        };
        if pop::<T>(call, key, (end, 1), Form::Flat, introduce)?.is_some() {
            call.log_as(&[names::<T>(end).command.as_bytes(), key]);
            return Ok(());
        }
    }
    wait::<T>(call, keys, timeout)?;
    call.reply.null_array();
    Ok(())
}

/// `LMPOP` and `ZMPOP`.
pub(crate) fn mpop<T: Queue>(call: &mut Call) -> Result<(), Error> {
    if !Request::parse::<T>(call.args.skip(1))?.serve::<T>(call)? {
        call.reply.null_array();
    }
    Ok(())
}

/// `BLMPOP` and `BZMPOP`.
pub(crate) fn bmpop<T: Queue>(call: &mut Call) -> Result<(), Error> {
    let (request, timeout) = (Request::parse::<T>(call.args.skip(2))?, timeout(call, 1)?);
    if !request.serve::<T>(call)? {
        wait::<T>(call, request.keys(), timeout)?;
        call.reply.null_array();
    }
    Ok(())
}

/// `numkeys key... END [COUNT count]`.
#[derive(Clone, Copy)]
struct Request<'a> {
    /// From the first key on.
    args: Args<'a>,
    key_count: usize,
    end: End,
    most: usize,
}

impl<'a> Request<'a> {
    fn parse<T: Queue>(args: Args<'a>) -> Result<Self, Error> {
        let (key_count, args) =
            (size(&args[0], 1, "numkeys should be greater than 0")?, args.skip(1));
        let mut rest = args.skip(key_count).iter();
        let (end, mut most) = (parse_end::<T>(operand(&mut rest)?)?, None);
        while let Some(option) = rest.next() {
            if most.is_some() || !option.eq_ignore_ascii_case(b"COUNT") {
                return Err(Error::Syntax);
            }
            most = Some(size(operand(&mut rest)?, 1, "count should be greater than 0")?);
        }
        Ok(Self { args, key_count, end, most: most.unwrap_or(1) })
    }

    fn keys(self) -> impl Iterator<Item = &'a [u8]> {
        self.args.iter().take(self.key_count)
    }

    /// Pops from the first key that exists, and says whether one did.
    fn serve<T: Queue>(self, call: &mut Call) -> Result<bool, Error> {
        for key in self.keys() {
            let introduce = |reply: &mut Reply, count| {
                reply.array(2);
                reply.bulk(key);
                reply.array(count);
            };
            if let Some(count) =
                pop::<T>(call, key, (self.end, self.most), Form::Nested, introduce)?
            {
                let command = names::<T>(self.end).command.as_bytes();
                call.log_as(&[command, key, itoa::Buffer::new().format(count).as_bytes()]);
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Reads the argument at `position` as seconds. Zero, which is `None`, waits for ever.
pub(super) fn timeout(call: &Call, position: usize) -> Result<Option<Duration>, Error> {
    let seconds = double::parse(&call.args[position]);
    let seconds =
        seconds.ok_or_else(|| Error::custom("ERR timeout is not a float or out of range"))?;
    match (seconds * 1000.0).ceil() as i64 {
        ..0 => Err(Error::custom("ERR timeout is negative")),
        0 => Ok(None),
        millis if millis >= i64::MAX - call.now.0.max(0) => {
            Err(Error::custom("ERR timeout is out of range"))
        }
        millis => Ok(Some(Duration::from_millis(millis.unsigned_abs()))),
    }
}

/// Asks the node to wait for one of the keys. Returns `Ok` only where no command may wait.
pub(super) fn wait<'k, T: Variant>(
    call: &Call,
    keys: impl IntoIterator<Item = &'k [u8]>,
    timeout: Option<Duration>,
) -> Result<(), Error> {
    if call.settings.may_block { Err(Blocked::on::<T>(keys, timeout).into()) } else { Ok(()) }
}
