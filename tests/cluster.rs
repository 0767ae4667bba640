//! `lastwrite cluster`, on real processes.

mod audit;
mod bad_input;
mod faults;
mod rig;
mod stored;
mod succession;

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use lastwrite_testkit::servers::{bulk, wait_until};

use self::rig::Rig;

#[test]
fn sentinels_replace_a_killed_master_and_down_leaves_no_process() {
    fail_over(&[]);
}

mod interop {
    use super::audit;
    use crate::interop::binaries::{redis_8, valkey};

    #[test]
    #[ignore = "needs Redis and Valkey"]
    fn the_audit_of_other_servers_is_the_same() {
        for server in [redis_8(), valkey()] {
            let server = ["--server-bin", &server];
            audit::loses_what_a_cut_master_took(&server);
            audit::restarts_lose_what_no_file_has(&server);
            audit::keeps_its_password_and_its_data_private(&server);
        }
    }

    #[test]
    #[ignore = "needs Redis"]
    fn the_audit_of_a_redis_cluster_reads_each_shard_after_a_resharding() {
        let rig = super::Rig::new();
        rig.up(&["--shards", "3", "--server-bin", &redis_8()]);
        // These keys are in slots 0, 3300 and 7365.
        rig.client("a1").run("SET 06S moved");
        rig.run("reshard a1 b1 --slots 1");
        rig.run("cut a1");
        rig.client("a1").run("RPUSH b lost");
        rig.client("b1").run("RPUSH c kept");
        let found = rig.audit();
        assert_eq!(found["masters"], serde_json::json!(["a2", "b1", "c1"]));
        assert_eq!(audit::listed(&found, "losses"), ["RPUSH b lost"]);
        assert_eq!(audit::listed(&found, "undecided"), [""; 0]);
        assert_eq!(rig.client("b1").run("GET 06S"), super::bulk("moved"));
        rig.run("down");
    }

    #[test]
    #[ignore = "needs Redis"]
    fn a_cluster_of_redis_does_the_same() {
        let redis = lastwrite_testkit::servers::redis_tool("redis-server");
        super::fail_over(&["--server-bin", redis.get_program().to_str().unwrap()]);
    }

    #[test]
    #[ignore = "needs Redis"]
    fn a_redis_cluster_keeps_its_data_through_a_promotion_and_a_dead_master() {
        let (rig, redis) =
            (super::Rig::new(), lastwrite_testkit::servers::redis_tool("redis-server"));
        rig.refuses("up --shards 3", &["no cluster mode", "--server-bin"]);
        let said =
            rig.up(&["--shards", "3", "--server-bin", redis.get_program().to_str().unwrap()]);
        assert!(said.contains("redis-cli -c -h") && rig.status()["shards"] == 3, "{said}");
        rig.run("promote b2");
        assert_eq!(rig.report("b2")["role"], "master");

        // The key "b" is in the first shard. Its master has saved nothing when it dies.
        let mut client = rig.client("a1");
        client.run("SET b 1");
        assert_eq!(client.run("WAIT 1 0"), lastwrite_resp::Frame::Integer(1));
        rig.run("kill a1");
        rig.run("down");
        rig.run("up");
        assert_eq!(rig.client("a2").run("GET b"), super::bulk("1"));
        rig.run("down --delete");
    }
}

