//! Says which acknowledged writes a Redis deployment loses when it fails, and why.
//!
//! Load a [`Scenario`], adjust it, run it in the simulator, and read the [`Outcome`]. A run takes
//! place in virtual time on the calling thread, and one seed always gives the same outcome.
//!
//! ```
//! use lastwrite::Scenario;
//!
//! let scenario = Scenario::builtin("power-cut-everysec")?.with_seed(7);
//! let outcome = scenario.run()?;
//! let lost = outcome.lost().expect("the master was read");
//! assert!(lost > 0);
//! assert!(outcome.causes().eq([("not-fsynced", lost)]));
//!
//! let safer = scenario.with_setting("config.appendfsync", "always")?;
//! assert_eq!(safer.run()?.lost(), Some(0));
//! # Ok::<(), lastwrite::Error>(())
//! ```
//!
//! An [`Experiment`] adds workloads and checkers of your own. With [`Binaries`], a real Redis or
//! Valkey runs in the simulator in place of our node.
//!
//! # The commands
//!
//! The `lastwrite` program calls only this library.
//!
//! | Command | Here |
//! |---|---|
//! | `run`, `sweep`, `explore`, `crashpoints`, `compare`, `advise` | The methods of [`Runner`] |
//! | `merge` | [`sweep::merge`], [`explore::merge`] |
//! | `inspect` | [`Inspection`] |
//! | `trace` | [`trace::read`] |
//! | `cluster` | [`cluster::Cluster`] |
//! | `list`, `bugs`, `new`, `schema` | [`catalogue`] |
//!
//! A job gives a [`Report`], whose JSON is the documented output of its command. A later release
//! may add fields to the `Options` of a job, so end them with `..Default::default()`.
//!
//! ```no_run
//! use lastwrite::run::{Options, Target};
//! use lastwrite::{Progress, Runner, Scenario};
//!
//! let print = |progress: Progress<'_>| {
//!     if let Progress::Finished { outcome: Some(outcome), .. } = progress {
//!         println!("{outcome}");
//!     }
//! };
//! let target = Target::Local(Some("redis-server".into()));
//! let options = Options { target, junit: Some("junit.xml".into()), ..Default::default() };
//! let scenarios = Scenario::find_all("scenarios", &[])?;
//! print!("{}", Runner::default().on_progress(&print).run(&scenarios, &options)?);
//! # Ok::<(), lastwrite::Error>(())
//! ```

#![warn(missing_docs)]

pub mod advise;
pub mod allocator;
mod binaries;
pub mod catalogue;
pub mod cluster;
pub mod compare;
mod crash_points;
mod error;
mod evidence;
mod experiment;
pub mod explore;
mod files;
mod find;
mod inspection;
mod outcome;
mod report;
pub mod run;
mod runner;
mod scenario;
pub mod sweep;
pub mod trace;

pub use binaries::Binaries;
pub use error::Error;
pub use evidence::{Evidence, Exchange, Reply};
pub use experiment::{Experiment, Workload};
pub use inspection::Inspection;
pub use lastwrite_search::Shard;
pub use outcome::Outcome;
pub use report::{Report, Status};
pub use runner::{Progress, Runner};
pub use scenario::Scenario;
