use std::collections::BTreeSet;
use std::io::{Read, Seek, SeekFrom, Write};

use lastwrite_scenario::{Damage, Unsynced};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

const PAGE_BYTES: usize = lastwrite_disk::PAGE_BYTES as usize;
const FSYNC: Duration = Duration::from_millis(2);
const WRITEBACK_AFTER: Duration = Duration::from_secs(30);
const LOG: &[u8] = b"*2\r\n$6\r\nSELECT\r\n$1\r\n0\r\n*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$2\r\nv2\r\n";

/// A disk, and ways to use it that take as long as they would.
struct Rig {
    clock: Rc<VirtualClock>,
    disk: SimDisk,
}

fn path(name: &str) -> PathBuf {
    Path::new(ROOT).join(name)
}

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

impl Rig {
    fn new(seed: u64) -> Self {
        Self::with_writeback(seed, WRITEBACK_AFTER..=WRITEBACK_AFTER)
    }

    fn with_writeback(seed: u64, writeback: RangeInclusive<Duration>) -> Self {
        Self::of(seed, DiskSpec { fsync: FSYNC..=FSYNC, writeback, filesystem: Filesystem::Posix })
    }

    fn ext4(seed: u64) -> Self {
        let writeback = WRITEBACK_AFTER..=WRITEBACK_AFTER;
        Self::of(seed, DiskSpec { fsync: FSYNC..=FSYNC, writeback, filesystem: Filesystem::Ext4 })
    }

    fn of(seed: u64, spec: DiskSpec) -> Self {
        let clock = Rc::new(VirtualClock::new(Duration::from_millis(1)));
        Self { disk: SimDisk::new(clock.clone(), &spec, Seed(seed), "a"), clock }
    }

    fn run<T>(&self, operation: impl Future<Output = io::Result<T>>) -> T {
        self.clock.block_on(operation).unwrap()
    }

    fn wait(&self, span: Duration) {
        self.clock.block_on(self.clock.sleep(span));
    }

    fn written(&self, name: &str, bytes: &[u8]) -> File {
        let file = self.run(self.disk.create(&path(name)));
        self.run(self.disk.append(&file, bytes));
        file
    }

    fn durable(&self, name: &str, bytes: &[u8]) -> File {
        let file = self.written(name, bytes);
        self.run(self.disk.sync(&file));
        self.run(self.disk.sync_dir(path(name).parent().unwrap()));
        file
    }

    fn fail_fsync(&self, file: &File) {
        self.disk.impair(DiskFault::FailFsync, Some(secs(1)));
        assert!(self.clock.block_on(self.disk.sync(file)).is_err());
        self.wait(secs(1));
    }

    fn after_power_cut(&self, name: &str) -> Option<String> {
        self.disk.lose_power(Unsynced::Dropped);
        self.text(name)
    }

    fn text(&self, name: &str) -> Option<String> {
        Some(self.disk.read_all(&path(name)).ok()?.escape_ascii().to_string())
    }
}

#[test]
fn a_power_cut_keeps_what_was_fsynced() {
    let rig = Rig::new(1);
    let file = rig.durable("f", b"safe");
    rig.run(rig.disk.append(&file, b" cached"));
    assert_eq!(rig.text("f").unwrap(), "safe cached");
    assert_eq!(rig.after_power_cut("f").unwrap(), "safe");
}

#[test]
fn an_fsync_covers_only_what_came_before_it() {
    let rig = Rig::new(1);
    let file = rig.durable("f", b"");
    rig.run(rig.disk.append(&file, b"before"));
    rig.run(async {
        tokio::try_join!(biased; rig.disk.sync(&file), rig.disk.append(&file, b" during"))
    });
    assert_eq!(rig.after_power_cut("f").unwrap(), "before");
}

#[test]
fn a_name_needs_an_fsync_of_its_directory() {
    let rig = Rig::new(1);
    rig.run(rig.disk.sync(&rig.written("f", b"synced")));
    assert_eq!(rig.after_power_cut("f"), None);
}

