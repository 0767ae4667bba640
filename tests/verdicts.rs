//! Runs that once gave a wrong count, or that try to get one, through the public library.

use std::path::{Path, PathBuf};

use lastwrite::{Exchange, Outcome, Scenario, Workload};
use rayon::prelude::*;
use serde_json::{Value, json};

const TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests");
/// Its 20 keys are of every type.
const RDB: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/0.1/rdb/dump.rdb");

fn case(name: &str) -> Scenario {
    Scenario::from_file(format!("{TESTS}/cases/verdicts/{name}.toml")).unwrap()
}

fn inline(text: &str) -> Result<Scenario, lastwrite::Error> {
    Scenario::from_toml("inline", &format!("format = 1\n{text}"))
}

/// Of a run that breaks no promise.
fn outcome(scenario: &Scenario) -> Outcome {
    let outcome = scenario.run().unwrap();
    assert_eq!(outcome.violations().collect::<Vec<_>>(), []);
    outcome
}

fn json(outcome: &Outcome) -> Value {
    serde_json::from_str(&outcome.to_json()).unwrap()
}

fn failures(outcome: &Outcome) -> Vec<&str> {
    outcome.failed_expectations().collect()
}

fn false_zeros() -> Vec<PathBuf> {
    let files = Path::new(TESTS).join("false-zeros").read_dir().unwrap();
    files.map(|file| file.unwrap().path()).collect()
}

#[test]
fn no_attempt_at_a_false_zero_gets_one() {
    let files = false_zeros();
    assert!(files.len() >= 20);
    files.par_iter().for_each(|file| {
        for seed in 1..=3 {
            let outcome = outcome(&Scenario::from_file(file).unwrap().with_seed(seed));
            assert!(outcome.lost() > Some(0), "{file:?}, seed {seed}: {outcome}");
            assert_eq!(failures(&outcome), [""; 0], "{file:?}, seed {seed}");
        }
    });
}

#[test]
fn a_loss_is_counted_however_the_master_changed_and_whoever_wrote() {
    let cases = [
        ("ends-in-failover", 599..=601),
        ("ends-before-failover", 1799..=1801),
        ("replica-flushed", 299..=301),
        ("promoted-by-command", 199..=201),
        ("application-only", 149..=151),
    ];
    for (name, lost) in cases {
        let outcome = outcome(&case(name));
        let count = outcome.lost().unwrap();
        assert!(lost.contains(&count) && !outcome.passed(), "{name}: {outcome}");
        assert!(outcome.causes().eq([("not-replicated", count)]), "{name}");
        assert!(matches!(outcome.master(), Some("b" | "c")), "{name}");
    }
}

#[test]
fn a_failover_that_is_due_runs_to_its_end() {
    let outcome = outcome(&case("late-fault"));
    assert!(outcome.passed() && outcome.lost().unwrap() <= 2, "{outcome}");
    assert!(matches!(outcome.master(), Some("b" | "c")));
}

#[test]
fn sentinels_that_cannot_fail_over_leave_the_master_as_it_is() {
    let nodes =
        "duration = '3s'\nnodes.a = {}\nnodes.b.replicaof = 'a'\nsentinel = {}\nclients.w = {}";
    let minority = "steps = [{ at = '1s', isolate = 'a' }, { at = '1s', isolate = 's1' }, { at = '1s', kill = 's2' }]";
    let unfit = "steps = [{ at = '1s', isolate = 'a' }]\nconfig.replica-priority = 0";
    for steps in [minority, unfit] {
        let outcome = outcome(&inline(&format!("{nodes}\n{steps}")).unwrap());
        assert_eq!((outcome.master(), outcome.lost()), (Some("a"), Some(0)), "{steps}");
    }
}

#[test]
fn a_replica_that_only_leaves_a_working_master_is_not_the_one_read() {
    let text = "duration = '2s'\nsteps = [{ at = '1s', on = 'b', send = 'REPLICAOF NO ONE' }]\n\
                nodes.a = {}\nnodes.b.replicaof = 'a'\nclients.w = {}";
    let outcome = outcome(&inline(text).unwrap());
    assert_eq!((outcome.master(), outcome.lost()), (Some("a"), Some(0)));
}

