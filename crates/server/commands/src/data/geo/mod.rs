//! The commands on places: members of a sorted set whose scores say where they are.

mod area;
mod grid;
pub(crate) mod places;
mod query;
pub(crate) mod search;

use lastwrite_resp::Reply;
use lastwrite_store::SortedSet;

use self::grid::Point;
use crate::arguments::Keyword;
use crate::{Error, double};

fn parse_point(longitude: &[u8], latitude: &[u8]) -> Result<Point, Error> {
    let angles = double::parse(longitude).zip(double::parse(latitude));
    let (longitude, latitude) = angles.ok_or(Error::NotFloat)?;
    Some(Point { longitude, latitude }).filter(|point| point.is_on_map()).ok_or_else(|| {
        Error::custom(format!("ERR invalid longitude,latitude pair {longitude:.6},{latitude:.6}"))
    })
}

/// The metres in a unit.
fn parse_unit(name: &[u8]) -> Result<f64, Error> {
    match Keyword::new(name).as_bytes() {
        b"M" => Ok(1.0),
        b"KM" => Ok(1000.0),
        b"FT" => Ok(0.3048),
        b"MI" => Ok(1609.34),
        _ => Err(Error::custom("ERR unsupported unit provided. please use M, KM, FT, MI")),
    }
}

fn locate(set: &SortedSet, member: &[u8]) -> Option<Point> {
    set.score(member).map(Point::from_score)
}

fn reply_point(reply: &mut Reply, point: Point) {
    reply.array(2);
    for angle in [point.longitude, point.latitude] {
        reply.spelt_double(double::with_decimals(angle, 17));
    }
}

fn reply_distance(reply: &mut Reply, distance: f64) {
    let ten_thousandths = (distance * 10_000.0).round_ties_even() as u64;
    reply.bulk(format!("{}.{:04}", ten_thousandths / 10_000, ten_thousandths % 10_000));
}
