use tempfile::TempDir;

use super::*;

/// Changes real files as `Controlled` does.
struct Disk {
    volume: Volume,
    dir: PathBuf,
    temp: TempDir,
}

impl Disk {
    /// Holds one durable file: `a`, with the text `old`.
    fn new() -> Self {
        let temp = TempDir::new().unwrap();
        let dir = temp.path().canonicalize().unwrap();
        fs::write(dir.join("a"), "old").unwrap();
        Self { volume: Volume::open(&dir).unwrap(), dir, temp }
    }

    fn open(&mut self, name: &str) -> File {
        let path = self.dir.join(name);
        self.volume.will_write(&path);
        File::options().read(true).append(true).create(true).open(path).unwrap()
    }

    /// Takes steps such as `append a text`, separated by commas.
    fn run(mut self, steps: &str) -> Self {
        steps.split(", ").for_each(|step| self.take(step).unwrap());
        self
    }

    fn take(&mut self, step: &str) -> io::Result<()> {
        let words: Vec<_> = step.split(' ').collect();
        let path = self.dir.join(words[1]);
        match words[..] {
            ["create", _] => self.volume.will_create(&path).and(File::create(path).map(drop)),
            ["mkdir", _] => self.volume.will_create_dir(&path).and_then(|()| fs::create_dir(path)),
            ["remove", _] => self.volume.will_remove(&path).and(fs::remove_file(path)),
            ["rename", _, to] => {
                let to = self.dir.join(to);
                self.volume.will_rename(&path, &to).and(fs::rename(path, to))
            }
            ["append", name, text] => {
                let file = self.open(name);
                self.volume.append(&file, text.as_bytes())
            }
            ["truncate", name, len] => {
                let (file, len) = (self.open(name), len.parse().unwrap());
                self.volume.will_truncate(&file, len).and(file.set_len(len))
            }
            ["sync", name] => {
                let fsync = self.begin_fsync(name);
                self.volume.end_fsync(fsync, &File::open(path)?, Ok(()))
            }
            ["fail", name] => {
                let fsync = self.begin_fsync(name);
                let failed =
                    self.volume.end_fsync(fsync, &File::open(path)?, Err(Errno::IO.into()));
                assert!(failed.is_err());
                Ok(())
            }
            ["again", _] => {
                let metadata = path.metadata()?;
                self.volume.will_overwrite(&metadata, 0..metadata.len())
            }
            _ => panic!("{step}"),
        }
    }

    fn begin_fsync(&mut self, name: &str) -> Fsync {
        match self.dir.join(name) {
            path if path.is_dir() => self.volume.begin_directory_fsync(&path),
            path => self.volume.begin_fsync(&File::open(path).unwrap()).unwrap(),
        }
    }

    /// Has an fsync of `name` begin before `steps`, and end after them.
    fn sync_during(mut self, name: &str, steps: &str) -> Self {
        let (fsync, file) = (self.begin_fsync(name), File::open(self.dir.join(name)).unwrap());
        self = self.run(steps);
        self.volume.end_fsync(fsync, &file, Ok(())).unwrap();
        self
    }

    /// Makes what is dirty look as old as the kernel lets it get.
    fn age(mut self) -> Self {
        let (age, record) = (Duration::from_secs(35), &mut self.volume.record);
        for inode in record.inodes.0.values_mut() {
            let mut dirty = inode.dirty().unwrap().clone();
            dirty.since -= age;
            inode.restore_dirty(dirty);
        }
        let mut changes = Vec::from(record.changes.clone());
        changes.iter_mut().for_each(|change| change.at -= age);
        record.changes = changes.into();
        self.volume.save().unwrap();
        self
    }

    /// What a power cut leaves after the process has died, as `name=text` for each file.
    fn survivors(self, tear_seed: Option<u64>) -> String {
        let Self { volume, dir, temp: _temp } = self;
        drop(volume);
        cut_power(&dir, tear_seed).unwrap();
        assert_eq!(record::folder(&dir).read_dir().unwrap().count(), 1, "a file is still kept");
        let read = |name| Some(format!("{name}={}", fs::read_to_string(dir.join(name)).ok()?));
        ["a", "b", "d/a"].into_iter().filter_map(read).collect::<Vec<_>>().join(" ")
    }
}

#[test]
fn a_power_cut_leaves_what_was_synced() {
    for (steps, survivors) in [
        ("append a 1", "a=old"),
        ("append a 1, sync a, append a 2", "a=old1"),
        ("truncate a 1, append a 2, truncate a 0", "a=old"),
        ("truncate a 1, sync a, append a 2", "a=o"),
        ("create a, append a longer", "a=old"),
        ("create b, append b 1, sync b", "a=old"),
        ("create b, append b 1, sync .", "a=old b="),
        ("create b, append b 1, sync b, rename b a", "a=old"),
        ("create b, append b 1, sync b, rename b a, sync .", "a=1"),
        ("create b, append b 1, rename b a, sync .", "a="),
        ("append a 1, rename a b, append b 2", "a=old"),
        ("append a 1, remove a, create a, append a 2, sync a", "a=old"),
        ("remove a, sync .", ""),
        ("mkdir d, create d/a, append d/a 1, sync d/a, sync d", "a=old"),
        ("mkdir d, sync ., rename a d/a, sync d", "a=old d/a=old"),
        ("mkdir d, rename a d/a, sync d, sync .", "d/a=old"),
    ] {
        assert_eq!(Disk::new().run(steps).survivors(None), survivors, "{steps}");
    }
}

