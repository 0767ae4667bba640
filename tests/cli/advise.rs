//! `advise`: its figures and its recommendations.

mod files;

use serde_json::json;

use super::config_files::case;
use super::*;

const FAILURES: &str = "kill power-cut stalled-disk restart partition replica-away memory-full \
                        power-cut-in-snapshot rolling-restart host-dies lost-volume";

/// The flag that leaves only these failures, which keeps a test quick.
fn only(wanted: &str) -> String {
    let others = FAILURES.split(' ').filter(|name| wanted.split(' ').all(|it| it != *name));
    format!("--skip={}", Vec::from_iter(others).join(","))
}

fn advise(desk: &Desk, flags: &str) -> Finished {
    desk.lastwrite(&Vec::from_iter(["advise"].into_iter().chain(flags.split(' '))))
}

fn advice_on(text: &str, failures: &str, flags: &str) -> Value {
    let flags = format!("r.conf --json {} {flags}", only(failures));
    advise(&Desk::with(&[("r.conf", text)]), &flags).exits(0).json()
}

fn finding<'a>(advice: &'a Value, failure: &str) -> &'a Value {
    advice["failures"].as_array().unwrap().iter().find(|it| it["failure"] == failure).unwrap()
}

fn seconds(advice: &Value, failure: &str) -> [f64; 2] {
    ["typical", "worst"].map(|run| finding(advice, failure)[run]["seconds"].as_f64().unwrap())
}

#[track_caller]
fn assert_worst(advice: &Value, failure: &str, least: f64, most: f64) {
    assert!((least..=most).contains(&seconds(advice, failure)[1]), "{}", finding(advice, failure));
}

#[track_caller]
fn assert_outage(advice: &Value, failure: &str, least: f64, most: f64) {
    let found = finding(advice, failure);
    assert!((least..=most).contains(&found["outage_seconds"].as_f64().unwrap()), "{found}");
}

fn change<'a>(advice: &'a Value, line: &str) -> &'a Value {
    let mut changes = advice["changes"].as_array().unwrap().iter();
    changes.find(|it| it["directives"] == json!([line])).expect(line)
}

#[test]
fn it_says_what_is_lost_and_simulates_each_change() {
    let desk = Desk::with(&[("redis.conf", "appendonly yes\n")]);
    let advice = advise(&desk, "redis.conf --rate=2000 --down-after=5s --json").exits(0).json();
    assert_worst(&advice, "restart", 0.0, 0.0);
    assert_worst(&advice, "power-cut", 0.98, 1.02);
    assert!((0.4..0.6).contains(&seconds(&advice, "power-cut")[0]));
    assert_worst(&advice, "stalled-disk", 5.98, 6.02);
    assert_worst(&advice, "partition", 9.9, 10.1);
    assert_worst(&advice, "host-dies", 0.1, 0.1);
    assert_eq!(finding(&advice, "lost-volume")["worst"]["everything"], true);
    // A gigabyte takes 7 s to save and 4.4 s to load, and the restart itself one more.
    assert_outage(&advice, "kill", 5.3, 5.6);
    assert_outage(&advice, "restart", 12.3, 13.5);
    assert_outage(&advice, "host-dies", 5.0, 5.1);
    assert_eq!(advice["verdict"]["worst_loss"]["failure"], "lost-volume");

    let [always, bounded, confirmed, late, backlog] = &advice["changes"].as_array().unwrap()[..]
    else {
        panic!("{advice:#}");
    };
    assert_eq!(
        (&always["directives"], &always["extra_latency_ms"]),
        (&json!(["appendfsync always"]), &json!(2.0))
    );
    assert_worst(always, "stalled-disk", 0.0, 0.0);
    assert_worst(bounded, "partition", 4.0, 4.0);
    assert_worst(confirmed, "partition", 0.0, 0.0);
    assert_worst(late, "lost-volume", 0.0, 0.0);
    // Twice 30 s, at 2,000 writes of 150 bytes.
    assert_eq!(advice["sizing"]["backlog"]["needed_bytes"], 18_000_000);
    assert_eq!(backlog["failures"][0]["full_syncs"], 0);
    // A lone replica that takes over has none of its own, and would refuse writes for good.
    assert_eq!(finding(bounded, "host-dies")["outage_at_least"], true);
    let recommended = json!(["appendfsync always", "repl-backlog-size 18mb"]);
    assert_eq!(advice["recommended"]["directives"], recommended);
    assert_eq!(advice["recommended"]["longer_outages"], json!(["stalled-disk"]));
}

