//! `inspect`, on files that a server wrote.

use lastwrite_testkit::servers::Program::Lastwrite;
use lastwrite_testkit::servers::{Folder, Server, bulk};
use serde_json::json;

use super::*;

const WITH_AOF: &str = "--appendonly yes --save 3600 1";
const INCR: &[u8] = b"*2\r\n$4\r\nINCR\r\n$1\r\nn\r\n";

/// Twenty keys of 100 bytes and more, and `n`, which is 1 in the AOF's base and 3 at the end.
fn saved_files() -> Folder {
    let server = Server::start(Lastwrite, &format!("{WITH_AOF} --rdbcompression no"));
    (1..=20).for_each(|n| _ = server.run(&format!("SET text:{n} {}", "x".repeat(100 * n))));
    server.run("INCR n");
    server.rewrite_aof();
    server.run("INCR n");
    server.run("INCR n");
    server.terminate()
}

fn inspect(folder: &Folder, line: &str) -> Finished {
    let arguments: Vec<_> = ["inspect"].into_iter().chain(line.split(' ')).collect();
    Desk::with(&[]).command(&arguments).current_dir(folder.path()).output().unwrap().into()
}

/// Checks that `path` is damaged and that a repair changes no file, and starts a server on the copy.
#[track_caller]
fn repair(folder: &Folder, path: &str) -> (Value, Server) {
    let (before, mended) = (folder.files(), Folder::new());
    let found = inspect(folder, &format!("{path} --json")).exits(1).json();
    inspect(folder, &format!("{path} --repair --out {}/{path}", mended.path().display())).exits(0);
    assert!(folder.files() == before);
    assert_eq!(inspect(&mended, &format!("{path} --json")).exits(0).json()["keys"], found["keys"]);
    let flags =
        if path.ends_with(".rdb") { "" } else { "--appendonly yes --aof-load-truncated no" };
    let server = Server::start_in(&mended, Lastwrite, flags);
    assert_eq!(server.info("rdb_last_load_keys_loaded"), found["keys"].to_string());
    (found, server)
}

#[test]
fn it_gives_the_place_in_the_stream_the_types_and_the_biggest_keys() {
    let server = Server::start(Lastwrite, "");
    let replica = Server::start(Lastwrite, &format!("--replicaof 127.0.0.1 {}", server.port));
    replica.wait_for_info("master_link_status", "up");
    replica.kill();
    let mut client = server.client();
    client.run(&format!("RPUSH queue{}", " job".repeat(500)));
    client.call_with(&[b"SET", b"caf\xc3\xa9\x1b\xff", &[b'x'; 5000]]);
    _ = ["SELECT 9", "SET b 1 EX 9999", "SET a 1 EX 9999", "SAVE"]
        .map(|command| client.run(command));

    let found = inspect(&server.folder, "dump.rdb --json --top 3").exits(0).json();
    let offset: u64 = server.info("master_repl_offset").parse().unwrap();
    assert_eq!(found["replication"], json!({"id": server.info("master_replid"), "offset": offset}));
    assert_eq!((&found["keys"], &found["keys_with_deadline"]), (&json!(4), &json!(2)));
    assert_eq!(found["types"]["string"]["keys"], 3);
    let ranked = found["biggest"].as_array().unwrap().iter();
    assert_eq!(
        ranked.map(|it| json!([it["db"], it["key"], it["type"], it["length"]])).collect::<Value>(),
        json!([
            [0, "café\x1b\\xff", "string", 5000],
            [0, "queue", "list", 500],
            [9, "a", "string", 1]
        ])
    );
    let text = inspect(&server.folder, "dump.rdb").exits(0).stdout;
    assert_contains(&text, &["valid RDB", "4 keys, 2 with a deadline", "café"]);
    assert!(!text.contains('\x1b'));
}

#[test]
fn an_rdb_cut_anywhere_keeps_the_keys_before_the_cut() {
    let folder = saved_files();
    let (path, whole) = folder.file("dump.rdb");
    let mut kept = Vec::new();
    for len in [4000, 8000, 12_000, whole.len() - 9, whole.len() - 8, whole.len() - 1] {
        fs::write(&path, &whole[..len]).unwrap();
        let (found, server) = repair(&folder, "dump.rdb");
        assert!(found["damage"]["offset"].as_u64().unwrap() <= len as u64);
        for n in 1..=20 {
            assert!([0, 100 * n].contains(&server.client().text(&format!("GET text:{n}")).len()));
        }
        kept.push(found["keys"].as_u64().unwrap());
    }
    assert!(kept.is_sorted() && (1..21).contains(&kept[2]), "{kept:?}");
    assert_eq!(kept[3], 21);
}

