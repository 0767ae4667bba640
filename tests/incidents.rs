//! The steps, clients and faults that incidents are told with, through the public library.

use std::time::Duration;

use lastwrite::{Outcome, Scenario};
use serde_json::{Value, json};

const PAIR: &str = "config.repl-diskless-sync-delay = 0\nnodes.a = {}\nnodes.b.replicaof = 'a'\n";
const SENTINELS: &str = "nodes.c.replicaof = 'a'\nsentinel.down-after = '2s'\n";

fn load(steps: &str, rest: &[&str]) -> Result<Scenario, lastwrite::Error> {
    let text = format!("format = 1\nduration = '10s'\nsteps = [{steps}]\n{}", rest.concat());
    Scenario::from_toml("inline", &text)
}

/// The run passes.
#[track_caller]
fn run(steps: &str, rest: &[&str]) -> Outcome {
    let outcome = load(steps, rest).unwrap().run().unwrap();
    assert!(outcome.passed(), "{}", outcome.to_json());
    outcome
}

fn failures(steps: &str, rest: &[&str]) -> String {
    let outcome = load(steps, rest).unwrap().run().unwrap();
    Vec::from_iter(outcome.failed_expectations()).join("\n")
}

fn json(outcome: &Outcome) -> Value {
    serde_json::from_str(&outcome.to_json()).unwrap()
}

#[track_caller]
fn assert_outage(outcome: &Outcome, least_ms: u64, most_ms: u64) {
    let [least, most] = [least_ms, most_ms].map(Duration::from_millis);
    assert!((least..=most).contains(&outcome.longest_outage().unwrap()), "{outcome}");
}

#[test]
fn the_reported_incidents_take_at_most_six_steps_each() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases/incidents");
    let files = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = Vec::from_iter(files.filter(|it| it.extension().is_some_and(|it| it == "toml")));
    assert_eq!(files.len(), 5);
    for file in files {
        let model = lastwrite_scenario::Source::file(&file).unwrap().load(&Default::default());
        assert!(model.unwrap().steps.len() <= 6, "{file:?}");
        let outcome = Scenario::from_file(&file).unwrap().run().unwrap();
        assert!(outcome.passed(), "{}", outcome.to_json());
    }
}

#[test]
fn repeats_add_up_to_the_total_outage() {
    let steps = "{ at = '1s', pause = 'a', for = '500ms', every = '2s', times = 4 }";
    let outcome = run(steps, &["nodes.a = {}\nclients.w = {}"]);
    assert_outage(&outcome, 495, 510);
    assert!((1980..=2040).contains(&outcome.total_outage().unwrap().as_millis()));
}

#[test]
fn an_outage_is_not_known_without_a_writer_and_is_seen_by_applications() {
    let kill = "{ at = '2s', kill = 'a', for = '3s' }";
    assert_eq!(json(&run(kill, &["nodes.a = {}"]))["outage"], Value::Null);
    assert!(failures(kill, &["nodes.a = {}\nexpect.outage-ms = 0"]).contains("was not checked"));
    assert_outage(&run(kill, &["nodes.a = {}\napps.producer = {}"]), 2900, 3200);
    assert_outage(&run("", &["nodes.a = {}\napps.list-queue = {}"]), 0, 0);
}

#[test]
fn a_confirmation_is_an_outage_only_if_it_hangs() {
    let client = |wait| format!("clients.w.confirm = '{wait}'");
    let cut = "{ at = '2s', pause = 'b', for = '4s' }";
    assert_outage(&run(cut, &[PAIR, &client("WAIT 1 500")]), 0, 0);
    assert_outage(&run(cut, &[PAIR, &client("WAIT 1 0")]), 3900, 4100);
}

#[test]
fn the_end_of_a_for_lifts_only_its_own_fault() {
    let steps = "{ at = '1s', cut = ['a', 'b'] }, { at = '2s', isolate = 'a', for = '1s' },
        { at = '9s', kill = 'a' }, { at = '9s', promote = 'b' }";
    assert_eq!(run(steps, &[PAIR, "clients.w = {}"]).lost(), Some(800));
}

