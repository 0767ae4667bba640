//! The links between processes.
//!
//! The proxy listens at each member's public address and passes the bytes on to its private one.
//! A member's connections come from its own public host, which tells the proxy whose link they are on.

mod conditions;
mod flow;
mod relay;
mod resyncs;
mod shaper;
mod tap;
#[cfg(test)]
mod tests;

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

use fastrand::Rng;
use lastwrite_config::Keepalive;
use lastwrite_recording::{MemberId, Recorder};
use lastwrite_scenario::tcp::{PACKET_BYTES, syn_timeouts};
use lastwrite_scenario::{NetworkSpec, Slowdown};
use socket2::SockRef;
use tokio::io::{AsyncReadExt, DuplexStream};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use self::conditions::Conditions;
use self::relay::Relay;
pub(crate) use self::resyncs::Resyncs;
use self::shaper::Shaper;
use crate::time::sleep_until;
use crate::{Address, Error};

/// This is Ethernet's size. Linux sizes a sender's buffer in segments, so with loopback's 64 kB it would take
/// megabytes that a slow replica had left with its master.
const SEGMENT_BYTES: u32 = PACKET_BYTES as u32;
const BUFFER_BYTES: u32 = 64 << 10;
/// These are below the ports that Linux gives to outgoing connections.
const SPARE_PORTS: Range<u16> = 12_000..32_000;
const ATTEMPTS: usize = 20;
const BACKLOG: u32 = 1024;
/// This gives file descriptors time to come free.
const AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

/// One end of a link.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Party {
    /// An index into the addresses that the proxy was given.
    Member(usize),
    /// Its links have the network's latency and bandwidth.
    Client(String),
    /// Its links have no delay, unless they are slowed down.
    Outsider,
}

impl From<usize> for Party {
    fn from(member: usize) -> Self {
        Self::Member(member)
    }
}

/// Dropping it closes its listeners and its connections.
pub struct Proxy {
    shared: Arc<Shared>,
    _running: DropGuard,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Port {
    Data,
    Bus,
}

struct Shared {
    addresses: Vec<Address>,
    conditions: watch::Sender<Conditions>,
    shaper: Mutex<Shaper>,
    resyncs: Mutex<Resyncs>,
    recorder: OnceLock<Mutex<Recorder>>,
    /// The times of retransmissions count from here.
    origin: Instant,
    closed: CancellationToken,
}

impl Proxy {
    /// Runs on the current tokio runtime. Without a `network`, links are as fast as loopback.
    pub fn listen(addresses: &[Address], network: Option<NetworkSpec>) -> Result<Self, Error> {
        let listeners = addresses.iter().map(|address| listen(address.public()));
        let listeners: Vec<_> = listeners.collect::<Result<_, _>>()?;
        let shared = Arc::new(Shared {
            addresses: addresses.to_vec(),
            conditions: watch::Sender::default(),
            shaper: Shaper::new(network).into(),
            resyncs: Mutex::default(),
            recorder: OnceLock::new(),
            origin: Instant::now(),
            closed: CancellationToken::new(),
        });
        for (member, listener) in listeners.into_iter().enumerate() {
            shared.spawn(shared.clone().accept(member, Port::Data, listener));
        }
        Ok(Self { _running: shared.closed.clone().drop_guard(), shared })
    }

    /// Shows the recorder every connection from now on.
    pub(crate) fn record(&self, recorder: Recorder) {
        self.shared.recorder.get_or_init(|| recorder.into());
    }

    pub(crate) fn recorder(&self) -> Option<MutexGuard<'_, Recorder>> {
        self.shared.recorder()
    }

    /// Also passes on the bus of a Cluster.
    pub(crate) fn listen_to_bus(&self) -> Result<(), Error> {
        for (member, address) in self.shared.addresses.iter().enumerate() {
            let listener = listen((address.public().ip(), address.bus_port()).into())?;
            self.shared.spawn(self.shared.clone().accept(member, Port::Bus, listener));
        }
        Ok(())
    }