#[test]
fn a_wrong_checksum_drops_no_key_and_says_that_the_values_are_unverified() {
    let folder = saved_files();
    folder.edit("dump.rdb", |bytes| {
        let inside_a_value = bytes.windows(9).position(|it| it == b"xxxxxxxxx").unwrap();
        bytes[inside_a_value + 4] = b'y';
    });
    assert_eq!(repair(&folder, "dump.rdb").0["keys"], 21);
    let text = inspect(&folder, "dump.rdb").exits(1).stdout;
    assert_contains(&text, &["wrong checksum", "No checksum vouches for the values in dump.rdb"]);
}

#[test]
fn an_aof_keeps_what_comes_before_the_damage_and_no_part_of_a_transaction() {
    let multi = [b"*1\r\n$5\r\nMULTI\r\n", INCR].concat();
    for (tail, damage_at, is_torn) in [
        (INCR[..9].to_vec(), 0, true),
        (multi.clone(), 0, true),
        ([&[0; 5], INCR].concat(), 0, false),
        ([&multi[..], b"garbage\r\n", INCR].concat(), multi.len(), false),
    ] {
        let folder = saved_files();
        let sound_len = folder.file("incr.aof").1.len();
        let name = folder.edit("incr.aof", |bytes| bytes.extend(&tail));
        let (found, server) = repair(&folder, "appendonlydir");
        let damage = ["file", "offset", "torn_tail"].map(|field| &found["damage"][field]);
        assert_eq!(json!(damage), json!([name, sound_len + damage_at, is_torn]));
        assert_eq!(server.run("GET n"), bulk(3));
        let dropped = format!("drop {} bytes of {name}, from offset {sound_len}", tail.len());
        assert_contains(&inspect(&folder, "appendonlydir").stdout, &[&dropped]);
    }
}

#[test]
fn an_aof_loses_the_files_after_a_damaged_or_missing_one() {
    let folder = saved_files();
    let (increment, commands) = folder.file("incr.aof");
    fs::remove_file(&increment).unwrap();
    assert_eq!(repair(&folder, "appendonlydir").1.run("GET n"), bulk(1));

    fs::write(increment, commands).unwrap();
    folder.edit("base.rdb", |bytes| bytes.truncate(bytes.len() - 3));
    let (found, server) = repair(&folder, "appendonlydir");
    assert_eq!((&found["files"][1]["kept_bytes"], server.run("GET n")), (&json!(0), bulk(1)));
}

#[test]
fn a_base_cut_inside_a_checksum_that_starts_like_an_end_mark_is_repaired() {
    let folder = saved_files();
    // The checksum of these bytes starts with 0xff, as one in 256 does.
    folder.edit("base.rdb", |bytes| *bytes = b"REDIS0011\x00\x01k\x03335\xff\xff".to_vec());
    let (found, server) = repair(&folder, "appendonlydir");
    assert_eq!((&found["files"][0]["kept_bytes"], server.run("GET k")), (&json!(16), bulk(335)));
}

#[test]
fn a_repair_overwrites_nothing_and_a_sound_file_needs_none() {
    let folder = saved_files();
    fs::write(folder.path().join("old.aof"), [INCR, b"*"].concat()).unwrap();
    inspect(&folder, "old.aof --repair").exits(0);
    assert_eq!(folder.file("old.aof.repaired").1, INCR);

    let before = folder.files();
    for line in ["old.aof --repair", "old.aof --repair --out old.aof"] {
        assert_contains(&inspect(&folder, line).exits(2).stderr, &["already exists"]);
    }
    for path in ["dump.rdb", "appendonlydir/", "appendonlydir/appendonly.aof.manifest"] {
        assert_eq!(
            inspect(&folder, &format!("{path} --repair --json")).exits(0).json()["keys"],
            21
        );
    }
    assert!(folder.files() == before);
}

