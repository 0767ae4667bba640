//! A cluster whose master is dead, or whose next master dies.

use lastwrite_testkit::servers::{bulk, wait_until};

use super::rig::Rig;

fn keeps_what_only_the_replicas_had(options: &[&str]) {
    let rig = Rig::new();
    rig.up(options);
    rig.write_everywhere("a", "SET kept 1");
    rig.run("kill a");
    rig.run("down");
    rig.run("up");
    assert_ne!(rig.status()["master"], "a");
    for node in ["a", "b", "c"] {
        assert_eq!(rig.client(node).run("GET kept"), bulk(1), "{node}");
    }
}

#[test]
fn down_puts_a_replica_in_the_place_of_a_dead_master_that_never_saved() {
    keeps_what_only_the_replicas_had(&["--sentinels", "0"]);
}

#[test]
fn the_sentinels_come_back_with_the_master_that_down_chose() {
    keeps_what_only_the_replicas_had(&[]);
}

mod interop {
    #[test]
    #[ignore = "needs Redis"]
    fn down_chooses_a_master_for_redis_too() {
        let redis = lastwrite_testkit::servers::redis_tool("redis-server");
        let options = ["--server-bin", redis.get_program().to_str().unwrap()];
        super::keeps_what_only_the_replicas_had(&options);
    }
}

#[test]
fn a_dead_master_that_stored_more_than_its_replica_has_stays_the_master() {
    for (config, store) in [("appendonly=yes", "PING"), ("appendonly=no", "SAVE")] {
        let rig = Rig::new();
        rig.up(&["--replicas", "1", "--sentinels", "0", "--config", config]);
        rig.write_everywhere("a", "SET k 1");
        rig.run("cut a b");
        rig.client("a").run("SET k 2");
        rig.client("a").run(store);
        rig.run("kill a");
        rig.run("down");
        rig.run("up");
        assert_eq!(rig.status()["master"], "a");
        assert_eq!(rig.client("b").run("GET k"), bulk(2), "{config}");
    }
}

#[test]
fn when_every_node_is_dead_the_one_that_saved_last_leads() {
    let rig = Rig::new();
    rig.up(&["--sentinels", "0"]);
    rig.write_everywhere("a", "SET k 1");
    rig.client("a").run("SAVE");
    rig.write_everywhere("a", "SET k 2");
    rig.client("b").run("SAVE");
    for order in ["kill a", "kill b", "kill c", "down", "up"] {
        rig.run(order);
    }
    assert_eq!(rig.status()["master"], "b");
    assert_eq!(rig.client("a").run("GET k"), bulk(2));
}

#[test]
fn a_node_that_dies_during_its_promotion_keeps_its_own_priority() {
    let rig = Rig::new();
    rig.up(&["--sentinels", "1", "--config", "replica-priority=70"]);
    let has_priority = |priority: u32| {
        rig.client("b").text("INFO").contains(&format!("slave_priority:{priority}\r"))
    };
    // The Sentinel cannot see the new priority, so the promotion waits.
    rig.run("cut s1 b");
    let interrupt = |orders: &dyn Fn()| {
        let promotion = rig.command("promote b").spawn().unwrap();
        wait_until("b has the best priority", || has_priority(1));
        rig.client("b").run("CONFIG REWRITE");
        orders();
        assert_eq!(promotion.wait_with_output().unwrap().status.code(), Some(2));
    };
    interrupt(&|| drop(rig.run("kill b")));
    rig.run("start b");
    assert!(has_priority(70));

    let session = rig.session();
    interrupt(&|| session.signal_supervisor("KILL"));
    wait_until("no process is left", || session.processes() == 0);
    rig.run("up");
    assert!(has_priority(70));
}
