use lastwrite_commands::Expiry;
use lastwrite_resp::Protocol;

use crate::harness::{Harness, bulk, check, words};

#[test]
fn a_string_comes_back_byte_for_byte() {
    check(
        r#"
        GET k => nil
        set k "a\r\n\x00\xff" => OK => same
        GET k => 'a\r\n\x00\xff'
        MSET a 007 b -0 c 12 "" "" => OK => same
        MGET a b c "" d => ['007' '-0' '12' '' nil]
    "#,
    );
}

#[test]
fn a_missing_key_is_the_null_of_the_protocol() {
    let mut harness = Harness::new();
    assert_eq!(harness.run(words("GET k").args()), b"$-1\r\n");
    harness.protocol = Protocol::Resp3;
    assert_eq!(harness.run(words("GET k").args()), b"_\r\n");
}

#[test]
fn a_set_that_does_not_happen_is_not_logged() {
    check(
        "
        SET k 1 XX => nil
        SET k 1 NX => OK => same
        SET k 2 NX => nil
        SET k 2 NX GET => '1'
        SETNX k 2 => 0
        MSETNX j 1 k 2 => 0
        MGET j k => [nil '1']
        SETNX j 1 => 1 => same
        MSETNX a 1 a 2 => 1 => same
        GET a => '2'
    ",
    );
}

#[test]
fn reading_while_writing_is_logged_as_the_write_alone() {
    check(
        "
        SET k get GET => nil => SET k get
        SET k 2 get XX KEEPTTL => 'get' => SET k 2 XX KEEPTTL
        GETSET k 3 => '2' => SET k 3
        GETDEL k => '3' => DEL k
        GETDEL k => nil
    ",
    );
}

#[test]
fn options_of_set_may_repeat_but_not_clash() {
    check(
        "
        SET k v NX XX => -ERR syntax error
        SET k v EX 1 PX 1 => -ERR syntax error
        SET k v KEEPTTL EX 1 => -ERR syntax error
        SET k v PERSIST => -ERR syntax error
        SET k v EX => -ERR syntax error
        SET k v NX NX EX x EX 2 => OK => SET k v PXAT 1002000
        MSET a 1 b => -ERR wrong number of arguments for 'mset' command
    ",
    );
}

#[test]
fn integers_stop_at_64_bits() {
    check(
        "
        INCR n => 1 => same
        DECRBY n 3 => -2 => same
        SET n 9223372036854775806 => OK => same
        INCRBY n 1 => 9223372036854775807 => same
        INCR n => -ERR increment or decrement would overflow
        DECRBY n -9223372036854775808 => -ERR decrement would overflow
        INCRBY n +1 => -ERR value is not an integer or out of range
        SET n 01 => OK => same
        DECR n => -ERR value is not an integer or out of range
    ",
    );
}

#[test]
fn a_float_sum_is_logged_as_its_result() {
    check(
        "
        INCRBYFLOAT n 0.1 => '0.1' => SET n 0.1 KEEPTTL
        INCRBYFLOAT n .2 => '0.3' => SET n 0.3 KEEPTTL
        INCRBYFLOAT n 1000.4 => '1000.70000000000000001' => SET n 1000.70000000000000001 KEEPTTL
    ",
    );
}

#[test]
fn floats_are_read_and_printed_as_long_doubles() {
    for (amount, sum) in [
        ("5.", "5"),
        ("+5E3", "5000"),
        ("0x1.8p1", "3"),
        ("0X10", "16"),
        ("-1e-18", "0"),
        ("1e-4940", "0"),
        ("0x1p-18", "0.00000381469726562"),
        ("0x3p-18", "0.00001144409179688"),
        ("18446744073709551615", "18446744073709551615"),
        ("-1e30", "-1000000000000000000024696061952"),
    ] {
        check(&format!("INCRBYFLOAT n {amount} => '{sum}' => SET n {sum} KEEPTTL"));
    }
    assert_eq!(bulk(Harness::new().frame("INCRBYFLOAT n 1.1e4932")).len(), 4933);
}

#[test]
fn what_is_not_a_finite_float_is_refused() {
    for amount in ["", " 1", "1 ", "1e", ".", "0x", "1..2", "--1", "nan", "1e4933", "1e-5000"] {
        check(&format!("INCRBYFLOAT n '{amount}' => -ERR value is not a valid float"));
    }
    check(
        "
        INCRBYFLOAT n -Infinity => -ERR increment would produce NaN or Infinity
        SET n 1e4932 => OK => same
        INCRBYFLOAT n 1e4932 => -ERR increment would produce NaN or Infinity
    ",
    );
}

#[test]
fn a_range_is_clipped_to_the_string() {
    check(
        "
        SET k 12345 => OK => same
        GETRANGE k 1 2 => '23'
        GETRANGE k -2 100 => '45'
        GETRANGE k 0 -100 => '1'
        GETRANGE k -100 -200 => ''
        SUBSTR k 3 1 => ''
        GETRANGE k 5 9 => ''
        GETRANGE missing 0 -1 => ''
    ",
    );
}

#[test]
fn writing_past_the_end_pads_with_zeros() {
    check(
        r"
        SETRANGE k 5 '' => 0
        EXISTS k => 0
        SETRANGE k 2 ab => 4 => same
        APPEND k c => 5 => same
        GET k => '\x00\x00abc'
        SETRANGE k 65535 xy => 65537 => same
        GETRANGE k 65534 -1 => '\x00xy'
        STRLEN k => 65537
        SETRANGE k -1 x => -ERR offset is out of range
    ",
    );
}

#[test]
fn only_a_replayed_write_may_outgrow_the_bulk_limit() {
    let too_long = "-ERR string exceeds maximum allowed size (proto-max-bulk-len)";
    let mut harness = check(&format!(
        "
        SETRANGE k 1048575 x => 1048576 => same
        APPEND k x => {too_long}
        SETRANGE j 9223372036854775807 x => {too_long}
    "
    ));
    harness.expiry = Expiry::Ignore;
    harness.check("APPEND k x => 1048577 => same");
    // Redis would try to allocate this.
    harness.check(&format!("SETRANGE j 999999999999 x => {too_long}"));
}

#[test]
fn lcs_gives_the_subsequence_its_length_or_its_runs() {
    let mut harness = check("
        MSET a lastwrite b fastwhite c ab d ba => OK => same
        LCS a b => 'astwite'
        LCS c d => 'b'
        LCS a missing => ''
        LCS a b LEN => 7
        LCS a b IDX => ['matches' [[[6 8] [6 8]] [[1 4] [1 4]]] 'len' 7]
        LCS a b IDX LEN => -ERR If you want both the length and indexes, please just use IDX.
        SETRANGE long 600 x => 601 => same
        LCS long long => -ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len
    ");
    harness.protocol = Protocol::Resp3;
    harness.check(
        "LCS a b IDX MINMATCHLEN 4 WITHMATCHLEN => {'matches': [[[1 4] [1 4] 4]], 'len': 7}",
    );
}
