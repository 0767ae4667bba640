use super::*;

/// Gives each write's time in milliseconds, its name, and its commands.
fn read(text: &str) -> Vec<String> {
    let traffic = Reader::read(text.as_bytes()).unwrap();
    let show = |(index, write): (usize, &Arc<RecordedWrite>)| {
        let commands =
            write.commands.iter().map(|it| String::from_utf8_lossy(&it.join(&b' ')).into_owned());
        let at = traffic.times.as_ref().map_or(0, |times| times[index].as_millis());
        format!("{at} {} {}: {}", write.dbs[0], write.command, Vec::from_iter(commands).join("; "))
    };
    traffic.writes.iter().enumerate().map(show).collect()
}

#[test]
fn only_the_writes_of_a_monitor_are_kept_each_at_its_time() {
    let text = r#"OK
100.000000 [0 10.0.0.1:1] "AUTH" "(redacted)"
100.001000 [0 [::1]:2] "BLPOP" "q" "0"
100.002000 [3 unix:/run/redis] "set" "k" "a] \"b"
100.003000 [0 10.0.0.1:1] "GET" "k"
100.004000 [0 10.0.0.1:1] "MULTI"
100.005000 [3 unix:/run/redis] "CLIENT" "TRACKING" "on"
100.006000 [0 10.0.0.1:1] "RPUSH" "q" "1"
100.006000 [0 10.0.0.1:1] "LLEN" "q"
100.006000 [0 10.0.0.1:1] "EXEC"
100.007000 [0 [::1]:2] "EVALSHA" "abc" "0"
100.007000 [0 lua] "GET" "n"
100.007000 [0 lua] "INCR" "n"
100.007000 [1 lua] "DEL" "m"
100.008000 [0 [::1]:2] "EVALSHA" "def" "0"
100.008000 [0 lua] "GET" "n"
"#;
    let expected = [
        r#"0 3 SET: set k a] "b"#,
        "4 0 MULTI: MULTI; RPUSH q 1; EXEC",
        "5 0 BLPOP: MULTI; BLPOP q 0; EXEC",
        "5 0 EVAL: MULTI; INCR n; SELECT 1; DEL m; SELECT 0; EXEC",
    ];
    assert_eq!(read(text), expected);
    assert_eq!(read(&format!("\u{feff}{}", text.replace('\n', "\r\n"))), expected);
}

#[test]
fn a_file_of_commands_keeps_its_database_and_its_scripts() {
    let sha = "e0e1f9fabfc9d4800c877a703b823ac0578ff8db";
    let text = format!("# Ours.\nSELECT 2\n\nSET k 'a b'\nSCRIPT LOAD 'return 1'\nEVALSHA {sha} 0");
    assert_eq!(read(&text), ["0 2 SET: SET k a b", "0 2 EVAL: EVAL return 1 0"]);
}

#[test]
fn a_line_that_cannot_be_replayed_is_named_by_its_number() {
    for (line, cause) in [
        ("SET k \"v", "quotes"),
        ("SET k", "number of arguments"),
        ("CONFIG SET dir /etc", "administers"),
        ("REPLICAOF example.org 6379", "administers"),
        ("MIGRATE example.org 6379 k 0 1", "another server"),
        ("EVALSHA 0123 0", "no SCRIPT LOAD"),
        ("1.000000 [0 a] \"PING\"", "mixes"),
    ] {
        let bad = Reader::read(format!("SET a 1\n\n{line}\nSET b 2").as_bytes()).unwrap_err();
        assert!(bad.number == 3 && bad.cause.contains(cause), "{line}: {bad:?}");
    }
    assert_eq!(Reader::read(b"1.000000 [0 a] \"PING\"\n1.0000").unwrap_err().number, 2);
}

#[test]
fn a_prefix_leaves_out_what_looks_like_an_id() {
    let keys = ["user:17:cart", "rq:job:abc", "a:b:c:d", "counter", "key12", "v2:x", "s:abc"];
    assert_eq!(keys.map(prefix), ["user:*", "rq:job:*", "a:b:*", "counter", "key*", "v*", "s:*"]);
}
