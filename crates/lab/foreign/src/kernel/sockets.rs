//! TCP over IPv4, on the simulated links. There is no other kind of socket.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use lastwrite_runtime::Net;
use libc::{POLLERR, POLLHUP, POLLIN, POLLOUT};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::descriptor::Object;
use super::{Failure, Kernel, Result, Thread, errno};
use crate::{Activity, Computer, Readiness, SocketId};

/// A connection's buffer holds more, but a read clears all that it asks for first.
const LONGEST_RECEIVE: usize = 64 << 10;

type Connection<C> = lastwrite_runtime::Socket<<C as Net>::Stream>;
type Handshake<C> = LocalBoxFuture<'static, io::Result<Connection<C>>>;

pub(super) struct Socket<C: Computer> {
    pub(super) id: SocketId,
    state: RefCell<State<C>>,
    receive_timeout: Cell<Option<Duration>>,
    send_timeout: Cell<Option<Duration>>,
}

enum State<C: Computer> {
    Unconnected {
        port: u16,
    },
    Listening(Handshake<C>),
    /// It listens, and this connection is the next to be accepted.
    Called(Connection<C>),
    Connecting(Handshake<C>),
    Connected(Connection<C>),
    /// The number is that of the error which has yet to be reported, or zero.
    Closed(i32),
}

impl<C: Computer> Socket<C> {
    pub(super) fn timeout(&self, event: i16) -> Option<Duration> {
        if event == POLLIN { self.receive_timeout.get() } else { self.send_timeout.get() }
    }

    /// Returns whether a handshake is still going on.
    fn advance(&self, cx: &mut Context<'_>) -> bool {
        let state = &mut *self.state.borrow_mut();
        let is_listening = matches!(state, State::Listening(_));
        let (State::Listening(handshake) | State::Connecting(handshake)) = state else {
            return false;
        };
        *state = match handshake.as_mut().poll(cx) {
            Poll::Pending => return true,
            Poll::Ready(Ok(connection)) if is_listening => State::Called(connection),
            Poll::Ready(Ok(connection)) => State::Connected(connection),
            Poll::Ready(Err(error)) => State::Closed(number_of(&error)),
        };
        false
    }

    pub(super) fn poll_events(&self, wanted: i16, cx: &mut Context<'_>) -> i16 {
        self.advance(cx);
        match &*self.state.borrow() {
            State::Listening(_) | State::Connecting(_) => 0,
            State::Called(_) => POLLIN,
            State::Connected(Connection::<C> { stream, .. }) => {
                let readable = wanted & POLLIN != 0 && stream.poll_readable(cx).is_ready();
                let writable = wanted & POLLOUT != 0 && stream.poll_writable(cx).is_ready();
                (i16::from(readable) * POLLIN) | (i16::from(writable) * POLLOUT)
            }
            State::Unconnected { .. } | State::Closed(0) => POLLIN | POLLOUT | POLLHUP,
            State::Closed(_) => POLLIN | POLLOUT | POLLHUP | POLLERR,
        }
    }

    /// Returns `None` if there is no connection, and no error to report.
    async fn transfer<T>(
        &self,
        mut poll: impl FnMut(Pin<&mut C::Stream>, &mut Context<'_>) -> Poll<io::Result<T>>,
    ) -> Result<Option<T>> {
        let result = poll_fn(|cx| match &mut *self.state.borrow_mut() {
            State::Connected(it) => {
                poll(Pin::new(&mut it.stream), cx).map_ok(Some).map_err(|it| number_of(&it))
            }
            State::Closed(number @ 1..) => Poll::Ready(Err(std::mem::take(number))),
            _ => Poll::Ready(Ok(None)),
        });
        result.await.map_err(Failure::Errno)
    }
}

impl<C: Computer> Kernel<C> {
    pub(super) fn poll_handshakes(&self, cx: &mut Context<'_>) {
        self.connecting.borrow_mut().retain(|description| {
            description.upgrade().is_some_and(|description| match &description.object {
                Object::Socket(socket) => socket.advance(cx),
                _ => false,
            })
        });
    }

