//! `XREAD` and `XREADGROUP`: reading on from a place in several streams, and waiting for more.

use std::time::Duration;

use lastwrite_base::UnixMillis;
use lastwrite_resp::{Args, OwnedArgs, Protocol, Reply};
use lastwrite_store::Stream;
use lastwrite_store::stream::{Delivery, StreamId};

use super::member::{Member, Turn};
use super::{found, ids, limit, no_such_key_or_group, reply_entries, reply_entries_at};
use crate::arguments::{Keyword, operand};
use crate::error::excerpt;
use crate::{Blocked, Call, Error, integer};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reader {
    Alone,
    InGroup,
}

#[derive(Default)]
struct Request<'a> {
    /// The keys, then as many ids.
    streams: Args<'a>,
    count: i64,
    /// Zero waits for ever.
    block: Option<Duration>,
    group_and_consumer: Option<(&'a [u8], &'a [u8])>,
    no_ack: bool,
}

impl<'a> Request<'a> {
    fn parse(call: &Call<'a>, reader: Reader) -> Result<Self, Error> {
        let (mut request, mut rest) = (Self::default(), call.args.skip(1).iter());
        loop {
            match (Keyword::new(operand(&mut rest)?).as_bytes(), rest.len()) {
                (b"BLOCK", 1..) if call.settings.in_script => {
                    let name = excerpt(&call.args[0], usize::MAX);
                    return Err(Error::custom(format!(
                        "ERR {name} command is not allowed with BLOCK option from scripts"
                    )));
                }
                (b"BLOCK", _) => request.block = Some(timeout(operand(&mut rest)?, call.now)?),
                (b"COUNT", _) => request.count = integer(operand(&mut rest)?)?,
                (b"GROUP", 2..) => {
                    reader.require_group("GROUP")?;
                    request.group_and_consumer = rest.next().zip(rest.next());
                }
                (b"NOACK", _) => request.no_ack = reader.require_group("NOACK").map(|()| true)?,
                (b"STREAMS", left @ 1..) if left.is_multiple_of(2) => {
                    return Ok(Self { streams: call.args.skip(call.args.len() - left), ..request });
                }
                (b"STREAMS", 1..) => return Err(reader.unbalanced()),
                _ => return Err(Error::Syntax),
            }
        }
    }

    fn keys(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        self.streams.iter().take(self.streams.len() / 2)
    }

    fn keys_and_ids(&self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
        self.keys().zip(self.streams.skip(self.streams.len() / 2).iter())
    }

    /// How to wait, now that there is nothing to serve.
    fn wait(&self, call: &Call) -> Option<Blocked> {
        let timeout = self.block.filter(|_| call.settings.may_block)?;
        Some(Blocked::on::<Stream>(self.keys(), Some(timeout).filter(|time| !time.is_zero())))
    }
}

impl Reader {
    fn require_group(self, option: &str) -> Result<(), Error> {
        match self {
            Self::InGroup => Ok(()),
            Self::Alone => Err(Error::custom(format!(
                "ERR The {option} option is only supported by XREADGROUP. You called XREAD instead."
            ))),
        }
    }

    fn unbalanced(self) -> Error {
        let (name, id) = if self == Self::Alone { ("xread", '$') } else { ("xreadgroup", '>') };
        Error::custom(format!(
            "ERR Unbalanced '{name}' list of streams: for each stream key an ID or '{id}' must be \
             specified."
        ))
    }
}

fn timeout(text: &[u8], now: UnixMillis) -> Result<Duration, Error> {
    match integer(text) {
        Err(_) => Err(Error::custom("ERR timeout is not an integer or out of range")),
        Ok(..0) => Err(Error::custom("ERR timeout is negative")),
        Ok(millis) if now.0.checked_add(millis).is_none() => {
            Err(Error::custom("ERR timeout is out of range"))
        }
        Ok(millis) => Ok(Duration::from_millis(millis as u64)),
    }
}

pub(crate) fn xread(call: &mut Call) -> Result<(), Error> {
    let request = Request::parse(call, Reader::Alone)?;
    let places = request.keys_and_ids().map(|(key, id)| place_in_stream(call, key, id));
    let (places, mut ready) = (places.collect::<Result<Vec<_>, _>>()?, Vec::new());
    for (key, &place) in request.keys().zip(&places) {
        let last = call.read_as::<Stream>(key)?.0.and_then(|stream| stream.entries.last());
        if last.is_some_and(|last| last.id > place) {
            ready.push((key, place));
        }
    }
    if ready.is_empty()
        && let Some(blocked) = request.wait(call)
    {
        return Err(Blocked { retry_as: Some(with_ids(call.args, &places)), ..blocked }.into());
    }
    reply_by_key(call, ready, |reply, stream, place| {
        reply_entries(reply, stream.entries.after(place).take(limit(request.count)));
    });
    Ok(())
}

