//! Popping the lowest and the highest scores.

use lastwrite_resp::Reply;
use lastwrite_store::{End, Packing, SortedSet};

use super::{form_of_lists, reply_scored};
use crate::data::pops::{self, Form, Names, Queue};
use crate::{Call, Error, Topic};

impl Queue for SortedSet {
    const TOPIC: Topic = Topic::ZSET;
    const FRONT: Names = Names { keyword: "MIN", command: "ZPOPMIN", event: "zpopmin" };
    const BACK: Names = Names { keyword: "MAX", command: "ZPOPMAX", event: "zpopmax" };
    const ELEMENT_WIDTH: usize = 2;

    #[inline]
    fn take(&mut self, end: End, count: usize, form: Form, _: &Packing, reply: &mut Reply) {
        let taken = end.nearest(count, self.len());
        end.walk(self.range(taken.clone())).for_each(|scored| reply_scored(reply, scored, form));
        self.remove_range(taken);
    }
}

pub(crate) fn zpopmin(call: &mut Call) -> Result<(), Error> {
    pop(call, End::Front)
}

pub(crate) fn zpopmax(call: &mut Call) -> Result<(), Error> {
    pop(call, End::Back)
}

#[inline]
fn pop(call: &mut Call, end: End) -> Result<(), Error> {
    if call.args.len() > 3 {
        return Err(Error::Syntax);
    }
    let (key, most) = (call.args.at(1), pops::optional_count(call.args)?);
    let form = most.map_or(Form::Flat, |_| form_of_lists(&call.reply));
    let introduce = |reply: &mut Reply, count| match form {
        Form::Flat => reply.array(2 * count),
        Form::Nested => reply.array(count),
    };
    match pops::pop::<SortedSet>(call, key, (end, most.unwrap_or(1)), form, introduce)? {
        None => call.reply.array(0),
        Some(0) => {}
        Some(_) => call.log(),
    }
    Ok(())
}

pub(crate) fn bzpopmin(call: &mut Call) -> Result<(), Error> {
    pops::pop_one_or_wait::<SortedSet>(call, End::Front)
}

pub(crate) fn bzpopmax(call: &mut Call) -> Result<(), Error> {
    pops::pop_one_or_wait::<SortedSet>(call, End::Back)
}
