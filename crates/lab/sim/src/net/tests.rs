use std::io::{self, ErrorKind};
use std::time::Duration;

use lastwrite_runtime::Socket;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;
use crate::engine::{self, HARNESS_ADDRESS, Software, Spawner};

const LATENCY: Duration = Duration::from_millis(3);
const MEGABYTE: usize = 1_000_000;

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// A client, and a server that echoes what it reads and keeps a copy.
struct Rig {
    clock: Rc<VirtualClock>,
    network: Rc<Network>,
    client: InterfaceId,
    server: InterfaceId,
    received: RefCell<Vec<u8>>,
    running: Cell<bool>,
    restart: Cell<bool>,
}

impl Software for Rig {
    fn address(&self) -> IpAddr {
        [10, 0, 0, 1].into()
    }

    fn take_restart(&self) -> bool {
        self.restart.take()
    }

    async fn run(self: Rc<Self>, spawner: Spawner) {
        if !self.running.get() {
            return;
        }
        let listener = self.network.listen(self.server, Rc::default()).await;
        let serve = async {
            loop {
                let echo = self.clone().echo(listener.accept(PORT).await.stream);
                spawner.spawn(async { _ = echo.await });
            }
        };
        tokio::select! { biased; _ = listener.answer() => {}, () = serve => {} }
    }
}

impl Rig {
    async fn echo(self: Rc<Self>, mut stream: Stream) -> io::Result<()> {
        let mut bytes = Vec::with_capacity(MEGABYTE);
        while stream.read_buf(&mut bytes).await? > 0 {
            self.received.borrow_mut().extend(&bytes);
            stream.write_all(&bytes).await?;
            bytes.clear();
        }
        Ok(())
    }

    async fn connect(&self) -> io::Result<Stream> {
        let connecting = self.network.connect(self.client, (self.server, PORT), Rc::default());
        self.within_a_minute(connecting).await.map(|Socket { stream, .. }| stream)
    }

    async fn read(&self, stream: &mut Stream) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.within_a_minute(stream.read_buf(&mut bytes)).await.map(|_| bytes)
    }

    async fn within_a_minute<T>(&self, io: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        tokio::select! {
            biased;
            result = io => result,
            () = self.clock.sleep(ms(60_000)) => Err(ErrorKind::TimedOut.into()),
        }
    }

    async fn set_running(&self, running: bool) {
        self.running.set(running);
        self.restart.set(true);
        self.clock.next_turn().await;
    }
}

fn simulate<T: 'static>(seed: u64, test: impl AsyncFnOnce(&Rig) -> T + 'static) -> T {
    let clock = Rc::new(VirtualClock::new(ms(1)));
    let link_spec =
        LinkSpec { min_latency: LATENCY, max_latency: LATENCY, bytes_per_second: MEGABYTE as u64 };
    let network = Network::new(clock.clone(), Rc::default(), Seed(seed), link_spec);
    let server = network.add("server", [10, 0, 0, 1].into(), None);
    let client = network.add("client", HARNESS_ADDRESS, None);
    let network = Rc::new(network);
    let rig = Rc::new(Rig {
        clock: clock.clone(),
        network: network.clone(),
        client,
        server,
        received: RefCell::default(),
        running: Cell::new(true),
        restart: Cell::new(false),
    });
    let hosts = [rig.clone()];
    engine::run(&clock, &network, &hosts, Default::default(), async move { test(&rig).await })
        .unwrap()
}

fn kind<T>(result: io::Result<T>) -> Option<ErrorKind> {
    result.err().map(|error| error.kind())
}

#[test]
fn a_handshake_and_an_answer_each_take_a_round_trip() {
    simulate(1, async |rig| {
        let mut stream = rig.connect().await.unwrap();
        assert_eq!(rig.clock.now(), SimTime(LATENCY * 2));
        stream.write_all(b"hello").await.unwrap();
        assert_eq!(rig.read(&mut stream).await.unwrap(), b"hello");
        assert_eq!(rig.clock.now(), SimTime(LATENCY * 4));
    });
}

#[test]
fn a_transfer_takes_as_long_as_the_bandwidth_says() {
    simulate(1, async |rig| {
        let (mut reader, mut writer) = tokio::io::split(rig.connect().await.unwrap());
        let sent: Vec<u8> = (0..2 * MEGABYTE).map(|at| (at % 251) as u8).collect();
        let mut echoed = vec![0; sent.len()];
        tokio::try_join!(biased; writer.write_all(&sent), reader.read_exact(&mut echoed)).unwrap();
        assert!(echoed == sent);
        assert!((ms(2000)..ms(2030)).contains(&rig.clock.now().0), "{:?}", rig.clock.now());
    });
}

