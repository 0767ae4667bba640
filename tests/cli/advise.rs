//! `advise`.

use serde_json::json;

use super::*;

fn seconds(findings: &Value, failure: &str) -> [f64; 2] {
    let finding = findings.as_array().unwrap().iter().find(|it| it["failure"] == failure).unwrap();
    ["typical", "worst"].map(|run| finding[run]["seconds"].as_f64().unwrap())
}

#[test]
fn it_says_what_is_lost_and_simulates_each_change() {
    let desk = Desk::with(&[("redis.conf", "appendonly yes\n")]);
    let advice = desk.lastwrite(&["advise", "redis.conf", "--rate=2000", "--json"]).exits(0).json();
    let within = |findings: &Value, failure, typical: (f64, f64), worst: (f64, f64)| {
        let [median, most] = seconds(findings, failure);
        assert!(
            (typical.0..=typical.1).contains(&median) && (worst.0..=worst.1).contains(&most),
            "{failure}: {median}, {most}"
        );
    };
    within(&advice["failures"], "restart", (0.0, 0.0), (0.0, 0.0));
    within(&advice["failures"], "power-cut", (0.2, 0.8), (0.6, 1.05));
    within(&advice["failures"], "stalled-disk", (5.0, 6.0), (5.0, 6.05));
    within(&advice["failures"], "partition", (9.9, 10.1), (9.9, 10.1));

    let [always, bounded, confirmed, backlog] = &advice["changes"].as_array().unwrap()[..] else {
        panic!("{advice:#}");
    };
    assert_eq!(
        (&always["directives"], &always["extra_latency_ms"]),
        (&json!(["appendfsync always"]), &json!(2.0))
    );
    within(&always["failures"], "stalled-disk", (0.0, 0.0), (0.0, 0.0));
    within(&bounded["failures"], "partition", (2.0, 3.0), (2.0, 3.1));
    within(&confirmed["failures"], "partition", (0.0, 0.0), (0.0, 0.0));
    // Twice 30 s, at 2,000 writes of 150 bytes.
    assert_eq!(advice["sizing"]["backlog"]["needed_bytes"], 18_000_000);
    assert_eq!(
        (&backlog["directives"], &backlog["failures"][0]["full_syncs"]),
        (&json!(["repl-backlog-size 18mb"]), &json!(0))
    );
}

#[test]
fn a_save_point_counts_writes_at_the_full_rate() {
    let desk = Desk::with(&[
        ("slow.conf", "save 1 50000\n"),
        ("daily.conf", "save 86400 1\n"),
        ("none.conf", "save \"\"\n"),
    ]);
    let advise = |file| {
        desk.lastwrite(&["advise", file, "--replicas=0", "--rate=10000", "--json"]).exits(0).json()
    };
    let [_, worst] = seconds(&advise("slow.conf")["failures"], "kill");
    assert!((4.0..=5.1).contains(&worst), "{worst}");
    assert_eq!(advise("daily.conf")["failures"][0]["worst"]["at_least"], true);
    assert_eq!(advise("none.conf")["failures"][0]["worst"]["everything"], true);
}

#[test]
fn it_touches_nothing_that_the_file_names_and_shows_no_password() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let conf = format!(
        "\u{feff}include more.conf\r\nREQUIREPASS hunter2\r\nmasterauth hunter2\r\nuser alice on >hunter2\r\n\
         replicaof 127.0.0.1 {}\r\npidfile pid\r\nlogfile log\r\naclfile users\r\ngopher-enabled no\r\ndir data",
        listener.local_addr().unwrap().port()
    );
    let desk = Desk::with(&[
        ("etc/redis.conf", &conf),
        ("etc/more.conf", "appendonly yes\nappendfsync always"),
    ]);
    let advice =
        desk.lastwrite(&["advise", "etc/redis.conf", "--rate=5", "--report=etc/a.html"]).exits(0);
    assert_contains(&advice.stdout, &["Passed over: aclfile, gopher-enabled, user"]);
    assert!(!advice.stdout.contains("appendfsync always"));
    assert!(!(advice.stdout + &advice.stderr + &desk.read("etc/a.html")).contains("hunter2"));
    assert!(listener.accept().is_err());
    assert_eq!([".", "etc"].map(|it| desk.0.path().join(it).read_dir().unwrap().count()), [1, 3]);
}

#[test]
fn a_line_that_would_mislead_is_refused_without_its_words() {
    for (line, cause) in [
        ("appendonyl yes", "did you mean 'appendonly'"),
        ("appendfsync sometimes", "'appendfsync ...'"),
        ("requirepass hunter2 hunter2", "wrong number of arguments"),
        ("hunter2", "unknown directive"),
    ] {
        let desk = Desk::with(&[("redis.conf", &format!("port 6379\n{line}\n"))]);
        let refusal = desk.lastwrite(&["advise", "redis.conf"]).exits(2).stderr;
        assert_contains(&refusal, &["redis.conf, line 2", cause]);
        assert!(!refusal.contains("hunter2"), "{refusal}");
    }
}

#[test]
fn it_offers_the_safeguards_that_apply_as_ours_alone() {
    let desk = Desk::with(&[("redis.conf", "appendonly yes\nappendfsync always\n")]);
    let text = desk.lastwrite(&["advise", "redis.conf", "--replicas=0"]).exits(0).stdout;
    assert_contains(&text, &["Only in Lastwrite's server, not in Redis\n  aof-checksums yes\n"]);
    assert!(!text.contains("replica-refuse-rollback") && !text.contains("aof-adopt-rdb"), "{text}");
}

#[test]
fn lossless_is_simulated_as_an_offer_and_as_the_file_has_it() {
    let on = "appendonly yes\nlossless yes\nlossless-members a:1 b:1 c:1\nlossless-self b:1\n";
    let desk = Desk::with(&[("off.conf", "appendonly yes\n"), ("on.conf", on)]);
    let advise = |file| {
        let group = ["--replicas=2", "--sentinels=1", "--rate=2"];
        let words = [&["advise", file, "--json", "--report=a.html"][..], &group].concat();
        desk.lastwrite(&words).exits(0).json()
    };
    let (on, off) = (advise("on.conf"), advise("off.conf"));
    let trial = &off["safeguards"].as_array().unwrap().last().unwrap()["trial"];
    assert_eq!(trial["directives"], json!(["lossless yes"]));
    assert!(!off["changes"].to_string().contains("lossless"));
    assert!(desk.read("a.html").contains("<pre>lossless yes</pre>"));
    assert_eq!((&trial["failures"], &on["safeguards"]), (&on["failures"], &json!([])));
    for failure in ["power-cut", "stalled-disk", "partition"] {
        assert!(seconds(&off["failures"], failure)[1] > 0.0);
        assert_eq!(seconds(&on["failures"], failure), [0.0, 0.0]);
    }
    assert_contains(&desk.lastwrite(&["advise", "on.conf"]).exits(2).stderr, &["add --replicas"]);
}