#[test]
fn on_ext4_any_fsync_commits_earlier_names_and_truncations_but_no_other_bytes() {
    let rig = Rig::ext4(1);
    let cut = rig.durable("cut", b"kept, and a torn tail");
    rig.run(rig.disk.truncate(&cut, 4));
    rig.run(rig.disk.create_dir(&path("d")));
    rig.written("d/cached", b"cached");
    rig.run(rig.disk.sync(&rig.written("synced", b"synced")));
    rig.written("later", b"");
    assert_eq!(rig.after_power_cut("synced").unwrap(), "synced");
    assert_eq!(["cut", "d/cached"].map(|name| rig.text(name).unwrap()), ["kept", ""]);
    assert_eq!(rig.text("later"), None);
}

#[test]
fn on_ext4_a_file_that_replaces_another_is_written_out_first() {
    let rig = Rig::ext4(1);
    rig.durable("old", b"old");
    for (from, to) in [("x", "old"), ("y", "new")] {
        rig.written(from, b"unsynced");
        rig.run(rig.disk.rename(&path(from), &path(to)));
    }
    rig.durable("commit", b"");
    assert_eq!(rig.after_power_cut("old").unwrap(), "unsynced");
    assert_eq!(rig.text("new").unwrap(), "");
}

#[test]
fn on_ext4_a_tear_keeps_the_order_of_names_across_directories() {
    let counts = (0..50).map(|seed| {
        let (rig, names) = (Rig::ext4(seed), ["d/1", "2", "d/3"]);
        rig.run(rig.disk.create_dir(&path("d")));
        names.iter().for_each(|name| drop(rig.written(name, b"")));
        rig.disk.lose_power(Unsynced::Torn);
        let kept = names.map(|name| rig.text(name).is_some());
        assert!(kept.is_sorted_by(|earlier, later| earlier >= later), "{kept:?}");
        kept.into_iter().filter(|is_kept| *is_kept).count()
    });
    assert_eq!(counts.collect::<BTreeSet<_>>(), (0..=3).collect());
}

#[test]
fn a_directory_needs_an_fsync_of_its_parent() {
    let rig = Rig::new(1);
    rig.run(rig.disk.create_dir(&path("d")));
    rig.durable("d/f", b"synced");
    assert_eq!(rig.after_power_cut("d/f"), None);
}

#[test]
fn an_unsynced_rename_rolls_back_to_the_old_file() {
    let rig = Rig::new(1);
    rig.durable("f", b"old");
    rig.durable("temp", b"new");
    rig.run(rig.disk.rename(&path("temp"), &path("f")));
    assert_eq!(rig.after_power_cut("f").unwrap(), "old");
    assert_eq!(rig.text("temp").unwrap(), "new");
}

#[test]
fn the_ledger_can_follow_a_file_through_a_rename() {
    let rig = Rig::new(1);
    let (old, new) = (rig.durable("f", b"old").id, rig.durable("temp", b"new"));
    rig.run(rig.disk.append(&new, b"er"));
    rig.run(rig.disk.rename(&path("temp"), &path("f")));
    assert_eq!(rig.disk.len_of(new.id), Some(FileLen { written: 5, durable: 3 }));
    assert_eq!(rig.disk.len_of(old), None);
    assert_eq!(rig.disk.inode(&path("f")), Some(new.id));
    assert_eq!(rig.disk.durable_inode(&path("f")), Some(old));
    rig.run(rig.disk.sync_dir(Path::new(ROOT)));
    assert_eq!(rig.disk.durable_inode(&path("f")), Some(new.id));
}

#[test]
fn a_synced_rename_of_unsynced_contents_leaves_an_empty_file() {
    let rig = Rig::new(1);
    rig.durable("f", b"old");
    rig.written("temp", b"new");
    rig.run(rig.disk.rename(&path("temp"), &path("f")));
    rig.run(rig.disk.sync_dir(Path::new(ROOT)));
    assert_eq!(rig.after_power_cut("f").unwrap(), "");
}

#[test]
fn an_unsynced_truncation_rolls_back() {
    let rig = Rig::new(1);
    let file = rig.durable("f", b"whole");
    rig.run(rig.disk.truncate(&file, 2));
    rig.run(rig.disk.append(&file, b"at"));
    assert_eq!(rig.after_power_cut("f").unwrap(), "whole");
    rig.run(rig.disk.truncate(&file, 3));
    rig.run(rig.disk.sync(&file));
    assert_eq!(rig.after_power_cut("f").unwrap(), "who");
}

