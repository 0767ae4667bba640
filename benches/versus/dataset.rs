//! Two million incompressible values of 256 bytes: saved, loaded, rewritten and sent to a replica.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::thread::sleep;
use std::time::Duration;

use lastwrite_resp::Frame;
use lastwrite_testkit::servers::{Folder, Program, Server, files_in};

use crate::meter::{memory, settle, timed, warm_free_memory};
use crate::table::{Figure, Target};
use crate::traffic::{Chore, Flood, fill, request};

const KEYS: u32 = 2_000_000;
const VALUE_LEN: usize = 256;
const TWICE: Target = Target::Times(2.0);

/// As `redis-benchmark -r` names it.
fn key(number: u32) -> String {
    format!("key:{number:012}")
}

fn commands() -> impl Iterator<Item = Vec<u8>> {
    let mut rng = fastrand::Rng::with_seed(1);
    (0..KEYS).map(move |number| {
        let mut value = vec![0; VALUE_LEN];
        rng.fill(&mut value);
        request(&[b"SET", key(number).as_bytes(), &value])
    })
}

fn random_writes() -> impl FnMut() -> String {
    let mut rng = fastrand::Rng::with_seed(2);
    let value: String = (0..VALUE_LEN).map(|_| rng.alphanumeric()).collect();
    move || format!("SET {} {value}", key(rng.u32(..KEYS)))
}

/// Returns the server, and the seconds until it was ready with all of its `keys`.
pub(crate) fn boot(folder: &Folder, program: Program, flags: &str, keys: u32) -> (Server, f64) {
    settle();
    // A peer may have dropped its file from the page cache.
    for path in files_in(folder.path()) {
        std::io::copy(&mut File::open(path).unwrap(), &mut std::io::sink()).unwrap();
    }
    warm_free_memory();
    let (server, seconds) = timed(|| Server::start_in(folder, program, flags));
    assert_eq!(server.run("DBSIZE"), Frame::Integer(keys.into()));
    (server, seconds)
}

pub(crate) fn snapshots(program: Program) -> Vec<Figure> {
    let server = Server::start(program, "");
    let empty = memory(&server);
    let growth_stall = fill(&server, commands());
    settle();
    let bytes_per_key = (memory(&server) - empty) / f64::from(KEYS);
    let (pause, save) = Chore::save(&server).run_alone();

    let folder = server.kill();
    // A virtual machine gives memory that has lain free for a while back to its host.
    sleep(Duration::from_secs(10));
    let (server, cold_load) = timed(|| Server::start_in(&folder, program, ""));
    sleep(Duration::from_secs(6));
    let loaded_bytes_per_key = (memory(&server) - empty) / f64::from(KEYS);
    let (server, load) = boot(&server.kill(), program, "", KEYS);
    let flood = Flood::start(&server, &format!("-t set -P 16 -d {VALUE_LEN} -r {KEYS}"));
    let extra_memory = extra_memory_during_save(&server);
    let writes = writes_a_second_during_save(&server);
    drop(flood);
    settle();
    let stall = Chore::save(&server).longest_stall(&server, random_writes());
    vec![
        Figure::cost("Bytes per key", bytes_per_key, Target::Times(1.11)),
        Figure::cost("Bytes per key, 6 s after a load", loaded_bytes_per_key, Target::Times(1.15)),
        Figure::cost("Longest stall while the table grows (ms)", growth_stall, Target::Times(1.0)),
        Figure::cost("Pause to start BGSAVE (ms)", pause, Target::Times(10.0)),
        Figure::cost("BGSAVE (s)", save, TWICE),
        Figure::cost("Longest stall during BGSAVE (ms)", stall, TWICE),
        Figure::cost("Extra memory in a flooded BGSAVE (%)", extra_memory, Target::AtMost(15.0)),
        Figure::rate("SETs a second in a flooded BGSAVE", writes, Target::Times(1.25)),
        Figure::cost(
            "Boot from the RDB, with no memory touched before (s)",
            cold_load,
            Target::Times(2.5),
        ),
        Figure::cost("Boot from the RDB (s)", load, TWICE),
    ]
}

fn extra_memory_during_save(server: &Server) -> f64 {
    let before = memory(server);
    let mut most = before;
    Chore::save(server).run(|| {
        sleep(Duration::from_millis(50));
        most = most.max(memory(server));
    });
    100.0 * (most - before) / before
}

/// Apart from the memory, since measuring that slows a server down.
fn writes_a_second_during_save(server: &Server) -> f64 {
    let served = || server.info("total_commands_processed").parse::<f64>().unwrap();
    let (writes, seconds) = timed(|| {
        let before = served();
        Chore::save(server).run_alone();
        served() - before
    });
    writes / seconds
}

pub(crate) fn resync(program: Program) -> Vec<Figure> {
    let master = Server::start(program, "");
    fill(&master, commands());
    settle();
    let replica = Server::start(program, "");
    let (_, seconds) = Chore::resync(&replica, &master).run_alone();
    assert_eq!(replica.run("DBSIZE"), Frame::Integer(KEYS.into()));
    drop(replica);
    settle();
    let replica = Server::start(program, "");
    let stall = Chore::resync(&replica, &master).longest_stall(&master, random_writes());
    vec![
        Figure::cost("Full resync, until the replica serves (s)", seconds, Target::Times(2.5)),
        Figure::cost("Longest stall of the master during it (ms)", stall, TWICE),
    ]
}

pub(crate) fn aof(program: Program) -> Vec<Figure> {
    let flags = "--appendonly yes --auto-aof-rewrite-percentage 0";
    let (server, load) = boot(&plain_aof(), program, flags, KEYS);
    let (_, rewrite) = Chore::rewrite(&server).run_alone();
    settle();
    let stall = Chore::rewrite(&server).longest_stall(&server, random_writes());
    vec![
        Figure::cost("Boot from an AOF of plain commands (s)", load, TWICE),
        Figure::cost("AOF rewrite (s)", rewrite, TWICE),
        Figure::cost("Longest stall during a rewrite (ms)", stall, TWICE),
    ]
}

fn plain_aof() -> Folder {
    let folder = Folder::new();
    let (dir, name) = (folder.path().join("appendonlydir"), "appendonly.aof.1.incr.aof");
    fs::create_dir(&dir).unwrap();
    fs::write(dir.join("appendonly.aof.manifest"), format!("file {name} seq 1 type i\n")).unwrap();
    let mut file = BufWriter::new(File::create(dir.join(name)).unwrap());
    commands().for_each(|command| file.write_all(&command).unwrap());
    file.flush().unwrap();
    folder
}
