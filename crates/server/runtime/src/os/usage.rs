//! What the process takes of its machine.

use std::fs::read_to_string;
use std::time::Duration;

use lastwrite_node::ProcessUsage;

/// Makes the kernel supply small pages from now on. A refusal costs only memory.
pub fn forgo_huge_pages() {
    #[cfg(target_os = "linux")]
    let _ = nix::sys::prctl::set_thp_disable(true);
}

/// Gives `None` where there is no `/proc`.
pub(super) fn measure() -> Option<ProcessUsage> {
    let stat = read_to_string("/proc/self/stat").ok()?;
    let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
    let number = |index: usize| fields.get(index)?.parse::<u64>().ok();
    let time =
        |ticks| Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second());
    let machine = read_to_string("/proc/meminfo").ok()?;
    let machine_kb: u64 =
        machine.strip_prefix("MemTotal:")?.split_whitespace().next()?.parse().ok()?;
    Some(ProcessUsage {
        resident_bytes: number(21)? * rustix::param::page_size() as u64,
        machine_bytes: machine_kb << 10,
        user_time: time(number(11)?),
        system_time: time(number(12)?),
    })
}
