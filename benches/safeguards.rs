//! What the safeguards cost: each beside the same server without it, and `lossless` beside Redis.
//!
//! `REDIS_BIN_DIR=DIR cargo bench --bench safeguards`. The two sides take turns.

#![expect(clippy::disallowed_methods, reason = "it measures real time")]

use std::thread;
use std::time::{Duration, Instant};

use lastwrite_resp::Frame;
use lastwrite_testkit::servers::Program::{Lastwrite, Redis};
use lastwrite_testkit::servers::{Client, Members, Server, ok};

const ROUNDS: usize = 7;
const CLIENTS: u64 = 50;
const SPAN: Duration = Duration::from_secs(3);
/// A rewrite would start at a different moment on each side.
const AOF: &str = "--appendonly yes --auto-aof-rewrite-percentage 0";
const ANNOTATED: &str = "--aof-replication-offsets yes --aof-checksums yes";

fn main() {
    println!("| SETs a second | With | Against | Ratio |\n|---|--:|--:|--:|");
    for (policy, pipeline, requests) in
        [("everysec", 1, 200_000), ("everysec", 16, 2_000_000), ("always", 1, 100_000)]
    {
        let rate = |safeguards| {
            let flags = format!("{AOF} --appendfsync {policy} {safeguards}");
            let server = Server::start(Lastwrite, &flags);
            // Only a node that has had a replica has offsets to record.
            let replica =
                Server::start(Lastwrite, &format!("--replicaof 127.0.0.1 {}", server.port));
            replica.wait_for_info("master_link_status", "up");
            drop(replica);
            server.benchmark(&format!("-t set -d 64 -r 100000 -P {pipeline} -n {requests}"))
        };
        let label =
            format!("Offsets and checksums against neither: `{policy}`, pipeline {pipeline}");
        compare(&label, || rate(ANNOTATED), || rate(""));
    }
    let lossless = || confirmed_writes(Members::led().node(0), None);
    compare("`lossless` against Redis 7.2.11 with `always` and `WAITAOF 1 1`", lossless, redis);
}

fn compare(label: &str, with: impl Fn() -> f64, against: impl Fn() -> f64) {
    let (mut ours, mut theirs): (Vec<_>, Vec<_>) = (0..ROUNDS).map(|_| (with(), against())).unzip();
    let [ours, theirs] = [&mut ours, &mut theirs].map(|rates| {
        rates.sort_by(f64::total_cmp);
        rates[ROUNDS / 2]
    });
    println!("| {label} | {ours:.0} | {theirs:.0} | {:.2} |", ours / theirs);
}

fn redis() -> f64 {
    let flags = format!("{AOF} --appendfsync always");
    let master = Server::start(Redis, &flags);
    let flags = format!("{flags} --replicaof 127.0.0.1 {}", master.port);
    let replicas = [(); 2].map(|()| Server::start(Redis, &flags));
    replicas.iter().for_each(|replica| replica.wait_for_info("master_link_status", "up"));
    let mut client = master.client();
    _ = ["SET ready yes", "WAITAOF 1 2 0"].map(|command| client.run(command));
    confirmed_writes(&master, Some("WAITAOF 1 1 0"))
}

/// The confirmation goes out together with its write, which spares it a round trip.
fn confirmed_writes(server: &Server, confirmation: Option<&str>) -> f64 {
    let began = Instant::now();
    let write = |seed, mut client: Client| {
        let (mut rng, mut writes) = (fastrand::Rng::with_seed(seed), 0);
        while began.elapsed() < SPAN {
            let set = format!("SET key:{} {seed:064}", rng.u32(..100_000));
            client.send(&[&*set].into_iter().chain(confirmation).collect::<Vec<_>>()).unwrap();
            assert_eq!(client.receive().unwrap(), ok());
            assert!(confirmation.is_none() || matches!(client.receive(), Ok(Frame::Array(_))));
            writes += 1;
        }
        writes
    };
    let writes: u32 = thread::scope(|scope| {
        let clients: Vec<_> = (0..CLIENTS)
            .map(|seed| (seed, server.client()))
            .map(|(seed, client)| scope.spawn(move || write(seed, client)))
            .collect();
        clients.into_iter().map(|client| client.join().unwrap()).sum()
    });
    f64::from(writes) / began.elapsed().as_secs_f64()
}