    fn new_socket(&self, state: State<C>) -> Socket<C> {
        self.last_socket.update(|last| last + 1);
        let (id, (receive_timeout, send_timeout)) =
            (SocketId(self.last_socket.get()), Default::default());
        Socket { id, state: state.into(), receive_timeout, send_timeout }
    }

    fn listening(&self, port: u16) -> State<C> {
        State::Listening(Box::pin(self.computer.accept_at(port).map(Ok)))
    }
}

impl<C: Computer> Thread<C> {
    fn with_socket<T>(
        &self,
        descriptor: u64,
        f: impl FnOnce(&Socket<C>) -> Result<T>,
    ) -> Result<T> {
        match &self.description(descriptor)?.object {
            Object::Socket(socket) => f(socket),
            _ => errno(libc::ENOTSOCK),
        }
    }

    pub(super) fn make_socket(&self, family: u64, kind: u64) -> Result {
        if family as i32 != libc::AF_INET || kind as i32 & 0xff != libc::SOCK_STREAM {
            return errno(libc::EAFNOSUPPORT);
        }
        self.install(Object::Socket(self.kernel.new_socket(State::Unconnected { port: 0 })), kind)
    }

    pub(super) fn bind(&self, descriptor: u64, address: u64) -> Result {
        let wanted = self.read_address(address)?.port();
        self.with_socket(descriptor, |socket| match &mut *socket.state.borrow_mut() {
            State::Unconnected { port } => {
                *port = wanted;
                Ok(0)
            }
            _ => errno(libc::EINVAL),
        })
    }

    pub(super) fn listen(&self, descriptor: u64) -> Result {
        self.with_socket(descriptor, |socket| {
            let state = &mut *socket.state.borrow_mut();
            if let State::Unconnected { port } = *state {
                *state = self.kernel.listening(port);
            }
            Ok(0)
        })
    }

    pub(super) async fn accept(&self, listener: u64, [out, len]: [u64; 2], flags: u64) -> Result {
        self.await_readiness(&*self.description(listener)?, POLLIN).await?;
        let state = self.with_socket(listener, |socket| {
            let port = match &*socket.state.borrow() {
                State::Called(connection) => connection.local.port(),
                _ => return Ok(None),
            };
            Ok(Some(socket.state.replace(self.kernel.listening(port))))
        })?;
        let Some(State::Called(connection)) = state else { return errno(libc::EINVAL) };
        let (peer, port) = (connection.peer, connection.local.port());
        let socket = self.kernel.new_socket(State::Connected(connection));
        self.tell(Activity::Accepted { socket: socket.id, peer, port });
        self.write_address(peer, [out, len])?;
        self.install(Object::Socket(socket), flags)
    }

    pub(super) async fn connect(&self, descriptor: u64, address: u64) -> Result {
        let (peer, description) = (self.read_address(address)?, self.description(descriptor)?);
        let Object::Socket(socket) = &description.object else { return errno(libc::ENOTSOCK) };
        match *socket.state.borrow() {
            State::Unconnected { .. } => {}
            State::Connecting(_) => return errno(libc::EALREADY),
            State::Closed(number @ 1..) => return errno(number),
            _ => return errno(libc::EISCONN),
        }
        let computer = self.kernel.computer.clone();
        let handshake = async move { computer.connect(&peer.ip().to_string(), peer.port()).await };
        socket.state.replace(State::Connecting(Box::pin(handshake)));
        self.kernel.connecting.borrow_mut().push(Rc::downgrade(&description));
        self.tell(Activity::Connected { socket: socket.id, peer });
        if !description.is_blocking.get() {
            return errno(libc::EINPROGRESS);
        }
        self.await_readiness(&description, POLLOUT).await?;
        socket.transfer(|_, _| Poll::Ready(Ok(()))).await.map(|_| 0)
    }

    pub(super) async fn receive(&self, socket: &Socket<C>, len: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; len.min(LONGEST_RECEIVE)];
        let mut buffer = ReadBuf::new(&mut bytes);
        socket.transfer(|stream, cx| stream.poll_read(cx, &mut buffer)).await?;
        let len = buffer.filled().len();
        bytes.truncate(len);
        self.tell(Activity::Received { socket: socket.id, bytes: &bytes });
        Ok(bytes)
    }

