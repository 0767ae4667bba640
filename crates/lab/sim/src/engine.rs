//! The loop that gives turmoil's hosts their turns and moves time between them.
//!
//! A turmoil step is one turn for every host, and takes no virtual time. Several may pass at one
//! moment, and none passes while nothing is due.

use std::cell::Cell;
use std::future::pending;
use std::net::{IpAddr, Ipv4Addr};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use crate::clock::VirtualClock;
use crate::net::Network;

/// The host of the driver and of all clients.
pub(crate) const HARNESS_ADDRESS: IpAddr = IpAddr::V4(Ipv4Addr::new(10, 0, 1, 1));

/// What runs on one of turmoil's hosts.
pub(crate) trait Software: 'static {
    fn address(&self) -> IpAddr;
    /// If this is true after a turn, every task of the host is dropped, and `run` begins again.
    fn take_restart(&self) -> bool;
    async fn run(self: Rc<Self>);
}

/// Runs the hosts until `main` ends on the harness's host, whose turn comes last. Gives up
/// as soon as `cancelled` is set.
pub(crate) fn run<T: 'static>(
    clock: &VirtualClock,
    network: &Network,
    hosts: &[Rc<impl Software>],
    cancelled: &AtomicBool,
    main: impl Future<Output = T> + 'static,
) -> Option<T> {
    let mut sim = turmoil::Builder::new()
        .epoch(SystemTime::UNIX_EPOCH)
        .rng_seed(0)
        .simulation_duration(Duration::MAX)
        .min_message_latency(Duration::ZERO)
        .max_message_latency(Duration::ZERO)
        // It counts writes, and must never fill: the links' windows bound the bytes.
        .tcp_capacity(1 << 24)
        .build();
    for host in hosts {
        sim.host(host.address(), move || keep_host_up(host.clone().run()));
    }
    let result = Rc::new(Cell::new(None));
    let slot = result.clone();
    sim.client(HARNESS_ADDRESS, async move {
        slot.set(Some(main.await));
        Ok(())
    });

    while !cancelled.load(Ordering::Relaxed) {
        sim.step().expect("the harness does not fail");
        if let Some(result) = result.take() {
            return Some(result);
        }
        for host in hosts.iter().filter(|host| host.take_restart()) {
            sim.bounce(host.address());
            clock.request_step();
        }
        let due = [clock.next_due(), network.next_due()].into_iter().flatten().min();
        clock.advance_to(due.expect("every wait of the harness has a deadline"));
        network.deliver();
    }
    None
}

/// turmoil delivers nothing to a host whose software has ended, and messages would pile up.
async fn keep_host_up(software: impl Future<Output = ()>) -> turmoil::Result {
    software.await;
    pending().await
}
