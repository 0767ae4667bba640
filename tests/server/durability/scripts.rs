//! An AOF from before Redis 7, which holds scripts in place of their effects.

use std::fs;

use lastwrite_resp::{Frame, encode_command};
use lastwrite_testkit::servers::Program::Lastwrite;
use lastwrite_testkit::servers::{Folder, Parts, Server, bulk};

fn start_from(aof: &[u8]) -> Server {
    let folder = Folder::new();
    fs::write(folder.path().join("appendonly.aof"), aof).unwrap();
    Server::start_in(&folder, Lastwrite, "--appendonly yes")
}

#[test]
fn the_files_of_redis_6_2_load() {
    let server = start_from(include_bytes!("../../cases/files/aof-from-6.2-eval.aof"));
    assert_eq!(server.run("MGET before hits after"), Frame::Array(vec![bulk(1); 3]));
    let server = start_from(include_bytes!("../../cases/files/aof-from-6.2-script-load.aof"));
    assert_eq!(server.run("MGET before hits after"), Frame::Array(vec![bulk(1); 3]));
    let known = server.run("SCRIPT EXISTS 61636018f4e6b5817b89791bbed242f93fa089e3");
    assert_eq!(known, Frame::Array(vec![Frame::Integer(1)]));
}

#[test]
fn a_script_is_known_for_the_rest_of_the_load_and_afterwards() {
    let script = "redis.call('select', 1) redis.call('publish', 'c', 'm') \
                  return redis.call('incrby', KEYS[1], ARGV[1])";
    let name =
        Server::start(Lastwrite, "").client().call_with(&[b"SCRIPT", b"LOAD", script.as_bytes()]);
    let name = str::from_utf8(name.bytes()).unwrap();
    let (padding, mut aof) = ("x".repeat(300_000), Vec::new());
    for command in [
        &["SCRIPT", "LOAD", script][..],
        &["EVALSHA", name, "1", "n", "1"],
        // The loader takes the file in blocks that are smaller than this.
        &["SET", "padding", &padding],
        &["MULTI"],
        &["EVALSHA", name, "1", "n", "10"],
        &["EXEC"],
        &["EVAL", "redis.call('set', 'half', 1) error('stop')", "0"],
        &["EVAL", "not lua", "0"],
        &["EVAL", "return 1", "5"],
    ] {
        encode_command(&mut aof, &command.iter().map(|word| word.as_bytes()).collect::<Vec<_>>());
    }
    let server = start_from(&aof);
    assert_eq!(server.run("EXISTS padding half"), Frame::Integer(2));
    assert_eq!(server.run(&format!("EVALSHA {name} 1 n 100")), Frame::Integer(111));
    assert!(server.log().contains("3 commands in the AOF failed"));
}
