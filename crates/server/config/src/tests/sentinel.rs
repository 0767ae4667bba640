use std::time::Duration;

use crate::{Config, Epoch, SentinelFile};

const ID: &str = "3d65d656436e6b653b98fa06b20dae871e15ec35";

fn config(text: &[u8]) -> Result<Config, String> {
    let args = ["sentinel.conf", "--sentinel"].map(String::from);
    Config::from_args(&args, |_| Ok(text.to_vec())).map_err(|error| error.to_string())
}

fn file(text: &[u8]) -> SentinelFile {
    *config(text).unwrap().sentinel.unwrap()
}

#[test]
fn a_sentinel_has_defaults_of_its_own() {
    let config = config(b"").unwrap();
    assert_eq!((config.port, config.protected_mode), (26379, false));
}

#[test]
fn the_mode_flag_may_stand_before_other_flags() {
    let args = ["--sentinel", "--port", "1", "--sentinel", "announce-port", "2"].map(String::from);
    let config = Config::from_args(&args, |_| unreachable!()).unwrap();
    assert_eq!((config.port, config.sentinel.unwrap().options.announce_port), (1, 2));
}

#[test]
fn lines_may_come_in_any_order() {
    let file = file(
        b"SENTINEL Down-After-Milliseconds m 5\nsentinel config-epoch m 7\n\
          sentinel monitor m redis-1 6379 2\nsentinel resolve-hostnames yes",
    );
    assert_eq!(file.groups["m"].options.down_after, Duration::from_millis(5));
    assert_eq!(file.current_epoch, Epoch(7));
}

#[test]
fn a_rewritten_file_reads_back_the_same_and_keeps_the_other_lines() {
    let old = format!(
        "\u{feff}# Mine\r\nport 1\r\nsentinel monitor m ::1 6379 2\r\nsentinel myid {ID}\r\n\
         sentinel auth-pass m \"a \\\"b\\n\"\r\nsentinel known-slave m 10.0.0.2 1\r\n\
         sentinel known-sentinel m 10.0.0.3 2 {ID}\r\nsentinel leader-epoch m 3\r\n\
         sentinel rename-command m config x\r\nsentinel master-reboot-down-after-period m 9\r\n\
         sentinel sentinel-pass p\r\nsentinel announce-ip 10.0.0.9\r\nloglevel verbose"
    );
    let before = file(old.as_bytes());
    let new = before.rewrite(old.as_bytes());
    assert!(new.starts_with(b"# Mine\r\nport 1\r\nloglevel verbose\r\n# "));
    assert_eq!(file(&new), before);
    assert_eq!(before.rewrite(&new), new);
}

#[test]
fn a_wrong_line_is_refused_with_its_cause() {
    let monitor = "sentinel monitor m 10.0.0.1 6379 2\n";
    for (line, cause) in [
        ("sentinel", "line 2: 'sentinel': Unrecognized"),
        ("sentinel foo m 1", "Unrecognized"),
        ("sentinel monitor m 10.0.0.2 1 1", "Duplicate master name"),
        ("sentinel monitor n 10.0.0.2 70000 1", "Invalid port"),
        ("sentinel monitor n 10.0.0.2 1 0", "Quorum must be"),
        ("sentinel monitor a,b 10.0.0.2 1 1", "no spaces or commas"),
        ("sentinel monitor n redis-1 1 1", "resolve-hostnames yes"),
        ("sentinel failover-timeout m 0", "out of range"),
        ("sentinel parallel-syncs n 1", "'sentinel monitor n ...'"),
        ("sentinel myid 1", "Malformed"),
        ("sentinel notification-script m /bin/true", "scripts are not run"),
        ("sentinel auth-pass m hunter2 x", "'sentinel ...': Unrecognized"),
    ] {
        let error = config(format!("{monitor}{line}").as_bytes()).unwrap_err();
        assert!(error.contains(cause), "{line}: {error}");
    }
}
