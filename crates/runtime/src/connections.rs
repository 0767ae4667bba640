//! The open sockets. Each has a waker of its own, so a turn touches only those with news.

use std::mem;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Wake, Waker};

use lastwrite_node::{ClientId, Node};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

const READ_LEN: usize = 64 * 1024;
/// What one connection may bring in a turn, so that it cannot hold up the others.
const READ_LEN_PER_TURN: usize = 4 * READ_LEN;

pub(crate) struct Connections<S> {
    /// By `ClientId::slot`.
    table: Vec<Option<Connection<S>>>,
    ready: Arc<Ready>,
    /// Those whose sockets the node does not want read for now.
    held_back: Vec<ClientId>,
    /// Those whose sockets were full and may have room now.
    unblocked: Vec<ClientId>,
    batch: Vec<ClientId>,
    buffer: Vec<u8>,
}

struct Connection<S> {
    id: ClientId,
    stream: S,
    waker: Waker,
    input_ended: bool,
    output_blocked: bool,
}

#[derive(Default)]
struct Ready(Mutex<ReadyList>);

#[derive(Default)]
struct ReadyList {
    ids: Vec<ClientId>,
    main_loop: Option<Waker>,
}

impl Ready {
    fn lock(&self) -> MutexGuard<'_, ReadyList> {
        self.0.lock().expect("nothing panics with the list locked")
    }
}

struct Bell {
    id: ClientId,
    ready: Arc<Ready>,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        let mut ready = self.ready.lock();
        ready.ids.push(self.id);
        if let Some(main_loop) = ready.main_loop.take() {
            main_loop.wake();
        }
    }
}

impl<S> Default for Connections<S> {
    fn default() -> Self {
        Self {
            table: Vec::new(),
            ready: Arc::default(),
            held_back: Vec::new(),
            unblocked: Vec::new(),
            batch: Vec::new(),
            buffer: vec![0; READ_LEN],
        }
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Connections<S> {
    pub(crate) fn open(&mut self, id: ClientId, stream: S) {
        let waker = Waker::from(Arc::new(Bell { id, ready: self.ready.clone() }));
        waker.wake_by_ref();
        if self.table.len() <= id.slot() {
            self.table.resize_with(id.slot() + 1, || None);
        }
        self.table[id.slot()] =
            Some(Connection { id, stream, waker, input_ended: false, output_blocked: false });
    }

    pub(crate) fn close(&mut self, id: ClientId) {
        self.table[id.slot()] = None;
    }

    pub(crate) fn any_ready(&self) -> bool {
        !self.ready.lock().ids.is_empty()
    }

    /// Passes on what has arrived. Returns whether any connection had news.
    pub(crate) fn read(&mut self, cx: &Context<'_>, node: &mut Node) -> bool {
        self.batch.extend(self.held_back.extract_if(.., |id| node.wants_input(*id)));
        let mut ready = self.ready.lock();
        self.batch.append(&mut ready.ids);
        if self.batch.is_empty() {
            ready.main_loop = Some(cx.waker().clone());
            return false;
        }
        drop(ready);
        for id in self.batch.drain(..) {
            let Some(connection) = find(&mut self.table, id) else { continue };
            if mem::take(&mut connection.output_blocked) {
                self.unblocked.push(id);
            }
            if node.wants_input(id) {
                connection.read(&mut self.buffer, node);
            } else {
                self.held_back.push(id);
            }
        }
        true
    }

    pub(crate) fn write(&mut self, node: &mut Node) {
        while let Some(id) = self.unblocked.pop().or_else(|| node.poll_writable()) {
            if let Some(connection) = find(&mut self.table, id).filter(|each| !each.output_blocked)
            {
                connection.write(node);
            }
        }
    }
}

fn find<S>(table: &mut [Option<Connection<S>>], id: ClientId) -> Option<&mut Connection<S>> {
    table.get_mut(id.slot())?.as_mut().filter(|connection| connection.id == id)
}

impl<S: AsyncRead + AsyncWrite + Unpin> Connection<S> {
    fn read(&mut self, buffer: &mut [u8], node: &mut Node) {
        let mut total = 0;
        while !self.input_ended {
            if total >= READ_LEN_PER_TURN {
                return self.waker.wake_by_ref();
            }
            let mut buffer = ReadBuf::new(buffer);
            match Pin::new(&mut self.stream)
                .poll_read(&mut Context::from_waker(&self.waker), &mut buffer)
            {
                Poll::Pending => return,
                Poll::Ready(Ok(())) if !buffer.filled().is_empty() => {
                    total += buffer.filled().len();
                    node.received(self.id, buffer.filled());
                }
                Poll::Ready(_) => {
                    self.input_ended = true;
                    node.input_ended(self.id);
                }
            }
        }
    }

    fn write(&mut self, node: &mut Node) {
        while let bytes @ [_, ..] = node.output(self.id) {
            match Pin::new(&mut self.stream)
                .poll_write(&mut Context::from_waker(&self.waker), bytes)
            {
                Poll::Ready(Ok(sent @ 1..)) => node.sent(self.id, sent),
                Poll::Ready(_) => return node.output_failed(self.id),
                Poll::Pending => {
                    self.output_blocked = true;
                    return;
                }
            }
        }
    }
}
