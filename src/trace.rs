//! Reads the trace of a run, which [`run::Options::trace`](crate::run::Options::trace) asks for.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use lastwrite_report::trace::Reader;
pub use lastwrite_report::trace::{Entry, kinds};

use crate::error::{Error, Kind};

/// Gives the entries in order. After an error there are no more.
pub fn read(path: &Path) -> Result<impl Iterator<Item = Result<Entry, Error>>, Error> {
    let file = File::open(path).map_err(Error::reading(path))?;
    let mut reader = Some(Reader::new(BufReader::new(file)));
    Ok(std::iter::from_fn(move || {
        let entry = reader.as_mut()?.next_entry().transpose()?;
        reader.take_if(|_| entry.is_err());
        Some(entry.map_err(|why| Kind::Trace(path.to_owned(), why).into()))
    }))
}
