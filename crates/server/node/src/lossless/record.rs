//! What a member must remember besides its log. The file is in the AOF's folder, so the first fsync
//! of a process also makes durable a record that a killed one left in the page cache.

use std::fmt;
use std::path::PathBuf;

use lastwrite_base::Exit;
use lastwrite_config::Epoch;

use super::member;
use crate::env::Env;
use crate::job::{Plan, Step, write_file};
use crate::node::Node;

/// The default is that of a blank disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Record {
    pub(crate) fence: Epoch,
    /// Of the log.
    pub(crate) epoch: Epoch,
    pub(crate) counts: bool,
}

impl Record {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let words: Vec<_> = str::from_utf8(bytes).ok()?.split_whitespace().collect();
        let ["format=1", fence, epoch, counts @ ("counts=0" | "counts=1")] = words[..] else {
            return None;
        };
        let number = |word: &str, name| Epoch::parse(word.strip_prefix(name)?.as_bytes());
        let (fence, epoch) = (number(fence, "fence=")?, number(epoch, "epoch=")?);
        (epoch <= fence).then_some(Self { fence, epoch, counts: counts == "counts=1" })
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { fence, epoch, counts } = *self;
        writeln!(f, "format=1 fence={fence} epoch={epoch} counts={}", u8::from(counts))
    }
}

fn path(env: &Env) -> PathBuf {
    env.aof_dir().join(format!("{}.lossless", env.config.appendfilename))
}

pub(crate) fn read(node: &mut Node, then: fn(&mut Node, Result<(), String>)) {
    if node.lossless.is_none() {
        return then(node, Ok(()));
    }
    let (file, path) = (node.env.new_file(), path(&node.env));
    node.env.run(Plan::read_file(file, &path), move |node, result| {
        let record = match result {
            Ok(output) => Record::parse(&output.into_bytes())
                .ok_or_else(|| format!("{} is not a member's record of format 1", path.display())),
            Err(error) if error.is_missing_file() => Ok(Record::default()),
            Err(error) => Err(error.to_string()),
        };
        let result = record.map(|record| member(node).record = record);
        then(node, result);
    });
}

/// The node stands still until it is durable, so nobody hears of it sooner.
pub(super) fn store(node: &mut Node, record: Record) {
    store_then(node, record, |_| {});
}

pub(super) fn store_then(node: &mut Node, record: Record, then: impl FnOnce(&mut Node) + 'static) {
    member(node).record = record;
    let env = &mut node.env;
    let temp = env.temp_path(&env.aof_dir(), "lossless");
    let plan = Plan::of(write_file(env.new_file(), &temp, record.to_string().into_bytes()))
        .then([Step::Rename(temp.clone(), path(env)), Step::SyncDir(env.aof_dir())]);
    env.run(plan.or_undo(Step::Remove(temp)), |node, result| match result {
        Ok(_) => then(node),
        Err(error) => {
            let why = format!("Can't store the lossless record: {error}. Exiting...");
            node.env.exit(Exit::Fatal(why));
        }
    });
}

/// Without `lossless`, the log is about to become something that the record does not describe.
pub(crate) fn retire(node: &mut Node, otherwise: fn(&mut Node, String)) {
    let (path, folder) = (path(&node.env), node.env.aof_dir());
    let kept = path.with_added_extension("void");
    let plan = Plan::of([Step::Rename(path, kept.clone()), Step::SyncDir(folder)]);
    node.env.run(plan, move |node, result| match result {
        Ok(_) => node.env.warn(format_args!(
            "lossless is off, so this node is a member no more. Its record is kept as {}",
            kept.display()
        )),
        Err(error) if error.is_missing_file() => {}
        Err(error) => otherwise(node, format!("Can't set the lossless record aside: {error}")),
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_record_is_read() {
        let record = Record { fence: Epoch(15), epoch: Epoch(4), counts: true };
        let text = record.to_string();
        assert_eq!(text, "format=1 fence=15 epoch=4 counts=1\n");
        assert_eq!(Record::parse(text.replace('\n', "\r\n").as_bytes()), Some(record));
        for len in 0..text.trim_end().len() {
            assert_eq!(Record::parse(&text.as_bytes()[..len]), None);
        }
        assert_eq!(Record::parse(b"format=1 fence=3 epoch=4 counts=1"), None);
    }
}
