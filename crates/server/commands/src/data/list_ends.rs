//! The ends of a list: pushing, popping, and moving an element from one list to another.

use lastwrite_resp::Reply;
use lastwrite_store::{Element, End, Entry, List, Packing};

use super::pops::{self, Form, Names, Queue, names, parse_end};
use crate::{Call, Error, Topic};

impl Queue for List {
    const TOPIC: Topic = Topic::LIST;
    const FRONT: Names = Names { keyword: "LEFT", command: "LPOP", event: "lpop" };
    const BACK: Names = Names { keyword: "RIGHT", command: "RPOP", event: "rpop" };
    const ELEMENT_WIDTH: usize = 1;

    #[inline]
    fn take(&mut self, end: End, count: usize, _: Form, packing: &Packing, reply: &mut Reply) {
        let taken = end.nearest(count, self.len());
        end.walk(self.range(taken.clone())).for_each(|item| reply.bulk(item));
        self.remove(taken, packing);
    }
}

pub(crate) fn lpush(call: &mut Call) -> Result<(), Error> {
    push(call, End::Front)
}

pub(crate) fn rpush(call: &mut Call) -> Result<(), Error> {
    push(call, End::Back)
}

pub(crate) fn lpushx(call: &mut Call) -> Result<(), Error> {
    push_to_existing(call, End::Front)
}

pub(crate) fn rpushx(call: &mut Call) -> Result<(), Error> {
    push_to_existing(call, End::Back)
}

#[inline]
fn push(call: &mut Call, end: End) -> Result<(), Error> {
    let (key, items) = (call.args.at(1), call.args.skip(2));
    let packing = call.keyspace.layout().packing;
    let pack = |words: &mut [&[u8]]| {
        if end == End::Front {
            words.reverse();
        }
        List::packed(words, &packing)
    };
    if call.create_packed(key, items, pack) {
        call.reply_count(items.len());
    } else {
        call.edit_or_create(key, List::default, |list, reply| {
            list.push(end, items.iter(), &packing);
            reply.integer(list.len() as i64);
        })?;
    }
    call.wrote(key, Topic::LIST, push_event(end), items.len());
    call.log();
    Ok(())
}

fn push_to_existing(call: &mut Call, end: End) -> Result<(), Error> {
    if holds_list(call, call.args.at(1))? {
        return push(call, end);
    }
    call.reply.integer(0);
    Ok(())
}

fn holds_list(call: &mut Call, key: &[u8]) -> Result<bool, Error> {
    Ok(call.write(key).get().map(Entry::get::<List>).transpose()?.is_some())
}

fn push_event(end: End) -> &'static str {
    match end {
        End::Front => "lpush",
        End::Back => "rpush",
    }
}

pub(crate) fn lpop(call: &mut Call) -> Result<(), Error> {
    pop(call, End::Front)
}

pub(crate) fn rpop(call: &mut Call) -> Result<(), Error> {
    pop(call, End::Back)
}

#[inline]
fn pop(call: &mut Call, end: End) -> Result<(), Error> {
    if call.args.len() > 3 {
        return Err(Error::Arity(names::<List>(end).event));
    }
    let (key, most) = (call.args.at(1), pops::optional_count(call.args)?);
    let introduce = |reply: &mut Reply, count| {
        if most.is_some() {
            reply.array(count);
        }
    };
    match pops::pop::<List>(call, key, (end, most.unwrap_or(1)), Form::Flat, introduce)? {
        None if most.is_some() => call.reply.null_array(),
        None => call.reply.null(),
        Some(0) => {}
        Some(_) => call.log(),
    }
    Ok(())
}

pub(crate) fn blpop(call: &mut Call) -> Result<(), Error> {
    pops::pop_one_or_wait::<List>(call, End::Front)
}

pub(crate) fn brpop(call: &mut Call) -> Result<(), Error> {
    pops::pop_one_or_wait::<List>(call, End::Back)
}

pub(crate) fn rpoplpush(call: &mut Call) -> Result<(), Error> {
    move_now(call, End::Back, End::Front)
}

pub(crate) fn lmove(call: &mut Call) -> Result<(), Error> {
    move_now(call, parse_end::<List>(&call.args[3])?, parse_end::<List>(&call.args[4])?)
}

pub(crate) fn brpoplpush(call: &mut Call) -> Result<(), Error> {
    let args = call.args;
    move_or_wait(call, End::Back, End::Front, &[b"RPOPLPUSH", &args[1], &args[2]])
}

pub(crate) fn blmove(call: &mut Call) -> Result<(), Error> {
    let args = call.args;
    let (from, to) = (parse_end::<List>(&args[3])?, parse_end::<List>(&args[4])?);
    move_or_wait(call, from, to, &[b"LMOVE", &args[1], &args[2], &args[3], &args[4]])
}

fn move_now(call: &mut Call, from: End, to: End) -> Result<(), Error> {
    let moved = move_element(call, from, to)?;
    if moved.is_some() {
        call.log();
    }
    call.reply.bulk_or_null(moved.as_deref());
    Ok(())
}

fn move_or_wait(call: &mut Call, from: End, to: End, logged: &[&[u8]]) -> Result<(), Error> {
    let timeout = pops::timeout(call, call.args.len() - 1)?;
    let moved = move_element(call, from, to)?;
    match moved {
        Some(_) => call.log_as(logged),
        None => pops::wait::<List>(call, [call.args.at(1)], timeout)?,
    }
    call.reply.bulk_or_null(moved.as_deref());
    Ok(())
}

fn move_element(call: &mut Call, from: End, to: End) -> Result<Option<Element>, Error> {
    let (source, destination) = (call.args.at(1), call.args.at(2));
    let packing = call.keyspace.layout().packing;
    let cell = call.write(source);
    let list = cell.get().map(Entry::get::<List>).transpose()?;
    let item = list.and_then(|list| from.walk(list.range(from.nearest(1, list.len()))).next());
    let Some(item) = item.map(Element::from) else { return Ok(None) };
    if source == destination {
        call.edit(source, |list: &mut List, _| list.exchange(from, to, &item, &packing))?;
        call.notify(destination, Topic::LIST, push_event(to));
    } else {
        // The push comes first, because it is what can fail.
        call.edit_or_create(destination, List::default, |list, _| {
            list.push(to, [&*item], &packing)
        })?;
        call.wrote(destination, Topic::LIST, push_event(to), 0);
        call.edit(source, |list: &mut List, _| list.remove(from.nearest(1, list.len()), &packing))?;
    }
    call.wrote(source, Topic::LIST, names::<List>(from).event, 1);
    Ok(Some(item))
}
