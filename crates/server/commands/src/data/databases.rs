//! The commands on whole databases.

use lastwrite_store::DbIndex;

use crate::arguments::{Keyword, database, small_integer};
use crate::{Call, Error};

pub(crate) fn select(call: &mut Call) -> Result<(), Error> {
    call.db = database(call.keyspace, small_integer(&call.args[1])?)?;
    call.reply.ok();
    Ok(())
}

pub(crate) fn dbsize(call: &mut Call) -> Result<(), Error> {
    call.reply_count(call.keyspace.db(call.db).len());
    Ok(())
}

pub(crate) fn swapdb(call: &mut Call) -> Result<(), Error> {
    let number = |position: usize, which: &str| {
        small_integer(&call.args[position])
            .map_err(|_| Error::custom(format!("ERR invalid {which} DB index")))
    };
    let (first, second) = (number(1, "first")?, number(2, "second")?);
    let (first, second) = (database(call.keyspace, first)?, database(call.keyspace, second)?);
    call.keyspace.swap(first, second);
    call.effects.note_swap(first, second);
    call.log();
    call.reply.ok();
    Ok(())
}

pub(crate) fn flushdb(call: &mut Call) -> Result<(), Error> {
    flush(call, [call.db])
}

/// `FLUSHALL`, reply included, without what it does to saves.
pub fn flush_all(call: &mut Call<'_>) -> Result<(), Error> {
    flush(call, (0..call.keyspace.databases()).map(DbIndex))
}

/// `SYNC` and `ASYNC` are the same here: the keys go at once, and are freed in the background.
fn flush(call: &mut Call, dbs: impl IntoIterator<Item = DbIndex>) -> Result<(), Error> {
    let is_mode = |option| matches!(Keyword::new(option).as_bytes(), b"SYNC" | b"ASYNC");
    if call.args.len() > 2 || !call.args.get(1).is_none_or(is_mode) {
        return Err(Error::Syntax);
    }
    for db in dbs {
        call.effects.note_flush(db, call.keyspace.db_mut(db).take());
    }
    // Even if there were no keys: a writable replica may have some of its own.
    call.log();
    call.reply.ok();
    Ok(())
}
