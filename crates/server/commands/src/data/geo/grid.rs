//! Places as scores: the map is halved 26 times each way, and a score interleaves the choices.

use std::ops::Range;

const MAX_LONGITUDE: f64 = 180.0;
/// Where the Web Mercator map ends.
const MAX_LATITUDE: f64 = 85.05112878;
pub(super) const MAX_DEPTH: u32 = 26;

/// In degrees.
#[derive(Clone, Copy, Default)]
pub(super) struct Point {
    pub(super) longitude: f64,
    pub(super) latitude: f64,
}

impl Point {
    pub(super) fn is_on_map(self) -> bool {
        self.longitude.abs() <= MAX_LONGITUDE && self.latitude.abs() <= MAX_LATITUDE
    }

    pub(super) fn score(self) -> u64 {
        Tile::around(self, MAX_DEPTH).bits()
    }

    /// The middle of the tile that a score names. Any score names one.
    pub(super) fn from_score(score: f64) -> Self {
        // Out of range, a score turns into what C's cast gives on x86-64.
        let bits = match score {
            ..0.0 => score as i64 as u64,
            _ => (score as u128).try_into().unwrap_or(0),
        };
        let tile = Tile { column: gather(bits >> 1), row: gather(bits), depth: MAX_DEPTH };
        let middle = |span: Range<f64>, max: f64| ((span.start + span.end) / 2.0).clamp(-max, max);
        Self {
            longitude: middle(tile.longitudes(), MAX_LONGITUDE),
            latitude: middle(tile.latitudes(), MAX_LATITUDE),
        }
    }

    /// The standard geohash, whose map reaches the poles. A score has no bits for its last letter.
    pub(super) fn geohash(self) -> [u8; 11] {
        const ALPHABET: &[u8; 32] = b"0123456789bcdefghjkmnpqrstuvwxyz";
        let row = slice_of(self.latitude, 90.0, MAX_DEPTH);
        let bits = Tile { row, ..Tile::around(self, MAX_DEPTH) }.bits();
        std::array::from_fn(|index| match index {
            10 => ALPHABET[0],
            _ => ALPHABET[(bits >> (47 - 5 * index)) as usize % ALPHABET.len()],
        })
    }
}

/// One rectangle of the map that has been halved `depth` times each way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Tile {
    column: u32,
    row: u32,
    depth: u32,
}

impl Tile {
    pub(super) fn around(point: Point, depth: u32) -> Self {
        Self {
            column: slice_of(point.longitude, MAX_LONGITUDE, depth),
            row: slice_of(point.latitude, MAX_LATITUDE, depth),
            depth,
        }
    }

    /// The tile so far to the east and to the north. The map wraps both ways.
    pub(super) fn moved(self, east: i32, north: i32) -> Self {
        let moved = |index: u32, by| match by {
            0 => index,
            _ => index.wrapping_add_signed(by) % (1 << self.depth),
        };
        Self { column: moved(self.column, east), row: moved(self.row, north), ..self }
    }

    pub(super) fn longitudes(self) -> Range<f64> {
        span_of(self.column, MAX_LONGITUDE, self.depth)
    }

    pub(super) fn latitudes(self) -> Range<f64> {
        span_of(self.row, MAX_LATITUDE, self.depth)
    }

    /// The scores of the places within.
    pub(super) fn scores(self) -> Range<f64> {
        let score = |bits: u64| (bits << (2 * (MAX_DEPTH - self.depth))) as f64;
        score(self.bits())..score(self.bits() + 1)
    }

    fn bits(self) -> u64 {
        spread(self.column) << 1 | spread(self.row)
    }
}

/// Which of the equal slices of `-max..max` holds the angle.
fn slice_of(angle: f64, max: f64, depth: u32) -> u32 {
    ((angle + max) / (2.0 * max) * f64::from(1 << depth)) as u32
}

fn span_of(slice: u32, max: f64, depth: u32) -> Range<f64> {
    let edge = |slice: u32| f64::from(slice) / f64::from(1 << depth) * (2.0 * max) - max;
    edge(slice)..edge(slice.wrapping_add(1))
}

/// Runs of `width` ones and as many zeros, from the lowest bit up.
const fn stripes(width: u32) -> u64 {
    u64::MAX / ((1 << width) + 1)
}

/// Moves each bit to twice its position.
fn spread(bits: u32) -> u64 {
    let halve = |bits: u64, width: u32| (bits | bits << width) & stripes(width);
    [16, 8, 4, 2, 1].into_iter().fold(bits.into(), halve)
}

/// Undoes `spread`, ignoring the odd positions.
fn gather(bits: u64) -> u32 {
    let join = |bits: u64, width: u32| (bits | bits >> width) & stripes(2 * width);
    [1, 2, 4, 8, 16].into_iter().fold(bits & stripes(1), join) as u32
}
