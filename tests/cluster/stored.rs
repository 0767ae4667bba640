//! The folder of a cluster that an earlier release made, and promoted `b` in. The paths in its
//! files were changed to `/srv/cluster`.

use std::path::Path;

use lastwrite_testkit::servers::bulk;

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