#[test]
fn a_cut_holds_bytes_until_it_heals() {
    simulate(1, async |rig| {
        let mut stream = rig.connect().await.unwrap();
        rig.network.cut(rig.client, rig.server);
        stream.write_all(b"held").await.unwrap();
        assert_eq!(kind(rig.read(&mut stream).await), Some(ErrorKind::TimedOut));
        assert_eq!(kind(rig.connect().await), Some(ErrorKind::TimedOut));
        assert!(rig.received.borrow().is_empty());
        rig.network.heal(|_, _| true);
        // The tenth retransmission comes at 224 s.
        assert_eq!(kind(rig.read(&mut stream).await), Some(ErrorKind::TimedOut));
        assert_eq!(rig.read(&mut stream).await.unwrap(), b"held");
    });
}

#[test]
fn after_a_cut_bytes_wait_for_the_next_retransmission() {
    // With a round trip of 6 ms, the nth comes after 206 ms × 17/16 × (2ⁿ − 1).
    for (cut, resumes) in [(100, 219), (1000, 1533), (8000, 13_790), (30_000, 55_814)] {
        simulate(1, async move |rig| {
            let mut stream = rig.connect().await.unwrap();
            let began = rig.clock.now();
            rig.network.cut(rig.client, rig.server);
            stream.write_all(b"first").await.unwrap();
            rig.clock.sleep(ms(cut)).await;
            rig.network.heal(|_, _| true);
            stream.write_all(b" second").await.unwrap();
            assert_eq!(rig.read(&mut stream).await.unwrap(), b"first second");
            assert_eq!(rig.clock.now().since(began), ms(resumes) + LATENCY * 2);
        });
    }
}

#[test]
fn a_caller_waits_for_its_next_syn_and_gives_up_in_the_end() {
    simulate(1, async |rig| {
        rig.network.cut(rig.server, rig.client);
        let call = || rig.network.connect(rig.client, (rig.server, PORT), Rc::default());
        assert_eq!(kind(call().await), Some(ErrorKind::TimedOut));
        assert_eq!(rig.clock.now(), SimTime(ms(131_000)));
        let heal = async {
            rig.clock.sleep(ms(12_000)).await;
            rig.network.heal(|_, _| true);
        };
        tokio::join!(biased; call(), heal).0.unwrap();
        assert_eq!(rig.clock.now(), SimTime(ms(131_000 + 19_000) + LATENCY * 2));
    });
}

#[test]
fn the_kernel_gives_up_on_bytes_that_are_never_acknowledged() {
    simulate(1, async |rig| {
        let mut stream = rig.connect().await.unwrap();
        rig.network.cut(rig.client, rig.server);
        stream.write_all(b"lost").await.unwrap();
        assert_eq!(kind(stream.read_u8().await), Some(ErrorKind::ConnectionReset));
        assert_eq!(rig.clock.now().0.as_secs() / 60, 16);
        rig.network.heal(|_, _| true);
        rig.clock.sleep(ms(600_000)).await;
        assert!(rig.received.borrow().is_empty());
    });
}

#[test]
fn a_sender_whose_acks_are_dropped_stops_after_one_window() {
    simulate(1, async |rig| {
        let mut stream = rig.connect().await.unwrap();
        rig.network.cut(rig.server, rig.client);
        for byte in 0..30 {
            stream.write_u8(byte).await.unwrap();
            rig.clock.sleep(ms(5)).await;
        }
        rig.clock.sleep(ms(1000)).await;
        assert_eq!(*rig.received.borrow(), Vec::from_iter(0..10));
        rig.network.heal(|_, _| true);
        rig.clock.sleep(ms(1000)).await;
        assert_eq!(*rig.received.borrow(), Vec::from_iter(0..30));
    });
}

#[test]
fn keepalive_notices_a_dead_peer_after_three_probes_and_a_rebooted_one_at_the_first() {
    for (boots, noticed) in [(false, ms(60_000)), (true, ms(30_000) + LATENCY)] {
        simulate(1, async move |rig| {
            let keepalive = Keepalive { idle: ms(30_000), interval: ms(10_000) };
            rig.network.set_keepalive(rig.client, Some(keepalive));
            let mut stream = rig.connect().await.unwrap();
            // A peer that is alive answers the probes at 30 s and 60 s.
            assert_eq!(kind(rig.read(&mut stream).await), Some(ErrorKind::TimedOut));
            let began = rig.clock.now();
            rig.network.power_off(rig.server);
            rig.set_running(false).await;
            if boots {
                rig.network.power_on(rig.server);
            }
            assert_eq!(kind(stream.read_u8().await), Some(ErrorKind::ConnectionReset));
            assert_eq!(rig.clock.now().since(began), noticed);
        });
    }
}

