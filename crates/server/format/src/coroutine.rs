//! Lets encoders and decoders be straight-line code that stops wherever a block of bytes ends.
//!
//! They are `async` functions, but nothing here waits for anything: the caller resumes them by hand.

use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

/// A function under way, which exchanges an `M` with its caller at every stop.
pub(crate) struct Coroutine<M, T> {
    future: Pin<Box<dyn Future<Output = T> + Send>>,
    mailbox: Mailbox<M>,
}

/// Where a coroutine and its caller leave things for each other.
pub(crate) struct Mailbox<M>(Arc<Mutex<M>>);

impl<M> Mailbox<M> {
    pub(crate) fn swap(&self, message: &mut M) {
        std::mem::swap(message, &mut self.0.lock().expect("a swap cannot panic"));
    }

    /// Hands `message` to the caller, and replaces it with the one the caller resumes with.
    pub(crate) async fn exchange(&self, message: &mut M) {
        self.swap(message);
        let mut has_stopped = false;
        std::future::poll_fn(|_| match std::mem::replace(&mut has_stopped, true) {
            true => Poll::Ready(()),
            false => Poll::Pending,
        })
        .await;
        self.swap(message);
    }
}

impl<M: Default, T> Coroutine<M, T> {
    pub(crate) fn new<F>(start: impl FnOnce(Mailbox<M>) -> F) -> Self
    where
        F: Future<Output = T> + Send + 'static,
    {
        let mailbox = Mailbox(Arc::default());
        Self { future: Box::pin(start(Mailbox(mailbox.0.clone()))), mailbox }
    }

    /// Runs to the next stop, or to the end. After the end, it must not be resumed.
    pub(crate) fn resume(&mut self, message: &mut M) -> Option<T> {
        self.mailbox.swap(message);
        let result = poll(self.future.as_mut());
        self.mailbox.swap(message);
        result
    }
}

/// Runs a function that has no mailbox, and so never stops.
pub(crate) fn run_to_end<T>(future: impl Future<Output = T>) -> T {
    poll(pin!(future)).expect("only a mailbox stops a function")
}

fn poll<T>(future: Pin<&mut (impl Future<Output = T> + ?Sized)>) -> Option<T> {
    match future.poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => Some(result),
        Poll::Pending => None,
    }
}