    /// Like [`Self::listen`], from a first port that is free.
    pub(crate) fn anywhere(
        members: usize,
        network: Option<NetworkSpec>,
    ) -> Result<(Self, Vec<Address>), Error> {
        let attempt = || {
            let mut rng = Rng::with_seed(getrandom::u64().unwrap_or(std::process::id().into()));
            let first_port = rng.u16(SPARE_PORTS);
            let addresses: Vec<_> = (0..members).map(|i| Address::new(first_port, i)).collect();
            let proxy = Self::listen(&addresses, network.clone())?;
            addresses.iter().try_for_each(|address| address.check_vacant())?;
            Ok((proxy, addresses))
        };
        (1..ATTEMPTS).fold(attempt(), |result, _| result.or_else(|_| attempt()))
    }

    /// A black hole in one direction: connections stay open, and bytes wait for the first
    /// retransmission after it heals.
    pub fn cut(&self, from: impl Into<Party>, to: impl Into<Party>) {
        self.change(|conditions| conditions.cut(from.into(), to.into()));
    }

    /// Whether either direction is cut, or the link is severed.
    pub(crate) fn is_broken(&self, a: &Party, b: &Party) -> bool {
        let now = self.shared.conditions.borrow();
        now.is_cut(a, b) || now.is_cut(b, a) || now.is_severed(a, b)
    }

    pub(crate) fn is_slow(&self, a: &Party, b: &Party) -> bool {
        self.shared.shaper().is_slow(a, b)
    }

    /// Resets the connections between the two, and every new one.
    pub fn sever(&self, a: impl Into<Party>, b: impl Into<Party>) {
        self.change(|conditions| conditions.sever(a.into(), b.into()));
    }

    pub(crate) fn slow_down(&self, a: Party, b: Party, slowdown: &Slowdown) {
        self.shared.shaper().slow_down(a, b, slowdown);
    }

    /// Lifts the faults between the two, in both directions.
    pub fn heal(&self, a: impl Into<Party>, b: impl Into<Party>) {
        let (a, b) = (a.into(), b.into());
        self.heal_where(|(from, to)| [from, to] == [&a, &b] || [to, from] == [&a, &b]);
    }

    pub fn heal_all(&self) {
        self.heal_where(|_| true);
    }

    fn heal_where(&self, is_healed: impl Fn(&(Party, Party)) -> bool) {
        self.shared.shaper().heal(&is_healed);
        self.change(|conditions| conditions.heal(is_healed));
    }

    /// Silences the member. Call this before killing it, so that nobody sees its connections close.
    pub fn power_off(&self, member: usize) {
        self.change(|conditions| conditions.power_off(member));
    }

    /// A connection from before the power cut is reset when it is next written to.
    pub fn power_on(&self, member: usize) {
        self.change(|conditions| conditions.power_on(member));
    }

    /// The proxy's kernel answers a member's probes, so the proxy plays their outcome instead.
    pub fn set_keepalive(&self, member: usize, keepalive: Option<Keepalive>) {
        self.change(|conditions| conditions.set_keepalive(member, keepalive));
    }

    /// Connects from inside this process. Unlike a caller over TCP, whom the kernel accepts at once,
    /// this one is refused or kept waiting. Also gives the address by which the member knows it.
    pub async fn connect(
        &self,
        caller: Party,
        member: usize,
    ) -> io::Result<(DuplexStream, SocketAddr)> {
        let (relay, far) = self.shared.dial(caller, member, Port::Data).await?;
        let (ours, theirs) = tokio::io::duplex(BUFFER_BYTES as usize);
        let address = far.local_addr()?;
        self.shared.spawn(async move { drop(relay.run(tokio::io::split(ours), far, None).await) });
        Ok((theirs, address))
    }

    /// Gives the resyncs that masters have granted since the last call.
    pub(crate) fn take_resyncs(&self) -> Resyncs {
        std::mem::take(&mut self.shared.resyncs.lock().expect("no holder panics"))
    }

    fn change(&self, change: impl FnOnce(&mut Conditions)) {
        self.shared.conditions.send_modify(change);
    }
}

