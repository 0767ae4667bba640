//! A full disk, a read-only folder and a lack of descriptors, each from the kernel itself.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use lastwrite_resp::Frame;
use lastwrite_testkit::servers::Program::Lastwrite;
use lastwrite_testkit::servers::{Client, Folder, Load, Server, bulk, ok, wait_until};
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use rustix::thread::{CapabilitySet, remove_capability_from_bounding_set};

const ROOM: u64 = 256 * 1024;

/// `None` lifts the limit.
fn limit(server: &Server, resource: Resource, current: Option<u64>) {
    let (process, Rlimit { maximum, .. }) =
        (Pid::from_raw(server.process_id() as i32), getrlimit(resource));
    prlimit(process, resource, Rlimit { current: current.or(maximum), maximum }).unwrap();
}

/// Writes until the server refuses or dies, and gives the count that it acknowledged.
fn fill(client: &mut Client) -> usize {
    let value = "x".repeat(3000);
    let is_taken = |n: &usize| {
        let reply = client.send(&[format!("SET fill:{n} {value}")]).and_then(|()| client.receive());
        reply.is_ok_and(|reply| reply == ok())
    };
    let count = (0..1000).take_while(is_taken).count();
    assert!((10..1000).contains(&count), "{count} writes were taken");
    count
}

#[track_caller]
fn assert_holds(server: &Server, filled: usize) {
    let keys: String = (0..filled).map(|n| format!(" fill:{n}")).collect();
    assert_eq!(server.run(&format!("EXISTS{keys}")), Frame::Integer(filled as i64));
}

/// `squeeze` takes a server's room away, or gives it back.
fn survives_a_full_disk(folder: &Folder, cause: &str, squeeze: impl Fn(&Server, bool)) {
    let flags = "--appendonly yes --appendfsync everysec --rdbcompression no";
    let server = Server::start_in(folder, Lastwrite, flags);
    let mut client = server.client();
    client.run("SAVE");
    let saved = folder.file("dump.rdb");
    squeeze(&server, true);
    let filled = fill(&mut client);
    client.assert_refuses("SET k v", &format!("MISCONF Errors writing to the AOF file: {cause}"));
    client.run("DEBUG POPULATE 20000");
    client.assert_refuses("SAVE", "ERR");
    assert!(folder.file("dump.rdb") == saved);
    assert_holds(&server, filled);

    squeeze(&server, false);
    wait_until("writes resume", || client.call("SET after room") == ok());
    client.run("SAVE");
    client.run("WAITAOF 1 0 0");
    let server = Server::start_in(&server.kill(), Lastwrite, flags);
    assert_holds(&server, filled);
    assert_eq!(server.run("GET after"), bulk("room"));

    // Under `always` it may not answer what it cannot store, so it exits.
    server.run("FLUSHALL");
    server.rewrite_aof();
    server.run("CONFIG SET appendfsync always");
    squeeze(&server, true);
    let filled = fill(&mut server.client());
    assert!(server.log().contains(cause), "{}", server.log());
    squeeze(&server, false);
    assert_holds(&Server::start_in(&server.kill(), Lastwrite, flags), filled);
}

#[test]
fn a_limit_on_the_size_of_files_stops_writes_until_it_is_lifted() {
    survives_a_full_disk(&Folder::new(), "File too large", |server, is_full| {
        limit(server, Resource::Fsize, is_full.then_some(ROOM));
    });
}

#[test]
#[ignore = "needs the right to mount"]
fn a_full_file_system_stops_writes_until_it_has_room() {
    let folder = Folder::new();
    let run = |line: String| {
        assert!(Command::new("sh").args(["-c", &line]).current_dir("/").status().unwrap().success())
    };
    let path = folder.path().display();
    run(format!("mount -t tmpfs -o size=64m tmpfs {path}"));
    survives_a_full_disk(&folder, "No space left on device", |_, is_full| {
        let sizes =
            lastwrite_testkit::servers::files_in(folder.path()).into_iter().flat_map(fs::metadata);
        let used: u64 = sizes.map(|file| file.len().next_multiple_of(4096)).sum();
        run(format!(
            "mount -o remount,size={} {path}",
            used + if is_full { ROOM } else { 1 << 26 }
        ));
    });
    run(format!("umount {path}"));
}

/// Neither a save nor a rewrite can make its file while `hinder` is on. The AOF is open already.
fn survives_without_new_files(cause: &str, hinder: impl Fn(&Server, bool)) {
    let flags = "--appendonly yes --appendfsync always";
    let server = Server::start(Lastwrite, flags);
    let (mut client, load) = (server.client(), Load::start(&server));
    client.run("SAVE");
    let saved = server.folder.file("dump.rdb");
    hinder(&server, true);
    client.assert_refuses("SAVE", "ERR");
    client.call("BGREWRITEAOF");
    wait_until("the rewrite fails", || client.text("INFO").contains("bgrewrite_status:err"));
    assert!(server.log().matches(cause).count() >= 2, "{}", server.log());
    assert!(server.folder.file("dump.rdb") == saved);
    load.wait_for_more();

    hinder(&server, false);
    server.run("SAVE");
    server.rewrite_aof();
    load.wait_for_more();
    let folder = server.kill();
    load.stop().assert_held_by(&Server::start_in(&folder, Lastwrite, flags));
}

/// Root may write anywhere. What this thread starts from now on may not.
fn obey_permissions() {
    if rustix::process::geteuid().is_root() {
        remove_capability_from_bounding_set(CapabilitySet::DAC_OVERRIDE).unwrap();
    }
}

fn set_read_only(folder: &Folder, is_read_only: bool) {
    let folders = [folder.path().to_owned(), folder.path().join("appendonlydir")];
    for path in folders.iter().filter(|path| path.exists()) {
        let mode = if is_read_only { 0o555 } else { 0o755 };
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    }
}

#[test]
fn a_read_only_folder_fails_saves_and_rewrites_but_no_write() {
    obey_permissions();
    survives_without_new_files("Permission denied", |server, on| set_read_only(&server.folder, on));
}

#[test]
fn a_read_only_folder_keeps_a_server_from_exiting_unsaved_or_starting_an_aof() {
    obey_permissions();
    let server = Server::start(Lastwrite, "--save 3600 1");
    let mut client = server.client();
    client.run("SET k kept");
    set_read_only(&server.folder, true);
    assert!(Server::refusal(&server.folder, "--appendonly yes").contains("Permission denied"));
    client.assert_refuses("SHUTDOWN", "Errors trying to SHUTDOWN");
    client.run("BGSAVE");
    server.wait_for_info("rdb_last_bgsave_status", "err");
    client.assert_refuses("SET k refused", "MISCONF");

    set_read_only(&server.folder, false);
    assert_eq!(Server::start_in(&server.terminate(), Lastwrite, "").run("GET k"), bulk("kept"));
}

#[test]
fn without_descriptors_it_serves_those_it_has_and_takes_the_rest_later() {
    let waiting = std::cell::Cell::new(None);
    survives_without_new_files("Too many open files", |server, on| {
        limit(server, Resource::Nofile, on.then_some(8));
        if on {
            waiting.set(Some(server.client()));
            wait_until("it says so", || server.log().contains("Accepting client connection"));
        } else {
            assert_eq!(waiting.take().unwrap().text("PING"), "PONG");
        }
    });
}
