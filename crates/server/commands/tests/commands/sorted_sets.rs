use std::collections::BTreeSet;

use lastwrite_resp::Protocol;

use crate::harness::{Harness, bulks, check};

/// A sorted set `z` of members `m0`, `m1` and so on, each scored by a tenth of its number.
fn filled(count: usize) -> Harness {
    let mut harness = Harness::new();
    harness.frame(&(0..count).fold("ZADD z".to_owned(), |line, n| line + &format!(" {n}e-1 m{n}")));
    harness
}

#[test]
fn options_decide_which_scores_change() {
    check(
        "
        ZADD z XX 1 a => 0
        EXISTS z => 0
        ZADD z 1 a 2 b 3 a => 2 => same
        ZADD z 3 a => 0
        ZADD z NX 9 a 4 c => 1 => same
        ZADD z GT CH 1 a 5 b => 1 => same
        ZADD z LT INCR 1 a => nil
        ZADD z INCR 0 a => '3'
        ZMSCORE z a b none => ['3' '5' nil]
        ZADD z NX XX 1 a => -ERR XX and NX options at the same time are not compatible
        ZADD z NX GT 1 a => -ERR GT, LT, and/or NX options at the same time are not compatible
        ZADD z INCR 1 a 1 b => -ERR INCR option supports a single increment-element pair
        ZADD z 1 a 2 => -ERR syntax error
    ",
    );
}

#[test]
fn a_score_is_any_double_but_nan() {
    check(
        "
        ZADD z 0x10 a +inf b -0 c 1e23 d .5e-7 e => 5 => same
        ZRANGE z 0 -1 WITHSCORES => ['c' '0' 'e' '5e-8' 'a' '16' 'd' '99999999999999990000000' 'b' 'inf']
        ZINCRBY z -inf b => -ERR resulting score is not a number (NaN)
        ZADD z 1 f nan g => -ERR value is not a valid float
        ZADD z 1e999 f => -ERR value is not a valid float
        ZADD z 1e-999 f => -ERR value is not a valid float
        ZADD z ' 1' f => -ERR value is not a valid float
        ZCARD z => 5
    ",
    );
}

