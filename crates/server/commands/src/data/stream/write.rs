//! Adding and removing entries.

use lastwrite_base::UnixMillis;
use lastwrite_resp::Args;
use lastwrite_store::Stream;
use lastwrite_store::stream::{Entries, History, MAX_NODE_BYTES, StreamId};

use super::ids::{self, NewId};
use super::no_such_key;
use super::trim::{self, Trim, Trimmed};
use crate::arguments::{Keyword, operand};
use crate::{Call, Error, Topic, integer};

struct Addition<'a> {
    id: NewId,
    id_position: usize,
    words: Args<'a>,
    trim: Option<Trim>,
    names_references: bool,
    creates: bool,
}

impl<'a> Addition<'a> {
    fn parse(call: &Call<'a>) -> Result<Self, Error> {
        let (args, mut trim, mut creates) = (call.args, trim::Options::default(), true);
        let mut position = 2;
        while let Some(argument) = args.get(position) {
            position = match trim.read(args, position)? {
                Some(next) => next,
                None if argument.eq_ignore_ascii_case(b"NOMKSTREAM") => {
                    creates = false;
                    position + 1
                }
                None if matches!(Keyword::new(argument).as_bytes(), b"IDMP" | b"IDMPAUTO") => {
                    return Err(Error::Unsupported("XADD's option IDMP"));
                }
                None => break,
            };
        }
        let id = args.get(position).map_or(Ok(NewId::Next), NewId::parse)?;
        let names_references = trim.names_references();
        let (trim, words) = (trim.for_xadd(call)?, args.skip(position + 1));
        if words.is_empty() || !words.len().is_multiple_of(2) {
            return Err(Error::Arity("xadd"));
        }
        if matches!(id, NewId::Exactly(StreamId::ZERO)) {
            return Err(Error::custom("ERR The ID specified in XADD must be greater than 0-0"));
        }
        if words.iter().map(<[u8]>::len).sum::<usize>() > MAX_NODE_BYTES {
            return Err(Error::custom("ERR Elements are too large to be stored"));
        }
        Ok(Self { id, id_position: position, words, trim, names_references, creates })
    }

    /// Never fails for a new stream, which a failure would leave behind.
    fn id_after(&self, last: StreamId, now: UnixMillis) -> Result<StreamId, Error> {
        let next = last.next().ok_or_else(|| {
            Error::custom(
                "ERR The stream has exhausted the last possible ID, unable to add more items",
            )
        })?;
        let id = match self.id {
            NewId::Next => next.max(StreamId { ms: now.0.max(0) as u64, seq: 0 }),
            NewId::NextIn(ms) if ms == next.ms => next,
            NewId::NextIn(ms) => StreamId { ms, seq: 0 },
            NewId::Exactly(id) => id,
        };
        if id < next {
            return Err(Error::custom(
                "ERR The ID specified in XADD is equal or smaller than the target stream top item",
            ));
        }
        Ok(id)
    }
}

pub(crate) fn xadd(call: &mut Call) -> Result<(), Error> {
    let (key, now, packing) = (call.args.at(1), call.now, call.keyspace.layout().packing);
    let addition = Addition::parse(call)?;
    if !addition.creates && call.write(key).get().is_none() {
        call.reply.null();
        return Ok(());
    }
    let (id, trimmed) = call.edit_or_create(key, Stream::default, |stream, _| {
        let id = addition.id_after(stream.entries.history().last_id, now)?;
        stream.entries.push(id, addition.words.iter(), &packing);
        let trimmed = addition.trim.map(|trim| trim.apply(stream));
        Ok::<_, Error>((id.text(), trimmed.unwrap_or_default()))
    })??;
    call.wrote(key, Topic::STREAM, "xadd", 1);
    if trimmed.count > 0 {
        call.notify(key, Topic::STREAM, "xtrim");
    }
    let has_options = !addition.names_references;
    let kept = |(position, _): &_| has_options || !(2..addition.id_position).contains(position);
    let logged =
        call.args.iter().enumerate().filter(kept).map(|(position, sent)| match addition.id {
            NewId::Next | NewId::NextIn(_) if position == addition.id_position => id.as_ref(),
            _ => trimmed.logged(position, sent),
        });
    call.effects.log(call.db, logged);
    if let Some(rewording) = trimmed.rewording.filter(|_| trimmed.count > 0) {
        rewording.log(call, key);
    }
    call.reply.bulk(id);
    Ok(())
}

