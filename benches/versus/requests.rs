//! Small values, from `redis-benchmark`.

use lastwrite_testkit::servers::{Program, Server};

use crate::meter::{processor_seconds, settle};
use crate::table::{Figure, Target};
use crate::traffic::Chore;

/// A rewrite would start at a different moment in each server.
const AOF: &str = "--appendonly yes --auto-aof-rewrite-percentage 0";

fn run(server: &Server, test: &str, pipeline: u32, requests: u32) -> f64 {
    server.benchmark(&format!("-t {test} -d 64 -r 100000 -P {pipeline} -n {requests}"))
}

fn warmed(program: Program, flags: &str) -> Server {
    let server = Server::start(program, flags);
    run(&server, "set", 64, 500_000);
    settle();
    server
}

pub(crate) fn processor_time(program: Program) -> Vec<Figure> {
    let micros = |server: &Server, test, pipeline, requests| {
        processor_seconds(server, || run(server, test, pipeline, requests)) * 1e6
            / f64::from(requests)
    };
    let (plain, logging) = (warmed(program, ""), warmed(program, AOF));
    let better = Target::Times(1.5);
    vec![
        Figure::cost("CPU per GET, pipeline 16 (µs)", micros(&plain, "get", 16, 3_000_000), better),
        Figure::cost("CPU per SET, pipeline 16 (µs)", micros(&plain, "set", 16, 3_000_000), better),
        Figure::cost(
            "CPU per GET, pipeline 1 (µs)",
            micros(&plain, "get", 1, 300_000),
            Target::Times(0.95),
        ),
        Figure::cost(
            "CPU per SET with `everysec`, pipeline 16 (µs)",
            micros(&logging, "set", 16, 3_000_000),
            better,
        ),
    ]
}

pub(crate) fn durable_writes(program: Program) -> Vec<Figure> {
    let always = run(&warmed(program, &format!("{AOF} --appendfsync always")), "set", 1, 100_000);

    let master = warmed(program, "");
    let replicas = [(); 2].map(|()| Server::start(program, ""));
    replicas.iter().for_each(|replica| _ = Chore::resync(replica, &master).run_alone());
    master.run("WAIT 2 0");
    let replicated = run(&master, "set", 16, 2_000_000);
    assert_eq!(master.info("sync_full"), "2", "a replica fell too far behind");

    let better = Target::Times(1.1);
    vec![
        Figure::rate("SETs a second with `always`, pipeline 1", always, better),
        Figure::rate("SETs a second with two replicas, pipeline 16", replicated, better),
    ]
}
