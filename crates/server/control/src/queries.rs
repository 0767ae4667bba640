//! How the control plane's thread asks the node, which answers between its turns.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::task::{Context, Poll};
use std::time::Duration;

use lastwrite_node::Node;
use tokio::sync::{mpsc, oneshot};

const MAX_WAITING: usize = 64;
const REPLY_TIMEOUT: Duration = Duration::from_secs(1);

type Query = Box<dyn FnOnce(&Node) + Send>;

pub(crate) struct NodeQueries {
    sender: mpsc::Sender<Query>,
    receiver: Mutex<mpsc::Receiver<Query>>,
    /// This stays false on a Sentinel.
    pub(crate) has_node: AtomicBool,
}

impl NodeQueries {
    pub(crate) fn new() -> Self {
        let (sender, receiver) = mpsc::channel(MAX_WAITING);
        Self { sender, receiver: Mutex::new(receiver), has_node: AtomicBool::new(false) }
    }

    /// Returns `None` if the node does not answer in time.
    pub(crate) async fn ask<T: Send + 'static>(&self, query: fn(&Node) -> T) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        let query = move |node: &Node| {
            if !reply.is_closed() {
                let _ = reply.send(query(node));
            }
        };
        let asking = async {
            self.sender.send(Box::new(query)).await.ok()?;
            answer.await.ok()
        };
        tokio::time::timeout(REPLY_TIMEOUT, asking).await.ok()?
    }

    /// Answers one at a time, so that no flood of questions keeps the node from its clients.
    pub(crate) fn answer(&self, node: &Node, cx: &mut Context<'_>) {
        let next = self.receiver.lock().expect("a panic ends the process").poll_recv(cx);
        if let Poll::Ready(Some(query)) = next {
            query(node);
            cx.waker().wake_by_ref();
        }
    }
}
