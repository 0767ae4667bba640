//! What a member must remember besides its log. The file is in the AOF's folder, so the first fsync
//! of a process also makes durable a record that a killed one left in the page cache.

use std::fmt;
use std::path::PathBuf;

use lastwrite_base::Exit;
use lastwrite_config::Epoch;

use crate::context::Context;
use crate::coverage::CoveragePoint;
use crate::job::{JobResult, Plan, Step, write_file};
use crate::persistence::refuse_to_boot;
use crate::replication::{Replicated, Replication, ReplicationJob};

/// The default is that of a blank disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Record {
    /// The member stores nothing for the leader of an earlier epoch. The manual calls it the fence.
    pub(super) promised_epoch: Epoch,
    /// The epoch of the last leader whose log this one is a part of.
    pub(super) log_epoch: Epoch,
    /// A member that may have lost its disk is none until it has caught up.
    pub(super) is_voter: bool,
}

#[derive(Debug)]
pub(in crate::replication) enum RecordJob {
    Read,
    Store { caught_up: Option<Epoch> },
    Retire,
}

impl Record {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let words: Vec<_> = str::from_utf8(bytes).ok()?.split_whitespace().collect();
        let ["format=1", fence, epoch, counts @ ("counts=0" | "counts=1")] = words[..] else {
            return None;
        };
        let number = |word: &str, name| Epoch::parse(word.strip_prefix(name)?.as_bytes());
        let (promised_epoch, log_epoch) = (number(fence, "fence=")?, number(epoch, "epoch=")?);
        let is_voter = counts == "counts=1";
        (log_epoch <= promised_epoch).then_some(Self { promised_epoch, log_epoch, is_voter })
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { promised_epoch: fence, log_epoch: epoch, is_voter } = *self;
        writeln!(f, "format=1 fence={fence} epoch={epoch} counts={}", u8::from(is_voter))
    }
}

fn path(cx: &Context) -> PathBuf {
    cx.aof_dir().join(format!("{}.lossless", cx.config.appendfilename))
}

fn retired_path(cx: &Context) -> PathBuf {
    path(cx).with_added_extension("void")
}

impl Replication {
    pub(crate) fn read_record(&mut self, cx: &mut Context) {
        let plan = Plan::read_file(cx.new_file(), &path(cx));
        self.jobs.add(cx.run(plan), ReplicationJob::Record(RecordJob::Read));
    }

    /// The node stands still until it is durable, so nobody hears of it sooner.
    pub(super) fn store_record(
        &mut self,
        record: Record,
        caught_up: Option<Epoch>,
        cx: &mut Context,
    ) {
        let old = std::mem::replace(&mut self.member().record, record);
        assert!(record.promised_epoch >= old.promised_epoch, "a promise is taken back");
        assert!(record.log_epoch <= record.promised_epoch, "the log is of an epoch yet to come");
        let temp = cx.temp_path(&cx.aof_dir(), "lossless");
        let plan = Plan::of(write_file(cx.new_file(), &temp, record.to_string().into_bytes()))
            .then([Step::Rename(temp.clone(), path(cx)), Step::SyncDir(cx.aof_dir())])
            .or_undo(Step::Remove(temp));
        self.jobs.add(cx.run(plan), ReplicationJob::Record(RecordJob::Store { caught_up }));
    }

    /// Without `lossless`, the log is about to become something that the record does not describe.
    pub(super) fn retire_record(&mut self, cx: &mut Context) {
        let plan =
            Plan::of([Step::Rename(path(cx), retired_path(cx)), Step::SyncDir(cx.aof_dir())]);
        self.jobs.add(cx.run(plan), ReplicationJob::Record(RecordJob::Retire));
    }

    pub(in crate::replication) fn on_record_job(
        &mut self,
        job: RecordJob,
        result: JobResult,
        cx: &mut Context,
    ) -> Option<Replicated> {
        match (job, result) {
            (RecordJob::Read, Err(error)) if error.is_missing_file() => {
                return Some(Replicated::RecordRead);
            }
            (RecordJob::Read, Err(error)) => refuse_to_boot(&error.to_string(), cx),
            (RecordJob::Read, Ok(output)) => {
                if let Some(record) = Record::parse(&output.into_bytes()) {
                    self.member().record = record;
                    return Some(Replicated::RecordRead);
                }
                let why = format!("{} is not a member's record of format 1", path(cx).display());
                refuse_to_boot(&why, cx);
            }
            (RecordJob::Store { caught_up: None }, Ok(_)) => {}
            (RecordJob::Store { caught_up: Some(epoch) }, Ok(_)) => {
                cx.notice(format!("This member has caught up, and counts from epoch {epoch} on"));
                cx.cover(CoveragePoint::MemberCaughtUp);
            }
            (RecordJob::Store { .. }, Err(error)) => {
                let why = format!("Can't store the lossless record: {error}. Exiting...");
                cx.exit(Exit::Fatal(why));
            }
            (RecordJob::Retire, Ok(_)) => cx.warn(format!(
                "lossless is off, so this node is a member no more. Its record is kept as {}",
                retired_path(cx).display()
            )),
            (RecordJob::Retire, Err(error)) if error.is_missing_file() => {}
            (RecordJob::Retire, Err(error)) => {
                refuse_to_boot(&format!("Can't set the lossless record aside: {error}"), cx)
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_record_is_read() {
        let record = Record { promised_epoch: Epoch(15), log_epoch: Epoch(4), is_voter: true };
        let text = record.to_string();
        assert_eq!(text, "format=1 fence=15 epoch=4 counts=1\n");
        assert_eq!(Record::parse(text.replace('\n', "\r\n").as_bytes()), Some(record));
        for len in 0..text.trim_end().len() {
            assert_eq!(Record::parse(&text.as_bytes()[..len]), None);
        }
        assert_eq!(Record::parse(b"format=1 fence=3 epoch=4 counts=1"), None);
    }
}
