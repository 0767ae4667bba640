//! What a server costs, as Linux counts it: every thread and every child.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use lastwrite_testkit::servers::Server;

const TICKS_PER_SECOND: f64 = 100.0;
const WARM_MEMORY: usize = 2 << 30;

pub(crate) fn timed<T>(action: impl FnOnce() -> T) -> (T, f64) {
    let start = Instant::now();
    (action(), start.elapsed().as_secs_f64())
}

pub(crate) fn seconds<T>(action: impl FnOnce() -> T) -> f64 {
    timed(action).1
}

/// The processor time that the server spends during `action`.
pub(crate) fn processor_seconds<T>(server: &Server, action: impl FnOnce() -> T) -> f64 {
    let ticks = || -> f64 {
        let stat = fs::read_to_string(format!("/proc/{}/stat", server.process_id())).unwrap();
        let (_, fields) = stat.rsplit_once(") ").unwrap();
        // In user and in kernel mode: its own, and then its children's.
        fields.split(' ').skip(11).take(4).map(|field| field.parse::<f64>().unwrap()).sum()
    };
    let before = ticks();
    action();
    (ticks() - before) / TICKS_PER_SECOND
}

/// The proportional set size, in bytes.
pub(crate) fn memory(server: &Server) -> f64 {
    let id = server.process_id().to_string();
    let children = fs::read_to_string(format!("/proc/{id}/task/{id}/children")).unwrap();
    children.split_whitespace().chain([id.as_str()]).filter_map(memory_of).sum()
}

/// `None` for a child that has just ended.
fn memory_of(process: &str) -> Option<f64> {
    let rollup = fs::read_to_string(format!("/proc/{process}/smaps_rollup")).ok()?;
    let line = rollup.lines().find_map(|line| line.strip_prefix("Pss:"))?;
    Some(line.trim().strip_suffix(" kB")?.parse::<f64>().ok()? * 1024.0)
}

/// Gives a server time to finish growing its tables, and the disk time to fall idle.
pub(crate) fn settle() {
    assert!(std::process::Command::new("sync").status().unwrap().success());
    sleep(Duration::from_millis(300));
}

/// A virtual machine may hand free memory back to its host, and take long to get it again.
pub(crate) fn warm_free_memory() {
    std::hint::black_box(vec![1u8; WARM_MEMORY]);
}