#[test]
fn the_kernel_writes_back_thirty_seconds_after_the_first_unsynced_write() {
    for (waited, left) in [(9, None), (10, Some("first second"))] {
        let rig = Rig::new(1);
        let file = rig.written("f", b"first");
        rig.wait(secs(20));
        rig.run(rig.disk.append(&file, b" second"));
        rig.wait(secs(waited));
        rig.run(rig.disk.append(&file, b" third"));
        assert_eq!(rig.after_power_cut("f").as_deref(), left);
    }
}

#[test]
fn a_stall_holds_up_fsync_but_not_writes() {
    let rig = Rig::new(1);
    rig.disk.impair(DiskFault::StallFsync, Some(secs(5)));
    let file = rig.written("f", b"x");
    assert_eq!(rig.clock.now(), SimTime::default());
    rig.run(rig.disk.sync(&file));
    assert_eq!(rig.clock.now(), SimTime(secs(5)));
}

#[test]
fn a_stall_holds_up_writeback_that_was_not_yet_due() {
    for (before_stall, left) in [(29, "old"), (31, "old new")] {
        let rig = Rig::new(1);
        let file = rig.durable("f", b"old");
        rig.run(rig.disk.append(&file, b" new"));
        rig.wait(secs(before_stall));
        rig.disk.impair(DiskFault::StallFsync, None);
        rig.wait(secs(60));
        assert_eq!(rig.after_power_cut("f").unwrap(), left);
    }
}

#[test]
fn writeback_comes_at_any_time_in_its_range() {
    let is_kept_after = |seed, seconds| {
        let rig = Rig::with_writeback(seed, secs(30)..=secs(35));
        rig.run(rig.disk.append(&rig.durable("f", b""), b"x"));
        rig.wait(secs(seconds));
        rig.after_power_cut("f").unwrap() == "x"
    };
    let waits = (0..50).map(|seed| (29..=36).find(|&seconds| is_kept_after(seed, seconds)));
    assert_eq!(waits.collect::<BTreeSet<_>>(), (31..=35).map(Some).collect());
}

#[test]
fn what_a_failed_fsync_covered_is_zeros_until_it_is_written_again() {
    for (steps, left) in [
        ("", "old"),
        ("sync", r"old\x00\x00"),
        ("wait", r"old\x00\x00"),
        ("again fail sync", r"old\x00\x00"),
        ("sync again", r"old\x00\x00"),
        ("sync again sync", "old12"),
        ("sync again wait", "old12"),
        ("append sync", "old123"),
    ] {
        let rig = Rig::new(1);
        let file = rig.durable("f", b"old");
        rig.run(rig.disk.append(&file, b"12"));
        for step in ["fail"].into_iter().chain(steps.split_whitespace()) {
            match step {
                "fail" => rig.fail_fsync(&file),
                "sync" => rig.run(rig.disk.sync(&file)),
                "again" => rig.run(rig.disk.overwrite(&file, 3, b"12")),
                "append" => rig.run(rig.disk.append(&file, b"3")),
                _ => rig.wait(WRITEBACK_AFTER),
            }
        }
        assert!(rig.text("f").unwrap().starts_with("old12"), "{steps}");
        assert_eq!(rig.disk.has_dropped_pages(), !left.starts_with("old12"), "{steps}");
        assert_eq!(rig.after_power_cut("f").unwrap(), left, "{steps}");
    }
}

#[test]
fn an_append_saves_only_the_dropped_page_that_it_goes_to() {
    let rig = Rig::new(1);
    let file = rig.durable("f", b"old");
    rig.run(rig.disk.append(&file, &[b'x'; PAGE_BYTES - 2]));
    rig.fail_fsync(&file);
    rig.run(rig.disk.append(&file, b"y"));
    rig.run(rig.disk.sync(&file));
    assert_eq!(rig.disk.len_of(file.id).unwrap().durable, 3);
    let zeros = r"\x00".repeat(PAGE_BYTES - 3);
    assert_eq!(rig.after_power_cut("f").unwrap(), format!("old{zeros}xy"));
}

