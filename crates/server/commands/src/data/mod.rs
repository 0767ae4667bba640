//! The commands that need nothing but a `Call`. Each checks its arguments in Redis's order,
//! because that decides which error a client sees.

pub(crate) mod bitfield;
pub(crate) mod bits;
pub(crate) mod databases;
pub(crate) mod deadlines;
pub(crate) mod draws;
pub(crate) mod functions;
pub(crate) mod geo;
pub(crate) mod get;
pub(crate) mod hashes;
pub(crate) mod hyperloglog;
mod indices;
pub(crate) mod keys;
pub(crate) mod lcs;
pub(crate) mod list_ends;
pub(crate) mod lists;
pub(crate) mod modules;
pub(crate) mod numbers;
pub(crate) mod object;
pub(crate) mod payloads;
pub(crate) mod pops;
pub(crate) mod probes;
pub(crate) mod ranges;
pub(crate) mod scan;
pub(crate) mod set;
pub(crate) mod set_algebra;
pub(crate) mod sets;
pub(crate) mod sort;
pub(crate) mod sorted_sets;
pub(crate) mod stream;
mod timing;

use lastwrite_resp::Reply;
use lastwrite_store::{Entry, Str};

use crate::Error;

/// The string in an entry, if there is an entry.
#[inline]
fn string(entry: Option<&Entry>) -> Result<Option<Str<'_>>, Error> {
    Ok(entry.map(Entry::string).transpose()?)
}

#[inline]
fn reply_string(reply: &mut Reply, string: Option<Str>) {
    match string {
        None => reply.null(),
        Some(Str::Bytes(bytes)) => reply.bulk(bytes),
        Some(Str::Integer(integer)) => reply.bulk(itoa::Buffer::new().format(integer)),
        Some(long) => reply.bulk_with(long.len(), |out| long.copy_range(0..long.len(), out)),
    }
}