#[test]
fn a_client_stops_with_its_group_and_misses_nothing_meanwhile() {
    let rest = "groups.zone = ['b', 'w']\nclients.w = {}";
    let outcome = run("{ at = '2s', power-off = 'zone', for = '3s' }", &[PAIR, rest]);
    assert_eq!((outcome.acknowledged(), &json(&outcome)["writes"]["unsent"]), (700, &json!(0)));
    assert_outage(&outcome, 0, 0);
}

#[test]
fn isolating_a_group_parts_it_from_the_clients_of_other_groups_only() {
    let rest = "groups = { east = ['a'], west = ['b', 'far'] }\nclients = { far = {}, free = {} }";
    let outcome = json(&run("{ at = '2s', isolate = 'east' }", &[PAIR, rest]));
    let longest = |client: &str| &outcome["outage"]["clients"][client]["longest_ms"];
    assert_eq!([longest("far"), longest("free")], [8000, 0]);
}

#[test]
fn master_is_whoever_it_is_then() {
    let steps = "{ at = '1s', kill = 'master' }, { at = '8s', on = 'master', send = 'SET k v', reply = 'OK' }";
    assert_ne!(run(steps, &[PAIR, SENTINELS]).master(), Some("a"));
    let other_end = failures("{ at = '1s', cut = ['master', 'a'] }", &[PAIR]);
    assert!(other_end.ends_with("the master was then a, which the step also names"), "{other_end}");
}

#[test]
fn a_once_that_never_comes_true_says_what_it_found() {
    let steps = "{ at = '1s', sever = ['a', 'b'] }, { at = '2s', pause = 'a' },
        { once = 'b: synced', kill = 'b' }, { once = 'b: down', resume = 'a' }";
    let failures = failures(steps, &[PAIR, "expect.master = 'none'"]);
    let expected = "step 3 (b is killed): b never became synced; at the last look, it is a replica, \
                    with its link to a down\nstep 4 (a resumes): the step before it never finished";
    assert_eq!(failures, expected);
}

#[test]
fn a_retry_of_a_write_that_had_arrived_is_a_duplicate() {
    // The client gives up on writes that the paused node still has in its socket.
    let steps = "{ at = '2s', pause = 'a', for = '1500ms' }";
    for workload in ["unique", "counter", "transfer"] {
        let client = |retry| format!("clients.w = {{ workload = '{workload}', retry = {retry} }}");
        let [once, again] = [false, true].map(|it| run(steps, &["nodes.a = {}\n", &client(it)]));
        assert_eq!((once.duplicated(), again.lost()), (Some(0), Some(0)));
        let writes = &json(&again)["writes"];
        assert!(again.duplicated() > Some(90) && writes["retried"] == writes["duplicated"]);
        assert_eq!(writes["unknown"], 0);
    }
}

#[test]
fn a_retry_that_a_failover_has_made_necessary_is_no_duplicate() {
    let steps = "{ at = '2s', power-off = 'a' }, { at = '2500ms', promote = 'b' }";
    let writes = &json(&run(steps, &[PAIR, "clients.w.retry = true"]))["writes"];
    assert_eq!([&writes["retried"], &writes["duplicated"], &writes["lost"]], [50, 0, 0]);
}

#[test]
fn a_client_that_follows_events_leaves_a_deposed_master_sooner() {
    let lost = |failover| {
        let client = format!("clients.w.failover = '{failover}'");
        run("{ at = '1s', isolate = 'a' }", &[PAIR, SENTINELS, &client]).lost().unwrap()
    };
    assert!((899..=901).contains(&lost("on-error")) && (200..=450).contains(&lost("on-event")));
}

#[test]
fn a_slow_link_leaves_the_replica_behind_until_it_is_over() {
    let lost = |lasts: &str| {
        let steps = format!(
            "{{ at = '1s', slow-link = ['a', 'b'], bandwidth = 1000, for = '{lasts}' }},
             {{ at = '6s', power-off = 'a' }}, {{ at = '7s', promote = 'b' }}"
        );
        run(&steps, &[PAIR, "clients.w = {}"]).lost().unwrap()
    };
    assert!(lost("3s") <= 1 && lost("9s") > 350);
}

