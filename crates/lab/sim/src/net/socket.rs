//! One end of a TCP connection: the kernel's record of it, and the stream that a program holds.

use std::cell::{RefCell, RefMut};
use std::io;
use std::pin::Pin;
use std::rc::{Rc, Weak};
use std::task::{Context, Poll, Waker, ready};

use lastwrite_foreign::Readiness;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use turmoil::net::TcpStream;

use super::link::Payload;
use super::timers::Stall;
use super::{InterfaceId, Network};
use crate::clock::SimTime;
use crate::gate::Gate;

/// The bytes that so many marks stand for fill a connection's buffers.
const MARKS_IN_WINDOW: usize = 3;

#[derive(Default)]
struct Side {
    /// The peer has written this many bytes that this side has not read, wherever they are.
    unread: usize,
    /// This many of those have arrived.
    readable: usize,
    /// Each mark of a dataset among the unread bytes ends after so many of them.
    marks: Vec<usize>,
    got_fin: bool,
    /// The kernel has ended the connection: a reset came, or it gave up.
    got_reset: bool,
    closed: bool,
    lost_power: bool,
    last_received: SimTime,
    /// This concerns the bytes that this side sends.
    stall: Option<Stall>,
    reader: Option<Waker>,
    writer: Option<Waker>,
}

pub(super) struct Connection {
    endpoints: [InterfaceId; 2],
    sides: [RefCell<Side>; 2],
}

impl Connection {
    pub(super) fn new(caller: InterfaceId, callee: InterfaceId) -> Rc<Self> {
        Rc::new(Self { endpoints: [caller, callee], sides: Default::default() })
    }

    pub(super) fn ends(self: &Rc<Self>) -> [End; 2] {
        [0, 1].map(|index| End { connection: self.clone(), index })
    }
}

#[derive(Clone)]
pub(super) struct End {
    connection: Rc<Connection>,
    index: usize,
}

pub(super) struct WeakEnd {
    connection: Weak<Connection>,
    index: usize,
}

impl WeakEnd {
    pub(super) fn upgrade(&self) -> Option<End> {
        Some(End { connection: self.connection.upgrade()?, index: self.index })
    }
}

impl End {
    pub(super) fn downgrade(&self) -> WeakEnd {
        WeakEnd { connection: Rc::downgrade(&self.connection), index: self.index }
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.connection, &other.connection) && self.index == other.index
    }

    pub(super) fn peer(&self) -> Self {
        Self { connection: self.connection.clone(), index: 1 - self.index }
    }

    pub(super) fn endpoint(&self) -> InterfaceId {
        self.connection.endpoints[self.index]
    }

    pub(super) fn is_closed(&self) -> bool {
        self.side().closed
    }

    /// Returns whether its kernel still has the connection, which can outlast the process's close.
    pub(super) fn can_send(&self) -> bool {
        let side = self.side();
        !side.got_reset && !side.lost_power
    }

    /// Returns whether bytes that arrive here are answered by a reset.
    pub(super) fn is_gone(&self) -> bool {
        self.is_closed() || !self.can_send()
    }

    pub(super) fn lose_power(&self) {
        let mut side = self.side();
        (side.lost_power, side.stall) = (true, None);
    }

    pub(super) fn has_unread(&self) -> bool {
        self.side().unread > 0
    }

    pub(super) fn last_received(&self) -> SimTime {
        self.side().last_received
    }

    pub(super) fn set_last_received(&self, at: SimTime) {
        self.side().last_received = at;
    }

    pub(super) fn stall(&self) -> RefMut<'_, Option<Stall>> {
        RefMut::map(self.side(), |side| &mut side.stall)
    }

    /// Keeps a payload for the retransmission that this end waits for.
    pub(super) fn hold(&self, payload: Payload) {
        self.stall().iter_mut().for_each(|stall| stall.held.push_back(payload));
    }

    fn side(&self) -> RefMut<'_, Side> {
        self.connection.sides[self.index].borrow_mut()
    }

    pub(super) fn receive(&self, payload: Payload) {
        let mut side = self.side();
        match payload {
            _ if side.got_reset => return,
            Payload::Bulk(_) => return,
            Payload::Bytes(len) => side.readable += len,
            Payload::Fin => side.got_fin = true,
            Payload::Reset => {
                (side.got_reset, side.stall) = (true, None);
                wake(&mut side.writer);
            }
        }
        wake(&mut side.reader);
    }
}

fn wake(waiter: &mut Option<Waker>) {
    if let Some(waker) = waiter.take() {
        waker.wake();
    }
}

