//! Files that Redis 6.2, 7.2 and 8.8 and Valkey 9.1 rewrote. Who gets in is as on Redis 7.2.11.

use std::path::Path;

use super::{load, set, start, value};
use crate::Config;

const OF_PW: &str = "#30c952fab122c3f9759f02a6d95c3758b246b4fee239957b2d4fee46e26170c4";

fn admitted(config: &Config) -> Vec<&'static str> {
    let guesses = ["pw", "other", "third", "", &OF_PW[1..]];
    guesses.into_iter().filter(|it| config.admits(b"default", it.as_bytes())).collect()
}

fn hashed() -> String {
    format!("user default on sanitize-payload {OF_PW} ~* &* +@all\n")
}

fn study(text: &str) -> Result<Config, String> {
    let mut config = Config::default();
    let loaded = config.load_leniently(text.as_bytes(), Path::new("f"), |_| unreachable!());
    loaded.map(|()| config).map_err(|error| error.to_string())
}

#[test]
fn the_hash_is_the_password() {
    for (text, passwords) in [
        (hashed(), &["pw"][..]),
        (format!("user default on {OF_PW} ~* +@all"), &["pw"]),
        (format!("user default on {OF_PW} ~* &* +@all"), &["pw"]),
        (format!("user default on sanitize-payload {OF_PW} ~* &* alldbs +@all"), &["pw"]),
        (format!("requirepass other\n{}", hashed()), &["pw"]),
        (format!("{}requirepass other", hashed()), &["pw"]),
        (format!("user default on {OF_PW} >other ~* &* +@all"), &["pw", "other"]),
        (format!("user default on >other >pw !{} ~* &* +@all", &OF_PW[1..]), &["other"]),
        ("USER default reset ON >pw allkeys allchannels allcommands".into(), &["pw"]),
        // Redis would let everyone in.
        ("requirepass pw\nuser default on nopass ~* &* alldbs +@all".into(), &["pw"]),
    ] {
        let config = load(&text).unwrap();
        assert!(config.needs_password() && !config.admits(b"alice", b"pw"));
        assert_eq!(admitted(&config), passwords, "{text}");
    }
}

#[test]
fn a_user_line_that_restricts_more_is_refused_without_its_hash() {
    for rules in [
        "default off HASH ~* &* +@all",
        "default HASH ~* &* +@all",
        "default on ~* &* +@all",
        "default on HASH resetpass ~* &* +@all",
        "default on HASH ~app:* &* +@all",
        "default on HASH %R~* &* +@all",
        "default on HASH &* +@all",
        "default on HASH ~* resetchannels +@all",
        "default on HASH ~* &* +@all -flushall",
        "default on HASH ~* &* -@all",
        "default on HASH ~* &* db=0 +@all",
        "default on HASH0 ~* &* +@all",
        "alice on HASH ~* &* +@all",
    ] {
        let line = format!("user {}", rules.replace("HASH", OF_PW));
        let refusal = load(&line).unwrap_err().to_string();
        assert!(refusal.starts_with("redis.conf, line 1: 'user ...': "), "{refusal}");
        assert!(study(&line).unwrap().left_out().eq([("user", None)]));
    }
}

#[test]
fn a_rewrite_keeps_the_hash_until_requirepass_changes() {
    let old = format!("requirepass other\n{}", hashed());
    for (changes, passwords) in [
        (&[("hz", "5")], ["pw"]),
        (&[("requirepass", "other")], ["pw"]),
        (&[("requirepass", "third")], ["third"]),
    ] {
        let config = set(&load(&old).unwrap(), changes).unwrap();
        assert_eq!(admitted(&config), passwords);
        for file in [config.rewrite(old.as_bytes()), config.rewrite(b"")] {
            assert_eq!(load(&file).unwrap(), config);
            assert_eq!(config.rewrite(&file), file);
        }
    }
}

#[test]
fn an_included_hash_does_not_come_back_after_a_change() {
    let (main, included) = (b"include b\n", hashed());
    let boot = |main: &[u8]| start(&["a"], &[("a", main), ("b", included.as_bytes())]).unwrap();
    assert_eq!(admitted(&boot(&boot(main).rewrite(main))), ["pw"]);
    let changed = set(&boot(main), &[("requirepass", "other")]).unwrap();
    assert_eq!(admitted(&boot(&changed.rewrite(main))), ["other"]);
}