#[test]
fn a_killed_child_fails_a_save_a_rewrite_and_a_sync() {
    let info = "{ after = '500ms', on = 'a', send = 'SET k v', error = 'MISCONF' }";
    let save =
        "{ at = '1s', on = 'a', send = 'BGSAVE' }, { when = 'a: save.fsynced', kill-child = 'a' }";
    run(&format!("{save}, {info}"), &["nodes.a = {}"]);

    let rewrite = "{ at = '1s', on = 'a', send = 'BGREWRITEAOF' },
        { when = 'a: aof-rewrite.writing', kill-child = 'a' }, { at = '5s', kill = 'a', for = '1s' }";
    let rest = "config.appendonly = true\nnodes.a = {}\nclients.w.workload = 'counter'";
    assert_eq!(run(rewrite, &[rest]).lost(), Some(0));

    let sync = "{ at = '1s', kill = 'b', for = '1s' }, { at = '1500ms', wipe-disk = 'b' },
        { at = '3s', kill-child = 'a' }";
    run(sync, &[PAIR, "dataset = '400mb'\nexpect.full-syncs = 2"]);
    assert!(failures("{ at = '1s', kill-child = 'a' }", &[PAIR]).contains("no save, rewrite or"));
}

#[test]
fn a_fork_fails_only_for_its_time_and_also_after_a_restart() {
    let steps = "{ at = '1s', fail-fork = 'a', for = '3s' }, { at = '1s', kill = 'a', for = '1s' },
        { at = '3s', on = 'a', send = 'BGSAVE', error = 'ERR' },
        { at = '5s', on = 'a', send = 'BGSAVE', reply = 'Background saving started' }";
    run(steps, &["nodes.a = {}"]);
}

#[test]
fn a_name_gives_the_new_address_late_or_never() {
    let outcome = |resolves: &str| {
        let step = format!(
            "{{ at = '1s', kill = 'a', for = '1s', new-address = true, resolves = '{resolves}' }}"
        );
        run(&step, &["config.appendonly = true\nnodes.a = {}\nclients.w = {}"])
    };
    assert_outage(&outcome("0s"), 1000, 1150);
    assert_outage(&outcome("3s"), 4000, 5200);
    assert_eq!(json(&outcome("never"))["outage"]["ongoing"], true);
}

#[test]
fn a_master_that_the_sentinels_have_lost_is_no_survivor() {
    let steps = "{ at = '1s', kill = 'b' }, { at = '1s', kill = 'c' },
        { at = '2s', kill = 'a', for = '1s', new-address = true }";
    let outcome = run(steps, &[PAIR, SENTINELS, "clients.w = {}\nexpect.master = 'none'"]);
    assert_eq!(outcome.lost(), None);
}

#[test]
fn a_dataset_takes_time_to_load_and_counts_when_it_is_lost() {
    let restart = "{ at = '1s', kill = 'a', for = '1s' }";
    let kept = run(restart, &["dataset = '1gb'\nnodes.a = {}\nclients.w.from = '1s'"]);
    assert_outage(&kept, 5300, 5600);
    assert_eq!(kept.lost(), Some(0));

    let few_keys =
        "dataset = '1gb'\ndataset-value-size = 1000\nnodes.a = {}\nclients.w.from = '1s'";
    assert_outage(&run(restart, &[few_keys]), 3500, 3800);

    let lost = run(restart, &["dataset = '1gb'\nconfig.save = ''\n", PAIR]);
    assert!(lost.causes().eq([("not-saved", 1)]), "{lost}");
    assert!(lost.to_string().contains("stands for the whole dataset"));
}