/// turmoil's stream carries the bytes at once; the links decide when the reader may have them.
pub(crate) struct Stream {
    end: End,
    transport: TcpStream,
    network: Rc<Network>,
    gate: Rc<Gate>,
    sent_fin: bool,
}

impl Stream {
    pub(super) fn new(
        end: End,
        transport: TcpStream,
        network: Rc<Network>,
        gate: Rc<Gate>,
    ) -> Self {
        network.start_keepalive(&end);
        Self { end, transport, network, gate, sent_fin: false }
    }

    fn is_broken(&self) -> bool {
        self.sent_fin || self.end.side().got_reset
    }

    fn room(&self) -> usize {
        if self.end.peer().side().marks.len() >= MARKS_IN_WINDOW {
            return 0;
        }
        self.network.link_from(&self.end).window.saturating_sub(self.end.peer().side().unread)
    }

    fn send_fin(&mut self) {
        if !std::mem::replace(&mut self.sent_fin, true) {
            self.network.send(&self.end, Payload::Fin);
        }
    }

    /// Moves bytes that have arrived from the transport to `buffer`, and counts them.
    fn read_transport(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> io::Result<usize> {
        let readable = self.end.side().readable;
        let mut room =
            ReadBuf::new(buffer.initialize_unfilled_to(readable.min(buffer.remaining())));
        while room.remaining() > 0 {
            let before = room.remaining();
            match Pin::new(&mut self.transport).poll_read(cx, &mut room)? {
                Poll::Ready(()) => assert!(room.remaining() < before, "the transport lost bytes"),
                Poll::Pending => break,
            }
        }
        let len = room.filled().len();
        buffer.advance(len);
        Ok(len)
    }
}

impl AsyncRead for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let mut side = self.end.side();
        match side.readable {
            _ if buffer.remaining() == 0 => return Poll::Ready(Ok(())),
            0 if side.got_fin => return Poll::Ready(Ok(())),
            0 if side.got_reset => return Poll::Ready(Err(io::ErrorKind::ConnectionReset.into())),
            0 => {
                side.reader = Some(cx.waker().clone());
                return Poll::Pending;
            }
            _ => drop(side),
        }
        let len = self.read_transport(cx, buffer)?;
        if len == 0 {
            self.network.clock.wake_next_turn(cx.waker());
            return Poll::Pending;
        }
        let mut side = self.end.side();
        side.readable -= len;
        side.unread -= len;
        side.marks.retain(|end| *end > len);
        side.marks.iter_mut().for_each(|end| *end -= len);
        if let Some(writer) = self.end.peer().side().writer.take() {
            self.network.clock.wake_next_turn(&writer);
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        // The task that stopped at a crash point may go on to poll its connections.
        ready!(self.gate.poll_open(cx));
        ready!(self.poll_writable(cx));
        if self.is_broken() {
            return Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()));
        }
        let (peer, len) = (self.end.peer(), bytes.len().min(self.room()));
        let mark = self.network.marks_in(&bytes[..len]).next();
        let len = mark.unwrap_or(len);
        if let Some(end) = mark {
            let unread = peer.side().unread;
            peer.side().marks.push(unread + end);
            self.network.send(&self.end, Payload::Bulk(self.network.bytes_per_mark()));
        }
        // The transport breaks the moment the peer is gone, but the writer must not know before a
        // reset has come back over the link.
        if !peer.is_closed() {
            self.transport.try_write(&bytes[..len])?;
        }
        peer.side().unread += len;
        self.network.send_bytes(&self.end, &bytes[..len]);
        Poll::Ready(Ok(len))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.send_fin();
        Poll::Ready(Ok(()))
    }
}

impl Readiness for Stream {
    fn poll_readable(&self, cx: &mut Context<'_>) -> Poll<()> {
        let mut side = self.end.side();
        if side.readable > 0 || side.got_fin || side.got_reset {
            return Poll::Ready(());
        }
        side.reader = Some(cx.waker().clone());
        Poll::Pending
    }

    fn poll_writable(&self, cx: &mut Context<'_>) -> Poll<()> {
        if self.is_broken() || self.room() > 0 {
            return Poll::Ready(());
        }
        self.end.side().writer = Some(cx.waker().clone());
        Poll::Pending
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.end.side().closed = true;
        if self.end.side().readable > 0 && self.end.can_send() {
            self.network.send(&self.end, Payload::Reset);
        } else {
            self.send_fin();
        }
    }
}