fn fail_over(options: &[&str]) {
    let rig = Rig::new();
    let said = rig.up(options);
    let address = rig.address("a");
    assert!(said.contains(&format!("redis-cli -h {} -p {}", address.ip(), address.port())));
    assert_eq!(rig.status()["master"], "a");
    rig.write_everywhere("a", "SET before 1");

    rig.run("kill a");
    wait_until("there is a new master", || rig.status()["master"] != "a");
    let master = rig.status()["master"].as_str().unwrap().to_owned();
    rig.client(&master).run("SET after 2");
    let session = rig.session();
    // The supervisor, and five members with a guard each.
    assert!(session.processes() >= 11);
    rig.run("down");
    assert_eq!(session.processes(), 0);

    // The data and the roles survive, and the old master comes back as a replica.
    rig.run("up");
    assert_eq!(rig.status()["master"], master);
    assert_eq!(rig.report("a")["follows"], master);
    assert_eq!(rig.client("a").run("GET before"), bulk(1));
    assert_eq!(rig.client("a").run("GET after"), bulk(2));

    // The Sentinels make a promotion their own.
    assert!(rig.run("promote a").contains(&format!("with every write that {master} had")));
    assert_eq!(rig.status()["master"], "a");
    assert_eq!(rig.report(&master)["follows"], "a");
    assert!(rig.run("logs s1 s2 s3 -n 500").contains("+switch-master"));

    rig.run("down --delete");
    assert!(!rig.folder().exists());
}

#[test]
fn data_and_settings_survive_even_without_save_points() {
    let rig = Rig::new();
    rig.up(&["--replicas", "1", "--sentinels", "0", "--config", "save="]);
    rig.client("a").run("SET kept 1");
    rig.client("b").run("CONFIG SET replica-priority 7");
    rig.run("cut a b");
    rig.run("pause b");
    rig.run("down");
    assert!(rig.run("down").contains("not running"));

    // A copy is a cluster of its own, though the nodes have stored their folders' paths.
    let copy = Rig::copy_of(&rig.folder());
    copy.run("up");
    assert_eq!(copy.client("b").run("GET kept"), bulk(1));
    assert!(copy.client("b").text("INFO").contains("slave_priority:7"));
    copy.client("a").run("DEL kept");
    copy.run("down");

    let status: serde_json::Value = serde_json::from_str(&rig.run("up --json")).unwrap();
    assert_eq!(status["nodes"][0]["report"]["keys"], 1);
}

#[test]
fn a_killed_supervisor_takes_its_members_with_it() {
    let rig = Rig::new();
    rig.up(&["--replicas", "1", "--sentinels", "0", "--config", "appendonly=yes"]);
    rig.write_everywhere("a", "SET kept 1");
    rig.run("pause b");
    let session = rig.session();
    session.signal_supervisor("KILL");
    wait_until("no process is left", || session.processes() == 0);

    rig.refuses("status", &["its supervisor was killed", "cluster up"]);
    rig.run("up");
    assert_eq!(rig.client("a").run("GET kept"), bulk(1));
}

#[test]
fn sigterm_to_the_supervisor_saves_and_a_removed_folder_ends_it() {
    let rig = Rig::new();
    rig.up(&["--replicas", "0", "--sentinels", "0"]);
    rig.client("a").run("SET kept 1");
    let session = rig.session();
    session.signal_supervisor("TERM");
    wait_until("no process is left", || session.processes() == 0);

    rig.run("up");
    assert_eq!(rig.client("a").run("GET kept"), bulk(1));
    let session = rig.session();
    std::fs::remove_dir_all(rig.folder()).unwrap();
    wait_until("no process is left", || session.processes() == 0);
}

#[test]
fn ctrl_c_during_up_leaves_no_process() {
    let rig = Rig::new();
    // The replica will not be in sync for an hour.
    let options = ["--sentinels", "0", "--config", "repl-diskless-sync-delay=3600"];
    let up = rig.up_command(&options);
    // Tests that run as a background job ignore SIGINT, and their children would too.
    let mut heeding = Command::new("env");
    heeding.arg("--default-signal=INT").arg(up.get_program()).args(up.get_args());
    let mut up = heeding.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    wait_until("the nodes run", || rig.processes_in_folder().len() == 3);
    let session = rig::Session::of(rig.processes_in_folder()[0]);
    rig::signal("INT", up.id());
    assert_eq!(up.wait().unwrap().signal(), Some(2), "it ends by SIGINT, not by giving up");
    wait_until("no process is left", || session.processes() == 0);
}
