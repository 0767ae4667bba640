//! The node's open files, and its jobs in the foreground and in the background.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::{Context, Poll};

use lastwrite_node::{Job, JobId, JobResult, Step};
use tokio::sync::{Mutex, mpsc};

use crate::machine::{Disk, Machine};
use crate::steps::{Cancelled, Files, Worker};

type Finished = (JobId, JobResult);

pub(crate) struct Jobs<M: Disk> {
    files: Files<M>,
    running: BTreeMap<JobId, Arc<Cancelled>>,
    results: (mpsc::UnboundedSender<Finished>, mpsc::UnboundedReceiver<Finished>),
}

impl<M: Disk> Default for Jobs<M> {
    fn default() -> Self {
        Self {
            files: Files::<M>::new(),
            running: BTreeMap::new(),
            results: mpsc::unbounded_channel(),
        }
    }
}

impl<M: Machine> Jobs<M> {
    pub(crate) async fn run(&mut self, job: Job, machine: &M) -> JobResult {
        let mut worker =
            Worker { machine, files: self.lend_files(&job), cancelled: &Mutex::new(false) };
        let result = worker.run(job).await;
        if result.is_ok() {
            self.files.extend(worker.files);
        }
        result
    }

    pub(crate) fn spawn(&mut self, job: Job, machine: &M) {
        let cancelled = self.running.entry(job.id).or_default().clone();
        let (files, results) = (self.lend_files(&job), self.results.0.clone());
        machine.spawn(Task { job, files, cancelled, results });
    }

    pub(crate) async fn cancel(&mut self, id: JobId) {
        if let Some(cancelled) = self.running.remove(&id) {
            *cancelled.lock().await = true;
        }
    }

    pub(crate) fn poll_results(&mut self, cx: &mut Context<'_>, results: &mut Vec<Finished>) {
        while let Poll::Ready(Some((id, result))) = self.results.1.poll_recv(cx) {
            self.running.remove(&id);
            results.push((id, result));
        }
    }

    /// A job has handles of its own, so closing a file cannot pull it from under another job.
    fn lend_files(&mut self, job: &Job) -> Files<M> {
        let used = job.steps.iter().chain(&job.undo).flat_map(Step::files);
        let lent = used.filter_map(|id| Some((id, self.files.get(&id)?.clone()))).collect();
        for step in &job.steps {
            if let Step::Close(id) = step {
                self.files.remove(id);
            }
        }
        lent
    }
}

/// Background work, on its way to a thread or a simulated one.
pub struct Task<M: Disk> {
    job: Job,
    files: Files<M>,
    cancelled: Arc<Cancelled>,
    results: mpsc::UnboundedSender<Finished>,
}

impl<M: Machine> Task<M> {
    pub async fn run(self, machine: &M) {
        let id = self.job.id;
        let result =
            Worker { machine, files: self.files, cancelled: &self.cancelled }.run(self.job).await;
        // The main loop has ended if nobody listens.
        let _ = self.results.send((id, result));
    }
}
