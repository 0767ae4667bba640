//! `XGROUP`: creating and removing groups and their consumers.

use lastwrite_store::Stream;
use lastwrite_store::stream::{Group, Progress, StreamId};

use super::{edit_group, ids, no_such_group, subcommand_syntax};
use crate::arguments::Keyword;
use crate::{Call, Error, Topic, integer};

#[derive(Default)]
struct Options {
    creates_stream: bool,
    entries_read: Option<i64>,
}

impl Options {
    fn parse(call: &Call) -> Result<Self, Error> {
        let (mut options, mut rest) = (Self::default(), call.args.skip(5).iter());
        while let Some(option) = rest.next() {
            match Keyword::new(option).as_bytes() {
                b"MKSTREAM" if call.args[1].eq_ignore_ascii_case(b"CREATE") => {
                    options.creates_stream = true
                }
                b"ENTRIESREAD" if let Some(count) = rest.next() => {
                    options.entries_read = entries_read(count)?
                }
                _ => return Err(subcommand_syntax(call)),
            }
        }
        Ok(options)
    }
}

fn entries_read(text: &[u8]) -> Result<Option<i64>, Error> {
    match integer(text)? {
        -1 => Ok(None),
        count @ 0.. => Ok(Some(count)),
        _ => Err(Error::custom("ERR value for ENTRIESREAD must be positive or -1")),
    }
}

pub(crate) fn create(call: &mut Call) -> Result<(), Error> {
    let (key, name, options) = (call.args.at(2), call.args.at(3), Options::parse(call)?);
    let top = inspect(call, |stream| stream.entries.history().last_id)?;
    let top = top.or(options.creates_stream.then_some(StreamId::ZERO)).ok_or_else(needs_key)?;
    let last_id = match (call.args.at(4), call.args.len()) {
        (_, 9..) => return Err(subcommand_syntax(call)),
        (b"$", _) => top,
        (id, _) => ids::exact(id)?,
    };
    let group = Group::new(Progress { last_id, entries_read: options.entries_read });
    if !call.edit_or_create(key, Stream::default, |stream, _| stream.add_group(name, group))? {
        return Err(Error::custom("BUSYGROUP Consumer Group name already exists"));
    }
    note(call, "xgroup-create");
    call.reply.ok();
    Ok(())
}

pub(crate) fn setid(call: &mut Call) -> Result<(), Error> {
    let Options { entries_read, .. } = Options::parse(call)?;
    require_group(call)?;
    let last_id = match (call.args.at(4), call.args.len()) {
        (_, 8..) => return Err(subcommand_syntax(call)),
        (b"$", _) => None,
        (id, _) => Some(ids::loose(id)?),
    };
    edit_group(call, call.args.at(2), call.args.at(3), |group, entries| {
        let last_id = last_id.unwrap_or(entries.history().last_id);
        group.progress = Progress { last_id, entries_read };
    });
    note(call, "xgroup-setid");
    call.reply.ok();
    Ok(())
}

pub(crate) fn destroy(call: &mut Call) -> Result<(), Error> {
    let (key, name) = (call.args.at(2), call.args.at(3));
    let removed = call.edit(key, |stream: &mut Stream, _| stream.remove_group(name))?;
    let removed = removed.ok_or_else(needs_key)?;
    if removed {
        note(call, "xgroup-destroy");
    }
    call.reply.integer(removed.into());
    Ok(())
}

pub(crate) fn createconsumer(call: &mut Call) -> Result<(), Error> {
    require_group(call)?;
    let (name, now) = (call.args.at(4), call.now);
    let is_new = edit_group(call, call.args.at(2), call.args.at(3), |group, _| {
        group.consumer(name).is_none().then(|| group.see(name, now)).is_some()
    });
    if is_new {
        note(call, "xgroup-createconsumer");
    }
    call.reply.integer(is_new.into());
    Ok(())
}

pub(crate) fn delconsumer(call: &mut Call) -> Result<(), Error> {
    require_group(call)?;
    let (key, group, name) = (call.args.at(2), call.args.at(3), call.args.at(4));
    let pending = edit_group(call, key, group, |group, _| group.remove_consumer(name));
    if pending.is_some() {
        note(call, "xgroup-delconsumer");
    }
    call.reply_count(pending.unwrap_or(0));
    Ok(())
}

/// Looks at the stream ahead of a write.
fn inspect<R>(call: &mut Call, look: impl FnOnce(&Stream) -> R) -> Result<Option<R>, Error> {
    let cell = call.write(call.args.at(2));
    Ok(cell.get().map(|entry| entry.get().map(look)).transpose()?)
}

fn require_group(call: &mut Call) -> Result<(), Error> {
    let (key, name) = (call.args.at(2), call.args.at(3));
    let exists = inspect(call, |stream| stream.group(name).is_some())?.ok_or_else(needs_key)?;
    if exists { Ok(()) } else { Err(no_such_group(key, name)) }
}

fn note(call: &mut Call, event: &'static str) {
    call.wrote(call.args.at(2), Topic::STREAM, event, 1);
    call.log();
}

fn needs_key() -> Error {
    Error::custom(
        "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to \
         use the MKSTREAM option to create an empty stream automatically.",
    )
}