pub(crate) fn xtrim(call: &mut Call) -> Result<(), Error> {
    let (key, mut options, mut position) = (call.args.at(1), trim::Options::default(), 2);
    while position < call.args.len() {
        position = options.read(call.args, position)?.ok_or(Error::Syntax)?;
    }
    let trim = options.for_xtrim(call)?;
    let trimmed: Trimmed =
        call.edit(key, |stream: &mut Stream, _| trim.apply(stream))?.unwrap_or_default();
    if trimmed.count > 0 {
        call.wrote(key, Topic::STREAM, "xtrim", trimmed.count);
        let logged = call.args.iter().enumerate().map(|(at, sent)| trimmed.logged(at, sent));
        match &trimmed.rewording {
            Some(rewording) => rewording.log(call, key),
            None => call.effects.log(call.db, logged),
        }
    }
    call.reply_count(trimmed.count);
    Ok(())
}

pub(crate) fn xdel(call: &mut Call) -> Result<(), Error> {
    let (key, ids) = (call.args.at(1), call.args.skip(2));
    let deleted = call.edit(key, |stream: &mut Stream, _| {
        let ids: Vec<_> = ids.iter().map(ids::exact).collect::<Result<_, _>>()?;
        Ok::<_, Error>(ids.into_iter().filter(|&id| stream.entries.delete(id)).count())
    })?;
    let deleted = deleted.unwrap_or(Ok(0))?;
    if deleted > 0 {
        call.wrote(key, Topic::STREAM, "xdel", deleted);
        call.log();
    }
    call.reply_count(deleted);
    Ok(())
}

/// The arguments of `XSETID`.
struct Revision {
    last_id: StreamId,
    added: Option<i64>,
    max_deleted_id: Option<StreamId>,
}

impl Revision {
    fn parse(args: Args) -> Result<Self, Error> {
        let mut revision =
            Self { last_id: ids::exact(&args[2])?, added: None, max_deleted_id: None };
        let mut rest = args.skip(3).iter();
        while let Some(option) = rest.next() {
            match Keyword::new(option).as_bytes() {
                b"ENTRIESADDED" => match integer(operand(&mut rest)?)? {
                    added @ 0.. => revision.added = Some(added),
                    _ => return Err(Error::custom("ERR entries_added must be positive")),
                },
                b"MAXDELETEDID" => match ids::exact(operand(&mut rest)?)? {
                    id if id > revision.last_id => {
                        return Err(too_small("ID", "the provided max_deleted_entry_id"));
                    }
                    id => revision.max_deleted_id = Some(id).filter(|&id| id != StreamId::ZERO),
                },
                _ => return Err(Error::Syntax),
            }
        }
        Ok(revision)
    }

    fn apply(self, entries: &mut Entries) -> Result<(), Error> {
        let old = entries.history();
        let added = self.added.unwrap_or(old.added);
        if self.last_id < old.max_deleted_id {
            return Err(too_small("ID", "current max_deleted_entry_id"));
        }
        if entries.last().is_some_and(|last| self.last_id < last.id) {
            return Err(too_small("ID", "the target stream top item"));
        }
        if added < entries.len() as i64 {
            return Err(too_small("entries_added", "the target stream length"));
        }
        let max_deleted_id = self.max_deleted_id.unwrap_or(old.max_deleted_id);
        entries.set_history(History { last_id: self.last_id, max_deleted_id, added });
        Ok(())
    }
}

fn too_small(what: &str, bound: &str) -> Error {
    Error::custom(format!("ERR The {what} specified in XSETID is smaller than {bound}"))
}

pub(crate) fn xsetid(call: &mut Call) -> Result<(), Error> {
    let (key, revision) = (call.args.at(1), Revision::parse(call.args)?);
    let revised = call.edit(key, |stream: &mut Stream, _| revision.apply(&mut stream.entries))?;
    revised.ok_or_else(no_such_key)??;
    call.wrote(key, Topic::STREAM, "xsetid", 1);
    call.log();
    call.reply.ok();
    Ok(())
}
