//! A master, replicas and Sentinels as real processes that stay up, to be broken by hand.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::ops::RangeInclusive;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use lastwrite_local::Address;
use lastwrite_local::daemon::{self, Folder, Logs};
pub use lastwrite_local::daemon::{
    MOST_REPLICAS, MOST_SENTINELS, Options, Order, RECORD_LIMITS, SHARDS,
};
use lastwrite_report::{audit, cluster, html, json};
use lastwrite_scenario::printable;
pub use lastwrite_scenario::{Damage, StoredFile};
use tempfile::NamedTempFile;

use crate::error::check_range;
use crate::{Error, Report, Status};

/// The ports that the first member may have. The others follow it.
pub const FIRST_PORTS: RangeInclusive<u16> = Address::FIRST_PORTS;

/// The cluster in a folder, like `lastwrite cluster --dir`.
///
/// A supervisor process owns the members, so they outlive this value. Each `say` is called with a
/// sentence whenever there is news.
#[derive(Debug)]
pub struct Cluster(Folder);

impl Cluster {
    /// Names the folder, which need not exist yet.
    pub fn new(folder: impl AsRef<Path>) -> Result<Self, Error> {
        Ok(Self(Folder::new(folder.as_ref())?))
    }

    /// Starts a cluster, or the one that is in the folder, and waits until it is in sync.
    /// `lastwrite` is the path of that program, which becomes the supervisor.
    pub fn up(
        &self,
        lastwrite: &Path,
        options: Options,
        say: impl Fn(&str),
    ) -> Result<Report, Error> {
        let (first, last) = FIRST_PORTS.into_inner();
        check_range("replicas", options.replicas.unwrap_or(0), 0..=MOST_REPLICAS.into())?;
        check_range("sentinels", options.sentinels.unwrap_or(0), 0..=MOST_SENTINELS.into())?;
        let (fewest, most) = SHARDS.into_inner();
        check_range("shards", options.shards.unwrap_or(fewest), fewest.into()..=most.into())?;
        check_range("port", options.port.unwrap_or(first), first.into()..=last.into())?;
        check_range(
            "record_limit",
            options.record_limit.unwrap_or(*RECORD_LIMITS.end()),
            RECORD_LIMITS,
        )?;
        let mut supervisor = Command::new(lastwrite);
        supervisor.args(["cluster", "supervise", "--dir"]).arg(self.0.path());
        let status = daemon::up(&self.0, options, supervisor, &|news| say(&printable(news)))?;
        let text = format!("\n{}\n{}", cluster::text(&status), cluster::directions(&status));
        Ok(Report::new(Status::Passed, text, json::pretty(&status)))
    }

    /// Reports roles, offsets, lag and persistence.
    pub fn status(&self) -> Result<Report, Error> {
        let status = daemon::status(&self.0)?;
        Ok(Report::new(Status::Passed, cluster::text(&status), json::pretty(&status)))
    }

    /// Breaks or restores a member or a link, or promotes a node.
    pub fn order(&self, order: Order, say: impl Fn(&str)) -> Result<(), Error> {
        Ok(daemon::order(&self.0, order, &|news| say(&printable(news)))?)
    }

    /// Says which of the writes that clients were told had succeeded the present master lacks. It
    /// looks at those that were acknowledged `since` the recording began, or later. With a `page`, it
    /// also writes an HTML report there.
    pub fn audit(
        &self,
        since: Duration,
        page: Option<&Path>,
        say: impl Fn(&str),
    ) -> Result<Report, Error> {
        let found = daemon::audit(&self.0, since, &|news| say(&printable(news)))?;
        let mut report = Report::new(
            Status::of(!found.passed, false),
            audit::text(&found),
            json::pretty(&found),
        );
        let write = |path| create_private(path)?.write_all(html::audit(&found).as_bytes());
        report.error = page.and_then(|path| write(path).map_err(Error::writing(path)).err());
        Ok(report)
    }

    /// Writes the recorded writes to a new file, for a scenario's `replay` workload. Gives their number.
    pub fn write_traffic(&self, path: &Path) -> Result<u64, Error> {
        let folder =
            path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let mut file = BufWriter::new(NamedTempFile::new_in(folder).map_err(Error::writing(path))?);
        let count = daemon::export(&self.0, &mut file)?;
        let file = file.into_inner().map_err(|it| it.into_error());
        file.and_then(|it| Ok(it.persist_noclobber(path)?)).map_err(Error::writing(path))?;
        Ok(count)
    }

    /// Follows the logs of these members, or of all, merged by time. Each call of the result gives
    /// the last so many of the lines that were written since the call before.
    pub fn logs(&self, names: &[String]) -> Result<impl FnMut(usize) -> String + use<>, Error> {
        let mut logs = Logs::open(&self.0, names)?;
        Ok(move |most| logs.read(most))
    }

    /// Saves the data and stops every process. With `delete`, it then deletes the cluster.
    pub fn down(&self, delete: bool, say: impl Fn(&str)) -> Result<(), Error> {
        Ok(daemon::down(&self.0, delete, &|news| say(&printable(news)))?)
    }

    /// Is the supervisor. Only the process that [`Self::up`] starts calls this.
    #[doc(hidden)]
    pub fn supervise(&self) -> Result<(), Error> {
        daemon::supervise(&self.0).map_err(Error::writing(self.0.path()))
    }
}

/// A report has the names of users' keys.
fn create_private(path: &Path) -> std::io::Result<File> {
    File::options().write(true).create(true).truncate(true).mode(0o600).open(path)
}
