//! How far a node's files have got, which tells what a start on them will bring back.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use lastwrite_config::Config;
use lastwrite_format::aof::Manifest;
use lastwrite_recording::{AofPosition, AofTail, FileStamp};
use lastwrite_wire::{Commands, is};

use super::cluster::Cluster;
use crate::supervisor::Member;

/// The user may have renamed the node's files in its redis.conf.
pub(super) fn config(cluster: &Cluster, member: &Member) -> Config {
    let path = member.folder.config_file();
    let text = fs::read(&path).unwrap_or_default();
    let own = Config::from_any_form(&text, &path, |included| fs::read(included));
    let mut config = own.unwrap_or_else(|_| cluster.config.clone());
    config.dir = member.folder.data();
    config
}

pub(super) fn rdb(config: &Config) -> Option<FileStamp> {
    let metadata = fs::metadata(config.rdb_path()).ok()?;
    let modified = metadata.modified().ok()?.duration_since(UNIX_EPOCH).ok()?;
    Some(FileStamp { modified_nanos: modified.as_nanos() as u64, len: metadata.len() })
}

/// Where the AOF ends once all its files together have `total` bytes.
pub(super) fn aof_end(config: &Config, total: u64) -> Option<AofPosition> {
    let (increment, paths) = aof_files(config)?;
    let earlier = paths.iter().rev().skip(1).map(|path| Some(fs::metadata(path).ok()?.len()));
    Some(AofPosition { increment, byte: total.checked_sub(earlier.sum::<Option<u64>>()?)? })
}

/// Gives about the last `most` bytes that a boot will load, or `None` if there is no AOF.
pub(super) fn aof_tail(config: &Config, most: u64) -> Option<AofTail> {
    let (increment, paths) = aof_files(config)?;
    let read = || {
        let file = File::open(paths.last().ok_or(io::ErrorKind::NotFound)?)?;
        let (start, end) = whole_units(&file, file.metadata()?.len().saturating_sub(most))?;
        let mut bytes = vec![0; (end - start) as usize];
        file.read_exact_at(&mut bytes, start).map(|()| (start, bytes))
    };
    // The node will not boot if it cannot read the file either.
    let (byte, bytes) = read().unwrap_or_default();
    Some(AofTail { start: AofPosition { increment, byte }, bytes })
}

/// Gives where the first unit from `from` on begins, and where the last whole one ends.
fn whole_units(file: &File, from: u64) -> io::Result<(u64, u64)> {
    let (mut reader, mut commands) = (BufReader::new(file), Commands::default());
    let (mut read, mut start, mut end, mut is_in_transaction) = (0, 0, 0, false);
    while let bytes @ [_, ..] = reader.fill_buf()? {
        commands.feed(bytes, |args, bytes| {
            read += bytes.len() as u64;
            is_in_transaction = (is_in_transaction || is(args, &["multi"])) && !is(args, &["exec"]);
            if !is_in_transaction {
                (start, end) = (if start < from { read } else { start }, read);
            }
        });
        let len = bytes.len();
        reader.consume(len);
    }
    Ok((start, end))
}

/// Gives the number of the last increment, and the files in the order in which they are loaded.
fn aof_files(config: &Config) -> Option<(u32, Vec<PathBuf>)> {
    let path = config.aof_manifest_path();
    let manifest = Manifest::parse(&fs::read(&path).ok()?).ok()?;
    let entries = manifest.base.iter().chain(&manifest.increments);
    let paths = entries.map(|entry| path.with_file_name(&entry.name)).collect();
    Some((manifest.increments.last()?.sequence.try_into().ok()?, paths))
}
