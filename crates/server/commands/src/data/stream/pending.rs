//! Acknowledging entries, and listing those that are not acknowledged.

use std::ops::RangeInclusive;

use lastwrite_base::UnixMillis;
use lastwrite_resp::{Args, Reply};
use lastwrite_store::Stream;
use lastwrite_store::stream::{Group, Pending, StreamId};

use super::{edit_group, ids, no_such_key_or_group, reply_each};
use crate::{Call, Error, integer};

pub(crate) fn xack(call: &mut Call) -> Result<(), Error> {
    let (key, name, mut count) = (call.args.at(1), call.args.at(2), 0);
    if call.read_as::<Stream>(key)?.0.is_some_and(|stream| stream.group(name).is_some()) {
        let ids: Vec<_> = call.args.skip(3).iter().map(ids::exact).collect::<Result<_, _>>()?;
        count = edit_group(call, key, name, |group, _| {
            ids.into_iter().filter(|&id| group.acknowledge(id)).count()
        });
    }
    if count > 0 {
        call.effects.note_key_quietly(call.db, key);
        call.effects.note_changes(count);
        call.log();
    }
    call.reply_count(count);
    Ok(())
}

struct Query<'a> {
    min_idle_ms: i64,
    ids: RangeInclusive<StreamId>,
    count: usize,
    consumer: Option<&'a [u8]>,
}

impl<'a> Query<'a> {
    /// From the arguments after the group's name.
    fn parse(args: Args<'a>) -> Result<Self, Error> {
        let (min_idle_ms, args) = match args.len() {
            ..3 | 7.. => return Err(Error::Syntax),
            _ if args[0].eq_ignore_ascii_case(b"IDLE") => (integer(&args[1])?, args.skip(2)),
            _ => (0, args),
        };
        let count = integer(args.get(2).ok_or(Error::Syntax)?)?.max(0) as usize;
        Ok(Self {
            min_idle_ms,
            ids: ids::interval(&args[0], &args[1])?,
            count,
            consumer: args.get(3),
        })
    }

    fn reply<'g>(
        &self,
        reply: &mut Reply,
        pending: impl Iterator<Item = (StreamId, &'g Pending)>,
        now: UnixMillis,
    ) {
        let listed = pending
            .take_while(|(id, _)| id <= self.ids.end())
            .filter(|(_, pending)| pending.delivery.idle_ms(now) >= self.min_idle_ms);
        reply_each(reply, listed.take(self.count), |reply, (id, pending)| {
            reply.array(4);
            reply.bulk(id.text());
            reply.bulk(pending.owner());
            reply.integer(pending.delivery.idle_ms(now));
            reply.integer(pending.delivery.count);
        });
    }
}

pub(crate) fn xpending(call: &mut Call) -> Result<(), Error> {
    let (key, name, now) = (call.args.at(1), call.args.at(2), call.now);
    let query = (call.args.len() > 3).then(|| Query::parse(call.args.skip(3))).transpose()?;
    let (stream, reply) = call.read_as::<Stream>(key)?;
    let group = stream.and_then(|stream| stream.group(name));
    let group = group.ok_or_else(|| no_such_key_or_group(key, name))?;
    let Some(query) = query else {
        reply_summary(reply, group);
        return Ok(());
    };
    let start = *query.ids.start();
    match query.consumer.map(|name| group.consumer(name)) {
        None => query.reply(reply, group.pending_from(start), now),
        Some(Some(consumer)) => query.reply(reply, group.pending_of(consumer, start), now),
        Some(None) => reply.array(0),
    }
    Ok(())
}

fn reply_summary(reply: &mut Reply, group: &Group) {
    reply.array(4);
    reply.integer(group.pending_count() as i64);
    let Some(span) = group.pending_span() else {
        reply.null();
        reply.null();
        return reply.null_array();
    };
    reply.bulk(span.start().text());
    reply.bulk(span.end().text());
    let owners = group.consumers().filter(|(_, consumer)| consumer.pending_count() > 0);
    reply_each(reply, owners, |reply, (name, consumer)| {
        reply.array(2);
        reply.bulk(name);
        reply.bulk(itoa::Buffer::new().format(consumer.pending_count()));
    });
}
