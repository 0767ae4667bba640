//! What survives the end of the process.

mod directives;
mod scripts;
mod signals;

use lastwrite_testkit::servers::Program::Lastwrite;
use lastwrite_testkit::servers::{Load, Server, wait_until};

/// Kills a server under load several times, each when `before_kill` returns.
fn survives_kills(flags: &str, before_kill: impl Fn(&Server, usize)) {
    let flags = format!("--appendonly yes {flags}");
    let mut server = Server::start(Lastwrite, &flags);
    for round in 0..4 {
        let load = Load::start(&server);
        before_kill(&server, round);
        let folder = server.kill();
        let acknowledged = load.stop();
        server = Server::start_in(&folder, Lastwrite, &flags);
        acknowledged.assert_held_by(&server);
    }
}

/// Lets `finished` rewrites run their course, and returns while one more is under way.
fn start_rewriting(server: &Server, finished: usize) {
    server.run("DEBUG POPULATE 30000");
    (0..finished).for_each(|_| server.rewrite_aof());
    let mut client = server.client();
    wait_until("a rewrite is caught in progress", || {
        client.call("BGREWRITEAOF");
        server.info("aof_rewrite_in_progress") == "1"
    });
}

#[test]
fn sigkill_loses_no_acknowledged_write_under_always() {
    survives_kills("--appendfsync always", |_, _| {});
}

#[test]
fn sigkill_loses_no_acknowledged_write_under_no() {
    survives_kills("--appendfsync no", |_, _| {});
}

#[test]
fn sigkill_during_a_rewrite_loses_no_acknowledged_write_under_always() {
    survives_kills("--appendfsync always", start_rewriting);
}

#[test]
fn sigkill_during_a_rewrite_loses_no_acknowledged_write_under_no() {
    survives_kills("--appendfsync no --aof-use-rdb-preamble no", start_rewriting);
}

#[test]
fn an_aof_turned_on_under_load_holds_every_write() {
    let server = Server::start(Lastwrite, "--appendfsync no");
    let load = Load::start(&server);
    server.run("CONFIG SET appendonly yes");
    server.wait_for_info("aof_rewrites", "1");
    server.wait_for_info("aof_rewrite_in_progress", "0");
    load.wait_for_more();
    let folder = server.kill();
    load.stop().assert_held_by(&Server::start_in(&folder, Lastwrite, "--appendonly yes"));
}

#[test]
fn a_background_save_holds_the_writes_before_it() {
    let server = Server::start(Lastwrite, "");
    server.run("DEBUG POPULATE 30000");
    let before = Load::start(&server).stop();
    let load = Load::start(&server);
    server.run("BGSAVE");
    wait_until("the RDB exists", || server.folder.path().join("dump.rdb").exists());
    load.stop();
    before.assert_held_by(&Server::start_in(&server.kill(), Lastwrite, ""));
}

#[test]
fn sigterm_saves_and_exits_with_status_0() {
    for flags in ["--save 3600 1", "--appendonly yes"] {
        let server = Server::start(Lastwrite, flags);
        server.populate();
        let load = Load::start(&server);
        let folder = server.terminate();
        load.stop().assert_held_by(&Server::start_in(&folder, Lastwrite, flags));
    }
}
