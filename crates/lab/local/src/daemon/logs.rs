//! The members' logs as one, in the order of time. They can be read while the cluster is down.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;

use jiff::civil::DateTime;
use lastwrite_scenario::printable;

use super::cluster::no_such_member;
use super::folder::Folder;
use super::problem::Result;
use crate::member_folder::parse_log_line;

/// This much is allowed for a line, when reading back from the end of a log.
const LINE_BYTES: u64 = 1024;

pub struct Logs(Vec<Log>);

struct Log {
    name: String,
    path: PathBuf,
    position: u64,
    /// A line without a time, such as one of a crash report, stays with the line before it.
    last_time: DateTime,
}

impl Logs {
    /// Without a name, this opens the logs of all members.
    pub fn open(folder: &Folder, names: &[String]) -> Result<Self> {
        let all: Vec<_> = folder.plan()?.names().collect();
        if let Some(unknown) = names.iter().find(|name| !all.contains(name)) {
            return Err(no_such_member(unknown, all.iter().map(String::as_str)));
        }
        let chosen = all.into_iter().filter(|name| names.is_empty() || names.contains(name));
        let log = |name: String| {
            let path = folder.path().join(&name).join("log");
            Log { name, path, position: 0, last_time: DateTime::MIN }
        };
        Ok(Self(chosen.map(log).collect()))
    }

    /// The last lines of those written since the last call, each after its member's name.
    pub fn read(&mut self, most: usize) -> String {
        let mut lines: Vec<_> = self.0.iter_mut().flat_map(|log| log.read(most)).collect();
        lines.sort_by_key(|(time, _)| *time);
        lines.drain(lines.len().saturating_sub(most)..).map(|(_, line)| line).collect()
    }
}

impl Log {
    fn read(&mut self, most: usize) -> Vec<(DateTime, String)> {
        let mut bytes = Vec::new();
        // A member that has never started has no log.
        let start = File::open(&self.path).and_then(|mut file| {
            let recent =
                file.metadata()?.len().saturating_sub(LINE_BYTES.saturating_mul(most as u64));
            let start = file.seek(SeekFrom::Start(self.position.max(recent)))?;
            file.read_to_end(&mut bytes).map(|_| start)
        });
        let (Ok(start), Some(end)) = (start, bytes.iter().rposition(|byte| *byte == b'\n')) else {
            return Vec::new();
        };
        let begins_inside_a_line = start > self.position;
        self.position = start + end as u64 + 1;
        let text = String::from_utf8_lossy(&bytes[..end]);
        let lines = text.lines().skip(begins_inside_a_line.into()).map(|line| {
            self.last_time = parse_log_line(line).map_or(self.last_time, |(time, _)| time);
            (self.last_time, format!("{:<2}  {}\n", self.name, printable(line)))
        });
        lines.collect()
    }
}
