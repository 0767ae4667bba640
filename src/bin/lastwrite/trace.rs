//! `trace`: the entries of a trace, as JSON lines.

use std::fs::File;
use std::io::BufReader;
use std::path::PathBuf;

use jiff::SignedDuration;
use lastwrite_trace::{Line, Reader, kinds};

use crate::failure::Failure;
use crate::output;
use crate::supervisor::parse_time;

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
        return Err(Failure::Search("--from is later than --to".into()));
    }
    let path = &arguments.file;
    let file = File::open(path).map_err(|cause| Failure::Read(path.clone(), cause))?;
    let (mut reader, mut batch) = (Reader::new(BufReader::new(file)), String::new());
    let ended = loop {
        match reader.next_line() {
            Ok(Some(line)) if output::has_reader() => {
                batch.extend(arguments.wants(&line).then(|| line.to_json()))
            }
            other => break other,
        }
        if batch.len() >= BATCH_BYTES {
            output::print(&std::mem::take(&mut batch))?;
        }
    };
    output::print(&batch)?;
    ended.map(drop).map_err(|error| Failure::Trace(path.clone(), error))
}

impl Arguments {
    fn wants(&self, line: &Line) -> bool {
        let time = SignedDuration::from_millis(line.time_ms);
        let is_among = |names: &[String], name| names.is_empty() || names.contains(name);
        is_among(&self.sources, &line.source)
            && is_among(&self.kinds, &line.kind)
            && self.from.is_none_or(|from| from <= time)
            && self.to.is_none_or(|to| time <= to)
    }
}
