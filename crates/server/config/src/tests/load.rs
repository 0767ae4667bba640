use std::time::Duration;

use lastwrite_base::Endpoint;

use super::{load, start, value};
use crate::{Config, Fsync};

fn complaint(text: impl AsRef<[u8]>) -> String {
    load(text).unwrap_err().to_string()
}

#[test]
fn directives_set_typed_fields() {
    let config = load(
        "port 7000\nbind 127.0.0.1 -::1\nappendfsync always\nrepl-timeout 5\n\
         repl-backlog-size 2k\nslaveof a 6380\nclient-output-buffer-limit slave 1mb 2kb 3",
    )
    .unwrap();
    assert_eq!(config.port, 7000);
    assert_eq!(config.bind, ["127.0.0.1", "-::1"]);
    assert_eq!(config.appendfsync, Fsync::Always);
    assert_eq!(config.repl_timeout, Duration::from_secs(5));
    assert_eq!(config.repl_backlog_size, 2000);
    assert_eq!(config.replicaof, Some(Endpoint { host: "a".into(), port: 6380 }));
    assert_eq!(
        value(&config, "client-output-buffer-limit"),
        "normal 0 0 0 slave 1048576 2048 3 pubsub 33554432 8388608 60"
    );
}

#[test]
fn a_file_as_people_save_it_equals_the_clean_one() {
    let messy =
        b"\xEF\xBB\xBFPORT\t7000\r\n\r\n  # caf\xE9's \"\r\n\tAppendOnly 'YES' \r\nhz \"20\"";
    assert_eq!(load(messy).unwrap(), load("port 7000\nappendonly yes\nhz 20\n").unwrap());
    assert_eq!(load("# old Mac\rport 7000\r").unwrap(), load("port 7000").unwrap());
}

#[test]
fn the_first_save_line_replaces_the_defaults_and_later_ones_add_up() {
    for (text, points) in [
        ("", "3600 1 300 100 60 10000"),
        ("save 9 1", "9 1"),
        ("save", ""),
        ("save 9 1\nsave", ""),
        ("save 9 1\nsave \"8 2\"\nsave 7 3 6 4", "9 1 8 2 7 3 6 4"),
        ("save 9 1\nsave \"\"", ""),
        ("save 9 1\nsave \"\"\nsave 8 2", "8 2"),
    ] {
        assert_eq!(value(&load(text).unwrap(), "save"), points, "{text}");
    }
}

#[test]
fn errors_name_the_file_the_line_and_the_cause() {
    for (line, cause) in [
        ("apendonly yes", "unknown directive 'apendonly'; did you mean 'appendonly'?"),
        ("qqqq 1", "unknown directive 'qqqq'"),
        ("port 65536", "argument must be between 0 and 65535 inclusive"),
        ("port 1 # first", "wrong number of arguments"),
        ("bind", "wrong number of arguments"),
        ("maxmemory 99999999999gb", "argument must be a memory value"),
        ("appenddirname ..", "appenddirname can't be a path, just a dirname"),
        ("appendfilename \"\"", "appendfilename can't be empty"),
        ("replicaof a 70000", "Invalid master port"),
        ("dir \"open", "Unbalanced quotes in configuration line"),
        ("include gone.conf", "cannot read gone.conf: entity not found"),
        ("include *.conf", "wildcards are not supported; include each file by name"),
    ] {
        let expected = format!("redis.conf, line 2: '{line}': {cause}");
        assert_eq!(complaint(format!("# top\n{line}\n")), expected);
    }
}

#[test]
fn errors_show_no_password() {
    for line in [
        "requirepass hunter2 extra",
        "requirepass \"hunter2",
        "requirepas hunter2",
        "requirepsas hunter2",
        "requirepass=hunter2",
        "MASTERAUTH hunter2 extra",
        "control-token hunter2 extra",
        "control-tokn hunter2",
        "user alice on >hunter2",
        "rename-command CONFIG hunter2",
    ] {
        assert!(!complaint(line).contains("hunter2"), "{}", complaint(line));
    }
    let swallowed = start(&["--hz", "--requirepass", "hunter2"], &[]).unwrap_err();
    assert_eq!(swallowed.to_string(), "command line: 'hz ...': wrong number of arguments");
}

