//! This machine's memory, shared among the runs of the process.
//!
//! A run reserves what it is expected to need. It waits while other runs hold too much, and is
//! refused if it would not fit even alone.

use std::fs;
use std::path::Path;
use std::sync::{Condvar, Mutex};

use rustix::process::{Resource, getrlimit};

const MIB: u64 = 1 << 20;
/// A run of this size is not worth a look at the machine.
const SMALL: u64 = 32 * MIB;
/// The program, its stacks and the allocator's slack take address space beside the data.
const ADDRESS_SPACE_OVERHEAD: u64 = 256 * MIB;

static BUDGET: Budget = Budget { reserved: Mutex::new(0), released: Condvar::new() };

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "it needs about {} MiB of memory, and {} leaves {} MiB; use fewer nodes, or less data \
     (`rate`, `value-size`, `duration`)",
    needed.div_ceil(MIB), room.bound, room.bytes / MIB
)]
pub struct TooBig {
    pub needed: u64,
    pub room: Room,
}

/// An amount of memory, and what sets it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Room {
    pub bytes: u64,
    pub bound: &'static str,
}

struct Budget {
    reserved: Mutex<u64>,
    released: Condvar,
}

/// Dropping it lets other runs begin.
pub struct Reservation<'a> {
    budget: &'a Budget,
    bytes: u64,
}

/// Waits until there is room beside the other runs.
pub fn reserve(needed: u64) -> Result<Reservation<'static>, TooBig> {
    let room = (needed > SMALL).then(capacity).flatten();
    BUDGET.reserve(needed, room)
}

impl Budget {
    fn reserve(&self, needed: u64, room: Option<Room>) -> Result<Reservation<'_>, TooBig> {
        let most = match room {
            Some(room) if needed > room.bytes => return Err(TooBig { needed, room }),
            Some(room) => room.bytes - needed,
            None => return Ok(Reservation { budget: self, bytes: 0 }),
        };
        let reserved = self.reserved.lock().expect("no holder panics");
        let waited = self.released.wait_while(reserved, |reserved| *reserved > most);
        *waited.expect("no holder panics") += needed;
        Ok(Reservation { budget: self, bytes: needed })
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        *self.budget.reserved.lock().expect("no holder panics") -= self.bytes;
        self.budget.released.notify_all();
    }
}

/// What all the runs of this process may hold together, if anything tells.
fn capacity() -> Option<Room> {
    let own = field(Path::new("/proc/self/status"), "RssAnon:").unwrap_or(0) << 10;
    let physical = free().map(|room| Room { bytes: room.bytes + own, ..room });
    let limits = [
        (Resource::As, "the limit on address space (ulimit -v)"),
        (Resource::Data, "the limit on data (ulimit -d)"),
    ];
    let limits = limits.into_iter().filter_map(|(resource, bound)| {
        let bytes = getrlimit(resource).current?.saturating_sub(ADDRESS_SPACE_OVERHEAD);
        Some(Room { bytes, bound })
    });
    limits.chain(physical).min()
}

/// How much more this process can use before the kernel kills it, or swaps.
pub fn free() -> Option<Room> {
    let machine = field(Path::new("/proc/meminfo"), "MemAvailable:");
    let machine = machine.map(|kib| Room { bytes: kib << 10, bound: "this machine" });
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let group = free_in_cgroups(Path::new("/sys/fs/cgroup"), &groups);
    machine.into_iter().chain(group.map(|bytes| Room { bytes, bound: "its cgroup" })).min()
}

/// A limit may stand on any group above ours. The page cache gives way, so it does not count.
fn free_in_cgroups(mount: &Path, groups: &str) -> Option<u64> {
    let in_hierarchy = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let (root, limit, used) = match controllers {
            "" => (mount.to_owned(), "memory.max", "anon"),
            "memory" => (mount.join("memory"), "memory.limit_in_bytes", "total_rss"),
            _ => return None,
        };
        let groups = Path::new(path.trim_start_matches('/')).ancestors().map(|it| root.join(it));
        let free = groups.filter_map(|group| {
            let limit: u64 = fs::read_to_string(group.join(limit)).ok()?.trim().parse().ok()?;
            Some(limit.saturating_sub(field(&group.join("memory.stat"), used).unwrap_or(0)))
        });
        free.min()
    };
    groups.lines().filter_map(in_hierarchy).min()
}

/// The number behind a name, in a file of the kernel's.
fn field(file: &Path, name: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    text.split_whitespace().skip_while(|word| *word != name).nth(1)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::Duration;

    use super::*;

    #[test]
    fn runs_that_do_not_fit_together_take_turns() {
        let budget = Budget { reserved: Mutex::new(0), released: Condvar::new() };
        let room = Some(Room { bytes: 10, bound: "the test" });
        assert_eq!(budget.reserve(11, room).err().map(|error| error.needed), Some(11));
        let (first, _beside) = (budget.reserve(6, room).unwrap(), budget.reserve(4, room).unwrap());
        let (sender, began) = mpsc::channel();
        std::thread::scope(|scope| {
            scope.spawn(|| sender.send(budget.reserve(6, room).is_ok()));
            assert!(began.recv_timeout(Duration::from_millis(50)).is_err());
            drop(first);
            assert_eq!(began.recv(), Ok(true));
        });
    }

    #[test]
    fn the_tightest_cgroup_above_the_process_counts() {
        let mount = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("pod/memory.max", "1000\n"),
            ("pod/memory.stat", "anon 300\nfile 600\n"),
            ("pod/box/memory.max", "max\n"),
            ("memory/memory.limit_in_bytes", "500\n"),
            ("memory/memory.stat", "rss 1\ntotal_rss 100\n"),
        ] {
            fs::create_dir_all(mount.path().join(file).parent().unwrap()).unwrap();
            fs::write(mount.path().join(file), text).unwrap();
        }
        assert_eq!(free_in_cgroups(mount.path(), "0::/pod/box\n"), Some(700));
        assert_eq!(free_in_cgroups(mount.path(), "4:memory:/not/mounted\n0::/\n"), Some(400));
        assert_eq!(free_in_cgroups(mount.path(), "1:cpu:/pod\n0::/\n"), None);
    }
}
