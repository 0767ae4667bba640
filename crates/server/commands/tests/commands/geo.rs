use crate::harness::{Harness, bulk, bulks, check};

#[test]
fn a_place_is_a_member_whose_score_says_where_it_is() {
    check(
        "
        GEOADD g 10.75 59.91 oslo => 1 => zadd g 3684363709426071 oslo
        GEOADD g nx CH 0 0 oslo -70.65 -33.44 santiago => 1 => zadd g nx CH 3377699720527872 oslo 861185059147751 santiago
        GEOPOS g santiago none => [['-70.64999967813491821' '-33.43999960609502864'] nil]
        GEOHASH g oslo none => ['u4xsud7cj10' nil]
        GEODIST g oslo santiago km => '12732.2444'
        GEODIST g oslo none => nil
        GEODIST g oslo oslo yd => -ERR unsupported unit provided. please use M, KM, FT, MI
        GEOADD g 0 0 a 0 86 b => -ERR invalid longitude,latitude pair 0.000000,86.000000
        GEOADD g NX XX 0 0 a => -ERR syntax error
    ",
    );
}

#[test]
fn the_edge_of_the_map_and_any_score_are_places() {
    check(
        "
        GEOADD g 180 38.21156474174683 edge => 1 => zadd g 10225544039056657 edge
        ZADD g inf far => 1 => same
        GEOPOS g far => [['-179.99999731779098511' '-85.05112751263942528']]
    ",
    );
}

#[test]
fn a_search_finds_the_places_in_a_circle_or_a_box() {
    check(
        "
        GEOADD g 10.75 59.91 oslo 18.07 59.33 stockholm 12.57 55.68 copenhagen => 3 => zadd g 3684363709426071 oslo 3692276755273889 stockholm 3685973766576643 copenhagen
        GEOSEARCH g FROMMEMBER oslo BYRADIUS 450 km DESC WITHDIST => [['stockholm' '416.5558'] ['oslo' '0.0000']]
        GEOSEARCH g FROMLONLAT 12 57 BYBOX 200 700 km ASC => ['copenhagen' 'oslo']
        GEOSEARCH g FROMLONLAT 12 57 BYRADIUS inf m COUNT 1 WITHCOORD WITHHASH => [['copenhagen' 3685973766576643 ['12.56999820470809937' '55.68000045381845098']]]
        GEORADIUS_RO g 12 57 900 mi COUNT 2 ANY => ['oslo' 'copenhagen']
        GEORADIUSBYMEMBER g oslo 0 m => ['oslo']
        GEORADIUSBYMEMBER none oslo far away => []
    ",
    );
}

#[test]
fn a_search_crosses_the_date_line() {
    check(
        "
        GEOADD g 179.9 0 west -179.9 0 east => 2 => zadd g 4128299113121960 west 1125900452143618 east
        GEORADIUS g 180 0 20 km COUNT 9223372036854775807 WITHDIST => [['west' '11.1227']]
    ",
    );
}

#[test]
fn a_search_stores_scores_or_distances() {
    check(
        "
        GEOADD g 10.75 59.91 oslo 18.07 59.33 stockholm 12.57 55.68 copenhagen => 3 => zadd g 3684363709426071 oslo 3692276755273889 stockholm 3685973766576643 copenhagen
        GEOSEARCHSTORE z g FROMMEMBER oslo BYRADIUS 450 km => 2 => same
        GEODIST z oslo stockholm => '416555.8192'
        GEORADIUSBYMEMBER g oslo 450 km STOREDIST z => 2 => same
        ZRANGEBYSCORE z 410 420 => ['stockholm']
        GEORADIUS g 0 0 1 m STORE z => 0 => same
        EXISTS z => 0
        COMMAND GETKEYS GEORADIUS g 0 0 1 m STORE z => ['g' 'z']
    ",
    );
}

#[test]
fn a_wrong_search_is_told_what_is_wrong() {
    check(
        "
        GEOADD g 0 0 a => 1 => zadd g 3377699720527872 a
        GEOSEARCH g FROMMEMBER b BYRADIUS 1 m => -ERR could not decode requested zset member
        GEOSEARCH g FROMMEMBER a BYRADIUS -1 m => -ERR radius cannot be negative
        GEOSEARCH g FROMMEMBER a BYBOX 1 x m => -ERR need numeric height
        GEOSEARCH g FROMMEMBER a FROMLONLAT 0 0 => -ERR syntax error
        GEOSEARCH g FROMMEMBER a ASC ASC ASC => -ERR exactly one of BYRADIUS and BYBOX can be specified for GEOSEARCH
        GEORADIUS g 0 0 1 m ANY => -ERR the ANY argument requires COUNT argument
        GEORADIUS g 0 0 1 m COUNT 0 => -ERR COUNT must be > 0
        GEORADIUS g 0 0 1 m WITHDIST STORE z => -ERR STORE option in GEORADIUS is not compatible with WITHDIST, WITHHASH and WITHCOORD options
        GEORADIUS_RO g 0 0 1 m STORE z => -ERR syntax error
    ",
    );
}

#[test]
fn a_search_finds_what_measuring_every_distance_finds() {
    let (mut harness, mut rng) = (Harness::new(), fastrand::Rng::with_seed(1));
    for place in 0..200 {
        let (longitude, latitude) = (rng.f64() * 20.0 - 10.0, rng.f64() * 20.0 + 40.0);
        harness.frame(&format!("GEOADD g {longitude} {latitude} {place}"));
    }
    let number = |text: Vec<u8>| String::from_utf8(text).unwrap().parse::<f64>().unwrap();
    for centre in 0..40 {
        let radius = rng.f64() * 900.0;
        let is_near = |place: &f64| {
            number(bulk(harness.frame(&format!("GEODIST g {centre} {place} km")))) <= radius
        };
        let near: Vec<_> = (0..200).map(f64::from).filter(is_near).collect();
        let found = bulks(harness.frame(&format!("GEORADIUSBYMEMBER g {centre} {radius} km")));
        let mut found: Vec<_> = found.into_iter().map(number).collect();
        found.sort_by(f64::total_cmp);
        assert_eq!(found, near);
    }
    assert_eq!(harness.noted("GEORADIUS g 0 50 9999 km STORE z"), "200: georadiusstore z");
}