#[test]
fn what_cannot_be_read_or_repaired_gets_its_cause() {
    let desk = Desk::with(&[
        ("notes.txt", "not a snapshot"),
        ("new.rdb", "REDIS0015"),
        ("empty.rdb", ""),
        ("header.rdb", "REDIS0011"),
        ("appendonly.aof.gz", "\x1f\u{8b} compressed"),
        ("aof/a.manifest", "file ../new.rdb seq 1 type b\n"),
    ]);
    for (path, cause) in [
        ("absent", "cannot read absent"),
        (".", "holds no AOF manifest"),
        ("/dev/zero", "not a regular file"),
        ("notes.txt", "not an RDB file"),
        ("new.rdb", "version 15 is not supported"),
        ("empty.rdb", "nothing to copy"),
        ("header.rdb", "nothing to copy"),
        ("appendonly.aof.gz", "neither as an AOF nor as an RDB"),
        ("aof", "nothing to copy"),
    ] {
        assert_contains(&desk.lastwrite(&["inspect", path, "--repair"]).exits(2).stderr, &[cause]);
    }
    assert_contains(&desk.lastwrite(&["inspect", "aof"]).exits(1).stdout, &["own folder"]);
}

#[test]
fn the_files_of_redis_8_and_valkey_9_are_valid() {
    for name in [
        "aof-from-8.8-field-ttl",
        "aof-from-valkey-9.1",
        "one-string-redis88.rdb",
        "one-string-valkey91.rdb",
    ] {
        let path = format!("{}/tests/cases/files/{name}", env!("CARGO_MANIFEST_DIR"));
        let report = Desk::with(&[]).lastwrite(&["inspect", &path, "--json"]).exits(0).json();
        assert!(report["keys"].as_u64() > Some(0) && report["failed_commands"] == 0, "{report}");
    }
}

#[test]
fn a_value_that_we_cannot_hold_is_named_and_is_neither_damaged_nor_repaired() {
    let desk = Desk::with(&[("array.rdb", "REDIS0014\x1c\x02ar\x01")]);
    let run = desk.lastwrite(&["inspect", "array.rdb", "--repair", "--out=copy"]).exits(2);
    assert_contains(&run.stderr, &["\"ar\"", "an array of Redis 8.8"]);
    assert!(!run.stderr.contains("damaged") && !desk.0.path().join("copy").exists());
}

#[test]
fn an_aof_with_an_option_of_a_later_server_is_not_loaded_without_that_write() {
    let folder = saved_files();
    let set = b"*5\r\n$3\r\nSET\r\n$1\r\nn\r\n$1\r\n4\r\n$4\r\nIFGT\r\n$1\r\n3\r\n";
    folder.edit("incr.aof", |bytes| bytes.extend(set));
    let refusal = inspect(&folder, "appendonlydir --repair").exits(2).stderr;
    assert_contains(&refusal, &["of Valkey or of a module", "'set': ERR syntax error"]);
}

#[test]
fn an_unknown_record_under_a_right_checksum_is_not_damage() {
    let folder = Folder::new();
    let checksum = 0xdaac_6d23_e7f5_566f_u64.to_le_bytes();
    let file = [&b"REDIS0011\0\x01a\x011\xC8\xFF"[..], &checksum].concat();
    fs::write(folder.path().join("dump.rdb"), file).unwrap();
    let refusal = inspect(&folder, "dump.rdb --repair").exits(2).stderr;
    assert_contains(&refusal, &["its checksum is right", "0xc8 is not a type of record"]);

    folder.edit("dump.rdb", |bytes| *bytes.last_mut().unwrap() ^= 1);
    assert_eq!(repair(&folder, "dump.rdb").0["keys"], 1);
}

#[test]
fn an_unknown_command_is_damage_if_its_checksum_is_wrong_or_its_name_is_no_word() {
    for (checksums, letter, status) in [("yes", b'X', 1), ("no", 0x80, 1), ("no", b'X', 2)] {
        let server = Server::start(Lastwrite, &format!("{WITH_AOF} --aof-checksums {checksums}"));
        _ = ["SET a 1", "INCR n"].map(|command| server.run(command));
        let folder = server.terminate();
        folder.edit("incr.aof", |bytes| {
            let name = bytes.windows(4).position(|it| it == b"INCR").unwrap();
            bytes[name] = letter;
        });
        inspect(&folder, "appendonlydir").exits(status);
        if status == 1 {
            assert_eq!(repair(&folder, "appendonlydir").0["keys"], 1);
        }
    }
}
