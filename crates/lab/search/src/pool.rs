//! Runs side by side, of which any may panic or never end without harm to the others.

#![expect(clippy::disallowed_methods, reason = "it limits real time")]

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use lastwrite_sim::{Options, panic_message};

const POLL_PERIOD: Duration = Duration::from_millis(50);

/// Whoever waits for the runs.
pub trait Supervisor {
    /// Once this is true, the runs under way are dropped and no more begin.
    fn is_interrupted(&self) -> bool;
    /// `done` of `total` parts of an activity are over.
    fn progress(&self, activity: &str, done: u64, total: u64);
}

#[derive(Clone, Copy)]
pub struct Pool<'a> {
    pub threads: usize,
    /// How long one run may take.
    pub patience: Duration,
    pub supervisor: &'a dyn Supervisor,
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

    fn pull(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
    }
}

impl Pool<'_> {
    /// Hands each result to `take` as it comes. An error says why the job gave none.
    pub(crate) fn run<T: Send + 'static>(
        &self,
        jobs: impl IntoIterator<Item = u64>,
        work: impl Fn(u64, &CancelToken) -> Result<T, String> + Send + Sync + 'static,
        mut take: impl FnMut(u64, Result<T, String>) -> ControlFlow<()>,
    ) {
        let (mut jobs, work) = (jobs.into_iter().fuse(), Arc::new(work));
        let (sender, receiver) = mpsc::channel();
        let mut running = BTreeMap::<u64, (Instant, CancelToken)>::new();
        while !self.supervisor.is_interrupted() {
            while running.len() < self.threads
                && let Some(job) = jobs.next()
            {
                let (work, sender, token) = (work.clone(), sender.clone(), CancelToken::default());
                running.insert(job, (Instant::now(), token.clone()));
                // A thread for each job, since one that is stuck can only be left behind.
                std::thread::spawn(move || {
                    let result = catch_unwind(AssertUnwindSafe(|| work(job, &token)));
                    let panicked =
                        |panic: Box<_>| format!("it panicked: {}", panic_message(&*panic));
                    let _ = sender.send((job, result.map_err(panicked).flatten()));
                });
            }
            // A run that waits for memory has not begun to use its time.
            for (since, _) in running.values_mut().filter(|it| it.1.queued.load(Ordering::Relaxed))
            {
                *since = Instant::now();
            }
            let Some((&oldest, (since, _))) = running.iter().min_by_key(|(_, it)| it.0) else {
                break;
            };
            let (job, result) = if since.elapsed() > self.patience {
                let overdue = (oldest, Err(format!("it had not ended after {:?}", self.patience)));
                receiver.try_recv().unwrap_or(overdue)
            } else if let Ok(finished) = receiver.recv_timeout(POLL_PERIOD) {
                finished
            } else {
                continue;
            };
            if let Some((_, token)) = running.remove(&job) {
                token.pull();
                if take(job, result).is_break() {
                    break;
                }
            }
        }
        running.values().for_each(|(_, token)| token.pull());
    }

    /// The results in the order of the items, or `None` after an interruption.
    pub fn map<I: Send + Sync + 'static, T: Send + 'static>(
        &self,
        activity: &str,
        items: Vec<I>,
        work: impl Fn(&I, &CancelToken) -> Result<T, String> + Send + Sync + 'static,
    ) -> Option<Vec<Result<T, String>>> {
        let (total, mut results) = (items.len() as u64, BTreeMap::new());
        let work = move |job, token: &CancelToken| work(&items[job as usize], token);
        self.run(0..total, work, |job, result| {
            results.insert(job, result);
            self.supervisor.progress(activity, results.len() as u64, total);
            ControlFlow::Continue(())
        });
        (results.len() as u64 == total).then(|| results.into_values().collect())
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    struct Absent;

    impl Supervisor for Absent {
        fn is_interrupted(&self) -> bool {
            false
        }

        fn progress(&self, _: &str, _: u64, _: u64) {}
    }

    pub(crate) const POOL: Pool<'_> =
        Pool { threads: 2, patience: Duration::from_mins(5), supervisor: &Absent };

    #[test]
    fn a_job_that_panics_or_never_ends_leaves_the_others_alone() {
        let pool = Pool { patience: Duration::from_secs(1), ..POOL };
        let results = pool.map("", vec![0, 1, 2, 3], |job, _| match job {
            0 => loop {
                std::thread::park();
            },
            1 => panic!("job {job}"),
            _ => Ok(*job),
        });
        let failures = ["it had not ended after 1s", "it panicked: job 1"];
        let expected = failures.map(|why| Err(why.to_owned())).into_iter().chain([Ok(2), Ok(3)]);
        assert_eq!(results.unwrap(), expected.collect::<Vec<_>>());
    }
}
