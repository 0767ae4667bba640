//! Tells a file that is damaged from one that another server wrote, and that may be sound.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;

use lastwrite_format::{aof, rdb};
use lastwrite_node::Fault;

use crate::Error;
use crate::part::{Ending, Part};

/// An RDB's end mark and its checksum.
const RDB_ENDING_LEN: u64 = 9;

/// Gives the damage, or else fails with what the file is. A manifest vouches that a file which it
/// lists was meant to be an AOF.
pub(crate) fn only_damage(part: &Part, fault: Fault, is_listed: bool) -> Result<Fault, Error> {
    let unsupported = |why| Err(Error::Unsupported(part.path.clone(), why));
    match &fault {
        Fault::Snapshot(rdb::Error { cause, .. }) if is_of_another_server(cause) => {
            unsupported(cause.to_string())
        }
        Fault::Snapshot(error) if is_sealed(part)? => unsupported(format!(
            "its checksum is right, so it is as its server wrote it, but it does not load here: {error}"
        )),
        Fault::Commands(aof::Error { offset: 0, cause: aof::Cause::Malformed(_) }) => {
            match is_listed {
                true => Ok(fault),
                false => unsupported("it starts neither as an AOF nor as an RDB".to_owned()),
            }
        }
        Fault::Commands(aof::Error { offset, cause: aof::Cause::Refused(why) }) => {
            // The command's arguments are the user's data, and say nothing of the format.
            let why = why.split(", with args").next().unwrap_or(why).replace("\\'", "'");
            match damage_around(part, *offset)? {
                Some(damage) => Ok(damage.into()),
                None => unsupported(format!(
                    "the command at offset {offset} is well formed, but does not load here, so this \
                     may be an AOF of a later Redis, of Valkey or of a module: {why}"
                )),
            }
        }
        _ => Ok(fault),
    }
}

fn is_of_another_server(cause: &rdb::Cause) -> bool {
    use rdb::Cause::{DraftFunction, InValue, Module, NotRdb, Unsupported, Version};
    match cause {
        InValue { cause, .. } => is_of_another_server(cause),
        NotRdb | Version(_) | Unsupported(_) | Module(_) | DraftFunction => true,
        _ => false,
    }
}

fn starts_with(part: &Part, magic: &[u8]) -> Result<bool, Error> {
    let mut start = Vec::new();
    let read =
        File::open(&part.path).and_then(|it| it.take(magic.len() as u64).read_to_end(&mut start));
    read.map_err(Error::reading(&part.path))?;
    Ok(start == magic)
}

/// Whether the file ends with the checksum of all that comes before.
fn is_sealed(part: &Part) -> Result<bool, Error> {
    let Some(body_len) = part.bytes.checked_sub(RDB_ENDING_LEN) else { return Ok(false) };
    let (mut body, mut seal) = (Part::new(part.path.clone(), part.bytes), rdb::Seal::default());
    body.cut(body_len, Ending::Nothing);
    let Ok(()) = body.stream(|block| {
        seal.add(block);
        Ok::<_, std::convert::Infallible>(())
    })?;
    let mut ending = [0; RDB_ENDING_LEN as usize];
    let read = File::open(&part.path).and_then(|file| file.read_exact_at(&mut ending, body_len));
    read.map_err(Error::reading(&part.path))?;
    Ok(seal.finish() == ending)
}

/// What shows that the command at `offset` is not as it was written: a name that is no word, or the
/// wrong checksum of its batch.
fn damage_around(part: &Part, offset: u64) -> Result<Option<aof::Error>, Error> {
    const NO_NAME: &str = "the name of a command is damaged";
    // Only an AOF from before Redis 7 has commands after an RDB, and that has no checksums.
    let start = if starts_with(part, rdb::MAGIC)? || starts_with(part, rdb::VALKEY_MAGIC)? {
        offset
    } else {
        0
    };
    let checks = aof::Checks { checksums: start == 0, ..Default::default() };
    let (mut reader, mut to_skip) = (aof::Reader::starting_at(start).with(checks), start);
    let read = part.stream(|block| {
        let skipped = to_skip.min(block.len() as u64);
        to_skip -= skipped;
        reader.feed(&block[skipped as usize..], |args| {
            let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"._-:".contains(byte);
            args[0].iter().all(is_in_name).then_some(()).ok_or_else(|| NO_NAME.to_owned())
        })
    })?;
    Ok(read.err().filter(|error| error.offset <= offset))
}
