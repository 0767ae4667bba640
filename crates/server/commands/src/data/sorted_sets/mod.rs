//! The commands on sorted sets.

pub(crate) mod add;
pub(crate) mod algebra;
mod bounds;
pub(crate) mod ends;
pub(crate) mod members;
pub(crate) mod ranges;

use lastwrite_resp::{Protocol, Reply};
use lastwrite_store::{Layout, SortedSet};

use super::pops::Form;
use crate::{Call, Error, Topic};

/// A list of members with scores is one of pairs only in RESP3.
fn form_of_lists(reply: &Reply) -> Form {
    match reply.protocol() {
        Protocol::Resp2 => Form::Flat,
        Protocol::Resp3 => Form::Nested,
    }
}

#[inline]
fn reply_scored(reply: &mut Reply, (member, score): (&[u8], f64), form: Form) {
    if form == Form::Nested {
        reply.array(2);
    }
    reply.bulk(member);
    reply.double(score);
}

/// Replies with the first `count` members.
fn reply_members<'a>(
    reply: &mut Reply,
    count: usize,
    members: impl Iterator<Item = (&'a [u8], f64)>,
    with_scores: bool,
) {
    let (members, form) = (members.take(count), form_of_lists(reply));
    reply.array(if with_scores && form == Form::Flat { 2 * count } else { count });
    if with_scores {
        members.for_each(|scored| reply_scored(reply, scored, form));
    } else {
        members.for_each(|(member, _)| reply.bulk(member));
    }
}

/// Chooses the encoding first, as Redis does, so that a large set keeps the sign of a zero.
pub(super) fn gather<'a>(
    members: impl ExactSizeIterator<Item = (&'a [u8], f64)> + Clone,
    layout: &Layout,
) -> SortedSet {
    let mut set = SortedSet::default();
    set.expect(members.len(), layout);
    if members.clone().any(|(member, _)| member.len() > layout.packing.zset_max_listpack_value) {
        set.unpack(layout);
    }
    members.for_each(|(member, score)| _ = set.insert(member, score, layout));
    set
}

/// Ends a command that stores its result under its first argument.
fn store(call: &mut Call, result: SortedSet, event: &'static str) -> Result<(), Error> {
    call.reply_count(result.len());
    if call.store(call.args.at(1), result, Topic::ZSET, event) {
        call.log();
    }
    Ok(())
}
