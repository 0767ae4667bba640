//! `SORT`. Text is ordered by its bytes, as Redis orders it in the C locale.

use std::cmp::Ordering;
use std::ops::Range;

use lastwrite_resp::Args;
use lastwrite_store::{Element, End, Entry, List, Object, SortedSet, Value};

use super::indices::narrow;
use crate::arguments::{Keyword, operand};
use crate::{Call, Error, Topic, double, integer};

pub(crate) fn sort(call: &mut Call) -> Result<(), Error> {
    let options = Options::parse(call.args, Access::MayStore)?;
    let found = run(call, &options)?;
    let Some(destination) = options.destination else { return reply(call, &found) };
    let (mut list, packing) = (List::default(), call.keyspace.layout().packing);
    for item in &found {
        list.push(End::Back, [item.as_deref().unwrap_or_default()], &packing);
    }
    call.reply_count(found.len());
    if call.store(destination, list, Topic::LIST, "sortstore") {
        // Each element counts as a change, and storing has counted one.
        call.effects.note_changes(found.len().saturating_sub(1));
        call.log();
    }
    Ok(())
}

pub(crate) fn sort_ro(call: &mut Call) -> Result<(), Error> {
    let found = run(call, &Options::parse(call.args, Access::ReadOnly)?)?;
    reply(call, &found)
}

/// The key that a request stores its result under.
pub(crate) fn destination(request: Args<'_>) -> Option<&[u8]> {
    Options::parse(request, Access::MayStore).ok()?.destination
}

fn reply(call: &mut Call, found: &[Option<Element>]) -> Result<(), Error> {
    call.reply.array(found.len());
    found.iter().for_each(|item| call.reply.bulk_or_null(item.as_deref()));
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Access {
    MayStore,
    ReadOnly,
}

#[derive(Default)]
struct Options<'a> {
    descending: bool,
    alphabetical: bool,
    /// After a `BY` pattern that is the same for every element.
    unsorted: bool,
    by: Option<&'a [u8]>,
    gets: Vec<&'a [u8]>,
    offset: usize,
    count: Option<usize>,
    destination: Option<&'a [u8]>,
}

impl<'a> Options<'a> {
    fn parse(request: Args<'a>, access: Access) -> Result<Self, Error> {
        let (mut options, mut rest) = (Self::default(), request.skip(2).iter());
        while let Some(option) = rest.next() {
            match Keyword::new(option).as_bytes() {
                b"ASC" => options.descending = false,
                b"DESC" => options.descending = true,
                b"ALPHA" => options.alphabetical = true,
                b"GET" => options.gets.push(operand(&mut rest)?),
                b"BY" => {
                    options.unsorted |= !options.by.insert(operand(&mut rest)?).contains(&b'*')
                }
                b"STORE" if access == Access::MayStore => {
                    options.destination = Some(operand(&mut rest)?)
                }
                b"LIMIT" => {
                    let (offset, count) = (operand(&mut rest)?, operand(&mut rest)?);
                    options.offset = integer(offset)?.try_into().unwrap_or(0);
                    options.count = integer(count)?.try_into().ok();
                }
                _ => return Err(Error::Syntax),
            }
        }
        Ok(options)
    }

    /// The indices that `LIMIT` picks from a sequence that is read `from` one end.
    fn window(&self, len: usize, from: End) -> Range<usize> {
        narrow(0..len, from, self.offset, self.count.unwrap_or(len))
    }

    fn direction(&self) -> End {
        if self.descending { End::Back } else { End::Front }
    }
}

fn run(call: &mut Call, options: &Options) -> Result<Vec<Option<Element>>, Error> {
    let mut elements = candidates(call, options)?;
    if !options.unsorted {
        elements = in_order(call, elements, options)?;
    }
    if options.gets.is_empty() {
        return Ok(elements.into_iter().map(Some).collect());
    }
    let lookups =
        elements.iter().flat_map(|element| options.gets.iter().map(move |get| (get, element)));
    Ok(lookups.map(|(pattern, element)| look_up(call, pattern, element)).collect())
}

