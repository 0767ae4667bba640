//! `inspect`: what an RDB or an AOF holds, and a repaired copy.

use std::path::PathBuf;

use lastwrite::{Inspection, Status};

use crate::failure::Failure;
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

pub(crate) fn inspect(
    Arguments { path, top, repair, out, json }: Arguments,
) -> Result<Status, Failure> {
    let inspection = Inspection::open(path, top)?;
    let status = output::report(&inspection.report(), json)?;
    if repair && status == Status::Failed {
        let copy = inspection.repair(out.as_deref())?;
        output::warn(&format!("The repaired copy is {}\n", output::shown(&copy)));
        return Ok(Status::Passed);
    }
    Ok(status)
}
