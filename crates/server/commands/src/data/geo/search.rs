//! Finding the places in an area.

use lastwrite_resp::Reply;
use lastwrite_store::{End, SortedSet};

use super::area::Area;
use super::grid::Point;
use super::query::{Access, Details, Origin, Query, Syntax};
use super::{reply_distance, reply_point};
use crate::data::sorted_sets::gather;
use crate::{Call, Error, Topic, double};

pub(crate) fn geosearch(call: &mut Call) -> Result<(), Error> {
    search(call, Syntax::Search)
}

pub(crate) fn geosearchstore(call: &mut Call) -> Result<(), Error> {
    search(call, Syntax::SearchStore)
}

pub(crate) fn georadius(call: &mut Call) -> Result<(), Error> {
    search(call, Syntax::Radius(Origin::Point, Access::MayStore))
}

pub(crate) fn georadius_ro(call: &mut Call) -> Result<(), Error> {
    search(call, Syntax::Radius(Origin::Point, Access::ReadOnly))
}

pub(crate) fn georadiusbymember(call: &mut Call) -> Result<(), Error> {
    search(call, Syntax::Radius(Origin::Member, Access::MayStore))
}

pub(crate) fn georadiusbymember_ro(call: &mut Call) -> Result<(), Error> {
    search(call, Syntax::Radius(Origin::Member, Access::ReadOnly))
}

struct Place<'a> {
    member: &'a [u8],
    score: f64,
    metres: f64,
}

fn search(call: &mut Call, syntax: Syntax) -> Result<(), Error> {
    let (args, layout) = (call.args, call.keyspace.layout());
    let (source, event) = match syntax {
        Syntax::SearchStore => (&args[2], "geosearchstore"),
        _ => (&args[1], "georadiusstore"),
    };
    let (set, reply) = call.read_as::<SortedSet>(source)?;
    let (query, area) = Query::parse(args, syntax, set)?;
    let places = set.map(|set| find(set, area, &query)).unwrap_or_default();
    let Some(destination) = query.destination else {
        reply.array(places.len());
        places.iter().for_each(|place| reply_place(reply, place, &query));
        return Ok(());
    };
    let stored = |place: &Place| {
        if query.stores_distances { place.metres / query.unit } else { place.score }
    };
    let count = places.len();
    let result = gather(places.iter().map(|place| (place.member, stored(place))), &layout);
    call.reply_count(count);
    if call.store(destination, result, Topic::ZSET, event) {
        // Each place counts as a change, and storing has counted one.
        call.effects.note_changes(count.saturating_sub(1));
        call.log();
    }
    Ok(())
}

fn find<'a>(set: &'a SortedSet, area: Area, query: &Query) -> Vec<Place<'a>> {
    let rank = |bound| set.count_while(|(_, score)| score < bound);
    let runs = area.tiles().into_iter().map(|tile| tile.scores());
    let candidates = runs.flat_map(|scores| set.range(rank(scores.start)..rank(scores.end)));
    let within = candidates.filter_map(|(member, score)| {
        Some(Place { member, score, metres: area.distance_within(Point::from_score(score))? })
    });
    let count = query.count.unwrap_or(usize::MAX);
    let mut places: Vec<_> = within.take(if query.any { count } else { usize::MAX }).collect();
    let wants_nearest = query.count.is_some() && !query.any;
    match query.order.or(wants_nearest.then_some(End::Front)) {
        Some(End::Front) => places.sort_by(|a, b| double::compare(a.metres, b.metres)),
        Some(End::Back) => places.sort_by(|a, b| double::compare(b.metres, a.metres)),
        None => {}
    }
    places.truncate(count);
    places
}

fn reply_place(reply: &mut Reply, place: &Place, query: &Query) {
    if !query.details.is_empty() {
        reply.array(1 + query.details.iter().count());
    }
    reply.bulk(place.member);
    if query.details.contains(Details::DISTANCE) {
        reply_distance(reply, place.metres / query.unit);
    }
    if query.details.contains(Details::SCORE) {
        reply.integer(place.score as i64);
    }
    if query.details.contains(Details::POINT) {
        reply_point(reply, Point::from_score(place.score));
    }
}