/// The elements to sort or, if they are not to be sorted, those to give.
fn candidates(call: &mut Call, options: &Options) -> Result<Vec<Element>, Error> {
    let (key, layout) = (call.args.at(1), call.keyspace.layout());
    let in_script = call.settings.in_script;
    let from = if options.unsorted { options.direction() } else { End::Front };
    let wanted = |len, from| if options.unsorted { options.window(len, from) } else { 0..len };
    match call.read(key).map(Entry::value) {
        None => Ok(Vec::new()),
        Some(Value::Object(Object::List(list))) => {
            Ok(from.walk(list.range(wanted(list.len(), from))).map(Element::from).collect())
        }
        Some(Value::Object(Object::SortedSet(set))) => {
            let members = from.walk(set.range(wanted(set.len(), from)));
            let members = members.map(|(member, _)| member.into()).collect();
            if set.is_packed() {
                // Redis sorts only a skiplist, and leaves the set in that encoding.
                let cell = call.keyspace.db_mut(call.db).cell(key);
                cell.edit(|set: &mut SortedSet| set.unpack(&layout))?;
            }
            Ok(members)
        }
        Some(Value::Object(Object::Set(set))) => {
            let mut members: Vec<Element> = set.iter().map(|member| (*member).into()).collect();
            // A replica's set has another order, which must not show in what it stores.
            // Redis gives scripts a fixed order too.
            if options.destination.is_some() || in_script {
                members.sort_unstable_by(|a, b| a[..].cmp(b));
                if from == End::Back {
                    members.reverse();
                }
            }
            Ok(members.drain(wanted(set.len(), End::Front)).collect())
        }
        Some(_) => Err(Error::WrongType),
    }
}

/// An element and what it is sorted by: first the number, and then the text.
struct Weighed<'a> {
    number: f64,
    text: Option<&'a [u8]>,
    /// Settles a tie.
    position: usize,
}

fn in_order(
    call: &mut Call,
    elements: Vec<Element>,
    options: &Options,
) -> Result<Vec<Element>, Error> {
    let weigh = |element: &Element| match options.by {
        Some(pattern) => look_up(call, pattern, element),
        None => Some(element.clone()),
    };
    // Every key is looked up, even after a weight that is no number.
    let weights: Vec<_> = elements.iter().map(weigh).collect();
    let mut weighed = Vec::with_capacity(elements.len());
    for (position, weight) in weights.iter().map(Option::as_deref).enumerate() {
        weighed.push(match (options.alphabetical, options.destination) {
            (true, Some(_)) => Weighed { number: 0.0, text: weight, position },
            (true, None) => {
                // For a reply, Redis compares C strings.
                Weighed { number: 0.0, text: weight.map(double::c_string), position }
            }
            (false, _) => {
                let number = weight.map_or(Some(0.0), double::parse_weight).ok_or_else(|| {
                    Error::custom("ERR One or more scores can't be converted into double")
                })?;
                Weighed { number, text: Some(&elements[position]), position }
            }
        });
    }
    let compare = |a: &Weighed, b: &Weighed| -> Ordering {
        let order = double::compare(a.number, b.number).then_with(|| a.text.cmp(&b.text));
        (if options.descending { order.reverse() } else { order }).then(a.position.cmp(&b.position))
    };
    let window = options.window(weighed.len(), End::Front);
    if window.end < weighed.len() {
        weighed.select_nth_unstable_by(window.end, compare);
    }
    weighed[..window.end].sort_unstable_by(compare);
    Ok(weighed[window].iter().map(|each| elements[each.position].clone()).collect())
}

/// What a pattern names once its `*` is the element: a string, or after `->` a hash's field.
fn look_up(call: &mut Call, pattern: &[u8], element: &Element) -> Option<Element> {
    if pattern == b"#" {
        return Some(element.clone());
    }
    let (prefix, rest) = split_around(pattern, b"*")?;
    match split_around(rest, b"->").filter(|(_, field)| !field.is_empty()) {
        None => {
            let string = call.read(&[prefix, element, rest].concat())?.string().ok()?;
            Some((*string.to_bytes()).into())
        }
        Some((suffix, field)) => {
            let hash = call.read_hash(&[prefix, element, suffix].concat()).ok()?.0?;
            hash.get(field).map(Element::from)
        }
    }
}

fn split_around<'a>(text: &'a [u8], mark: &[u8]) -> Option<(&'a [u8], &'a [u8])> {
    let start = text.windows(mark.len()).position(|window| window == mark)?;
    Some((&text[..start], &text[start + mark.len()..]))
}
