//! Damaged files, wrong settings and malformed requests.

use std::{fs, io};

use lastwrite_resp::Frame;
use lastwrite_testkit::servers::Program::Lastwrite;
use lastwrite_testkit::servers::{Folder, Server, bulk};

const WITH_AOF: &str = "--appendonly yes --save 3600 1";
/// A transaction that stops inside its `EXEC`.
const TORN: &[u8] = b"*1\r\n$5\r\nMULTI\r\n*2\r\n$4\r\nINCR\r\n$1\r\nn\r\n*1\r\n$4\r\nEX";

/// An RDB and an AOF, in both of which `n` is 2.
fn saved_files() -> Folder {
    let server = Server::start(Lastwrite, WITH_AOF);
    server.run("SET n 1");
    server.rewrite_aof();
    server.run("INCR n");
    server.terminate()
}

#[track_caller]
fn assert_names(log: &str, file: &str, offset: usize) {
    let offset = format!("offset {offset}");
    assert!(log.lines().any(|line| line.contains(file) && line.contains(&offset)), "{log}");
}

#[test]
fn an_rdb_with_a_changed_value_is_refused() {
    for (suffix, flags) in [("dump.rdb", "--save 3600 1"), ("base.rdb", WITH_AOF)] {
        let folder = saved_files();
        let checksum_offset = folder.file(suffix).1.len() - 8;
        let name = folder.edit(suffix, |bytes| bytes[checksum_offset - 2] ^= 4);
        assert_names(&Server::refusal(&folder, flags), &name, checksum_offset);
    }
}

#[test]
fn an_rdb_cut_short_is_refused() {
    let folder = saved_files();
    let name = folder.edit("dump.rdb", |bytes| bytes.truncate(30));
    assert_names(&Server::refusal(&folder, "--save 3600 1"), &name, 30);
}

#[test]
fn an_aof_with_garbage_zeros_or_an_unknown_command_is_refused() {
    for tail in [&b"garbage\r\n"[..], &[0; 100], b"*1\r\n$5\r\nBOGUS\r\n"] {
        let folder = saved_files();
        let sound_len = folder.file("incr.aof").1.len();
        let name = folder.edit("incr.aof", |bytes| bytes.extend(tail));
        assert_names(&Server::refusal(&folder, WITH_AOF), &name, sound_len);
    }
}

#[test]
fn a_damaged_manifest_is_refused() {
    let folder = saved_files();
    let sound_len = folder.file(".manifest").1.len();
    let name = folder.edit(".manifest", |bytes| bytes.extend(b"file ../dump.rdb seq 1 type h\n"));
    assert_names(&Server::refusal(&folder, WITH_AOF), &name, sound_len);
}

#[test]
fn an_aof_with_a_missing_file_is_refused() {
    for suffix in ["base.rdb", "incr.aof"] {
        let folder = saved_files();
        fs::remove_file(folder.file(suffix).0).unwrap();
        let log = Server::refusal(&folder, WITH_AOF);
        assert!(log.contains(suffix), "{log}");
    }
}

#[test]
fn a_damaged_single_file_aof_is_refused_where_it_lies() {
    let folder = Folder::new();
    fs::write(folder.path().join("appendonly.aof"), b"#TS:1\r\ngarbage").unwrap();
    assert_names(&Server::refusal(&folder, WITH_AOF), "appendonly.aof", 7);
}

#[test]
fn an_upgrade_that_stopped_at_any_step_is_finished() {
    let manifest = "file appendonly.aof seq 1 type b\n";
    let old_aof = [b"*2\r\n$4\r\nINCR\r\n$1\r\nn\r\n", TORN].concat();
    for (manifest, place) in [(None, "."), (Some(manifest), "."), (Some(manifest), "appendonlydir")]
    {
        let folder = Folder::new();
        if let Some(manifest) = manifest {
            fs::create_dir(folder.path().join("appendonlydir")).unwrap();
            fs::write(folder.path().join("appendonlydir/appendonly.aof.manifest"), manifest)
                .unwrap();
        }
        fs::write(folder.path().join(place).join("appendonly.aof"), &old_aof).unwrap();
        for count in [2, 3] {
            let server = Server::start_in(&folder, Lastwrite, "--appendonly yes --appendfsync no");
            assert_eq!(server.run("INCR n"), Frame::Integer(count));
        }
        assert!(folder.file("appendonly.aof").0.ends_with("appendonlydir/appendonly.aof"));
    }
}

#[test]
fn a_torn_tail_is_set_aside_and_later_writes_survive() {
    let folder = saved_files();
    folder.edit("incr.aof", |bytes| bytes.extend(TORN));
    let server = Server::start_in(&folder, Lastwrite, "--appendonly yes --appendfsync always");
    assert_eq!(server.run("INCRBY n 10"), Frame::Integer(12));
    let log = server.log();
    server.kill();

    let kept = folder.files().into_iter().find(|(_, bytes)| bytes == TORN);
    let (kept, _) = kept.expect("a file holds the torn tail");
    assert!(log.contains(&*kept.file_name().unwrap().to_string_lossy()), "{log}");
    assert_eq!(Server::start_in(&folder, Lastwrite, WITH_AOF).run("GET n"), bulk(12));
}

#[test]
fn a_torn_tail_is_refused_on_request() {
    let folder = saved_files();
    let sound_len = folder.file("incr.aof").1.len();
    let name = folder.edit("incr.aof", |bytes| bytes.extend(TORN));
    let log = Server::refusal(&folder, "--appendonly yes --aof-load-truncated no");
    assert_names(&log, &name, sound_len);
}

#[test]
fn an_rdb_passed_over_at_boot_outlives_the_next_save() {
    let folder = saved_files();
    fs::remove_dir_all(folder.path().join("appendonlydir")).unwrap();
    let (_, rdb) = folder.file("dump.rdb");
    let server = Server::start_in(&folder, Lastwrite, &format!("{WITH_AOF} --aof-adopt-rdb no"));
    assert_eq!(server.run("GET n"), Frame::Null);
    assert!(server.terminate().files().into_values().any(|bytes| bytes == rdb));
}

#[test]
fn an_unknown_directive_is_refused() {
    let folder = Folder::new();
    fs::write(folder.path().join("redis.conf"), "hz 10\napendonly yes\n").unwrap();
    let log = Server::refusal(&folder, "redis.conf");
    assert!(log.contains("redis.conf, line 2") && log.contains("mean 'appendonly'?"), "{log}");
    assert!(Server::refusal(&folder, "--apendonly yes").contains("unknown directive 'apendonly'"));
}

#[test]
fn a_malformed_request_closes_its_own_connection_only() {
    let server = Server::start(Lastwrite, "");
    let mut bystander = server.client();
    for (request, error) in [
        ("*x\r\n", "invalid multibulk length"),
        ("*1\r\n$99999999999\r\n", "invalid bulk length"),
        ("*1\r\n+PING\r\n", "expected '$', got '+'"),
        ("GET \"open\r\n", "unbalanced quotes in request"),
    ] {
        let mut client = server.client();
        client.send_bytes(format!("ECHO before\r\n{request}SET after 1\r\n").as_bytes()).unwrap();
        assert_eq!(client.receive().unwrap(), bulk("before"));
        assert_eq!(client.receive().unwrap(), Frame::Error(format!("ERR Protocol error: {error}")));
        assert_eq!(client.receive().unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
        assert_eq!(bystander.run("GET after"), Frame::Null);
    }
}