#[test]
fn errors_are_short_and_hold_no_control_characters() {
    let message = complaint(format!("\x1b[2J{}", "x".repeat(10_000)));
    assert!(message.len() < 400 && !message.contains('\x1b'), "{message}");
    assert!(complaint(b"\xFF\xFEp\0o\0r\0t\0").ends_with("save the file as UTF-8"));
}

#[test]
fn inert_directives_are_listed_and_remembered() {
    let config =
        load("port 1\nactive-defrag-ignore-bytes 1kb\ndynamic-hz no\nslave-lazy-flush yes")
            .unwrap();
    assert_eq!(config.inert(), ["active-defrag-ignore-bytes", "dynamic-hz", "replica-lazy-flush"]);
    assert_eq!(value(&config, "active-defrag-ignore-bytes"), "1024");
}

#[test]
fn protections_that_would_not_hold_are_refused() {
    for line in [
        "user default off",
        "aclfile users.acl",
        "rename-command FLUSHALL \"\"",
        "cluster-enabled yes",
        "tls-port 6380",
        "tls-replication yes",
        "loadmodule x.so",
    ] {
        assert!(complaint(line).contains("not supported"), "{line}");
    }
    let harmless =
        "cluster-enabled no\ntls-port 0\nuser default on nopass sanitize-payload ~* &* +@all";
    assert_eq!(load(harmless).unwrap(), load("").unwrap());
}

#[test]
fn an_included_file_acts_where_it_is_named() {
    let main = b"port 1\nhz 1\ndir /data\ninclude b\nhz 3\nsave 7 7\nsave 8 8";
    let config = start(&["a"], &[("a", main), ("/data/b", b"port 2\nhz 2\nsave 9 9")]).unwrap();
    assert_eq!((config.port, config.hz), (2, 3));
    assert_eq!(value(&config, "save"), "7 7 8 8");
}

#[test]
fn an_include_cycle_is_refused_but_a_repeat_is_not() {
    let cycle = start(&["a"], &[("a", b"include b"), ("b", b"\ninclude a")]).unwrap_err();
    assert!(cycle.to_string().starts_with("b, line 2: 'include a': this file includes itself"));
    assert_eq!(start(&["a"], &[("a", b"include b\ninclude b"), ("b", b"hz 2")]).unwrap().hz, 2);
}

#[test]
fn flags_follow_the_quirks_of_redis_server() {
    let cases: [(&[&str], _, _); 10] = [
        (&["--save", ""], "save", ""),
        (&["--save"], "save", ""),
        (&["--save", "--port", "1"], "save", ""),
        (&["--save", "1 2", "--save", "3", "4"], "save", "1 2 3 4"),
        (&["a", "--save", "7", "8"], "save", "5 6 7 8"),
        (&["--port 7000"], "port", "7000"),
        (&["--replicaof", "host 1"], "replicaof", "host 1"),
        (&["--slaveof", "host", "1", "--replicaof", "NO", "ONE"], "replicaof", ""),
        (&["--requirepass", "--two words"], "requirepass", "--two words"),
        (&["--include", "a"], "save", "5 6"),
    ];
    for (args, name, expected) in cases {
        assert_eq!(value(&start(args, &[("a", b"save 5 6")]).unwrap(), name), expected, "{args:?}");
    }
}

#[test]
fn stray_arguments_are_refused() {
    for args in [&["a", "b"][..], &["-p", "1"], &["--"], &["--port"], &["--port=1"], &["gone"]] {
        assert!(start(args, &[("a", b"")]).is_err(), "{args:?}");
    }
}

#[test]
fn a_single_value_needs_no_quotes() {
    let mut config = Config::default();
    config.set_line("save", "").unwrap();
    config.set_line("requirepass", "it's two").unwrap();
    config.set_line("client-output-buffer-limit", "replica  1mb 0 0").unwrap();
    assert_eq!(config.save, []);
    assert_eq!(config.requirepass.as_deref(), Some(&b"it's two"[..]));
    assert_eq!(config.client_output_buffer_limit.replica.hard, 1 << 20);
}