/// The id after which to read.
fn place_in_stream(call: &mut Call, key: &[u8], id: &[u8]) -> Result<StreamId, Error> {
    let (stream, _) = call.read_as::<Stream>(key)?;
    match id {
        b"$" => Ok(stream.map_or(StreamId::ZERO, |stream| stream.entries.history().last_id)),
        b">" => Err(Error::custom(
            "ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> \
             <consumer> option.",
        )),
        id => ids::exact(id),
    }
}

/// The request with its ids spelled out: `$` means the last id at the first try.
fn with_ids(args: Args, ids: &[StreamId]) -> OwnedArgs {
    let ids: Vec<_> = ids.iter().map(|id| id.text()).collect();
    args.iter().take(args.len() - ids.len()).chain(ids.iter().map(AsRef::as_ref)).collect()
}

pub(crate) fn xreadgroup(call: &mut Call) -> Result<(), Error> {
    let request = Request::parse(call, Reader::InGroup)?;
    let missing = || Error::custom("ERR Missing GROUP option for XREADGROUP");
    let (group, name) = request.group_and_consumer.ok_or_else(missing)?;
    let places = request.keys_and_ids().map(|(key, id)| place_in_group(call, key, group, id));
    let (places, mut served) = (places.collect::<Result<Vec<_>, _>>()?, Vec::new());
    for (key, place) in request.keys().zip(places) {
        let ids =
            Member { key, group, name, no_ack: request.no_ack }.act(call, |turn| match place {
                StreamId::MAX => Some(deliver(turn, &request)).filter(|ids| !ids.is_empty()),
                place => Some(deliver_again(turn, place, limit(request.count))),
            });
        served.extend(ids.map(|ids| (key, ids)));
    }
    if served.is_empty()
        && let Some(blocked) = request.wait(call)
    {
        return Err(Blocked { wakes_on_loss: true, ..blocked }.into());
    }
    call.effects.note_changes(served.len());
    reply_by_key(call, served, |reply, stream, ids| reply_entries_at(reply, &stream.entries, &ids));
    Ok(())
}

/// Where in its history a consumer reads. As in Redis, the highest id asks for new entries.
fn place_in_group(call: &mut Call, key: &[u8], group: &[u8], id: &[u8]) -> Result<StreamId, Error> {
    if call.read_as::<Stream>(key)?.0.and_then(|stream| stream.group(group)).is_none() {
        let error = no_such_key_or_group(key, group);
        return Err(Error::custom(format!("{error} in XREADGROUP with GROUP option")));
    }
    match id {
        b">" => Ok(StreamId::MAX),
        b"$" => Err(Error::custom(
            "ERR The $ ID is meaningless in the context of XREADGROUP: you want to read the \
             history of this consumer by specifying a proper ID, or use the > ID to get new \
             messages. The $ ID would just return an empty result set.",
        )),
        id => ids::exact(id),
    }
}

/// Hands out entries that the group has not read.
fn deliver(turn: &mut Turn, request: &Request) -> Vec<StreamId> {
    let unread = turn.entries.after(turn.group.progress.last_id).take(limit(request.count));
    let ids: Vec<_> = unread.map(|entry| entry.id).collect();
    for &id in &ids {
        turn.group.progress.advance(id, turn.entries);
        if !request.no_ack {
            turn.take(id, Delivery { time: turn.now, count: 1 });
        }
    }
    if !ids.is_empty() && !request.no_ack {
        turn.mark_active();
    }
    ids
}

/// Repeats what the consumer has not acknowledged.
fn deliver_again(turn: &mut Turn, after: StreamId, count: usize) -> Vec<StreamId> {
    let consumer = turn.group.consumer(turn.name).into_iter();
    let pending = consumer.flat_map(|consumer| turn.group.pending_of(consumer, after));
    let pending = pending.filter(|&(id, _)| id != after).take(count);
    let pending: Vec<_> = pending.map(|(id, pending)| (id, pending.delivery.count)).collect();
    for &(id, count) in &pending {
        if turn.entries.get(id).is_some() {
            turn.take_again(id, Delivery { time: turn.now, count: count.saturating_add(1) });
        }
    }
    pending.into_iter().map(|(id, _)| id).collect()
}

/// A map from keys to entries, which RESP2 gives as pairs. Null if there are none.
fn reply_by_key<T>(
    call: &mut Call,
    served: Vec<(&[u8], T)>,
    list: impl Fn(&mut Reply, &Stream, T),
) {
    let has_maps = call.reply.protocol() == Protocol::Resp3;
    match served.len() {
        0 => call.reply.null_array(),
        len if has_maps => call.reply.map(len),
        len => call.reply.array(len),
    }
    for (key, part) in served {
        if !has_maps {
            call.reply.array(2);
        }
        call.reply.bulk(key);
        list(&mut call.reply, found(call.keyspace, call.db, key), part);
    }
}
