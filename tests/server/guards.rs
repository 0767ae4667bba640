//! What a server keeps to itself: its files and its passwords.

use std::fs;

use lastwrite_testkit::servers::Program::Lastwrite;
use lastwrite_testkit::servers::{Folder, Server, bulk, ok, wait_until};

#[test]
fn a_second_server_does_not_start_on_the_same_files() {
    for (flags, file) in [("--save 3600 1", "dump.rdb"), ("--appendonly yes", "aof.manifest")] {
        let first = Server::start(Lastwrite, flags);
        first.run("SET k first");
        // Each replaces its file with another.
        first.run("SAVE");
        first.rewrite_aof();
        wait_until("the rewrite has tidied up", || {
            let is_old = |name: &str| name.contains("temp-") || name.contains(".1.incr");
            let files = lastwrite_testkit::servers::files_in(first.folder.path());
            !files.iter().any(|path| is_old(&path.to_string_lossy()))
                && !first.folder.file(".manifest").1.windows(6).any(|it| it == b"type h")
        });
        let log = Server::refusal(&first.folder, flags);
        assert!(log.contains("Another server is using") && log.contains(file), "{log}");
        assert_eq!(Server::start_in(&first.kill(), Lastwrite, flags).run("GET k"), bulk("first"));
    }
}

#[test]
fn servers_share_a_folder_until_one_is_told_to_write_the_files_of_another() {
    let owner = Server::start(Lastwrite, "--save 3600 1 --appendonly yes");
    let own_files = "--save 3600 1 --dbfilename other.rdb --appendonly yes --appendfilename other";
    assert_eq!(Server::start_in(&owner.folder, Lastwrite, own_files).run("SAVE"), ok());

    let guest = Server::start_in(&owner.folder, Lastwrite, "");
    let before = owner.folder.files();
    guest.client().assert_refuses("SAVE", "ERR");
    guest.run("BGREWRITEAOF");
    guest.wait_for_info("aof_last_bgrewrite_status", "err");
    guest.run(&format!("REPLICAOF 127.0.0.1 {}", owner.port));
    wait_until("all three have failed", || guest.log().matches("another server is").count() >= 3);
    assert!(owner.folder.files() == before);

    owner.kill();
    assert_eq!(guest.run("SAVE"), ok());
}

#[test]
fn a_second_sentinel_does_not_start_on_the_same_state() {
    let folder = Folder::new();
    fs::write(folder.path().join("sentinel.conf"), "").unwrap();
    let _first = Server::start_in(&folder, Lastwrite, "sentinel.conf --sentinel");
    assert!(Server::refusal(&folder, "sentinel.conf --sentinel").contains("Another server"));
}

#[test]
fn no_password_reaches_the_log_the_slow_log_or_a_monitor() {
    let flags = "--requirepass hunter-1 --loglevel debug --slowlog-log-slower-than 0";
    let master = Server::start(Lastwrite, flags).with("hunter-1");
    let mut monitor = master.client();
    monitor.run("MONITOR");
    let follow = format!("--replicaof 127.0.0.1 {} --loglevel debug", master.port);
    let replica = Server::start(Lastwrite, &format!("{follow} --masterauth hunter-2"));
    wait_until("the replica is turned away", || replica.log().contains("Unable to AUTH"));

    let mut client = master.client();
    for command in
        ["AUTH hunter-3", "HELLO 2 AUTH default hunter-4", "CONFIG SET masterauth hunter-5"]
    {
        client.call(command);
    }
    let mut seen = format!("{}{}", master.log(), replica.log()).into_bytes();
    client.send(&["SLOWLOG GET -1", "ECHO done"]).unwrap();
    seen.extend(client.receive_bytes().unwrap());
    while !seen.ends_with(b"\"done\"\r\n") {
        seen.extend(monitor.receive_bytes().unwrap());
    }
    let seen = String::from_utf8_lossy(&seen);
    assert!(seen.contains("(redacted)") && !seen.contains("hunter"), "{seen}");
}
