use std::path::{Path, PathBuf};

use lastwrite_report::{inspection, json};

use crate::error::{Kind, shown};
use crate::{Error, Report, Status};

/// What an RDB or an AOF holds, and where it is damaged, like `lastwrite inspect`.
///
/// ```no_run
/// let inspection = lastwrite::Inspection::open("appendonlydir", 10)?;
/// if inspection.report().status() == lastwrite::Status::Failed {
///     println!("{}", inspection.repair(None)?.display());
/// }
/// # Ok::<(), lastwrite::Error>(())
/// ```
pub struct Inspection {
    name: String,
    found: lastwrite_inspect::Inspection,
}

impl Inspection {
    /// Loads an RDB file, an AOF's folder, its manifest or a single AOF file, and ranks the `top`
    /// biggest keys.
    pub fn open(path: impl AsRef<Path>, top: usize) -> Result<Self, Error> {
        let mut hash_key = [0; 16];
        getrandom::fill(&mut hash_key).map_err(Kind::Entropy)?;
        let found =
            lastwrite_inspect::inspect(path.as_ref(), top, hash_key).map_err(Kind::Inspect)?;
        Ok(Self { name: shown(path.as_ref()), found })
    }

    /// Describes the data. The status is `Failed` if it is damaged.
    pub fn report(&self) -> Report {
        let text = inspection::text(&self.name, &self.found);
        Report::new(Status::of(!self.found.valid, false), text, json::pretty(&self.found))
    }

    /// Writes a copy that ends before the damage, and gives its path: `out`, or else the
    /// original's with `.repaired` added. The original stays as it is.
    pub fn repair(&self, out: Option<&Path>) -> Result<PathBuf, Error> {
        let copy = out.map_or(self.found.place.with_added_extension("repaired"), Path::to_owned);
        self.found.repair(&copy).map_err(Kind::Inspect)?;
        Ok(copy)
    }
}
