//! What the commands with many runs share: the cores, a progress bar, and Ctrl-C.

use std::cell::{Cell, OnceCell};
use std::num::NonZero;
use std::ops::RangeInclusive;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use jiff::SignedDuration;
use lastwrite::{Error, Progress, Report, Runner};

use crate::failure::Failure;
use crate::output;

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

impl Effort {
    pub(crate) fn search(
        &self,
        job: impl FnOnce(&Runner<'_>) -> Result<Report, Error>,
    ) -> Result<Report, Failure> {
        let runner = Runner::default().catch_signals().run_timeout(self.run_timeout);
        show(with_jobs(runner, self.jobs.map(usize::from)), false, job)
    }
}

pub(crate) fn with_jobs(runner: Runner<'_>, jobs: Option<usize>) -> Runner<'_> {
    jobs.and_then(NonZero::new).into_iter().fold(runner, Runner::jobs)
}

/// Carries out a job, and shows its progress. The bar shows only on a terminal.
pub(crate) fn show(
    runner: Runner<'_>,
    prints_each_scenario: bool,
    job: impl FnOnce(&Runner<'_>) -> Result<Report, Error>,
) -> Result<Report, Failure> {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len}, {eta} left");
    let style = style.expect("the template is well formed");
    let (bar, printed) = (OnceCell::new(), Cell::new(Ok(())));
    let listener = |progress: Progress<'_>| match progress {
        Progress::Warning(text) => output::warn(&format!("warning: {text}\n")),
        Progress::Log(text) => output::warn(text),
        Progress::Finished { text, .. } if prints_each_scenario => {
            printed.set(printed.replace(Ok(())).and_then(|()| output::print(&format!("{text}\n"))));
        }
        Progress::Advanced { activity, done, total } => {
            let bar = bar.get_or_init(|| ProgressBar::new(0).with_style(style.clone()));
            bar.set_message(activity.to_owned());
            bar.set_length(total);
            bar.set_position(done);
        }
        _ => {}
    };
    let report = job(&runner.on_progress(&listener));
    bar.get().into_iter().for_each(ProgressBar::finish_and_clear);
    printed.into_inner()?;
    Ok(report?)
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

pub(crate) fn parse_length(text: &str) -> Result<Duration, &'static str> {
    Duration::try_from(parse_time(text)?).map_err(|_| "it cannot be negative")
}

pub(crate) fn parse_size(text: &str, limits: RangeInclusive<u64>) -> Result<u64, String> {
    let size = lastwrite::advise::parse_size(text).filter(|size| limits.contains(size));
    let (least, most) = limits.into_inner();
    size.ok_or(format!("write {least} to {most} bytes, as a number alone or with kb, mb or gb"))
}
