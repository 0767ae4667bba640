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
//! An [`Experiment`] adds workloads and checkers of your own.

#![warn(missing_docs)]

mod error;
mod evidence;
mod experiment;
mod outcome;
mod scenario;

pub use error::Error;
pub use evidence::{Evidence, Exchange, Reply};
pub use experiment::{Experiment, Workload};
pub use outcome::Outcome;
pub use scenario::Scenario;
