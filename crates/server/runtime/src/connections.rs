//! The open sockets. Each has a waker of its own, so a turn touches only those with news.

use std::mem;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Wake, Waker};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::halt::halt_if_panicked;
use crate::handler::{ConnectionHandler, ConnectionKey};

const READ_LEN: usize = 64 * 1024;
/// One connection may bring this much in a turn, so that it cannot hold up the others.
const READ_LEN_PER_TURN: usize = 4 * READ_LEN;

pub(crate) struct Connections<I, S> {
    /// The index is `ConnectionKey::slot`.
    table: Vec<Option<Connection<I, S>>>,
    ready: Arc<Ready<I>>,
    /// These sockets are not to be read for now.
    held_back: Vec<I>,
    /// These sockets were full and may have room now.
    unblocked: Vec<I>,
    batch: Vec<I>,
    buffer: Vec<u8>,
}

struct Connection<I, S> {
    id: I,
    stream: S,
    waker: Waker,
    input_ended: bool,
    output_blocked: bool,
}

struct Ready<I>(Mutex<ReadyList<I>>);

struct ReadyList<I> {
    ids: Vec<I>,
    main_loop: Option<Waker>,
}

impl<I> Ready<I> {
    fn lock(&self) -> MutexGuard<'_, ReadyList<I>> {
        self.0.lock().expect("nothing panics with the list locked")
    }
}

struct ConnectionWaker<I> {
    id: I,
    ready: Arc<Ready<I>>,
}

impl<I: ConnectionKey> Wake for ConnectionWaker<I> {
    fn wake(self: Arc<Self>) {
        let mut ready = self.ready.lock();
        ready.ids.push(self.id);
        if let Some(main_loop) = ready.main_loop.take() {
            main_loop.wake();
        }
    }
}

impl<I, S> Default for Connections<I, S> {
    fn default() -> Self {
        Self {
            table: Vec::new(),
            ready: Arc::new(Ready(Mutex::new(ReadyList { ids: Vec::new(), main_loop: None }))),
            held_back: Vec::new(),
            unblocked: Vec::new(),
            batch: Vec::new(),
            buffer: vec![0; READ_LEN],
        }
    }
}

impl<I: ConnectionKey, S: AsyncRead + AsyncWrite + Unpin> Connections<I, S> {
    pub(crate) fn open(&mut self, id: I, stream: S) {
        let waker = Waker::from(Arc::new(ConnectionWaker { id, ready: self.ready.clone() }));
        waker.wake_by_ref();
        if self.table.len() <= id.slot() {
            self.table.resize_with(id.slot() + 1, || None);
        }
        self.table[id.slot()] =
            Some(Connection { id, stream, waker, input_ended: false, output_blocked: false });
    }

    /// A connection that could not be dialled was never open.
    pub(crate) fn close(&mut self, id: I) {
        self.table.get_mut(id.slot()).map(Option::take);
        self.held_back.retain(|held| *held != id);
    }

    pub(crate) fn any_ready(&self) -> bool {
        !self.ready.lock().ids.is_empty()
    }

    /// Passes on what has arrived. Returns whether any connection had news.
    pub(crate) fn read(
        &mut self,
        cx: &Context<'_>,
        handler: &mut impl ConnectionHandler<I>,
    ) -> bool {
        self.batch.extend(self.held_back.extract_if(.., |id| handler.wants_input(*id)));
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
            if handler.wants_input(id) {
                connection.read(&mut self.buffer, handler);
            } else {
                self.held_back.push(id);
            }
        }
        true
    }

    pub(crate) fn write(&mut self, handler: &mut impl ConnectionHandler<I>) {
        while let Some(id) = self.unblocked.pop().or_else(|| handler.poll_writable()) {
            if let Some(connection) = find(&mut self.table, id).filter(|each| !each.output_blocked)
            {
                connection.write(handler);
            }
        }
    }
}

fn find<I: ConnectionKey, S>(
    table: &mut [Option<Connection<I, S>>],
    id: I,
) -> Option<&mut Connection<I, S>> {
    table.get_mut(id.slot())?.as_mut().filter(|connection| connection.id == id)
}

impl<I: ConnectionKey, S: AsyncRead + AsyncWrite + Unpin> Connection<I, S> {
    fn read(&mut self, buffer: &mut [u8], handler: &mut impl ConnectionHandler<I>) {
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
                    handler.received(self.id, buffer.filled());
                }
                Poll::Ready(_) => {
                    self.input_ended = true;
                    handler.input_ended(self.id);
                }
            }
        }
    }

    fn write(&mut self, handler: &mut impl ConnectionHandler<I>) {
        while let bytes @ [_, ..] = handler.output(self.id) {
            halt_if_panicked();
            match Pin::new(&mut self.stream)
                .poll_write(&mut Context::from_waker(&self.waker), bytes)
            {
                Poll::Ready(Ok(sent @ 1..)) => handler.sent(self.id, sent),
                Poll::Ready(_) => return handler.output_failed(self.id),
                Poll::Pending => {
                    self.output_blocked = true;
                    return;
                }
            }
        }
    }
}
