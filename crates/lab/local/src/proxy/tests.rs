use std::io::ErrorKind;

use tokio::io::AsyncWriteExt;

use super::*;

const A: usize = 0;
const B: usize = 1;
/// A byte that is not held arrives well within this. On a busy machine the check is only weaker.
const MOMENT: Duration = Duration::from_millis(50);

/// Two members, of which the test plays both: A calls, and B listens.
struct Pair {
    proxy: Proxy,
    addresses: [Address; 2],
    listener: TcpListener,
}

impl Pair {
    async fn new(network: Option<NetworkSpec>) -> Self {
        let (proxy, addresses) = Proxy::anywhere(2, network).unwrap();
        let listener = TcpListener::bind(addresses[B].private()).await.unwrap();
        Self { proxy, addresses: addresses.try_into().unwrap(), listener }
    }

    async fn call(&self) -> TcpStream {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind((self.addresses[A].public().ip(), 0).into()).unwrap();
        socket.connect(self.addresses[B].public()).await.unwrap()
    }

    async fn connect(&self) -> (TcpStream, TcpStream) {
        let a = self.call().await;
        let (b, peer) = self.listener.accept().await.unwrap();
        assert_eq!(peer.ip(), self.addresses[A].public().ip());
        (a, b)
    }
}

async fn is_silent(stream: &mut TcpStream) -> bool {
    tokio::time::timeout(MOMENT, stream.read_u8()).await.is_err()
}

async fn failure(stream: &mut TcpStream) -> ErrorKind {
    stream.read_u8().await.unwrap_err().kind()
}

#[tokio::test]
async fn a_cut_holds_bytes_and_the_close_in_one_direction_until_it_heals() {
    let pair = Pair::new(None).await;
    let (mut a, mut b) = pair.connect().await;
    pair.proxy.cut(A, B);
    a.write_u8(1).await.unwrap();
    b.write_u8(2).await.unwrap();
    assert_eq!(a.read_u8().await.unwrap(), 2);
    a.shutdown().await.unwrap();
    assert!(is_silent(&mut b).await);
    pair.proxy.heal(B, A);
    assert_eq!(b.read_u8().await.unwrap(), 1);
    assert_eq!(failure(&mut b).await, ErrorKind::UnexpectedEof);
}

#[tokio::test]
async fn after_a_cut_bytes_wait_for_the_next_retransmission() {
    let pair = Pair::new(None).await;
    let (mut a, mut b) = pair.connect().await;
    pair.proxy.cut(A, B);
    let began = Instant::now();
    a.write_u8(1).await.unwrap();
    // That is after the second retransmission, and the third comes at 1.49 s.
    tokio::time::sleep(Duration::from_millis(1000)).await;
    pair.proxy.heal_all();
    assert_eq!(b.read_u8().await.unwrap(), 1);
    assert!(began.elapsed() >= Duration::from_millis(1480), "{:?}", began.elapsed());
}

#[tokio::test]
async fn a_sender_stops_when_its_acks_are_dropped() {
    let pair = Pair::new(None).await;
    let (mut a, mut b) = pair.connect().await;
    pair.proxy.cut(B, A);
    a.write_u8(1).await.unwrap();
    assert_eq!(b.read_u8().await.unwrap(), 1);
    tokio::time::sleep(Duration::from_millis(300)).await;
    a.write_u8(2).await.unwrap();
    assert!(is_silent(&mut b).await);
    pair.proxy.heal_all();
    assert_eq!(b.read_u8().await.unwrap(), 2);
}

#[tokio::test]
async fn keepalive_ends_a_connection_only_if_its_peer_is_silent() {
    let pair = Pair::new(None).await;
    pair.proxy.set_keepalive(A, Some(Keepalive { idle: MOMENT, interval: MOMENT }));
    let (mut a, b) = pair.connect().await;
    assert!(tokio::time::timeout(MOMENT * 6, a.read_u8()).await.is_err());
    pair.proxy.power_off(B);
    drop(b);
    assert_eq!(failure(&mut a).await, ErrorKind::ConnectionReset);
}

#[tokio::test]
async fn a_call_that_was_given_up_during_a_cut_never_arrives() {
    let pair = Pair::new(None).await;
    pair.proxy.cut(B, A);
    let mut abandoned = pair.call().await;
    abandoned.write_u8(1).await.unwrap();
    abandoned.shutdown().await.unwrap();
    assert_eq!(failure(&mut abandoned).await, ErrorKind::ConnectionReset);
    let mut patient = pair.call().await;
    patient.write_u8(2).await.unwrap();
    assert!(is_silent(&mut patient).await);
    pair.proxy.heal_all();
    assert_eq!(pair.listener.accept().await.unwrap().0.read_u8().await.unwrap(), 2);
}

#[tokio::test]
async fn severing_resets_both_ends_even_if_it_heals_at_once_and_spares_outsiders() {
    let pair = Pair::new(None).await;
    let (mut a, mut b) = pair.connect().await;
    pair.proxy.sever(A, B);
    pair.proxy.heal_all();
    assert_eq!(failure(&mut a).await, ErrorKind::ConnectionReset);
    assert_eq!(failure(&mut b).await, ErrorKind::ConnectionReset);
    pair.proxy.sever(A, B);
    assert_eq!(failure(&mut pair.call().await).await, ErrorKind::ConnectionReset);
    pair.proxy.connect(Party::Outsider, B).await.unwrap();
}

#[tokio::test]
async fn a_member_without_power_is_silent_and_resets_old_connections_once_it_is_back() {
    let pair = Pair::new(None).await;
    let (mut a, b) = pair.connect().await;
    pair.proxy.power_off(B);
    drop(b);
    a.write_u8(1).await.unwrap();
    assert!(is_silent(&mut a).await);
    pair.proxy.power_on(B);
    assert_eq!(failure(&mut a).await, ErrorKind::ConnectionReset);
}

#[tokio::test]
async fn bytes_take_the_latency_and_their_share_of_the_bandwidth() {
    let latency = Duration::from_millis(20);
    let network = NetworkSpec { latency: latency..=latency, bytes_per_second: 1_000_000 };
    let pair = Pair::new(Some(network)).await;
    let (mut a, mut b) = pair.connect().await;
    let sent: Vec<u8> = (0..100_000).map(|index| (index % 251) as u8).collect();
    let (mut received, began) = (vec![0; sent.len()], Instant::now());
    tokio::try_join!(a.write_all(&sent), b.read_exact(&mut received)).unwrap();
    assert!(began.elapsed() >= Duration::from_millis(120), "{:?}", began.elapsed());
    assert!(sent == received);
}

#[tokio::test]
async fn a_taken_port_is_named() {
    let pair = Pair::new(None).await;
    let second = Proxy::listen(&pair.addresses, None).err().unwrap();
    assert!(matches!(second, Error::PortTaken(at) if at == pair.addresses[A].public()), "{second}");
    let taken = pair.addresses[B].check_vacant().unwrap_err();
    assert!(matches!(taken, Error::PortTaken(at) if at == pair.addresses[B].private()), "{taken}");
}
