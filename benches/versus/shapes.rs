//! Other shapes of data: many small collections, one huge hash, and ten times the keys.

use lastwrite_testkit::servers::{Program, Server};

use crate::dataset::boot;
use crate::meter::{memory, processor_seconds, settle};
use crate::table::{Figure, Target};
use crate::traffic::{Chore, fill, request};

const COLLECTIONS: u32 = 500_000;
const FIELDS: u32 = 5_000_000;

fn words(command: &str) -> Vec<u8> {
    request(&command.split(' ').map(str::as_bytes).collect::<Vec<_>>())
}

/// Hashes, sets, lists and sorted sets in turn, each of ten elements.
pub(crate) fn small_collections(program: Program) -> Vec<Figure> {
    let mut rng = fastrand::Rng::with_seed(1);
    let collection = |number: u32| {
        let name = ["HSET", "SADD", "RPUSH", "ZADD"][number as usize % 4];
        let element = |index| match name {
            "HSET" => format!(" field:{index} {:016x}", rng.u64(..)),
            "ZADD" => format!(" {index} {:016x}", rng.u64(..)),
            _ => format!(" {:016x}", rng.u64(..)),
        };
        words(&format!("{name} key:{number}{}", (0..10).map(element).collect::<String>()))
    };
    let server = Server::start(program, "");
    let empty = memory(&server);
    let filling = processor_seconds(&server, || fill(&server, (0..COLLECTIONS).map(collection)));
    settle();
    let each = |total: f64| total / f64::from(COLLECTIONS);
    let bytes = each(memory(&server) - empty);
    let (_, save) = Chore::save(&server).run_alone();
    let (_, load) = boot(&server.kill(), program, "", COLLECTIONS);
    vec![
        Figure::cost("Small collections: bytes for each", bytes, Target::Times(1.1)),
        Figure::cost("Small collections: CPU to make one (µs)", each(filling * 1e6), Target::None),
        Figure::cost("Small collections: BGSAVE (s)", save, Target::None),
        Figure::cost("Small collections: boot (s)", load, Target::Times(1.25)),
    ]
}

/// Writes about three times what fits, of each shape alone, of one after another, and of all at once.
pub(crate) fn under_a_limit(program: Program) -> Vec<Figure> {
    const MB: f64 = (1 << 20) as f64;
    let (short, long) = ("x".repeat(16), "x".repeat(100));
    let several = |item: &dyn Fn(u32) -> String| (0..10).map(item).collect::<String>();
    let shapes = [
        ("SET", format!(" {long}"), 3_000_000),
        ("SET", format!(" {}", "x".repeat(1030)), 500_000),
        ("HSET", format!(" field {long}"), 2_000_000),
        ("HSET", several(&|it| format!(" field:{it} {short}")), 1_200_000),
        ("SADD", format!(" {long}"), 1_000_000),
        ("SADD", several(&|it| format!(" {it}")), 2_000_000),
        ("RPUSH", several(&|_| format!(" {short}")), 1_500_000),
        ("ZADD", format!(" 1 {long}"), 800_000),
        ("XADD", format!(" * field {long}"), 800_000),
    ];
    let start =
        |policy| Server::start(program, &format!("--maxmemory 200mb --maxmemory-policy {policy}"));
    let mut keys = 0..;
    let mut peak = |server: &Server, shapes: &[(&str, String, u32)]| {
        let write = |number: u32| {
            let (name, rest, _) = &shapes[number as usize % shapes.len()];
            words(&format!("{name} key:{number}{rest}"))
        };
        fill(server, keys.by_ref().take(shapes[0].2 as usize).map(write));
        server.status_kb("VmHWM") as f64 / 1024.0
    };
    let mut one_by_one = |policy, shapes: &[_]| {
        let server = start(policy);
        shapes.chunks(1).map(|shape| peak(&server, shape)).fold(0.0, f64::max)
    };
    let worst = shapes.chunks(1).map(|shape| one_by_one("allkeys-lru", shape)).fold(0.0, f64::max);
    let in_turn = ["allkeys-lru", "allkeys-random"].map(|policy| one_by_one(policy, &shapes));
    let large = [shapes[0].clone(), ("SET", format!(" {}", "x".repeat(1 << 20)), 400)];
    let then_large = one_by_one("allkeys-lru", &large);
    let growing = {
        let server = start("allkeys-lru");
        let append = |number: u32| words(&format!("APPEND log:{} {long}", number % 20_000));
        fill(&server, (0..6_000_000).map(append));
        server.status_kb("VmHWM") as f64 / 1024.0
    };
    let server = start("allkeys-lru");
    let mixed = peak(&server, &shapes[2..]);
    server.run("FLUSHALL");
    std::thread::sleep(std::time::Duration::from_secs(15));
    vec![
        Figure::cost(
            "Under `maxmemory 200mb`: peak of the worst shape (MB)",
            worst,
            Target::AtMost(260.0),
        ),
        Figure::cost("The same, with the shapes mixed (MB)", mixed, Target::AtMost(260.0)),
        Figure::cost("The same, one shape after another (MB)", in_turn[0], Target::AtMost(260.0)),
        Figure::cost("That again, under `allkeys-random` (MB)", in_turn[1], Target::AtMost(260.0)),
        Figure::cost(
            "Small strings, and then some of 1 MB (MB)",
            then_large,
            Target::AtMost(260.0),
        ),
        Figure::cost("Strings that all grow at one pace (MB)", growing, Target::AtMost(260.0)),
        Figure::cost("15 s after `FLUSHALL` (MB)", memory(&server) / MB, Target::None),
    ]
}

