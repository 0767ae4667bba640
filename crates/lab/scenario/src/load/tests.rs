use std::fs;
use std::time::Duration;

use lastwrite_base::CrashPoint;
use lastwrite_config::Fsync;
use miette::Diagnostic;

use crate::*;

const PAIR: &str = "[nodes.a]\n[nodes.b]\nreplicaof = \"a\"\n";

/// A scenario whose `top` starts on line 3, with two nodes, and `tables` after them.
fn text(top: &str, tables: &str) -> String {
    format!("format = 1\nduration = \"8s\"\n{top}\n{PAIR}{tables}")
}

fn load_with(text: &str, settings: &[(&str, &str)]) -> Result<Scenario, String> {
    let setting = |&(key, value): &(&str, &str)| Setting { key: key.into(), value: value.into() };
    let overrides =
        Overrides { settings: settings.iter().map(setting).collect(), ..Overrides::default() };
    Source::text("s", text).load(&overrides).map_err(|error| match error.help() {
        Some(help) => format!("{error} | {help}"),
        None => error.to_string(),
    })
}

fn load(top: &str, tables: &str) -> Scenario {
    load_with(&text(top, tables), &[]).unwrap()
}

#[track_caller]
fn assert_refused(result: Result<Scenario, String>, start: &str) {
    let error = result.err().unwrap_or_else(|| panic!("it loads, yet should say: {start}"));
    assert!(error.starts_with(start), "{error}\nshould start with\n{start}");
}

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

#[test]
fn defaults_fill_what_is_left_out() {
    let scenario = load("", "[clients.w]");
    assert_eq!((scenario.seed, scenario.tick, scenario.settle), (1, ms(1), ms(30_000)));
    assert_eq!(scenario.network.latency, ms(1)..=ms(3));
    let expected = ClientSpec {
        traffic: None,
        name: "w".into(),
        target: Target::Master,
        workload: WorkloadKind::Unique,
        rate: 100,
        value_size: 16,
        from: ms(0),
        until: ms(8000),
        timeout: ms(1000),
        confirm: None,
        retry: false,
        failover: Failover::OnError,
    };
    assert_eq!(scenario.clients, [expected]);
    assert_eq!(scenario.expect, Expect::default());
}

#[test]
fn nodes_keep_their_file_order() {
    let scenario = load("[nodes.z]\nreplicaof = \"b\"", "");
    let names: Vec<_> = scenario.nodes.iter().map(|node| node.name.as_str()).collect();
    assert_eq!(names, ["z", "a", "b"]);
    assert_eq!(scenario.first_master(), NodeId(1));
}

#[test]
fn after_counts_from_the_step_before() {
    let steps = r#"steps = [
        { at = "1.5s", kill = "a" }, { after = "250ms", start = "a" },
        { when = "b: save.renamed", kill = "b" }, { after = "1s", start = "b" },
    ]"#;
    let triggers: Vec<_> = load(steps, "").steps.iter().map(|step| step.trigger).collect();
    let when = Trigger::When(NodeId(1), CrashPoint::SaveRenamed);
    let expected = [Trigger::At(ms(1500)), Trigger::At(ms(1750)), when, Trigger::After(ms(1000))];
    assert_eq!(triggers, expected);
}

#[test]
fn each_layer_of_config_overrides_the_one_before() {
    let folder = tempfile::tempdir().unwrap();
    let conf = "save 9 9\nhz 50\nappendfsync no\nreplicaof 10.0.0.1 6379\ninclude more.conf\n";
    fs::write(folder.path().join("redis.conf"), conf).unwrap();
    fs::write(folder.path().join("more.conf"), "databases 4").unwrap();
    let tables = r#"
        config-file = "redis.conf"
        config = { appendfsync = "always" }
        [config]
        save = ["1 2", "3 4"]
        appendonly = true
        appendfsync = "everysec""#;
    let path = folder.path().join("layers.toml");
    fs::write(&path, text("", tables)).unwrap();

    let scenario = Source::file(&path).unwrap().load(&Overrides::default()).unwrap();
    let config = &scenario.nodes[1].config;
    let changes: Vec<_> = config.save.iter().map(|point| point.changes).collect();
    assert_eq!((scenario.name.as_str(), changes), ("layers", vec![2, 4]));
    assert_eq!((config.hz, config.databases, config.appendonly), (50, 4, true));
    assert_eq!((config.appendfsync, &config.replicaof), (Fsync::Always, &None));
}