    pub(super) async fn send(&self, socket: &Socket<C>, bytes: &[u8], of: usize) -> Result<usize> {
        let sent = socket.transfer(|stream, cx| stream.poll_write(cx, bytes)).await;
        let len = sent.as_ref().ok().copied().flatten().unwrap_or(0);
        self.tell(Activity::Sent { socket: socket.id, bytes: &bytes[..len], is_all: len == of });
        sent?.ok_or(Failure::Errno(libc::EPIPE))
    }

    /// A server shuts a connection down to end it while a child still has the descriptor.
    pub(super) fn shut_down(&self, descriptor: u64) -> Result {
        self.with_socket(descriptor, |socket| {
            socket.state.replace(State::Closed(0));
            self.tell(Activity::Disconnected(socket.id));
            Ok(0)
        })
    }

    pub(super) fn name_of(&self, descriptor: u64, out: [u64; 2], is_peer: bool) -> Result {
        let address = self.with_socket(descriptor, |socket| match &*socket.state.borrow() {
            State::Connected(it) => Ok(if is_peer { it.peer } else { it.local }),
            _ if is_peer => errno(libc::ENOTCONN),
            // A Sentinel announces this address before its handshake is over.
            _ => Ok((self.kernel.computer.address(), 0).into()),
        })?;
        self.write_address(address, out)
    }

    /// The links have their own buffers and keepalive, so only the timeouts matter.
    pub(super) fn set_option(&self, [descriptor, level, name, value, ..]: [u64; 6]) -> Result {
        self.with_socket(descriptor, |socket| {
            let timeout = match (level as i32, name as i32) {
                (libc::SOL_SOCKET, libc::SO_RCVTIMEO) => &socket.receive_timeout,
                (libc::SOL_SOCKET, libc::SO_SNDTIMEO) => &socket.send_timeout,
                _ => return Ok(0),
            };
            let [seconds, micros] = self.read_words(value)?;
            let span = Duration::from_secs(seconds).saturating_add(Duration::from_micros(micros));
            timeout.set(Some(span).filter(|span| !span.is_zero()));
            Ok(0)
        })
    }

    pub(super) fn get_option(&self, [descriptor, level, name, value, ..]: [u64; 6]) -> Result {
        let number = self.with_socket(descriptor, |socket| {
            match (level as i32, name as i32, &mut *socket.state.borrow_mut()) {
                (libc::SOL_SOCKET, libc::SO_ERROR, State::Closed(it)) => Ok(std::mem::take(it)),
                (libc::SOL_SOCKET, libc::SO_ERROR, _) => Ok(0),
                _ => errno(libc::ENOPROTOOPT),
            }
        })?;
        self.write_memory(value, &number.to_le_bytes()).map(|()| 0)
    }

    fn read_address(&self, address: u64) -> Result<SocketAddr> {
        let [family, _, high, low, host @ ..] = self.read_words::<1>(address)?[0].to_le_bytes();
        if i32::from(family) != libc::AF_INET {
            return errno(libc::EAFNOSUPPORT);
        }
        Ok((host, u16::from_be_bytes([high, low])).into())
    }

    fn write_address(&self, address: SocketAddr, [out, len]: [u64; 2]) -> Result {
        let (SocketAddr::V4(address), 1..) = (address, out) else { return Ok(0) };
        let family = (libc::AF_INET as u16).to_le_bytes();
        let bytes = [&family[..], &address.port().to_be_bytes(), &address.ip().octets(), &[0; 8]];
        let bytes = bytes.concat();
        self.write_memory(out, &bytes)?;
        self.write_memory(len, &(bytes.len() as u32).to_le_bytes()).map(|()| 0)
    }
}

fn number_of(error: &io::Error) -> i32 {
    match error.kind() {
        ErrorKind::ConnectionRefused => libc::ECONNREFUSED,
        ErrorKind::ConnectionReset => libc::ECONNRESET,
        ErrorKind::BrokenPipe => libc::EPIPE,
        ErrorKind::TimedOut => libc::ETIMEDOUT,
        _ => libc::EHOSTUNREACH,
    }
}
