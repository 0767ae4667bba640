//! Which recorded writes the present master lacks.
//!
//! There are two witnesses. The first is the master's *history*: [`terms`] traces its data back through
//! promotions and restarts, each of which kept its source up to some offset, and [`align`] finds the
//! offset of each write. That works for any command. The second is its *data*, which [`witness`] reads
//! wherever a write has left a value that can be looked up.

mod align;
mod duplicates;
mod effects;
mod findings;
mod load;
mod origins;
mod outage;
mod presence;
mod terms;
mod timeline;
mod units;
mod witness;

use std::io;
use std::path::Path;
use std::time::Duration;

use lastwrite_resp::Frame;

pub use self::findings::{Audit, Counts, ListedWrite, Loss, Unseen};
use self::load::Recording;
use self::presence::History;
use self::terms::Terms;
pub use self::timeline::{Happening, HappeningKind};
use crate::file::{Cut, Error};
use crate::record::MemberId;

/// The cluster at the moment of the audit.
pub struct Present {
    pub cut: Cut,
    /// There is one for each shard whose master answers.
    pub masters: Vec<MemberId>,
    /// Why one is missing, if so.
    pub problem: Option<String>,
}

/// A command that reads one key.
pub struct Query {
    pub db: u32,
    pub words: Vec<Vec<u8>>,
}

/// The running cluster.
pub trait Masters {
    /// Gives a reply for each query, from the master that has its key.
    fn ask(&mut self, queries: &[Query]) -> io::Result<Vec<Frame>>;

    /// Has the supervisor write out what it has recorded meanwhile.
    fn cut(&mut self) -> io::Result<Cut>;
}

/// Audits the writes that were acknowledged at `since` or later.
pub fn audit(
    folder: &Path,
    present: &Present,
    since: Duration,
    masters: &mut dyn Masters,
) -> Result<Audit, Error> {
    let recording = Recording::load(folder, &present.cut)?;
    let terms = Terms::of(&recording);
    let history = History::trace(&recording, &terms, present)?;
    let mut fates = witness::decide(&recording, &history, present, masters)?;
    let duplicates = duplicates::find(&recording, &history, &mut fates);
    findings::assemble(&recording, &history, &fates, &duplicates, present, since)
}