#[test]
fn what_cannot_be_meant_is_refused_with_what_to_write() {
    let cases = [
        ("{ at = '1s', kill = 'east' }", "", "groups.NAME = [\"a\"]"),
        ("{ at = '1s', isolate = 'a', every = '2s' }", "", "add `times`: up to 5 fit"),
        ("{ at = '1s', isolate = 'a', every = '2s', times = 6 }", "", "only 5 of these fit"),
        ("{ at = '1s', isolate = 'a', times = 2 }", "", "`times` needs `every`"),
        ("{ at = '1s', pause = 'a', for = '3s', every = '2s', times = 2 }", "", "before its `for`"),
        ("{ at = '1s', kill = 'a', every = '2s', times = 2 }", "", "at 3s a is down"),
        ("{ at = '1s', start = 'master' }", "", "a `for` instead"),
        (
            "{ at = '1s', promote = 'g' }",
            "groups.g = ['a', 'b']",
            "has 2 nodes, and this needs one",
        ),
        ("{ once = 'b: sinced', kill = 'a' }", "", "did you mean `synced`?"),
        ("{ at = '1s', slow-link = 'a' }", "", "needs `latency`"),
        ("{ at = '1s', kill = 'a', new-address = true }", "", "goes only with `start`"),
        ("{ at = '1s', reshard = ['a', 'b'], slots = 1 }", "", "add [cluster]"),
        ("", "groups.a = ['b']", "cannot name a group"),
        ("", "groups.g = []", "is empty"),
        ("", "clients.w.failover = 'on-event'", "add [sentinel]"),
        ("", "dataset = '2gb'\nconfig.maxmemory = '1gb'", "cannot fill `maxmemory`"),
        ("", "cluster = {}", "does not go with [nodes]"),
    ];
    for (steps, rest, words) in cases {
        let error = load(steps, &[PAIR, rest]).and_then(|it| it.run()).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
    let error = load("", &["cluster = {}"]).and_then(|it| it.run()).unwrap_err().to_string();
    assert!(error.contains("needs a real Redis or Valkey") && error.contains("--server-bin"));
}

#[test]
fn an_outage_that_has_not_ended_meets_no_upper_limit() {
    let rest =
        |range| format!("clients.w = {{}}\nexpect = {{ master = 'none', outage-ms = '{range}' }}");
    let steps = "{ at = '9s', kill = 'a' }";
    assert!(
        failures(steps, &[PAIR, &rest("..2000")]).contains("still down when the clients stopped")
    );
    run(steps, &[PAIR, &rest("1000..")]);

    let early = "clients.x.until = '3s'\nclients.y.from = '8s'";
    let outcome = run("{ at = '2s', kill = 'a', for = '3s' }", &[PAIR, early]);
    assert_eq!(json(&outcome)["outage"]["ongoing"], true);
}

#[test]
fn a_confirmation_that_gets_no_answer_is_an_outage_from_its_start() {
    let steps = "{ at = '1s', cut = ['a', 'b'] }, { at = '2s', power-off = 'a' }, \
                 { at = '6.5s', promote = 'b' }";
    assert_outage(&run(steps, &[PAIR, "clients.w.confirm = 'WAIT 1 5000'"]), 5450, 5550);
}

#[test]
fn stopping_a_master_that_is_stopped_fails_and_revives_nothing() {
    for fault in ["kill", "pause", "power-off"] {
        let steps = format!(
            "{{ at = '2s', {fault} = 'a', for = '6s' }}, {{ at = '4s', {fault} = 'master', for = '1s' }}"
        );
        let outcome =
            load(&steps, &[PAIR, "clients.w = {}\nsentinel = {}"]).unwrap().run().unwrap();
        assert!(
            outcome.failed_expectations().any(|it| it.contains("stopped already")),
            "{outcome}"
        );
        assert_outage(&outcome, 6000, 8000);
    }
}

#[test]
fn a_dataset_gets_onto_a_disk_whose_every_fsync_takes_seconds() {
    let rest = "dataset = '1gb'\ndisk.fsync = '2s'\nnodes.a = {}\nclients.w.timeout = '9s'\n\
                config = { appendonly = true, appendfsync = 'always' }";
    assert_eq!(run("", &[rest]).lost(), Some(0));
}
