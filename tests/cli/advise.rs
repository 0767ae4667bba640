//! `advise`.

use serde_json::json;

use super::config_files::case;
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
        let flags = ["--replicas=0", "--rate=10000", "--dataset=1mb", "--json"];
        desk.lastwrite(&[&["advise", file][..], &flags].concat()).exits(0).json()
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
    assert_contains(&advice.stdout, &["Left out: aclfile, gopher-enabled, user"]);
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

fn advise_on(name: &str, flags: &str) -> Finished {
    let arguments: Vec<_> = ["advise", name].into_iter().chain(flags.split(' ')).collect();
    Desk::with(&[(name, &case(name))]).lastwrite(&arguments)
}

fn change<'a>(advice: &'a Value, line: &str) -> &'a Value {
    let mut changes = advice["changes"].as_array().unwrap().iter();
    &changes.find(|it| it["directives"] == json!([line])).expect(line)["failures"]
}

#[test]
fn a_power_cut_loses_what_was_written_during_a_rewrite_without_fsyncs() {
    let flags = "--replicas=0 --rate=20 --dataset=740m --json";
    let advice = advise_on("no-fsync-on-rewrite.conf", flags).exits(0).json();
    // 740 MB take 10 s to write.
    let [typical, worst] = seconds(&advice["failures"], "power-cut");
    assert!(typical == 0.0 && (9.9..=10.1).contains(&worst), "{typical}, {worst}");
    assert_eq!(seconds(change(&advice, "no-appendfsync-on-rewrite no"), "power-cut"), [0.0, 0.0]);
    assert_eq!(advice["server"], "Redis 7.2");
}

#[test]
fn a_restart_without_a_save_loses_up_to_a_period_and_two_saves() {
    let flags = "--replicas=0 --dataset=1480m --json";
    let advice = advise_on("sigterm-nosave.conf", flags).exits(0).json();
    // A save takes 20 s, and the next starts 61 s after its end. The runs are 8.1 s apart.
    for failure in ["restart", "kill"] {
        let [_, worst] = seconds(&advice["failures"], failure);
        assert!((92.0..=102.0).contains(&worst), "{failure}: {worst}");
    }
    assert_eq!(seconds(change(&advice, "shutdown-on-sigterm save"), "restart"), [0.0, 0.0]);
}

#[test]
fn eviction_is_a_loss_and_no_backlog_is_recommended_that_causes_it() {
    let advice =
        advise_on("small-maxmemory.conf", "--rate=5 --value-size=149950 --json").exits(0).json();
    // Memory is full after about 7 of the 14 seconds of a run.
    assert!(seconds(&advice["failures"], "memory-full")[0] > 6.0);
    assert_eq!(seconds(change(&advice, "maxmemory-policy noeviction"), "memory-full"), [0.0, 0.0]);
    assert!(!advice.to_string().contains("repl-backlog-size"), "{advice:#}");
}

#[test]
fn a_recommended_buffer_holds_out_for_longer_than_the_present_one() {
    let text = format!("{}appendonly yes\nappendfsync always\n", case("debian.conf"));
    // Few large writes make the same stream as many small ones, and are quicker to simulate.
    let flags = ["--rate=6", "--value-size=149950", "--dataset=2gb", "--json"];
    let arguments = [&["advise", "debian.conf"][..], &flags].concat();
    let advice = Desk::with(&[("debian.conf", &text)]).lastwrite(&arguments).exits(0).json();
    // At 900 kB a second, the soft limit lasts 64 MB and 60 s. Twice a full sync is 146 s.
    let buffer = json!({
        "seconds": 146,
        "needed_bytes": 131_400_000,
        "configured_bytes": (64 << 20) + 54_000_000,
        "recommended": "client-output-buffer-limit replica 256mb 74mb 60",
    });
    assert_eq!(advice["sizing"]["replica_buffer"], buffer);
}

#[test]
fn what_it_cannot_judge_gets_the_reason_and_no_table() {
    for (name, cause) in [
        ("needs-two-replicas.conf", "accepts no write at all: min-replicas-to-write is 2"),
        ("cluster.conf", "Redis Cluster"),
        ("command-line.txt", "this is a command line"),
    ] {
        let refusal = advise_on(name, "--replicas=1").exits(2);
        assert_contains(&refusal.stderr, &[cause]);
        assert_eq!(refusal.stdout, "");
    }
}

#[test]
fn rewritten_files_are_read_and_what_may_change_the_figures_is_named() {
    let flags = "--replicas=0 --rate=2 --json";
    let advice = advise_on("valkey-rewritten.conf", flags).exits(0).json();
    assert_eq!(json!([advice["passed_over"], advice["not_simulated"]]), json!([[], []]));

    let text = advise_on("modules-and-renames.conf", "--replicas=0 --rate=2").exits(0).stdout;
    let parts =
        ["Left out: loadmodule, rename-command", "Not in the figures below\n  loadmodule: "];
    assert_contains(&text, &parts);
}
