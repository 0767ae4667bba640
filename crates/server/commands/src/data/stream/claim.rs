//! `XCLAIM` and `XAUTOCLAIM`: taking over the entries that another consumer left pending.

use lastwrite_base::UnixMillis;
use lastwrite_resp::Args;
use lastwrite_store::Stream;
use lastwrite_store::stream::{Delivery, StreamId};

use super::member::{Member, Turn};
use super::{found, ids, no_such_key_or_group, reply_entries_at, reply_ids};
use crate::arguments::{Keyword, operand};
use crate::error::excerpt;
use crate::{Call, Error, integer};

/// How many pending entries `XAUTOCLAIM` looks at, for each that it is asked to claim.
const ATTEMPTS_PER_CLAIM: usize = 10;
const DEFAULT_COUNT: usize = 100;
const MAX_COUNT: i64 = i64::MAX / 16;

#[derive(Default)]
struct Terms {
    min_idle_ms: i64,
    /// The delivery time to record, if not the present.
    time: Option<UnixMillis>,
    delivery_count: Option<i64>,
    /// Claims even an entry that is not pending.
    force: bool,
    /// Replies with ids alone, which does not count as a delivery.
    just_ids: bool,
    /// Moves the group's last id up to this.
    last_id: StreamId,
}

#[derive(Default)]
struct Outcome {
    claimed: Vec<StreamId>,
    /// Were pending, but had left the stream.
    forgotten: Vec<StreamId>,
}

impl Terms {
    fn new(min_idle: &[u8], command: &str) -> Result<Self, Error> {
        let invalid =
            |_| Error::custom(format!("ERR Invalid min-idle-time argument for {command}"));
        Ok(Self { min_idle_ms: integer(min_idle).map_err(invalid)?, ..Self::default() })
    }

    fn with_options(mut self, options: Args, now: UnixMillis) -> Result<Self, Error> {
        let number = |text, option| {
            let invalid = |_| format!("ERR Invalid {option} option argument for XCLAIM");
            integer(text).map_err(invalid).map_err(Error::custom)
        };
        let past = |time| Some(UnixMillis(time)).filter(|time| (0..=now.0).contains(&time.0));
        let mut rest = options.iter();
        while let Some(option) = rest.next() {
            match Keyword::new(option).as_bytes() {
                b"FORCE" => self.force = true,
                b"JUSTID" => self.just_ids = true,
                b"IDLE" if let Some(idle) = rest.next() => {
                    self.time = past(now.0.saturating_sub(number(idle, "IDLE")?))
                }
                b"TIME" if let Some(time) = rest.next() => self.time = past(number(time, "TIME")?),
                b"RETRYCOUNT" if let Some(count) = rest.next() => {
                    self.delivery_count = Some(number(count, "RETRYCOUNT")?).filter(|&n| n >= 0)
                }
                b"LASTID" if let Some(id) = rest.next() => self.last_id = ids::exact(id)?,
                _ => {
                    let option = excerpt(option, usize::MAX);
                    return Err(Error::custom(format!(
                        "ERR Unrecognized XCLAIM option '{option}'"
                    )));
                }
            }
        }
        Ok(self)
    }

    fn claim(&self, turn: &mut Turn, id: StreamId, outcome: &mut Outcome) {
        let so_far = turn.group.pending(id).map(|pending| pending.delivery);
        let count = match (turn.entries.get(id), so_far) {
            (None, Some(delivery)) => {
                turn.forget(id, delivery);
                return outcome.forgotten.push(id);
            }
            (Some(_), Some(last)) if last.idle_ms(turn.now) >= self.min_idle_ms => last.count,
            (Some(_), None) if self.force => 1,
            _ => return,
        };
        let count = self.delivery_count.unwrap_or(count.saturating_add((!self.just_ids).into()));
        turn.take(id, Delivery { time: self.time.unwrap_or(turn.now), count });
        turn.mark_active();
        outcome.claimed.push(id);
    }

    fn reply(&self, call: &mut Call, claimed: &[StreamId]) {
        if self.just_ids {
            return reply_ids(&mut call.reply, claimed);
        }
        let stream = found(call.keyspace, call.db, &call.args[1]);
        reply_entries_at(&mut call.reply, &stream.entries, claimed);
    }
}

impl Outcome {
    fn len(&self) -> usize {
        self.claimed.len() + self.forgotten.len()
    }
}

fn claimant<'a>(call: &mut Call<'a>) -> Result<Member<'a>, Error> {
    let (key, group, name) = (call.args.at(1), call.args.at(2), call.args.at(3));
    match call.read_as::<Stream>(key)?.0.and_then(|stream| stream.group(group)) {
        Some(_) => Ok(Member { key, group, name, no_ack: false }),
        None => Err(no_such_key_or_group(key, group)),
    }
}

pub(crate) fn xclaim(call: &mut Call) -> Result<(), Error> {
    let member = claimant(call)?;
    let ids: Vec<_> = call.args.skip(5).iter().map_while(|id| ids::exact(id).ok()).collect();
    let terms = Terms::new(&call.args[4], "XCLAIM")?;
    let terms = terms.with_options(call.args.skip(5 + ids.len()), call.now)?;
    let mut outcome = Outcome::default();
    let moved = member.act(call, |turn| {
        let before = turn.group.progress.last_id;
        turn.group.progress.last_id = before.max(terms.last_id);
        ids.into_iter().for_each(|id| terms.claim(turn, id, &mut outcome));
        terms.last_id > before
    });
    call.effects.note_changes(outcome.len().max(moved.into()));
    terms.reply(call, &outcome.claimed);
    Ok(())
}

pub(crate) fn xautoclaim(call: &mut Call) -> Result<(), Error> {
    let member = claimant(call);
    let mut terms = Terms::new(&call.args[4], "XAUTOCLAIM")?;
    let start = ids::start(&call.args[5])?;
    let (mut count, mut rest) = (DEFAULT_COUNT, call.args.skip(6).iter());
    while let Some(option) = rest.next() {
        match Keyword::new(option).as_bytes() {
            b"JUSTID" => terms.just_ids = true,
            b"COUNT" => match integer(operand(&mut rest)?) {
                Ok(given @ 1..=MAX_COUNT) => count = given as usize,
                _ => return Err(Error::custom("ERR COUNT must be > 0")),
            },
            _ => return Err(Error::Syntax),
        }
    }
    let mut outcome = Outcome::default();
    let cursor = member?.act(call, |turn| {
        let first_from = |turn: &Turn, id| turn.group.pending_from(id).next().map(|(id, _)| id);
        let mut cursor = first_from(turn, start);
        for _ in 0..count * ATTEMPTS_PER_CLAIM {
            let Some(id) = cursor.filter(|_| outcome.len() < count) else { break };
            terms.claim(turn, id, &mut outcome);
            cursor = id.next().and_then(|next| first_from(turn, next));
        }
        cursor
    });
    call.effects.note_changes(outcome.len());
    call.reply.array(3);
    call.reply.bulk(cursor.unwrap_or(StreamId::ZERO).text());
    terms.reply(call, &outcome.claimed);
    reply_ids(&mut call.reply, &outcome.forgotten);
    Ok(())
}
