use super::{set, value};
use crate::{Config, table};

fn names(patterns: &[&str]) -> Vec<String> {
    let found = Config::default().get(patterns.iter().map(|pattern| pattern.as_bytes()));
    found.into_iter().map(|(name, _)| name).collect()
}

#[test]
fn get_lists_each_matching_name_once() {
    assert_eq!(names(&["*E-PRIORITY", "*a-priority"]), ["slave-priority", "replica-priority"]);
    assert_eq!(names(&["PORT", "port", "p?rt", "missing"]), ["PORT"]);
}

#[test]
fn get_shows_hidden_directives_only_by_name() {
    assert!(names(&["key-load-*"]).is_empty());
    assert_eq!(names(&["key-load-delay"]), ["key-load-delay"]);
}

#[test]
fn get_never_shows_the_control_token() {
    assert!(names(&["control-token", "CONTROL-TOKEN", "*token*"]).is_empty());
}

#[test]
fn every_name_is_unique_and_every_default_is_valid() {
    let defaults = Config::default();
    for directive in table::all() {
        for name in directive.names() {
            assert!(std::ptr::eq(table::find(name.as_bytes()).unwrap(), directive), "{name}");
        }
        let mut config = defaults.clone();
        for line in directive.lines(&defaults) {
            config.set_line(directive.name, str::from_utf8(&line).unwrap()).unwrap();
        }
        assert_eq!(config, defaults, "{}", directive.name);
    }
}

#[test]
fn set_normalises_values() {
    for (name, given, shown) in [
        ("appendfsync", "ALWAYS", "always"),
        ("hz", "0", "1"),
        ("hz", "1000", "500"),
        ("repl-backlog-size", "1k", "16384"),
        ("maxmemory", "1GB", "1073741824"),
        ("maxmemory-clients", "10%", "10%"),
        ("save", "+1 02", "1 2"),
        ("masterauth", "a b", "a b"),
        ("shutdown-on-sigterm", "force now SAVE", "save now force"),
        ("shutdown-on-sigint", "default now", "now"),
    ] {
        assert_eq!(value(&set(&Config::default(), &[(name, given)]).unwrap(), name), shown);
    }
}

#[test]
fn set_replaces_the_save_points() {
    let once = set(&Config::default(), &[("save", "1 2")]).unwrap();
    assert_eq!(value(&set(&once, &[("save", "3 4")]).unwrap(), "save"), "3 4");
}

#[test]
fn an_empty_password_is_no_password() {
    let locked = set(&Config::default(), &[("requirepass", "x")]).unwrap();
    assert_eq!(set(&locked, &[("requirepass", "")]).unwrap().requirepass, None);
}

#[test]
fn set_refuses_in_the_words_of_redis() {
    for (name, given, reason) in [
        ("Databases", "3", "can't set immutable config"),
        ("dir", "/", "can't set protected config"),
        ("HZ", "2", "duplicate parameter"),
        ("timeout", "+1", "argument couldn't be parsed into an integer"),
        ("repl-timeout", "0", "argument must be between 1 and 2147483647 inclusive"),
        ("repl-backlog-size", "-1", "argument must be a memory value"),
        ("appendonly", "true", "argument must be 'yes' or 'no'"),
        ("appendfsync", "x", "argument(s) must be one of the following: everysec, always, no"),
        ("save", "0 1", "Invalid save parameters"),
        ("save", "1", "Invalid save parameters"),
        ("save", " ", "Invalid save parameters"),
        (
            "shutdown-on-sigterm",
            "save nosave",
            "shutdown options SAVE and NOSAVE can't be used simultaneously",
        ),
        (
            "shutdown-on-sigint",
            "",
            "argument(s) must be one of the following: default, save, nosave, now, force",
        ),
        (
            "client-output-buffer-limit",
            "master 1 0 0",
            "Invalid client class specified in buffer limit configuration.",
        ),
    ] {
        assert_eq!(
            set(&Config::default(), &[("hz", "1"), (name, given)]).unwrap_err(),
            format!("ERR CONFIG SET failed (possibly related to argument '{name}') - {reason}")
        );
    }
}

#[test]
fn set_reports_an_unknown_name_before_a_bad_value() {
    assert_eq!(
        set(&Config::default(), &[("hz", "x"), ("no\r\npe", "1")]).unwrap_err(),
        "ERR Unknown option or number of arguments for CONFIG SET - 'no  pe'"
    );
}

#[test]
fn a_protected_directive_changes_with_permission() {
    let config = Config::default().with_changes(&[(b"dbfilename", b"a.rdb")], true).unwrap();
    assert_eq!(config.dbfilename, "a.rdb");
}
