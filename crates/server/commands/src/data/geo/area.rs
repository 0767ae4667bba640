//! Distances on a round Earth, and the tiles to search for the places in a circle or a box.
//!
//! The tiles and their order are Redis's, because they decide the order of an unsorted reply.

use std::f64::consts::PI;
use std::ops::Range;

use super::grid::{MAX_DEPTH, Point, Tile};

const EARTH_RADIUS_METRES: f64 = 6_372_797.560_856;
/// Half the width of the Web Mercator map.
const HALF_MAP_METRES: f64 = 20_037_726.37;
const DEGREE: f64 = PI / 180.0;

/// A tile and its neighbours, as steps to the east and to the north.
const NEIGHBOURHOOD: [(i32, i32); 9] =
    [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)];

/// In metres, by the haversine formula.
pub(super) fn distance(from: Point, to: Point) -> f64 {
    let across = ((to.longitude * DEGREE - from.longitude * DEGREE) / 2.0).sin();
    if across == 0.0 {
        return distance_northwards(from, to);
    }
    let (from, to) = (from.latitude * DEGREE, to.latitude * DEGREE);
    let along = ((to - from) / 2.0).sin();
    let haversine = along * along + from.cos() * to.cos() * across * across;
    2.0 * EARTH_RADIUS_METRES * haversine.min(1.0).sqrt().asin()
}

fn distance_northwards(from: Point, to: Point) -> f64 {
    EARTH_RADIUS_METRES * (to.latitude * DEGREE - from.latitude * DEGREE).abs()
}

/// In metres.
#[derive(Clone, Copy)]
pub(super) enum Shape {
    Circle { radius: f64 },
    Box { width: f64, height: f64 },
}

#[derive(Clone, Copy)]
pub(super) struct Area {
    pub(super) centre: Point,
    pub(super) shape: Shape,
}

impl Area {
    /// How far a point is from the centre, if it lies within.
    pub(super) fn distance_within(self, point: Point) -> Option<f64> {
        match self.shape {
            Shape::Circle { radius } => Some(distance(self.centre, point)).filter(|&d| d <= radius),
            Shape::Box { width, height } => {
                let abreast = Point { latitude: point.latitude, ..self.centre };
                let within = distance_northwards(point, self.centre) <= height / 2.0
                    && distance(point, abreast) <= width / 2.0;
                within.then(|| distance(self.centre, point))
            }
        }
    }

    /// The centre's tile and those of its neighbours that the area reaches, each once.
    pub(super) fn tiles(self) -> Vec<Tile> {
        let (longitudes, latitudes) = self.extent();
        let mut depth = self.likely_depth();
        let tile = Tile::around(self.centre, depth);
        let falls_short = tile.moved(0, 1).latitudes().end < latitudes.end
            || tile.moved(0, -1).latitudes().start > latitudes.start
            || tile.moved(1, 0).longitudes().end < longitudes.end
            || tile.moved(-1, 0).longitudes().start > longitudes.start;
        depth -= u32::from(falls_short && depth > 1);

        let tile = Tile::around(self.centre, depth);
        let stops_before = |step, own: Range<f64>, needed: &Range<f64>| match step {
            -1 => depth > 1 && own.start < needed.start,
            1 => depth > 1 && own.end > needed.end,
            _ => false,
        };
        let reached = NEIGHBOURHOOD.into_iter().filter(|&(east, north)| {
            !stops_before(east, tile.longitudes(), &longitudes)
                && !stops_before(north, tile.latitudes(), &latitudes)
        });
        let mut tiles: Vec<_> = reached.map(|(east, north)| tile.moved(east, north)).collect();
        tiles.dedup();
        tiles
    }

    /// The longitudes and the latitudes that the area spans.
    fn extent(self) -> (Range<f64>, Range<f64>) {
        let Point { longitude, latitude } = self.centre;
        let (sideways, upwards) = match self.shape {
            Shape::Circle { radius } => (radius, radius),
            Shape::Box { width, height } => (width / 2.0, height / 2.0),
        };
        let upwards = upwards / EARTH_RADIUS_METRES / DEGREE;
        // Degrees of longitude are shortest at the edge nearer to the pole.
        let edge = if latitude < 0.0 { latitude - upwards } else { latitude + upwards };
        let sideways = sideways / EARTH_RADIUS_METRES / (edge * DEGREE).cos() / DEGREE;
        (longitude - sideways..longitude + sideways, latitude - upwards..latitude + upwards)
    }

    /// The depth at which a tile and its neighbours usually cover the area.
    fn likely_depth(self) -> u32 {
        let reach = match self.shape {
            Shape::Circle { radius } => radius,
            Shape::Box { width, height } => width.hypot(height) / 2.0,
        };
        let doublings = (0..32).take_while(|&count| reach * 2f64.powi(count) < HALF_MAP_METRES);
        let polar = [66.0, 80.0].into_iter().filter(|&limit| self.centre.latitude.abs() > limit);
        (doublings.count().saturating_sub(1 + polar.count()) as u32).clamp(1, MAX_DEPTH)
    }
}