#[test]
fn what_was_not_checked_is_no_zero_and_fails_its_expectation() {
    let cases = [
        ("master-down", "the surviving master, a, cannot be read: it lost power"),
        ("refused-to-boot", "a refused to boot"),
        ("all-rejected", "no write was acknowledged"),
    ];
    for (name, why) in cases {
        let outcome = outcome(&case(name));
        assert_eq!((outcome.lost(), outcome.confirmed_lost()), (None, None));
        assert_eq!(outcome.unchecked(), Some(why));
        assert_eq!(outcome.lost_range(), 0..=outcome.acknowledged());
        let failure = format!("lost: expected 0, but that was not checked: {why}");
        assert!(failures(&outcome).contains(&failure.as_str()), "{:?}", failures(&outcome));
        let document = json(&outcome);
        let figures = [&document["writes"]["lost"], &document["loss_window_ms"]];
        assert_eq!(figures, [&Value::Null; 2]);
    }
}

#[test]
fn no_confirmed_loss_means_nothing_if_no_write_was_confirmed() {
    let text =
        "duration = '1s'\nnodes.a = {}\nclients.w.confirm = 'WAIT 1 10'\nexpect.confirmed-lost = 0";
    let why = "confirmed-lost: expected 0, but that was not checked: no write was confirmed";
    assert_eq!(failures(&outcome(&inline(text).unwrap())), [why]);
}

#[test]
fn no_master_can_be_expected() {
    let expecting =
        |master| outcome(&case("no-master-elected").with_setting("expect.master", master).unwrap());
    assert!(!outcome(&case("no-master-elected")).passed());
    assert!(expecting("none").passed());
    assert_eq!(failures(&expecting("b")), ["master: expected b, got none"]);
    assert_eq!(json(&expecting("none"))["master"], Value::Null);
}

#[test]
fn writes_that_fall_due_without_a_connection_are_unsent() {
    let text = "duration = '4s'\nsteps = [{ at = '1s', kill = 'a' }]\nnodes.a = {}\nclients.w = {}";
    let writes = json(&outcome(&inline(text).unwrap()))["writes"].take();
    let [acknowledged, unknown, unsent] =
        ["acknowledged", "unknown", "unsent"].map(|it| writes[it].as_u64().unwrap());
    assert_eq!((acknowledged, unknown + unsent), (100, 300));
    assert!(unsent >= 299);
}

#[test]
fn a_second_master_with_its_own_writes_is_refused_by_name() {
    let error =
        Scenario::from_file(format!("{TESTS}/cases/verdicts/two-masters.toml")).unwrap_err();
    assert!(error.to_string().contains("b is a second master"), "{error}");
}

#[test]
fn a_second_master_with_another_rdb_is_refused_although_a_step_joins_it() {
    let other = format!("{TESTS}/cases/files/one-string-redis88.rdb");
    let steps = "duration = '2s'\nsteps = [{ at = '1s', follow = ['b', 'a'] }]";
    let error = inline(&format!("{steps}\nnodes.a.rdb = '{RDB}'\nnodes.b.rdb = '{other}'"));
    assert!(error.unwrap_err().to_string().contains("b is a second master with another `rdb`"));
}

#[test]
fn an_application_that_got_nothing_done_has_not_shown_that_it_loses_nothing() {
    let text = "duration = '1s'\nnodes.a = {}\n\
                apps = { confirm = 'WAIT 1 50', producer = {}, lock = {}, list-queue = {} }\n\
                [expect.apps]\nproducer = { lost = 0, delivered = 0 }\n\
                lock.overlaps = 0\nlist-queue.lost = 0";
    let unchecked = |figure, app, basis| {
        format!(
            "apps.{app}.{figure}: expected 0, but that was not checked: apps.{app}.{basis} is 0"
        )
    };
    let expected = [
        unchecked("lost", "list-queue", "queued"),
        unchecked("overlaps", "lock", "acquisitions"),
        unchecked("lost", "producer", "delivered"),
    ];
    assert_eq!(failures(&outcome(&inline(text).unwrap())), expected);
}

#[test]
fn commands_and_deadlines_in_the_masters_own_history_are_no_loss() {
    for name in ["script-deletes", "swapped-twice", "failover-and-clock"] {
        let outcome = outcome(&case(name));
        assert_eq!((outcome.lost(), outcome.passed()), (Some(0), true), "{name}: {outcome}");
    }
}

