//! Holds a whole process still: at a crash point, or for good just before its end.

use std::sync::{Condvar, Mutex, MutexGuard};

use lastwrite_base::CrashPoint;
use tokio::sync::oneshot;

#[derive(Default)]
pub(crate) struct Gate {
    state: Mutex<State>,
    released: Condvar,
}

#[derive(Default)]
struct State {
    armed: Vec<(CrashPoint, oneshot::Sender<()>)>,
    held_at: Option<CrashPoint>,
    ending: bool,
}

impl State {
    fn is_open(&self) -> bool {
        !self.ending && self.held_at.is_none()
    }
}

impl Gate {
    /// The receiver hears when the process is held at `point`. Dropping it disarms the point.
    pub(crate) fn arm(&self, point: CrashPoint) -> oneshot::Receiver<()> {
        let (sender, receiver) = oneshot::channel();
        let mut state = self.state();
        state.armed.retain(|(_, sender)| !sender.is_closed());
        state.armed.push((point, sender));
        receiver
    }

    /// Blocks the calling thread for as long as the process is held.
    pub(crate) fn pass(&self) {
        drop(self.wait());
    }

    pub(crate) fn reach(&self, point: CrashPoint) {
        let mut state = self.wait();
        let waiting = state.armed.extract_if(.., |(armed, _)| *armed == point);
        if waiting.filter_map(|(_, sender)| sender.send(()).ok()).count() > 0 {
            state.held_at = Some(point);
        }
        drop(state);
        self.pass();
    }

    pub(crate) fn is_open(&self) -> bool {
        self.state().is_open()
    }

    pub(crate) fn held_at(&self) -> Option<CrashPoint> {
        self.state().held_at
    }

    /// Returns whether the process was held at a crash point.
    pub(crate) fn release(&self) -> bool {
        let was_held = self.state().held_at.take().is_some();
        self.released.notify_all();
        was_held
    }

    pub(crate) fn close_permanently(&self) {
        self.state().ending = true;
    }

    fn wait(&self) -> MutexGuard<'_, State> {
        let is_closed = |state: &mut State| !state.is_open();
        self.released.wait_while(self.state(), is_closed).expect("a panic ends the process")
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("a panic ends the process")
    }
}
