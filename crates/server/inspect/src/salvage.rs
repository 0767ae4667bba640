//! Finds the longest start of the files that loads.
//!
//! Nothing after the damage is kept. A later command may depend on one that was lost, and would
//! then give data that never existed.

use lastwrite_format::rdb::{self, Cause};
use lastwrite_node::{Fault, LoadError, Loaded, Loader};
use lastwrite_store::Keyspace;

use crate::part::Ending;
use crate::source::{Kind, Source};
use crate::{Damage, Error, foreign};

impl Source {
    /// Cuts the parts back until they load, and gives what they then hold.
    pub(crate) fn salvage(&mut self, empty: &Keyspace) -> Result<Loaded, Error> {
        // Damage inside a file comes before a file that is missing.
        let mut is_first = true;
        let loaded = loop {
            match self.load(empty.empty_like())? {
                Ok(loaded) => break loaded,
                Err(error) => self.cut_before(error, std::mem::take(&mut is_first))?,
            }
        };
        let last = self.parts.iter_mut().rfind(|part| part.is_kept());
        if let Some(last) = last.filter(|_| loaded.torn_bytes > 0) {
            last.kept_bytes -= loaded.torn_bytes;
            self.damage.get_or_insert(Damage {
                file: last.name.clone(),
                offset: last.kept_bytes,
                cause: "it ends inside a command or a transaction".to_owned(),
                torn_tail: true,
            });
        }
        Ok(loaded)
    }

    fn load(&self, keyspace: Keyspace) -> Result<Result<Loaded, LoadError>, Error> {
        let kept = || self.parts.iter().filter(|part| part.is_kept());
        let paths = kept().map(|part| part.path.clone()).collect();
        let mut loader = Loader::without_node(paths, self.kind == Kind::Aof, keyspace);
        for part in kept() {
            let fed = part.stream(|block| loader.feed(block))?;
            if let Err(error) = fed.and_then(|()| loader.end_file()) {
                return Ok(Err(error));
            }
        }
        Ok(Ok(loader.finish()))
    }

    fn cut_before(&mut self, error: LoadError, is_first: bool) -> Result<(), Error> {
        let index = self.parts.iter().position(|part| part.path == error.file);
        let index = index.expect("the loader reads only the parts");
        let fault = foreign::only_damage(&self.parts[index], error.fault, self.listing.is_some())?;
        let (offset, cause, len, ending) = match fault {
            Fault::Snapshot(rdb::Error { offset, cause }) => {
                // A checksum follows the end mark, which the seal brings anew.
                let len = offset - u64::from(matches!(cause, Cause::Checksum { .. }));
                let ending = if len == 0 { Ending::Dropped } else { Ending::Seal };
                (offset, cause.to_string(), len, ending)
            }
            // The cut kept the end mark, and by chance the seal began with the right checksum.
            Fault::Commands(error) if self.parts[index].ending == Ending::Seal => {
                let len = self.parts[index].kept_bytes - 1;
                (error.offset, error.cause.to_string(), len, Ending::Seal)
            }
            Fault::Commands(error) => {
                (error.offset, error.cause.to_string(), error.offset, Ending::Nothing)
            }
        };
        if is_first {
            self.note(self.parts[index].name.clone(), offset, cause);
        }
        let part = &mut self.parts[index];
        let is_first_ending = part.ending == Ending::Nothing && ending != Ending::Nothing;
        if len >= part.kept_bytes + u64::from(is_first_ending) {
            let changed = std::io::Error::other("it changed while it was being read");
            return Err(Error::Read(error.file, changed));
        }
        part.cut(len, ending);
        self.parts[index + 1..].iter_mut().for_each(|part| part.cut(0, Ending::Dropped));
        Ok(())
    }
}
