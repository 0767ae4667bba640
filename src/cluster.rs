//! A master, replicas and Sentinels as real processes that stay up, to be broken by hand.

use std::ops::RangeInclusive;
use std::path::Path;
use std::process::Command;

use lastwrite_local::Address;
use lastwrite_local::daemon::{self, Folder, Logs};
pub use lastwrite_local::daemon::{MOST_REPLICAS, MOST_SENTINELS, Options, Order, SHARDS};
use lastwrite_report::{cluster, json};
use lastwrite_scenario::printable;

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