impl Shared {
    fn shaper(&self) -> MutexGuard<'_, Shaper> {
        self.shaper.lock().expect("no holder panics")
    }

    fn recorder(&self) -> Option<MutexGuard<'_, Recorder>> {
        Some(self.recorder.get()?.lock().expect("no holder panics"))
    }

    fn note_if_unreachable(&self, caller: &Party, member: usize) {
        if !self.conditions.borrow().is_open(caller, &Party::Member(member)) {
            self.note_unreachable(caller, member);
        }
    }

    fn note_unreachable(&self, caller: &Party, member: usize) {
        if let Some(mut recorder) = self.recorder().filter(|_| *caller == Party::Outsider) {
            recorder.unreachable(MemberId(member));
        }
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.closed.clone().run_until_cancelled_owned(task));
    }

    async fn accept(self: Arc<Self>, member: usize, port: Port, listener: TcpListener) {
        loop {
            let Ok((mut near, peer)) = listener.accept().await else {
                tokio::time::sleep(AFTER_FAILED_ACCEPT).await;
                continue;
            };
            let shared = self.clone();
            self.spawn(async move {
                if shared.serve(&mut near, shared.identify(peer.ip()), member, port).await.is_err()
                {
                    reset(&near);
                }
            });
        }
    }

    fn identify(&self, host: IpAddr) -> Party {
        let index = self.addresses.iter().position(|address| address.public().ip() == host);
        index.map_or(Party::Outsider, Party::Member)
    }

    async fn serve(
        self: &Arc<Self>,
        near: &mut TcpStream,
        caller: Party,
        member: usize,
        port: Port,
    ) -> io::Result<()> {
        near.set_nodelay(true)?;
        let address = near.peer_addr().ok().filter(|_| port == Port::Data);
        self.note_if_unreachable(&caller, member);
        let (mut reader, writer) = near.split();
        let mut early = Vec::new();
        // What a caller sends before it gives up on a handshake never arrives.
        let mut bounded = (&mut reader).take(BUFFER_BYTES.into());
        tokio::select! {
            biased;
            answered = self.send_syn(&caller, member) => answered?,
            _ = bounded.read_to_end(&mut early) => return Err(io::ErrorKind::TimedOut.into()),
        }
        let dialled = self.dial(caller.clone(), member, port).await;
        let (relay, far) = dialled.inspect_err(|_| self.note_unreachable(&caller, member))?;
        relay.run((early.as_slice().chain(reader), writer), far, address).await
    }

    async fn dial(
        self: &Arc<Self>,
        caller: Party,
        member: usize,
        port: Port,
    ) -> io::Result<(Relay, TcpStream)> {
        self.send_syn(&caller, member).await?;
        let relay = Relay::new(self.clone(), caller.clone(), member);
        let round_trip = self.shaper().round_trip(&caller, &Party::Member(member));
        sleep_until(Instant::now() + round_trip).await;
        self.send_syn(&caller, member).await?;
        if self.conditions.borrow().is_severed(&caller, &Party::Member(member)) {
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        let socket = socket()?;
        if let Party::Member(caller) = caller {
            socket.set_recv_buffer_size(self.shaper().intake())?;
            socket.bind((self.addresses[caller].public().ip(), 0).into())?;
        }
        let (address, mut far_end) = (self.addresses[member], self.addresses[member].private());
        if port == Port::Bus {
            far_end.set_port(address.bus_port());
        }
        let far = socket.connect(far_end).await?;
        far.set_nodelay(true)?;
        Ok((relay, far))
    }

    /// Ends with the first SYN that would get an answer.
    async fn send_syn(&self, caller: &Party, member: usize) -> io::Result<()> {
        let began = Instant::now();
        for timeout in syn_timeouts() {
            if self.conditions.borrow().is_open(caller, &Party::Member(member)) {
                return Ok(());
            }
            sleep_until(began + timeout).await;
        }
        Err(io::ErrorKind::TimedOut.into())
    }

    async fn until(&self, holds: impl FnMut(&Conditions) -> bool) {
        self.conditions.subscribe().wait_for(holds).await.expect("the sender is ours");
    }
}

fn listen(address: SocketAddr) -> Result<TcpListener, Error> {
    let listener = socket().and_then(|socket| {
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    });
    listener.map_err(|cause| Error::listening(address, cause))
}

fn socket() -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.set_recv_buffer_size(BUFFER_BYTES)?;
    socket.set_send_buffer_size(BUFFER_BYTES)?;
    SockRef::from(&socket).set_tcp_mss(SEGMENT_BYTES)?;
    Ok(socket)
}

/// Makes dropping the stream send a reset.
fn reset(stream: &TcpStream) {
    // If this fails, the connection is gone already.
    let _ = stream.set_zero_linger();
}
