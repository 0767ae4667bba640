//! What `advise` reads and writes.

use std::io::Write;
use std::process::Stdio;

use super::*;

const QUICK: &str = "--dataset=4mb --down-after=2s";

#[test]
fn the_file_with_its_recommendations_gives_what_was_promised_and_no_more() {
    let desk = Desk::with(&[
        ("r.conf", "save 3 1\n"),
        ("both.conf", "include r.conf\ninclude more.conf\n"),
    ]);
    let flags = format!("{QUICK} --replicas=2 --json");
    let first = advise(&desk, &format!("r.conf {flags} --write-config=more.conf")).exits(0).json();
    assert_contains(&desk.read("more.conf"), &["\nmin-replicas-to-write 1\n", "CONFIG SET first"]);
    let second = advise(&desk, &format!("both.conf {flags}")).exits(0).json();
    assert_eq!(second["failures"], first["recommended"]["failures"]);
    assert_eq!(second["recommended"], json!(null));
}

#[test]
fn each_row_is_a_scenario_that_replays_and_that_no_other_moment_beats() {
    let desk = Desk::with(&[("r.conf", "save 2 1\nrequirepass hunter2\nmasterauth hunter2")]);
    let advice =
        advise(&desk, &format!("r.conf {QUICK} --json --write-scenarios=s")).exits(0).json();
    assert_contains(&desk.lastwrite(&["run", "s"]).exits(0).stdout, &["22 of 22 scenarios passed"]);
    assert!(!desk.read("s/kill.toml").contains("hunter2"));
    let moved = [
        "sweep",
        "s/kill.toml",
        "--seeds=40",
        "--set=steps.1.at=1s..9s",
        "--set=duration=13s",
        "--json",
    ];
    let most = desk.lastwrite(&moved).exits(0).json()["cells"][0]["lost"]["max"].as_f64().unwrap();
    assert_worst(&advice, "kill", most / 100.0 / 1.05, most / 100.0 * 1.15);
}

#[test]
fn it_writes_over_nothing_that_it_reads_or_that_a_person_wrote() {
    let ours = "# Written by `lastwrite advise`.\nappendonly yes\n";
    let desk = Desk::with(&[
        ("r.conf", "include more.conf"),
        ("more.conf", ours),
        ("s/kill.toml", "mine"),
    ]);
    for (flag, cause) in [
        ("--write-config=./more.conf", "is also read"),
        ("--report=r.conf", "is also read"),
        ("--report=same --junit=same", "is also read or written"),
        ("--write-config=s/kill.toml", "already exists"),
        ("--write-scenarios=s", "already exists"),
    ] {
        assert_contains(&advise(&desk, &format!("r.conf {flag}")).exits(2).stderr, &[cause]);
    }
    assert_eq!([desk.read("more.conf"), desk.read("s/kill.toml")], [ours, "mine"]);
}

#[test]
fn standard_input_may_have_the_reply_to_config_get_but_not_nothing() {
    let (desk, only) = (Desk::with(&[]), only("power-cut"));
    let piped = |text: &str| {
        let mut command = desk.command(&["advise", "-", "--dataset=4mb", "--json", &only]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        child.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
        Finished::from(child.wait_with_output().unwrap())
    };
    let advice = piped("appendonly\nyes\nrequirepass\n\nappendfsync\nalways\n").exits(0).json();
    assert_worst(&advice, "power-cut", 0.0, 0.0);
    assert_worst(&piped(&case("command-line.txt")).exits(0).json(), "power-cut", 21.0, 21.4);
    assert_contains(&piped("").exits(2).stderr, &["standard input", "empty"]);
}

#[test]
fn the_sentinels_and_the_replicas_may_have_files_of_their_own() {
    let watch =
        format!("{}sentinel down-after-milliseconds m 3000\n", case("sentinel-rewritten.conf"));
    let desk = Desk::with(&[
        ("r.conf", "appendonly yes"),
        ("s.conf", &watch),
        ("b.conf", "replica-priority 0"),
    ]);
    let flags = format!("{} --dataset=4mb --json", only("host-dies"));
    let advice =
        advise(&desk, &format!("r.conf --sentinel-conf=s.conf --replica-conf=b.conf {flags}"));
    let advice = advice.exits(0).json();
    assert_outage(&advice, "host-dies", 3.0, 5.5);
    assert_eq!(advice["deployment"]["sentinels"], 3);
    assert_eq!(advice["not_simulated"][0]["directive"], "replica-priority");
    assert_outage(
        &advise(&desk, &format!("s.conf {flags}")).exits(0).json(),
        "host-dies",
        3.0,
        5.5,
    );
    for (flags, cause) in [
        ("r.conf --sentinel-conf=r.conf", "no `sentinel monitor` line"),
        ("r.conf --sentinel-conf=s.conf --sentinels=1", "the quorum is 2"),
        ("r.conf --replica-conf=s.conf", "--sentinel-conf"),
        ("r.conf --skip=flood", "no failure is named"),
    ] {
        assert_contains(&advise(&desk, flags).exits(2).stderr, &[cause]);
    }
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
    let flags = format!("etc/redis.conf {QUICK} --rate=5 --details --report=etc/a.html");
    let advice = advise(&desk, &flags).exits(0);
    assert_contains(&advice.stdout, &["Left out\n  aclfile, gopher-enabled, user"]);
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
fn rewritten_files_are_read_and_what_may_change_the_figures_is_named() {
    let advice = advice_on(&case("valkey-rewritten.conf"), "kill", QUICK);
    assert_eq!(json!([advice["passed_over"], advice["not_simulated"]]), json!([[], []]));

    let desk = Desk::with(&[("r.conf", &case("modules-and-renames.conf"))]);
    let text = advise(&desk, &format!("r.conf {QUICK} {}", only("kill"))).exits(0).stdout;
    assert_contains(&text, &["Not simulated  loadmodule: "]);
}
