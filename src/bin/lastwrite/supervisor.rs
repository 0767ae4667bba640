//! What the commands with many runs share: the cores, a progress bar, and Ctrl-C.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use jiff::SignedDuration;
use lastwrite_local::local::Interrupt;
use lastwrite_search::{Pool, Supervisor};

use crate::failure::Failure;
use crate::parallel;

const LONGEST_TIME: Duration = Duration::from_hours(24 * 365);

#[derive(clap::Args)]
pub(crate) struct Effort {
    /// How many runs go on at once [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    jobs: Option<u16>,
    /// Give up a run that takes longer than this in real time
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = parse_span)]
    run_timeout: Duration,
}

/// The bar shows only on a terminal.
struct Console {
    interrupt: Interrupt,
    bar: ProgressBar,
}

impl Effort {
    /// From here on, Ctrl-C ends the work and not the process.
    pub(crate) fn supervise<T>(&self, work: impl FnOnce(&Pool<'_>) -> T) -> Result<T, Failure> {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len}, {eta} left");
        let console = Console {
            interrupt: Interrupt::catch().map_err(Failure::Resources)?,
            bar: ProgressBar::new(0).with_style(style.expect("the template is well formed")),
        };
        let threads = self.jobs.map_or_else(parallel::cores, usize::from);
        let result = work(&Pool { threads, patience: self.run_timeout, supervisor: &console });
        console.bar.finish_and_clear();
        Ok(result)
    }
}

impl Supervisor for Console {
    fn is_interrupted(&self) -> bool {
        self.interrupt.has_arrived()
    }

    fn progress(&self, activity: &str, done: u64, total: u64) {
        self.bar.set_message(activity.to_owned());
        self.bar.set_length(total);
        self.bar.set_position(done);
    }
}

pub(crate) fn parse_time(text: &str) -> Result<SignedDuration, &'static str> {
    // The parser would take the comma of "1,500ms" for a decimal point.
    let time = text.parse().ok().filter(|_| !text.contains(','));
    time.ok_or("write a number and a unit (ms, s, m or h), such as 60s")
}

pub(crate) fn parse_span(text: &str) -> Result<Duration, &'static str> {
    let span = Duration::try_from(parse_time(text)?).ok();
    span.filter(|span| !span.is_zero() && *span <= LONGEST_TIME)
        .ok_or("it must be above zero, and within a year")
}