#[test]
fn the_keys_on_disk_at_the_start_count_like_writes() {
    let run = |steps: &str| {
        let text = format!(
            "duration = '3s'\nsteps = [{steps}]\nnodes.a.rdb = '{RDB}'\nnodes.b.replicaof = 'a'"
        );
        let document = json(&outcome(&inline(&text).unwrap()));
        assert_eq!(document["writes"]["acknowledged"], 20);
        (document["writes"]["lost"].as_u64().unwrap(), document["causes"].clone())
    };
    let (kill, start) = ("{ at = '1s', kill = 'a' }", "{ at = '2s', start = 'a' }");
    assert_eq!(run(&format!("{kill}, {start}")), (0, json!({})));
    assert_eq!(run(&format!("{kill}, {{ at = '2s', promote = 'b' }}")), (0, json!({})));
    assert_eq!(run("{ at = '1s', on = 'a', send = 'HSET hash more 1' }"), (0, json!({})));
    let wiped = run(&format!("{kill}, {{ at = '1s', wipe-disk = 'a' }}, {start}"));
    assert_eq!(wiped, (20, json!({ "damaged": 20 })));
}

#[test]
fn an_rdb_whose_keys_could_stand_in_for_a_clients_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let rdb = folder.path().join("dump.rdb");
    // One string, w:1 = 1, and a checksum of zero, which stands for none.
    std::fs::write(&rdb, b"REDIS0011\x00\x03w:1\x011\xff\0\0\0\0\0\0\0\0").unwrap();
    let text = format!("duration = '1s'\nnodes.a.rdb = '{}'\nclients.w = {{}}", rdb.display());
    let error = inline(&text).unwrap_err().to_string();
    assert!(error.contains("has the key `w:1`"), "{error}");
}

/// Sets a new key with each command, in a database of its own.
struct Setter;

impl Workload for Setter {
    fn next_command(&mut self, so_far: &[Exchange]) -> Option<Vec<String>> {
        let line = match so_far.len() {
            0 => "SELECT 2".to_owned(),
            count => format!("SET mine:{count} x"),
        };
        (so_far.len() <= 10).then(|| line.split(' ').map(str::to_owned).collect())
    }

    fn final_reads(&mut self, _: &[Exchange]) -> Vec<Vec<String>> {
        Vec::new()
    }
}

#[test]
fn the_writes_of_a_workload_of_ones_own_count() {
    let text = "duration = '3s'\nsteps = [{ at = '2s', kill = 'a' }, { at = '2s', start = 'a' }]\nnodes.a = {}";
    let outcome = inline(text).unwrap().experiment().workload("mine", 100, Setter).run().unwrap();
    assert_eq!((outcome.acknowledged(), outcome.lost()), (10, Some(10)));
    assert!(outcome.passed() && outcome.causes().eq([("not-saved", 10)]));
}

#[test]
fn a_step_that_changes_a_key_does_not_excuse_its_eviction() {
    let text = "duration = '2s'\nnodes.a = {}\nclients.w = { until = '500ms' }\nsteps = [\
                { at = '1s', on = 'a', send = 'EXPIRE w:1 5000' },\
                { at = '1.5s', on = 'a', send = 'CONFIG SET maxmemory-policy volatile-lru maxmemory 1' }]";
    assert_eq!(outcome(&inline(text).unwrap()).lost_range(), 0..=1);
}

#[test]
fn a_script_that_keeps_only_scratch_work_from_the_logs_breaks_no_promise() {
    let script = "redis.set_repl(0);redis.call('set',KEYS[1],1);redis.call('del',KEYS[1])";
    let text = format!(
        "duration = '2s'\nconfig.appendonly = 'yes'\nnodes.a = {{}}\nnodes.b.replicaof = 'a'\nclients.w = {{}}\n\
         steps = [{{ at = '1s', on = 'a', send = '''EVAL \"{script}\" 1 t''' }}]"
    );
    let outcome = outcome(&inline(&text).unwrap());
    assert_eq!((outcome.lost_range(), failures(&outcome)), (0..=0, Vec::new()));
}

