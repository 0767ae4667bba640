//! The commands on places, which are members of sorted sets.

use super::row::{data, flags, key};
use crate::Command;
use crate::command::KeySpec;
use crate::data::geo::{places, search};

const READS: &[KeySpec] = &[key(1, "RO access")];

/// The keys of a search whose options start at `first`.
const fn may_store(first: usize) -> [KeySpec; 3] {
    let target = key(first, "OW update");
    [
        READS[0],
        KeySpec { keyword: Some("STORE"), ..target },
        KeySpec { keyword: Some("STOREDIST"), ..target },
    ]
}

pub(super) const COMMANDS: &[Command] = &[
    data("geoadd", -5, places::geoadd, flags![WRITE DENYOOM]).keys(&[key(1, "RW update")]).doc("3.2.0", "key [NX|XX] [CH] <longitude latitude member>...", "Adds places to a sorted set, or moves them."),
    data("geodist", -4, places::geodist, flags![READONLY]).keys(READS).doc("3.2.0", "key member1 member2 [M|KM|FT|MI]", "Measures the distance between two places."),
    data("geohash", -2, places::geohash, flags![READONLY]).keys(READS).doc("3.2.0", "key [member...]", "Gives the geohashes of places."),
    data("geopos", -2, places::geopos, flags![READONLY]).keys(READS).doc("3.2.0", "key [member...]", "Gives the longitudes and latitudes of places."),
    data("georadius", -6, search::georadius, flags![WRITE DENYOOM]).keys(&may_store(6)).doc("3.2.0", "key longitude latitude radius <M|KM|FT|MI> [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [ASC|DESC] [STORE destination|STOREDIST destination]", "Finds or stores the places around a point."),
    data("georadius_ro", -6, search::georadius_ro, flags![READONLY]).keys(READS).doc("3.2.10", "key longitude latitude radius <M|KM|FT|MI> [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [ASC|DESC]", "Finds the places around a point."),
    data("georadiusbymember", -5, search::georadiusbymember, flags![WRITE DENYOOM]).keys(&may_store(5)).doc("3.2.0", "key member radius <M|KM|FT|MI> [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [ASC|DESC] [STORE destination|STOREDIST destination]", "Finds or stores the places around another."),
    data("georadiusbymember_ro", -5, search::georadiusbymember_ro, flags![READONLY]).keys(READS).doc("3.2.10", "key member radius <M|KM|FT|MI> [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [ASC|DESC]", "Finds the places around another."),
    data("geosearch", -7, search::geosearch, flags![READONLY]).keys(READS).doc("6.2.0", "key <FROMMEMBER member|FROMLONLAT longitude latitude> <BYRADIUS radius <M|KM|FT|MI>|BYBOX width height <M|KM|FT|MI>> [COUNT count [ANY]] [ASC|DESC] [WITHCOORD] [WITHDIST] [WITHHASH]", "Finds the places in a circle or a box."),
    data("geosearchstore", -8, search::geosearchstore, flags![WRITE DENYOOM]).keys(&[key(1, "OW update"), key(2, "RO access")]).doc("6.2.0", "destination source <FROMMEMBER member|FROMLONLAT longitude latitude> <BYRADIUS radius <M|KM|FT|MI>|BYBOX width height <M|KM|FT|MI>> [COUNT count [ANY]] [ASC|DESC] [STOREDIST]", "Stores the places in a circle or a box."),
];
