//! A load whose data stays the same size, so that any growth is a leak.

use std::fs;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use fastrand::Rng;
use lastwrite_resp::Frame;
use lastwrite_testkit::servers::{Program, Server};

const KEYS: u32 = 5000;
const COLLECTIONS: u32 = 20;
const BATCH_PERIOD: Duration = Duration::from_millis(20);
const BATCHES_PER_CHORE: u64 = 100;
/// The run is cut into this many stretches. The first warms up, and the second is the baseline.
const STRETCHES: u32 = 6;
/// An allocator holds on to more or less from one moment to the next.
const TOLERANCE: f64 = 1.05;
/// As shipped, resident memory moves by huge pages, and one of those is more than the tolerance.
const HUGE_PAGE_KB: u64 = 2048;
const BY_THE_PAGE: Program = Program::Under("export MIMALLOC_ALLOW_THP=0 MIMALLOC_PURGE_DELAY=0");

/// `#` stands for a random number below `KEYS`, and `@` for one below `COLLECTIONS`.
const WORK: &str = "SET text:# #|SET brief:# # PX 500|GET text:#|HSET hash:@ # #|HDEL hash:@ #|\
    LPUSH list:@ #|LTRIM list:@ 0 99|ZADD scores:@ # #|ZREMRANGEBYRANK scores:@ 0 -100|\
    SADD set:@ @|XADD stream:@ MAXLEN 100 * field #|PUBLISH news:@ #|WATCH text:#|MULTI|\
    INCR count:@|EXEC|EVAL return(redis.call('incr',KEYS[1])) 1 count:@";
/// A visitor hangs up in the middle of one of these.
const VISITS: [&str; 5] =
    ["SUBSCRIBE news:@", "PSUBSCRIBE *#", "BLPOP never:# 0", "WATCH text:#", "MULTI"];

#[derive(Clone, Copy)]
struct Usage {
    resident_kb: u64,
    descriptors: u64,
}

pub(crate) fn run(minutes: u64, rng: &mut Rng) {
    let setups =
        [("By the page", BY_THE_PAGE, 0), ("As shipped", Program::Lastwrite, HUGE_PAGE_KB)];
    let results = thread::scope(|scope| {
        let runs = setups.map(|(_, program, _)| {
            let mut rng = rng.fork();
            scope.spawn(move || load(program, minutes, &mut rng))
        });
        runs.map(|run| run.join().unwrap())
    });
    for ((title, ..), stretches) in setups.iter().zip(&results) {
        println!("\n{title}\n| Minute | Master, kB | Descriptors | Replica, kB | Descriptors |");
        println!("|--:|--:|--:|--:|--:|");
        for (stretch, pair) in (1..).zip(stretches) {
            let [master, replica] =
                pair.map(|it| format!("{} | {}", it.resident_kb, it.descriptors));
            println!("| {} | {master} | {replica} |", minutes * stretch / u64::from(STRETCHES));
        }
    }
    for ((title, _, step_kb), stretches) in setups.iter().zip(&results) {
        for (before, after) in stretches[1].iter().zip(stretches.last().unwrap()) {
            let most_kb = (before.resident_kb as f64 * TOLERANCE) as u64 + step_kb;
            assert!(after.resident_kb <= most_kb, "{title}: memory has grown");
            assert!(after.descriptors <= before.descriptors, "{title}: descriptors have grown");
        }
    }
}

/// Gives the medians of the master and of its replica, for each stretch.
fn load(program: Program, minutes: u64, rng: &mut Rng) -> Vec<[Usage; 2]> {
    let flags = "--appendonly yes --repl-backlog-size 1mb";
    let (master, replica) = (Server::start(program, flags), Server::start(program, flags));
    let follow = format!("REPLICAOF 127.0.0.1 {}", master.port);
    replica.run(&follow);
    let (mut client, mut batches) = (master.client(), 0);
    // Left to the load, the hashes would take a quarter of an hour to get to their steady size.
    for hash in 0..COLLECTIONS {
        let fields = (0..KEYS).filter(|_| rng.bool()).map(|field| format!(" {field} {field}"));
        client.run(&format!("HSET hash:{hash}{}", fields.collect::<String>()));
    }
    let work: Vec<_> = WORK.split('|').collect();
    let mut medians = Vec::new();
    for _ in 0..STRETCHES {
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
                samples.push([&master, &replica].map(Usage::of));
                match batches / BATCHES_PER_CHORE % 4 {
                    0 => _ = client.call("BGSAVE"),
                    1 => _ = client.call("BGREWRITEAOF"),
                    2 => _ = client.run("CLIENT KILL TYPE replica"),
                    _ => _ = ["REPLICAOF NO ONE", &follow].map(|command| replica.run(command)),
                }
            }
        }
        medians.push([0, 1].map(|node| Usage::median(samples.iter().map(|pair| pair[node]))));
    }
    let count = |field| format!("{field} {}", master.info(field));
    let counts = ["total_commands_processed", "total_connections_received", "sync_full"];
    println!("{}", counts.map(count).join(", "));
    medians
}

fn fill_in(template: &str, rng: &mut Rng) -> String {
    let part = |symbol| match symbol {
        '#' => rng.u32(..KEYS).to_string(),
        '@' => rng.u32(..COLLECTIONS).to_string(),
        other => other.to_string(),
    };
    template.chars().map(part).collect()
}

impl Usage {
    fn of(server: &Server) -> Self {
        let open = fs::read_dir(format!("/proc/{}/fd", server.process_id())).unwrap();
        Self { resident_kb: server.status_kb("VmRSS"), descriptors: open.count() as u64 }
    }

    fn median(samples: impl Iterator<Item = Self> + Clone) -> Self {
        let of = |figure: fn(Self) -> u64| {
            let mut figures: Vec<_> = samples.clone().map(figure).collect();
            figures.sort_unstable();
            figures[figures.len() / 2]
        };
        Self { resident_kb: of(|it| it.resident_kb), descriptors: of(|it| it.descriptors) }
    }
}
