//! A load whose data stays the same size, so that any growth is a leak.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use lastwrite_resp::Frame;

use crate::support::{Program, Server};

const KEYS: u32 = 5000;
const COLLECTIONS: u32 = 20;
const BATCH_PERIOD: Duration = Duration::from_millis(20);
const BATCHES_PER_CHORE: u64 = 100;
/// The run is cut into this many stretches. The first warms up, and the second is the baseline.
const STRETCHES: u32 = 6;
/// An allocator holds on to more or less from one moment to the next.
const TOLERANCE: f64 = 1.05;
/// Otherwise resident memory moves in steps of 2 MB, which are larger than the tolerance.
const FINE_GRAINED: Program = Program::Under("export MIMALLOC_ALLOW_THP=0 MIMALLOC_PURGE_DELAY=0");

/// `#` stands for a random number below `KEYS`, and `@` for one below `COLLECTIONS`.
const WORK: &str = "SET text:# #|SET brief:# # PX 500|GET text:#|HSET hash:@ # #|HDEL hash:@ #|\
    LPUSH list:@ #|LTRIM list:@ 0 99|ZADD scores:@ # #|ZREMRANGEBYRANK scores:@ 0 -100|\
    SADD set:@ @|XADD stream:@ MAXLEN 100 * field #|PUBLISH news:@ #|WATCH text:#|MULTI|\
    INCR count:@|EXEC|EVAL return(redis.call('incr',KEYS[1])) 1 count:@";
/// A visitor hangs up in the middle of one of these.
const VISITS: [&str; 5] =
    ["SUBSCRIBE news:@", "PSUBSCRIBE *#", "BLPOP never:# 0", "WATCH text:#", "MULTI"];

pub(crate) fn run(minutes: u64, rng: &mut Rng) {
    let flags = "--appendonly yes --repl-backlog-size 1mb";
    let master = Server::start(FINE_GRAINED, flags);
    let follow = format!("REPLICAOF 127.0.0.1 {}", master.port);
    let replica = Server::start(FINE_GRAINED, flags);
    replica.run(&follow);
    let (mut client, mut batches) = (master.client(), 0);
    // Left to the load, the hashes would take a quarter of an hour to get to their steady size.
    for hash in 0..COLLECTIONS {
        let fields = (0..KEYS).filter(|_| rng.bool()).map(|field| format!(" {field} {field}"));
        client.run(&format!("HSET hash:{hash}{}", fields.collect::<String>()));
    }
    let work: Vec<_> = WORK.split('|').collect();
    let mut medians = Vec::new();
    println!(
        "| Minute | Master, kB | Descriptors | Replica, kB | Descriptors |\n|--:|--:|--:|--:|--:|"
    );
    for stretch in 1..=STRETCHES {
        let end = Instant::now() + Duration::from_mins(minutes) / STRETCHES;
        let mut samples = Vec::new();
        while Instant::now() < end {
            let batch: Vec<_> = work.repeat(6).iter().map(|line| fill_in(line, rng)).collect();
            client.send(&batch).unwrap();
            batch
                .iter()
                .for_each(|_| assert!(!matches!(client.receive().unwrap(), Frame::Error(_))));
            master.client().send(&[fill_in(VISITS[rng.usize(..VISITS.len())], rng)]).unwrap();
            sleep(BATCH_PERIOD);
            batches += 1;
            if batches % BATCHES_PER_CHORE == 0 {
                samples.push([usage(&master), usage(&replica)].concat());
                match batches / BATCHES_PER_CHORE % 4 {
                    0 => _ = client.call("BGSAVE"),
                    1 => _ = client.call("BGREWRITEAOF"),
                    2 => _ = client.run("CLIENT KILL TYPE replica"),
                    _ => _ = ["REPLICAOF NO ONE", &follow].map(|command| replica.run(command)),
                }
            }
        }
        let median @ [a, b, c, d] = [0, 1, 2, 3].map(|column| {
            samples.sort_by_key(|sample| sample[column]);
            samples[samples.len() / 2][column]
        });
        println!(
            "| {} | {a} | {b} | {c} | {d} |",
            minutes * u64::from(stretch) / u64::from(STRETCHES)
        );
        medians.push(median);
    }
    let count = |field| format!("{field} {}", master.info(field));
    let counts = ["total_commands_processed", "total_connections_received", "sync_full"];
    println!("{}", counts.map(count).join(", "));
    for (before, after) in medians[1].iter().zip(medians.last().unwrap()) {
        assert!(*after as f64 <= *before as f64 * TOLERANCE, "{before} has grown to {after}");
    }
}

fn fill_in(template: &str, rng: &mut Rng) -> String {
    let part = |symbol| match symbol {
        '#' => rng.u32(..KEYS).to_string(),
        '@' => rng.u32(..COLLECTIONS).to_string(),
        other => other.to_string(),
    };
    template.chars().map(part).collect()
}

/// Resident kilobytes, and open descriptors.
fn usage(server: &Server) -> [u64; 2] {
    let descriptors = fs::read_dir(format!("/proc/{}/fd", server.process_id())).unwrap().count();
    [server.status_kb("VmRSS"), descriptors as u64]
}
