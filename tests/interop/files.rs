//! Each program reads what the other stored.

use std::fs;

use lastwrite_testkit::servers::{Folder, Load, Parts, Program, Server, ok};

both_ways!(
    an_rdb_loads,
    an_aof_with_an_rdb_base_loads,
    an_aof_with_a_plain_base_loads,
    a_single_file_aof_is_upgraded,
    a_rewritten_configuration_loads,
    dumped_values_are_restored,
);

fn an_rdb_loads(writer: Program, reader: Program) {
    for flags in ["", "--rdbcompression no --rdbchecksum no"] {
        let writer = Server::start(writer, flags);
        writer.populate();
        writer.run("DEBUG POPULATE 20000");
        writer.run("SAVE");
        let contents = writer.contents();
        assert_eq!(Server::start_in(&writer.kill(), reader, "").contents(), contents);
    }
}

/// The reader then adds to the same files, and hands them back.
fn aof_loads(first: Program, second: Program, flags: &str, base_suffix: &str) {
    let flags = format!("--appendonly yes {flags}");
    let mut server = Server::start(first, &flags);
    server.populate();
    server.rewrite_aof();
    for next in [second, first] {
        Load::start(&server).stop();
        let contents = server.contents();
        server = Server::start_in(&server.terminate(), next, &flags);
        assert_eq!(server.contents(), contents);
    }
    assert!(!server.kill().file(base_suffix).1.is_empty());
}

fn an_aof_with_an_rdb_base_loads(writer: Program, reader: Program) {
    aof_loads(writer, reader, "", "base.rdb");
}

fn an_aof_with_a_plain_base_loads(writer: Program, reader: Program) {
    aof_loads(writer, reader, "--aof-use-rdb-preamble no --aof-timestamp-enabled yes", "base.aof");
}

/// Before Redis 7, an AOF was one file: an RDB, and then commands.
fn a_single_file_aof_is_upgraded(upgrader: Program, reader: Program) {
    let source = Server::start(reader, "");
    source.populate();
    source.run("SAVE");
    source.run("INCR 7");
    let (folder, (_, rdb)) = (Folder::new(), source.folder.file("dump.rdb"));
    let old_aof = [&rdb[..], b"*2\r\n$4\r\nINCR\r\n$1\r\n7\r\n"].concat();
    fs::write(folder.path().join("appendonly.aof"), old_aof).unwrap();

    for program in [upgrader, reader] {
        let server = Server::start_in(&folder, program, "--appendonly yes");
        assert_eq!(server.contents(), source.contents());
        assert!(!folder.path().join("appendonly.aof").exists());
    }
}

fn a_rewritten_configuration_loads(writer: Program, reader: Program) {
    let folder = Folder::new();
    fs::write(folder.path().join("redis.conf"), "# Ours\nhz 5\n").unwrap();
    let (writer, limits) = (Server::start_in(&folder, writer, "redis.conf"), "pubsub 1mb 2 3");
    let changes =
        ["hz", "20", "masterauth", "it's \"odd\"\n", "client-output-buffer-limit", limits];
    let command: Vec<_> = ["CONFIG", "SET"].iter().chain(&changes).map(|w| w.as_bytes()).collect();
    assert_eq!(writer.client().call_with(&command), ok());
    writer.run("CONFIG REWRITE");

    let reader = Server::start_in(&folder, reader, "redis.conf");
    for query in changes.iter().step_by(2).map(|name| format!("CONFIG GET {name}")) {
        assert_eq!(reader.run(&query), writer.run(&query));
    }
}

fn dumped_values_are_restored(source: Program, target: Program) {
    let (source, target) = (Server::start(source, ""), Server::start(target, ""));
    source.populate();
    let (mut source, mut target) = (source.client(), target.client());
    let keys = source.run("KEYS *");
    assert_eq!(keys.items().len(), 10);
    for key in keys.items().iter().map(Parts::bytes) {
        let payload = source.call_with(&[b"DUMP", key]);
        assert_eq!(target.call_with(&[b"RESTORE", key, b"0", payload.bytes()]), ok());
        assert!(target.call_with(&[b"GET", key]) == source.call_with(&[b"GET", key]));
    }
}
