//! The folders of clusters that earlier releases made. In the first, `b` was promoted. The paths in
//! their files were changed to `/srv/cluster`.

use std::path::Path;

use lastwrite_testkit::servers::{bulk, redis_tool};

use super::rig::Rig;

#[test]
fn a_cluster_of_the_first_release_starts_with_its_data_and_its_roles() {
    let rig = Rig::copy_of(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/0.1/cluster"));
    assert!(rig.run("logs s1 -n 100").contains("+switch-master"));
    rig.run("up");
    assert_eq!(rig.status()["master"], "b");
    assert_eq!(rig.report("a")["follows"], "b");
    assert_eq!(rig.report("b")["appendfsync"], "everysec");
    assert_eq!(rig.client("a").run("GET kept"), bulk(1));
    rig.run("down");
}

#[test]
#[ignore = "needs Redis"]
fn a_stored_redis_cluster_starts_with_its_slots_and_its_data() {
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/0.2/sharded-cluster");
    let (rig, redis) = (Rig::copy_of(&stored), redis_tool("redis-server"));
    rig.run(&format!("up --server-bin {}", redis.get_program().display()));
    assert_eq!(rig.status()["shards"], 3);
    assert_eq!(rig.client("a1").run("GET b"), bulk(1));
    rig.run("down");
}
