//! Runs side by side, of which any may panic or never end without harm to the others.

#![expect(clippy::disallowed_methods, reason = "it limits real time")]

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use lastwrite_sim::{Options, panic_message};

use crate::{Interrupted, JobError};

const POLL_PERIOD: Duration = Duration::from_millis(50);

/// Whoever waits for the runs.
pub trait Monitor {
    /// Once this is true, the runs under way are dropped and no more begin.
    fn is_interrupted(&self) -> bool;
    /// `done` of `total` parts of an activity are over.
    fn progress(&self, activity: &str, done: u64, total: u64);
}

struct Unattended;

impl Monitor for Unattended {
    fn is_interrupted(&self) -> bool {
        false
    }

    fn progress(&self, _: &str, _: u64, _: u64) {}
}

#[derive(Clone, Copy)]
pub struct Pool<'a> {
    pub threads: usize,
    /// How long one run may take.
    pub timeout: Duration,
    pub monitor: &'a dyn Monitor,
}

/// Gives each run of a job the means to end when the job is given up.
#[derive(Clone, Default)]
pub struct CancelToken {
    cancelled: Arc<AtomicBool>,
    queued: Arc<AtomicBool>,
}

impl CancelToken {
    pub fn options(&self) -> Options {
        Options {
            cancelled: self.cancelled.clone(),
            queued: self.queued.clone(),
            ..Options::default()
        }
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }

    fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
    }
}

impl Pool<'_> {
    /// Hands each result to `take` as it comes.
    pub(crate) fn run<T: Send + 'static>(
        &self,
        jobs: impl IntoIterator<Item = u64>,
        work: impl Fn(u64, &CancelToken) -> Result<T, JobError> + Send + Sync + 'static,
        mut take: impl FnMut(u64, Result<T, JobError>) -> ControlFlow<()>,
    ) {
        let (mut jobs, work) = (jobs.into_iter().fuse(), Arc::new(work));
        let (sender, receiver) = mpsc::channel();
        let mut running = BTreeMap::<u64, (Instant, CancelToken)>::new();
        while !self.monitor.is_interrupted() {
            while running.len() < self.threads
                && let Some(job) = jobs.next()
            {
                let (work, done, token) = (work.clone(), sender.clone(), CancelToken::default());
                running.insert(job, (Instant::now(), token.clone()));
                // A thread for each job, since one that is stuck can only be left behind.
                let spawned = std::thread::Builder::new().spawn(move || {
                    let result = catch_unwind(AssertUnwindSafe(|| work(job, &token)));
                    let panicked =
                        |panic: Box<_>| JobError::Panicked(panic_message(&*panic).to_owned());
                    let _ = done.send((job, result.map_err(panicked).flatten()));
                });
                if let Err(cause) = spawned {
                    let _ = sender.send((job, Err(JobError::NoThread(cause))));
                }
            }
            // A run that waits for memory has not begun to use its time.
            for (since, _) in running.values_mut().filter(|it| it.1.queued.load(Ordering::Relaxed))
            {
                *since = Instant::now();
            }
            let Some((&oldest, (since, _))) = running.iter().min_by_key(|(_, it)| it.0) else {
                break;
            };
            let (job, result) = if since.elapsed() > self.timeout {
                let overdue = (oldest, Err(JobError::TimedOut(self.timeout)));
                receiver.try_recv().unwrap_or(overdue)
            } else if let Ok(finished) = receiver.recv_timeout(POLL_PERIOD) {
                finished
            } else {
                continue;
            };
            if let Some((_, token)) = running.remove(&job) {
                token.cancel();
                if take(job, result).is_break() {
                    break;
                }
            }
        }
        running.values().for_each(|(_, token)| token.cancel());
    }

    /// Gives the results in the order of the items.
    pub fn map<I: Send + Sync + 'static, T: Send + 'static>(
        &self,
        activity: &str,
        items: Vec<I>,
        work: impl Fn(&I, &CancelToken) -> Result<T, JobError> + Send + Sync + 'static,
    ) -> Result<Vec<Result<T, JobError>>, Interrupted> {
        let (total, mut results) = (items.len() as u64, BTreeMap::new());
        let work = move |job, token: &CancelToken| work(&items[job as usize], token);
        self.run(0..total, work, |job, result| {
            results.insert(job, result);
            self.monitor.progress(activity, results.len() as u64, total);
            ControlFlow::Continue(())
        });
        (results.len() as u64 == total).then(|| results.into_values().collect()).ok_or(Interrupted)
    }

    /// Hands each result to `take` as soon as it and all before it are there.
    ///
    /// No job is ever left behind, since it may own processes. So there is no timeout, and after an
    /// interruption the jobs under way are waited for.
    pub fn in_order<I: Send + Sync + 'static, T: Send + 'static>(
        &self,
        items: impl Into<Arc<[I]>>,
        work: impl Fn(&I) -> T + Send + Sync + 'static,
        mut take: impl FnMut(&I, Result<T, JobError>),
    ) -> Result<(), Interrupted> {
        let (items, mut early, mut next) = (items.into(), BTreeMap::new(), 0);
        let jobs = (0..items.len() as u64).take_while(|_| !self.monitor.is_interrupted());
        let shared = items.clone();
        let work = move |job, _: &CancelToken| Ok(work(&shared[job as usize]));
        Pool { timeout: Duration::MAX, monitor: &Unattended, ..*self }.run(
            jobs,
            work,
            |job, result| {
                early.insert(job as usize, result);
                while let Some(result) = early.remove(&next) {
                    take(&items[next], result);
                    next += 1;
                }
                ControlFlow::Continue(())
            },
        );
        if self.monitor.is_interrupted() { Err(Interrupted) } else { Ok(()) }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub(crate) const POOL: Pool<'_> =
        Pool { threads: 2, timeout: Duration::from_mins(5), monitor: &Unattended };

    #[test]
    fn a_job_that_panics_or_never_ends_leaves_the_others_alone() {
        let pool = Pool { timeout: Duration::from_secs(1), ..POOL };
        let results = pool.map("", vec![0, 1, 2, 3], |job, _| match job {
            0 => loop {
                std::thread::park();
            },
            1 => panic!("job {job}"),
            _ => Ok(*job),
        });
        let failures = ["it had not ended after 1s", "it panicked: job 1"];
        let expected = failures.map(|why| Err(why.to_owned())).into_iter().chain([Ok(2), Ok(3)]);
        let results = results.unwrap().into_iter().map(|it| it.map_err(|why| why.to_string()));
        assert_eq!(results.collect::<Vec<_>>(), expected.collect::<Vec<_>>());
    }

    #[test]
    fn results_come_in_order_even_if_the_first_job_ends_last() {
        let (second_ended, mut taken) = (AtomicBool::new(false), Vec::new());
        let work = move |job: &u8| {
            // The third job begins only once the second has ended.
            second_ended.fetch_or(*job == 2, Ordering::Relaxed);
            while *job == 0 && !second_ended.load(Ordering::Relaxed) {
                std::thread::yield_now();
            }
            *job
        };
        POOL.in_order([0, 1, 2], work, |job, result| taken.push((*job, result.unwrap()))).unwrap();
        assert_eq!(taken, [(0, 0), (1, 1), (2, 2)]);
    }
}