#[test]
fn an_fsync_covers_only_what_came_before_its_start() {
    for (before, synced, during, survivors) in [
        ("append a 1", "a", "append a 2", "a=old1"),
        ("append a 12", "a", "truncate a 4, append a 3", "a=old1"),
        ("create b", ".", "remove a", "a=old b="),
    ] {
        assert_eq!(Disk::new().run(before).sync_during(synced, during).survivors(None), survivors);
    }
}

#[test]
fn what_a_failed_fsync_covered_is_zeros_until_it_is_written_again() {
    for (steps, survivors) in [
        ("append a 12, fail a", "a=old"),
        ("append a 12, fail a, sync a", "a=old\0\0"),
        ("append a 12, fail a, again a, fail a, sync a", "a=old\0\0"),
        ("append a 12, fail a, sync a, again a", "a=old\0\0"),
        ("append a 12, fail a, sync a, again a, sync a", "a=old12"),
        ("append a 12, fail a, append a 3, sync a", "a=old123"),
        ("append a 12, fail a, sync a, truncate a 1", "a=old\0\0"),
    ] {
        assert_eq!(Disk::new().run(steps).survivors(None), survivors, "{steps}");
    }
    // An append saves only the page that it goes to.
    let steps = format!("append a {}, fail a, append a y, sync a", "x".repeat(4094));
    assert_eq!(Disk::new().run(&steps).survivors(None), format!("a=old{}xy", "\0".repeat(4093)));
}

#[test]
fn a_change_that_was_noted_but_never_made_harms_nothing() {
    let mut disk = Disk::new().run("create b, append b 1, sync b, sync .");
    disk.volume.will_rename(&disk.dir.join("b"), &disk.dir.join("a")).unwrap();
    assert_eq!(disk.survivors(None), "a=old b=1");
}

#[test]
fn the_kernel_writes_back_by_itself_unless_fsyncs_stall() {
    let dirty = || Disk::new().run("append a 1, create b");
    assert_eq!(dirty().age().run("append a 2").survivors(None), "a=old1 b=");
    let mut stalled = dirty();
    stalled.volume.impair(DiskFault::StallFsync, None).unwrap();
    assert_eq!(stalled.age().survivors(None), "a=old");
}

#[test]
fn a_tear_keeps_a_seeded_prefix() {
    let tear = |seed| Disk::new().run("append a 12, create b").survivors(Some(seed));
    let seen: BTreeSet<_> = (0..200).map(tear).collect();
    let contents = ["old", "old1", "old12", "old\0\0", "old1\0"];
    let possible = contents.iter().flat_map(|text| [format!("a={text}"), format!("a={text} b=")]);
    assert_eq!(seen, possible.collect());
    assert!((0..10).all(|seed| tear(seed) == tear(seed)));
}

#[test]
fn a_full_disk_takes_only_what_fits_in_the_last_block() {
    let mut disk = Disk::new();
    disk.volume.impair(DiskFault::Full, None).unwrap();
    for step in [&format!("append a {}", "x".repeat(5000)), "mkdir d"] {
        assert_eq!(disk.take(step).unwrap_err().kind(), ErrorKind::StorageFull);
    }
    assert_eq!(disk.dir.join("a").metadata().unwrap().len(), lastwrite_disk::PAGE_BYTES);
}

#[test]
fn the_volume_of_a_running_process_is_left_alone() {
    let disk = Disk::new().run("append a 1");
    assert!(cut_power(&disk.dir, None).unwrap_err().to_string().contains("is running"));
    forget(&disk.dir).unwrap();
    assert_eq!(disk.survivors(None), "a=old");
}

#[test]
fn a_power_cut_in_a_copy_does_not_reach_the_original() {
    let (disk, copy) = (Disk::new().run("create b"), TempDir::new().unwrap());
    fs::rename(record::folder(&disk.dir), record::folder(copy.path())).unwrap();
    cut_power(copy.path(), None).unwrap();
    assert!(disk.dir.join("b").exists());
}

#[test]
fn a_file_that_someone_else_cuts_short_trips_no_assertion() {
    for step in ["append a 3", "again a", "sync a", "fail a", "truncate a 0"] {
        let mut disk = Disk::new().run("append a 12, fail a, sync a, append a 3");
        let (fsync, file) = (disk.begin_fsync("a"), disk.open("a"));
        file.set_len(1).unwrap();
        disk.volume.end_fsync(fsync, &file, Ok(())).unwrap();
        assert_eq!(disk.run(step).survivors(None), "a=o", "{step}");
    }
}

#[test]
fn a_record_of_format_1_is_read_unless_its_holes_are_absurd() {
    let record = |hole_end: u64| {
        let Disk { dir, temp, .. } = Disk::new();
        fs::write(dir.join("a"), "old123").unwrap();
        let id = FileId::of(&dir.join("a").metadata().unwrap());
        let record = serde_json::json!({
            "format": 1, "dir": dir, "serial": 9, "clock_offset_ms": 0,
            "fsync_delay": Duration::ZERO,
            "stalled_until": null, "failing_until": null, "full_until": null,
            "directories": [dir],
            "files": [{ "id": id, "since": SystemTime::now(), "clean_len": 5, "uncut": null }],
            "dropped": [{ "file": id, "bytes": { "start": 3, "end": hole_end }, "dirtied": 7 }],
            "changes": [],
        });
        fs::write(record::folder(&dir).join("record.json"), record.to_string()).unwrap();
        temp
    };
    let sound = record(5);
    cut_power(sound.path(), None).unwrap();
    assert_eq!(fs::read(sound.path().join("a")).unwrap(), b"old\0\0");
    let error = cut_power(record(u64::MAX).path(), None).unwrap_err();
    assert!(error.to_string().contains("too many dropped pages"), "{error}");
}
