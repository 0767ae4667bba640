//! How connections come about: listening, the handshake, refusal and silence.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::pin::pin;
use std::rc::Rc;

use lastwrite_runtime::Socket;
use lastwrite_scenario::tcp::syn_timeouts;
use tokio::sync::Notify;
use turmoil::net::{TcpListener, TcpStream};

use super::link::LinkState;
use super::socket::{Connection, Stream};
use super::{InterfaceId, Network, PORT};
use crate::gate::Gate;

/// The kernel's side of a listening socket. It takes connections even while the process is stopped.
pub(crate) struct Listener {
    socket: TcpListener,
    gate: Rc<Gate>,
    /// turmoil has accepted these. Each waits under its caller's address until that pairs it.
    unpaired: RefCell<BTreeMap<SocketAddr, TcpStream>>,
    /// [`PORT`] is open from the start, and any other once the process waits at it.
    ports: RefCell<BTreeMap<u16, Rc<Backlog>>>,
}

#[derive(Default)]
struct Backlog {
    sockets: RefCell<VecDeque<Socket<Stream>>>,
    called: Notify,
}

impl Listener {
    /// Answers handshakes. It must be polled on the listener's host, whatever the gate says.
    pub(crate) async fn answer(&self) -> Infallible {
        loop {
            let (transport, caller) = self.socket.accept().await.expect("turmoil accepts all");
            self.unpaired.borrow_mut().insert(caller, transport);
        }
    }

    pub(crate) async fn accept(&self, port: u16) -> Socket<Stream> {
        let backlog = self.ports.borrow_mut().entry(port).or_default().clone();
        loop {
            if let Some(socket) = backlog.sockets.borrow_mut().pop_front() {
                return socket;
            }
            backlog.called.notified().await;
        }
    }
}

impl Network {
    /// Listens on [`PORT`] until the listener is dropped.
    pub(crate) async fn listen(&self, at: InterfaceId, gate: Rc<Gate>) -> Rc<Listener> {
        let socket = TcpListener::bind((Ipv4Addr::UNSPECIFIED, PORT)).await;
        let listener = Rc::new(Listener {
            socket: socket.expect("a host runs one process at a time"),
            gate,
            unpaired: RefCell::default(),
            ports: RefCell::new([(PORT, Rc::default())].into()),
        });
        self.interface(at).listener.replace(Rc::downgrade(&listener));
        listener
    }

    /// A black hole or a host without power gives no answer, so the SYN is sent again and again.
    pub(crate) async fn connect(
        self: &Rc<Self>,
        from: InterfaceId,
        (to, port): (InterfaceId, u16),
        gate: Rc<Gate>,
    ) -> io::Result<Socket<Stream>> {
        let refused = || io::Error::new(io::ErrorKind::ConnectionRefused, "Connection refused");
        self.handshake(from, to).await?;
        let listener = || self.interface(to).listener.borrow().upgrade();
        let backlog = || listener()?.ports.borrow().get(&port).cloned();
        if self.link(from, to).state == LinkState::Severed || backlog().is_none() {
            return Err(refused());
        }
        let far_end = SocketAddr::new(self.transport_address(to), PORT);
        let transport = self.in_zero_time(TcpStream::connect(far_end)).await?;
        let near_end = transport.local_addr()?;
        let (listener, backlog) = listener().zip(backlog()).ok_or_else(refused)?;
        let far_transport = listener.unpaired.borrow_mut().remove(&near_end).ok_or_else(refused)?;
        let local = SocketAddr::new(self.address(from), near_end.port());
        let peer = SocketAddr::new(self.address(to), port);

        let connection = Connection::new(from, to);
        self.track(&connection);
        let [near, far] = connection.ends();
        let stream = Stream::new(far, far_transport, self.clone(), listener.gate.clone());
        backlog.sockets.borrow_mut().push_back(Socket { stream, peer: local, local: peer });
        backlog.called.notify_one();
        Ok(Socket { stream: Stream::new(near, transport, self.clone(), gate), peer, local })
    }

    async fn handshake(&self, from: InterfaceId, to: InterfaceId) -> io::Result<()> {
        let began = self.clock.now();
        for timeout in syn_timeouts() {
            if self.is_open(from, to) {
                let there = self.link(from, to).latency();
                let back = self.link(to, from).latency();
                self.clock.sleep(there + back).await;
                if self.is_open(from, to) {
                    return Ok(());
                }
            }
            self.clock.sleep_until(began + timeout).await;
        }
        Err(io::Error::new(io::ErrorKind::TimedOut, "Connection timed out"))
    }

    /// turmoil's own handshake takes a few turns of the hosts.
    async fn in_zero_time<T>(&self, handshake: impl Future<Output = T>) -> T {
        let mut handshake = pin!(handshake);
        poll_fn(|cx| {
            let poll = handshake.as_mut().poll(cx);
            if poll.is_pending() {
                self.clock.wake_next_turn(cx.waker());
            }
            poll
        })
        .await
    }
}
