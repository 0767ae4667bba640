//! One failover after another in a `lossless` group, each under load.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use lastwrite_testkit::servers::{Folder, GROUP, Load, Members, ok, wait_until};

/// Checking the writes takes longer as they pile up, so now and then they start afresh.
const ROUNDS_PER_DATASET: u64 = 10;

type Fault = fn(&mut Members, usize, u64);

/// Each is given the leader and its epoch, and ends when there is a new one.
const FAULTS: [(&str, Fault); 5] = [
    ("the leader is killed", |members, leader, epoch| {
        let folder = members.kill(leader);
        members.await_leader(epoch);
        members.restart(leader, &folder);
    }),
    ("the leader is killed, and loses its disk", |members, leader, epoch| {
        members.kill(leader);
        members.await_leader(epoch);
        members.restart(leader, &Folder::new());
    }),
    ("all are killed, and the leader stays away", |members, leader, epoch| {
        let folders = [0, 1, 2].map(|index| members.kill(index));
        (0..3).filter(|it| *it != leader).for_each(|it| members.restart(it, &folders[it]));
        members.await_leader(epoch);
        members.restart(leader, &folders[leader]);
    }),
    ("the leader is paused", |members, leader, epoch| {
        members.pause(leader, |others| others.await_leader(epoch));
    }),
    ("SENTINEL FAILOVER", |members, leader, epoch| {
        let (sentinel, port) = (&members.sentinels[0], members.ports[leader]);
        wait_until("a Sentinel begins", || {
            sentinel.info("master0").contains(&format!("status=ok,address=127.0.0.1:{port}"))
                && sentinel.client().call(&format!("SENTINEL FAILOVER {GROUP}")) == ok()
        });
        members.await_leader(epoch);
    }),
];

/// Goes on until the leader has changed this many times.
pub(crate) fn run(failovers: u64, rng: &mut Rng) {
    let mut members = Members::watched();
    let (mut leader, mut epoch) = members.await_leader(0);
    let (mut times, mut writes, mut done) = (BTreeMap::<_, Vec<_>>::new(), 0, 0);
    while done < failovers {
        let load = Load::start(members.node(leader));
        sleep(Duration::from_millis(rng.u64(..300)));
        let ((name, fault), began) = (FAULTS[rng.usize(..FAULTS.len())], Instant::now());
        fault(&mut members, leader, epoch);
        let (took, acknowledged, former) = (began.elapsed(), load.stop(), leader);
        (leader, epoch) = members.await_leader(epoch);
        acknowledged.assert_held_by(members.node(leader));
        if leader == former {
            continue;
        }
        times.entry(name).or_default().push(took);
        done += 1;
        if done % ROUNDS_PER_DATASET == 0 || done == failovers {
            writes += acknowledged.count();
            members.node(leader).run("FLUSHALL");
        }
    }
    println!("lossless: {failovers} failovers, {writes} writes acknowledged, none lost");
    for (name, mut times) in times {
        times.sort();
        let (count, median) = (times.len(), times[times.len() / 2].as_secs_f64());
        println!("  {count:>4} after {name}; a new leader in a median of {median:.1} s");
    }
}
