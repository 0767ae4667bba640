//! How the control plane's thread asks the node, which answers between its turns.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;

use lastwrite_node::Node;
use tokio::sync::{mpsc, oneshot};

const MAX_WAITING: usize = 64;
const PATIENCE: Duration = Duration::from_secs(1);

type Question = Box<dyn FnOnce(&Node) + Send>;

pub(crate) struct Questions {
    sender: mpsc::Sender<Question>,
    receiver: Mutex<mpsc::Receiver<Question>>,
    has_node: AtomicBool,
}

impl Questions {
    pub(crate) fn new() -> Self {
        let (sender, receiver) = mpsc::channel(MAX_WAITING);
        Self { sender, receiver: Mutex::new(receiver), has_node: AtomicBool::new(false) }
    }

    pub(crate) fn expect_node(&self) {
        self.has_node.store(true, Relaxed);
    }

    /// False on a Sentinel.
    pub(crate) fn has_node(&self) -> bool {
        self.has_node.load(Relaxed)
    }

    /// `None` if the node does not answer in time.
    pub(crate) async fn ask<T: Send + 'static>(&self, question: fn(&Node) -> T) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        let question = move |node: &Node| {
            if !reply.is_closed() {
                let _ = reply.send(question(node));
            }
        };
        let asking = async {
            self.sender.send(Box::new(question)).await.ok()?;
            answer.await.ok()
        };
        tokio::time::timeout(PATIENCE, asking).await.ok()?
    }

    /// Answers one at a time, so that no flood of questions keeps the node from its clients.
    pub(crate) fn answer(&self, node: &Node, cx: &mut Context<'_>) {
        let next = self.receiver.lock().expect("a panic ends the process").poll_recv(cx);
        if let Poll::Ready(Some(question)) = next {
            question(node);
            cx.waker().wake_by_ref();
        }
    }
}
