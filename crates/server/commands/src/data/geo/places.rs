//! Adding places, and reading them by name.

use lastwrite_resp::{OwnedArgs, Reply};

use super::area::distance;
use super::grid::Point;
use super::{locate, parse_point, parse_unit, reply_distance, reply_point};
use crate::data::sorted_sets::add::{Options, add};
use crate::{Call, Error};

/// Runs, and is logged, as a `ZADD`.
pub(crate) fn geoadd(call: &mut Call) -> Result<(), Error> {
    let args = call.args;
    let (options, places) = Options::parse(args.skip(2), Options::NX | Options::XX | Options::CH);
    if !places.len().is_multiple_of(3) || options.contains(Options::NX | Options::XX) {
        return Err(Error::Syntax);
    }
    let head_len = args.len() - places.len();
    let mut zadd = vec![b"zadd".to_vec()];
    zadd.extend(args.iter().take(head_len).skip(1).map(<[u8]>::to_vec));
    for place in (0..places.len()).step_by(3).map(|start| places.skip(start)) {
        let score = parse_point(&place[0], &place[1])?.score();
        zadd.extend([score.to_string().into_bytes(), place[2].to_vec()]);
    }
    let zadd = OwnedArgs::from_iter(zadd);
    if add(call, options, zadd.args().skip(head_len))? {
        call.effects.log(call.db, zadd.args().iter());
    }
    Ok(())
}

pub(crate) fn geopos(call: &mut Call) -> Result<(), Error> {
    describe_each(call, |point, reply| match point {
        Some(point) => reply_point(reply, point),
        None => reply.null_array(),
    })
}

pub(crate) fn geohash(call: &mut Call) -> Result<(), Error> {
    describe_each(call, |point, reply| reply.bulk_or_null(point.map(Point::geohash)))
}

fn describe_each(call: &mut Call, describe: fn(Option<Point>, &mut Reply)) -> Result<(), Error> {
    let members = call.args.skip(2);
    call.view_as(call.args.at(1), |set, reply| {
        reply.array(members.len());
        members.iter().for_each(|member| describe(locate(set, member), reply));
    })
}

pub(crate) fn geodist(call: &mut Call) -> Result<(), Error> {
    let args = call.args;
    let unit = match args.len() {
        4 => 1.0,
        5 => parse_unit(&args[4])?,
        _ => return Err(Error::Syntax),
    };
    call.view_as(&args[1], |set, reply| match locate(set, &args[2]).zip(locate(set, &args[3])) {
        Some((from, to)) => reply_distance(reply, distance(from, to) / unit),
        None => reply.null(),
    })
}
