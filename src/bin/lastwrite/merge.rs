//! `merge`: the shards of a sweep or of an exploration, as one.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use lastwrite_search::explore::Findings;
use lastwrite_search::sweep::Table;

use crate::failure::{Failure, shown};
use crate::sweep::Outputs;
use crate::{explore, output};

#[derive(clap::Args)]
#[command(after_help = "Example: lastwrite merge shard-1.csv shard-2.csv --csv whole.csv")]
pub(crate) struct Arguments {
    /// The --csv files of `sweep`, or what `explore --json` printed, in files named *.json
    #[arg(required = true, value_name = "SHARD")]
    shards: Vec<PathBuf>,
    #[command(flatten)]
    outputs: Outputs,
    /// The folder for the scenarios that an exploration found
    #[arg(long, value_name = "DIR", default_value = explore::DEFAULT_OUT)]
    out: PathBuf,
}

pub(crate) fn merge(Arguments { shards, outputs, out }: &Arguments) -> Result<ExitCode, Failure> {
    if shards[0].extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
        if outputs.csv.is_some() || outputs.report.is_some() || outputs.check {
            return Err(Failure::Search(
                "--csv, --report and --check are for the shards of a sweep".into(),
            ));
        }
        let parts = read(shards, |text| serde_json::from_str(text).map_err(|it| it.to_string()))?;
        explore::check_folder(out)?;
        return explore::present(&Findings::merge(parts, out)?, out, outputs.json);
    }
    let parts =
        read(shards, |text| Table::from_csv(text.as_bytes())?.ok_or("it has no run".into()))?;
    output::check_writable(outputs.report.as_deref())?;
    outputs.present(&Table::merge(parts)?)
}

fn read<T>(
    paths: &[PathBuf],
    parse: fn(&str) -> Result<T, String>,
) -> Result<Vec<(String, T)>, Failure> {
    let read_one = |path: &PathBuf| {
        let text = fs::read_to_string(path).map_err(|cause| Failure::Read(path.clone(), cause))?;
        let part = parse(text.trim_start_matches('\u{feff}'));
        Ok((shown(path), part.map_err(|why| Failure::NotAShard(path.clone(), why))?))
    };
    paths.iter().map(read_one).collect()
}