#[test]
fn valkeys_names_are_read_and_a_rewrite_replaces_them() {
    let old = "primaryauth \"pw\"\nprimaryuser \"default\"\ncommandlog-execution-slower-than 5\n\
               commandlog-slow-execution-max-len 4\nserver-cpulist \"0\"\nlog-format logfmt\n";
    let config = load(old).unwrap();
    let names = ["masterauth", "masteruser", "slowlog-log-slower-than", "slowlog-max-len"];
    assert_eq!(names.map(|name| value(&config, name)), ["pw", "default", "5", "4"]);
    assert_eq!(config.inert(), ["log-format", "server_cpulist"]);

    let changed = set(&config, &[("masterauth", "other")]).unwrap();
    let new = String::from_utf8(changed.rewrite(old.as_bytes())).unwrap();
    assert!(new.starts_with("masterauth other\n") && new.ends_with("\nlog-format logfmt\n"));
    let cluster_options = load("shutdown-on-sigterm nosave failover safe").unwrap();
    assert_eq!(value(&cluster_options, "shutdown-on-sigterm"), "nosave");
    assert!(!load("primaryauth pw extra").unwrap_err().to_string().contains("pw"));
}

#[test]
fn a_sentinel_reads_what_valkeys_sentinel_wrote() {
    let text = format!(
        "sentinel monitor m 127.0.0.1 1 2\n{}sentinel primary-reboot-down-after-period m 5",
        hashed()
    );
    let config = start(&["a", "--sentinel"], &[("a", text.as_bytes())]).unwrap();
    let file = config.sentinel.as_ref().unwrap();
    assert_eq!(file.groups["m"].options.reboot_down_after.as_millis(), 5);
    let again = start(&["a", "--sentinel"], &[("a", &file.rewrite(text.as_bytes()))]).unwrap();
    assert_eq!(admitted(&again), ["pw"]);
}

#[test]
fn the_server_refuses_a_later_directive_only_if_ignoring_it_loses_data() {
    assert!(load("import-mode yes").unwrap_err().to_string().contains("not supported"));
    let config = load("import-mode no\ngopher-enabled no\nrepl-rdb-channel no").unwrap();
    assert_eq!(config.inert(), ["gopher-enabled", "import-mode", "repl-rdb-channel"]);
}

#[test]
fn a_simulation_knows_which_omissions_can_change_its_result() {
    for (line, matters) in [
        ("rename-command FLUSHALL \"\"", false),
        ("rename-command config x\nrename-command KEYS \"\"", true),
        ("loadmodule a.so", true),
        ("search.timeout 5", true),
        ("tls-port 6380", false),
        ("dual-channel-replication-enabled no", false),
        ("dual-channel-replication-enabled yes", true),
        ("import-mode yes", true),
    ] {
        let config = study(line).unwrap();
        let found: Vec<_> = config.left_out().map(|(name, why)| (name, why.is_some())).collect();
        assert_eq!(found, [(line.split(' ').next().unwrap(), matters)]);
    }
}

#[test]
fn a_simulation_refuses_what_is_not_the_file_of_a_master_or_a_replica() {
    for (line, cause) in [
        ("cluster-enabled yes", "Redis Cluster"),
        ("redis-server --save 20 1", "command line"),
        ("valkey-server /etc/valkey.conf", "command line"),
        ("/usr/bin/redis-server --requirepass pw", "command line"),
        ("--append-only yes", "command line"),
        ("command: redis-server --appendonly yes", "command line"),
        ("maxmemory-policy: allkeys-lru", "line 1"),
        ("- --appendonly", "command line"),
        ("1) \"dbfilename\"", "unknown directive"),
        ("sentinel monitor m 127.0.0.1 1 2", "not in sentinel mode"),
    ] {
        let refusal = study(line).unwrap_err();
        assert!(refusal.contains(cause) && !refusal.contains("pw"), "{refusal}");
    }
}
