//! Where each process is on loopback.
//!
//! A cluster's first port also names its subnet: port 7000, which is 27 × 256 + 88, gives
//! 127.27.88.0/24. So two clusters meet only if they ask for the same first port.

use std::net::{Ipv4Addr, SocketAddr};
use std::ops::RangeInclusive;

use socket2::{Domain, Socket, Type};

use crate::Error;

/// How far a member's private host lies beyond its public one, and its control port beyond its port.
const APART: u8 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    first_port: u16,
    index: u8,
}

impl Address {
    pub const FIRST_PORTS: RangeInclusive<u16> = 1024..=65_000;
    pub const MOST_MEMBERS: usize = APART as usize;

    /// The address of a cluster's member. Both numbers must be within the limits above.
    pub fn new(first_port: u16, index: usize) -> Self {
        assert!(Self::FIRST_PORTS.contains(&first_port) && index < Self::MOST_MEMBERS);
        Self { first_port, index: index as u8 }
    }

    /// Where everyone else finds the member. The proxy listens here, and the member's own
    /// connections come from this host.
    pub fn public(self) -> SocketAddr {
        self.at(0, 0)
    }

    /// Where the process itself listens, out of the reach of link faults.
    pub fn private(self) -> SocketAddr {
        self.at(APART, 0)
    }

    /// Where our own server has its control plane.
    pub fn control(self) -> SocketAddr {
        self.at(APART, APART)
    }

    /// A node of a Cluster gossips at this port, of its private host and of its public one.
    pub(crate) fn bus_port(self) -> u16 {
        self.control().port()
    }

    /// Fails if a process could not listen where this one has to.
    pub(crate) fn check_vacant(self) -> Result<(), Error> {
        // It never listens: a child that another thread is starting may hold a copy for a moment.
        let bind = |address: SocketAddr| {
            let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
            socket.set_reuse_address(true)?;
            socket.bind(&address.into())
        };
        [self.private(), self.control()]
            .into_iter()
            .try_for_each(|address| bind(address).map_err(|cause| Error::listening(address, cause)))
    }

    fn at(self, more_host: u8, more_port: u8) -> SocketAddr {
        let [high, low] = self.first_port.to_be_bytes();
        let host = Ipv4Addr::new(127, high, low, 1 + self.index + more_host);
        (host, self.first_port + u16::from(self.index + more_port)).into()
    }
}
