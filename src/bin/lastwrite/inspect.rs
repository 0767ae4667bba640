//! `inspect`: what an RDB or an AOF holds, and a repaired copy.

use std::path::PathBuf;
use std::process::ExitCode;

use lastwrite_report::{inspection, json};

use crate::failure::{Failure, shown};
use crate::output;

#[derive(clap::Args)]
#[command(after_help = "Example: lastwrite inspect appendonlydir --repair --out mended")]
pub(crate) struct Arguments {
    /// An RDB file, the folder of an AOF, its manifest, or a single AOF file
    path: PathBuf,
    /// How many of the biggest keys to list
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
    /// If it is damaged, write a copy that ends before the damage; the original stays as it is
    #[arg(long)]
    repair: bool,
    /// Where the copy goes [default: PATH.repaired]
    #[arg(long, value_name = "PATH", requires = "repair")]
    out: Option<PathBuf>,
    /// Print one JSON document instead of text
    #[arg(long)]
    json: bool,
}

pub(crate) fn inspect(arguments: &Arguments) -> Result<ExitCode, Failure> {
    let mut hash_key = [0; 16];
    getrandom::fill(&mut hash_key).map_err(|error| Failure::Search(error.to_string()))?;
    let found = lastwrite_inspect::inspect(&arguments.path, arguments.top, hash_key)
        .map_err(Failure::Inspect)?;
    output::print(&match arguments.json {
        true => json::pretty(&found),
        false => inspection::text(&shown(&arguments.path), &found),
    })?;
    if found.valid || !arguments.repair {
        return Ok(output::status(!found.valid, false));
    }
    let copy = arguments.out.clone().unwrap_or(found.place.with_added_extension("repaired"));
    found.repair(&copy).map_err(Failure::Inspect)?;
    output::warn(&format!("The repaired copy is {}\n", shown(&copy)));
    Ok(ExitCode::SUCCESS)
}
