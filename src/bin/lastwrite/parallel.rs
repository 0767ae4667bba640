//! Work that goes on side by side, and is reported in the order given.

use std::sync::mpsc;

use rayon::ThreadPoolBuilder;

use crate::failure::Failure;

/// Real runs mostly wait.
const REAL_RUNS_PER_CORE: usize = 8;

/// Or `RAYON_NUM_THREADS`.
pub(crate) fn cores() -> usize {
    rayon::current_num_threads()
}

/// Each holds some dozens of files open, of the 1024 that a process usually may.
pub(crate) fn real_runs() -> usize {
    (cores() * REAL_RUNS_PER_CORE).min(16)
}

/// Each result goes to `take` as soon as it and all before it are there.
pub(crate) fn in_order<'a, I: Sync, O: Send>(
    threads: usize,
    items: &'a [I],
    work: impl Fn(&'a I) -> O + Sync,
    take: impl FnMut(O) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let pool = ThreadPoolBuilder::new().num_threads(threads.min(items.len()).max(1)).build();
    let work = &work;
    pool.map_err(|error| Failure::Resources(std::io::Error::other(error)))?.in_place_scope_fifo(
        |scope| {
            let start = |item| {
                let (sender, receiver) = mpsc::channel();
                scope.spawn_fifo(move |_| drop(sender.send(work(item))));
                receiver
            };
            let pending: Vec<_> = items.iter().map(start).collect();
            pending.into_iter().flatten().try_for_each(take)
        },
    )
}