#[test]
fn the_answer_comes_first_and_all_fits_a_screen() {
    let desk = Desk::with(&[("r.conf", "appendonly yes\n")]);
    let text = advise(&desk, "r.conf --dataset=8mb --down-after=2s").exits(0).stdout;
    let lines = Vec::from_iter(text.lines());
    assert!(lines.len() <= 24 && lines.iter().all(|it| it.len() <= 100), "{text}");
    assert_contains(&lines[..7].join(" "), &["Worst loss", "Longest outage", "appendfsync always"]);
    assert_contains(&text, &["--restart-time=1s", "--down-after=2s", "--fsync=2ms"]);
}

#[test]
fn a_save_point_counts_writes_at_the_full_rate() {
    let kill = |text| advice_on(text, "kill", "--replicas=0 --rate=10000 --dataset=1mb");
    assert_worst(&kill("save 1 50000"), "kill", 5.0, 5.4);
    assert_eq!(kill("save 86400 1")["failures"][0]["worst"]["at_least"], true);
    assert_eq!(kill("save \"\"")["failures"][0]["worst"]["everything"], true);
}

#[test]
fn a_restart_without_a_save_loses_up_to_a_period_and_two_saves() {
    // A save takes 14 s, and the next starts 60 to 61 s after its end.
    let advice =
        advice_on(&case("sigterm-nosave.conf"), "restart kill", "--replicas=0 --dataset=2gb");
    ["restart", "kill"].iter().for_each(|failure| assert_worst(&advice, failure, 88.0, 90.5));
    assert_worst(change(&advice, "shutdown-on-sigterm save"), "restart", 0.0, 0.0);
    assert_eq!(
        advice["recommended"]["directives"],
        json!(["appendonly yes", "appendfsync always"])
    );
}

#[test]
fn a_dataset_that_no_run_can_hold_counts_in_full() {
    let advice = advice_on("save 60 1", "kill", "--replicas=0 --dataset=100gb");
    assert_worst(&advice, "kill", 1450.0, 1470.0);
    assert_outage(&advice, "kill", 440.0, 443.0);
}

#[test]
fn without_fsyncs_a_power_cut_loses_a_rewrite_or_a_writeback() {
    let (failures, flags) = ("power-cut stalled-disk", "--replicas=0 --rate=20");
    let advice = advice_on(&case("no-fsync-on-rewrite.conf"), failures, flags);
    assert_eq!((seconds(&advice, "power-cut")[0], &advice["server"]), (0.0, &json!("Redis 7.2")));
    assert_worst(&advice, "power-cut", 6.9, 7.3);
    assert_worst(&advice, "stalled-disk", 11.7, 12.3);
    assert_worst(change(&advice, "no-appendfsync-on-rewrite no"), "power-cut", 0.0, 0.0);
    let advice = advice_on("appendonly yes\nappendfsync no", failures, flags);
    assert_worst(&advice, "power-cut", 34.8, 35.1);
}

#[test]
fn eviction_is_a_loss_and_no_backlog_is_recommended_that_causes_it() {
    let flags = "--rate=5 --value-size=149950";
    let advice = advice_on(&case("small-maxmemory.conf"), "memory-full replica-away", flags);
    assert_eq!(finding(&advice, "memory-full")["worst"]["at_least"], true);
    assert_worst(change(&advice, "maxmemory-policy noeviction"), "memory-full", 0.0, 0.0);
    assert!(!advice.to_string().contains("repl-backlog-size"), "{advice:#}");
}

#[test]
fn a_recommended_buffer_holds_out_for_longer_than_the_present_one() {
    // Few large writes make the same stream as many small ones, and are quicker to simulate.
    let flags = "--rate=6 --value-size=149950 --dataset=4gb";
    let advice = advice_on(&case("debian.conf"), "lost-volume", flags);
    // At 900 kB a second, the soft limit lasts 64 MB and 60 s. Values this large take 28 s to save
    // and load, and 41 s to send, so twice a full sync is 138 s.
    let buffer = json!({
        "seconds": 138,
        "needed_bytes": 124_200_000,
        "configured_bytes": (64 << 20) + 54_000_000,
        "recommended": "client-output-buffer-limit replica 256mb 67mb 60",
    });
    assert_eq!(advice["sizing"]["replica_buffer"], buffer);
}

