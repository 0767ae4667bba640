use crate::harness::{bulks, check};

#[test]
fn elements_are_sorted_as_numbers_or_as_text() {
    check(
        "
        RPUSH l 10 9 1e1 -inf => 4 => same
        SORT l => ['-inf' '9' '10' '1e1']
        SORT_RO l ALPHA DESC => ['9' '1e1' '10' '-inf']
        SORT l LIMIT 1 2 => ['9' '10']
        SORT l LIMIT -5 9223372036854775807 => ['-inf' '9' '10' '1e1']
        SORT l LIMIT 9223372036854775807 1 => []
        SORT none => []
        RPUSH l x => 5 => same
        SORT l => -ERR One or more scores can't be converted into double
        SORT_RO l STORE m => -ERR syntax error
    ",
    );
}

#[test]
fn patterns_reach_strings_and_fields_of_hashes() {
    check(
        "
        SADD s a b c => 3 => same
        MSET w:a 3 w:b 1 => OK => same
        HSET h:a f x => 1 => same
        SORT s BY w:* => ['c' 'b' 'a']
        SORT s BY w:* ALPHA DESC => ['a' 'b' 'c']
        SORT s BY w:* GET # GET h:*->f GET h:* LIMIT 2 1 => ['a' 'x' nil]
        SORT w:a => -WRONGTYPE Operation against a key holding the wrong kind of value
    ",
    );
}

#[test]
fn a_pattern_with_no_star_keeps_the_order() {
    check(
        "
        RPUSH l b c a => 3 => same
        SORT l BY nothing DESC LIMIT 1 5 => ['c' 'b']
        ZADD z 1 y 2 x => 2 => same
        SORT z BY nothing => ['y' 'x']
        SADD s b c a => 3 => same
        SORT s BY nothing DESC STORE l => 3 => same
        LRANGE l 0 -1 => ['c' 'b' 'a']
    ",
    );
}

#[test]
fn a_stored_result_is_a_list_or_nothing() {
    check(
        "
        RPUSH l 2 1 => 2 => same
        SET 1 one => OK => same
        SORT l GET * STORE m => 2 => same
        LRANGE m 0 -1 => ['one' '']
        SORT none STORE m => 0 => same
        SORT none STORE m => 0
        COMMAND GETKEYS SORT l BY store STORE m => ['l' 'm']
    ",
    );
}

#[test]
fn text_ends_at_a_zero_byte_unless_it_is_stored() {
    check(
        r#"
        RPUSH l "a\x00z" a => 2 => same
        SORT l ALPHA LIMIT 1 1 => ['a']
        SORT l ALPHA STORE l => 2 => same
        LINDEX l 0 => 'a'
    "#,
    );
}

#[test]
fn a_number_ends_at_a_zero_byte() {
    check(
        r#"
        RPUSH l "2\x00z" 1 "\x009" "0\x009" => 4 => same
        SORT l LIMIT 2 1 => ['1']
    "#,
    );
}

/// Redis leaves such ties in the order of its hash table, which a replica does not share.
#[test]
fn ties_in_a_stored_set_go_by_the_members() {
    let members: Vec<_> = (100..400).map(|number| format!("m{number}")).collect();
    let mut harness = check(&format!("SADD s {} => 300 => same", members.join(" ")));
    assert_eq!(harness.noted("SORT s BY absent:* ALPHA STORE l"), "300: sortstore l");
    let stored = bulks(harness.frame("LRANGE l 0 -1"));
    assert!(stored.into_iter().eq(members.into_iter().map(String::into_bytes)));
}