#[test]
fn what_a_host_had_yet_to_send_again_is_lost_with_its_power() {
    simulate(1, async |rig| {
        let mut stream = rig.connect().await.unwrap();
        rig.network.cut(rig.client, rig.server);
        stream.write_all(b"lost").await.unwrap();
        rig.clock.sleep(ms(1000)).await;
        rig.network.heal(|_, _| true);
        rig.network.power_off(rig.client);
        rig.network.power_on(rig.client);
        rig.clock.sleep(ms(10_000)).await;
        assert!(rig.received.borrow().is_empty());
    });
}

#[test]
fn a_cut_of_one_direction_leaves_the_other_open() {
    simulate(1, async |rig| {
        let mut stream = rig.connect().await.unwrap();
        rig.network.cut(rig.server, rig.client);
        stream.write_all(b"heard").await.unwrap();
        assert_eq!(kind(rig.read(&mut stream).await), Some(ErrorKind::TimedOut));
        assert_eq!(*rig.received.borrow(), b"heard");
    });
}

#[test]
fn a_writer_blocks_once_a_cut_has_filled_its_window() {
    simulate(1, async |rig| {
        let mut stream = rig.connect().await.unwrap();
        rig.network.cut(rig.client, rig.server);
        let taken = stream.write(&vec![0; 2 * MEGABYTE]).await.unwrap();
        assert!((256 << 10..=MEGABYTE).contains(&taken), "{taken}");
        assert_eq!(kind(rig.within_a_minute(stream.write(b"x")).await), Some(ErrorKind::TimedOut));
        rig.network.heal(|_, _| true);
        assert_eq!(rig.within_a_minute(stream.write(b"x")).await.unwrap(), 1);
    });
}

#[test]
fn a_severed_link_resets_and_refuses_until_it_heals() {
    simulate(1, async |rig| {
        let mut stream = rig.connect().await.unwrap();
        rig.network.sever(rig.client, rig.server);
        assert_eq!(kind(rig.read(&mut stream).await), Some(ErrorKind::ConnectionReset));
        assert_eq!(kind(stream.write(b"x").await), Some(ErrorKind::BrokenPipe));
        assert_eq!(kind(rig.connect().await), Some(ErrorKind::ConnectionRefused));
        rig.network.heal(|_, _| true);
        rig.connect().await.unwrap();
    });
}

#[test]
fn a_link_is_severed_at_any_byte_on_its_way() {
    let outcomes = (0..40).map(|seed| {
        simulate(seed, async |rig| {
            let mut stream = rig.connect().await.unwrap();
            stream.write_all(b"abc").await.unwrap();
            rig.clock.sleep(ms(1)).await;
            rig.network.sever(rig.client, rig.server);
            rig.clock.sleep(ms(10)).await;
            String::from_utf8(rig.received.take()).unwrap()
        })
    });
    let outcomes: std::collections::BTreeSet<_> = outcomes.collect();
    assert_eq!(outcomes, ["", "a", "ab", "abc"].map(String::from).into());
}

#[test]
fn a_killed_process_closes_its_connections_and_its_port() {
    simulate(1, async |rig| {
        let mut stream = rig.connect().await.unwrap();
        rig.set_running(false).await;
        assert_eq!(rig.read(&mut stream).await.unwrap(), b"");
        assert_eq!(kind(rig.connect().await), Some(ErrorKind::ConnectionRefused));
    });
}

#[test]
fn a_host_without_power_is_silent_and_resets_old_connections_after_its_boot() {
    simulate(1, async |rig| {
        let mut stream = rig.connect().await.unwrap();
        rig.network.power_off(rig.server);
        rig.set_running(false).await;
        stream.write_all(b"anyone?").await.unwrap();
        assert_eq!(kind(rig.read(&mut stream).await), Some(ErrorKind::TimedOut));
        assert_eq!(kind(rig.connect().await), Some(ErrorKind::TimedOut));
        rig.network.power_on(rig.server);
        rig.set_running(true).await;
        // It learns of that only by its next retransmission, at 224 s.
        assert_eq!(kind(rig.read(&mut stream).await), Some(ErrorKind::TimedOut));
        assert_eq!(kind(rig.read(&mut stream).await), Some(ErrorKind::ConnectionReset));
        assert!(rig.received.borrow().is_empty());
    });
}

#[test]
fn bytes_written_before_a_close_still_arrive() {
    simulate(1, async |rig| {
        rig.connect().await.unwrap().write_all(b"last words").await.unwrap();
        rig.clock.sleep(ms(10)).await;
        assert_eq!(*rig.received.borrow(), b"last words");
    });
}