#[test]
fn each_safeguard_on_offer_has_helped_in_a_run_and_names_its_servers() {
    let flags = "--replicas=2 --sentinels=3 --down-after=3s --dataset=4mb --rate=10";
    let advice = advice_on("appendonly yes", "restart rolling-restart lost-volume", flags);
    let offers = advice["safeguards"].as_array().unwrap();
    let [resume, refuse, coordinate, lossless] = &offers[..] else { panic!("{offers:#?}") };
    assert_eq!(finding(&resume["trial"], "restart")["full_syncs"], 0);
    assert_eq!(finding(&refuse["trial"], "lost-volume")["worst"]["everything"], false);
    assert_worst(&advice, "rolling-restart", 5.0, 15.0);
    assert_worst(&coordinate["trial"], "rolling-restart", 0.0, 0.0);
    assert_eq!(coordinate["servers"], json!(["Lastwrite", "Valkey 9"]));
    assert_worst(&lossless["trial"], "lost-volume", 0.0, 0.0);
    assert!(!advice["changes"].to_string().contains("lossless"));
}

#[test]
fn lossless_is_simulated_as_the_file_has_it() {
    let on = "appendonly yes\nlossless yes\nlossless-members a:1 b:1 c:1\nlossless-self b:1\n";
    let (failures, flags) = ("power-cut stalled-disk partition", "--down-after=3s --dataset=4mb");
    let advice = advice_on(on, failures, &format!("{flags} --replicas=2 --sentinels=1 --rate=2"));
    failures.split(' ').for_each(|failure| assert_worst(&advice, failure, 0.0, 0.0));
    assert_eq!(advice["safeguards"], json!([]));
    let refusal = advise(&Desk::with(&[("on.conf", on)]), "on.conf").exits(2).stderr;
    assert_contains(&refusal, &["add --replicas"]);
}

#[test]
fn what_it_cannot_judge_gets_the_reason_and_no_table() {
    for (name, cause) in [
        ("needs-two-replicas.conf", "accepts no write at all: min-replicas-to-write is 2"),
        ("cluster.conf", "a Redis Cluster needs a real server"),
    ] {
        let refusal = advise(&Desk::with(&[(name, &case(name))]), name).exits(2);
        assert_contains(&refusal.stderr, &[cause]);
        assert_eq!(refusal.stdout, "");
    }
}

#[test]
fn a_budget_fails_on_a_greater_loss_and_on_one_that_is_not_known() {
    let desk = Desk::with(&[("r.conf", "appendonly yes")]);
    let gate = |failures, flags| {
        advise(&desk, &format!("r.conf --dataset=4mb {} {flags}", only(failures)))
    };
    gate("power-cut restart", "--budget=1100ms").exits(0);
    let text = gate("power-cut restart", "--budget=900ms --junit=j.xml").exits(1).stdout;
    assert_contains(&text, &["More than 0.9 s can be lost in power-cut."]);
    assert_contains(&desk.read("j.xml"), &[r#"tests="2""#, r#"failures="1""#, "loses power: loss"]);
    gate("lost-volume", "--budget=1h").exits(1);

    // No write is ever confirmed, so none can be counted.
    let unmet = ["advise", "r.conf", &only("kill"), "--confirm=WAIT 5 10", "--json"];
    let advice = desk.lastwrite(&[&unmet[..], &["--budget=1h"]].concat()).exits(1).json();
    assert_eq!(
        (&advice["failures"][0]["worst"], &advice["verdict"]["not_known"]),
        (&json!(null), &json!(["kill"]))
    );
    desk.lastwrite(&unmet).exits(2);
}

#[test]
fn a_restart_that_races_the_failover_gets_the_worse_ending() {
    let kill = |restart| {
        let flags = format!(
            "--replicas=2 --sentinels=3 --dataset=4mb --down-after=3s --restart-time={restart}"
        );
        advice_on("save ''", "kill", &flags)
    };
    assert_eq!(kill("3s")["failures"][0]["worst"]["everything"], true);
    assert_worst(&kill("5500ms"), "kill", 13.0, 15.0);
    assert_worst(&kill("13s"), "kill", 0.0, 0.0);
}

#[test]
fn neither_a_lagging_replica_nor_a_confirmation_hides_an_outage() {
    let flags = "--sentinels=3 --dataset=4mb --down-after=4s";
    assert_outage(
        &advice_on("", "host-dies", &format!("{flags} --replica-lag=3s")),
        "host-dies",
        4.0,
        6.5,
    );

    let skip = only("replica-away partition");
    let desk = Desk::with(&[("r.conf", "repl-backlog-size 1gb")]);
    let arguments = ["advise", "r.conf", &skip, "--json", "--confirm=WAIT 1 100"];
    let advice = desk
        .lastwrite(&Vec::from_iter(arguments.into_iter().chain(flags.split(' '))))
        .exits(0)
        .json();
    assert_outage(&advice, "replica-away", 30.0, 32.0);
    assert_eq!(advice["recommended"], json!(null));
}