#[test]
fn runs_are_named_by_rank_or_by_score() {
    check(
        "
        ZADD z 1 a 2 b 2 c 3 d => 4 => same
        ZRANGE z 1 -2 REV => ['c' 'b']
        ZREVRANGE z 0 0 WITHSCORES => ['d' '3']
        ZRANGE z (1 +inf BYSCORE LIMIT 1 9223372036854775807 => ['c' 'd']
        ZREVRANGEBYSCORE z (3 -inf LIMIT 1 -1 => ['b' 'a']
        ZRANGEBYSCORE z -inf +inf LIMIT -1 9 => []
        ZCOUNT z (2 2 => 0
        ZCOUNT z '' 1e999 => 4
        ZCOUNT z x 1 => -ERR min or max is not a float
        ZRANGE z 0 1 LIMIT 0 1 => -ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX
        ZREVRANK z c WITHSCORE => [1 '2']
        ZRANGESTORE y z 3 2 BYSCORE REV LIMIT 0 2 => 2 => same
        ZRANGESTORE y none 0 -1 => 0 => same
        ZRANGESTORE y none 0 -1 => 0
        ZREMRANGEBYSCORE z 2 (3 => 2 => same
        ZREMRANGEBYRANK z 5 9 => 0
        ZREMRANGEBYRANK z 0 -1 => 2 => same
    ",
    );
}

#[test]
fn runs_are_named_by_their_members() {
    check(
        "
        ZADD z 0 a 0 b 0 c 0 d => 4 => same
        ZRANGEBYLEX z (a [c => ['b' 'c']
        ZRANGE z + (b BYLEX REV LIMIT 1 5 => ['c']
        ZLEXCOUNT z + - => 0
        ZLEXCOUNT z a b => -ERR min or max not valid string range item
        ZRANGE z - + BYLEX WITHSCORES => -ERR syntax error, WITHSCORES not supported in combination with BYLEX
        ZREMRANGEBYLEX z - (b => 1 => same
        ZADD z 1 a 2 e => 2 => same
        ZRANGEBYLEX z [c + => ['c' 'd' 'a' 'e']
        ZREVRANGEBYLEX z + [c => ['e']
    ",
    );
}

#[test]
fn pops_take_the_lowest_or_the_highest() {
    check(
        "
        ZADD z 1 a 2 b 3 c 4 d 5 e => 5 => same
        ZPOPMIN z => ['a' '1'] => same
        ZPOPMAX z 0 => []
        BZPOPMAX none z 0 => ['z' 'e' '5'] => ZPOPMAX z
        ZMPOP 2 none z MIN => ['z' [['b' '2']]] => ZPOPMIN z 1
        BZMPOP 0 1 z MAX COUNT 9 => ['z' [['d' '4'] ['c' '3']]] => ZPOPMAX z 2
        ZPOPMIN z => []
        BZPOPMIN z 0 => nil
    ",
    );
}

#[test]
fn the_algebra_weighs_scores_and_takes_plain_sets() {
    check(
        "
        ZADD z 1 a 2 b inf c => 3 => same
        SADD s b c d => 3 => same
        ZUNION 3 z s none WITHSCORES => ['a' '1' 'd' '1' 'b' '3' 'c' 'inf']
        ZINTER 2 z s WEIGHTS 0 5 WITHSCORES => ['b' '5' 'c' '5']
        ZUNION 2 z z WEIGHTS 1 -1 WITHSCORES => ['a' '0' 'b' '0' 'c' '0']
        ZINTER 2 z s AGGREGATE MIN WITHSCORES => ['b' '1' 'c' '1']
        ZDIFF 2 s z WITHSCORES => ['d' '1']
        ZDIFF 9 z s none none none none none none none => ['a']
        ZINTERCARD 2 z s LIMIT 1 => 1
        ZINTERSTORE z 2 z s AGGREGATE MAX => 2 => same
        ZDIFFSTORE z 2 z s => 0 => same
        EXISTS z => 0
        ZUNION 0 s => -ERR at least 1 input key is needed for 'zunion' command
        ZUNION 9223372036854775807 s => -ERR syntax error
        ZUNION 1 s WEIGHTS x => -ERR weight value is not a float
        ZDIFF 1 s WEIGHTS 1 => -ERR syntax error
        SET text a => OK => same
        ZUNION 2 s text => -WRONGTYPE Operation against a key holding the wrong kind of value
    ",
    );
}

#[test]
fn resp3_has_doubles_and_pairs() {
    let mut harness = Harness::new();
    harness.protocol = Protocol::Resp3;
    harness.check(
        "
        ZADD z 1.5 a 2 b 3 c 4 d => 4 => same
        ZSCORE z a => 1.5
        ZRANGE z 0 1 WITHSCORES => [['a' 1.5] ['b' 2.0]]
        ZSCAN z 0 MATCH a => ['0' ['a' '1.5']]
        ZPOPMIN z => ['a' 1.5] => same
        ZPOPMIN z 1 => [['b' 2.0]] => same
        BZPOPMIN z 0 => ['z' 'c' 3.0] => ZPOPMIN z
        ZRANDMEMBER z -2 WITHSCORES => [['d' 4.0] ['d' 4.0]]
    ",
    );
}

#[test]
fn each_threshold_changes_the_encoding() {
    let (fits, long) = ("x".repeat(64), "x".repeat(65));
    for (count, member, encoding) in [
        (127, fits.as_str(), "listpack"),
        (128, "m0", "listpack"),
        (128, "x", "skiplist"),
        (1, &long, "skiplist"),
    ] {
        filled(count).check(&format!(
            "ZADD z CH 9 {member} => 1 => same \n OBJECT ENCODING z => '{encoding}'"
        ));
    }
}

#[test]
fn only_a_skiplist_keeps_the_sign_of_a_zero() {
    let long = "x".repeat(65);
    check(&format!(
        "
        ZADD z -1 a 1 {long} => 2 => same
        ZUNIONSTORE y 1 z WEIGHTS 0 => 2 => same
        ZSCORE y a => '-0'
        ZRANGESTORE y y 0 0 => 1 => same
        ZSCORE y a => '0'
    "
    ));
}

#[test]
fn a_large_set_is_ranked_and_scanned() {
    filled(5000).check(
        "
        ZRANK z m4321 => 4321
        ZCOUNT z (100 200 => 1000
        ZREMRANGEBYRANK z 1 -3 => 4997 => same
        ZRANGE z 0 -1 => ['m0' 'm4998' 'm4999']
        ZSCAN z 0 COUNT 9999 MATCH m4998 => ['0' ['m4998' '499.80000000000001']]
        ZUNIONSTORE z 1 z => 3 => same
        OBJECT ENCODING z => 'listpack'
    ",
    );
}

#[test]
fn random_members_repeat_only_for_a_negative_count() {
    for len in [20, 2000] {
        let mut harness = filled(len);
        let mut draw = |count: i64| {
            let drawn = bulks(harness.frame(&format!("ZRANDMEMBER z {count}")));
            (drawn.len(), BTreeSet::from_iter(drawn).len())
        };
        assert_eq!(draw(15), (15, 15));
        assert_eq!(draw(i64::MAX), (len, len));
        assert!(matches!(draw(-3000), (3000, distinct) if distinct > len / 2));
        harness.check("ZRANDMEMBER z -999999999999 => -ERR value is out of range, the reply would exceed proto-max-bulk-len");
    }
}

#[test]
fn each_member_counts_as_a_change_and_subscribers_hear_once() {
    let mut harness = Harness::new();
    assert_eq!(harness.noted("ZADD z 1 a 2 b 3 c"), "3: zadd z");
    assert_eq!(harness.noted("ZINCRBY z 1 a"), "1: zincr z");
    assert_eq!(harness.noted("ZUNIONSTORE y 1 z"), "1: zunionstore y");
    assert_eq!(harness.noted("ZINTERSTORE y 2 z none"), "1: del y");
    assert_eq!(harness.noted("ZPOPMAX z 9"), "3: zpopmax z, del z");
    assert_eq!(harness.blocked("BZPOPMIN z 0").type_name, "zset");
}

#[test]
fn the_digest_of_a_list_and_a_sorted_set_is_redis_s() {
    let harness = check("ZADD z 1e8 a 0.1 b inf c => 3 => same \n RPUSH l a 1 => 2 => same");
    let digest = harness.keyspace.digest().map(|byte| format!("{byte:02x}")).concat();
    assert_eq!(digest, "b376eb8dcb26f3f93d022fa0035abbd63b5d4079");
}

#[test]
fn a_stored_result_that_is_not_packed_keeps_the_sign_of_zero() {
    let long = "x".repeat(65);
    check(&format!(
        "
        ZADD z -1 a 1 {long} => 2 => same
        ZUNIONSTORE out 1 z WEIGHTS 0 => 2 => same
        ZSCORE out a => '-0'
    "
    ));
}