#[test]
fn a_full_disk_takes_the_rest_of_the_block_and_then_refuses() {
    let rig = Rig::new(1);
    let file = rig.written("f", &[0; PAGE_BYTES - 3]);
    rig.disk.impair(DiskFault::Full, Some(secs(1)));
    let error = rig.clock.block_on(rig.disk.append(&file, b"12345")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::StorageFull);
    assert_eq!(rig.run(rig.disk.len(&file)), PAGE_BYTES as u64);
    rig.wait(secs(1));
    rig.run(rig.disk.append(&file, b"12345"));
}

#[test]
fn a_tear_keeps_any_prefix_of_the_unsynced_tail_with_or_without_zeros() {
    let outcomes = (0..100).map(|seed| {
        let rig = Rig::new(seed);
        rig.run(rig.disk.append(&rig.durable("f", b"safe"), b"12"));
        rig.disk.lose_power(Unsynced::Torn);
        rig.text("f").unwrap()
    });
    let possible = ["safe", "safe1", "safe12", r"safe\x00\x00", r"safe1\x00"];
    assert_eq!(outcomes.collect::<BTreeSet<_>>(), possible.map(String::from).into());
}

#[test]
fn a_tear_keeps_a_prefix_of_the_changes_to_a_directory() {
    let outcomes = (0..50).map(|seed| {
        let rig = Rig::new(seed);
        rig.written("first", b"");
        rig.written("second", b"");
        rig.disk.lose_power(Unsynced::Torn);
        (rig.text("first").is_some(), rig.text("second").is_some())
    });
    let possible = [(false, false), (true, false), (true, true)];
    assert_eq!(outcomes.collect::<BTreeSet<_>>(), possible.into());
}

#[test]
fn a_wiped_disk_stays_empty() {
    let rig = Rig::new(1);
    let file = rig.durable("f", b"x");
    rig.disk.wipe();
    rig.run(rig.disk.sync(&file));
    assert_eq!(rig.after_power_cut("f"), None);
}

fn corrupted(bytes: &[u8], how: Damage, seed: u64) -> Option<Vec<u8>> {
    let rig = Rig::new(seed);
    rig.durable("f", bytes);
    rig.disk.corrupt(&path("f"), how).unwrap();
    rig.disk.lose_power(Unsynced::Dropped);
    rig.disk.read_all(&path("f")).ok()
}

#[test]
fn damage_to_a_log_is_what_its_name_says() {
    let (select, set) = LOG.split_at(23);
    for seed in 0..20 {
        let damaged = |how| corrupted(LOG, how, seed).unwrap();
        assert_eq!(damaged(Damage::FlipValue), [&LOG[..LOG.len() - 3], b"3\r\n"].concat());
        assert_eq!(damaged(Damage::ZeroTail), [select, &vec![0; set.len()]].concat());
        let cut = damaged(Damage::Truncate);
        assert!(LOG.starts_with(&cut) && (select.len() + 1..LOG.len()).contains(&cut.len()));
        let garbled = damaged(Damage::Garbage);
        assert!(garbled[0] != b'*' || garbled[select.len()] != b'*');
        assert_eq!(corrupted(LOG, Damage::Remove, seed), None);
    }
}

#[test]
fn damage_to_a_snapshot_changes_its_second_half() {
    let snapshot = [b"REDIS0011", &[b'v'; 50][..], b"\xffchecksum"].concat();
    for how in [Damage::FlipValue, Damage::Garbage, Damage::ZeroTail, Damage::Truncate] {
        let damaged = corrupted(&snapshot, how, 1).unwrap();
        assert!(damaged != snapshot && damaged.starts_with(&snapshot[..snapshot.len() / 2]));
    }
}

#[test]
fn an_empty_file_cannot_be_damaged() {
    let rig = Rig::new(1);
    rig.durable("f", b"");
    assert!(rig.disk.corrupt(&path("f"), Damage::Garbage).is_err());
}

