//! Deleting, finding, renaming and copying keys of any type.

use lastwrite_store::{DbIndex, Entry};

use crate::arguments::{Keyword, database, operand, small_integer};
use crate::{Call, Error, Expiry, Topic};

pub(crate) fn del(call: &mut Call) -> Result<(), Error> {
    remove(call, call.settings.lazy_del)
}

pub(crate) fn unlink(call: &mut Call) -> Result<(), Error> {
    remove(call, true)
}

fn remove(call: &mut Call, lazily: bool) -> Result<(), Error> {
    let mut deleted = 0;
    for key in call.args.skip(1).iter() {
        // A writable replica counts a due key as one that this command deleted.
        let mut cell = match call.expiry {
            Expiry::Delete => call.write(key),
            _ => call.keyspace.db_mut(call.db).cell(key),
        };
        if let Some(entry) = cell.remove() {
            call.effects.discard(entry, lazily);
            call.wrote(key, Topic::GENERIC, "del", 1);
            deleted += 1;
        }
    }
    if deleted > 0 {
        call.log();
    }
    call.reply_count(deleted);
    Ok(())
}

pub(crate) fn exists(call: &mut Call) -> Result<(), Error> {
    let found = call.args.skip(1).iter().filter(|key| call.inspect(key).is_some()).count();
    call.reply_count(found);
    Ok(())
}

pub(crate) fn touch(call: &mut Call) -> Result<(), Error> {
    call.settings.touch = true;
    let found = call.args.skip(1).iter().filter(|key| call.read(key).is_some()).count();
    call.reply_count(found);
    Ok(())
}

pub(crate) fn type_name(call: &mut Call) -> Result<(), Error> {
    let name = call.inspect(call.args.at(1)).map_or("none", |entry| entry.value().type_name());
    call.reply.simple(name);
    Ok(())
}

/// What to do about a key that is already at the destination.
#[derive(Clone, Copy, PartialEq, Eq)]
enum IfTaken {
    Replace,
    GiveUp,
}

pub(crate) fn rename(call: &mut Call) -> Result<(), Error> {
    rename_key(call, IfTaken::Replace)?;
    call.reply.ok();
    Ok(())
}

pub(crate) fn renamenx(call: &mut Call) -> Result<(), Error> {
    let renamed = rename_key(call, IfTaken::GiveUp)?;
    call.reply.integer(renamed.into());
    Ok(())
}

fn rename_key(call: &mut Call, if_taken: IfTaken) -> Result<bool, Error> {
    let (old, new) = (call.args.at(1), call.args.at(2));
    let entry = call.write(old).get().cloned().ok_or_else(|| Error::custom("ERR no such key"))?;
    let renamed = old != new && place(call, &entry, call.db, new, if_taken);
    if renamed {
        vacate(call, old, "rename_from");
        call.notify(new, Topic::GENERIC, "rename_to");
    }
    Ok(renamed)
}

pub(crate) fn move_key(call: &mut Call) -> Result<(), Error> {
    let key = call.args.at(1);
    let db = database(call.keyspace, small_integer(&call.args[2])?)?;
    if db == call.db {
        return Err(same_object());
    }
    let entry = call.write(key).get().cloned();
    let moved = entry.is_some_and(|entry| place(call, &entry, db, key, IfTaken::GiveUp));
    if moved {
        vacate(call, key, "move_from");
        call.effects.notify(db, key, Topic::GENERIC, "move_to");
    }
    call.reply.integer(moved.into());
    Ok(())
}

pub(crate) fn copy(call: &mut Call) -> Result<(), Error> {
    let (source, destination) = (call.args.at(1), call.args.at(2));
    let (mut db, mut if_taken, mut options) = (call.db, IfTaken::GiveUp, call.args.skip(3).iter());
    while let Some(option) = options.next() {
        match Keyword::new(option).as_bytes() {
            b"REPLACE" => if_taken = IfTaken::Replace,
            b"DB" => db = database(call.keyspace, small_integer(operand(&mut options)?)?)?,
            _ => return Err(Error::Syntax),
        }
    }
    if (db, destination) == (call.db, source) {
        return Err(same_object());
    }
    let entry = call.read(source).cloned();
    let copied = entry.is_some_and(|entry| place(call, &entry, db, destination, if_taken));
    if copied {
        call.effects.notify(db, destination, Topic::GENERIC, "copy_to");
    }
    call.reply.integer(copied.into());
    Ok(())
}

fn same_object() -> Error {
    Error::custom("ERR source and destination objects are the same")
}

/// Gives a key the entry's value and deadline, and logs the command. Returns whether it did.
fn place(call: &mut Call, entry: &Entry, db: DbIndex, key: &[u8], if_taken: IfTaken) -> bool {
    let cell = call.write_in(db, key);
    if cell.get().is_some() && if_taken == IfTaken::GiveUp {
        return false;
    }
    let replaces = cell.get().is_some();
    cell.copy_from(entry);
    if replaces {
        call.effects.notify(db, key, Topic::NEW, "new");
    }
    call.effects.note_key(db, key);
    call.effects.note_changes(1);
    call.log();
    true
}

/// Deletes the key that an entry was just moved from.
fn vacate(call: &mut Call, key: &[u8], event: &'static str) {
    call.keyspace.db_mut(call.db).remove(key);
    call.wrote(key, Topic::GENERIC, event, 0);
}
