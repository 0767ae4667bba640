//! The RDB and AOF files in the folder `RDB_CORPUS_DIR` and below, such as those of old releases.

use std::fs;
use std::path::{Path, PathBuf};

use lastwrite_resp::Frame;
use lastwrite_testkit::servers::Program::{Lastwrite, Redis};
use lastwrite_testkit::servers::{Folder, Parts, Program, Server, files_in};

use super::types::groups;

/// The digest, and for each key what the digest leaves out. `None` if the file is refused.
fn load(program: Program, file: &Path) -> Option<(Frame, Vec<Frame>)> {
    let (name, flags) = match file.extension().is_some_and(|it| it == "aof") {
        true => ("appendonly.aof", "--appendonly yes"),
        false => ("dump.rdb", ""),
    };
    let folder = Folder::new();
    fs::write(folder.path().join(name), fs::read(file).unwrap()).unwrap();
    let server = Server::try_start_in(&folder, program, flags)?;
    let (mut client, mut details) = (server.client(), Vec::new());
    for db in 0..16 {
        client.run(&format!("SELECT {db}"));
        let reply = client.run("KEYS *");
        let mut keys: Vec<_> = reply.items().iter().map(Frame::bytes).collect();
        keys.sort();
        for key in keys {
            details.push(client.call_with(&[b"PEXPIRETIME", key]));
            if client.call_with(&[b"TYPE", key]) == Frame::Simple("stream".into()) {
                details.push(client.call_with(&[b"XINFO", b"GROUPS", key]));
                details.extend(groups(&mut client, key));
            }
        }
    }
    Some((client.run("DEBUG DIGEST"), details))
}

#[test]
#[ignore = "needs Redis and a corpus"]
fn each_file_gives_what_it_gives_in_redis() {
    let corpus = std::env::var_os("RDB_CORPUS_DIR").expect("set RDB_CORPUS_DIR to a folder");
    let mut files = files_in(&PathBuf::from(corpus));
    files.retain(|file| file.extension().is_some_and(|it| it == "rdb" || it == "aof"));
    assert!(!files.is_empty(), "RDB_CORPUS_DIR holds no .rdb or .aof file");
    for file in files {
        assert_eq!(load(Lastwrite, &file), load(Redis, &file), "{}", file.display());
    }
}

#[test]
#[ignore = "needs Redis and a corpus"]
fn a_wiped_master_loses_each_key_that_it_started_with() {
    let corpus = PathBuf::from(std::env::var_os("RDB_CORPUS_DIR").expect("set RDB_CORPUS_DIR"));
    let files = files_in(&corpus);
    let rdb = files.iter().find(|file| file.ends_with("parser_filters.rdb"));
    let text = format!(
        "format = 1\nduration = '10s'\nnodes.a.rdb = '{}'\nnodes.b.replicaof = 'a'\n\
         steps = [{{ at = '1s', kill = 'a' }}, {{ at = '1s', wipe-disk = 'a' }}, {{ at = '2s', start = 'a' }}]\n\
         clients.w.from = '3s'",
        rdb.expect("the corpus has redis-rdb-tools' parser_filters.rdb").display()
    );
    let outcome = lastwrite::Scenario::from_toml("wiped", &text).unwrap().run().unwrap();
    assert_eq!((outcome.lost(), outcome.acknowledged()), (Some(43), 743));
}