pub(crate) fn big_hash(program: Program) -> Vec<Figure> {
    let server = Server::start(program, "");
    let field = |number: u32| format!("HSET hash field:{number} value:{number}");
    fill(&server, (0..FIELDS).map(|number| words(&field(number))));
    settle();
    let mut rng = fastrand::Rng::with_seed(1);
    let stall = Chore::save(&server).longest_stall(&server, || field(rng.u32(..FIELDS)));
    let label = "One huge hash: longest stall of HSET during BGSAVE (ms)";
    vec![Figure::cost(label, stall, Target::Times(2.0))]
}

pub(crate) fn scale(program: Program) -> Vec<Figure> {
    let filled = |keys: u32| {
        let server = Server::start(program, "");
        let empty = memory(&server);
        let set = |number| words(&format!("SET key:{number:012} value:{number:010}"));
        let filling = processor_seconds(&server, || fill(&server, (0..keys).map(set)));
        settle();
        let bytes = memory(&server) - empty;
        (server, filling, bytes)
    };
    let pause_figure = |pause| {
        Figure::cost("20 million keys: pause to start BGSAVE (ms)", pause, Target::Times(10.0))
    };
    // How our own costs grow needs no peer.
    let Program::Lastwrite = program else {
        let (server, ..) = filled(20_000_000);
        let pause = Chore::save(&server).begin();
        // This ends the child that saves, which would outlive its server.
        server.run("FLUSHALL ASYNC");
        return vec![pause_figure(pause)];
    };
    let [(_, few), (pause, many)] = [2_000_000, 20_000_000].map(|keys| {
        let (server, filling, bytes) = filled(keys);
        let (pause, save) = Chore::save(&server).run_alone();
        let (_, load) = boot(&server.kill(), program, "", keys);
        (pause, [bytes, filling, save, load].map(|total| total / f64::from(keys)))
    });
    let labels = [
        "From 2 to 20 million keys, growth per key: memory",
        "The same: CPU to set a key",
        "The same: BGSAVE",
        "The same: boot",
    ];
    let growth = |index| Figure::cost(labels[index], many[index] / few[index], Target::AtMost(1.5));
    [pause_figure(pause)].into_iter().chain((0..labels.len()).map(growth)).collect()
}
