//! The types that Redis has only through modules, with the commands that those document.

pub(crate) mod bloom;
mod buckets;
pub(crate) mod counting;
pub(crate) mod cuckoo;
pub(crate) mod filters;
pub(crate) mod series;
pub(crate) mod series_range;

use lastwrite_resp::{Reply, parse_i64};
use lastwrite_store::Variant;

use crate::{Call, Error};

/// Like `Call::edit_or_create`, where creating may fail.
fn edit_or_create<T: Variant, R>(
    call: &mut Call,
    create: impl FnOnce() -> Result<T, Error>,
    change: impl FnOnce(&mut T, &mut Reply) -> R,
) -> Result<R, Error> {
    let now = call.now;
    let (cell, reply) = call.write_for_reply(call.db, call.args.at(1));
    let created = cell.get().is_none().then(create).transpose()?;
    let create = || created.expect("the key is absent");
    Ok(cell.edit_or_create(now, create, |value| change(value, reply))?)
}

/// An option's operand, if there is one and it is an integer that `T` can hold.
fn number<T: TryFrom<i64>>(operand: Option<&[u8]>) -> Option<T> {
    parse_i64(operand?)?.try_into().ok()
}

fn reply_figures(reply: &mut Reply, figures: &[(&str, u64)]) {
    figures.iter().for_each(|&(name, figure)| {
        reply.simple(name);
        reply.integer(figure as i64);
    });
}
