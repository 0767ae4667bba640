//! Sentinels of one kind, with nodes and Sentinels of the other.

use std::process::Command;

use lastwrite_testkit::servers::Program::{self, Lastwrite, Redis};
use lastwrite_testkit::servers::{GROUP, Pace, Server, Watched};

both_ways!(sentinels_fail_over_nodes, a_sentinel_boots_from_the_file_of_the_other);

fn sentinels_fail_over_nodes(sentinels: Program, nodes: Program) {
    Watched::start(nodes, &[sentinels; 3], Pace::Hurried, "").check_failover();
}

/// Of two, the leader needs the other's vote. Of three, either kind may be in the majority.
#[test]
#[ignore = "needs Redis"]
fn a_mixed_group_elects_one_leader() {
    let groups: [&[_]; 3] =
        [&[Lastwrite, Redis], &[Lastwrite, Redis, Redis], &[Lastwrite, Lastwrite, Redis]];
    for sentinels in groups {
        Watched::start(Lastwrite, sentinels, Pace::Hurried, "s3cret").check_failover();
    }
}

fn a_sentinel_boots_from_the_file_of_the_other(writer: Program, reader: Program) {
    let mut watched = Watched::start(Lastwrite, &[writer; 2], Pace::Hurried, "");
    let memory = |it: &Server| (it.run("SENTINEL MYID"), it.info("master0"));
    let first = watched.sentinels.remove(0);
    let before = memory(&first);
    let folder = first.terminate();
    // With everyone else gone, the file is all that it can know them from.
    drop(watched);
    let second = Server::start_in(&folder, reader, "redis.conf --sentinel");
    let (id, status) = memory(&second);
    assert_eq!((id, status.replace("sdown", "ok")), before);
}

#[test]
#[ignore = "needs redis-py"]
fn redis_py_follows_a_failover() {
    let python = std::env::var_os("REDIS_PY_PYTHON")
        .expect("set REDIS_PY_PYTHON to a Python that has the package 'redis'");
    for protocol in ["2", "3"] {
        let watched = Watched::start(Lastwrite, &[Lastwrite; 3], Pace::Hurried, "");
        let ports = watched.sentinels.iter().map(|sentinel| sentinel.port.to_string());
        let mut script = Command::new(&python);
        script.args(["tests/interop/redis_py_sentinel.py", GROUP, protocol]).args(ports);
        assert!(script.status().unwrap().success());
    }
}