#[test]
fn a_command_whose_key_would_have_expired_is_no_loss() {
    let cases = [
        ("'SET k 1 PX 500'", 0..=0),
        ("'SET k 1 PXAT 1735689600000'", 0..=0),
        ("'HSET k f 1', 'PEXPIRE k 1500'", 0..=0),
        ("'SETEX k 1 5', 'INCR k'", 0..=0),
        ("['INCR k', 'EXPIRE k 1']", 0..=0),
        ("'SET k 1 EX 100'", 1..=1),
        ("'SET k 1 PX 500', 'PERSIST k'", 2..=2),
        ("'SET k 1 PX 500', 'EXPIRE k 100'", 2..=2),
        ("'RPUSH k 1', 'EXPIRE k 1 XX'", 1..=1),
        ("['SET k 1 PX 500', 'SET j 1']", 1..=1),
        // The second write comes after the deadline, and so makes a key that lasts.
        ("'SET k 1 PX 1', 'GET j', 'GET j', 'INCR k'", 1..=1),
        // The pop may have taken the deadline away with the key.
        ("'RPUSH k 1', 'PEXPIRE k 500', 'LPOP k', 'RPUSH k 2'", 0..=4),
        (r#"'''EVAL "redis.call('setex',KEYS[1],1,1)" 1 k'''"#, 0..=1),
        ("'SET k 1 PX 500', 'RENAME k j'", 0..=2),
        ("'SET k 1 EX 100', 'RENAME k j'", 2..=2),
        ("'SET k 1', 'RENAME k j', 'RENAME j i', 'PEXPIRE i 500'", 0..=3),
        ("'SET k 1 PX 500', 'COPY k j'", 0..=1),
        ("'SET k 1', 'COPY k j', 'PEXPIRE j 500'", 1..=1),
        ("'SET k 1', 'MOVE k 1', 'SELECT 1', 'PEXPIRE k 500'", 0..=2),
    ];
    for (commands, lost) in cases {
        let text = format!(
            "duration = '3s'\nsteps = [{{ at = '300ms', kill = 'a', for = '100ms' }}]\n\
             nodes.a = {{}}\nclients.p.commands = [{commands}]"
        );
        assert_eq!(outcome(&inline(&text).unwrap()).lost_range(), lost, "{commands}");
    }
}

#[test]
fn a_field_that_would_have_expired_from_a_hash_that_is_still_there_is_no_sure_loss() {
    let cases = [
        ("'HSET h f 1', 'HPEXPIRE h 500 FIELDS 1 f'", 0..=2),
        ("'HSET h f 1', 'HEXPIRE h 100 FIELDS 1 f'", 2..=2),
        ("'HSET h g 1', 'HSETEX h PX 500 FIELDS 1 f 2'", 1..=2),
    ];
    for (commands, lost) in cases {
        let text = format!(
            "duration = '3s'\nnodes.a = {{}}\nclients.p.commands = [{commands}]\nsteps = [\
             {{ at = '300ms', kill = 'a', for = '100ms' }},\
             {{ at = '2s', on = 'a', send = 'HSET h other 1' }}]"
        );
        assert_eq!(outcome(&inline(&text).unwrap()).lost_range(), lost, "{commands}");
    }
}

#[test]
fn an_eviction_takes_a_write_under_whichever_name_it_has_by_then() {
    let cases = [
        ("'SET k 1', 'RENAME k j'", 1..=2),
        ("'SET k 1', 'MOVE k 1'", 1..=2),
        ("'SET k 1', 'RENAME k j', 'DEL j'", 0..=0),
        ("'SADD k 1', 'SMOVE k j 1'", 1..=1),
        ("'SET k 1', 'SWAPDB 0 1'", 0..=1),
        (r#"'''EVAL "return redis.call('INCR','undeclared')" 0'''"#, 1..=1),
    ];
    for (commands, lost) in cases {
        let text = format!(
            "duration = '2s'\nconfig.maxmemory-policy = 'allkeys-lru'\nnodes.a = {{}}\n\
             clients.p.commands = [{commands}]\nsteps = [\
             {{ at = '1s', on = 'a', send = 'CONFIG SET maxmemory 1' }},\
             {{ at = '1.5s', on = 'a', send = 'DBSIZE', reply = 0 }}]"
        );
        assert_eq!(outcome(&inline(&text).unwrap()).lost_range(), lost, "{commands}");
    }
}

#[test]
fn a_flush_that_was_saved_but_never_answered_is_no_loss() {
    // The first sync leaves an RDB that is just as empty.
    let text = "duration = '2s'\nconfig.repl-diskless-sync = false\nnodes.a = {}\nnodes.b.replicaof = 'a'\n\
                clients.w.until = '500ms'\nsteps = [{ at = '1s', on = 'a', send = 'FLUSHALL' },\
                { when = 'a: save.finished', power-off = 'a', for = '100ms' }]";
    let outcome = outcome(&inline(text).unwrap());
    assert_eq!((outcome.lost_range(), failures(&outcome)), (0..=0, Vec::new()));
}

#[test]
fn a_master_that_is_stuck_in_a_script_is_not_taken_for_read() {
    let text = "duration = '1s'\nsettle = '0s'\nconfig.busy-reply-threshold = 100\nnodes.a = {}\n\
                clients.p.commands = ['SET k 1', 'EVAL \"while true do end\" 0']";
    let outcome = outcome(&inline(text).unwrap());
    assert!(outcome.unchecked().is_some_and(|why| why.contains("BUSY")), "{outcome}");
    assert!(!outcome.passed());
}