/// Files are chosen by their place among those opened so far.
#[derive(Clone, Debug)]
enum Operation {
    Create(&'static str),
    Open(&'static str),
    Rename(&'static str, &'static str),
    Remove(&'static str),
    CreateDir,
    Append(usize, Vec<u8>),
    Truncate(usize, u64),
    Read(usize, u64, usize),
    Sync(usize),
}

const NAMES: &[&str] = &["x", "y", "d/x", "d/y"];

fn operation() -> impl Strategy<Value = Operation> {
    let name = || prop::sample::select(NAMES);
    let bytes = prop::collection::vec(any::<u8>(), 0..20);
    prop_oneof![
        name().prop_map(Operation::Create),
        name().prop_map(Operation::Open),
        (name(), name()).prop_map(|(from, to)| Operation::Rename(from, to)),
        name().prop_map(Operation::Remove),
        Just(Operation::CreateDir),
        (0..4usize, bytes).prop_map(|(file, bytes)| Operation::Append(file, bytes)),
        (0..4usize, 0..30u64).prop_map(|(file, len)| Operation::Truncate(file, len)),
        (0..4usize, 0..30u64, 0..30usize).prop_map(|(f, at, len)| Operation::Read(f, at, len)),
        (0..4usize).prop_map(Operation::Sync),
    ]
}

async fn on_sim(disk: &SimDisk, open: &mut Vec<File>, op: &Operation) -> io::Result<Vec<u8>> {
    let file = |index: &usize| open.iter().rev().nth(*index).ok_or(ErrorKind::InvalidInput);
    match op {
        Operation::Create(name) => open.push(disk.create(&path(name)).await?),
        Operation::Open(name) => open.push(disk.open(&path(name), true).await?),
        Operation::Rename(from, to) => disk.rename(&path(from), &path(to)).await?,
        Operation::Remove(name) => disk.remove(&path(name)).await?,
        Operation::CreateDir => disk.create_dir(&path("d")).await?,
        Operation::Append(index, bytes) => disk.append(file(index)?, bytes).await?,
        Operation::Truncate(index, len) => disk.truncate(file(index)?, *len).await?,
        Operation::Sync(index) => disk.sync(file(index)?).await?,
        Operation::Read(index, offset, len) => {
            let mut buffer = vec![0; *len];
            let read = disk.read(file(index)?, *offset, &mut buffer).await?;
            return Ok(buffer[..read].to_vec());
        }
    }
    Ok(Vec::new())
}

fn on_real(root: &Path, open: &mut Vec<std::fs::File>, op: &Operation) -> io::Result<Vec<u8>> {
    let file = |index: &usize| open.iter().rev().nth(*index).ok_or(ErrorKind::InvalidInput);
    let reopen =
        |name: &str| std::fs::File::options().read(true).append(true).open(root.join(name));
    let mut read = Vec::new();
    match op {
        Operation::Create(name) => {
            std::fs::File::create(root.join(name))?;
            open.push(reopen(name)?);
        }
        Operation::Open(name) => open.push(reopen(name)?),
        Operation::Rename(from, to) => std::fs::rename(root.join(from), root.join(to))?,
        Operation::Remove(name) => std::fs::remove_file(root.join(name))?,
        Operation::CreateDir => std::fs::create_dir_all(root.join("d"))?,
        Operation::Append(index, bytes) => file(index)?.write_all(bytes)?,
        Operation::Truncate(index, len) => file(index)?.set_len(*len)?,
        Operation::Sync(index) => file(index)?.flush()?,
        Operation::Read(index, offset, len) => {
            let mut file = file(index)?;
            file.seek(SeekFrom::Start(*offset))?;
            file.take(*len as u64).read_to_end(&mut read)?;
        }
    }
    Ok(read)
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn it_behaves_like_a_real_directory(operations in prop::collection::vec(operation(), 0..60)) {
        let (rig, root) = (Rig::new(1), tempfile::tempdir().unwrap());
        let (mut sim_files, mut real_files) = (Vec::new(), Vec::new());
        for op in &operations {
            let sim = rig.clock.block_on(on_sim(&rig.disk, &mut sim_files, op));
            let real = on_real(root.path(), &mut real_files, op);
            prop_assert_eq!(sim.map_err(|e| e.kind()), real.map_err(|e| e.kind()), "{:?}", op);
        }
        rig.wait(WRITEBACK_AFTER);
        rig.disk.lose_power(Unsynced::Torn);
        for name in NAMES {
            let real = std::fs::read(root.path().join(name)).ok();
            prop_assert_eq!(rig.disk.read_all(&path(name)).ok(), real, "{}", name);
        }
    }
}