#[test]
fn the_config_of_a_start_builds_on_earlier_starts() {
    let steps = r#"steps = [
        { at = "3s", kill = "a" }, { at = "4s", start = "a", config = { hz = 20 } },
        { at = "1s", kill = "a" }, { at = "2s", start = "a", config = { appendonly = true } },
    ]"#;
    let scenario = load(steps, "");
    let Action::Start { config: Some(config), .. } = &scenario.steps[1].plans[0].actions[0] else {
        panic!()
    };
    assert_eq!((config.hz, config.appendonly), (20, true));
}

#[test]
fn a_bom_and_crlf_change_nothing() {
    let saved = format!("\u{feff}{}", text("seed = 7", "[clients.w]\nrate = 5"));
    let scenario = load_with(&saved.replace('\n', "\r\n"), &[]).unwrap();
    assert_eq!((scenario.seed, scenario.clients[0].rate), (7, 5));
    assert_refused(load_with(&saved.replace("5", "0").replace('\n', "\r\n"), &[]), "s:8: `rate`");
}

#[test]
fn settings_reach_tables_arrays_and_missing_keys() {
    let text = text(r#"steps = [{ at = "1s", kill = "a" }]"#, "[clients.w]");
    let settings = [
        ("config.appendfsync", "always"),
        ("clients.w.rate", "250"),
        ("steps.0.at", "2s"),
        ("expect.lost", "1..9"),
        ("expect.causes", r#"["not-saved"]"#),
    ];
    let scenario = load_with(&text, &settings).unwrap();
    assert_eq!(scenario.nodes[0].config.appendfsync, Fsync::Always);
    assert_eq!(scenario.clients[0].rate, 250);
    assert_eq!(scenario.steps[0].trigger, Trigger::At(ms(2000)));
    assert_eq!(scenario.expect.lost, Some(CountRange { min: 1, max: Some(9) }));
    assert_eq!(scenario.expect.causes, Some([Cause::NotSaved].into()));
}

#[test]
fn a_wrong_setting_is_blamed_rather_than_the_file() {
    let text = text("steps = []", "[clients.writer]\n[config]\nhz = 10");
    for (key, value, cause) in [
        ("duraton", "1s", "unknown key `duraton` | did you mean `duration`?"),
        ("config.hz", "fast", "`hz`: argument couldn't be parsed"),
        ("steps.3.at", "1s", "no item `3` in an array of 0"),
        ("format.x", "1", "`x` is looked up in a"),
        ("a..b", "1", "`a..b` is not a key"),
        ("clients.writr.rate", "5", "unknown client `writr` | did you mean `writer`?"),
        ("nodes.c.config.hz", "5", "unknown node `c` | choose from a, b"),
    ] {
        let start = format!("s: --set {key}={value}: {cause}");
        assert_refused(load_with(&text, &[(key, value)]), &start);
    }
}

#[test]
fn a_wrong_key_or_value_names_its_line_and_cause() {
    for (top, cause) in [
        ("sead = 1", "unknown key `sead` | did you mean `seed`?"),
        ("seed = -1", "`seed` must be at least 0"),
        ("seed = \"one\"", "`seed` must be a whole number, not a string"),
        ("tick = \"1\"", "`1` is not a time"),
        ("tick = \"1,500ms\"", "`1,500ms` is not a time"),
        ("tick = \"1s\"", "`1s` is outside the limits of 1ms to 100ms"),
        ("bugs = ['torn-exek']", "unknown bug `torn-exek` | did you mean `torn-exec`?"),
        ("steps = [{ at = '3s..2s', kill = 'a' }]", "the range ends before it starts"),
        ("steps = [{ at = '3s..9s', kill = 'a' }]", "9s is past the duration of 8s"),
        (
            "steps = [{ at = '1s..3s', kill = 'a' }, { at = '2s', start = 'a' }]",
            "\"a starts\" cannot happen",
        ),
        ("clients.w.to = 'sentinel'", "the scenario has no Sentinels"),
        ("clients.w.to = 's1'\nsentinel = {}", "s1 is a Sentinel"),
        ("steps = [{ at = '1s', promote = 's2' }]\nsentinel = {}", "s2 is a Sentinel"),
        ("steps = [{ when = 's1: save.renamed', kill = 's1' }]\nsentinel = {}", "s1 is a Sentinel"),
        ("nodes.s3 = {}\nsentinel = {}", "`s3` is the name of a Sentinel"),
        ("config.apendonly = true", "unknown directive 'apendonly'; did you mean 'appendonly'?"),
        ("config.replicaof = \"a\"", "`replicaof` does not belong in `config`"),
        ("network.latency = \"3ms..1ms\"", "the range ends before it starts"),
        ("network.bandwidth = \"fast\"", "`fast` is not a size"),
        ("expect.lost = \"1-4\"", "`1-4` is not a count or a range"),
        ("expect.causes = [\"not-synced\"]", "unknown cause `not-synced` | did you mean `not-fs"),
        ("clients.w.to = \"c\"", "unknown node `c` | choose from a, b, master"),
        ("clients.w.confirm = \"WAIT 1\"", "`WAIT 1` cannot confirm a write"),
        ("clients.w.from = \"8s\"", "the client starts at 8s but stops at 8s"),
        ("clients.w.value-size = \"1mb\"", "the clients would send 838860800 bytes"),
        ("clients.\"a\\u001b\" = {}", "`a\\u{1b}` cannot name a client"),
        ("[nodes.all]", "`all` cannot name a node"),
    ] {
        assert_refused(load_with(&text(top, ""), &[]), &format!("s:3: {cause}"));
    }
}

#[test]
fn a_wrong_step_names_its_line_and_cause() {
    for (step, cause) in [
        (r#"kill = "a""#, "the step needs `at`, `when`, `once` or `after`"),
        (r#"at = "2s""#, "the step does nothing"),
        (r#"at = "9s", kill = "a""#, "9s is past the duration of 8s"),
        (r#"at = "2s", kill = "a", pause = "a""#, "one step cannot have both `kill` and `pause`"),
        (r#"at = "2s", kill = "a", tear = true"#, "`tear` goes only with `power-off`"),
        (r#"at = "2s", cut = ["a", "a"]"#, "the step needs two different nodes"),
        (r#"at = "2s", cut = ["a"]"#, "`cut` must have 2 items, not 1"),
        (r#"at = "2s", on = "a", send = "GET 'k""#, "a quote is not closed"),
        (r#"when = "a: save.renamd", kill = "a""#, "unknown crash point `save.renamd` | did you"),
        (r#"at = "2s", start = "a""#, "\"a starts\" cannot happen: at 2s a is already running"),
        (r#"at = "2s", resume = "a""#, "\"a resumes\" cannot happen: at 2s a is not paused"),
        (r#"at = "2s", pause = "b""#, "\"b is paused\" cannot happen: at 2s b is down"),
    ] {
        let steps = format!("steps = [{{ at = \"1s\", kill = \"b\" }},\n{{ {step} }}]");
        assert_refused(load_with(&text(&steps, ""), &[]), &format!("s:4: {cause}"));
    }
}

#[test]
fn replication_may_not_run_in_a_circle() {
    let text = text("", "").replace("[nodes.a]", "[nodes.a]\nreplicaof = \"b\"");
    let cause = "s:7: replication runs in a circle: b follows a follows b";
    assert_refused(load_with(&text, &[]), cause);
}

#[test]
fn an_oversized_file_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, vec![b'#'; (1 << 20) + 1]).unwrap();
    let error = Source::file(file.path()).unwrap_err().to_string();
    assert!(error.ends_with("larger than the limit of 1 MiB"), "{error}");
}

#[test]
fn each_limit_is_reached_and_one_more_is_refused() {
    let many = |count, item: &dyn Fn(usize) -> String| (0..count).map(item).collect::<String>();
    let replica = |n| format!("[nodes.n{n}]\nreplicaof = 'a'\n");
    let step = |_| "{ at = '1s', on = 'a', send = 'PING' },".to_owned();
    let lasting = |seconds, tables: &str| text("", tables).replace("8s", &format!("{seconds}s"));
    let cases: [(usize, &dyn Fn(usize) -> String); 9] = [
        (16, &|count| text("", &many(count - 2, &replica))),
        (9, &|count| text(&format!("sentinel.count = {count}"), "")),
        (64, &|count| text("", &many(count, &|n| format!("[clients.c{n}]\n")))),
        (1000, &|count| text(&format!("steps = [{}]", many(count, &step)), "")),
        (32, &|len| text("", &format!("[clients.{}]", "c".repeat(len)))),
        (100_000, &|rate| text(&format!("clients.w.rate = {rate}"), "")),
        (16 << 20, &|size| text(&format!("clients.w = {{ rate = 1, value-size = {size} }}"), "")),
        (3600, &|seconds| lasting(seconds, "")),
        (20, &|seconds| lasting(seconds, "[clients.w]\nrate = 100000")),
    ];
    for (limit, scenario) in cases {
        assert_eq!(load_with(&scenario(limit), &[]).err(), None, "at {limit}");
        assert!(load_with(&scenario(limit + 1), &[]).is_err(), "past {limit}");
    }
}

#[test]
fn an_oversized_rdb_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len((256 << 20) + 1).unwrap();
    let error = load_with(&text("", &format!("rdb = {:?}", file.path())), &[]).err().unwrap();
    assert!(error.ends_with("larger than the limit of 256 MiB"), "{error}");
}

#[test]
fn a_space_that_only_looks_plain_is_named() {
    for line in ["seed =\u{a0}1", "seed\u{a0}= 1", "\u{a0}seed = 1"] {
        let error = load_with(&text(line, ""), &[]).err().unwrap();
        assert!(error.starts_with("s:3:") && error.contains("U+00A0"), "{error}");
    }
}

#[test]
fn lossless_needs_three_members_that_speak_it_and_sentinels() {
    let (on, third) = ("[config]\nlossless = 'yes'\n", "[nodes.c]\nreplicaof = 'a'\n");
    let logging = format!("{on}appendonly = 'yes'\n");
    for (tables, reason) in [
        (format!("{on}{third}[sentinel]"), "needs appendonly yes"),
        (format!("{logging}maxmemory-policy = 'allkeys-lru'\n{third}[sentinel]"), "noeviction"),
        (format!("{logging}[sentinel]"), "needs 3 nodes"),
        (format!("{logging}{third}"), "needs Sentinels"),
        (format!("{logging}{third}config = {{ lossless = 'no' }}\n[sentinel]"), "c does not speak"),
        (format!("{logging}[nodes.c]\nreplicaof = 'b'\n[sentinel]"), "follows the one master"),
    ] {
        let error = load_with(&text("", &tables), &[]).err().unwrap();
        assert!(error.contains(reason), "{error}");
    }
    let scenario = load("", &format!("{logging}appendfsync = 'no'\n{third}[sentinel]"));
    assert_eq!(scenario.nodes[0].config.appendfsync, Fsync::Always);
}

#[test]
fn a_client_sends_only_commands_on_data() {
    let cases = [
        ("'CONFIG SET dir /'", "it is no command on data"),
        ("'SUBSCRIBE news'", "it is no command on data"),
        ("['SET k v', 'REPLICAOF host 1']", "it is no command on data"),
        ("'MULTI'", "write a transaction as an array"),
        ("'WAIT 1 0'", "give WAIT and WAITAOF as"),
        ("'MIGRATE host 1 k 0 1'", "its command is unknown"),
        ("'SET k'", "it has the wrong number"),
        ("''", "its command is unknown"),
        ("'SET k \"v'", "its quotes are not balanced"),
        ("'SELECT 16'", "not every node has that database"),
        ("['SELECT 1']", "a transaction must end in the database"),
    ];
    for (request, cause) in cases {
        let file = text("", &format!("[clients.w]\ncommands = [{request}]"));
        assert_refused(load_with(&file, &[]), &format!("s:8: it cannot be sent: {cause}"));
    }
}
