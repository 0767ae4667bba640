//! `trace`: the entries of a trace, as JSON lines.

use std::path::PathBuf;

use jiff::SignedDuration;
use lastwrite::trace::{self, Entry, kinds};

use crate::failure::Failure;
use crate::output;
use crate::progress::parse_time;

const BATCH_BYTES: usize = 64 << 10;

#[derive(clap::Args)]
#[command(after_help = "Example: lastwrite trace run.trace --node b --kind applied --from 2s")]
pub(crate) struct Arguments {
    /// What `lastwrite run --trace` wrote
    file: PathBuf,
    /// Only the entries of this node, Sentinel or client; repeatable
    #[arg(long = "node", value_name = "NAME")]
    sources: Vec<String>,
    /// Only the entries of this kind, such as applied or log; repeatable
    #[arg(long = "kind", value_name = "KIND", value_parser = parse_kind)]
    kinds: Vec<String>,
    /// Only from this time on, such as 2.5s
    #[arg(long, value_name = "TIME", value_parser = parse_time, allow_hyphen_values = true)]
    from: Option<SignedDuration>,
    /// Only up to this time
    #[arg(long, value_name = "TIME", value_parser = parse_time, allow_hyphen_values = true)]
    to: Option<SignedDuration>,
}

fn parse_kind(text: &str) -> Result<String, String> {
    let known = kinds();
    known
        .iter()
        .find(|kind| *kind == text)
        .cloned()
        .ok_or(format!("choose from {}", known.join(", ")))
}

pub(crate) fn trace(arguments: &Arguments) -> Result<(), Failure> {
    if arguments.from.zip(arguments.to).is_some_and(|(from, to)| from > to) {
        return Err(Failure::EmptyInterval);
    }
    let (mut batch, mut ended) = (String::new(), Ok(()));
    for entry in trace::read(&arguments.file)?.take_while(|_| output::has_reader()) {
        match entry {
            Ok(entry) => batch.extend(arguments.wants(&entry).then(|| entry.to_json())),
            Err(error) => ended = Err(error.into()),
        }
        if batch.len() >= BATCH_BYTES {
            output::print(&std::mem::take(&mut batch))?;
        }
    }
    output::print(&batch).and(ended)
}

impl Arguments {
    fn wants(&self, entry: &Entry) -> bool {
        let time = SignedDuration::from_millis(entry.time_ms);
        let is_among = |names: &[String], name| names.is_empty() || names.contains(name);
        is_among(&self.sources, &entry.source)
            && is_among(&self.kinds, &entry.kind)
            && self.from.is_none_or(|from| from <= time)
            && self.to.is_none_or(|to| time <= to)
    }
}
