//! SIGKILL for a master, its replicas or all of them, in the middle of something.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use lastwrite_testkit::servers::Program::Lastwrite;
use lastwrite_testkit::servers::{Folder, Load, Server, ok, wait_until};

const NODES: usize = 3;
/// Enough for a snapshot to take some tens of milliseconds.
const BALLAST_KEYS: u32 = 100_000;
/// Checking the writes takes longer as they pile up, so now and then they start afresh.
const ROUNDS_PER_DATASET: u64 = 25;
/// What `INFO` shows of a node that is busy with each.
const ACTIVITIES: [(&str, &[&str]); 3] = [
    ("a save", &["rdb_bgsave_in_progress:1"]),
    ("a rewrite", &["aof_rewrite_in_progress:1"]),
    ("a full sync", &["master_sync_in_progress:1", "state=wait_bgsave", "state=send_bulk"]),
];

struct Deployment<'a> {
    policy: &'a str,
    /// The master is first.
    nodes: Vec<Server>,
}

pub(crate) fn run(policy: &str, rounds: u64, rng: &mut Rng) {
    let mut deployment = Deployment { policy, nodes: Vec::new() };
    (0..NODES).for_each(|index| deployment.start(index, &Folder::new(), rng));
    let (mut kills, mut writes) = (BTreeMap::<_, u32>::new(), 0);
    for round in 0..rounds {
        if round % ROUNDS_PER_DATASET == 0 {
            deployment.refill();
        }
        let load = Load::start(&deployment.nodes[0]);
        let busy = deployment.stir(rng);
        sleep(Duration::from_micros(rng.u64(..40_000) >> rng.u32(..3)));
        let victims = match rng.u32(..4) {
            0 => (0..NODES).collect(),
            1 => vec![0],
            _ => vec![busy],
        };
        let mut folders = Vec::new();
        for &index in victims.iter().rev() {
            let victim = deployment.nodes.remove(index);
            *kills.entry((role(index), activity(&victim))).or_default() += 1;
            folders.insert(0, victim.kill());
        }
        let acknowledged = load.stop();
        victims.iter().zip(&folders).for_each(|(&it, folder)| deployment.start(it, folder, rng));
        acknowledged.assert_held_by(&deployment.nodes[0]);
        deployment.converge();
        if (round + 1) % ROUNDS_PER_DATASET == 0 || round + 1 == rounds {
            writes += acknowledged.count();
        }
    }
    println!("appendfsync {policy}: {rounds} rounds, {writes} writes acknowledged, none lost");
    for ((role, activity), count) in kills {
        println!("  {count:>4} kills of {role} during {activity}");
    }
}

fn role(index: usize) -> &'static str {
    if index == 0 { "the master" } else { "a replica" }
}

fn activity(server: &Server) -> &'static str {
    let info = server.client().text("INFO");
    let shows = |signs: &[&str]| signs.iter().any(|sign| info.contains(sign));
    ACTIVITIES.iter().rfind(|(_, signs)| shows(signs)).map_or("plain load", |(name, _)| name)
}

impl Deployment<'_> {
    fn start(&mut self, index: usize, folder: &Folder, rng: &mut Rng) {
        let mut either = |choices: [&'static str; 2]| choices[usize::from(rng.bool())];
        let mut flags = format!(
            "--appendonly yes --appendfsync {} --aof-use-rdb-preamble {} \
             --repl-diskless-sync {} --repl-diskless-load {}",
            self.policy,
            either(["yes", "no"]),
            either(["yes", "no"]),
            either(["disabled", "swapdb"]),
        );
        if index > 0 {
            flags += &format!(" --replicaof 127.0.0.1 {}", self.nodes[0].port);
        }
        self.nodes.insert(index, Server::start_in(folder, Lastwrite, &flags));
        if index == 0 {
            self.nodes[1..].iter().for_each(|replica| self.attach(replica));
        }
    }

    fn attach(&self, replica: &Server) {
        let command = format!("REPLICAOF 127.0.0.1 {}", self.nodes[0].port);
        wait_until("it has loaded", || replica.client().call(&command) == ok());
    }

    fn refill(&self) {
        let mut client = self.nodes[0].client();
        client.run("FLUSHALL");
        let script = format!("for i = 1, {BALLAST_KEYS} do redis.call('SET', i, 'ballast') end");
        client.call_with(&[b"EVAL", script.as_bytes(), b"0"]);
        self.converge();
    }

    /// Starts a save, a rewrite or a full sync, and says which node that keeps busy.
    fn stir(&self, rng: &mut Rng) -> usize {
        let index = rng.usize(..NODES).saturating_sub(rng.usize(..2));
        match rng.u32(..3) {
            // Either is refused if the node is busy already, which serves as well.
            0 => _ = self.nodes[index].client().call("BGSAVE"),
            1 => _ = self.nodes[index].client().call("BGREWRITEAOF"),
            _ => {
                let replica = &self.nodes[index.max(1)];
                replica.run("REPLICAOF NO ONE");
                self.attach(replica);
            }
        }
        index
    }

    fn converge(&self) {
        let master = &self.nodes[0];
        for replica in &self.nodes[1..] {
            wait_until("a replica has caught up", || {
                replica.info("master_link_status") == "up"
                    && ["master_replid", "master_repl_offset"]
                        .iter()
                        .all(|field| replica.info(field) == master.info(field))
            });
        }
        let digests: Vec<_> = self.nodes.iter().map(|node| node.run("DEBUG DIGEST")).collect();
        assert!(digests.iter().all(|it| *it == digests[0]), "the nodes differ: {digests:?}");
    }
}
